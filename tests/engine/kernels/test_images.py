import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.layers import Activation, Add, Conv2D, Dense, Flatten, GroupNormalization, MaxPooling2D

from fedsuite.engine import Traced
from fedsuite.engine.kernels import winograd
from support.kernels import Comparison, chain, regression


@pytest.mark.parametrize(("tile", "size"), [(2, 3), (3, 3), (4, 3), (2, 5), (5, 2), (3, 4)])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_winograd_is_a_convolution(tile, size, padding):
    rng = np.random.default_rng(tile * size)
    images = rng.normal(size=(2, *rng.integers(size, 12, 2), 3)).astype(np.float32)
    kernel = rng.normal(size=(size, size, 3, 5)).astype(np.float32)
    expected = tf.nn.conv2d(images, kernel, 1, padding).numpy().transpose(1, 2, 0, 3)
    arrays = images.transpose(1, 2, 0, 3), kernel
    found = Traced(lambda *both: winograd.convolve(*both, tile, expected.shape[:2]), *arrays)(
        *arrays
    )
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("shape", "options", "replaced"),
    [
        ((6, 6, 64), {"filters": 64, "kernel_size": 3, "padding": "same", "use_bias": False}, True),
        ((13, 10, 48), {"filters": 80, "kernel_size": 3, "activation": "tanh"}, True),
        ((8, 8, 64), {"filters": 64, "kernel_size": 5, "padding": "same"}, True),
        ((5, 4, 7), {"filters": 3, "kernel_size": 1, "activation": "softmax"}, True),
        ((9, 8, 1), {"filters": 4, "kernel_size": 3, "activation": "relu"}, True),
        ((9, 8, 3), {"filters": 4, "kernel_size": (4, 7), "strides": 2, "padding": "same"}, True),
        ((9, 8, 2), {"filters": 4, "kernel_size": 2, "strides": (3, 1), "use_bias": False}, True),
        ((6, 6, 64), {"filters": 64, "kernel_size": 3, "strides": 2}, False),
        ((6, 6, 2), {"filters": 4, "kernel_size": 2, "activation": lambda x: x[:, ::-1]}, False),
        ((6, 6, 2), {"filters": 4, "kernel_size": 2, "dtype": "float64"}, False),
    ],
)
def test_convolutions(shape, options, replaced):
    model = chain(shape, Activation("linear"), Conv2D(shape[-1], 1), Conv2D(**options))
    comparison = Comparison(model, regression(model, 1))
    assert ("Conv2D" not in comparison.op_types) == replaced
    for rows in (1, 3):
        comparison.check(regression(model, rows))


@pytest.mark.parametrize(("channels", "filters"), [(50, 80), (70, 75)], ids=["kept", "in blocks"])
def test_winograd_over_several_groups_of_tiles(channels, filters):
    convolution = Conv2D(filters, 3, padding="same")
    model = chain((11, 14, 2), Conv2D(channels, 1), convolution)
    comparison = Comparison(model, regression(model, 1))
    assert "Conv2D" not in comparison.op_types
    for rows in (7, 50):
        comparison.check(regression(model, rows))


@pytest.mark.parametrize("options", [{"dilation_rate": 2}, {"groups": 2}], ids=str)
def test_other_convolutions_are_left_to_keras(options):
    model = chain((6, 6, 2), Conv2D(4, 2, **options))
    assert "MatMul" not in Comparison(model, regression(model, 1)).op_types


@pytest.mark.parametrize("padding", ["valid", "same"])
def test_a_blank_background_opens_no_gate_while_biases_are_zero(padding):
    model = chain((10, 10, 64), Conv2D(64, 3, padding=padding, activation="relu"))
    images, targets = regression(model, 2)
    images[:, :5] = 0
    comparison = Comparison(model, (images, targets))
    model.layers[0].bias.assign(np.zeros(64))
    assert "Conv2D" not in comparison.op_types
    comparison.check((images, targets))


@pytest.mark.parametrize(
    ("options", "replaced"),
    [
        ({"pool_size": 2}, True),
        ({"pool_size": (3, 2), "padding": "same"}, True),
        ({"pool_size": (2, 3)}, True),
        ({"pool_size": 3, "strides": 2}, True),
        ({"pool_size": 3, "strides": (2, 1), "padding": "same"}, True),
        ({"pool_size": 1, "strides": 3, "padding": "same"}, True),
        ({"pool_size": 2, "dtype": "float64"}, False),
    ],
    ids=str,
)
@pytest.mark.parametrize("activation", ["relu", None])
def test_max_pooling_with_ties(options, replaced, activation):
    # The second channel is ignored, so it tells apart pixels that tie on the first.
    model = chain((6, 4, 2), Conv2D(3, 1, activation=activation), MaxPooling2D(**options))
    images, targets = regression(model, 4)
    images[..., 0] = images[..., 0].round()
    comparison = Comparison(model, (images, targets))
    model.layers[0].kernel.assign(np.reshape([1, -2, 0.5, 0, 0, 0], (1, 1, 2, 3)))
    assert ("MaxPool" not in comparison.op_types) == replaced
    comparison.check((images, targets))


@pytest.mark.parametrize(
    ("shape", "options", "replaced"),
    [
        ((3, 5, 12), {"groups": 4}, True),
        ((2, 2, 6), {"groups": 1, "epsilon": 0.1}, True),
        ((4, 3, 6), {"groups": -1}, True),
        ((4, 3, 6), {"groups": 2, "axis": 1}, False),
        ((4, 3, 6), {"groups": 2, "center": False}, False),
        ((5, 6), {"groups": 2}, False),
    ],
    ids=str,
)
def test_group_norm_far_from_zero(shape, options, replaced):
    model = chain(shape, keras.layers.PReLU(), GroupNormalization(**options))
    images, targets = regression(model, 3)
    comparison = Comparison(model, (images, targets))
    model.layers[0].alpha.assign(np.ones(shape))  # Its gradient shows that of the images.
    assert ("Transpose" in comparison.op_types) == replaced
    comparison.check((images - 10, targets), 1e-4)


def test_shared_layers_and_outputs_with_several_readers():
    keras.utils.set_random_seed(0)
    images = keras.Input((6, 6, 3))
    shared = Conv2D(64, 3, padding="same", kernel_regularizer=keras.regularizers.L2(0.01))
    stem = Conv2D(64, 1, activation="relu", bias_regularizer="l1")(images)
    x = shared(Activation("tanh")(GroupNormalization(8)(shared(stem))))
    x = keras.layers.ReLU(negative_slope=0.5)(Add()([stem, x]))
    parts = [Flatten()(each) for each in (MaxPooling2D()(stem), stem, x)]
    model = keras.Model(images, Dense(2)(keras.layers.Concatenate()(parts)))
    comparison = Comparison(model, regression(model, 1))
    assert "L2Loss" in comparison.op_types
    assert not {"Conv2D", "MaxPoolGrad"} & comparison.op_types
    comparison.check(regression(model, 3))
