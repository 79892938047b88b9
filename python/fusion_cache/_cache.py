import functools
import json
import operator
import os
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, SupportsIndex

from numpy.typing import DTypeLike

from . import _core
from ._errors import BadInputError, StorageError, warn
from ._progress import ProgressLine

TOOL = str(Path(__file__).with_name("fusion-cache"))

PathLike = str | os.PathLike[str]
# A size, a list or range of them, or a formula of other dimensions.
Sizes = SupportsIndex | Iterable[SupportsIndex] | str


def sizes_text(sizes: Sizes) -> str:
    """As a `warm` line has them."""
    if isinstance(sizes, str | range):
        return str(sizes)
    return str([operator.index(size) for size in sizes] if isinstance(sizes, Iterable) else operator.index(sizes))


def _paths(paths: PathLike | Iterable[PathLike]) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]


class Cache(_core.Cache):
    """Launches fusions on one OpenCL queue, from stored machine code. Any thread may use it.

    `path` is the writable cache. The default is `FUSION_CACHE_PATH`, else a file in the user's cache folder, and ""
    keeps everything in memory. `shipped` caches are only read. They hold executable code, so open only those that you
    trust. `queue` is a PyOpenCL queue to share; without one, `device` is an index or a part of a name. `progress` may
    be a function that gets a line of text during a search, and None at its end.
    """

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        shipped: PathLike | Iterable[PathLike] = (),
        on_miss: Literal["compile", "tune", "background", "fail"] = "compile",
        tune_budget: float = 5.0,
        max_bytes: int | None = None,
        device: str | int = "",
        queue: Any = None,
        remote: str | None = None,
        trust: PathLike | Iterable[PathLike] = (),
        progress: bool | Callable[[str | None], object] = True,
    ) -> None:
        if queue is not None and type(queue).__name__ != "CommandQueue":
            raise BadInputError(f"queue must be a pyopencl.CommandQueue, not {type(queue).__name__}")
        on_progress = progress if callable(progress) else ProgressLine() if progress else None
        handle = 0 if queue is None else queue.int_ptr
        super().__init__(
            path,
            _paths(shipped),
            on_miss,
            tune_budget,
            max_bytes,
            str(device),
            remote,
            _paths(trust),
            handle,
            on_progress,
        )
        # The program may change its working folder.
        self._file = self._path.absolute() if self._path.name else None

    @functools.cached_property
    def queue(self) -> Any:
        """Its queue, as PyOpenCL's."""
        from ._pyopencl import queue_of

        return queue_of(self._queue)

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike) -> _core.Array:
        """An array on the device, with any contents."""
        return self._empty(shape if isinstance(shape, Sequence) else [shape], dtype)

    def run(self, fusion: _core.Fusion, /, *inputs: Any, **scalars: Any) -> Any:
        """The fusion's output, or a tuple of them. They are on the device if an input is."""
        outputs = self._run(fusion, inputs, scalars)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def launch(self, fusion: _core.Fusion, inputs: Iterable[Any], outputs: Iterable[Any], /, **scalars: Any) -> None:
        """The same into arrays of your own. An output on the device may be an input too."""
        if hasattr(inputs, "shape") or hasattr(outputs, "shape"):
            raise BadInputError("the inputs and the outputs must each be a list of arrays")
        self._launch(fusion, tuple(inputs), tuple(outputs), scalars)

    def warm(self, fusion: _core.Fusion, /, budget: float = 30.0, **sizes: Sizes) -> None:
        """Tunes the fusion for `budget` seconds in all, and stores it for these sizes. A budget of 0 only compiles."""
        self._warm(fusion, {name: sizes_text(value) for name, value in sizes.items()}, budget)

    def export(self, file: PathLike) -> None:
        """Writes a cache to ship, or a report, as `fusion-cache export` does for the file's ending."""
        if self._file is None:
            raise StorageError("this cache is only in memory; give it a path to export it")
        command = [TOOL, "export", "--json", f"--cache={self._file}", "--", os.fspath(file)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode != 0:
            message = json.loads(done.stdout)["error"] if done.stdout else done.stderr
            raise (BadInputError if done.returncode == 2 else StorageError)(message)
        for line in done.stderr.splitlines():
            warn(line.removeprefix("fusion-cache: warning: "))


_defaults: dict[int, Cache] = {}


def default_cache(queue: Any = None) -> Cache:
    """The cache of a bare `@fuse`. There is one for each PyOpenCL queue that its arrays are on."""
    key = 0 if queue is None else queue.int_ptr
    return _defaults.get(key) or _defaults.setdefault(key, Cache(queue=queue))


class OnnxModel:
    """A model as one fusion, with its weights on the cache's device. Any thread may use it.

    `dimensions` are needed only where the model's shape arithmetic cannot be followed with names. `constant_inputs`
    are the values of those that operators take as axes or shapes. Both are compiled in.
    """

    def __init__(
        self,
        cache: Cache,
        file: PathLike,
        *,
        dimensions: Mapping[str, int] | None = None,
        constant_inputs: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self.cache = cache
        self._model = _core.OnnxModel(cache, file, dict(dimensions or {}), dict(constant_inputs or {}))
        self.fusion = self._model.fusion
        self.inputs = self._model.inputs
        self.outputs = self.fusion.outputs
        self._input_names = [port.name for port in self.inputs]
        self._output_names = [port.name for port in self.outputs]

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs, by name. They are on the device if an input is."""
        if set(inputs) != set(self._input_names):
            raise BadInputError(f"{self.fusion.name} takes the inputs {self._input_names}, but got {list(inputs)}")
        outputs = self._model.run(self.cache, tuple(inputs[name] for name in self._input_names))
        return dict(zip(self._output_names, outputs, strict=True))

    def warm(self, budget: float = 30.0, **sizes: Sizes) -> None:
        """As `Cache.warm`."""
        self.cache.warm(self.fusion, budget, **sizes)
