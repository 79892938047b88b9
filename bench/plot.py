"""Draws docs/start.svg from the start-up table of docs/performance.md. It needs Matplotlib."""

import matplotlib.pyplot as plt
from programs import ROOT

DEVICES = {"NVIDIA H200": 1, "PoCL on 2 cores": 3}  # their columns


def start_table() -> list[list[str]]:
    text = (ROOT / "docs" / "performance.md").read_text()
    lines = text[text.index("| Start from") :].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines]


def main() -> None:
    rows = start_table()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "start", "font.size": 10})
    figure, panels = plt.subplots(1, len(DEVICES), figsize=(8.5, 1.9), sharey=True, layout="constrained")
    for panel, (device, column) in zip(panels, DEVICES.items(), strict=True):
        times = [float(row[column]) for row in rows]
        bars = panel.barh([row[0] for row in rows], times, color=["#9aa5b1", "#9aa5b1", "#0b69a3"])
        panel.bar_label(bars, [f"{time:,.0f} ms" for time in times], padding=4)
        panel.set(title=device, xlim=(0, 1.35 * max(times)), xticks=[])
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(ROOT / "docs" / "start.svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


if __name__ == "__main__":
    main()
