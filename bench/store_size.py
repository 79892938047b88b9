#!/usr/bin/env python3
"""How the store's costs grow from 10,000 entries to 100,000."""

import statistics
import tempfile
import timeit
from pathlib import Path

from programs import call
from report import print_table


def measure(folder: Path, entries: int) -> dict[str, float]:
    cache, shipped, merged = folder / "cache.db", folder / "shipped.db", folder / "merged.db"
    look_up = call("fusion-cache-bench", "fill", "--cache", cache, "--count", entries)["open_and_look_up_ms"]

    def milliseconds(*words: object) -> float:
        runs = timeit.repeat(lambda: call("fusion-cache", *words), lambda: merged.unlink(True), number=1, repeat=3)
        return 1e3 * statistics.median(runs)

    return {
        "open and look up": look_up,
        "inspect": milliseconds("inspect", "--cache", cache),
        "export": milliseconds("export", shipped, "--cache", cache),
        "import": milliseconds("import", shipped, "--cache", merged),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small, large = measure(Path(first), 10_000), measure(Path(second), 100_000)
    rows = ([name, f"{small[name]:.2f}", f"{large[name]:.2f}", f"{large[name] / small[name]:.1f}"] for name in small)
    print_table(["ms", "10,000 entries", "100,000", "ratio"], rows)


if __name__ == "__main__":
    main()
