"""What an algorithm is: passes on each client, named messages, and a server update."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..engine import Batch, ClientPass, PassResult
from ..models import ModelWeights
from .aggregators import Aggregator
from .vectors import Vector


class Client(NamedTuple):
    """What a client knows when its round begins.

    Attributes:
        weights: The server's model.
        broadcast: The server's `client_work` state.
        memory: What it kept from its last round.
        inputs: Its own, from `Algorithm.plan`.
        seed: For its draws outside a step.
    """

    weights: ModelWeights
    broadcast: Any
    memory: Any
    inputs: Any
    seed: tf.Tensor


class ClientOutput(NamedTuple):
    """What a client's round comes to.

    Attributes:
        messages: One vector for each of the algorithm's aggregators.
        weight: Its weight in them.
        metrics: The passes whose metrics are reported, by the name they are reported under.
        non_trainable: Where training left those weights, if they are to be averaged.
        memory: What it keeps for its next round.
    """

    messages: Mapping[str, Vector]
    weight: Any
    metrics: Mapping[str, PassResult]
    non_trainable: Vector | None = None
    memory: Any = ()


class Server(NamedTuple):
    """What the server knows.

    Attributes:
        weights: The model. In `update`, the non-trainable ones are already the clients' mean.
        client_work: State that is sent to the clients.
        finalizer: State that stays on the server.
        round_num: Rounds before this one, as an int32.
        metrics: Anything that `plan` or `update` wants reported under `client_work`.
        distributor: State that only `plan` sees. It is never traced, so it may change in size.
    """

    weights: ModelWeights
    client_work: Any
    finalizer: Any
    round_num: tf.Tensor
    metrics: Mapping[str, Any] = {}
    distributor: Any = ()

    def reporting(self, **metrics: Any) -> Server:
        return self._replace(metrics={**self.metrics, **metrics})


class Assignment(NamedTuple):
    """A client's own inputs, and the share of its batches it finishes; at 0 it drops out."""

    inputs: Any = ()
    work_share: float = 1.0


class Cohort(NamedTuple):
    """A round's clients by name, with the seed of the run and the seed of this round."""

    names: Sequence[str]
    run_seed: int
    seed: np.ndarray


class Personalization(NamedTuple):
    """How a client comes by a model of its own, when that is to be scored.

    Attributes:
        weights: `(client, *results of the passes)` to its model.
        passes: Over its training data, first. What they learn is not kept.
    """

    weights: Callable[..., ModelWeights]
    passes: Sequence[ClientPass] = ()


def _same_for_all(server: Server, cohort: Cohort) -> tuple[Server, Sequence[Assignment]]:
    return server, [Assignment()] * len(cohort.names)


@dataclasses.dataclass(frozen=True)
class Algorithm:
    """A federated algorithm. `build_process` runs it; it has no loop, thread or device of its own.

    Attributes:
        init: The first weights to the first `(client_work, finalizer)` states.
        passes: What a client does with its data.
        finish: `(client, *results of the passes)` to its `ClientOutput`. Traced.
        aggregators: One for each message. The first carries the model update.
        update: `(server, aggregates by name)` to the next `Server`. Traced.
        init_memory: The server's weights to the memory of a client's first round.
        plan: Before a round, gives each client its `Assignment`. Plain Python, not traced.
        row_sparse: Every message has one tensor for each trainable weight, and the rows of a table
            that a client's data never looks up neither affect it nor are changed by it.
        init_plan: Gives the first `Server.distributor`.
        needs_ids: `plan` must know a client again in later rounds.
        survey: A first trip to the same clients, whose `update` prepares this one's broadcast.
            Only its `passes`, `finish`, `aggregators` and `update` are used.
        pools: The cohort's data is put together and trained on as one client.
        personalization: If clients have models of their own.
    """

    init: Callable[[ModelWeights], tuple[Any, Any]]
    passes: Sequence[ClientPass]
    finish: Callable[..., ClientOutput]
    aggregators: Mapping[str, Aggregator]
    update: Callable[[Server, Mapping[str, Vector]], Server]
    init_memory: Callable[[ModelWeights], Any] = lambda weights: ()
    plan: Callable[[Server, Cohort], tuple[Server, Sequence[Assignment]]] = _same_for_all
    row_sparse: bool = False
    init_plan: Callable[[], Any] = tuple
    needs_ids: bool = False
    survey: Algorithm | None = None
    pools: bool = False
    personalization: Personalization | None = None

    def seeing(
        self,
        client_view: Callable[[Client], Client],
        batch_view: Callable[[Client, Batch], Batch] = lambda client, batch: batch,
    ) -> Algorithm:
        """This algorithm, with each client and batch changed before its training sees them."""

        def through(each: ClientPass) -> ClientPass:
            return dataclasses.replace(
                each,
                start=lambda client, *earlier: each.start(client_view(client), *earlier),
                step=lambda client, state, batch: each.step(
                    client_view(client), state, batch_view(client, batch)
                ),
            )

        return dataclasses.replace(
            self,
            passes=[through(each) for each in self.passes],
            finish=lambda client, *results: self.finish(client_view(client), *results),
            survey=self.survey and self.survey.seeing(client_view, batch_view),
        )


class ClientWeighting(enum.Enum):
    """How much each client counts in a weighted aggregator: 1, its rows, or its `num_tokens`."""

    UNIFORM = "uniform"
    NUM_EXAMPLES = "num_examples"
    NUM_TOKENS = "num_tokens"

    def of(self, result: PassResult) -> tf.Tensor:
        if self is ClientWeighting.NUM_TOKENS:
            if "num_tokens" not in result.metrics:
                raise ValueError(
                    "Weighting by tokens needs a metric named `num_tokens`, such as "
                    f"`baselines.NumTokensCounter`; the model has {list(result.metrics)}."
                )
            return tf.cast(result.metrics["num_tokens"][0], tf.float32)
        return result.num_examples if self is ClientWeighting.NUM_EXAMPLES else tf.constant(1.0)
