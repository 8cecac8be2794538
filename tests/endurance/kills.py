"""Runs that are sent SIGKILL at a chosen moment, which is found without touching Polyak's code."""

import json
import multiprocessing
import os
import signal
import sys
import time
from dataclasses import dataclass

import polyak
from tests.support.envs import Drift
from tests.support.forks import SECONDS, forked
from tests.support.jax_envs import JaxDrift
from tests.support.runs import is_continuous, tiny

PERIOD, STEPS = 40, 480
SETUPS = {
    "dqn": (Drift, {"prioritized": True, "n_step": 3, "epsilon_steps": STEPS}),
    "td3": (Drift, {"normalize_observations": True}),
    "monte-carlo": (JaxDrift, {}),
}


@dataclass(frozen=True)
class Moment:
    """When the kill comes.

    start, resume: before operation `count` on the folder, reads included.
    save: before change `count` to a half-written checkpoint, after that of `step`.
    clock: `count` microseconds after the checkpoint of `step`, from another process.
    """

    kind: str
    count: int
    step: int = 0


def finish(name, folder, callbacks=()):
    """Resume, or start if the folder holds no run yet."""
    env, settings = SETUPS[name]
    if (folder / "run.json").exists():
        return polyak.resume(folder, env=env, callbacks=callbacks)
    return polyak.train(
        tiny(name, num_envs=2, **settings),
        env,
        env_kwargs={"continuous": is_continuous(name)},
        steps=STEPS,
        out=folder,
        callbacks=callbacks,
        log_every=14,
        checkpoint_every=PERIOD,
        eval_every=3 * PERIOD,
        eval_episodes=2,
    )


def kill(name, folder, moment):
    """Go on with a run in another process, and see it die of SIGKILL."""
    ours, theirs = multiprocessing.Pipe()
    with forked(_victim, name, folder, moment, theirs) as child:
        theirs.close()
        if moment.kind == "clock":
            assert ours.poll(SECONDS) and ours.recv() == "now"
            time.sleep(moment.count / 1e6)
            child.kill()
        child.join(SECONDS)
        assert child.exitcode == -signal.SIGKILL, f"{moment} never came"


def is_in_mid_save(folder):
    """Whether there is a file that no manifest names, or a third checkpoint not yet deleted."""
    manifests = set(folder.glob("checkpoints/*.json"))
    named = set()
    for manifest in manifests:
        body = json.loads(manifest.read_text())
        files = [body["weights"], body["state"], *(s["file"] for s in body["segments"])]
        named |= {folder / file["path"] for file in files if file}
    strays = set(folder.glob("*/*")) - manifests - named
    return bool(strays) or sum(path.name.startswith("step-") for path in manifests) > 2


class _Trigger(polyak.Callback):
    def __init__(self, folder, moment, pipe):
        self.folder, self.moment, self.pipe = folder, moment, pipe
        self.left, self.armed = moment.count, moment.kind in ("start", "resume")

    def on_checkpoint(self, run, path):
        if run.steps == self.moment.step:
            self.armed = self.moment.kind == "save"
            self.pipe.send("now")
        elif run.steps > self.moment.step and self.moment.kind == "clock":
            signal.pause()  # however late the kill is, it comes before the run's end

    def audit(self, event, arguments):
        if not self.armed or event not in ("open", "os.rename", "os.remove", "os.truncate"):
            return
        if not str(arguments[0]).startswith(str(self.folder)):
            return
        if self.moment.kind == "save":
            reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if reads or not is_in_mid_save(self.folder):
                return
        if not self.left:
            signal.raise_signal(signal.SIGKILL)
        self.left -= 1


def _victim(name, folder, moment, pipe):
    trigger = _Trigger(folder, moment, pipe)
    sys.addaudithook(trigger.audit)
    finish(name, folder, [trigger])
