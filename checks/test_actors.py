"""`sac` learns from Ray actors, also when one of them is killed half-way."""

import pytest

import polyak
from checks.reach import report
from polyak.runs.folder import RunFolder
from tests.support.isolation import isolated
from tests.support.processes import Background

ENV, STEPS, ACTORS = "checks.envs:mortal_pendulum", 12_000, 2


@pytest.mark.parametrize("killed", [False, True], ids=["whole", "killed"])
def test_sac_with_actors(killed, tmp_path):
    words = ["train", "sac", ENV, f"--actors={ACTORS}", f"--steps={STEPS}", "--eval-every=0"]
    if killed:
        words += ["--env-kwargs", f"folder={tmp_path}", f"dies_at={STEPS // ACTORS // 2}"]
    with Background(isolated("-m", "polyak", *words, "--out", tmp_path)) as run:
        run.process.wait()
        run.finish()
    lines = RunFolder(tmp_path).metrics.read()
    deaths = [line["step"] for line in lines if line["actors/replaced"]]
    mean = polyak.evaluate(polyak.load(tmp_path), "Pendulum-v1", episodes=100).mean
    lag = lines[-1]["actors/policy_lag"]
    report(f"sac with {ACTORS} actors, killed by steps {deaths}: {mean:.0f}, policy lag {lag:.0f}")
    assert len(deaths) == killed
    assert mean >= -200
