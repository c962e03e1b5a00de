"""The public factories, on synthetic data. Nothing here may reach the official data."""

import functools
import types

import numpy as np
import pytest
import tensorflow as tf

from fedsuite import datasets, tasks
from fedsuite.baselines import BaselineTask, ClientSpec

TRAIN = ClientSpec(num_epochs=2, batch_size=10, max_elements=3, shuffle_buffer_size=5)
EVAL = ClientSpec(num_epochs=1, batch_size=2, max_elements=5, shuffle_buffer_size=10)
ACCURACY = ["sparse_categorical_accuracy"]
WORD_METRICS = [
    "num_tokens",
    "accuracy",
    "accuracy_without_out_of_vocab",
    "accuracy_without_out_of_vocab_or_end_of_sentence",
]
# A task's data, default evaluation batch size, shapes of a row's x and output, and metrics.
TASKS = {
    "character_recognition": (datasets.emnist, 64, [28, 28, 1], [62], ACCURACY),
    "autoencoder": (
        datasets.emnist,
        64,
        [784],
        [784],
        ["mean_squared_error", "mean_absolute_error"],
    ),
    "character_prediction": (datasets.shakespeare, 32, [80], [80, 90], ["num_tokens", "accuracy"]),
    "word_prediction": (datasets.stackoverflow, 64, [20], [20, 64], WORD_METRICS),
    "tag_prediction": (datasets.stackoverflow, 100, [60], [20], ["precision", "recall_at_5"]),
    "image_classification": (datasets.cifar100, 64, [24, 24, 3], [100], ACCURACY),
}
each_task = pytest.mark.parametrize("name", TASKS)


@pytest.fixture(autouse=True)
def official_requests(monkeypatch):
    """Stands synthetic data in for the official data, and lists the requests for it."""
    requests = []
    for module in {row[0] for row in TASKS.values()}:

        def load(source, module=module, **options):
            requests.append((source, options))
            return module.synthetic()

        monkeypatch.setattr(module, "load", load)
    return requests


def factory(name):
    return getattr(tasks, f"create_{name}_task")


def synthetic(name, *specs, **options):
    task = factory(name)(*(specs or [TRAIN]), use_synthetic_data=True, **options)
    assert isinstance(task, BaselineTask)
    return task


@functools.cache
def default(name):
    task = synthetic(name)
    return types.SimpleNamespace(
        datasets=task.datasets, model_fn=task.model_fn, model=task.model_fn()
    )


def first_batch(task):
    return next(iter(task.datasets.sample_train_clients(1, random_seed=0)[0]))


def metrics_after(model, batch, **padding):
    model.reset_metrics()
    model.forward_pass(batch, training=False, **padding)
    totals = model.report_local_unfinalized_metrics()
    return {name: f(totals[name]).numpy() for name, f in model.metric_finalizers().items()}


@each_task
def test_defaults(name, official_requests):
    module, eval_batch_size, x_shape, output_shape, metric_names = TASKS[name]
    task = default(name)
    assert not official_requests
    assert task.datasets.train_preprocess_fn.spec is TRAIN
    assert list(vars(task.datasets.eval_preprocess_fn.spec).values()) == [
        1,
        eval_batch_size,
        None,
        1,
    ]
    assert (task.datasets.validation_data is not None) == (module is datasets.stackoverflow)
    assert task.datasets.element_type_structure[0].shape.as_list() == [None, *x_shape]
    x, y = next(iter(task.datasets.get_centralized_test_data()))
    loss, predictions, count = task.model.forward_pass((x[:2], y[:2]))
    assert (predictions.shape, count) == ([2, *output_shape], 2)
    assert 0 < loss < np.inf
    assert list(task.model.metric_finalizers()) == [
        *metric_names,
        "loss",
        "num_examples",
        "num_batches",
    ]


@each_task
def test_padding_rows_change_no_metric(name):
    task = default(name)
    batch = tuple(part[:3] for part in first_batch(task))
    padded = metrics_after(task.model, batch, row_weights=tf.constant([1.0, 1.0, 0.0]))
    real = metrics_after(task.model, tuple(part[:2] for part in batch))
    assert padded == pytest.approx(real, rel=1e-5)


def test_each_model_is_fresh():
    task = default("word_prediction")
    other = task.model_fn()
    assert not np.array_equal(other.trainable_variables[0], task.model.trainable_variables[0])
    task.model_fn().forward_pass(first_batch(task))
    assert not any(np.array(total) for total in other.local_variables)


@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in TASKS), ("autoencoder", {"only_digits": True})]
)
def test_an_eval_client_spec_limits_the_centralized_test_data(name, options):
    task = synthetic(name, TRAIN, EVAL, **options)
    sizes = [len(x) for x, _ in task.datasets.get_centralized_test_data()]
    if name == "character_prediction":  # A snippet makes one row or more.
        assert sum(sizes) >= 5 and set(sizes[:-1]) == {2}
        assert task.datasets.eval_preprocess_fn.spec is EVAL
    else:
        assert sizes == [2, 2, 1]


@pytest.mark.parametrize(
    ("model_id", "only_digits", "num_parameters"),
    [
        ("cnn_dropout", True, 1_199_882),
        ("cnn_dropout", False, 1_206_590),
        ("cnn", True, 1_663_370),
        ("cnn", False, 1_690_046),
        ("2nn", True, 199_210),
        (tasks.CharacterRecognitionModel.TWO_LAYER_DNN, False, 209_662),
    ],
)
def test_character_recognition_models(model_id, only_digits, num_parameters):
    task = synthetic("character_recognition", model_id=model_id, only_digits=only_digits)
    assert task.model_fn().keras_model.count_params() == num_parameters
    _, labels = next(iter(task.datasets.get_centralized_test_data()))
    assert (max(labels.numpy()) < 10) == only_digits


