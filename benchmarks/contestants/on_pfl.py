"""pfl on PyTorch: ready tensors, channels last, fused SGD, and no evaluation passes.

With `--processes` it runs a single-threaded worker on each core, joined over the loopback
interface; otherwise one process has all the cores' threads.
"""

import dataclasses
import itertools
import math
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from workloads import POOL_SIZE, Job

from .networks import LOSSES


class Layers:
    """For `networks`. Images are NCHW to PyTorch, and NHWC in memory."""

    relu = staticmethod(torch.relu)
    sigmoid = staticmethod(torch.sigmoid)
    squared_error = staticmethod(functional.mse_loss)
    binary_cross_entropy = staticmethod(functional.binary_cross_entropy_with_logits)

    def __init__(self, weights: Iterable[Tensor], training: bool) -> None:
        self.take, self.training = iter(weights).__next__, training

    def dense(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.take(), self.take())

    def conv(self, x: Tensor, stride: int = 1, same: bool = True, bias: bool = False) -> Tensor:
        kernel = self.take()
        padding = kernel.shape[-1] - stride if same else 0
        if padding % 2:
            x = functional.pad(x, (0, 1, 0, 1))
        return functional.conv2d(x, kernel, self.take() if bias else None, stride, padding // 2)

    def max_pool(self, x: Tensor, size: int) -> Tensor:
        return functional.max_pool2d(x, size, 2, ceil_mode=True)

    def group_norm(self, x: Tensor) -> Tensor:
        return functional.group_norm(x, 32, self.take(), self.take(), 1e-3)

    def global_average(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))

    def flatten(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return functional.dropout(x, rate, self.training)

    def embed(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self.take())

    def lstm(self, x: Tensor) -> Tensor:
        """The kernel of `torch.nn.LSTM`, whose second bias is held at zero."""
        kernel, recurrent, bias = self.take(), self.take(), self.take()
        start = x.new_zeros(1, len(x), recurrent.shape[1])
        weights = [kernel, recurrent, bias, torch.zeros_like(bias)]
        return torch.lstm(x, (start, start), weights, True, 1, 0.0, True, False, True)[0]

    def hold_last(self, x: Tensor, ids: Tensor) -> Tensor:
        """Padding only trails, so repeating the last real output equals masking the LSTMs."""
        steps = (ids != 0).cumsum(1) - 1
        return x.gather(1, steps[..., None].expand_as(x))

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())


class Network(torch.nn.Module):
    def __init__(self, job: Job) -> None:
        super().__init__()
        weights = itertools.starmap(_as_parameter, job.arrays("weights").items())
        self.weights = torch.nn.ParameterList(weights)
        self._listed = list(self.weights)
        self._decay = [2 * float(factor) for factor in job.arrays("decay").values()]
        self._loss = LOSSES[job.name]

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self._loss(Layers(self._listed, self.training), x, y)

    def metrics(self, x: Tensor, y: Tensor) -> dict[str, Any]:
        return {}

    def local_optimizer(self, parameters: Iterable[Tensor], lr: float) -> torch.optim.SGD:
        """L2 is the optimizer's weight decay: the same step, at less cost."""
        pairs = list(zip(parameters, self._decay, strict=True))
        groups = [
            {"params": [weight for weight, own in pairs if own == decay], "weight_decay": decay}
            for decay in set(self._decay)
        ]
        return torch.optim.SGD(groups, lr=lr, fused=True)

    def facts(self, x: Tensor, y: Tensor) -> dict[str, float]:
        """The gradient is read off a step at rate 1, so that the optimizer is checked too."""
        before = [weight.detach().double() for weight in self.weights]
        penalty = sum(d / 2 * w.square().sum() for d, w in zip(self._decay, before, strict=True))
        loss = self.eval().loss(x, y)
        loss.backward()
        self.local_optimizer(self.weights, 1.0).step()
        steps = (old - new.detach() for old, new in zip(before, self.weights, strict=True))
        return {
            "parameters": sum(w.numel() for w in self.weights if w.grad is not None),
            "loss": loss.item() + penalty,
            "gradient_norm": math.hypot(*(step.norm() for step in steps)),
        }


