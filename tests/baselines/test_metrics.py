import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite.baselines import (
    MaskedCategoricalAccuracy,
    NumTokensCounter,
    Precision,
    RecallAtK,
    SummedBinaryCrossentropy,
)

RNG = np.random.default_rng(0)
TOKENS = RNG.integers(4, size=(6, 5))
LOGITS = RNG.normal(size=(6, 5, 4)).astype(np.float32)
COUNTS = RNG.integers(3, size=(6, 9)).astype(np.float32)
SCORES = RNG.random((6, 9), np.float32)
METRICS = {
    "tokens": (lambda: NumTokensCounter([0, 2]), TOKENS, LOGITS),
    "accuracy": (lambda: MaskedCategoricalAccuracy([0, 2]), TOKENS, LOGITS),
    "precision": (Precision, COUNTS, SCORES),
    "recall": (lambda: RecallAtK(5), COUNTS, SCORES),
}
each_metric = pytest.mark.parametrize(("make", "y", "scores"), METRICS.values(), ids=METRICS)


def result(metric, *batches):
    for batch in batches:
        metric.update_state(*batch)
    return np.array(metric.result())


@pytest.mark.parametrize("masked", [None, [0], [0, 2]])
def test_masks_look_at_the_target_and_pool_over_batches(masked):
    counted = ~np.isin(TOKENS, masked or [])
    halves = (TOKENS[:2], LOGITS[:2]), (TOKENS[2:], LOGITS[2:])
    count = result(NumTokensCounter(masked), *halves)
    assert (count, count.dtype) == (counted.sum(), np.int64)
    expected = (LOGITS.argmax(-1) == TOKENS)[counted].mean()
    assert result(MaskedCategoricalAccuracy(masked), *halves) == pytest.approx(expected)


def test_a_weight_for_each_token():
    weights = RNG.integers(4, size=TOKENS.shape) * 1.0
    counted = weights * (TOKENS != 0)
    assert result(NumTokensCounter([0]), (TOKENS, LOGITS, weights)) == counted.sum()
    expected = np.average(LOGITS.argmax(-1) == TOKENS, weights=counted)
    found = result(MaskedCategoricalAccuracy([0]), (TOKENS, LOGITS, weights))
    assert found == pytest.approx(expected)


def test_precision_and_recall_match_stock_keras():
    for ours, stock in [
        (Precision(), keras.metrics.Precision()),
        (RecallAtK(5), keras.metrics.Recall(top_k=5)),
    ]:
        assert result(ours, (COUNTS, SCORES)) == pytest.approx(result(stock, (COUNTS, SCORES)))


def test_recall_breaks_ties_by_index_and_copes_with_few_labels():
    labels = np.array([[0, 0, 0, 0, 2, 1, 1]], np.float32)
    assert result(RecallAtK(5), (labels, np.zeros((1, 7), np.float32))) == pytest.approx(1 / 3)
    assert result(RecallAtK(5), (labels[:, 3:], np.zeros((1, 4), np.float32))) == 1


@each_metric
@pytest.mark.parametrize("shape", [(6,), (6, 1)])
def test_rows_of_weight_zero_change_nothing(make, y, scores, shape):
    metric = make()
    specs = [tf.TensorSpec([None, *a.shape[1:]], a.dtype) for a in (y, scores)]
    weights = np.reshape(np.array([1, 1, 1, 0, 0, 0], np.float32), shape)
    tf.function(lambda *batch: metric.update_state(*batch, weights), input_signature=specs)(
        y, scores
    )
    assert result(metric) == result(make(), (y[:3], scores[:3])) != result(make(), (y, scores))


@each_metric
def test_nothing_counted_is_zero_and_a_copy_behaves_alike(make, y, scores):
    metric = make()
    copy = type(metric).from_config(metric.get_config())
    assert (copy.name, result(copy, (y, scores))) == (metric.name, result(metric, (y, scores)))
    metric.reset_state()
    assert result(metric) == 0


def test_tag_loss_is_a_mean_over_tags_and_a_sum_over_rows():
    scores = SCORES.copy()
    scores[0] = 0
    q = np.clip(scores.astype(np.float64), 1e-7, 1 - 1e-7)
    costs = -(COUNTS * np.log(q + 1e-7) + (1 - COUNTS) * np.log(1 - q + 1e-7))
    found = SummedBinaryCrossentropy()(COUNTS, scores)
    np.testing.assert_allclose(found, costs.mean(axis=1).sum(), rtol=1e-6)


def test_tag_loss_is_finite_when_sure_and_wrong():
    loss = SummedBinaryCrossentropy()
    found = tf.function(loss)(tf.constant([[0.0, 1.0]]), tf.constant([[1.0, 0.0]]))
    assert 15 < found < 16.2
