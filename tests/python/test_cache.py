"""Warming and shipping, models, hand-written kernels, and what a long call does to its program."""

import ast
import os
import pickle
import re
import signal
import threading
import time
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from conftest import PROJECT, assert_same, python, tool

import fusion_cache as fc

MODEL = """<ir_version: 10, opset_import: ["": 18]> g (float[batch, 4] x) => (float[batch, 2] y)
    <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, -80}> { z = MatMul(x, w) y = Relu(z) }"""
PROGRAM = """
import numpy as np, fusion_cache as fc
cache = fc.Cache({})

@fc.fuse(cache=cache)
def f(x, b):
    return np.tanh(x + b).sum(axis=-1)

x = np.ones((3, 4), "f4")
assert np.allclose(f(x, x[0]), 4 * np.tanh(2))
assert fc.OnnxModel(cache, "model.onnx").run({{"x": x}})["y"].tolist() == [[16, 0]] * 3
print(cache.stats().compiles)
"""
AXPY = """kernel void axpy(global const float* x, global float* y, float a, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i] + MISTAKE;
}"""


def axpy(mistakes):
    builder = fc.KernelBuilder("axpy", AXPY).parameter("GROUP", [8, 32]).parameter("MISTAKE", mistakes)
    builder.input("x", "f4", ["N"]).in_out("y", np.float32, ["N"]).scalar("a", "f4", 2).size("i4", "N")
    return builder.geometry(["ceil(N / GROUP) * GROUP"], ["GROUP"])


def test_a_second_process_and_a_shipped_cache_compile_nothing():
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    assert int(python(PROGRAM.format('"c.db"')).stdout) > 0
    fc.Cache("c.db").export("-kernels.db")
    for options in '"c.db"', 'path="new.db", shipped=["-kernels.db"], on_miss="fail"':
        second = python(PROGRAM.format(options), POCL_DEBUG="general,llvm")
        assert second.stdout == "0\n" and "building from sources" not in second.stderr


def test_a_model_is_warmed_and_keeps_its_outputs_on_the_device():
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    fc.OnnxModel(fc.Cache("c.db"), "model.onnx").warm(0, batch=[5])
    cache = fc.Cache("c.db", on_miss="fail")
    model = fc.OnnxModel(cache, Path("model.onnx"))
    assert [(port.name, port.shape) for port in model.inputs] == [("x", ["batch", "4"])]
    assert model.run({"x": cache.array(np.ones((5, 4), "f4"))})["y"].numpy().tolist() == [[16, 0]] * 5
    with pytest.raises(fc.BadInputError, match=r"takes the inputs \['x'\]"):
        model.run({"ids": np.ones(1)})
    with pytest.raises(fc.MissError, match="is not in the cache"):
        model.run({"x": np.ones((500, 4), "f4")})


def test_a_warm_shows_its_progress_and_lets_other_threads_run():
    lines, ticks, done = [], [], threading.Event()
    cache = fc.Cache("c.db", progress=lines.append)

    def tick():
        while not done.wait(0.01):
            ticks.append(len(lines))

    thread = threading.Thread(target=tick)
    thread.start()
    fc.fuse(np.exp, cache=cache).trace(np.ones(5000, "f4")).warm(1)
    done.set()
    thread.join()
    assert lines[0].startswith("tuning, ") and lines[-2].startswith("stored 2 of 2") and lines[-1] is None
    assert cache.stats().trials > 0 and any(0 < count < len(lines) for count in ticks)
    assert cache.find("exp").id in tool("inspect", "exp", "--cache", "c.db")


@pytest.mark.parametrize("on_miss", ["compile", "tune"])
def test_ctrl_c_ends_a_search_and_leaves_the_cache_usable(on_miss):
    cache = fc.Cache("c.db", on_miss=on_miss, tune_budget=3600, progress=lambda line: line and interrupt())
    interrupts = iter([True])

    def interrupt():
        if next(interrupts, False):
            os.kill(os.getpid(), signal.SIGINT)

    x = np.ones((256, 256), "f4")
    product = fc.fuse(lambda x: x @ x, cache=cache)
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        product(x) if on_miss == "tune" else product.trace(x).warm(3600)
    assert time.monotonic() - started < 120
    assert not "".join(path.read_text() for path in Path("/proc/self/task").glob("*/children"))
    product.trace(x).warm(0)
    assert_same(product(x), x @ x)


