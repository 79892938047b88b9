"""Fused NumPy functions, ONNX models and OpenCL kernels, tuned once and started with no compile."""

from . import ops
from ._cache import Cache, OnnxModel, default_cache
from ._core import (
    Array,
    Fusion,
    KernelBuilder,
    Port,
    Stats,
    __version__,
    load_fusion,
    load_fusions,
    parse_fusions,
)
from ._errors import BadInputError, CacheWarning, DeviceError, Error, MissError, StorageError, TraceError, TuningError
from ._fused import Fused, Trace, fuse
from ._gradients import grad, value_and_grad

__all__ = [
    "Array",
    "BadInputError",
    "Cache",
    "CacheWarning",
    "DeviceError",
    "Error",
    "Fused",
    "Fusion",
    "KernelBuilder",
    "MissError",
    "OnnxModel",
    "Port",
    "Stats",
    "StorageError",
    "Trace",
    "TraceError",
    "TuningError",
    "__version__",
    "default_cache",
    "fuse",
    "grad",
    "load_fusion",
    "load_fusions",
    "ops",
    "parse_fusions",
    "value_and_grad",
]
