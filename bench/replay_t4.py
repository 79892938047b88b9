#!/usr/bin/env python3
"""Has Kernel Tuner check a T4 file by its schema, and replay its trials as a search. Needs kernel_tuner.

Kernel Tuner writes T4 but replays only its own caches, so the file is first turned into one.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any


def read_t4(file: Path) -> list[Any]:
    """The results, after Kernel Tuner's own schema has accepted the file."""
    import jsonschema
    from kernel_tuner.file_utils import output_file_schema

    document = json.loads(file.read_text())
    jsonschema.validate(document, output_file_schema("results")[1])
    return list(document["results"])


def as_cache(results: list[Any]) -> dict[str, object]:
    names = list(results[0]["configuration"])
    lines = {
        ",".join(str(result["configuration"][name]) for name in names): {
            **result["configuration"],
            "time": result["measurements"][0]["value"] if result["correctness"] else "RuntimeFailedConfig",
            "times": result["times"]["runtimes"],
            "compile_time": result["times"]["compilation"],
            "benchmark_time": result["times"]["benchmark"],
            "verification_time": result["times"]["validation"],
        }
        for result in results
    }
    return {
        "device_name": results[0]["model"],
        "kernel_name": results[0]["kernel"],
        "problem_size": [1],
        "tune_params_keys": names,
        "tune_params": {name: sorted({result["configuration"][name] for result in results}) for name in names},
        "objective": "time",
        "cache": lines,
    }


def main() -> None:
    import kernel_tuner

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    results = read_t4(parser.parse_args().file)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch) / "cache.json"
        cache.write_text(json.dumps(as_cache(results)))
        replayed, summary = kernel_tuner.tune_cache(str(cache), quiet=True)
    best = {name: summary["best_config"][name] for name in [*results[0]["configuration"], "time"]}
    print(f"Kernel Tuner replayed {len(replayed)} of {len(results)} trials, and chose {best}.")


if __name__ == "__main__":
    main()
