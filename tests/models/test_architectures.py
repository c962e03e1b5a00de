"""The larger ResNets are counted where they are built anyway, in the tests of their task."""

import keras
import numpy as np
import pytest

from fedsuite import models

RNG = np.random.default_rng(0)
DIGITS = RNG.random((2, 28, 28, 1), np.float32)
TOKENS = np.array([[5, 3, 0, 0, 0], [1, 0, 2, 4, 0]])
recognizer = models.create_character_recognition_model


@pytest.mark.filterwarnings("ignore:.*destroy the mask")
@pytest.mark.parametrize(
    ("create", "x", "num_parameters"),
    [
        (lambda: recognizer("cnn_dropout", 62), DIGITS, 1_206_590),
        (lambda: recognizer("cnn", 62), DIGITS, 1_690_046),
        (lambda: recognizer("2nn", 62), DIGITS, 209_662),
        (models.create_autoencoder_model, DIGITS.reshape(2, 784), 2_837_314),
        (lambda: models.create_character_model(90), TOKENS, 820_522),
        (lambda: models.create_word_model(10_004), TOKENS, 4_050_748),
        (
            lambda: models.create_logistic_regression_model(10_000, 500),
            np.ones((1, 10_000)),
            5_000_500,
        ),
        (
            lambda: models.create_resnet("resnet18", (4, 4, 3), 100),
            RNG.random((1, 4, 4, 3)),
            11_227_812,
        ),
    ],
    ids=["cnn_dropout", "cnn", "2nn", "autoencoder", "character", "word", "tag", "resnet18"],
)
def test_size_and_loading_in_stock_keras(create, x, num_parameters, tmp_path):
    model = create()
    assert model.count_params() == num_parameters
    assert not model.non_trainable_weights
    assert all(type(step).__module__.startswith("keras.") for step in model.operations)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    np.testing.assert_array_equal(loaded(x), model(x))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("create", [models.create_character_model, models.create_word_model])
def test_every_lstm_skips_padding(create):
    model = create(6)
    logits = np.array(model(TOKENS))
    for row, padded, real in [(0, 2, 1), (0, 4, 1), (1, 1, 0), (1, 4, 3)]:
        np.testing.assert_allclose(logits[row, padded], logits[row, real], atol=1e-8)
    np.testing.assert_allclose(logits[1, [0, 2, 3]], model(np.array([[1, 2, 4]]))[0], atol=1e-7)
    assert not np.allclose(logits[0, 0], logits[0, 1], atol=1e-5)


def test_character_model_initializers():
    embedding, kernel, recurrent, bias, *_ = models.create_character_model(90).get_weights()
    assert 0.045 < abs(embedding).max() <= 0.05
    assert kernel.std() == pytest.approx(np.sqrt(2 / 8), rel=0.05)
    np.testing.assert_allclose(recurrent @ recurrent.T, np.eye(256), atol=1e-4)
    np.testing.assert_array_equal(bias, np.repeat([0, 1, 0, 0], 256))


def test_resnet_weight_order_initializers_and_penalty():
    model = models.create_resnet(models.ResnetModel.RESNET18, (24, 24, 3), 100)
    weights = model.get_weights()
    norm_64, norm_128 = [(64,)] * 2, [(128,)] * 2
    first_projecting_block = [
        *(*norm_64, (3, 3, 64, 128), *norm_128),
        *((1, 1, 64, 128), *norm_128, (3, 3, 128, 128)),
    ]
    assert [w.shape for w in weights[13:22]] == first_projecting_block
    assert model.layers[-3].output.shape == (None, 6, 6, 512)
    assert weights[21].std() == pytest.approx(np.sqrt(2 / (9 * 128)), rel=0.02)
    assert weights[-2].std() == pytest.approx(0.01, rel=0.02)
    model.weights[-1].assign(np.ones(100))
    squares = sum(np.sum(w.astype(np.float64) ** 2) for w in weights if w.ndim > 1) + 100
    assert sum(model.losses).numpy() == pytest.approx(1e-4 * squares, rel=1e-4)


def test_dropout_rates():
    layers = recognizer(models.CharacterRecognitionModel.CNN_DROPOUT, 10).layers
    assert [layer.rate for layer in layers if hasattr(layer, "rate")] == [0.25, 0.5]


def test_debug_seed_numbers_the_kernels_from_one():
    kernels = recognizer("2nn", 10, debug_seed=4).get_weights()[::2]
    for seed, kernel in enumerate(kernels, start=5):
        np.testing.assert_array_equal(kernel, keras.initializers.GlorotUniform(seed)(kernel.shape))
