"""Every task through the accelerator program on four devices, and through the TPU bridge.

Too slow for the default tests: `python -m pytest -s benchmarks/test_meshes.py`.
"""

import fedsuite

fedsuite.configure(logical_cpus=4)

import pytest  # noqa: E402

from support import small_tasks  # noqa: E402


@pytest.mark.parametrize("name", small_tasks.NAMES)
def test_the_compiled_round_matches_one_lane_and_passes_the_tpu_bridge(name: str) -> None:
    def compare() -> None:
        print(f"\n{name}: relative error {small_tasks.assert_like_one_lane(name, 'xla:4'):.1e}")

    (shapes,) = small_tasks.compiled_shapes_while(compare)
    small_tasks.assert_passes_tpu_bridge(shapes)
