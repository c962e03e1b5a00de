"""Federated Shakespeare: a client for each speaking role (McMahan et al., 2017).

A record has `snippets`: a run of the role's lines.
"""

from __future__ import annotations

from pathlib import Path

import tensorflow as tf

from . import official, synthesis, synthetic_text
from .cache_folder import PathLike
from .client_data import ClientData
from .federated_data import FederatedData, from_columns
from .play_text import read_play
from .schema import Field, Schema
from .synthesis import DEFAULT_NUM_CLIENTS, Layout, Split

SCHEMA = Schema("Shakespeare", {"snippets": Field(tf.string)})
_LAYOUT = Layout(
    {"train": Split("speaker", 22.5), "test": Split("speaker", 3.3)}, spread=35.2 / 22.5, ceiling=20
)


def load_data(cache_dir: PathLike | None = None) -> tuple[ClientData, ClientData]:
    """The official train and test data."""
    data = load(official.OFFICIAL, cache_dir=cache_dir)
    return data.train, data.test


def get_synthetic() -> ClientData:
    """Two small clients."""
    return synthetic(2, mean_examples=4).train


def load(source: PathLike, *, cache_dir: PathLike | None = None) -> FederatedData:
    """Reads `"official"`, a file in its layout, a folder with one, or the text of a play."""
    if not official.is_official(source):
        path = official.user_path(source)
        if path.is_file() and not official.is_database(path):
            return _load_play(path)
    database = official.open_database(source, "shakespeare", cache_dir)
    return database.federated_data(SCHEMA, train="train", test="test")


def synthetic(
    num_clients: int = DEFAULT_NUM_CLIENTS, *, seed: int = 0, mean_examples: float | None = None
) -> FederatedData:
    """Speeches in an invented language. Each speaker has favourite topics."""
    return synthesis.generate(
        SCHEMA,
        _LAYOUT,
        synthetic_text.speeches,
        num_clients=num_clients,
        seed=seed,
        mean_examples=mean_examples,
    )


def _load_play(path: Path) -> FederatedData:
    """A speaker's last fifth of speeches (at least one, if there are two) is for testing."""
    play = read_play(path)
    train, test = {}, {}
    for speaker, speeches in play.speeches.items():
        snippets = [speech.encode() for speech in speeches]
        cut = max(1, len(snippets) - max(1, len(snippets) // 5))
        train[speaker] = SCHEMA.columns({"snippets": snippets[:cut]})
        if snippets[cut:]:
            test[speaker] = SCHEMA.columns({"snippets": snippets[cut:]})
    if not test:
        raise ValueError(
            f"Nobody speaks twice in {path}, which leaves no speech to test on. Give a longer text."
        )
    description = f"the play in {path}"
    if play.lines_left_out:
        description += f" (lines outside any speech, left out: {play.lines_left_out:,})"
    return from_columns(SCHEMA, train, test, description)
