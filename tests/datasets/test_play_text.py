import pytest

from fedsuite.datasets import shakespeare
from support.data_files import field

BLOCKS = """Nurse:
I say to you:
Come in.

First Lord:

Émile:
Adieu.


NURSE:
Go out.
"""

GUTENBERG = """1603

THE TRAGEDY OF OAKS

by William Shakespeare

ACT I. SCENE 1.
A wood.

  KING. Who planted these?
    Speak. I would know.
  First Lord. Not I.

  Enter a Gardener. He bows.

<<THIS ELECTRONIC VERSION IS PROVIDED
WITH PERMISSION.  ELECTRONIC COPIES MAY BE MADE.>>

  King. Then who?
THE END

THE COMEDY OF ELMS

by William Shakespeare

SCENE I. A lane.

KING. An elm.
  Alas. It leans.
DROMIO OF EPHESUS. So do I.
KING. Stand up.

Exeunt
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "play.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return shakespeare.load(path)

    return load


def test_only_a_blocks_first_line_is_a_label_and_case_does_not_matter(load):
    data = load(BLOCKS)
    assert field(data.train, "snippets") == {
        "NURSE": [b"I say to you:\nCome in."],
        "ÉMILE": [b"Adieu."],
    }
    assert field(data.test, "snippets") == {"NURSE": [b"Go out."]}
    assert "left out" not in data.description


def test_gutenberg_plays_keep_their_namesakes_apart(load):
    data = load(GUTENBERG + "\n".join(["", "LORD. Aye.", *["  And aye."] * 9]))
    assert field(data.train, "snippets") == {
        "THE_COMEDY_OF_ELMS_DROMIO_OF_EPHESUS": [b"So do I."],
        "THE_COMEDY_OF_ELMS_KING": [b"An elm.\nAlas. It leans."],
        "THE_COMEDY_OF_ELMS_LORD": [b"Aye." + b"\nAnd aye." * 9],
        "THE_TRAGEDY_OF_OAKS_FIRST_LORD": [b"Not I."],
        "THE_TRAGEDY_OF_OAKS_KING": [b"Who planted these?\nSpeak. I would know."],
    }
    assert field(data.test, "snippets") == {
        "THE_COMEDY_OF_ELMS_KING": [b"Stand up."],
        "THE_TRAGEDY_OF_OAKS_KING": [b"Then who?"],
    }
    assert "left out: 11" in data.description


@pytest.mark.parametrize(("count", "tested"), [(2, 1), (5, 1), (9, 1), (10, 2), (26, 5)])
def test_the_last_fifth_is_for_testing(load, count, tested):
    data = load("B:\nonce\n\n" + "".join(f"A:\n{k}\n\n" for k in range(count)))
    speeches = [str(k).encode() for k in range(count)]
    assert field(data.train, "snippets") == {"A": speeches[:-tested], "B": [b"once"]}
    assert field(data.test, "snippets") == {"A": speeches[-tested:]}


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \t\n"),
        lambda text: text.replace("Émile", "E\u0301mile"),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: "\ufeff" + text,
        lambda text: "\n\nA TITLE\n\n" + text.rstrip(),
        lambda text: "A TITLE\n" + text,
    ],
)
def test_a_file_saved_another_way_is_the_same_data(load, resave):
    assert load(resave(BLOCKS)).fingerprint == load(BLOCKS).fingerprint
    assert load(resave(BLOCKS.replace("out", "in"))).fingerprint != load(BLOCKS).fingerprint


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not a speaker-labelled play"),
        ("name,age\nAnn,3\n", "not a speaker-labelled play"),
        (BLOCKS + "\nSome prose.\n" * 20, "8 of its 28 lines"),
        (BLOCKS.replace("\n", "\n\n"), "but not their lines"),
        (BLOCKS.replace("\n\n", "\n").replace("\n\n", "\n"), "by blank lines"),
        ("A:\nYes.\n\nB:\nNo.\n", "Nobody speaks twice"),
        (BLOCKS.encode("utf-16"), "not UTF-8"),
        (BLOCKS.encode("cp1252"), "not UTF-8"),
        (b"A\0:\0\n\0", "not UTF-8"),
    ],
    ids=lambda value: "",
)
def test_other_files_are_refused(load, content, message):
    with pytest.raises(ValueError, match=message) as caught:
        load(content)
    assert "play.txt" in str(caught.value)
