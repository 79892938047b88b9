import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._cache import Cache
from ._errors import TraceError
from ._fused import Fused
from ._tracer import record


def _differentiated(
    function: Callable[..., Any], argnums: int | Sequence[int], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Any, Any]:
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= position < len(args) for position in positions):
        raise TraceError(f"argnums={argnums} does not fit the {len(args)} positional arguments")
    arguments = list(args)
    variables: list[Any] = []
    for position in positions:
        arguments[position] = _core.map_leaves(lambda x: record("call", "", "_fresh", (x,), {}), args[position])
    chosen = tuple(arguments[position] for position in positions)
    # The function may change its lists and arrays.
    _core.map_leaves(lambda x: variables.append(+x), chosen)
    shapes = _core.map_leaves(lambda _: None, chosen)
    value = function(*arguments, **kwargs)
    if getattr(value, "ndim", None) != 0:
        raise TraceError("a gradient needs a function that returns one number; sum its result")
    flows = iter(record("call", "", "grad", (value, 1, variables), {}))
    gradients = _core.map_leaves(lambda _: next(flows), shapes)
    return value, gradients[0] if isinstance(argnums, int) else gradients


def _fused(function: Callable[..., Any], suffix: str, body: Callable[..., Any], cache: Cache | None) -> Fused:
    functools.update_wrapper(body, function, updated=())
    body.__name__ = f"{getattr(function, '__name__', 'fused').strip('<>')}_{suffix}"
    return Fused(body, cache or (function._cache if isinstance(function, Fused) else None))


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, cache: Cache | None = None
) -> Fused:
    """A fused function that gives the one number that `function` returns, and its gradient.

    That is for the argument at `argnums`, and has its form. A sequence of positions gives a tuple of gradients.
    """
    return _fused(function, "and_grad", lambda *args, **kwargs: _differentiated(function, argnums, args, kwargs), cache)


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, cache: Cache | None = None) -> Fused:
    """As `value_and_grad`, without the value."""
    return _fused(function, "grad", lambda *args, **kwargs: _differentiated(function, argnums, args, kwargs)[1], cache)
