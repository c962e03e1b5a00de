"""Predicting the tags of Stack Overflow posts. A client is a user."""

from collections.abc import Sequence

from ..baselines import (
    BaselineTask,
    ClientSpec,
    Precision,
    RecallAtK,
    Split,
    SummedBinaryCrossentropy,
)
from ..datasets import ClientData, stackoverflow
from ..models import create_logistic_regression_model
from ..preprocessing import tag_prediction
from ..preprocessing.checks import check_positive
from .assembly import CacheDir, assemble, check_client_specs, load
from .word_prediction import DEFAULT_WORD_VOCAB_SIZE

DEFAULT_TAG_VOCAB_SIZE = 500


def create_tag_prediction_task(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None = None,
    word_vocab_size: int = DEFAULT_WORD_VOCAB_SIZE,
    tag_vocab_size: int = DEFAULT_TAG_VOCAB_SIZE,
    cache_dir: CacheDir = None,
    use_synthetic_data: bool = False,
) -> BaselineTask:
    """Tag prediction on federated Stack Overflow, by logistic regression on a bag of words.

    Args:
        train_client_spec: How a training client's records are batched.
        eval_client_spec: The same for evaluation; by default one pass in batches of 100.
        word_vocab_size: How many of the most frequent words to keep, if the data has that many.
        tag_vocab_size: The same for tags.
        cache_dir: Where the official data is kept once downloaded.
        use_synthetic_data: Use a small generated dataset, and download nothing.
    """
    check_client_specs(train_client_spec, eval_client_spec)
    check_positive(word_vocab_size=word_vocab_size, tag_vocab_size=tag_vocab_size)
    data = load(stackoverflow, cache_dir, use_synthetic_data, {"num_words": word_vocab_size})
    return create_tag_prediction_task_from_datasets(
        train_client_spec,
        eval_client_spec,
        data.words[:word_vocab_size],
        data.tags[:tag_vocab_size],
        data.train,
        data.test,
        data.validation,
    )


def create_tag_prediction_task_from_datasets(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None,
    word_vocab: Sequence[str],
    tag_vocab: Sequence[str],
    train_data: ClientData,
    test_data: Split,
    validation_data: Split | None,
) -> BaselineTask:
    """`create_tag_prediction_task` on your own records of `tokens`, `title` and `tags`."""
    num_words, num_tags = len(word_vocab), len(tag_vocab)
    return assemble(
        train_client_spec,
        eval_client_spec,
        train_data,
        test_data,
        validation_data,
        eval_batch_size=100,
        fields=tag_prediction.FIELDS,
        preprocess=lambda spec: tag_prediction.create_preprocess_fn(spec, word_vocab, tag_vocab),
        model=lambda: create_logistic_regression_model(num_words, num_tags),
        loss=SummedBinaryCrossentropy,
        metrics=lambda: [Precision(), RecallAtK(5)],
    )
