"""Reads a Stack Exchange dump's `Posts.xml` as Stack Overflow records: a sentence each."""

from __future__ import annotations

import contextlib
import datetime
import html
import re
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np

from ..schema import STACKOVERFLOW
from ..sentences import sentences, tokenized
from ..spool import Spool, mixed
from .reading import Block, Reading, opened

_TYPES = {1: "question", 2: "answer"}
_TEST_FROM = "2018"
_CODE = re.compile(r"<pre\b[^<>]*>.*?(?:</pre>|\Z)", re.DOTALL | re.IGNORECASE)
_BREAK = re.compile(r"</?(?:p|br|li|h\d|hr|blockquote|div|td|th)\b[^<>]*>", re.IGNORECASE)
_MARKUP = re.compile(r"<[^<>]*>")


def read(files: Mapping[Path, str | None], reading: Reading) -> Iterator[Block]:
    """TFF's splits: users whose id divides by 10 are held out, and 2018 onward is the test."""
    path, *others = files
    if others:
        raise ValueError(f"{path} and {others[0]} number their users apart. Give one of them.")
    with contextlib.closing(sqlite3.connect(reading.scratch / "questions")) as questions:
        # On disk, as an answer's question may be anywhere in the file.
        questions.execute("CREATE TABLE questions (id INTEGER PRIMARY KEY, title, tags)")
        spool, periods = Spool(reading.scratch), set()
        for rows in _rows(path):
            posts = [
                post for line, row in rows if (post := _post(row, f"{path}, line {line}", reading))
            ]
            asked = [(p["id"], p["title"], p["tags"]) for p in posts if p["type"] == "question"]
            questions.executemany("INSERT OR REPLACE INTO questions VALUES (?, ?, ?)", asked)
            reading.left_out["posts without an owner"] += sum(p["owner"] is None for p in posts)
            posts = [post for post in posts if post["owner"] is not None]
            periods |= {post["date"] >= _TEST_FROM for post in posts if post["owner"] % 10}
            spool.append(posts)
        if len(periods) == 2:
            reading.refuse(["test_share"], f"is split at the start of {_TEST_FROM}")
        else:
            reading.note(
                f"its posts do not span the start of {_TEST_FROM}, so {reading.test_share:.0%} of "
                f"them were drawn for testing with seed {reading.seed}"
            )
        for posts in spool:
            draws = mixed(reading.seed, [post["id"] for post in posts]) / 2**64
            tested = [post["date"] >= _TEST_FROM for post in posts]
            tested = tested if len(periods) == 2 else draws < reading.test_share
            yield _block(list(zip(posts, tested, strict=True)), questions, path, reading)


def _block(posts: list[Any], questions: sqlite3.Connection, path: Path, reading: Reading) -> Block:
    fields: dict[str, Any] = {name: [] for name in STACKOVERFLOW.fields}
    clients, splits = [], []
    for post, is_test in posts:
        query = "SELECT title, tags FROM questions WHERE id = ?"
        title, tags = questions.execute(query, [post["question"]]).fetchone() or ("", "")
        said = sentences(_plain(post["body"]))
        reading.left_out["posts without text"] += not said
        shared = {"creation_date": post["date"], "title": title, "tags": tags, "type": post["type"]}
        for name, value in shared.items():
            fields[name] += [value.encode()] * len(said)
        fields["score"] += [post["score"]] * len(said)
        fields["tokens"] += [sentence.encode() for sentence in said]
        clients += [f"{post['owner']:08}"] * len(said)
        split = "validation" if post["owner"] % 10 == 0 else "test" if is_test else "train"
        splits += [split] * len(said)
    fields["score"] = np.array(fields["score"], np.int64)
    return Block(fields, lambda row: f"{path}, user {clients[row]}", clients, splits)


def _post(row: dict[str, str], place: str, reading: Reading) -> dict[str, Any] | None:
    def value(name: str, parse: Any = np.int64, default: str | None = None) -> Any:
        text = row.get(name.lower(), default)
        try:
            return parse((text or "").strip())
        except (ValueError, OverflowError):
            found = "is missing" if text is None else f"is {text[:40]!r}"
            raise ValueError(f"{place}: {name} {found}, unlike in a dump's Posts.xml.") from None

    kind = _TYPES.get(value("PostTypeId"))
    if kind is None:
        reading.left_out["rows that are no question or answer"] += 1
        return None
    date = value("CreationDate", datetime.datetime.fromisoformat)
    return {
        "id": int(value("Id")),
        "type": kind,
        "question": int(value("Id") if kind == "question" else value("ParentId", default="0")),
        "owner": int(value("OwnerUserId")) if row.get("owneruserid", "").strip() else None,
        "date": f"{date:%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".") + " UTC",
        "score": int(value("Score", default="0")),
        "title": tokenized(row.get("title", "")),
        "tags": "|".join(re.findall(r"[^<>|\s]+", row.get("tags", "").lower())),
        "body": row.get("body", ""),
    }


def _plain(body: str) -> str:
    """The text of HTML, without blocks of code, with a line for each paragraph."""
    body = " ".join(_CODE.sub("<br>", body).split())
    return html.unescape(_MARKUP.sub("", _BREAK.sub("\n", body)))


def _rows(path: Path) -> Iterator[list[tuple[int, dict[str, str]]]]:
    """The attributes of `row` elements with their lines, about a megabyte at a time."""
    parser, rows = expat.ParserCreate(), []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag.lower().rpartition(":")[2] == "row":
            named = {name.lower(): value for name, value in attributes.items()}
            rows.append((parser.CurrentLineNumber, named))

    def refuse(name: str, *_: Any) -> None:
        raise ValueError(
            f"line {parser.CurrentLineNumber} declares the entity {name!r}; entities can expand "
            "without bound, and a dump has none"
        )

    parser.StartElementHandler, parser.EntityDeclHandler = start, refuse
    with opened(path) as file:
        while True:
            try:
                parser.Parse(chunk := file.read(2**20), not chunk)
            except (expat.ExpatError, LookupError, ValueError) as error:
                raise ValueError(
                    f"{path} is cut short, or is not the XML of a dump ({error})."
                ) from None
            yield rows.copy()
            rows.clear()
            if not chunk:
                return
