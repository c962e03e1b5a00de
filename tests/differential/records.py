"""Generated clients for the differential cases, with the awkward records that real data has.

`RandomState` draws the same numbers in every NumPy release, so both environments get equal inputs.
"""

from collections import OrderedDict

import numpy as np

WORDS = ["the", "a", "to", "is", "python", "list", "Error", "naïve", "c++", "?", "unused"]
TAGS = ["python", "java", "c++", "list", "sql", "é", "regex", "unused"]


def emnist(num_classes, sizes=(4, 1, 3)):
    """A patch of ink on the flat background, which gives pooling many exact ties."""
    rng = np.random.RandomState(1)

    def client(size):
        pixels = np.ones((size, 28, 28), np.float32)
        for image, (top, left) in zip(pixels, rng.randint(24, size=(size, 2)), strict=True):
            image[top : top + 5, left : left + 5] = rng.random_sample((5, 5))
        label = rng.randint(num_classes, size=size).astype(np.int32)
        return OrderedDict(label=label, pixels=pixels)

    return _clients(map(client, sizes))


def cifar():
    """No batch of 3 leaves one image over: oneDNN takes seconds to convolve a single image."""
    rng = np.random.RandomState(2)

    def client(size):
        image = rng.randint(256, size=(size, 32, 32, 3)).astype(np.uint8)
        label = rng.randint(100, size=size).astype(np.int64)
        return OrderedDict(coarse_label=label // 5, image=image, label=label)

    clients = _clients(map(client, (5, 2, 3)))
    faint = clients["c"]["image"][1]  # Flatter than the floor of the standard deviation.
    faint[:], faint[16, 16, 0] = 0, 1
    return clients


def shakespeare():
    """For rows of 8 + 1: 7 bytes fill a row, and 8 leave the end token alone in the next."""
    snippets = [
        ["To be, or not to be:\nthat", "", "7 bytes", "8 bytes!"],
        ["é\x00~\r"],
        ['"Quoth" [he] & I_#9;', " ", "Exeunt."],
    ]
    return _clients(OrderedDict(snippets=texts) for texts in snippets)


def stackoverflow():
    """For sequences of 6: sentences of 5, 6 and more words, and every kind of gap."""
    posts = [
        [
            ("the python list is a", "a list ?", "python|list"),
            ("the python list is a list", "Error error", "python|python|java"),
            ("", "", ""),
            (" a ", "c++", "c++| java|unknown"),
        ],
        [("to  the\tlist naïve", "the\u00a0list\nto", "é|sql|regex|list|java|c++")],
        [
            ("wholly unknown words here and far more than six", "none", "regex"),
            ("? ? ? ? ? ? ? ?", "is is", "sql||sql"),
            ("The c++ Error", "python", "Python|java"),
        ],
    ]

    def client(rows):
        tokens, title, tags = map(list, zip(*rows, strict=True))
        score = np.arange(len(rows), dtype=np.int64)
        return OrderedDict(score=score, tags=tags, title=title, tokens=tokens)

    return _clients(map(client, posts))


def regression():
    """Three token ids to two numbers. Each client leaves some embedding rows untouched."""
    rng = np.random.RandomState(3)

    def client(size, lowest_id=0):
        x = rng.randint(lowest_id, lowest_id + 6, size=(size, 3)).astype(np.int64)
        return x, rng.uniform(-1, 1, (size, 2)).astype(np.float32)

    clients = _clients(map(client, (7, 2, 5), (0, 3, 5)))
    clients.update(empty=client(0), nan=client(5), inf=client(2))
    clients["nan"][1][4, 0] = np.nan  # In its second batch.
    clients["inf"][1][0, 1] = np.inf
    return clients


def _clients(clients):
    return dict(zip("abc", clients, strict=True))
