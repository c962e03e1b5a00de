"""The factories that take a user's own records."""

import numpy as np
import pytest
import tensorflow as tf

from fedsuite import tasks
from fedsuite.baselines import ClientSpec
from fedsuite.datasets import TestClientData

SPEC = ClientSpec(1, 4, shuffle_buffer_size=1)
POST = {"tokens": ["a b z"], "title": ["b"], "tags": ["t"]}
# A task's own arguments, whether it takes validation data, and the least that a record must hold.
TASKS = {
    "character_recognition": (
        ("2nn", False),
        False,
        {"pixels": np.ones((1, 28, 28)), "label": [3]},
    ),
    "autoencoder": ((), False, {"pixels": np.ones((1, 28, 28), np.float32)}),
    "character_prediction": ((5,), False, {"snippets": ["ab"]}),
    "word_prediction": ((5, ["a", "b"], 2), True, {"tokens": POST["tokens"]}),
    "tag_prediction": ((["a", "b"], ["t"]), True, POST),
    "image_classification": (
        ("resnet18", 4, 4, True),
        False,
        {"image": np.ones((1, 9, 7, 3), np.uint8), "label": [99]},
    ),
}


def create(name, arguments=None, **replaced):
    usual_arguments, has_validation, records = TASKS[name]
    names = ["train", "test", "validation"][: 2 + has_validation]
    splits = [TestClientData({"a": replaced.get(split, records)}) for split in names]
    factory = getattr(tasks, f"create_{name}_task_from_datasets")
    return factory(SPEC, None, *(arguments or usual_arguments), *splits)


@pytest.mark.parametrize("name", TASKS)
def test_only_the_fields_that_are_read_are_needed(name):
    task = create(name)
    [[batch]] = task.datasets.sample_train_clients(1)
    assert np.isfinite(task.model_fn().forward_pass(batch).loss)


@pytest.mark.parametrize(
    ("name", "field"), [(name, field) for name, row in TASKS.items() for field in row[2]]
)
def test_a_missing_field_is_named(name, field):
    records = {key.title() if key == field else key: v for key, v in TASKS[name][2].items()}
    message = rf"The train data does not fit .* lack \['{field}'\]; they have .*'{field.title()}'"
    with pytest.raises(ValueError, match=message):
        create(name, train=records)


@pytest.mark.parametrize(
    ("name", "field", "values", "message"),
    [
        (
            "autoencoder",
            "pixels",
            np.ones((1, 784)),
            r"\(28, 28\), found float64 of shape \(784,\)",
        ),
        ("autoencoder", "pixels", np.ones((1, 28, 28), np.uint8), "hold floats .* found uint8"),
        ("character_recognition", "label", np.ones((1, 62), int), r"found int64 of shape \(62,\)"),
        ("character_recognition", "label", ["A"], "hold integers .* found string"),
        ("character_prediction", "snippets", [1], "hold strings .* found int32"),
        ("image_classification", "image", np.ones((1, 3, 32, 32)), r"of shape \(3, 32, 32\)"),
    ],
)
def test_a_field_of_the_wrong_type_is_named_with_its_split(name, field, values, message):
    with pytest.raises(ValueError, match=f"The test data does not fit .*'{field}' .*{message}"):
        create(name, test={**TASKS[name][2], field: values})


def test_records_must_have_named_fields():
    with pytest.raises(ValueError, match=r"must be a mapping with the fields \['snippets'\]"):
        create("character_prediction", train=(["a"], ["b"]))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("character_recognition", ("mlp", False), "The model argument must be one of"),
        ("character_prediction", (0,), "sequence_length must be a positive integer"),
        ("word_prediction", (5, [], 1), "vocab must have length at least one"),
        ("word_prediction", (5, ["a"], -3), "num_out_of_vocab_buckets must be a positive integer"),
        ("tag_prediction", (["a"], []), "tag_vocab must be non-empty"),
        ("image_classification", ("resnet18", 33, 1, False), "must be between 1 and 32"),
    ],
)
def test_bad_arguments(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        create(name, arguments)


def test_test_data_may_be_one_central_dataset():
    records = {"snippets": ["ab", "c"]}
    task = tasks.create_character_prediction_task_from_datasets(
        SPEC, None, 5, TestClientData({"a": records}), tf.data.Dataset.from_tensor_slices(records)
    )
    assert [x.shape for x, _ in task.datasets.get_centralized_test_data()] == [[2, 5]]


@pytest.mark.parametrize(
    ("guess", "accuracies"), [(1, [1 / 4, 1 / 3, 1 / 2]), (6, [1 / 4, 1 / 3, 0]), (0, [0, 0, 0])]
)
def test_word_accuracies_mask_more_and_more_targets(guess, accuracies):
    task = create("word_prediction")  # The targets: a, b, an unknown word, the end (6), padding.
    model = task.model_fn()
    model.trainable_variables[-1].assign(100 * np.eye(7)[guess])
    model.forward_pass(next(iter(task.datasets.get_centralized_test_data())))
    assert [m.result().numpy() for m in model.metrics[:4]] == pytest.approx([4, *accuracies])


def test_the_image_factory_has_both_of_its_names():
    assert (
        tasks.create_image_classification_task_with_datasets
        is tasks.create_image_classification_task_from_datasets
    )
