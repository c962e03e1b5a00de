"""A reader for each format. Each turns files, with their splits, into a stream of `Block`s."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

from . import archives, arrays, leaf, pictures, play_text, posts, tables, tf_records
from .reading import SPLIT_WORD, Block, Reading

__all__ = ["Reading", "arrays", "blocks_of", "files_of"]

# In a folder that holds several formats, the first is the data and the rest go with it.
_FORMATS = {
    tf_records.read: r".*\.tfrecord",
    tables.read: r".*\.((csv|tsv|tab|jsonl|ndjson)(\.gz)?|parquet)",
    arrays.read_hdf5: r".*\.(h5|hdf5)",
    arrays.read_npz: r".*\.npz",
    posts.read: r"posts\.xml(\.gz)?",
    leaf.read: r".*\.json(\.gz)?",
    pictures.read: r".*\.(png|jpe?g|bmp|gif|tiff?|webp)",
}
_TABLE_OPTIONS = (
    *("client_column", "label_column", "text_column", "split_column"),
    *("ignore_columns", "categorical_columns"),
)


def files_of(path: Path) -> tuple[Path, list[Path]]:
    """A folder and the files in it that make up the source. Hidden files are no part of it."""
    if path.is_dir():
        files = []
        for folder, folders, names in os.walk(path, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            files += [Path(folder, name) for name in names if not name.startswith(".")]
        # One that is there both packed and unpacked counts once.
        found = set(filter(Path.is_file, files))
        return path, sorted(f for f in found if f.suffix != ".gz" or f.with_suffix("") not in found)
    if _reader_of(path) not in (arrays.read_hdf5, arrays.read_npz):
        return path.parent, [path]
    # These formats keep each split in a file of its own, named alike.
    pattern = SPLIT_WORD.sub("/", path.name)
    return path.parent, sorted(
        f for f in path.parent.iterdir() if SPLIT_WORD.sub("/", f.name) == pattern
    )


def blocks_of(source: Any, reading: Reading) -> Generator[Block]:
    if isinstance(source, Mapping):
        reading.refuse(_TABLE_OPTIONS, "are not a table")
        yield from arrays.blocks(arrays.named(source, reading.name), reading.name, None, reading)
        return
    path = Path(source).expanduser()
    if not archives.is_archive(path):
        yield from _read(path, reading)
        return
    folder = archives.unpack(path, reading.scratch / "unpacked")

    def as_the_user_knows_it(text: object) -> str:
        return str(text).replace(str(reading.scratch / "unpacked"), str(path))

    try:
        for block in _read(folder, reading):
            place = lambda row, inner=block.place: as_the_user_knows_it(inner(row))  # noqa: E731
            yield Block(block.fields, place, block.clients, block.splits)
    except ValueError as error:
        raise ValueError(as_the_user_knows_it(error)) from None


def _read(path: Path, reading: Reading) -> Generator[Block]:
    root, files = files_of(path)
    formats = {file: _reader_of(file) for file in files}
    found = set(formats.values())
    read = next((reader for reader in _FORMATS if reader in found), None)
    if read is None:
        read = _fallback(path, files, reading)
    elif read is tf_records.read:
        files = [file for file in files if formats[file] is read or not file.suffix]
    else:
        files = [file for file in files if formats[file] is read]
    if read is not tables.read:
        reading.refuse(_TABLE_OPTIONS, "is not a table")
    for file in (file for file, reader in formats.items() if reader is pictures.read):
        for name in {file.relative_to(root).as_posix(), file.name, file.stem}:
            reading.images[name] = None if name in reading.images else file
    if read is pictures.read:
        yield from pictures.read(root, files, reading)
        return
    splits = {file: _split_of(file.relative_to(root)) for file in files}
    if any(splits.values()):
        # LEAF keeps the steps of its work beside `train` and `test`.
        for file in (file for file in files if not splits[file] and read is not leaf.read):
            raise ValueError(f"{file} is not named as a train or test file, as others there are.")
        reading.left_out["files of no split"] += sum(not split for split in splits.values())
        splits = {file: split for file, split in splits.items() if split}
    if not path.is_dir() and len(files) > 1:
        reading.note(f"read from {' and '.join(file.name for file in files)}")
    yield from read(splits, reading)


def _reader_of(path: Path) -> Any:
    return next((r for r, form in _FORMATS.items() if re.fullmatch(form, path.name, re.I)), None)


def _fallback(path: Path, files: list[Path], reading: Reading) -> Any:
    """The reader for one file that no name gives away."""
    if len(files) == 1 and re.search(r"\.xml(\.gz)?$", files[0].name, re.I):
        return posts.read
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{path} is a spreadsheet. Save it as CSV.")
    is_table = any(getattr(reading.options, name) for name in _TABLE_OPTIONS)
    if len(files) == 1 and (is_table or reading.kind == "tabular"):
        return tables.read
    if len(files) == 1 and (reading.kind == "shakespeare" or files[0].suffix.lower() == ".txt"):
        return play_text.read
    error = FileNotFoundError if path.is_dir() else ValueError
    raise error(
        f"{reading.name} {'holds no' if path.is_dir() else 'is not'} data that fedsuite reads: "
        "a database in TFF's layout, CSV, TSV, JSON Lines, Parquet, LEAF JSON, HDF5, .npz, "
        "Posts.xml, a play's text, images, or a zip or tar archive of those."
    )


def _split_of(path: Path) -> str | None:
    """The split that the outermost folder names, or else the last one in the file's name."""
    found = (list(SPLIT_WORD.finditer(part)) for part in path.parts)
    return next((matches[-1].lastgroup for matches in found if matches), None)
