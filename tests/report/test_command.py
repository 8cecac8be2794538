"""`polyak report`: its groups, its files, and the folders that it must cope with."""

import csv
import io
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import polyak
from polyak.runs.folder import RunFolder
from tests.fixtures.shared import (
    DRIFT,
    FRAGILE,
    SCHEDULE,
    command,
    contents,
    editing,
    python,
    small_dqn,
)
from tests.report.folders import RISING, write_group, write_run


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(*folders):
    result = command("report", *folders, "--csv", "table.csv")
    assert result.status == 0, result.err
    with open("table.csv", encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file)), result


def test_runs_are_grouped_by_environment_and_by_the_settings_that_differ(tmp_path):
    write_group(tmp_path / "a", [0, 30, 120], n_step=1)
    write_group(tmp_path / "b", [1, 60, 80, 999], n_step=3)
    write_group(tmp_path / "c", [7], algorithm="td3")
    write_group(tmp_path / "d", [5], env="Arm-v0")
    rows, result = table(".")
    assert [
        [row[k] for k in ("environment", "algorithm", "settings", "seeds")] for row in rows
    ] == [
        ["Arm-v0", "sac", "", "1"],
        ["Maze-v0", "sac", "n_step=3", "4"],
        ["Maze-v0", "sac", "n_step=1", "3"],
        ["Maze-v0", "td3", "", "1"],
    ]
    assert [float(row["iqm"]) for row in rows] == [5, 70, 50, 7]
    assert [(row["low"], row["high"]) for row in rows[2:]] == [("0.0", "120.0"), ("", "")]
    assert "Too few seeds: 1 to 4 in a group" in result.out


def test_other_spaces_an_edited_environment_and_a_warm_start_are_told_apart(tmp_path):
    for name, spaces, code in [("a", 1, "x"), ("b", 1, "y"), ("c", 2, "x")]:
        with editing(write_run(tmp_path / name, env="<lambda>") / "run.json") as record:
            record["interface"], record["env"]["sha256"] = {"size": spaces}, code
    RunFolder(tmp_path / "b").checkpoints.save_weights("initial", {}, steps=0, updates=0)
    rows, result = table(".")
    found = {row["runs"]: (row["environment"], row["settings"]) for row in rows}
    assert found["a"][0] == found["b"][0] != found["c"][0]
    assert [found[name][1] for name in "abc"] == ["init_from=off", "init_from=on", ""]
    assert result.out.count("The environment's file differs") == 1


def test_ten_seeds_are_enough_and_a_folder_named_twice_counts_once(tmp_path):
    write_group(tmp_path / "a", range(1, 11))
    (row,), result = table("a", "a/seed-0", tmp_path)
    assert row["seeds"] == "10"
    assert "Too few" not in result.out


def test_groups_in_several_environments_get_one_normalised_score(tmp_path):
    for env, unit in (("Arm-v0", 1), ("Maze-v0", 1000)):
        write_group(tmp_path / env / "sac", [3 * unit, 5 * unit], env=env)
        write_group(tmp_path / env / "td3", [1 * unit, 2 * unit], env=env, algorithm="td3")
    assert command("report", ".").status == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<td>sac</td><td>0.75</td><td>0.5 to 1</td>" in page
    assert "<td>td3</td><td>0.125</td><td>0 to 0.25</td>" in page


def test_the_figures_are_written_as_svg_or_png(tmp_path):
    write_run(tmp_path / "run", env="../ALE/Pong-v5")
    for kind in ("svg", "png"):
        assert command("report", "run", "--figures", "plots", "--format", kind).status == 0
    assert "../ALE/Pong-v5" in ElementTree.parse("plots/ALE-Pong-v5.svg").getroot().itertext()
    assert Image.open(io.BytesIO((tmp_path / "plots/ALE-Pong-v5.png").read_bytes())).width == 1500


def test_a_name_stays_text_in_a_spreadsheet(tmp_path):
    write_run(tmp_path / "@run", env='=HYPERLINK("x"),\n', algorithm="+1")
    (row,), _ = table("@run")
    assert [row[k][:2] for k in ("environment", "algorithm", "runs")] == ["'=", "'+", "'@"]


def test_a_damaged_run_is_left_out_and_a_half_written_line_is_not_damage(tmp_path):
    with (write_run(tmp_path / "cut") / "metrics.jsonl").open("a") as log:
        log.write('{"step": 21000, "eval/ret')
    (write_run(tmp_path / "damaged") / "metrics.jsonl").write_text("[1]\nnonsense\n")
    (write_run(tmp_path / "new") / "metrics.jsonl").unlink()
    write_run(tmp_path / "odd", {"eval/return": [np.nan, np.inf, 1e308, 3]}, algorithm="td3")
    rows, result = table(".")
    assert [(row["runs"], float(row["iqm"])) for row in rows] == [("cut", 100), ("odd", 3)]
    assert "damaged" in result.err
    assert "new has logged nothing yet" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "it does not exist"),
        (["empty"], "there is no run.json in or below it"),
        (["run", "--out", "run/run.json"], "--out must end in .html"),
        (["run", "--out", "run/run.json/report.html"], "run.json"),
    ],
)
def test_bad_arguments_are_explained_and_nothing_is_written(tmp_path, arguments, message):
    write_run(tmp_path / "run")
    (tmp_path / "empty").mkdir()
    before, result = contents(tmp_path), command("report", *arguments)
    assert (result.status, contents(tmp_path)) == (2, before)
    assert message in result.err


def test_a_run_is_read_while_it_trains_and_after_it_has_diverged():
    class Reporter(polyak.Callback):
        def on_checkpoint(self, run, path):
            if run.steps == 100:
                self.rows, self.result = table(path)

    live = Reporter()
    polyak.train(small_dqn(), DRIFT, steps=200, out="live", callbacks=[live], **SCHEDULE)
    assert (live.rows[0]["steps"], live.rows[0]["measure"]) == ("100", "evaluation")
    assert "The budget is not spent" in live.result.out

    with pytest.raises(polyak.DivergenceError):
        huge = {"fault": "huge", "at": 60}
        polyak.train(small_dqn(), FRAGILE, env_kwargs=huge, steps=200, out="lost", log_every=25)
    assert "Learning diverged" in table("lost")[1].out


def test_it_needs_no_jax(tmp_path):
    write_run(tmp_path / "run", {"return": RISING})
    code = (
        "import sys, polyak.cli.main as m; m.main(['report', 'run']); print('jax' in sys.modules)"
    )
    assert python("-c", code, cwd=tmp_path).out.endswith("Wrote report.html.\nFalse\n")


def test_a_paper_gets_figures_of_a_columns_width_and_a_table_with_names_as_text(tmp_path):
    for env in ("Rig_50%&$x^2$-v0", "Other-v0"):
        write_group(tmp_path / env / "a", [0, 30, 120], env=env, n_step=1)
        write_group(tmp_path / env / "b", [-60], env=env, n_step=3)
    result = command("report", ".", "--figures", "out", "--format", "pdf", "--latex", "table.tex")
    assert result.status == 0, result.err
    figures = [path.read_bytes() for path in (tmp_path / "out").glob("*.pdf")]
    assert len(figures) == 3
    for pdf in figures:
        assert b"/MediaBox [ 0 0 234 " in pdf  # 3.25 inches
        assert b"/FontFile2" in pdf
    text = (tmp_path / "table.tex").read_text()
    assert r"Rig\_50\%\&\$x\textasciicircum{}2\$-v0 & " in text
    assert r"n\_step=3 & 1 & " in text
    assert r"& $-$60 & -- \\" in text
