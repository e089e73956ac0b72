"""The race as a picture: accuracy against time, a panel for each log."""

from pathlib import Path

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure


def draw(points: pd.DataFrame, reference: str, file: Path) -> None:
    """A dotted line marks the best of the runner `reference`."""
    logs = points.groupby("log", sort=False)
    figure = Figure(figsize=(max(4 * len(logs), 8), 3.8), layout="constrained")
    for panel, (log, of_log) in zip(figure.subplots(1, len(logs), squeeze=False)[0], logs, strict=True):
        for (runner, own), marker in zip(of_log.groupby("runner", sort=False), ".^vos", strict=True):
            [line] = panel.plot(own["seconds"], own["ndcg@10"], marker=marker, markersize=5, label=runner)
            if runner == reference:
                panel.axhline(own["ndcg@10"].max(), color=line.get_color(), linestyle=":", linewidth=1)
        panel.set(title=log, xscale="log", xlabel="seconds", ylabel="ndcg@10", ylim=(0, 1.1 * of_log["ndcg@10"].max()))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(alpha=0.25)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "race"}):  # the same points give the same file
        figure.savefig(file, metadata={"Date": None})
