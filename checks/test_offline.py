"""`td3-bc` recovers a half-trained policy from its episodes, without one step of its own."""

import polyak
from checks.reach import report
from tests.fixtures.shared import command

ENV, HALF_TRAINED, ROWS, UPDATES = "Hopper-v5", 1_200, 100_000, 30_000


class StopHalfWay(polyak.Callback):
    def on_evaluation(self, run, evaluation):
        if evaluation.mean >= HALF_TRAINED:
            run.stop()


def test_offline(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    source = polyak.train(
        "auto", ENV, steps=500_000, out=tmp_path / "run", eval_every=5_000, callbacks=StopHalfWay()
    )
    collected = command("collect", source.path, "--dataset=half-v0", f"--steps={ROWS}")
    learnt = polyak.train("td3-bc", "minari:half-v0", steps=UPDATES)
    theirs, ours = (polyak.evaluate(run.policy, ENV, episodes=50).mean for run in (source, learnt))
    report(
        f"{collected.out}td3-bc gets {ours:.0f}, {ours / theirs:.0%} of that policy's {theirs:.0f}"
    )
    assert ours >= 0.9 * theirs
