"""Writes the tables and the plots of the manual from benchmarks/results.json.

Each processor gets tables of its own, because figures from two machines do not compare.
"""

import re
from statistics import median

from cases import CASES, PAPERS, SEEDS, TASKS
from measure import BUILDS, HERE, read

DOCS = HERE.parent / "docs"
PAGES = (DOCS / "performance.md", DOCS / "results.md")
LIBRARIES = {
    "polyak": "Polyak",
    "sb3": "SB3",
    "sb3-contrib": "SB3-Contrib",
    "sbx": "SBX",
    "rejax": "Rejax",
    "rltools": "RLtools",
    "earlier": "Last release",
}
RUNS = {
    SEEDS[0]: "Polyak auto",
    "sb3-defaults": "SB3, defaults",
    "sb3-auto": "SB3, tuned",
    "sbx-defaults": "SBX, defaults",
    "sbx-auto": "SBX, tuned",
    "rltools": "RLtools, defaults",
}


def middle(cell, library, key):
    return median(result[key] for result in cell[library])


def spread(cell, library):
    found = [result["rate"] for result in cell[library]]
    return f"{median(found):,.0f} ({min(found):,.0f}–{max(found):,.0f})"


def speed_rows(results):
    for name, case in CASES.items():
        if cell := results.get(f"throughput/{name}"):
            rates = {
                who: middle(cell, who, "rate") for who in ("polyak", "avx2", "xla", *case.peers)
            }
            note = ", 8 copies" * bool(case.settings) + ", one core" * case.one_core
            first = min(middle(cell, who, "startup") for who in case.peers)
            yield [
                f"`{case.algorithm}`, {case.env}{note}",
                spread(cell, "polyak"),
                *(f"{rates[build]:,.0f}" for build in ("avx2", "xla")),
                "; ".join(f"{LIBRARIES[peer]} {spread(cell, peer)}" for peer in case.peers),
                "; ".join(f"{rates['polyak'] / rates[peer]:.2f}x" for peer in case.peers),
                f"{middle(cell, 'polyak', 'startup'):.1f} ({first:.1f})",
                f"{middle(cell, 'polyak', 'megabytes_beyond_replay'):,.0f}",
            ]


def update_rows(results):
    if cell := results.get("parts/update"):
        yield [
            "`crossq` 64-64, batch 64, one critic",
            *(
                f"{middle(cell, b, 'microseconds'):,.0f} µs, {middle(cell, b, 'share'):.0%} of peak"
                for b in ("polyak", "avx2")
            ),
        ]
    for size, label in (("board", "a 10×10×4 board"), ("frames", "84×84×4 frames")):
        if cell := results.get(f"parts/{size}"):
            took = {build: middle(cell, build, "microseconds") for build in BUILDS}
            pairs = (took["polyak"], took["xla"]), (took["avx2"], took["xla-avx2"])
            yield [
                f"`dqn` on {label}, batch 32",
                *(f"{own:,.0f} µs, {xla / own:.1f}x as fast as XLA" for own, xla in pairs),
            ]


def start_up_rows(results):
    if cell := results.get("parts/start-up"):
        ways = ("gymnasium", "gymnasium-after-import", "jax")
        yield [f"{middle(cell, way, 'startup'):.2f} s" for way in ways]


def figure(value):
    return f"{value:.2f}" if abs(value) < 10 else f"{value:,.0f}"


def auto_rows(results):
    for env, task in TASKS.items():
        if cells := list(filter(None, (results.get(f"returns/{env}/{s}") for s in SEEDS))):
            yield [
                env,
                str(task.seconds),
                "none" if task.target is None else f"{task.target:,}",
                "; ".join(figure(cell["return"]) for cell in cells),
                f"{round(median(cell['steps'] for cell in cells), -3):,.0f}",
            ]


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
    return {e: {who: results.get(f"returns/{e}/{who}") for who in RUNS} for e in envs}


def peer_rows(results):
    for env, cells in compared(results).items():
        ours, *theirs = cells.values()
        for label, cell in zip(list(RUNS.values())[1:], theirs, strict=True):
            if ours and cell:
                yield [env, label, figure(cell["return"]), figure(ours["return"])]


TABLES = {
    "auto": (["Task", "Seconds", "Target", "Each seed's return", "Median steps"], auto_rows),
    "peers": (["Task", "Peer", "Its return", "`auto`'s, with that seed"], peer_rows),
    "throughput": (
        ["Case", "Polyak", "AVX2", "Kernels off", "Peers", "Ratio", "Start-up", "MB"],
        speed_rows,
    ),
    "updates": (["Update", "Widest instructions", "AVX2"], update_rows),
    "starts": (["Gymnasium", "Gymnasium, after importing gymnax", "gymnax"], start_up_rows),
    "papers": (
        ["Run", "Target", "First met at", "Final policy", "Published, at 1,000,000"],
        paper_rows,
    ),
}


def tables(name, results):
    """One table for each processor that has any of its rows."""
    head, rows_of = TABLES[name]
    for processor in sorted({cell["processor"] for cell in results.values()}):
        own = {key: cell for key, cell in results.items() if cell["processor"] == processor}
        if rows := [f"| {' | '.join(row)} |\n" for row in rows_of(own)]:
            top = f"| {' | '.join(head)} |\n{'|---' * len(head)}|\n"
            yield f"**{processor}**\n\n{top}{''.join(rows)}\n"


def page(path, results):
    """The page, with its tables put between the markers that name them."""
    return re.sub(
        r"(?s)(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda found: "".join([found[1], *tables(found[2], results), found[3]]),
        path.read_text(encoding="utf-8"),
    )


if __name__ == "__main__":
    import plots

    for path in PAGES:
        path.write_text(page(path, read()), encoding="utf-8")
    plots.beside_papers({name: reproductions(read(), name) for name in PAPERS}, DOCS / "papers.svg")
    plots.beside_peers(compared(read()), RUNS, DOCS / "returns.svg")
    plots.headline(read()[f"returns/Hopper-v5/{SEEDS[0]}"], DOCS / "hopper.svg")
