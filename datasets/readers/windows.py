"""Joins LEAF's sliding windows over a text back into the text.

Each window is a record of 80 characters and the next one. Trained on as they are, they would show
every character 81 times, and a drawn test split would repeat the training text.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from .reading import Block, Reading

_SNIPPET = 160  # with its two markers, two full rows of the character task
_LEAF_WINDOW = 80


def joined(blocks: Iterable[Block], reading: Reading) -> Iterator[Block]:
    """The blocks, with windows replaced by snippets if the first block consists of windows."""
    pending: dict[Any, tuple[str, str]] = {}  # by client and split: the last window, and new text
    count, are_windows = 0, None
    for block in filter(len, blocks):
        are_windows = _are_windows(block) if are_windows is None else are_windows
        if not are_windows:
            yield block
            continue
        if not ("text" in block.fields and "label" in block.fields):
            raise ValueError(f"{block.place(0)} has no text and next character, as others have.")
        owners = [
            p if isinstance(p, list) else [p] * len(block) for p in (block.clients, block.splits)
        ]
        done = []
        for key, x, y in zip(
            zip(*owners, strict=True), block.fields["text"], block.fields["label"], strict=True
        ):
            last, text = pending.get(key, (None, ""))
            if last != x:
                done += _cut(key, text)
                text = x
            elif len(text) >= _SNIPPET:
                done.append((*key, text[:_SNIPPET]))
                text = text[_SNIPPET:]
            pending[key] = (x[1:] + y, text + y)
        count += len(block)
        yield from _blocks(done, reading)
    yield from _blocks([p for key, (_, text) in pending.items() for p in _cut(key, text)], reading)
    if count:
        reading.note(f"its {count:,} windows were joined into snippets of text")


def _are_windows(block: Block) -> bool:
    texts, labels = block.fields.get("text"), block.fields.get("label")
    if not (texts and labels) or set(map(len, labels)) != {1} or "".join(labels).isdecimal():
        return False
    slides = (x[1:] + y == after for x, y, after in zip(texts, labels, texts[1:], strict=False))
    return len(set(map(len, texts))) == 1 and (len(texts[0]) == _LEAF_WINDOW or any(slides))


def _cut(key: Any, text: str) -> list[Any]:
    return [(*key, text[start : start + _SNIPPET]) for start in range(0, len(text), _SNIPPET)]


def _blocks(snippets: list[Any], reading: Reading) -> Iterator[Block]:
    if snippets:
        clients, splits, texts = map(list, zip(*snippets, strict=True))
        splits = [split or "train" for split in splits]
        yield Block({"text": texts}, lambda row: reading.name, clients[0] and clients, splits)
