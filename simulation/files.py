"""Files that are either whole or absent, whenever the process is killed."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

_PARTIAL = ".partial-"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to. If the block ends well, that file takes the place of `path`."""
    draft = path.with_name(_PARTIAL + path.name)
    with writing(path):
        try:
            yield draft
            sync(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        if os.name == "posix":
            sync(path.parent)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the file in a failure, which the system's message for a full disk does not."""
    try:
        yield
    except OSError as error:
        raise OSError(f"Could not write {path}: {error.strerror or error}.") from error


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_partial(path: Path) -> bool:
    return path.name.startswith(_PARTIAL)


def remove_partial(folder: Path) -> None:
    """Clears away what killed writers left. No other process may be writing in `folder`."""
    for path in folder.glob(f"{_PARTIAL}*"):
        path.unlink(missing_ok=True)