def test_a_hand_written_kernel_is_tuned_against_a_python_reference():
    def reference(x, y):
        y += 2 * x

    cache, kernel = fc.Cache("c.db", progress=False), axpy([1, 0]).reference(reference).finish()
    cache.warm(kernel, 20, N=1000)
    x, y = np.arange(1000, dtype="f4"), np.ones(1000, "f4")
    cache.launch(kernel, [x], [y], a=3)
    assert_same(y, 3 * x + 1)
    with pytest.raises(fc.BadInputError, match="pass its outputs to `launch`"):
        cache.run(kernel, x)
    with pytest.raises(fc.Error, match="ZeroDivisionError"):
        fc.Cache("d.db").warm(axpy([0]).reference(lambda x, y: 1 / 0).finish(), 1, N=1000)


def test_files_and_pickles_give_the_same_fusions():
    fusion = fc.load_fusion(PROJECT / "examples/model.fuse", "bias_gelu")
    assert pickle.loads(pickle.dumps(fusion)).id == fusion.id in tool("id", PROJECT / "examples/model.fuse")
    assert "kernel" in fc.load_fusions(PROJECT / "examples/blur/blur.json")[0].text


def test_each_kind_of_failure_has_its_exception():
    with pytest.raises(fc.BadInputError, match="<text>:1:26: there is no function 'tahn'"):
        fc.parse_fusions("def f(x: f32[N]): return tahn(x)")
    with pytest.raises(fc.BadInputError, match="on_miss must be one of"):
        fc.Cache(on_miss="tuned")
    with pytest.raises(fc.StorageError, match="only in memory"):
        fc.Cache("").export("kernels.db")
    with pytest.raises(fc.MissError):
        fc.Cache("").find("absent")
    with pytest.raises(fc.DeviceError):
        fc.Cache("").launch(
            fc.KernelBuilder("k", "kernel void k(global int* y) { ? }").output("y", "i4", [1]).geometry([1]).finish(),
            [],
            [np.ones(1, "i4")],
        )


def test_a_damaged_cache_costs_a_warning():
    Path("shipped.db").write_bytes(b"not a cache" * 100)
    with pytest.warns(fc.CacheWarning, match="shipped.db") as caught:
        assert fc.fuse(np.negative, cache=fc.Cache("", shipped="shipped.db"))(np.float32(2)) == -2
    assert caught[0].filename == __file__


def test_a_forked_child_gets_an_error_and_leaves_its_parent_alone():
    script = """
import os, sys, numpy as np, fusion_cache as fc
f, x = fc.fuse(np.negative), np.ones(3, "f4")
f(x)
if os.fork() == 0:
    try:
        f(x)
    except fc.BadInputError as error:
        print(error)
    sys.exit()
print(os.wait()[1], f(x))
"""
    assert re.fullmatch(r"this cache was opened before a fork.*\n0 \[-1. -1. -1.\]\n", python(script).stdout)


def test_the_manuals_examples_run():
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    blocks = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/python.md").read_text(), re.DOTALL)
    assert python("\n".join([*blocks, "print(outputs['y'][0], value > 0)"])).stdout == "[16.  0.] True\n"


def test_the_manual_lists_each_function_of_the_library():
    page = (PROJECT / "docs/spellings.md").read_text()
    sources = "".join(file.read_text() for file in (PROJECT / "src/frontend/library").glob("*.fuse"))
    names = re.findall(r"^def (?:python_|special_|math_|linalg_)?([a-z]\w*?)(?:_method)?\(", sources, re.MULTILINE)
    assert len(names) > 200 and not [name for name in names if not re.search(rf"[`.]{name}`", page)]
    assert fc.parse_fusions(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])[0].name == "block"


def test_the_stubs_name_what_the_module_has():
    def names(body):
        return {
            getattr(node, "name", None) or node.target.id
            for node in body
            if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.AnnAssign)
        }

    def public(items):
        return {name for name in items if not name.startswith("__")}

    stubs = ast.parse(Path(fc.__file__).with_name("_core.pyi").read_text()).body
    assert public(names(stubs)) == public(vars(fc._core))
    for node in stubs:
        if isinstance(node, ast.ClassDef):
            assert public(names(node.body)) == public(vars(getattr(fc._core, node.name)))
