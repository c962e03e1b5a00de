"""TensorFlow's TPU software, as far as it goes without a TPU. Nothing here opens a connection.

    strategy = tpu.stub_strategy()

    @tf.function
    def step(x):  # not a lambda: TPUStrategy puts the function's name in a scope name
        return strategy.run(tf.tanh, (x,))

    tpu.assert_passes_bridge(step.get_concrete_function(tf.TensorSpec([3])), strategy)

The strategy can only trace. Give weights as arguments: a variable's shape reaches the compiler
only at launch, so a function that captures one may not lower.
"""

import ctypes
import functools
import re
import types
from pathlib import Path

import pytest
import tensorflow as tf

from fedsuite import mesh

_CLUSTER = "tf-replicated-clustering-bridge-v2"
LOWER_TO_RUNTIME = "tfrt-lower-cluster-to-runtime-ops-tpu"
_LOWER_TO_HLO = "tf-to-hlo-pipeline"  # with XLA's CPU kernels: the TPU's are not in the wheel
_REGISTRATIONS = (
    "_ZN10tensorflow13tfrt_compiler47RegisterTPULowerClusterToRuntimeOpsPassPipelineEv",
    "_ZN10tensorflow47RegisterConvertMlirToXlaHloPipelineWithDefaultsEv",
)


class StubResolver:
    """Answers what `TPUStrategy` asks of a cluster resolver, for an imagined slice."""

    def __init__(self, mesh_shape=(2, 1, 1, 2), num_hosts=2):
        self.topology, self.device_names = mesh.make_topology(mesh_shape, num_hosts)
        self._num_hosts = num_hosts

    def get_tpu_system_metadata(self):
        num_cores = sum(map(mesh.is_tpu_device, self.device_names))
        return tf.tpu.experimental.TPUSystemMetadata(
            num_cores=num_cores,
            num_hosts=self._num_hosts,
            num_of_cores_per_host=num_cores // self._num_hosts,
            topology=None,
            devices=[types.SimpleNamespace(name=name) for name in self.device_names],
        )


def stub_strategy(mesh_shape=(2, 1, 1, 2), num_hosts=2, num_replicas=None):
    """A `TPUStrategy` on our planner's assignment; by default 4 replicas on 2 hosts."""
    resolver = StubResolver(mesh_shape, num_hosts)
    return mesh.plan_mesh(resolver.topology, num_replicas).to_strategy(resolver)


def assert_passes_bridge(function, strategy):
    """Takes a concrete function, traced under a `stub_strategy`, through the TPU bridge.

    Its TPU computations are clustered, given their devices, and lowered to HLO. Any refusal is an
    `AssertionError`, as is a function with no TPU computation.

    Returns:
        The HLO of each computation, as MLIR text.
    """
    module = tf.mlir.experimental.convert_function(function, pass_pipeline="")
    devices = devices_attribute(strategy.cluster_resolver.device_names)
    module = module.replace("module attributes {", f"module attributes {{{devices}, ", 1)
    try:
        module = run_pipeline(run_pipeline(module, _CLUSTER), LOWER_TO_RUNTIME)
        programs = [unescape(text) for text in re.findall(r'mlir_module = "([^"]*)"', module)]
        lowered = [run_pipeline(program.decode(), _LOWER_TO_HLO) for program in programs]
    except tf.errors.OpError as error:
        raise AssertionError(f"the TPU bridge refuses it: {error.message[:2000]}") from None
    if not lowered or "tf.TPUExecute" not in module:
        raise AssertionError("the function runs nothing on the TPU")
    left = sorted({op for hlo in lowered for op in re.findall(r'"(tf\.\w+)"\(', hlo)})
    if left:
        raise AssertionError(f"the TPU bridge refuses it: no HLO for {', '.join(left)}")
    return lowered


def run_pipeline(module, pipeline):
    """Runs one of TensorFlow's C++ pass pipelines on MLIR text."""
    _register_pipelines()
    return tf.mlir.experimental.run_pass_pipeline(module, pipeline)


def devices_attribute(names):
    return "tf.devices = [" + ", ".join(f'"{name}"' for name in names) + "]"


def escape(data):
    """Bytes as the inside of an MLIR string."""
    return "".join(f"\\{byte:02X}" for byte in data)


def unescape(text):
    def byte(match):
        return b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode())

    return re.sub(rb"\\([0-9A-F]{2}|\\)", byte, text.encode())


@functools.cache
def _register_pipelines():
    """The wheel holds these pipelines, but does not offer them to Python."""
    path = Path(tf.sysconfig.get_lib()) / "libtensorflow_cc.so.2"
    if not path.exists():
        pytest.skip(f"this TensorFlow has no {path.name}")
    library = ctypes.CDLL(str(path))
    for symbol in _REGISTRATIONS:
        library[symbol]()
