import pytest

from fedsuite.baselines import ClientSpec

VALID = {"num_epochs": 1, "batch_size": 2, "max_elements": 3, "shuffle_buffer_size": 4}


def test_epochs_and_batch_size_are_truncated_and_the_rest_optional():
    assert list(vars(ClientSpec(3.7, "20")).values()) == [3, 20, None, None]


def test_frozen_and_compared_by_identity():
    spec = ClientSpec(**VALID)
    with pytest.raises(AttributeError):
        spec.batch_size = 5
    assert len({spec, spec, ClientSpec(**VALID)}) == 2


@pytest.mark.parametrize("field", VALID)
@pytest.mark.parametrize("value", [0, -2])
def test_values_must_be_positive(field, value):
    with pytest.raises(ValueError, match=rf"^{field} must be positive\. Found {value}\.$"):
        ClientSpec(**{**VALID, field: value})


@pytest.mark.parametrize("field", ["max_elements", "shuffle_buffer_size"])
@pytest.mark.parametrize("value", [2.0, "2"])
def test_limits_must_be_ints(field, value):
    with pytest.raises(TypeError, match=field):
        ClientSpec(**{**VALID, field: value})
