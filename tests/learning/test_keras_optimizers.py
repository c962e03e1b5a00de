import keras
import numpy as np
import pytest

from fedsuite import learning
from support import toy

K = keras.optimizers
OPTIMIZERS = {
    "nesterov": lambda: K.SGD(0.05, momentum=0.5, nesterov=True, global_clipnorm=1.0),
    "adamw": lambda: K.AdamW(0.05, weight_decay=0.5, amsgrad=True),
    "scheduled": lambda: K.RMSprop(K.schedules.ExponentialDecay(0.05, 1, 0.5), centered=True),
}


def stepped(optimizer, variable, gradient):
    optimizer.apply([keras.ops.convert_to_tensor(gradient, "float32")], [variable])
    return variable.numpy()


@pytest.mark.parametrize(
    ("name", "devices"), [*((name, "cpu:2") for name in OPTIMIZERS), ("adamw", "xla:1")]
)
def test_rounds_match_stock_keras_optimizers_on_variables(name, devices):
    make = OPTIMIZERS[name]
    process = learning.build_unweighted_fed_avg(toy.model_fn, make, make(), devices=devices, seed=0)
    on_server, model = make(), keras.Variable(toy.flat(process.initialize()), dtype="float32")
    for _ in range(2):
        ends = []
        for x, y in toy.arrays().values():
            on_client, w = make(), keras.Variable(model.numpy())
            for batch in toy.batches(x, y):
                stepped(on_client, w, toy.gradient(w.numpy(), *batch))
            ends.append(w.numpy())
        stepped(on_server, model, model.numpy() - np.mean(ends, axis=0))
    state, _ = toy.run(process, toy.datasets(), rounds=2)
    np.testing.assert_allclose(toy.flat(state), model.numpy(), atol=2e-5)


@pytest.mark.parametrize(
    "build",
    [learning.build_weighted_mime_lite, learning.build_q_fed_avg, learning.build_centralized],
)
def test_other_algorithms_take_them_too(build):
    ours, theirs = (
        toy.flat(toy.run(build(toy.model_fn, optimizer, seed=0), toy.datasets())[0])
        for optimizer in (learning.optimizers.build_sgdm(0.05), K.SGD(0.05))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
