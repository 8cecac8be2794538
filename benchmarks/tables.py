"""Writes the tables and the plots of the manual from benchmarks/results.json."""

import re
from statistics import median

from cases import CASES, ON_GPU, PAPERS, PENDULUM, SEEDS, SIDE_BY_SIDE, TASKS, TEN_MINUTES
from measure import HERE, ONE_CORE, read

DOCS = HERE.parent / "docs"
PAGES = (DOCS / "performance.md", DOCS / "reproduction.md")
MISSING = "not measured"
LIBRARIES = {
    "polyak": "Polyak",
    "sb3": "SB3",
    "sb3-contrib": "SB3-Contrib",
    "sbx": "SBX",
    "rejax": "Rejax",
    "rltools": "RLtools",
}
RUNS = {
    "polyak-auto": "Polyak auto",
    "sb3-defaults": "SB3, defaults",
    "sb3-auto": "SB3, like auto",
    "sbx-defaults": "SBX, defaults",
    "sbx-auto": "SBX, like auto",
    "rltools": "RLtools, defaults",
}


def table(head, rows):
    rows = [
        [*row, *[MISSING] * (len(row) < len(head)), *[""] * len(head)][: len(head)] for row in rows
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def speed_rows(results, describe):
    for name, case in CASES.items():
        cell = results.get(f"throughput/{name}")
        label = f"`{case.algorithm}`, {case.env}{', one core' * case.one_core}"
        yield [label, *(describe(cell, case) if cell else [])]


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
        f"{middle(cell, 'xla', 'rate'):,.0f}",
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


def gpu_rows(results):
    labels = {name: f"`{CASES[name].algorithm}`, {CASES[name].env}" for name in ON_GPU}
    labels |= {f"seeds/{n}": f"`sac`, {PENDULUM}, `--seeds {n}`" for n in SIDE_BY_SIDE}
    for name, label in labels.items():
        cell = results.get(f"gpu/{name}", {})
        found = [f"{cell[who]:,}" if who in cell else "" for who in ("polyak", "sb3", "sbx", "cpu")]
        yield [label, *(found if cell else [])]


def figure(value):
    return f"{value:.2f}" if abs(value) < 10 else f"{value:,.0f}"


def auto_rows(results):
    for env, task in TASKS.items():
        row = [env, str(task.seconds), "held back" if task.target is None else f"{task.target:,}"]
        if cells := list(filter(None, (results.get(f"returns/{env}/{s}") for s in SEEDS))):
            found = [cell["return"] for cell in cells]
            each = [f"{figure(cell['return'])} ({cell['steps']:,})" for cell in cells]
            row += [figure(median(found)), "; ".join(each)]
        yield row


def ten_minute_rows(results):
    for name in TEN_MINUTES:
        cell = results.get(f"{ONE_CORE}/ten-minutes/{name}")
        yield [f"`{name}`", *(f"{cell[key]:,.0f}" for key in ("return", "steps") if cell)]


def reproductions(results, name):
    """The cell of each seed."""
    prefix = f"papers/{name}/"
    return {key.removeprefix(prefix): x for key, x in results.items() if key.startswith(prefix)}


def paper_rows(results):
    for name, paper in PAPERS.items():
        for seed, cell in reproductions(results, name).items():
            reached = [f"{step:,}" for step, x in cell["curve"] if x >= paper.target]
            yield [
                f"`{paper.algorithm}`{', like CleanRL' * bool(paper.config)}, seed {seed}",
                f"{paper.target:,} within {paper.steps:,}",
                reached[0] if reached else "not met",
                f"{cell['return']:,.0f} at {cell['steps']:,}",
                "; ".join(f"{who} {x:,}" for who, x in paper.published.items()),
            ]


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
            [
                "Case",
                "Polyak",
                "Kernels off",
                "Peers",
                "Over the faster peer",
                "Share of the limit",
            ],
            speed_rows(results, rates),
        ),
        "startup": table(
            ["Case", "Polyak, s", "Peers, s", "Over the quicker peer", "MB beyond replay"],
            speed_rows(results, startups),
        ),
        "gpu": table(["Case", "Polyak", "SB3", "SBX", "Polyak on the CPU"], gpu_rows(results)),
        "auto": table(
            ["Task", "Seconds", "Target", "Median", "Each seed (steps)"], auto_rows(results)
        ),
        "peers": table(["Task", *RUNS.values()], beside),
        "later": table(["Algorithm", "Return", "Steps"], ten_minute_rows(results)),
        "papers": table(
            ["Run", "Target", "First met at", "Final policy", "Published, at 1,000,000"],
            paper_rows(results),
        ),
    }


def page(path, results):
    """The page, with each table put between the markers that name it."""
    made = tables(results)
    return re.sub(
        r"(?s)(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{made[found[2]]}\n{found[3]}",
        path.read_text(encoding="utf-8"),
    )


if __name__ == "__main__":
    import plots

    for path in PAGES:
        path.write_text(page(path, read()), encoding="utf-8")
    plots.beside_peers(compared(read()), RUNS, DOCS / "returns.svg")
    plots.beside_papers({name: reproductions(read(), name) for name in PAPERS}, DOCS / "papers.svg")
    plots.headline(read()[f"returns/Hopper-v5/{SEEDS[0]}"], DOCS / "hopper.svg")
