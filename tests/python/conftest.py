import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fusion_cache as fc

PROJECT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def cache():
    return fc.Cache("")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FUSION_CACHE_PATH", str(tmp_path / "default.db"))


def assert_same(actual, expected, context=""):
    """NumPy's shape and type, its integers exactly, and its floats to the digits that their type keeps."""
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected), context
        for ours, numpys in zip(actual, expected, strict=True):
            assert_same(ours, numpys, context)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), context
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=context)
        return
    relative = {2: 3e-3, 4: 1e-5, 8: 1e-12}[expected.itemsize]
    typical = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, relative, relative * float(typical), err_msg=context)


def python(script, **variables):
    """What a new process prints, on a machine whose driver has cached nothing."""
    driver = Path(f"driver{len(list(Path().glob('driver*')))}").absolute()
    driver.mkdir()
    environment = {**os.environ, "POCL_CACHE_DIR": str(driver), **variables}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


def tool(*words):
    done = subprocess.run([sys.executable, "-m", "fusion_cache", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
