#!/usr/bin/env python3
"""Writes the node tests of the installed `onnx` package and runtime_cases.py to a folder, as ONNX once shipped them."""

import sys
import warnings
from pathlib import Path

import numpy as np
import runtime_cases
from onnx.backend.test.case.node import collect_testcases

import onnx


def write_values(values, folder, kind):
    for number, value in enumerate(values):
        # A case with a sequence or an optional is refused before its data is read.
        if isinstance(value, np.ndarray | np.generic):
            value = onnx.numpy_helper.from_array(np.asarray(value))
        if isinstance(value, onnx.TensorProto):
            onnx.save_tensor(value, folder / f"{kind}_{number}.pb")


def write_case(folder, model, inputs, outputs, tolerances):
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    (folder / "tolerances.txt").write_text(f"{tolerances}\n")
    write_values(inputs, data, "input")
    write_values(outputs, data, "output")


def main():
    warnings.simplefilter("ignore")
    for name, parts in runtime_cases.cases().items():
        write_case(Path(sys.argv[1], "runtime", name), *parts, "1e-4 1e-5")
    for case in collect_testcases(None):
        write_case(Path(sys.argv[1], "node", case.name), case.model, *case.data_sets[0], f"{case.rtol} {case.atol}")


if __name__ == "__main__":
    main()
