"""Draws the ratios of runs, the later over the earlier: python -m benchmarks.chart FILE.svg RUN.json..."""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

AHEAD, BEHIND = "#2b7a5b", "#b5533c"


def main(target: str, *sources: str) -> None:
    rows = {row: each for source in sources for row, each in json.loads(Path(source).read_text())["rows"].items()}
    ratios = {
        row.rpartition(",")[0]: ratio
        for row, figures in rows.items()
        if (ratio := figures["better_peer_over_boxwright"]) and not row.startswith("Clients")
    }
    names, values = zip(*sorted(ratios.items(), key=lambda item: item[1]), strict=True)
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "boxwright", "font.family": "sans-serif"}
    figure, axes = pyplot.subplots(figsize=(9, 0.3 * len(names) + 1), layout="constrained")
    colours = [AHEAD if value >= 1 else BEHIND for value in values]
    axes.bar_label(
        axes.barh(names, [value - 1 for value in values], left=1, color=colours), [f" {value:.1f} " for value in values]
    )
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(1, *values) / 1.5, max(values) * 1.5)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("The better peer's median over Boxwright's, on an emulated node")
    figure.savefig(target, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
