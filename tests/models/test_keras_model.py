import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite.models import ModelWeights, NumBatchesCounter, NumExamplesCounter, from_keras_model

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(5, 3)).astype(np.float32), RNG.normal(size=(5, 2)).astype(np.float32)
SPEC = (tf.TensorSpec([None, 3]), tf.TensorSpec([None, 2]))
MSE = keras.losses.MeanSquaredError


def linear(*extra_layers, **options):
    return keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, **options), *extra_layers])


def two_headed():
    x = keras.Input((3,))
    return keras.Model(x, [keras.layers.Dense(2)(x), keras.layers.Dense(2)(x)])


def finalized(model):
    totals = model.report_local_unfinalized_metrics()
    return {name: f(totals[name]).numpy() for name, f in model.metric_finalizers().items()}


def test_the_loss_includes_regularisation_and_the_loss_metric_does_not():
    stock = linear(kernel_regularizer=keras.regularizers.L2(0.5))
    kernel = stock.get_weights()[0]
    model = from_keras_model(stock, MSE(), SPEC, metrics=[keras.metrics.MeanAbsoluteError()])
    errors = X @ kernel - Y
    loss, predictions, count = model.forward_pass((X[:4], Y[:4]))
    assert loss.numpy() == pytest.approx(np.mean(errors[:4] ** 2) + 0.5 * np.sum(kernel**2), 1e-5)
    np.testing.assert_allclose(predictions, X[:4] @ kernel, atol=1e-6)
    assert (count.numpy(), count.dtype) == (4, tf.int32)
    model.forward_pass((X[4:], Y[4:]))
    model.predict_on_batch(X)
    metrics = finalized(model)
    assert list(metrics) == ["mean_absolute_error", "loss", "num_examples", "num_batches"]
    assert list(metrics.values()) == pytest.approx(
        [abs(errors).mean(), (errors**2).mean(), 5, 2], 1e-5
    )
    assert metrics["num_examples"].dtype == metrics["num_batches"].dtype == np.int64


def test_totals_add_up_and_finalizing_leaves_the_model_alone():
    model = from_keras_model(linear(), MSE(), SPEC)
    parts = []
    for rows in (slice(1), slice(1, 5), slice(5)):
        model.reset_metrics()
        assert not any(np.array(variable) for variable in model.local_variables)
        model.forward_pass((X[rows], Y[rows]))
        parts.append(model.report_local_unfinalized_metrics())
    whole = finalized(model)
    summed = tf.nest.map_structure(tf.add, *parts[:2])
    finalizers = model.metric_finalizers()
    assert finalizers["loss"](summed["loss"]).numpy() == pytest.approx(whole["loss"], 1e-5)
    assert finalizers["num_batches"](summed["num_batches"]) == 2
    assert finalized(model) == whole


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_losses_see_probabilities_and_not_cached_logits(wrap):
    stock = linear(activation="softmax")
    stock.set_weights([np.zeros((3, 2)), np.array([40.0, 0.0])])
    spec = (SPEC[0], tf.TensorSpec([None], tf.int32))
    model = from_keras_model(stock, keras.losses.SparseCategoricalCrossentropy(), spec)
    with tf.GradientTape() as tape:
        loss = wrap(model.forward_pass)((X, np.ones(5, np.int32))).loss
    assert loss.numpy() == pytest.approx(16.118, abs=1e-3)
    assert not np.any(tape.gradient(loss, stock.weights[1]))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_losses_and_metrics_see_no_mask(wrap):
    stock = keras.Sequential([keras.layers.Embedding(3, 3, mask_zero=True)])
    tokens, targets = np.array([[1, 2, 0, 0]]), np.array([[2, 1, 0, 1]])
    model = from_keras_model(
        stock,
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        (tf.TensorSpec([None, 4], tf.int64),) * 2,
        metrics=[keras.metrics.SparseCategoricalAccuracy(name="accuracy")],
    )
    table = np.array([[3.0, 0, 0], [0, 0, 1], [0, 2, 0]])
    stock.set_weights([table])
    log_p = table - np.log(np.exp(table).sum(axis=1, keepdims=True))
    loss = wrap(model.forward_pass)((tokens, targets)).loss
    assert loss.numpy() == pytest.approx(-log_p[tokens, targets].mean(), 1e-5)
    assert finalized(model)["accuracy"] == 0.75


