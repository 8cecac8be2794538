"""Commands that open ports, run in a network namespace that has nothing but loopback.

Ray asks a cloud provider's metadata address as it starts, so no test may start it anywhere else.
Run as a script inside the namespace, this file brings loopback up and becomes the command.
"""

import functools
import os
import socket
import struct
import subprocess
import sys

_SET_FLAGS, _UP_LOOPBACK_RUNNING = 0x8914, 0x49


def isolated(*arguments):
    """The words that run Python with these arguments. Without a namespace, the test skips."""
    if (unshare := _unshare()) is None:
        unavailable("no network namespace can be made (unshare -n)")
    return [*unshare, sys.executable, "-P", __file__, sys.executable, *map(str, arguments)]


def unavailable(reason):
    """The machine lacks something. That skips the test, but in CI it fails."""
    import pytest

    (pytest.fail if os.environ.get("POLYAK_TEST_MACHINE") == "required" else pytest.skip)(reason)


@functools.cache
def _unshare():
    for words in (["unshare", "-n"], ["unshare", "-rn"]):
        probe = [*words, sys.executable, "-P", __file__, "true"]
        try:
            subprocess.run(probe, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            continue
        return words
    return None


if __name__ == "__main__":
    import fcntl

    with open("/proc/self/net/dev") as table:  # noqa: PTH123
        names = {line.partition(":")[0].strip() for line in table if ":" in line}
    assert names == {"lo"}, f"this namespace has {names}"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP_LOOPBACK_RUNNING))
    os.execvp(sys.argv[1], sys.argv[1:])
