"""Unpacks zip and tar archives: plain files only, and only into their own folder."""

from __future__ import annotations

import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

_MAX_RATIO, _ALWAYS_ALLOWED_BYTES = 1000, 2**28
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError)


def is_archive(path: Path) -> bool:
    return path.is_file() and bool(re.search(r"\.(zip|tgz|tar(\.\w+)?)$", path.name, re.I))


def unpack(path: Path, folder: Path) -> Path:
    """The folder with the content: `folder`, or the one that wraps all that is in it."""
    room = _ALWAYS_ALLOWED_BYTES + _MAX_RATIO * path.stat().st_size
    folder.mkdir()
    try:
        for name, size, content in _members(path):
            inside = PureWindowsPath(name)  # which takes both kinds of slash
            if content is None or inside.anchor or ".." in inside.parts:
                fault = "is a link or device" if content is None else "lies outside its folder"
                raise ValueError(f"{path} is refused: its member {name!r} {fault}.")
            if (room := room - size) < 0:
                raise ValueError(
                    f"{path} is refused: it unpacks to over {_MAX_RATIO} times its size."
                )
            target = folder.joinpath(*inside.parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with content, target.open("xb") as file:
                shutil.copyfileobj(content, file)
    except (*_DAMAGE, OSError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"Cannot unpack {path}: it may be cut short or damaged ({cause}). Get a complete copy."
        ) from None
    visible = [child for child in folder.iterdir() if not child.name.startswith((".", "__MACOSX"))]
    return visible[0] if len(visible) == 1 and visible[0].is_dir() else folder


def _members(path: Path) -> Iterator[tuple[str, int, Any]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as packed:
            files = (member for member in packed.infolist() if not member.is_dir())
            yield from ((file.filename, file.file_size, packed.open(file)) for file in files)
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if not member.isdir():
                content = archive.extractfile(member) if member.isfile() else None
                yield member.name, member.size, content
        # `tarfile` takes a file that stops between two members for complete.
        assert archive.fileobj is not None
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it has no end marker")
