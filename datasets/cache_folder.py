"""The cache folder: where it is, and how a file gets into it whole or not at all."""

from __future__ import annotations

import contextlib
import hashlib
import lzma
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]

_CHUNK = 2**20
_SAMPLES, _SAMPLE_BYTES = 256, 2**18


def cache_folder(cache_dir: PathLike | None) -> Path:
    """`cache_dir`, or else `$FEDSUITE_CACHE_DIR`, or else `~/.cache/fedsuite`."""
    folder = cache_dir or os.environ.get("FEDSUITE_CACHE_DIR") or "~/.cache/fedsuite"
    return Path(folder).expanduser()


def write_once(target: Path, write: Callable[[Path], None]) -> Path:
    """Has `write` make `target` under another name, unless this or another process has made it."""
    if target.exists():
        return target
    import filelock

    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(target.with_name(f".{target.name}.lock")).acquire()
    except OSError as error:
        raise OSError(
            f"Cannot write to the cache folder {target.parent} ({error.strerror}). Choose another "
            "with cache_dir or the environment variable FEDSUITE_CACHE_DIR."
        ) from None
    with lock, scratch_file(target, "partial") as partial:
        if not target.exists():
            write(partial)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(target)
    return target


@contextlib.contextmanager
def scratch_file(beside: Path, suffix: str) -> Iterator[Path]:
    """A path that is removed afterwards. Its name is fixed, so killed runs do not pile files up."""
    path = beside.with_name(f".{beside.name.lstrip('.')}.{suffix}")
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def unpack(packed: Path, target: Path, origin: str) -> None:
    """Decompresses an XZ or legacy LZMA file, which came from `origin`."""
    try:
        with (
            progress_bar() as bar,
            bar.open(packed, "rb", description=f"Unpacking {Path(origin).name}") as raw,
            lzma.open(raw) as source,
            target.open("wb") as sink,
        ):
            shutil.copyfileobj(source, sink, _CHUNK)
    except (EOFError, lzma.LZMAError) as error:
        cause = "is cut short" if isinstance(error, EOFError) else "is damaged or not an LZMA file"
        raise ValueError(f"{origin} {cause} ({error}). Get a complete copy.") from None
    except OSError as error:
        raise OSError(
            f"Cannot unpack {origin} into {target.parent} ({error.strerror}). Make room there, or "
            "choose another folder with cache_dir or the environment variable FEDSUITE_CACHE_DIR."
        ) from None


def sampled_digest(path: Path) -> str:
    """A hash of a file's size and up to 64 MB of it: all, or even samples from first to last byte.

    For larger files that is enough here: SQLite counts every write in its header, and a change to
    a compressed file alters all that follows it.
    """
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    last = max(size - _SAMPLE_BYTES, 0)
    count = min(_SAMPLES, size // _SAMPLE_BYTES + 1)
    with path.open("rb") as file:
        for sample in range(count):
            file.seek(last * sample // max(count - 1, 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


def progress_bar() -> Any:
    """A display of bytes moved, shown on a terminal only and gone when done."""
    from rich import console, progress

    screen = console.Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=screen,
        transient=True,
        disable=not screen.is_terminal,
    )
