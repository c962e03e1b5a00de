"""Speeches and posts in an invented language.

Words have ranks from 1, and frequencies that fall as 1 / rank (Zipf's law). Two things can be
learned. The word of rank r is often followed by that of rank r // 2, which leaves the law as it is.
And each topic has its own keywords, and each client its favourite topics.
"""

from __future__ import annotations

import functools
import itertools

import numpy as np

from .synthesis import world_rng

_FOLLOWS = 0.45  # the chance that a word is decided by the one before
_KEYWORDS = 4  # to a topic
_PLAIN_WORDS = 32  # the most frequent words, which are no topic's keywords
_WORDS_PER_KNOWN_WORD = 1.2  # the rest are out of the vocabulary
_PLAY_WORDS, _PLAY_TOPICS = 500, 30
_PLAY_GAPS = np.array([b" ", b", ", b"\n", b",\n", b".\n", b"?\n"], object)
_PLAY_GAP_SHARES = [0.8, 0.07, 0.05, 0.04, 0.03, 0.01]
_END = b"\0"


def words(count: int) -> list[str]:
    """The `count` most frequent words. Frequent words are short, and no two are the same."""
    syllables = ["".join(pair) for pair in itertools.product("bdfghklmnprstvwz", "aeiou")]
    syllables = world_rng("syllables").permutation(syllables).tolist()
    endings = ["", "n", "r", "st", "th", "l", "s"]

    def word(index: int) -> str:
        stem, rest = "", index + 1
        while rest:
            rest, syllable = divmod(rest - 1, len(syllables))
            stem += syllables[syllable]
        return stem + endings[index % len(endings)]

    return [word(index) for index in range(count)]


def tags(count: int) -> list[str]:
    return [f"{word}-lib" for word in words(count)]


def speeches(
    style: np.random.Generator, rng: np.random.Generator, count: int
) -> dict[str, list[bytes]]:
    """Snippets of about 30 words in punctuated lines, each line with a capital."""
    lengths = 4 + rng.geometric(1 / 26, count)
    topics = _topics(style, rng, (count, 1), _PLAY_TOPICS)
    ranks = _ranks(rng, lengths, topics, _PLAY_WORDS, keyword_share=0.3)
    gaps = rng.choice(len(_PLAY_GAPS), len(ranks), p=_PLAY_GAP_SHARES)
    opens_line = np.roll(gaps >= 2, 1)
    opens_line[np.cumsum(lengths) - lengths] = True
    spelled = _spellings(_PLAY_WORDS)[ranks]
    spelled[opens_line] = [word.capitalize() for word in spelled[opens_line]]
    return {"snippets": _join(spelled, _PLAY_GAPS[gaps], lengths, b".")}


def posts(
    style: np.random.Generator, rng: np.random.Generator, count: int, num_words: int, num_tags: int
) -> dict[str, np.ndarray | list[bytes]]:
    """Sentences of about 14 words. About five make a post, and share its title and 1 to 3 tags."""
    post = np.cumsum(rng.random(count) < 0.2)
    num_posts = int(post[-1]) + 1
    topics = _topics(style, rng, (num_posts, 3), num_tags)
    topics = np.sort(np.where(rng.random(topics.shape) < 0.7, topics, topics[:, :1]))
    is_new = np.diff(topics, prepend=-1) > 0
    all_words = int(num_words * _WORDS_PER_KNOWN_WORD)

    def text(lengths: np.ndarray, topics: np.ndarray, keyword_share: float) -> list[bytes]:
        ranks = _ranks(rng, lengths, topics, all_words, keyword_share)
        return _join(_spellings(all_words)[ranks], b" ", lengths)

    tag_lists = _join(_tag_spellings(num_tags)[topics[is_new]], b"|", is_new.sum(axis=1))
    seconds = np.sort(rng.integers(1_220_000_000, 1_510_000_000, num_posts))
    dates = np.datetime_as_string(seconds.astype("datetime64[s]")).tolist()
    of_post = {
        "creation_date": [f"{date[:10]} {date[11:]} UTC".encode() for date in dates],
        "tags": tag_lists,
        "title": text(4 + rng.poisson(5, num_posts), topics, keyword_share=0.6),
        "type": [b"question" if asks else b"answer" for asks in rng.random(num_posts) < 0.3],
    }
    return {
        **{name: np.array(values, object)[post] for name, values in of_post.items()},
        "score": rng.geometric(0.3, num_posts)[post] - 1,
        "tokens": text(3 + rng.negative_binomial(2, 2 / 13, count), topics[post], 0.2),
    }


def _zipf(rng: np.random.Generator, shape: int | tuple[int, ...], most: int) -> np.ndarray:
    """Ranks from 1 to `most`, with P(r) proportional to log(1 + 1/r)."""
    return np.minimum(((most + 1.0) ** rng.random(shape)).astype(np.intp), most)


def _topics(
    style: np.random.Generator, rng: np.random.Generator, shape: tuple[int, int], num_topics: int
) -> np.ndarray:
    """Topics from 0, most of them among the client's six favourites."""
    favourite = rng.choice(_zipf(style, 6, num_topics), shape)
    return np.where(rng.random(shape) < 0.7, favourite, _zipf(rng, shape, num_topics)) - 1


def _ranks(
    rng: np.random.Generator,
    lengths: np.ndarray,
    topics: np.ndarray,
    num_words: int,
    keyword_share: float,
) -> np.ndarray:
    """The words of texts of these lengths, end to end. A text has a row of `topics`."""
    text = np.repeat(np.arange(len(lengths)), lengths)
    size = len(text)
    topic = topics[text, rng.integers(topics.shape[1], size=size)]
    plain = min(_PLAIN_WORDS, num_words // 4)
    keyword = topic * _KEYWORDS + rng.integers(_KEYWORDS, size=size)
    keyword = 1 + plain + keyword % (num_words - plain)
    fresh = np.where(rng.random(size) < keyword_share, keyword, _zipf(rng, size, num_words))
    follows = rng.random(size) < _FOLLOWS
    follows[np.cumsum(lengths) - lengths] = False
    position = np.arange(size)
    leader = np.maximum.accumulate(np.where(follows, 0, position))
    halved = fresh[leader] >> (position - leader)
    return np.where(halved > 0, halved, fresh)


def _join(
    pieces: np.ndarray, gaps: np.ndarray | bytes, lengths: np.ndarray, last_gap: bytes = b""
) -> list[bytes]:
    """Texts of `lengths` pieces each, by one join and one split for them all."""
    cells = np.empty((len(pieces), 2), object)
    cells[:, 0], cells[:, 1] = pieces, gaps
    cells[np.cumsum(lengths) - 1, 1] = last_gap + _END
    return b"".join(cells.ravel().tolist()).split(_END)[:-1]


@functools.lru_cache(maxsize=4)
def _spellings(count: int) -> np.ndarray:
    """Words by rank."""
    return np.array([b"", *map(str.encode, words(count))], object)


@functools.lru_cache(maxsize=4)
def _tag_spellings(count: int) -> np.ndarray:
    return np.array([*map(str.encode, tags(count))], object)
