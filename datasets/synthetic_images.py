"""Invented handwriting and photographs. A client costs a few lookups in tables made once."""

from __future__ import annotations

import functools

import numpy as np

from .synthesis import world_rng

_SHEET = 44  # a glyph's side: the margin lets a 28-pixel window slant and shift inside it
_VARIANTS = 16
_TEXTURE = 64


def handwriting(
    style: np.random.Generator, rng: np.random.Generator, count: int, num_classes: int
) -> dict[str, np.ndarray]:
    """Ink on white. A writer has a slant, a size, a pen, habits of form and favourite classes."""
    slant, zoom = style.uniform(-0.3, 0.3), style.uniform(0.85, 1.15, 2)
    pen, habit = style.uniform(0.5, 1.3), style.integers(_VARIANTS)
    # As in EMNIST, the ten digits are as common as the 52 letters together.
    concentration = np.where(np.arange(num_classes) < 10, 2.0, 0.4)
    label = rng.choice(num_classes, count, p=style.dirichlet(concentration))

    y, x = np.mgrid[:28, :28] - 13.5
    rows, columns = np.rint(np.stack([y * zoom[0], x * zoom[1] + slant * y]) + (_SHEET - 1) / 2)
    window = (rows * _SHEET + columns).astype(np.intp)
    glyph = label * _VARIANTS + (habit + rng.integers(_VARIANTS // 2, size=count)) % _VARIANTS
    shift = rng.integers(-1, 2, (count, 2)) @ [_SHEET, 1]
    pixels = _distances_to_strokes().take((glyph * _SHEET**2 + shift)[:, None, None] + window)
    pixels -= (pen * rng.uniform(0.8, 1.2, (count, 1, 1))).astype(np.float32)
    return {"label": label, "pixels": np.clip(pixels, 0, 1, out=pixels)}


@functools.cache
def _distances_to_strokes() -> np.ndarray:
    """[class, variant, row, column]: how far a pixel is from a glyph's two Bezier curves."""
    rng = world_rng("glyphs")
    controls = rng.uniform(-11, 11, (62, 1, 2, 4, 2))
    # Some small letters are their capitals again, like c and C: no model can score 100%.
    controls[36::3] = 0.9 * controls[10:36:3]
    controls = controls + rng.normal(0, 1.3, (62, _VARIANTS, 2, 4, 2))
    t = np.linspace(0, 1, 20)[:, None]
    curves = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ controls
    points = curves.reshape(62, _VARIANTS, -1, 2)
    points -= points.mean(axis=2, keepdims=True)
    squares = ((points[..., None] + (_SHEET - 1) / 2 - np.arange(_SHEET)) ** 2).astype(np.float32)
    nearest = [(s[:, :, 0, :, None] + s[:, :, 1, None, :]).min(axis=1) for s in squares]
    return np.sqrt(np.stack(nearest))


def photographs(
    style: np.random.Generator, rng: np.random.Generator, count: int
) -> dict[str, np.ndarray]:
    """A patch of the class's texture, under clutter from another class and the client's tint.

    Labels are skewed as in federated CIFAR-100: Dirichlet(0.1) over the 20 coarse classes, then
    Dirichlet(10) over the five fine classes of each.
    """
    shares = style.dirichlet(np.full(20, 0.1))[:, None] * style.dirichlet(np.full(5, 10.0), 20)
    label = rng.choice(100, count, p=shares.ravel())
    tint = style.integers(-8, 9, 3) + rng.integers(-6, 7, (count, 1, 3))

    def patches(labels: np.ndarray) -> np.ndarray:
        top, left = rng.integers(_TEXTURE - 31, size=(2, count))
        return _texture_patches()[labels, top, 3 * left]

    image = patches(label)
    image += patches(rng.integers(100, size=count)) >> 1
    image += np.tile(128 + tint, 32).astype(np.int16)
    image = np.clip(image, 0, 255, out=image).reshape(count, 32, 32, 3)
    return {"coarse_label": label // 5, "image": image, "label": label}


@functools.cache
def _texture_patches() -> np.ndarray:
    """[class, top, 3 * left] to a patch of 32 rows of 32 colours, around zero.

    A class is a colour and a coloured plaid, which a crop or a mirror leaves recognisable. The
    five classes of a coarse class have similar colours.
    """
    rng = world_rng("textures")

    def colours() -> np.ndarray:
        mixed = np.repeat(rng.normal(size=(20, 3)), 5, axis=0) + 0.5 * rng.normal(size=(100, 3))
        return (mixed / np.linalg.norm(mixed, axis=1, keepdims=True))[:, None, None, :]

    waves = np.cos(rng.uniform(0.2, 1.4, (2, 100, 1)) * np.arange(_TEXTURE))
    textures = 45 * colours() + rng.normal(0, 12, (100, _TEXTURE, _TEXTURE, 3))
    textures += 40 * colours() * waves[0][:, :, None, None]
    textures += 40 * colours() * waves[1][:, None, :, None]
    rows = textures.astype(np.int16).reshape(100, _TEXTURE, 3 * _TEXTURE)
    return np.lib.stride_tricks.sliding_window_view(rows, (32, 96), axis=(1, 2))  # pyright: ignore
