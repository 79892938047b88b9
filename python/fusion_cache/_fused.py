from __future__ import annotations

import functools
import inspect
import pickle
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, overload

import numpy as np

from . import _core
from ._cache import Cache, PathLike, Sizes, default_cache, sizes_text
from ._errors import BadInputError, TraceError, warn
from ._tracer import Tensor, Tracer, current, record

MANY_TRACES = 16


def _random_state() -> bytes:
    return pickle.dumps(np.random.get_state(legacy=False) if "numpy.random" in sys.modules else None)


@dataclass
class Program:
    """One trace of a function, as the dispatcher keeps it."""

    traced: _core.Traced
    results: Any  # with `...` for each output
    constants: list[Any]
    uploaded: dict[Cache, list[Any]] = field(default_factory=dict)

    def constants_on(self, cache: Cache) -> list[Any]:
        if cache not in self.uploaded:
            self.uploaded[cache] = [cache.array(each) if type(each) is np.ndarray else each for each in self.constants]
        return self.uploaded[cache]


@dataclass(frozen=True)
class Trace:
    """The fusion that a function is for some arguments, and its dimensions' sizes there.

    `constants` are the arrays that the function read without getting them as arguments. They are the fusion's last
    inputs, by name.
    """

    fusion: _core.Fusion
    sizes: dict[str, int]
    constants: dict[str, Any]
    _cache: Callable[[], Cache] = field(repr=False)

    def warm(self, budget: float = 30.0, **sizes: Sizes) -> None:
        """As `Cache.warm`. A dimension that is left out has the size of these arguments."""
        self._cache().warm(self.fusion, budget, **{**self.sizes, **sizes})

    def save(self, file: PathLike, **sizes: Sizes) -> None:
        """Writes a `.fuse` file with the same ID, and a `warm` line for these sizes."""
        text = self.fusion.text
        (parsed,) = _core.parse_fusions(text)
        if parsed.id != self.fusion.id:
            raise BadInputError(
                f"{self.fusion.name} has no text with the same ID; ship its cache, and use `Cache::find`"
            )
        # The text may have other names, where these are keywords or are not ASCII.
        names = dict(zip(self.fusion.dimensions, parsed.dimensions, strict=True))
        given = [f"{names.get(name, name)}={sizes_text(value)}" for name, value in {**self.sizes, **sizes}.items()]
        text += f"\n\nwarm({', '.join([parsed.name, *given])})\n"
        _core.parse_fusions(text, str(file))
        Path(file).write_text(text, encoding="utf-8")


class Fused(_core.Dispatcher):
    """A function that runs as one fusion. `fuse` makes them."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], cache: Cache | None = None) -> None:
        if cache is not None and not isinstance(cache, Cache):
            raise BadInputError(f"cache must be a fusion_cache.Cache, not {type(cache).__name__}")
        super().__init__(cache)
        functools.update_wrapper(self, function, updated=())
        self._cache = cache
        self._name = getattr(function, "__name__", "fused").strip("<>")
        self._traces = 0
        try:
            self._signature = inspect.signature(function)
        except ValueError:
            self._signature = inspect.signature(lambda *x, **keywords: None)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        """By its name, as a function is."""
        return self.__wrapped__.__qualname__

    def trace(self, *args: Any, **kwargs: Any) -> Trace:
        """What a call with these arguments would launch. It needs no device."""
        program, sizes, home = self._find(*args, **kwargs)
        fusion = program.traced.fusion
        names = [port.name for port in fusion.inputs[len(fusion.inputs) - len(program.constants) :]]
        return Trace(
            fusion,
            dict(zip(fusion.dimensions, sizes, strict=True)),
            dict(zip(names, program.constants, strict=True)),
            lambda: self._cache or (home if isinstance(home, Cache) else default_cache(home)),
        )

    # The dispatcher calls the rest.

    _cache_for = staticmethod(default_cache)

    def _bound(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        bound = self._signature.bind(*args, **kwargs)
        return bound.args, bound.kwargs

    def _named_leaves(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
        named = []
        for name, argument in self._signature.bind(*args, **kwargs).arguments.items():
            leaves: list[Any] = []
            _core.map_leaves(leaves.append, argument)
            for number, leaf in enumerate(leaves):
                if _core.is_passed_at_launch(leaf):
                    named.append((name if leaf is argument else f"{name}{number}", leaf))
                elif type(leaf).__hash__ is None or type(leaf).__module__.startswith("numpy.random"):
                    raise TraceError(
                        f"'{name}' holds a {type(leaf).__name__}, which may change; pass its arrays in a dict"
                    )
        return named

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Program:
        named = self._named_leaves(args, kwargs)
        trace = _core.Trace(self._name, named)
        numbers = iter(range(len(named)))
        outputs = []

        def as_tracer(leaf: Any) -> Any:
            if not _core.is_passed_at_launch(leaf):
                return leaf
            tracer = record("input", next(numbers))
            if type(tracer) is Tensor:
                tracer._memory.is_argument = True
            return tracer

        def output(leaf: Any) -> Any:
            if not isinstance(leaf, Tracer | np.ndarray | _core.Array):
                if not isinstance(leaf, int | float | str | np.generic | np.dtype | None):
                    raise TraceError(
                        f"{self._name} returns a {type(leaf).__name__}; return arrays, or containers of them"
                    )
                return leaf
            outputs.append(leaf)
            return ...

        outer, randomness = current.set(trace), _random_state()
        try:
            traced_args, traced_kwargs = _core.map_leaves(as_tracer, (args, kwargs))
            results = _core.map_leaves(output, self.__wrapped__(*traced_args, **traced_kwargs))
            if not outputs:
                raise TraceError(f"{self._name} returns no array")
            program = Program(record("finish", tuple(outputs)), results, trace.captured)
        finally:
            current.reset(outer)
        if _random_state() != randomness:
            warn(f"np.random was used while {self._name} was traced; every call will have the same random numbers")
        self._traces += 1
        if self._traces == MANY_TRACES:
            warn(
                f"{self._name} has been traced {MANY_TRACES} times, since it needs the values of sizes or numbers "
                "that keep changing"
            )
        return program


@overload
def fuse(function: Callable[..., Any], /, *, cache: Cache | None = None) -> Fused: ...
@overload
def fuse(*, cache: Cache | None = None) -> Callable[[Callable[..., Any]], Fused]: ...
def fuse(function: Callable[..., Any] | None = None, /, *, cache: Cache | None = None) -> Any:
    """Makes a NumPy function run as one fusion. It is traced at its first call.

    Without a `cache`, it uses that of its arrays, or else the default one.
    """
    if function is None:
        return functools.partial(Fused, cache=cache)
    if not callable(function):
        raise BadInputError("fuse takes a function; name a cache as in @fuse(cache=cache)")
    return Fused(function, cache)
