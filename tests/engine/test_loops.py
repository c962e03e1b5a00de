import concurrent.futures

import numba
import numpy as np
import pytest
import tensorflow as tf

from fedsuite.engine import Traced, loops
from fedsuite.engine.loops.compiling import c_function

MATRIX, VECTOR = tf.TensorSpec([None, None]), tf.TensorSpec([None])


@loops.helper
def products(a, b, addend, plain, flipped, added, dots):
    loops.multiply(plain, a, b, False)
    loops.multiply(flipped, a.T.copy().T, b, addend)
    added[:] = 1
    loops.multiply(added[:, 1:], a, b[:, 1:], True)
    dots[:] = 1
    loops.add_dots(dots, a, b.T.copy())


def test_products_of_any_shape():
    def run(a, b, addend):
        return loops.run(products, [a, b, addend], *[tf.unstack(tf.shape(addend))] * 4)

    traced, rng = Traced(run, MATRIX, MATRIX, MATRIX), np.random.default_rng(0)
    for rows, depth, columns in rng.integers([0, 0, 1], [20, 80, 80], (300, 3)):
        # Whole numbers, so that every order of adding gives the same.
        shapes = (rows, depth), (depth, columns), (rows, columns)
        a, b, addend = (rng.integers(-9, 9, shape).astype(np.float32) for shape in shapes)
        but_first = 1 + (a @ b) * (np.arange(columns) > 0)
        expected = a @ b, addend + a @ b, but_first, 1 + a @ b
        np.testing.assert_array_equal(traced(a, b, addend), expected)


@loops.helper
def functions(x, out):
    for index in range(len(x)):
        out[0, index] = loops.exp(x[index])
        out[1, index] = loops.sigmoid(x[index])
        out[2, index] = loops.tanh(x[index])


@pytest.fixture(scope="module")
def exp_sigmoid_tanh():
    return Traced(lambda x: loops.run(functions, [x], [3, tf.size(x)])[0], VECTOR)


def test_functions_are_right_to_the_last_few_bits(exp_sigmoid_tanh):
    sizes = np.concatenate([np.geomspace(1e-30, 80, 50_000), np.linspace(0, 80, 50_000)])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    exact = x.astype(np.float64)
    expected = np.exp(exact), 1 / (1 + np.exp(-exact)), np.tanh(exact)
    np.testing.assert_allclose(exp_sigmoid_tanh(x), expected, rtol=3e-7)


def test_functions_saturate_and_keep_a_nan(exp_sigmoid_tanh):
    x = np.tile(np.float32([-np.inf, -1e30, 1e30, np.inf, np.nan]), 20)
    exp, sigmoid, tanh = exp_sigmoid_tanh(x).numpy()
    np.testing.assert_allclose(exp[x < 0], 0, atol=1e-37)
    np.testing.assert_allclose(sigmoid, (np.sign(x) + 1) / 2, atol=1e-37)
    np.testing.assert_array_equal(tanh, np.sign(x))


def test_threads_can_run_one_loop_at_once(exp_sigmoid_tanh):
    inputs = [np.full(size, size / 1000, np.float32) for size in range(400)]
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        for x, found in zip(inputs, threads.map(exp_sigmoid_tanh, inputs), strict=True):
            np.testing.assert_allclose(found[2], np.tanh(x), rtol=1e-6)


def test_a_tensor_of_another_shape_than_was_traced_is_refused():
    traced = Traced(lambda x: loops.run(functions, [x], [3, 4])[0], tf.TensorSpec([4]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"not compatible with .* \[4\]"):
        traced(np.zeros(5, np.float32))


@loops.helper
def with_scratch(size, out):
    scratch = np.ones(size[0], np.float32)
    out[:] = scratch[size[0] // 2 :].sum()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(("scratch", "output"), [(2**58, 1), (1, 2**58)])
def test_running_out_of_memory_is_an_error(scratch, output):
    size = tf.TensorSpec([], tf.int64)
    traced = Traced(lambda a, b: loops.run(with_scratch, [a[None]], [b]), size, size)
    np.testing.assert_array_equal(traced(4, 1), [[2]])
    with pytest.raises(tf.errors.ResourceExhaustedError):
        traced(scratch, output)


def doubled(x):
    return 2 * x


@pytest.mark.parametrize("writable", [True, False])
def test_machine_code_is_kept_where_it_can_be(monkeypatch, tmp_path, writable):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / ("new" if writable else "file")))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    first, again, other = (c_function.__wrapped__(doubled, "i8(i8)", name) for name in "aab")
    assert [each.ctypes(21) for each in (first, again, other)] == [42] * 3
    assert [each.cache_hits for each in (first, again, other)] == [0, writable, 0]
