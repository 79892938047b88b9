#!/usr/bin/env python3
"""Writes the node tests of the installed `onnx` package to a folder, as ONNX's earlier releases shipped them."""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases


def write_values(values, folder, kind):
    for number, value in enumerate(values):
        # A case with a sequence or an optional is refused before its data is read.
        if isinstance(value, np.ndarray | np.generic):
            value = onnx.numpy_helper.from_array(np.asarray(value))
        if isinstance(value, onnx.TensorProto):
            onnx.save_tensor(value, folder / f"{kind}_{number}.pb")


def main():
    warnings.simplefilter("ignore")
    for case in collect_testcases(None):
        folder = Path(sys.argv[1], "node", case.name)
        data = folder / "test_data_set_0"
        data.mkdir(parents=True, exist_ok=True)
        onnx.save(case.model, folder / "model.onnx")
        (folder / "tolerances.txt").write_text(f"{case.rtol} {case.atol}\n")
        inputs, outputs = case.data_sets[0]
        write_values(inputs, data, "input")
        write_values(outputs, data, "output")


if __name__ == "__main__":
    main()
