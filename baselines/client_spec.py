"""How a client's records are turned into batches."""

import dataclasses


@dataclasses.dataclass(frozen=True, eq=False)
class ClientSpec:
    """Shuffling, epochs and batch size for each client.

    Attributes:
        num_epochs: Passes over the client's records.
        batch_size: Rows a batch. Batches cross epochs, and the short last one is kept.
        max_elements: The most raw records a client uses, counted over all its epochs.
        shuffle_buffer_size: 1 turns shuffling off; None takes the task's default.
    """

    num_epochs: int
    batch_size: int
    max_elements: int | None = None
    shuffle_buffer_size: int | None = None

    def __post_init__(self) -> None:
        for name in ("num_epochs", "batch_size"):
            object.__setattr__(self, name, int(getattr(self, name)))
        for name, value in vars(self).items():
            if value is None:
                continue
            if not isinstance(value, int):
                raise TypeError(f"{name} must be an int or None. Found {value!r}.")
            if value <= 0:
                raise ValueError(f"{name} must be positive. Found {value}.")
