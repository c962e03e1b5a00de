"""Reads folders of images, and decodes and encodes images for all readers."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..schema import Field, Schema
from .reading import SPLIT_WORD, Block, Reading, labels_from

IMAGES_A_BLOCK = 256
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")


def read(root: Path, files: list[Path], reading: Reading) -> Iterator[Block]:
    """`[split/][client/]label/image`."""
    folders = [file.relative_to(root).parts[:-1] for file in files]
    matches = [SPLIT_WORD.fullmatch(parts[0]) if parts else None for parts in folders]
    depth = len(folders[len(files) // 2])
    has_splits = all(matches)
    for file, parts, match in zip(files, folders, matches, strict=True):
        if (
            len(parts) != depth
            or depth - has_splits not in (1, 2)
            or ((match and depth > 1) and not has_splits)
        ):
            raise ValueError(f"{file}: every image must lie in [split/][client/]label/, all alike.")
    labels = labels_from([parts[-1] for parts in folders])
    clients = [parts[-2] for parts in folders] if depth - has_splits == 2 else None
    splits = [str(match.lastgroup) for match in matches if match] if has_splits else None
    for start in range(0, len(files), IMAGES_A_BLOCK):
        rows = slice(start, start + IMAGES_A_BLOCK)
        yield Block(
            {"encoded": [file.read_bytes() for file in files[rows]], "label": labels[rows]},
            lambda row, start=start: str(files[start + row]),
            clients and clients[rows],
            splits and splits[rows],
        )


def contents(values: Sequence[Any], place: Callable[[int], str], reading: Reading) -> list[bytes]:
    """Images given as bytes, as Hugging Face's `{bytes, path}`, or as files of the source."""
    found = []
    for row, value in enumerate(values):
        value = value.get("bytes") or value.get("path") if isinstance(value, dict) else value
        if not isinstance(value, bytes):
            file = reading.images.get(str(value).strip().replace("\\", "/"))
            if file is None:
                raise ValueError(
                    f"{place(row)}: there is not exactly one image {value!r}. Give the folder that "
                    "holds the images too."
                )
            value = file.read_bytes()
        found.append(value)
    return found


def size_of(block: Block) -> tuple[int, int]:
    with _opened(block, 0) as image:
        return image.size


def as_array(block: Block, mode: str, side: int) -> np.ndarray:
    """The block's images, all `side` pixels wide and high, in Pillow's `mode`."""
    if "x" in block.fields:
        return block.fields["x"]
    arrays = []
    for row in range(len(block)):
        with _opened(block, row) as image:
            size = image.size
            arrays.append(np.asarray(image.convert(mode)) if size == (side, side) else None)
        if arrays[-1] is None:
            raise ValueError(
                f"{block.place(row)} is {size[0]} x {size[1]} pixels, not {side} x {side}. Resize "
                "it, or choose the landmark task, which takes any size."
            )
    return np.stack(arrays)


def as_jpeg(block: Block) -> list[bytes]:
    """The block's images as JPEG. Those that are so already keep their bytes."""
    from PIL import Image

    def encoded(image: Any) -> bytes:
        image.convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=95)
        return buffer.getvalue()

    if "x" in block.fields:
        colours = Schema("image", {"x": Field("uint8", bounds=(0, 255))})
        images = colours.checked_columns(block.fields, block.place)["x"]
        return [encoded(Image.fromarray(image)) for image in images]
    found = []
    for row, content in enumerate(block.fields["encoded"]):
        with _opened(block, row) as image:
            if image.format == "JPEG" and image.mode in ("RGB", "L"):
                image.draft(None, (1, 1))  # Decoding at an eighth of the size finds any damage.
                image.load()
                found.append(content)
            else:
                found.append(encoded(image))
    return found


@contextlib.contextmanager
def _opened(block: Block, row: int) -> Iterator[Any]:
    from PIL import Image

    too_large = (Image.DecompressionBombError, Image.DecompressionBombWarning)
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(block.fields["encoded"][row]), formats=_FORMATS)
        if image.mode.startswith(("I", "F")):
            raise OSError("it has more than 8 bits a channel")
        yield image
    except (OSError, SyntaxError, ValueError, *too_large) as error:
        cause = "it is of no known format" if "identify" in str(error) else error
        raise ValueError(f"{block.place(row)} is not a readable image: {cause}.") from None
