"""The functions of the `.fuse` language that NumPy lacks, such as `ops.gelu` and `ops.conv2d`, for fused functions."""

from collections.abc import Callable
from typing import Any

from ._tracer import record as _record


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_"):
        raise AttributeError(name)
    return lambda *arguments, **keywords: _record("call", "", name, arguments, keywords)
