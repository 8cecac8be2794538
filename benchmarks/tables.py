"""Writes the tables and the plot of docs/performance.md from benchmarks/results.json."""

import re
from statistics import median

from cases import CASES, SEEDS, TASKS
from measure import HERE, ONE_CORE, read

PAGE = HERE.parent / "docs" / "performance.md"
PLOT = PAGE.with_name("returns.svg")
MISSING = "not measured"
LIBRARIES = {"polyak": "Polyak", "sb3": "SB3", "sbx": "SBX", "rejax": "Rejax"}
RUNS = {
    "polyak-auto": "Polyak auto",
    "sb3-defaults": "SB3, defaults",
    "sb3-auto": "SB3, like auto",
    "sbx-defaults": "SBX, defaults",
    "sbx-auto": "SBX, like auto",
}


def table(head, rows):
    rows = [
        [*row, *[MISSING] * (len(row) < len(head)), *[""] * len(head)][: len(head)] for row in rows
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def speed_rows(results, describe):
    for name, case in CASES.items():
        cell = results.get(f"throughput/{name}")
        yield [f"`{case.algorithm}`, {case.env}", *(describe(cell, case) if cell else [])]


def middle(cell, library, key):
    return median(result[key] for result in cell[library])


def rates(cell, case):
    def spread(library):
        found = [result["rate"] for result in cell[library]]
        return f"{median(found):,.0f} ({min(found):,.0f}–{max(found):,.0f})"

    rate, flops = middle(cell, "polyak", "rate"), cell["polyak"][0]["update_flops"]
    updates = rate * cell["polyak"][0]["updates_per_step"]
    limit = cell["machine"]["flops"]
    return [
        spread("polyak"),
        "; ".join(f"{LIBRARIES[peer]} {spread(peer)}" for peer in case.peers),
        f"{rate / max(middle(cell, peer, 'rate') for peer in case.peers):.2f}x",
        f"{flops * updates / limit:.0%} of {limit / 1e9:,.0f} GFLOP/s" if flops else "",
    ]


def startups(cell, case):
    own, *theirs = (middle(cell, library, "startup") for library in ("polyak", *case.peers))
    return [
        f"{own:.1f}",
        "; ".join(f"{LIBRARIES[p]} {x:.1f}" for p, x in zip(case.peers, theirs, strict=True)),
        f"{own / min(theirs):.2f}",
        f"{middle(cell, 'polyak', 'megabytes_beyond_replay'):,.0f}",
    ]


def auto_rows(results):
    for env, task in TASKS.items():
        row = [env, str(task.seconds), "held back" if task.target is None else f"{task.target:,}"]
        if cells := list(filter(None, (results.get(f"returns/{env}/{s}") for s in SEEDS))):
            found = [cell["return"] for cell in cells]
            row += [f"{median(found):,.0f}", ", ".join(f"{x:,.0f}" for x in found)]
            row.append(f"{median(cell['steps'] for cell in cells):,.0f}")
        yield row


def compared(results):
    """For each task that the peers run, each one's cell or None."""
    envs = [env for env, task in TASKS.items() if task.with_peers]
    return {e: {who: results.get(f"{ONE_CORE}/{e}/{who}") for who in RUNS} for e in envs}


def tables(results):
    def outcome(cell):
        return f"{cell['return']:,.0f} ({cell['steps']:,})" if cell else MISSING

    beside = [[env, *map(outcome, cells.values())] for env, cells in compared(results).items()]
    return {
        "throughput": table(
            ["Case", "Polyak", "Peers", "Over the faster peer", "Share of the limit"],
            speed_rows(results, rates),
        ),
        "startup": table(
            ["Case", "Polyak, s", "Peers, s", "Over the quicker peer", "MB beyond replay"],
            speed_rows(results, startups),
        ),
        "auto": table(
            ["Task", "Seconds", "Target", "Median", "Seeds", "Steps"], auto_rows(results)
        ),
        "peers": table(["Task", *RUNS.values()], beside),
    }


def page(results):
    """The page, with each table put between the markers that name it."""
    made = tables(results)
    return re.sub(
        r"(?s)(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{made[found[2]]}\n{found[3]}",
        PAGE.read_text(encoding="utf-8"),
    )


def plot(results):
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "polyak"})
    figure, tasks = Figure(figsize=(11, 3.4), layout="constrained"), compared(results)
    for axes, (env, cells) in zip(figure.subplots(1, len(tasks)), tasks.items(), strict=True):
        for index, (who, cell) in enumerate(cells.items()):
            if cell and cell["curve"]:
                axes.plot(*zip(*cell["curve"], strict=True), f"C{index}", label=RUNS[who])
        axes.set(title=env, xlabel="seconds", xlim=(0, TASKS[env].seconds))
    figure.axes[0].set_ylabel("training return")
    figure.axes[0].legend(fontsize="small")
    figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    PAGE.write_text(page(read()), encoding="utf-8")
    plot(read())
