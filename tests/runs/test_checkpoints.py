"""Checkpoints exist whole or not at all, and damage to them is found."""

import dataclasses
import os
from pathlib import Path

import numpy as np
import pytest

from polyak.core.errors import PolyakWarning, RunFolderError
from polyak.runs.checkpoints import Checkpoints, File, Manifest
from polyak.runs.files import Files
from tests.fixtures.shared import contents, editing


@pytest.fixture
def store(tmp_path):
    return Checkpoints(Files(tmp_path))


def save(store, steps, kept=()):
    """A checkpoint whose tensors hold its step, with one new segment after those `kept`."""
    tensors = {"x": np.full(3, steps)}
    segments = [*kept, store.write_segment(np.array([0]), np.array([steps]), tensors)]
    weights, state = (store.write_tensors(kind, steps, tensors) for kind in ("weights", "state"))
    manifest = Manifest(steps, 0, weights, state, segments)
    store.commit(manifest)
    return manifest


def steps_of(store, whole=True):
    return [manifest.steps for manifest in store.intact(whole=whole)]


def test_strided_scalar_and_empty_arrays_come_back_as_they_were(store):
    grid = np.arange(12, dtype=np.float32).reshape(3, 4)
    tensors = {"T": grid.T, "column": grid[:, 1], "scalar": np.int32(7), "none": np.zeros((0, 2))}
    found = store.read_tensors(store.write_tensors("weights", 1, tensors))
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(found[name], tensor, strict=True)


def test_two_checkpoints_are_kept_with_the_best_and_every_file_that_they_name(store, tmp_path):
    first = save(store, 10)
    store.save_weights("best", {"x": np.full(3, 10)}, 10, 0, score=1.0)
    (tmp_path / "checkpoints" / "notes.txt").write_text("mine")
    kept = [save(store, 20, first.segments), save(store, 30), store.find("best")]
    assert list(store.intact(whole=True)) == [kept[1], kept[0]]
    others = {
        f"checkpoints/{n}" for n in ("step-20.json", "step-30.json", "best.json", "notes.txt")
    }
    named = {file.path for manifest in kept for file in manifest.files}
    assert {path.as_posix() for path in contents(tmp_path)} == named | others


DAMAGE = {
    "cut-off": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "altered": lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\x01"),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("index", range(3), ids=["weights", "state", "replay"])
def test_a_damaged_file_is_named_and_the_older_checkpoint_used(store, tmp_path, damage, index):
    save(store, 10)
    file = save(store, 20).files[index]
    DAMAGE[damage](tmp_path / file.path)
    with pytest.warns(PolyakWarning, match=f"{file.path}.*older checkpoint of step 10"):
        assert steps_of(store) == [10]
    if index:
        assert steps_of(store, whole=False) == [20, 10]


def test_an_edited_manifest_fails_its_checksum(store, tmp_path):
    save(store, 10)
    with editing(tmp_path / "checkpoints" / "step-10.json") as manifest:
        manifest["updates"] = 5
    with pytest.raises(RunFolderError, match=r"step-10\.json is damaged: its checksum"):
        store.latest()


def test_untrained_weights_do_not_stand_in_for_damaged_ones(store, tmp_path):
    save(store, 0)
    assert store.latest().steps == 0
    DAMAGE["altered"](tmp_path / save(store, 10).weights.path)
    with pytest.raises(RunFolderError, match="cut off or altered"):
        store.latest()


def test_a_damaged_best_checkpoint_is_only_warned_of(store, tmp_path):
    store.save_weights("best", {"x": np.zeros(1)}, 10, 0)
    DAMAGE["cut-off"](tmp_path / "checkpoints" / "best.json")
    with pytest.warns(PolyakWarning, match="will replace the best checkpoint"):
        assert store.best_if_intact() is None


@pytest.mark.parametrize("files_that_fit", range(4))
def test_a_disk_that_fills_during_a_save_leaves_the_last_checkpoint(
    store, tmp_path, monkeypatch, files_that_fit
):
    save(store, 10)
    syncs = iter(range(2 * files_that_fit))  # one for the file and one for its folder

    def fsync(descriptor):
        if next(syncs, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(RunFolderError, match=r"No space left.*Earlier checkpoints are untouch"):
            save(store, 20)
    assert steps_of(store) == [10]
    save(store, 30)
    assert not any("20" in path.name.split("-") for path in contents(tmp_path))


def test_a_manifest_cannot_name_a_file_outside_the_folder(tmp_path):
    theirs = Checkpoints(Files(tmp_path)).write_tensors("weights", 1, {"x": np.zeros(1)})
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "link").symlink_to(tmp_path / theirs.path)
    for path in (f"../{theirs.path}", str(tmp_path / theirs.path), "link"):
        with pytest.raises(RunFolderError, match="leads outside the run folder"):
            Checkpoints(Files(tmp_path / "run")).read_tensors(File(path, theirs.sha256))


def test_a_manifest_too_large_to_read_back_is_refused_and_costs_no_file(store, tmp_path):
    first = save(store, 10)
    crowded = dataclasses.replace(first.segments[0], start=[10**9] * 10**6, stop=[10**9] * 10**6)
    with pytest.raises(RunFolderError, match="too large to read back"):
        save(store, 20, [crowded])
    assert list(store.intact(whole=True)) == [first]


def test_a_manifest_that_cannot_be_opened_just_now_keeps_its_files(store, tmp_path, monkeypatch):
    save(store, 10)

    def too_many_open_files(path):
        raise OSError(24, "Too many open files")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", too_many_open_files)
        save(Checkpoints(Files(tmp_path)), 20)
    assert steps_of(store) == [20, 10]


def test_the_half_written_manifest_of_a_killed_save_is_cleared_away(store, tmp_path):
    save(store, 10)
    (tmp_path / "checkpoints" / "step-15.json.partial").write_text("{")
    save(store, 20)
    assert not list(tmp_path.rglob("*.partial"))
