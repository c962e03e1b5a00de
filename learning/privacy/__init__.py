"""What a privacy guarantee rests on: how clients are sampled, secret keys, noise and accounting.

The aggregators that use it are `aggregators.DifferentiallyPrivateFactory`. `guard` ties it to a
round.
"""

from .accounting import Accountant, noise_multiplier_for
from .curator import Curator, Ledger
from .keys import keyed_generator
from .sampling import Sampling

__all__ = ["Accountant", "Curator", "Ledger", "Sampling", "keyed_generator", "noise_multiplier_for"]
