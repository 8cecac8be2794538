"""`polyak export`."""

from collections.abc import Sequence
from pathlib import Path

from polyak.cli.stored_run import SavedPolicy, stored_run_parser
from polyak.export.checking import BATCHES, EPISODE_STEPS, largest_difference
from polyak.export.function import PolicyFunction
from polyak.export.model import outputs, to_onnx
from polyak.policy.policy import snapshot_of
from polyak.runs.drafts import drafted


def run(arguments: Sequence[str], started: float) -> int:
    """Write the file if it acts as the policy does, and say how to call it."""
    parser = stored_run_parser("export", "Write a saved policy as an ONNX model.", with_env=False)
    parser.add_argument("--onnx", metavar="FILE", required=True, help="The file to write.")
    saved = SavedPolicy(parser, arguments)
    policy, path = saved.policy, Path(saved.given["onnx"]).expanduser()
    with drafted(path) as draft:
        draft.write_bytes(to_onnx(policy))
        difference = largest_difference(policy, draft.read_bytes())

    print(f"Wrote {path} ({path.stat().st_size / 1000:,.0f} kB), from {saved}.")
    function = PolicyFunction(snapshot_of(policy))
    for role, tensors in (("input", function.inputs), ("output", outputs(function))):
        for name, (shape, dtype) in tensors.items():
            print(f"  {role:<8}{name}: {dtype}[{', '.join(map(str, ('batch', *shape)))}]")
    if (depth := saved.options.frame_stack) > 1:
        print(f"An observation is the last {depth} frames, the newest last.")
    if (times := saved.options.action_repeat) > 1:
        print(f"Take each action {times} times.")
    checked = f"for {sum(BATCHES)} observations"
    if function.state_size:
        print("Begin each episode with a state of zeros, and then pass each next_state back in.")
        checked = f"over episodes of {EPISODE_STEPS} steps"
    within = f", to within {difference:.1g}" if difference else ""
    print(f"In ONNX Runtime it gave the policy's actions {checked}{within}.")
    return 0
