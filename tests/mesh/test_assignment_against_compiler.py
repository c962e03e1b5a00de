"""Generated meshes get the same verdict from us as from TensorFlow's C++."""

import collections
import itertools
import json
import random
import re

import tensorflow as tf
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorflow.compiler.xla.xla_data_pb2 import DeviceAssignmentProto
from tensorflow.core.protobuf.tpu.topology_pb2 import TopologyProto

from fedsuite import mesh
from support import tpu

NUM_MESHES = 1200
ASSIGNMENT_FIELD = 8  # of TPUCompileMetadataProto, which has no Python class in the wheel


def compilers_verdict(devices, replicas, width, topology, assignment):
    """An error message, or (compilation device, devices, hosts, XLA's assignment)."""
    call = f""""tf_device.cluster_func"() {{
        _xla_compile_device_type = "TPU", _replication_info = "cluster", func = @body,
        num_cores_per_replica = {width}, topology = "{tpu.escape(topology)}",
        device_assignment = {assignment}, step_marker_location = "",
        input_sharding_configuration = [], output_sharding_configuration = [],
        use_spmd_for_xla_partitioning = false}} : () -> ()"""
    if replicas > 1:
        call = f"tf_device.replicate {{n = {replicas} : i32}} {{\n{call}\n tf_device.return }}"
    module = f"""module attributes {{
        tf.versions = {{producer = 888 : i32}}, {tpu.devices_attribute(devices)}}} {{
        func.func @main() {{ {call}\n func.return }}
        func.func private @body() {{ func.return }} }}"""
    try:
        lowered = tpu.run_pipeline(module, tpu.LOWER_TO_RUNTIME)
    except tf.errors.UnknownError as error:
        return re.search(r"error in fetching [^:]+: (.*)", error.message)[1]

    launches = re.findall(r'launch"\(\) <\{device = "([^"]+)"', lowered)
    aliases = {
        k: json.loads(v) for k, v in re.findall(r"(TPU_REPLICATED_\w+) = (\[.*?\])", lowered)
    }
    if replicas > 1:
        cores, hosts = (
            list(zip(*(aliases[f"TPU_REPLICATED_{kind}_{i}"] for i in range(width)), strict=True))
            for kind in ("CORE", "HOST")
        )
    else:  # the lowered program names no hosts
        cores, hosts = [tuple(launches[2:])], None
    metadata = tpu.unescape(re.search(r'metadata = "([^"]*)"', lowered)[1])
    fields = {f.field_number: f.data for f in UnknownFieldSet(Empty.FromString(metadata))}
    xla = fields.get(ASSIGNMENT_FIELD)
    xla = None if xla is None else DeviceAssignmentProto.FromString(xla)
    return launches[0], cores, hosts, xla


def our_verdict(*arguments):
    try:
        result = mesh.get_tpu_compilation_and_execution_devices(*arguments)
    except ValueError as error:
        return str(error)
    cores = [tuple(core.device for core in replica) for replica in result.tpu_devices]
    hosts = [tuple(core.host for core in replica) for replica in result.tpu_devices]
    hosts = hosts if len(cores) > 1 else None
    return result.compilation_device, cores, hosts, result.xla_device_assignment


def generate_mesh(rng):
    """A valid mesh in any order and perhaps with holes; then, often, a fault or several."""

    def faulty():
        return rng.random() < 0.05

    shape = [rng.randint(1, 3) for _ in range(4)]
    places = list(itertools.product(*map(range, shape)))
    num_hosts = rng.randint(1, min(12, len(places)))
    per_host = rng.randint(1, min(12, len(places) // num_hosts))
    cores = rng.sample(places, num_hosts * per_host)
    width = rng.randint(1, min(3, len(cores)))
    replicas = rng.randint(1, min(6, len(cores) // width))
    chosen = rng.sample(places if rng.random() < 0.1 else cores, replicas * width)
    job = rng.choice(["worker", "localhost", "tpu_worker"])
    numbers = rng.sample(range(14), per_host)
    devices = [
        f"/job:{job}/replica:0/task:{task}/device:{device}"
        for task in rng.sample(range(14), num_hosts)
        for device in ["CPU:0", "TPU_SYSTEM:0", *(f"TPU:{number}" for number in numbers)]
    ]

    strays = ["/job:other/replica:0", f"/job:{job}/replica:1"]
    devices += [f"{at}/task:0/device:TPU_SYSTEM:0" for at in strays if rng.random() < 0.02]
    if per_host > 1 and faulty():  # the compiler crashes on a host with no TPU or no CPU
        devices.remove(rng.choice([device for device in devices if "TPU" in device]))
    if rng.random() < 0.02:
        devices = [device for device in devices if "SYSTEM" not in device]
    rng.shuffle(devices)

    def flatten(coordinates):
        if faulty():
            coordinates[rng.randrange(len(coordinates))] = rng.choice(coordinates)
        flat = [at for coordinate in coordinates for at in coordinate]
        if faulty():
            flat[rng.randrange(len(flat))] = rng.randint(-1, 3)
        return flat[: rng.randrange(len(flat))] if rng.random() < 0.03 else flat

    if faulty():
        shape = rng.choice([shape[:3], [*shape, 1], [*shape[:2], rng.randint(-1, 0), shape[3]]])
    topology = TopologyProto(
        mesh_shape=shape,
        num_tasks=num_hosts + (rng.random() < 0.02),
        num_tpu_devices_per_task=per_host + (rng.random() < 0.02),
        device_coordinates=flatten(cores),
    ).SerializeToString()
    if faulty():
        topology = topology[: rng.randrange(1, len(topology))]
    assignment = flatten(chosen)
    if assignment and rng.random() < 0.02:
        assignment[rng.randrange(len(assignment))] = 0.5
    if rng.random() < 0.2:
        replicas = rng.choice([1, num_hosts * per_host, num_hosts * per_host, replicas])
        return devices, replicas, 1 if rng.random() < 0.8 else 2, b"", assignment * faulty()
    return devices, replicas, width, topology, assignment


def test_generated_meshes():
    rng = random.Random(0)
    seen = collections.Counter()
    for _ in range(NUM_MESHES):
        arguments = generate_mesh(rng)
        verdict = compilers_verdict(*arguments)
        assert our_verdict(*arguments) == verdict, arguments
        if isinstance(verdict, str):
            seen[re.sub(r"-?\d+|'(worker|localhost|tpu_worker|other)'", "#", verdict)] += 1
        else:
            seen["full" if verdict[3] is None else "general"] += 1
    assert seen.pop("full") > NUM_MESHES / 15
    assert seen.pop("general") > NUM_MESHES / 4
    assert len(seen) == 20, seen  # every refusal that the compiler has


def test_the_compiler_accepts_our_plans():
    for shape, hosts in [
        ((2, 2, 1, 2), 1),
        ((4, 4, 1, 2), 4),
        ((2, 2, 4, 1), 4),
        ((3, 1, 1, 2), 2),
    ]:
        topology, devices = mesh.make_topology(shape, hosts)
        for width in (1, 2, 3):
            plan = mesh.plan_mesh(topology, None, width)
            flat = list(plan.device_assignment)
            verdict = compilers_verdict(devices, plan.num_replicas, width, topology, flat)
            assert verdict[3] == plan.devices.xla_device_assignment
