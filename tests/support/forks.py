"""New processes, forked from one that has imported the dependencies but not Polyak.

That saves most of a fresh interpreter's start. The parent has never run JAX, so it has no threads.
"""

import contextlib
import multiprocessing

SECONDS = 240
"""How long to wait for a process that may have hung."""

_PRELOADED = ["beartype", "equinox", "gymnasium", "hypothesis", "jax", "optax", "pytest"]


@contextlib.contextmanager
def forked(function, *arguments):
    """A process that runs the function, and is killed if it outlasts the block."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    child = context.Process(target=function, args=arguments)
    child.start()
    try:
        yield child
    finally:
        child.kill()
        child.join()
