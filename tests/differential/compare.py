"""Observed tensors: their digests, how far two lie apart, and the file of TFF's digests."""

import dataclasses
import json
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("tff_0_87.json")
_SKETCH_SIZE = 16


@dataclasses.dataclass(frozen=True)
class Observation:
    """A tensor's type and its values, whole or sketched.

    `rounding` is the error that float32 storage alone may cause. It is 0 except for a weight's
    change, which is known only to the last bits of the weight itself.
    """

    type: str
    values: np.ndarray
    rounding: float = 0.0

    @classmethod
    def of(cls, tensor, rounding=0.0):
        array = np.asarray(tensor)
        return cls(f"{array.dtype}{list(array.shape)}", array.ravel(), rounding)

    @classmethod
    def of_change(cls, old, new):
        two_last_bits = 2 * np.finfo(np.float32).eps * np.linalg.norm(new.astype(np.float64))
        return cls.of(new - old, float(two_last_bits))

    @property
    def is_exact(self):
        return not self.type.startswith("float")

    def digest(self):
        """A count sketch of a large float tensor: 16 sums of its entries with seeded signs.

        It is linear, and keeps squared norms on average (Charikar et al., "Finding Frequent Items
        in Data Streams"). So two digests lie about as far apart as their tensors do, whether one
        entry differs or all of them.
        """
        size = len(self.values)
        if self.is_exact or size <= _SKETCH_SIZE:
            return self
        signed = self.values * (2 * np.random.RandomState(0).randint(2, size=size, dtype="i1") - 1)
        buckets = np.pad(signed, (0, -size % _SKETCH_SIZE)).reshape(-1, _SKETCH_SIZE)
        return dataclasses.replace(self, values=buckets.sum(axis=0, dtype=np.float64))

    def error(self, expected, *, beyond_rounding=True):
        """`|self - expected| / |expected|`; infinite if types or whole numbers differ at all."""
        if self.type != expected.type:
            return np.inf
        if np.array_equal(self.values, expected.values):
            return 0.0
        wanted = expected.values.astype(np.float64)
        distance, size = np.linalg.norm(self.values - wanted), np.linalg.norm(wanted)
        if self.is_exact or size == 0 or not np.isfinite(distance):
            return np.inf
        return max(distance - beyond_rounding * expected.rounding, 0.0) / size


def disagreements(ours, theirs, tolerance):
    """A line for each way in which we differ from TFF. Only metrics may be ours alone."""
    faults = [f"{path}: missing" for path in theirs if path not in ours]
    faults += [
        f"{path}: not in TFF"
        for path in ours
        if path not in theirs and not path.startswith(("round", "evaluation"))
    ]
    shared = [path for path in theirs if path in ours]
    if shared != [path for path in ours if path in theirs]:
        faults.append("the order of the metrics differs")
    for path in shared:
        found, expected = ours[path], theirs[path]
        if (error := found.error(expected)) > tolerance:
            faults.append(
                f"{path}: relative error {error:.1e}; found {found.type} {found.values[:4]}, "
                f"TFF has {expected.type} {expected.values[:4]}"
            )
    return faults


def digests(observations):
    return {path: observation.digest() for path, observation in observations.items()}


def write_recording(cases):
    """Saves each case's digests as JSON, with a line for each so that diffs can be read."""

    def line(path, digest):
        values = digest.values.tolist()
        if not digest.is_exact:
            values = [float(f"{value:.9g}") for value in values]
        entry = [digest.type, values, float(f"{digest.rounding:.3g}")]
        return f"{json.dumps(path)}: {json.dumps(entry, separators=(',', ':'))}"

    blocks = (
        f"{json.dumps(name)}: {{\n" + ",\n".join(line(*item) for item in case.items()) + "\n}"
        for name, case in cases.items()
    )
    RECORDING.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


def read_recording():
    return {
        name: {
            path: Observation(type_, np.array(values), rounding)
            for path, (type_, values, rounding) in case.items()
        }
        for name, case in json.loads(RECORDING.read_text()).items()
    }
