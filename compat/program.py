"""`tff.program`."""

from ..simulation.program_state import (
    FileProgramStateManager,
    ProgramStateExistsError,
    ProgramStateNotFoundError,
)
from ..simulation.release_managers import (
    CSVFileReleaseManager,
    CSVSaveMode,
    LoggingReleaseManager,
    MemoryReleaseManager,
    ReleaseManager,
    TensorBoardReleaseManager,
)
from .namespace import refuse as __getattr__  # noqa: F401

__all__ = [
    "CSVFileReleaseManager",
    "CSVSaveMode",
    "FileProgramStateManager",
    "LoggingReleaseManager",
    "MemoryReleaseManager",
    "ProgramStateExistsError",
    "ProgramStateNotFoundError",
    "ReleaseManager",
    "TensorBoardReleaseManager",
]
