"""plan.json, which says what was begun in a folder, so that only the same request resumes it."""

import json
from pathlib import Path
from typing import Any

from capsnet_support.files import write_atomically
from capsnet_support.messages import CapsNetError, flag
from capsnet_tools.files import partial_files

PLAN_FILE = "plan.json"
NOT_FLAGS = ("experiment", "protocol")


def planned_steps(folder: Path, request: dict[str, Any]) -> dict[str, int]:
    """Each network's steps, if the work has begun: they must not change with the timing."""
    if not (folder / PLAN_FILE).exists():
        if set(folder.glob("*")) - set(partial_files(folder / PLAN_FILE)):
            raise CapsNetError(f"{folder} holds other files; choose another --output")
        return {}
    try:
        plan = json.loads((folder / PLAN_FILE).read_bytes())
        changed = [name for name in request if plan["request"].get(name) != request[name]]
        steps = {label: int(count) for label, count in plan["steps"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CapsNetError(
            f"{folder / PLAN_FILE} is not an experiment's plan; choose another --output"
        ) from error
    if changed and changed[0] in NOT_FLAGS:
        raise CapsNetError(f"{folder} was begun with another {changed[0]}; choose another --output")
    if changed:
        raise CapsNetError(
            f"{folder} was begun with another {' and '.join(map(flag, changed))}; resume it as "
            f"{PLAN_FILE} there has it, or choose another --output"
        )
    return steps


def write_plan(folder: Path, plan: dict[str, Any]) -> None:
    """`plan` has the request, and the steps that it gave."""
    folder.mkdir(parents=True, exist_ok=True)
    for left_by_a_kill in partial_files(folder / PLAN_FILE):
        left_by_a_kill.unlink(missing_ok=True)
    write_atomically(folder / PLAN_FILE, json.dumps(plan, indent=1).encode())