@pytest.mark.parametrize(
    ("model_id", "num_parameters", "num_tensors"),
    [
        (tasks.ResnetModel.RESNET18, 11_227_812, 62),
        ("resnet34", 21_335_972, 110),
        ("resnet50", 23_712_932, 161),
        ("resnet101", 42_705_060, 314),
        ("resnet152", 58_348_708, 467),
    ],
)
def test_resnets(model_id, num_parameters, num_tensors, monkeypatch):
    # The task builds one model to check it. Count that one: a second takes as long again.
    module, built = tasks.image_classification, []
    create = module.create_resnet
    monkeypatch.setattr(module, "create_resnet", lambda *a: built.append(create(*a)) or built[-1])
    synthetic("image_classification", model_id=model_id, crop_height=3, crop_width=3)
    [model] = built
    assert model.input_shape == (None, 3, 3, 3)
    assert (model.count_params(), len(model.weights)) == (num_parameters, num_tensors)


@pytest.mark.parametrize("distort", [False, True])
def test_only_distorted_training_images_are_random(distort):
    spec = ClientSpec(1, 4, max_elements=4, shuffle_buffer_size=1)
    data = synthetic("image_classification", spec, spec, distort_train_images=distort).datasets
    records = data.train_data.create_tf_dataset_from_all_clients()

    def is_repeatable(preprocess):
        images = []
        for seed in (0, 1):
            tf.random.set_seed(seed)
            images.append(next(iter(preprocess(records)))[0])
        return np.array_equal(*images)

    assert is_repeatable(data.train_preprocess_fn) != distort
    assert is_repeatable(data.eval_preprocess_fn)


@pytest.mark.parametrize("name", ["character_prediction", "word_prediction"])
@pytest.mark.parametrize("length", [1, 50])
def test_sequence_lengths(name, length):
    task = synthetic(name, sequence_length=length)
    assert task.datasets.element_type_structure == (tf.TensorSpec([None, length], tf.int64),) * 2


@pytest.mark.parametrize(("asked", "buckets", "classes"), [(1, 1, 5), (10, 3, 16), (10**5, 1, 64)])
def test_the_word_model_follows_the_real_vocabulary(asked, buckets, classes):
    task = synthetic("word_prediction", vocab_size=asked, num_out_of_vocab_buckets=buckets)
    assert task.model_fn().keras_model.output_shape[-1] == classes


def test_fewer_than_five_tags():
    task = synthetic("tag_prediction", ClientSpec(1, 50), word_vocab_size=7, tag_vocab_size=3)
    x, y = first_batch(task)
    assert (x.shape[1], y.shape[1]) == (7, 3)
    assert metrics_after(task.model_fn(), (x, y))["recall_at_5"] == 1


@pytest.mark.parametrize(
    ("name", "options", "passed_on"),
    [
        ("character_recognition", {"only_digits": True}, {"only_digits": True}),
        ("autoencoder", {}, {"only_digits": False}),
        ("character_prediction", {}, {}),
        ("word_prediction", {}, {"num_words": 10_000}),
        ("tag_prediction", {"word_vocab_size": 9}, {"num_words": 9}),
        ("image_classification", {}, {}),
    ],
)
def test_official_data_is_the_default(name, options, passed_on, official_requests, tmp_path):
    factory(name)(TRAIN, cache_dir=tmp_path, **options)
    assert official_requests == [("official", {"cache_dir": tmp_path, **passed_on})]


CROP = r"The crop_height and crop_width must be between 1 and 32\."
POSITIVE = {
    "character_prediction": ["sequence_length"],
    "word_prediction": ["sequence_length", "vocab_size", "num_out_of_vocab_buckets"],
    "tag_prediction": ["word_vocab_size", "tag_vocab_size"],
}


@pytest.mark.parametrize("use_synthetic_data", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        *(
            (name, {argument: value}, f"^{argument} must be a positive integer")
            for name, arguments in POSITIVE.items()
            for argument in arguments
            for value in (0, -1, 1.5)
        ),
        *(
            ("image_classification", {"crop_height": height, "crop_width": width}, CROP)
            for height, width in [(0, 1), (1, -1), (33, 32), (32, 33), (2.5, 3)]
        ),
        ("image_classification", {"model_id": "vgg"}, r"one of \['resnet18', .*found vgg"),
        (
            "character_recognition",
            {"model_id": "mlp"},
            r"^The model argument must be one of \['cnn_dropout', 'cnn', '2nn'\], found mlp$",
        ),
    ],
)
def test_bad_arguments_are_refused_before_any_data_is_loaded(
    name, options, message, use_synthetic_data, official_requests
):
    with pytest.raises(ValueError, match=message):
        factory(name)(TRAIN, use_synthetic_data=use_synthetic_data, **options)
    assert not official_requests


@each_task
@pytest.mark.parametrize("specs", [(None,), (TRAIN, "cnn")])
def test_client_specs_are_checked_before_any_data_is_loaded(name, specs, official_requests):
    with pytest.raises(TypeError, match="_client_spec must be a ClientSpec"):
        factory(name)(*specs)
    assert not official_requests
