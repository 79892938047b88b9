"""PyOpenCL's objects. This is imported only by programs that use them."""

import functools
from typing import Any

import pyopencl
import pyopencl.array

from ._core import Array

event = pyopencl.Event.from_int_ptr


def queue_of(handle: int) -> Any:
    return pyopencl.CommandQueue.from_int_ptr(handle)


@functools.lru_cache(maxsize=256)
def _layout(shape: tuple[int, ...], dtype: Any) -> dict[str, Any]:
    """The attributes of such an array. PyOpenCL takes ten times as long as a launch to work them out."""
    return dict(vars(pyopencl.array.Array(None, shape, dtype, data=object())))


def empty(cache: Any, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    array = object.__new__(pyopencl.array.Array)
    array.__dict__ = _layout(shape, dtype).copy()
    array.queue, array.context, array.allocator, array.events = (
        like.queue or cache.queue,
        like.context,
        like.allocator,
        [],
    )
    if array.nbytes == 0:
        array.base_data = None
    elif like.allocator is None:
        array.base_data = pyopencl.Buffer(like.context, pyopencl.mem_flags.READ_WRITE, array.nbytes)
    else:
        array.base_data = like.allocator(array.nbytes)
    return array


def shared(array: Array) -> Any:
    memory = pyopencl.Buffer.from_int_ptr(array.int_ptr)
    return pyopencl.array.Array(array.cache.queue, array.shape, array.dtype, data=memory)
