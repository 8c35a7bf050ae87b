"""Usage: check_plan.py AFFINITY SNAPSHOT PLAN BUDGETS

Checks that the command still gives the kept plan. It may add keys and kinds of finding, and reword its prose.
BUDGETS has those that a later release has corrected, in bytes, by rank and device.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

PROSE = {"message", "fix", "verdict"}


def differences(kept: object, given: object, place: str) -> Iterator[str]:
    if type(kept) is not type(given):
        yield f"{place}: was {kept!r}, is {given!r}"
    elif isinstance(kept, dict) and isinstance(given, dict):
        for key, value in kept.items():
            if key not in PROSE or not isinstance(given.get(key), str):
                yield from differences(value, given.get(key), f"{place}.{key}")
    elif isinstance(kept, list) and isinstance(given, list) and len(kept) == len(given):
        for index, pair in enumerate(zip(kept, given)):
            yield from differences(*pair, f"{place}[{index}]")
    elif kept != given:
        yield f"{place}: was {kept!r}, is {given!r}"


def main(command: str, snapshot: str, plan: str, budgets: str) -> int:
    kept = json.loads(Path(plan).read_text(encoding="utf-8"))
    given = json.loads(subprocess.run([command, "plan", "--json", snapshot], check=True, stdout=subprocess.PIPE).stdout)
    for rank, sizes in json.loads(Path(budgets).read_text(encoding="utf-8")).items():
        for device, size in zip(kept["ranks"][int(rank)]["devices"], sizes, strict=True):
            device["budget_bytes"] = size
    codes = {finding["code"] for finding in kept["findings"]}
    for whole in (kept, given):
        known = [finding for finding in whole["findings"] if finding["code"] in codes]
        whole["findings"] = sorted(known, key=lambda finding: finding["code"])
    found = list(differences(kept, given, "plan"))
    print("\n".join(found) or "the plan is as it was")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
