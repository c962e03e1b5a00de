import numpy as np
import pytest
import tensorflow as tf

from fedsuite.engine import Traced, kernels
from fedsuite.engine.kernels.origins import FewTerms
from support.kernels import op_types_behind


def normal(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [tf.constant(rng.normal(size=shape).astype(dtype)) for shape in shapes]


def op_types(traced):
    return op_types_behind(traced.concrete.outputs)


@pytest.mark.parametrize("rows", [0, 1, 20, 70])
@pytest.mark.parametrize("used_twice", [False, True])
def test_a_product_is_added_as_it_is_computed_unless_it_is_needed(rows, used_twice):
    w, a, b = arrays = normal((131, 75), (rows, 131), (rows, 75))

    def step(w, a, b):
        gradient = FewTerms(a, b).tensor()
        return kernels.after_step([w - 0.1 * gradient, tf.square(gradient if used_twice else w)])

    traced = Traced(step, *arrays)
    gradient = a.numpy().T @ b.numpy()
    expected = w.numpy() - 0.1 * gradient, np.square(gradient if used_twice else w.numpy())
    np.testing.assert_allclose(traced(*arrays), expected, rtol=1e-5, atol=1e-4)
    assert ("MatMul" in op_types(traced)) == used_twice
    assert "Sub" not in op_types(traced)


@pytest.mark.parametrize(
    ("shapes", "dtype", "fused"),
    [
        ([(3, 3, 40, 30), (3, 3, 40, 30), ()], np.float32, True),
        ([(100, 100), (100, 100), ()], np.float64, False),
        ([(100, 100), (100,), ()], np.float32, False),
        ([(100, 100), (100, 100), (100,)], np.float32, False),
    ],
    ids=["any rank", "float64", "broadcast gradient", "a rate for each column"],
)
def test_steps_in_place_leave_the_first_weights_as_they_were(shapes, dtype, fused):
    arrays = normal(*shapes, dtype=dtype)
    w, gradient, rate = (each.numpy() for each in arrays)

    def step(w, gradient, rate):
        return kernels.after_step(w - rate * gradient)

    def three_steps(w, *others):
        return tf.while_loop(lambda n, _: n < 3, lambda n, w: (n + 1, step(w, *others)), (0, w))[1]

    assert ("Sub" not in op_types(Traced(step, *arrays))) == fused
    found = Traced(three_steps, *arrays)(*arrays)
    np.testing.assert_allclose(found, w - 3 * rate * gradient, atol=1e-5)
    np.testing.assert_array_equal(arrays[0], w)
