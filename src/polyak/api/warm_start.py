"""Starting a run from another run's weights."""

from collections.abc import Mapping

import numpy as np

from polyak.core import tensors
from polyak.core.errors import RunFolderError, SettingsError
from polyak.training.pipeline import Weights


def transplant(fresh: Weights, donor: Mapping[str, np.ndarray]) -> Weights:
    """`fresh` with every network, target and statistic that the donor has too.

    Optimisers start anew. A network that only one side has, such as a temperature, is left alone,
    so related algorithms can start from each other. One that both have must match in full.
    """
    own = tensors.named(fresh)
    for kind in ("observations", "rewards"):
        if (f"{kind}/mean" in own) != (f"{kind}/mean" in donor):
            raise SettingsError(f"normalize_{kind} must be as it was in the run to start from.")
    shared = _networks(own) & _networks(donor)
    if not shared:
        raise SettingsError("The run to start from has none of this algorithm's networks.")
    for name in own.keys() ^ donor.keys():
        if "/online" in name and _group(name) in shared:
            raise _unfit(f"only one of them has {name}")
    for name in own:
        # A target or an average that the donor lacks begins as a copy of its online network.
        online = name.replace("/target", "/online", 1).replace("/average", "/online", 1)
        if "/optimizer" not in name:
            own[name] = donor.get(name, donor.get(online, own[name]))
    try:
        return tensors.filled(fresh, own)
    except RunFolderError as error:
        raise _unfit(str(error).partition(": ")[2].rstrip(".")) from None


def _unfit(reason: str) -> SettingsError:
    return SettingsError(
        f"The run to start from has other networks than this one: {reason}. Give this run the "
        "same hidden sizes and other network settings."
    )


def _group(name: str) -> str:
    return name.partition("/online")[0]


def _networks(named: Mapping[str, np.ndarray]) -> set[str]:
    """What each trained thing is called. In a state of the user's own, every tensor is one."""
    return {_group(name) for name in named if "/online" in name} or set(named)
