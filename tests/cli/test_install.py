"""The package runs outside the checkout, installed from its wheel or from a git URL."""

import os

import pytest

from tests.fixtures.shared import ROOT, flags, python, small_dqn

pytestmark = pytest.mark.long


def succeed(*arguments, **options):
    result = python(*arguments, **options)
    assert result.status == 0, result.out + result.err
    return result


def wheel(tmp_path):
    succeed("-m", "build", "--wheel", "--outdir", tmp_path / "dist", ROOT)
    (built,) = (tmp_path / "dist").glob("polyak-*.whl")
    return built


def git_url(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_command_trains_and_evaluates(source, tmp_path):
    site = tmp_path / "site"
    succeed("-m", "pip", "install", "--no-deps", "--target", site, source(tmp_path))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = succeed("-c", "import polyak; print(polyak.__file__)", **outside).out
    assert where.startswith(str(site))
    assert (site / "polyak" / "py.typed").exists()

    script = site / "bin" / "polyak"
    words = flags(small_dqn(), steps=50)
    evaluate, _ = succeed(script, "train", "dqn", "CartPole-v1", *words, **outside).next_commands
    assert succeed(script, *evaluate, **outside).out.startswith("Mean return")
