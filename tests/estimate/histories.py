"""Writes history files."""

import json
from pathlib import Path

HISTORY = Path(".aria/estimator/variance.jsonl")


def original(spec, level, work, **more):
    return {"cycle_id": f"{spec}-0", "spec": spec, "spec_level": level, "work_metric": work, **more}


def corrected(spec, level, work, dollars="1", unknown=0, **more):
    return original(spec, level, work, format=1, cost={"known": dollars, "unknown": unknown}, **more)


def specs(level, *works, make=corrected):
    return [make(f"level{level}-{number}", level, work) for number, work in enumerate(works)]


def write_history(*records, root="."):
    """A string is written as it is."""
    path = root / HISTORY
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in records)
    path.write_bytes("".join(line + "\n" for line in lines).encode())
