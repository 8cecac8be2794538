"""The HTML page. It has no script, and its policy forbids the browser to fetch anything."""

import html
from collections.abc import Iterable, Iterator, Mapping, Sequence

from polyak.report import figures, table
from polyak.report.findings import findings, number
from polyak.report.groups import Group, Task
from polyak.report.statistics import COVERAGE, RESAMPLES, Estimate

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,"><title>Polyak report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ddd }
figure { margin: 1rem 0 } svg { width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #eee; text-align: right }
th + th, td + td { white-space: nowrap } th:first-child, td:first-child { text-align: left }
.caution { background: #fff7e0; border-left: 3px solid #e69f00; padding: .3rem .7rem }
.finding { border-left: 3px solid #d55e00; padding: 0 .7rem; margin: .8rem 0 }
small { color: #666 } summary { cursor: pointer } nav a { margin-right: 1rem }
</style>
"""
_METHOD = (
    "A return is the interquartile mean over seeds of each run's last one. Intervals and bands "
    f"cover {COVERAGE:.0%} of {RESAMPLES:,} bootstrap resamples of the seeds (Agarwal et al. "
    "2021). A curve is faint where only some of its runs reach. Q and the discounted return are "
    "those of each evaluation episode's first step; without evaluation, Q is that of the batches. "
    "What lies past a time limit is left out of both."
)


class Markup(str):
    """HTML. Any other text is escaped when it goes into an element."""


def element(name: str, *children: str, **attributes: str) -> Markup:
    """An element. An attribute's name may end in an underscore, as `class_` must."""
    written = "".join(f' {key.rstrip("_")}="{html.escape(x)}"' for key, x in attributes.items())
    inside = "".join(x if isinstance(x, Markup) else html.escape(x) for x in children)
    return Markup(f"<{name}{written}>{inside}</{name}>")


def page(
    charts: Mapping[Task, bytes],
    overall: tuple[list[str], Mapping[str, Estimate], bytes] | None,
    left_out: list[str],
) -> str:
    """From each task with its SVG, the comparison over environments if any, and any problems."""
    count = sum(len(group.runs) for task in charts for group in task.groups)
    links = [element("a", task.env, href=f"#task-{i}") for i, task in enumerate(charts)]
    parts = [
        element("h1", f"Polyak report: {count:,} run{'s' * (count > 1)}"),
        element("nav", *(word for link in links for word in (link, " ") if links[1:])),
        *(_caution(f"Left out: {problem}") for problem in left_out),
        *(_overall(*overall) if overall else ()),
    ]
    for index, (task, svg) in enumerate(charts.items()):
        parts.append(element("section", *_task(task, svg), id=f"task-{index}"))
    return _HEAD + element("body", *parts, element("p", element("small", _METHOD))) + "</html>\n"


def _overall(envs: list[str], estimates: Mapping[str, Estimate], svg: bytes) -> Iterator[Markup]:
    yield element("h2", f"Over {len(envs)} environments")
    yield element(
        "p",
        f"In each of {', '.join(envs)}, the worst run scores 0 and the best 1. Seeds are resampled "
        "within each environment.",
    )
    yield _figure(svg)
    rows = [[label, number(x.iqm), _interval(x.low, x.high)] for label, x in estimates.items()]
    yield _table(["Group", "Score", "Interval"], rows)


def _task(task: Task, svg: bytes) -> Iterator[Markup]:
    yield element("h2", task.env)
    yield from map(_caution, task.cautions())
    head = ["Group", "Seeds", "Return", "Interval", "From", "Steps", "Seconds"]
    yield _table(head, (_group_row(task, group) for group in task.groups))
    if len(task.groups) > len(figures.COLOURS):
        yield element("p", f"The charts show the best {len(figures.COLOURS)} groups.")
    yield _figure(svg)
    yield element("h3", "Findings")
    yield from list(_findings(task)) or [element("p", "No sign of trouble was found.")]
    rows = [
        [run.name, run.seed, run.status, f"{run.steps:,}"]
        + ([number(x) for x in run.values(group.measure)[-1:]] or ["–"])
        for group in task.groups
        for run in group.runs
    ]
    runs = _table(["Folder", "Seed", "State", "Steps", "Return"], rows)
    yield element(
        "details", element("summary", "Runs"), runs, **({} if rows[20:] else {"open": ""})
    )


def _group_row(task: Task, group: Group) -> list[str]:
    found = table.row(task, group)
    return [
        group.label,
        str(found["seeds"]),
        "–" if found["iqm"] is None else number(found["iqm"]),
        "–" if found["low"] is None else _interval(found["low"], found["high"]),
        found["measure"],
        f"{found['steps']:,}",
        number(found["seconds"]),
    ]


def _findings(task: Task) -> Iterator[Markup]:
    runs = [run for group in task.groups for run in group.runs]
    for title, advice, evidence in findings(runs):
        share = f" in {len(evidence)} of {len(runs)} runs" if runs[1:] else ""
        items = [element("li", f"{name}: {seen}") for name, seen in evidence.items()]
        listed = element("small", element("ul", *items))
        listed = element("details", element("summary", "Which"), listed) if items[5:] else listed
        yield element("div", element("b", title + share + ". "), advice, listed, class_="finding")


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    lines = [[element("th", x) for x in head], *([element("td", x) for x in row] for row in rows)]
    return element("table", *(element("tr", *cells) for cells in lines))


def _figure(svg: bytes) -> Markup:
    """Matplotlib has escaped the text inside."""
    return element("figure", Markup(svg[svg.index(b"<svg") :].decode()))


def _caution(text: str) -> Markup:
    return element("p", text, class_="caution")


def _interval(low: float, high: float) -> str:
    return f"{number(low)} to {number(high)}"
