"""How cohorts are chosen, as far as accounting must know."""

import dataclasses

KINDS = ("uniform", "poisson", "epochs")


@dataclasses.dataclass(frozen=True)
class Sampling:
    """A description; `simulation.next_cohort` does the drawing.

    Attributes:
        kind: "uniform" draws exactly `clients_per_round` different clients. "poisson" takes each
            client with probability `clients_per_round / population`. "epochs" takes no client
            twice in `rounds_per_epoch` rounds, as DP-FTRL needs.
        population: The number of clients to draw from.
        clients_per_round: The size of a cohort or, for "poisson", its mean.
    """

    kind: str
    population: int
    clients_per_round: float

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"Client sampling must be one of {list(KINDS)}, found {self.kind!r}.")
        if not 0 < self.clients_per_round <= self.population or self.population % 1:
            raise ValueError(
                f"Failed to sample {self.clients_per_round} clients from population of size "
                f"{self.population}."
            )
        if self.kind != "poisson" and self.clients_per_round % 1:
            raise ValueError(
                f"With {self.kind} sampling, `clients_per_round` must be a whole number, found "
                f"{self.clients_per_round}."
            )

    @property
    def rate(self) -> float:
        return self.clients_per_round / self.population

    @property
    def rounds_per_epoch(self) -> int:
        return int(self.population // self.clients_per_round)
