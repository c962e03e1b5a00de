"""The names by which a task's models are chosen."""

import enum


class ModelId(enum.Enum):
    """An enumeration of models that answers an unknown name with the list of known ones."""

    @classmethod
    def _missing_(cls, value: object) -> None:
        names = [member.value for member in cls]
        raise ValueError(f"The model argument must be one of {names}, found {value}")
