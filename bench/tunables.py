"""Real kernels with their tuning spaces, described once for both tuners.

Three are CLBlast's. Their source is read from the installed library, which holds it as text.
"""

import ctypes
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from programs import ROOT

Array = Any
Config = dict[str, int]


@dataclass
class Tunable:
    name: str
    source: str
    space: dict[str, list[int]]
    conditions: list[str]
    problem: tuple[int, ...]
    group: list[str]  # the parameter that is the group's size, for each axis
    tile: list[list[str]]  # those whose product is a group's share of the problem, for each axis
    arguments: list[Array]
    output: int  # its position among the arguments
    exact: Callable[[], Array]

    def geometry(self, config: Config) -> tuple[list[int], list[int]]:
        local = [config[name] for name in self.group]
        shares = [int(np.prod([config[name] for name in names])) for names in self.tile]
        return [
            -(-size // share) * group for size, share, group in zip(self.problem, shares, local, strict=True)
        ], local

    def write_t1(self, folder: Path, seed: int) -> Path:
        """Our search is seeded by the kernel's ID, which a comment changes."""
        (folder / "kernel.cl").write_text(f"// {seed}\n{self.source}")
        kernel = {
            "Language": "OpenCL",
            "KernelName": self.name,
            "KernelFile": "kernel.cl",
            "ProblemSize": self.problem,
            "LocalSize": dict(zip("XY", self.group, strict=False)),
            **{f"GridDiv{axis}": names for axis, names in zip("XY", self.tile, strict=False)},
            "Arguments": [_t1_argument(value, i == self.output) for i, value in enumerate(self.arguments)],
        }
        space = {
            "TuningParameters": [{"Name": name, "Values": str(values)} for name, values in self.space.items()],
            "Conditions": [{"Expression": condition} for condition in self.conditions],
        }
        file = folder / "kernel.json"
        file.write_text(json.dumps({"ConfigurationSpace": space, "KernelSpecification": kernel}))
        return file


def _t1_argument(value: Array, is_output: bool) -> dict[str, object]:
    kind = "float" if value.dtype == np.float32 else "int32"
    if value.ndim == 0:
        return {"MemoryType": "Scalar", "Type": kind, "FillValue": value.item()}
    access, fill = ("ReadWrite", "Constant") if is_output else ("ReadOnly", "Random")
    contents = {"FillType": fill, "FillValue": 0 if is_output else 1}
    return {"MemoryType": "Vector", "Type": kind, "Size": value.size, "AccessType": access, **contents}


def _from_clblast(*marks: str) -> str:
    """Its common header, and then the shortest of its texts with each mark."""
    ctypes.CDLL("libclblast.so.1")
    library = next(line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "clblast" in line)
    texts = Path(library).read_bytes().split(b"\0")
    wanted = [mark.encode() for mark in ("typedef float real;", *marks)]
    return "".join(min((text for text in texts if mark in text), key=len).decode() for mark in wanted)


def _random(*shape: int) -> Array:
    return np.random.default_rng(shape).random(shape, np.float32)


def _scalars(*values: float) -> list[Array]:
    return [np.float32(value) if isinstance(value, float) else np.int32(value) for value in values]


def _tile_conditions(tile: str, group: tuple[str, str], shape: str, width: str, depth: str, axis: int) -> list[str]:
    """What CLBlast's products need of one axis."""
    return [
        f"{tile} % ({group[axis]} * {width}) == 0",
        f"{tile} % ({shape} * {width}) == 0",
        f"({group[0]} * {group[1]}) % {shape} == 0",
        f"{depth} % max(1, {group[0]} * {group[1]} // {shape}) == 0",
    ]


def gemm(size: int) -> Tunable:
    a, b = _random(size, size), _random(size + 1, size)[1:]
    tiles, groups, widths = [16, 32, 64, 128], [8, 16, 32], [1, 2, 4, 8]
    group = ("MDIMC", "NDIMC")
    return Tunable(
        "Xgemm",
        _from_clblast("INLINE_FUNC realM InitAccRegisters", "void Xgemm("),
        {
            **dict.fromkeys(["MWG", "NWG"], tiles),
            "KWG": [16, 32],
            **dict.fromkeys([*group, "MDIMA", "NDIMB"], groups),
            **dict.fromkeys(["VWM", "VWN"], widths),
            **{name: [0, 1] for name in ["STRM", "STRN", "SA", "SB"]},
            "KWI": [2],
        },
        _tile_conditions("MWG", group, "MDIMA", "VWM", "KWG", 0)
        + _tile_conditions("NWG", group, "NDIMB", "VWN", "KWG", 1),
        (size, size),
        list(group),
        [["MWG"], ["NWG"]],
        [*_scalars(size, size, size, 1.0, 0.0), a, b, np.zeros_like(a), *_scalars(0, 0)],
        7,
        lambda: b.T.astype(np.float64) @ a,
    )


def gemm_direct(size: int) -> Tunable:
    size //= 2
    a, b = _random(size, size), _random(size + 1, size)[1:]
    group = ("MDIMCD", "NDIMCD")
    place = _scalars(0, size)
    return Tunable(
        "XgemmDirectNN",
        _from_clblast("void XgemmDirectNN("),
        {
            "WGD": [8, 16, 32, 64],
            **{name: [8, 16, 32] for name in [*group, "MDIMAD", "NDIMBD"]},
            "KWID": [2, 8, 16],
            **{name: [1, 2, 4, 8] for name in ["VWMD", "VWND"]},
            **{name: [0, 1] for name in ["PADA", "PADB"]},
        },
        [
            "WGD % KWID == 0",
            *_tile_conditions("WGD", group, "MDIMAD", "VWMD", "WGD", 0),
            *_tile_conditions("WGD", group, "NDIMBD", "VWND", "WGD", 1),
        ],
        (size, size),
        list(group),
        [["WGD"], ["WGD"]],
        [*_scalars(size, size, size, 1.0, 0.0), a, *place, b, *place, np.zeros_like(a), *place, *_scalars(0, 0, 0)],
        11,
        lambda: b.T.astype(np.float64) @ a,
    )


def gemv(size: int) -> Tunable:
    size *= 4
    a, x = _random(size, size), _random(size)
    return Tunable(
        "XgemvFastRot",
        _from_clblast("void XgemvFastRot("),
        {"WGS3": [16, 32, 64, 128, 256], "WPT3": [1, 2, 4, 8, 16, 32], "VW3": [1, 2, 4, 8]},
        ["WPT3 % VW3 == 0", "WGS3 >= WPT3"],
        (size,),
        ["WGS3"],
        [["WGS3"]],
        [
            *_scalars(size, size, 1.0, 0.0, 1),
            *(a, *_scalars(0, size), x, *_scalars(0, 1), np.zeros_like(x)),
            *_scalars(0, 1, 0, 0, 0, 0),
        ],
        11,
        lambda: a.astype(np.float64) @ x,
    )


def blur(size: int) -> Tunable:
    size = max(2 * size, 1024)  # its widest tile, since it checks no bounds
    example = ROOT / "examples/blur/blur.json"
    space = json.loads(example.read_text())["ConfigurationSpace"]
    image = _random(size + 4, size + 4)
    return Tunable(
        "blur",
        example.with_suffix(".cl").read_text(),
        {parameter["Name"]: eval(parameter["Values"]) for parameter in space["TuningParameters"]},
        [condition["Expression"] for condition in space["Conditions"]],
        (size, size),
        ["block_size_x", "block_size_y"],
        [["block_size_x", "WIDTH"], ["block_size_y", "ROWS"]],
        [image, np.zeros((size, size), np.float32), *_scalars(size)],
        1,
        lambda: sum(image[i : i + size, j : j + size].astype(np.float64) for i in range(5) for j in range(5)) / 25,
    )


# Each is given the side of the largest product, and scales its own problem to that.
TUNABLES = {"gemm": gemm, "gemm_direct": gemm_direct, "gemv": gemv, "blur": blur}
