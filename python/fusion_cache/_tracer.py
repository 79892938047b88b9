"""What a function gets in place of its arrays and numbers while it is traced. Each operation goes to the C++ trace."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._errors import BadInputError, TraceError

current: ContextVar[_core.Trace | None] = ContextVar("trace", default=None)

# These share memory with their first argument.
VIEWS = frozenset({
    "T", "mT", "reshape", "ravel", "transpose", "permute_dims", "matrix_transpose", "swapaxes", "moveaxis", "squeeze",
    "expand_dims", "broadcast_to", "flip", "fliplr", "flipud", "split", "array_split", "hsplit", "vsplit", "unstack",
    "diagonal", "diag", "sliding_window_view", "atleast_1d", "atleast_2d",
})  # fmt: skip
REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}
RUNNING_TOTALS = {"add": "cumsum", "multiply": "cumprod"}


def record(kind: str, *arguments: Any) -> Any:
    """Calls that method of the current trace, with slots for tracers, and gives tracers for its slots."""
    trace = current.get()
    if trace is None:
        raise TraceError("this works only inside a function that `fuse` is tracing")
    try:
        result = getattr(trace, kind)(*_core.map_leaves(_unwrapped, arguments))
    except BadInputError as error:
        raise TraceError(*error.args) from None
    return _core.map_leaves(lambda leaf: _wrapped(trace, leaf), result)


def _unwrapped(leaf: Any) -> Any:
    if type(leaf) is slice:
        return slice(_unwrapped(leaf.start), _unwrapped(leaf.stop), _unwrapped(leaf.step))
    return leaf._read() if isinstance(leaf, Tracer) else leaf


def _wrapped(trace: _core.Trace, leaf: Any) -> Any:
    if not isinstance(leaf, _core.Slot):
        return leaf
    return Number(trace, leaf) if leaf.is_python_number else Tensor(trace, leaf)


def _with_dtype(keywords: dict[str, Any]) -> dict[str, Any]:
    """NumPy reads every spelling of a type."""
    return {
        name: np.dtype(value) if name == "dtype" and value is not None else value for name, value in keywords.items()
    }


def _stored(result: Any, out: Any) -> Any:
    """The result, after it has gone to `out`, if there is one."""
    if out is None:
        return result
    if type(out) is not Tensor:
        raise TraceError(
            "a traced value cannot go into a plain array; start from np.zeros_like(x, shape=...), or write a = a + b"
        )
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TraceError(f"NumPy does not put {result.dtype} into an array of {out.dtype}; write a = a + b")
    out[...] = result
    return out


def _binary(symbol: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def apply(self: Tracer, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        if type(self) is Number and type(other) in (list, tuple):
            return other * operator.index(self) if symbol == "*" else NotImplemented
        return record("operator", symbol, (other, self) if is_reflected else (self, other))

    return apply


def _in_place(symbol: str) -> Callable[[Any, Any], Any]:
    def apply(self: Tensor, other: Any) -> Any:
        result = record("operator", symbol, (self, other))
        # A value of no axes is a scalar to NumPy, and those never change.
        return result if self.ndim == 0 else _stored(result, self)

    return apply


class Tracer:
    def __init__(self, trace: _core.Trace, slot: _core.Slot) -> None:
        self._trace = trace
        self._slot = slot

    def _read(self) -> _core.Slot:
        if self._trace is not current.get():
            raise TraceError("a traced value is used outside its own trace; return it from the fused function")
        return self._slot

    def _constant(self) -> Any:
        return record("constant", self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = ufunc.__name__
        module = "numpy" if getattr(np, name, None) is ufunc else "scipy.special"
        (out, *more) = keywords.pop("out", (None,))
        if more:
            raise TraceError(f"{name} cannot be traced with several arrays as `out`")
        totals = {"reduce": REDUCTIONS, "accumulate": RUNNING_TOTALS}.get(method, {})
        if name in totals:
            return _stored(record("call", module, totals[name], inputs, {"axis": 0, **_with_dtype(keywords)}), out)
        if method == "outer":
            inputs = (np.expand_dims(inputs[0], tuple(range(-np.ndim(inputs[1]), 0))), inputs[1])
        elif method != "__call__":
            raise TraceError(f"{name}.{method} is not supported")
        if (dtype := keywords.pop("dtype", None)) is not None:
            inputs = tuple(record("call", "", "cast", (value, np.dtype(dtype)), {}) for value in inputs)
        where = keywords.pop("where", True)
        result = record("call", module, name, inputs, keywords)
        return _stored(result if where is True or out is None else np.where(where, result, out), out)

    def __array_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        name, keywords = function.__name__, _with_dtype(keywords)
        out = keywords.pop("out", None)
        if name in ("put_along_axis", "copyto"):
            if keywords and name == "copyto":
                raise TraceError("np.copyto cannot be traced with options; write np.where")
            _stored(arguments[1] if name == "copyto" else record("call", "", name, arguments, keywords), arguments[0])
            return None
        if name in ("asarray", "asanyarray", "ascontiguousarray") and type(arguments[0]) is Tensor:
            return arguments[0].astype(keywords.get("dtype") or (*arguments, None)[1] or arguments[0].dtype, copy=False)
        if name == "einsum" and len(arguments) == 2:
            return _stored(_shared("transpose", arguments[1], record("call", "numpy", name, arguments, keywords)), out)
        result = record("call", function.__module__, name, arguments, keywords)
        return _stored(_shared(name, arguments[0], result) if arguments else result, out)

    def __bool__(self) -> bool:
        return bool(record("truth", self))

    def __index__(self) -> int:
        return operator.index(self._constant())

    def __int__(self) -> int:
        return int(self._constant())

    def __float__(self) -> float:
        return float(self._constant())

    def __neg__(self) -> Any:
        return record("operator", "-", (self,))

    def __pos__(self) -> Any:
        return record("operator", "+", (self,))

    def __invert__(self) -> Any:
        return record("operator", "~", (self,))

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    __add__, __radd__ = _binary("+"), _binary("+", True)
    __sub__, __rsub__ = _binary("-"), _binary("-", True)
    __mul__, __rmul__ = _binary("*"), _binary("*", True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", True)
    __floordiv__, __rfloordiv__ = _binary("//"), _binary("//", True)
    __mod__, __rmod__ = _binary("%"), _binary("%", True)
    __pow__, __rpow__ = _binary("**"), _binary("**", True)
    __matmul__, __rmatmul__ = _binary("@"), _binary("@", True)
    __and__, __rand__ = _binary("&"), _binary("&", True)
    __or__, __ror__ = _binary("|"), _binary("|", True)
    __xor__, __rxor__ = _binary("^"), _binary("^", True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", True)
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __eq__, __ne__ = _binary("=="), _binary("!=")


class Number(Tracer):
    """A size, or a Python number that is passed at launch. Whatever needs its value makes it a constant."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float if record("attribute", self, "dtype").kind == "f" else int

    def __abs__(self) -> Any:
        return record("operator", "abs", (self,))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._constant(), digits)

    def __floor__(self) -> int:
        return int(math.floor(self._constant()))

    def __ceil__(self) -> int:
        return int(math.ceil(self._constant()))

    def __hash__(self) -> int:
        return hash(self._constant())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._constant(), dtype)

    def __repr__(self) -> str:
        return repr(self._constant()) if self._trace is current.get() else "<a traced number>"

    def __format__(self, spec: str) -> str:
        return format(self._constant(), spec)


