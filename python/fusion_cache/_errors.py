import os
import sys
import warnings
from types import FrameType


class Error(Exception):
    """The base of all that this package raises."""


class BadInputError(Error, ValueError):
    """A description, file or argument is wrong. The message names the cause and the place."""


class TraceError(Error, TypeError):
    """A function does something that a fusion cannot, such as branching on an array's values."""


class DeviceError(Error, RuntimeError):
    """There is no OpenCL device, or its driver failed, or refused to compile a source."""


class StorageError(Error, OSError):
    """A call whose job is to read or write a file could not do so."""


class MissError(Error, LookupError):
    """`find` has no such fusion, or `on_miss="fail"` forbids a compile."""


class TuningError(Error, RuntimeError):
    """The tuner's worker is missing, or no candidate builds and gives the right result."""


class CacheWarning(UserWarning):
    """Something needs a look, such as a damaged cache or a function that is traced again and again."""


def warn(message: str) -> None:
    """Blames the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CacheWarning, stacklevel=level)
