"""The algorithms, a file each. A plain function gives an `Algorithm`, and `build_*` a process."""

from ..evaluation import build_fed_eval
from ..process import build_personalized_eval
from .builders import (
    build_centralized,
    build_ditto,
    build_fed_bn,
    build_fed_buff,
    build_fed_nova,
    build_fed_per,
    build_fed_recon,
    build_fed_recon_eval,
    build_fine_tuning_eval,
    build_mime,
    build_q_fed_avg,
    build_scaffold,
)
from .centralized import centralized
from .ditto import ditto
from .fed_avg import fed_avg
from .fed_buff import fed_buff
from .fed_nova import fed_nova
from .fed_per import fed_per
from .fed_prox import fed_prox
from .fed_recon import fed_recon, reconstruction
from .fed_sgd import fed_sgd
from .fine_tuning import fine_tuning, with_fine_tuning
from .local_weights import local_weights
from .mime import mime, mime_lite
from .q_fed_avg import q_fed_avg
from .scaffold import scaffold
from .schedules import fed_avg_with_optimizer_schedule, with_client_schedule
from .tff_builders import (
    build_fed_sgd,
    build_mime_lite_with_optimizer_schedule,
    build_unweighted_fed_avg,
    build_unweighted_fed_prox,
    build_unweighted_mime_lite,
    build_weighted_fed_avg,
    build_weighted_fed_avg_with_optimizer_schedule,
    build_weighted_fed_prox,
    build_weighted_mime_lite,
)

__all__ = [
    "build_centralized",
    "build_ditto",
    "build_fed_bn",
    "build_fed_buff",
    "build_fed_eval",
    "build_fed_nova",
    "build_fed_per",
    "build_fed_recon",
    "build_fed_recon_eval",
    "build_fed_sgd",
    "build_fine_tuning_eval",
    "build_mime",
    "build_mime_lite_with_optimizer_schedule",
    "build_personalized_eval",
    "build_q_fed_avg",
    "build_scaffold",
    "build_unweighted_fed_avg",
    "build_unweighted_fed_prox",
    "build_unweighted_mime_lite",
    "build_weighted_fed_avg",
    "build_weighted_fed_avg_with_optimizer_schedule",
    "build_weighted_fed_prox",
    "build_weighted_mime_lite",
    "centralized",
    "ditto",
    "fed_avg",
    "fed_avg_with_optimizer_schedule",
    "fed_buff",
    "fed_nova",
    "fed_per",
    "fed_prox",
    "fed_recon",
    "fed_sgd",
    "fine_tuning",
    "local_weights",
    "mime",
    "mime_lite",
    "q_fed_avg",
    "reconstruction",
    "scaffold",
    "with_client_schedule",
    "with_fine_tuning",
]
