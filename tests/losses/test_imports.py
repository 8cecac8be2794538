import subprocess
import sys

PROGRAM = "import sys, polyak.losses; print(*sys.modules)"


def test_the_losses_import_neither_gymnasium_nor_the_rest_of_polyak():
    modules = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split()
    assert "gymnasium" not in modules
    assert {name.split(".")[1] for name in modules if name.startswith("polyak.")} == {"losses"}