@dataclass
class Memory:
    """What an array and its views would share."""

    is_argument: bool = False
    writes: int = 0


class Tensor(Tracer):
    """An array. A write gives it a new slot, and reaches the array that it is a subscript of."""

    def __init__(self, trace: _core.Trace, slot: _core.Slot) -> None:
        super().__init__(trace, slot)
        self._memory = Memory()
        self._writes_seen = 0
        self._source: tuple[Tensor, Any] | None = None

    def _read(self) -> _core.Slot:
        if self._writes_seen != self._memory.writes:
            if self._source is None:
                raise TraceError(
                    "this array has changed through a reshaped or transposed view; copy one of the two first"
                )
            self._slot = record("subscript", *self._source)._slot
            self._writes_seen = self._memory.writes
        return super()._read()

    def _share(self, other: Tensor) -> None:
        self._memory, self._writes_seen = other._memory, other._memory.writes

    def __getitem__(self, index: Any) -> Any:
        part = record("subscript", self, index)
        items = index if type(index) is tuple else (index,)
        if part.ndim > 0 and not any(
            type(item) in (list, tuple, range) or np.ndim(item) > 0 for item in items if type(item) is not slice
        ):
            part._share(self)
            part._source = (self, index)
        return part

    def __setitem__(self, index: Any, value: Any) -> None:
        if self._memory.is_argument:
            raise TraceError("a fusion never changes its arguments; write x = x + y, or start with x = x.copy()")
        changed = record("with_items", self, index, value)
        if self._source is None:
            self._memory.writes += 1
        else:
            self._source[0][self._source[1]] = changed
        self._slot, self._writes_seen = changed._slot, self._memory.writes

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype", "T", "mT"):
            return _shared(name, self, record("attribute", self, name))
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute '{name}'")
        if name in ("item", "tolist"):
            return self._constant
        if name == "sort":
            return lambda *arguments, **keywords: self.__setitem__(..., np.sort(self, *arguments, **keywords))
        if name == "fill":
            return lambda value: self.__setitem__(..., value)
        if name not in _core.NUMPY_METHODS:
            raise TraceError(f"'.{name}' of an array is not supported")

        def method(*arguments: Any, **keywords: Any) -> Any:
            out = keywords.pop("out", None)
            if name == "astype" and arguments:
                arguments = (np.dtype(arguments[0]), *arguments[1:])
                if keywords.get("copy") is False and arguments[0] == self.dtype:
                    return self
            return _stored(_shared(name, self, record("method", name, (self, *arguments), _with_dtype(keywords))), out)

        return method

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise TraceError(
            "a traced array has no values yet, so it cannot become a plain one. Leave out np.asarray, and write "
            "np.stack for np.array, x.astype(np.float32) for np.float32(x), and fc.ops.take(table, i, 0) for table[i]"
        )

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("an array of no axes has no length")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __abs__(self) -> Any:
        return np.abs(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._constant()) if digits is None else np.round(self, digits)

    def __repr__(self) -> str:
        return (
            f"<a traced array of {self.dtype} with {self.ndim} axes>"
            if self._trace is current.get()
            else "<a traced array>"
        )

    __iadd__, __isub__, __imul__, __itruediv__ = _in_place("+"), _in_place("-"), _in_place("*"), _in_place("/")
    __ifloordiv__, __imod__, __ipow__, __imatmul__ = _in_place("//"), _in_place("%"), _in_place("**"), _in_place("@")
    __iand__, __ior__, __ixor__ = _in_place("&"), _in_place("|"), _in_place("^")
    __ilshift__, __irshift__ = _in_place("<<"), _in_place(">>")


def _shared(name: str, source: Any, result: Any) -> Any:
    if name in VIEWS and type(source) is Tensor:
        _core.map_leaves(lambda view: view._share(source), result)
    return result
