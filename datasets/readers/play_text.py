"""Reads the speeches of a play, in the style of Tiny Shakespeare or of Project Gutenberg."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..sentences import plain
from .reading import Block, Reading, numbered

_MAX_BYTES = 2**28  # fifty times Shakespeare's complete works
_LABEL = re.compile(r"\s*(\S[^:]{0,59}?)\s*:")
_NAME = r"(?!(?:ACT|SCENE|Act|Scene)\b)({0}(?: (?:{0}|of|the)){{0,4}})\. +(\S.*)"
_OPENS_INDENTED = re.compile("  " + _NAME.format(r"[^\W\d_a-z][\w'-]*"))
_OPENS_FLUSH = re.compile(_NAME.format(r"[^\W\d_a-z][^\W\d_a-z'-]+"))
_AUTHOR = re.compile(r"\s*(?:by William Shakespeare|by(?: [A-Z][\w.]*){2,4})", re.ASCII)
_LICENCE_NOTICE = re.compile(r"^<<[^<>]*>>", re.MULTILINE)

_Speech = tuple[str, list[str]]  # a speaker and lines


def read(files: Mapping[Path, str | None], reading: Reading) -> Iterator[Block]:
    """A speaker's last fifth of speeches (at least one, if there are two) is for testing."""
    [path] = files
    by_speaker, reading.left_out["lines outside any speech"] = _speeches(path)
    if all(len(speeches) < 2 for speeches in by_speaker.values()):
        raise ValueError(
            f"Nobody speaks twice in {path}, which leaves no speech to test on. Give a longer text."
        )
    for speaker, speeches in by_speaker.items():
        cut = max(1, len(speeches) - max(1, len(speeches) // 5))
        splits = ["train"] * cut + ["test"] * (len(speeches) - cut)
        fields = {"text": speeches}
        if reading.kind != "stackoverflow":
            fields = {"snippets": [speech.encode() for speech in speeches]}
        yield Block(fields, numbered(f"{path}, speaker {speaker}"), speaker, splits)


def _speeches(path: Path) -> tuple[dict[str, list[str]], int]:
    """Each speaker's speeches and the count of other lines, in the style that accounts for more.

    A speaker's id is the label in capitals, with `_` for spaces, so `Nurse` and `NURSE` are one.
    Where plays have titles, the title comes first, which keeps namesakes apart.
    """
    text = _LICENCE_NOTICE.sub("", _read_text(path))
    lines = [line.rstrip() for line in text.split("\n")]
    # With the lines that it takes to label a speech.
    readings = [(list(_labelled_blocks(lines)), 1), (list(_gutenberg(lines)), 0)]
    used, speeches = max(
        ((sum(len(said) + label for _, said in found), found) for found, label in readings),
        key=lambda reading: reading[0],
    )
    by_speaker: dict[str, list[str]] = {}
    for speaker, said in speeches:
        if said:
            by_speaker.setdefault("_".join(speaker.upper().split()), []).append("\n".join(said))
    total = sum(map(bool, lines))
    if len(by_speaker) < 2 or used < total / 2:
        raise ValueError(
            f"{path} is not a speaker-labelled play: it has {len(by_speaker)} speakers, who have "
            f"{used} of its {total} lines. Start each speech with a line `Name:` and separate "
            "speeches, but not their lines, by blank lines; or start each with `  NAME. ` and "
            "indent its other lines by four spaces."
        )
    return by_speaker, total - used


def _read_text(path: Path) -> str:
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is over {_MAX_BYTES >> 20} MB, the limit for a play's text.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" not in text:
            return plain(text)
        where = text.index("\0")
    except UnicodeDecodeError as error:
        where = error.start
    raise ValueError(
        f"{path} is not UTF-8 text (near byte {where:,}). If it is a play, save it as UTF-8."
    )


def _labelled_blocks(lines: list[str]) -> Iterator[_Speech]:
    """Blocks between blank lines. Spoken lines end in colons too, so only the first is a label."""
    below_title = itertools.dropwhile(lambda line: line and not _LABEL.fullmatch(line), lines)
    for _, (first, *said) in itertools.groupby(below_title, bool):
        if label := _LABEL.fullmatch(first):
            yield label[1], said


def _gutenberg(lines: list[str]) -> Iterator[_Speech]:
    """Plays end to end, each with its title on the last line above the author's."""
    filled = [number for number, line in enumerate(lines) if line]
    titles = [above for above, at in itertools.pairwise(filled) if _AUTHOR.fullmatch(lines[at])]
    for start, stop in itertools.pairwise([0, *titles, len(lines)]):
        title = lines[start] if start in titles else ""
        play = lines[start:stop]
        for speaker, said in max(_indented(play), _flush(play), key=len):
            yield f"{title} {speaker}", said


def _indented(lines: list[str]) -> list[_Speech]:
    """Two spaces and a name open a speech and four continue it, even after a stage direction."""
    speeches: list[_Speech] = []
    speaking = False
    for line in lines:
        indent = len(line) - len(line.lstrip(" "))
        if opening := _OPENS_INDENTED.fullmatch(line):
            speeches.append((opening[1], [opening[2]]))
            speaking = True
        elif speaking and indent >= 4:
            speeches[-1][1].append(line.strip())
        elif line:
            speaking = False
    return speeches


def _flush(lines: list[str]) -> list[_Speech]:
    """A name in capitals opens a speech, which runs to the next name or blank line."""
    speeches: list[_Speech] = []
    speaking = False
    for line in lines:
        if opening := _OPENS_FLUSH.fullmatch(line):
            speeches.append((opening[1], [opening[2]]))
        elif speaking and line:
            speeches[-1][1].append(line.strip())
        speaking = bool(opening or (speaking and line))
    return speeches
