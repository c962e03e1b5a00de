"""The values that a learning process takes and returns."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, NamedTuple

from ..models import ModelWeights
from .client_memory import ClientMemory


class LearningAlgorithmState(NamedTuple):
    """All that the next round depends on. It never changes, so an old one can be used again.

    Attributes:
        global_model_weights: The server's model.
        distributor: State of the algorithm's plan, such as FedBuff's clock. Usually empty.
        client_work: State that is sent to the clients.
        aggregator: The state of each message's aggregator.
        finalizer: State that stays on the server, such as its optimizer's.
        round_num: Rounds done so far.
        seed: Of every draw in later rounds.
        client_memory: What clients keep between rounds.
        privacy: The `privacy.Ledger` of a private run. It holds secret keys: do not publish it.
    """

    global_model_weights: ModelWeights
    distributor: Any
    client_work: Any
    aggregator: Any
    finalizer: Any
    round_num: int
    seed: int
    client_memory: ClientMemory
    privacy: Any = ()


class LearningProcessOutput(NamedTuple):
    state: LearningAlgorithmState
    metrics: OrderedDict[str, Any]