def _as_parameter(name: str, array: Any) -> torch.nn.Parameter:
    value = torch.from_numpy(array)
    if value.ndim == 4:
        value = value.permute(3, 2, 0, 1).clone(memory_format=torch.channels_last)
    elif name.endswith("kernel"):
        value = value.T.contiguous()
    return torch.nn.Parameter(value)


def _tensors(job: Job, name: str) -> tuple[Tensor, Tensor]:
    x, y = map(torch.from_numpy, job.arrays(name).values())
    return x.permute(0, 3, 1, 2) if x.ndim == 4 else x, y if y.is_floating_point() else y.long()


def start_workers(count: int) -> torch.distributed.TCPStore:
    """Makes this process the first of `count`, with the variables that `torchrun` would set."""
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = torch.distributed.TCPStore(
        host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    os.environ.update(
        MASTER_ADDR=host,
        MASTER_PORT=str(port),
        GLOO_SOCKET_IFNAME="lo",
        TORCHELASTIC_RUN_ID="benchmark",
        TORCHELASTIC_USE_AGENT_STORE="True",
        WORLD_SIZE=str(count),
        RANK="0",
    )
    for rank in range(1, count):
        subprocess.Popen(sys.orig_argv, env=os.environ | {"RANK": str(rank)})
    return store


def train(job: Job, is_chief: bool) -> None:
    # pfl joins the other workers when it is imported.
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.aggregate.weighting import WeightByDatapoints
    from pfl.algorithm.base import NNAlgorithmParams
    from pfl.algorithm.federated_averaging import FederatedAveraging
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data.dataset import Dataset
    from pfl.data.federated_dataset import FederatedDataset
    from pfl.hyperparam.base import NNTrainHyperParams
    from pfl.metrics import Metrics
    from pfl.model.pytorch import PyTorchModel

    class WithoutEvaluation(FederatedAveraging):
        def simulate_one_user(self, model: Any, user_dataset: Any, central_context: Any) -> Any:
            context = dataclasses.replace(central_context, do_evaluation=False)
            return super().simulate_one_user(model, user_dataset, context)

    class Stopwatch(TrainingProcessCallback):
        def on_train_begin(self, *, model: Any) -> Any:
            self.began = time.perf_counter()
            return Metrics()

        def after_central_iteration(self, metrics: Any, model: Any, **_: int) -> Any:
            seconds = time.perf_counter() - self.began
            (count,) = (value for name, value in metrics if "data points" in str(name))
            if is_chief:
                job.log_round(seconds, count.weighted_value)
            return False, self.on_train_begin(model=model)

    users = [Dataset(_tensors(job, f"rows{k}"), user_id=str(k)) for k in range(POOL_SIZE)]
    drawn = itertools.chain.from_iterable(map(job.cohort, itertools.count(1)))
    data = FederatedDataset(users.__getitem__, drawn.__next__, dict(enumerate(map(len, users))))
    network = Network(job)
    server = torch.optim.SGD(network.parameters(), lr=1.0, fused=True)
    WithoutEvaluation().run(
        NNAlgorithmParams(job.rounds, job.rounds, job.clients_per_round, None),
        SimulatedBackend(data, data, [WeightByDatapoints()]),
        PyTorchModel(network, network.local_optimizer, server),
        NNTrainHyperParams(
            local_num_epochs=1,
            local_learning_rate=job.workload.learning_rate,
            local_batch_size=job.workload.batch_size,
        ),
        callbacks=[Stopwatch()],
        send_metrics_to_platform=False,
    )


def main(folder: str) -> None:
    job, cores = Job.load(folder), len(os.sched_getaffinity(0))
    is_chief, in_processes = "RANK" not in os.environ, "--processes" in sys.argv
    torch.set_flush_denormal(True)  # As TensorFlow and XLA do.
    torch.set_num_threads(1 if in_processes else cores)
    workers = min(cores, job.clients_per_round)
    _store = start_workers(workers) if is_chief and in_processes else None
    train(job, is_chief)
    if is_chief:
        job.log_model(**Network(job).facts(*_tensors(job, "probe")))


if __name__ == "__main__":
    main(sys.argv[1])
