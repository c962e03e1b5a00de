import inspect

import keras
import tensorflow as tf
from keras import layers

from fedsuite import mesh


def assert_shows(text, expected):
    assert text == inspect.cleandoc(expected)


def test_stock_models_show_their_layers_and_settings():
    image = keras.Input([8, 8, 1])
    head = keras.Sequential(
        [layers.Flatten(name="flat"), layers.Dropout(0.5, name="drop")], name="head"
    )
    x = layers.Conv2D(4, 3, padding="same", activation="relu", name="conv")(image)
    assert_shows(
        mesh.layer_repr(keras.Model(image, layers.Dense(2, name="out")(head(x)))),
        """Functional(
          (conv): Conv2D(filters=4, kernel_size=(3, 3), padding='same', activation='relu')
          (head): Sequential(
            (flat): Flatten()
            (drop): Dropout(rate=0.5)
          )
          (out): Dense(units=2)
        )""",
    )
    assert mesh.layer_repr(layers.LSTM(7)) == "LSTM(units=7, activation='tanh')"
    assert mesh.layer_repr(layers.Dense(1, tf.math.sin)) == "Dense(units=1, activation='sin')"


def test_a_subclassed_model_shows_its_attributes():
    class Towers(keras.Model):
        def __init__(self):
            super().__init__()
            self._stem = layers.Embedding(9, 2, mask_zero=True)
            self.towers = {"left": [layers.Dense(1), layers.Dense(2)]}
            self.sizes = [1, 2]

    model = Towers()
    model.compile("sgd", "mse", metrics=["mae"])
    assert_shows(
        mesh.layer_repr(model),
        """Towers(
          (_stem): Embedding(input_dim=9, output_dim=2, mask_zero=True)
          (towers): Dict(
            (left): List(
              (0): Dense(units=1)
              (1): Dense(units=2)
            )
          )
        )""",
    )


class Block(layers.Layer):
    __repr__ = mesh.layer_repr

    def __init__(self):
        super().__init__()
        self.kept, self.hidden, self.absent = layers.Dense(1), layers.Dense(2), None

    def repr_extra(self):
        return "width=1\ndepth=2"

    def repr_ignore(self):
        return ["hidden"]

    def repr_add(self):
        return [("rate", 0.5), ("nothing", None)]


def test_hooks():
    assert_shows(
        repr(Block()),
        """Block(
          width=1
          depth=2
          (kept): Dense(units=1)
          (rate): 0.5
        )""",
    )


def test_a_child_keeps_a_repr_of_its_own():
    class Brief(Block):
        __repr__ = mesh.layer_repr_no_children

        def repr_extra(self):
            return "width=1"

    assert mesh.list_wrapper_repr([Brief(), "a"]) == "List(\n  (0): Brief(width=1)\n  (1): 'a'\n)"


def test_a_feature_is_shown_as_its_table():
    ours = mesh.TableConfig("words", 9, 2)
    stock = tf.tpu.experimental.embedding.TableConfig(9, 2, name="words")
    features = {
        "a": mesh.FeatureConfig("a", ours),
        7: tf.tpu.experimental.embedding.FeatureConfig(stock),
    }
    assert mesh.dict_wrapper_repr(features) == f"Dict(\n  (a): {ours!r}\n  (7): {stock!r}\n)"


def test_empty_and_circular_containers():
    assert (mesh.layer_repr({}), mesh.layer_repr([])) == ("Dict()", "List()")
    loop = []
    loop.append(loop)
    assert mesh.layer_repr(loop) == "List(\n  (0): ...\n)"


def test_nothing_is_patched():
    assert repr(layers.Dense(1, name="plain")).startswith("<Dense name=plain")