@pytest.mark.parametrize("reduction", ["sum", "sum_over_batch_size"])
@pytest.mark.parametrize("shape", [(2,), (2, 1), (2, 1, 1)])
def test_padding_rows_change_no_loss_gradient_or_metric(reduction, shape):
    stock = linear(keras.layers.Reshape(shape), kernel_regularizer="l2")
    y = Y.reshape(5, *shape)

    def outcome(rows, **padding):
        spec = (SPEC[0], tf.TensorSpec([None, *shape]))
        metrics = [keras.metrics.MeanAbsoluteError]
        model = from_keras_model(stock, MSE(reduction=reduction), spec, metrics=metrics)
        with tf.GradientTape() as tape:
            loss, _, count = model.forward_pass((X[:rows], y[:rows]), **padding)
        return [loss, count, *tape.gradient(loss, stock.weights), *finalized(model).values()]

    padded = outcome(5, row_weights=tf.constant([1.0, 1, 1, 0, 0]))
    for found, expected in zip(padded, outcome(3), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_padding_rows_with_one_output_a_row():
    stock = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    spec = (SPEC[0], tf.TensorSpec([None]))
    model = from_keras_model(stock, MSE(), spec)
    loss = model.forward_pass((X, Y[:, 0]), row_weights=tf.constant([1.0, 1, 0, 0, 0])).loss
    assert loss.numpy() == pytest.approx(model.forward_pass((X[:2], Y[:2, 0])).loss.numpy(), 1e-5)


def test_a_batch_that_is_all_padding_adds_nothing():
    model = from_keras_model(linear(), MSE(), SPEC, metrics=[keras.metrics.MeanAbsoluteError])
    model.forward_pass((X, Y))
    before = finalized(model)
    loss, _, count = model.forward_pass((X, Y), row_weights=tf.zeros(5))
    assert (loss.numpy(), count.numpy()) == (0, 0)
    assert finalized(model) == before


def test_a_list_of_losses_is_weighted_and_batches_may_be_mappings():
    stock = two_headed()
    spec = {"x": SPEC[0], "y": [SPEC[1], SPEC[1]]}
    model = from_keras_model(stock, [MSE(), keras.losses.MeanAbsoluteError()], spec, [2, 0.5])
    first, second = stock(X)
    expected = 2 * np.mean((first - Y) ** 2) + 0.5 * np.mean(abs(second + Y))
    assert model.forward_pass({"x": X, "y": [Y, -Y]}).loss.numpy() == pytest.approx(expected, 1e-5)
    assert model.input_spec is spec


def test_losses_follow_the_order_of_named_outputs():
    x = keras.Input((3,))
    stock = keras.Model(x, {"b": keras.layers.Dense(2)(x), "a": keras.layers.Dense(2)(x)})
    spec = (SPEC[0], {"a": SPEC[1], "b": SPEC[1]})
    model = from_keras_model(stock, [MSE(), MSE()], spec, [1, 0])
    loss = model.forward_pass((X, {"b": -Y, "a": Y})).loss
    assert loss.numpy() == pytest.approx(np.mean((stock(X)["a"] - Y) ** 2), 1e-5)


def test_a_users_counter_replaces_the_built_in_one():
    own = NumBatchesCounter(name="num_examples")
    model = from_keras_model(linear(), MSE(), SPEC, metrics=[own])
    model.forward_pass((X, Y))
    assert list(finalized(model)) == ["num_examples", "loss", "num_batches"]
    assert finalized(model)["num_examples"] == 1


def test_training_flag_and_weight_lists():
    stock = linear(keras.layers.Dropout(0.5), keras.layers.BatchNormalization())
    model = from_keras_model(stock, MSE(), SPEC)
    assert (len(model.trainable_variables), len(model.non_trainable_variables)) == (4, 2)
    steady = model.forward_pass((X, Y), training=False).predictions
    np.testing.assert_array_equal(model.predict_on_batch(X, training=False), steady)
    assert not np.allclose(model.forward_pass((X, Y)).predictions, steady)


def test_weights_move_between_wrappers_and_bare_models():
    source, target = from_keras_model(linear(), MSE(), SPEC), linear()
    weights = ModelWeights.from_model(source).convert_variables_to_arrays()
    assert all(type(array) is np.ndarray for array in weights.trainable)
    weights.assign_weights_to(target)
    np.testing.assert_array_equal(target(X), source.predict_on_batch(X))
    with pytest.raises(ValueError, match="has 2 trainable weights, found 1"):
        ModelWeights(weights.trainable[:1], []).assign_weights_to(source)
    with pytest.raises(ValueError, match=r"weight 0 has shape \(3, 2\), found \(2,\)"):
        ModelWeights(weights.trainable[::-1], []).assign_weights_to(source)


def compiled():
    model = linear()
    model.compile(loss="mse")
    return model


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (lambda: {"keras_model": compiled()}, ValueError, "must not be compiled"),
        (lambda: {"keras_model": linear}, TypeError, "must be a keras.Model"),
        (lambda: {"loss": "mse"}, TypeError, "must be a keras.losses.Loss"),
        (lambda: {"loss": [MSE(), MSE()]}, ValueError, "one for each output"),
        (lambda: {"loss_weights": [1.0]}, ValueError, "not a list"),
        (lambda: {"loss": [MSE()], "loss_weights": [1, 2]}, ValueError, "2 loss_weights for 1"),
        (lambda: {"input_spec": SPEC[:1]}, ValueError, "exactly two parts"),
        (lambda: {"input_spec": {"x": SPEC[0], "z": SPEC[1]}}, ValueError, "exactly two parts"),
        (lambda: {"input_spec": SPEC[0]}, TypeError, "pair or a mapping"),
        (lambda: {"input_spec": (X, Y)}, TypeError, "TensorSpec"),
        (lambda: {"metrics": NumExamplesCounter()}, TypeError, "must be a list"),
        (lambda: {"metrics": [NumExamplesCounter(), NumBatchesCounter]}, TypeError, "all Keras"),
        (lambda: {"metrics": ["accuracy"]}, TypeError, "all Keras"),
        (lambda: {"metrics": [NumBatchesCounter("loss")]}, ValueError, "named 'loss'"),
    ],
)
def test_bad_arguments(changes, error, message):
    arguments = {"keras_model": linear(), "loss": MSE(), "input_spec": SPEC, **changes()}
    with pytest.raises(error, match=message):
        from_keras_model(**arguments)
