"""The plots of the manual."""

import contextlib

import matplotlib
from cases import CHEETAH, PAPERS, TASKS
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "polyak",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextlib.contextmanager
def panels(path, count, size):
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=size, layout="constrained")
        yield figure.subplots(1, count, squeeze=False)[0]
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def beside_peers(tasks, labels, path):
    with panels(path, len(tasks), (11, 3.4)) as row:
        for axes, (env, cells) in zip(row, tasks.items(), strict=True):
            for index, (who, cell) in enumerate(cells.items()):
                if cell and cell["curve"]:
                    axes.plot(*zip(*cell["curve"], strict=True), f"C{index}", label=labels[who])
            axes.set(title=env, xlabel="seconds", xlim=(0, TASKS[env].seconds))
        row[0].set_ylabel("training return")
        lines = {line.get_label(): line for axes in row for line in axes.lines}
        shown = [lines[label] for label in labels.values() if label in lines]
        row[0].figure.legend(handles=shown, loc="outside lower center", ncols=len(shown))


def beside_papers(runs, path):
    with panels(path, len(runs), (10, 3.6)) as row:
        for axes, (name, seeds) in zip(row, runs.items(), strict=True):
            for seed, cell in seeds.items():
                axes.plot(*zip(*cell["curve"], strict=True), label=f"Polyak, seed {seed}")
            for (who, value), mark in zip(PAPERS[name].published.items(), "x+^", strict=False):
                axes.plot(1_000_000, value, f"k{mark}", label=who)
            axes.hlines(PAPERS[name].target, 0, PAPERS[name].steps, "grey", ":", label="target")
            axes.set(title=f"{name} on {CHEETAH}", xlabel="steps")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.legend(fontsize="small", loc="lower right")
        row[0].set_ylabel("evaluation return")


def headline(cell, path):
    with panels(path, 1, (7, 2.2)) as (axes,):
        axes.plot(*zip(*cell["curve"], strict=True))
        axes.set(xlabel="seconds, on one CPU core", ylabel="training return", xlim=0, ylim=0)
        axes.set_title("polyak train auto Hopper-v5 --max-seconds 300", family="monospace", size=10)
