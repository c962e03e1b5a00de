"""The options that say where data is and how to read it, for the library and every command."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Literal


def _option(help: str, default: Any = None) -> Any:
    return dataclasses.field(default=default, metadata={"help": help, "within": None})


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataOptions:
    """Those left as None take the default that their help names."""

    data: str = _option("synthetic, official (downloaded once), or a file or folder.", "synthetic")
    cache_dir: str | None = _option("Where downloaded, unpacked and prepared data is kept.")
    client_column: str | None = _option("Tables: whose row it is. By default client_id or user.")
    label_column: str | None = _option("Tables: what to predict. By default label, y or target.")
    text_column: str | None = _option("Tables: the text, for a text task. By default text.")
    split_column: str | None = _option("Tables: train, validation or test. By default split.")
    ignore_columns: str | None = _option("Tables: columns that are no features, as a,b,c.")
    categorical_columns: str | None = _option("Tables: columns whose numbers are categories.")
    label_kind: Literal["classes", "numbers"] | None = _option(
        "Tabular: what numeric labels are. By default classes if all are whole, from -1 to 99."
    )
    test_share: float | None = _option("The share held out where there is no test split (0.2).")
    partition: Literal["iid", "dirichlet", "shards", "quantity", "pachinko"] | None = _option(
        "How data without clients is dealt to them. By default iid."
    )
    num_clients: int | None = _option("Clients in synthetic data, or in a partition (100).")
    partition_alpha: float | None = _option(
        "Smaller is more skewed: for dirichlet and quantity (0.5), and pachinko (0.1)."
    )
    shards_per_client: int | None = _option("For the partition into shards (2).")
    data_seed: int | None = _option("Of synthetic data, a made test split and a partition (0).")

    def given(self) -> dict[str, Any]:
        """The options that are set and that shape the data, once their ranges are checked."""
        names = [field.name for field in dataclasses.fields(DataOptions)]
        values = {name: getattr(self, name) for name in names if name not in ("data", "cache_dir")}
        for name, (allowed, holds) in _RANGES.items():
            if values[name] is not None and not holds(values[name]):
                raise ValueError(f"{name} must be {allowed}, found {values[name]!r}.")
        return {name: value for name, value in values.items() if value is not None}


_COUNT = ("from 1 to 10,000,000", lambda value: 1 <= value <= 10**7 and value % 1 == 0)
_RANGES = {
    "label_kind": ("classes or numbers", lambda value: value in ("classes", "numbers")),
    "test_share": ("above 0 and below 1", lambda value: 0 < value < 1),
    "num_clients": _COUNT,
    "partition_alpha": ("above 0", lambda value: 0 < value < math.inf),
    "shards_per_client": _COUNT,
    "data_seed": ("from 0 to 2^32 - 1", lambda value: 0 <= value < 2**32 and value % 1 == 0),
}
