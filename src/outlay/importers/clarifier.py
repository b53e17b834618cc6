"""The run folders of the ticket clarifier pm-agent-eval: `<case>/run-N/`, and `all.json` once the round has ended."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field

from outlay.core.plan import DEFAULT_CONFIGURATION
from outlay.core.round import Attempt, Block, Blocker, FieldScore, Outcome, Round, Verdict
from outlay.core.stop_reasons import StopReason
from outlay.core.words import count, some
from outlay.graders.registry import outcome_of
from outlay.importers import harness
from outlay.importers.harness import Count
from outlay.importers.plans import infer_plan
from outlay.importers.spend import RoundPricer

FORMAT = "the ticket clarifier's run folder"
_RUN = re.compile(r"run-(\d{1,9})(\.fixture-miss\.json)?")
_FLAGS = "ac_flags"
T = TypeVar("T")


class _SummaryRow(Struct, rename="camel"):
    case_id: str
    annotation: list[str] | None = None


class _Summary(Struct):
    k: int
    rows: list[_SummaryRow]


class _RunInfo(Struct, rename="camel"):
    model: str = ""
    prompt_version: str = ""
    filled_calls: Any = None
    started_at: datetime | None = None
    finished_at: datetime | None = None


class _Usage(Struct, rename="camel"):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0


class _Block(Struct):
    gate: str = ""
    tool: str = ""
    reason: str = ""


class _Trajectory(Struct):
    usage: _Usage = field(default_factory=_Usage)
    blocks: list[_Block] = []


class _Flag(Struct):
    ac: int | str
    type: str


class _Ticket(Struct, rename="camel"):
    goal: str | None = None
    scope_in: list[str] = []
    scope_out: list[str] = []
    ac_flags: list[_Flag] = []


class _Field(Struct, rename={"passed": "pass"}):
    field: str
    mode: str
    passed: bool | None = None
    missing: tuple[str, ...] = ()
    unexpected: tuple[str, ...] = ()


class _Score(Struct):
    fields: list[_Field]


def read(path: Path, content: bytes) -> Round | None:
    return read_folder(path.parent) if path.name == "all.json" else None


def read_folder(folder: Path) -> Round:
    summary, pricer = _load_if_present(folder / "all.json", _Summary), RoundPricer()
    expected = {row.case_id: row.annotation for row in summary.rows} if summary else {}
    attempts, infos = [], []
    for path in sorted(folder.glob("*/run-*")):
        if not (name := _RUN.fullmatch(path.name)):
            continue
        attempt = Attempt(DEFAULT_CONFIGURATION, path.parent.name, int(name[1]), Outcome.UNJUDGED)
        if path.is_dir():
            infos.append(_load_if_present(path / "model.json", _RunInfo) or _RunInfo())
            attempt = _with_spend(attempt, path, infos[-1], pricer)
            attempts.append(_with_scores(attempt, path, expected.get(attempt.case)))
        else:
            attempts.append(replace(attempt, stop_reason=StopReason.FIXTURE_MISS))
    round = Round(
        infer_plan(attempts, expected if summary else None, summary.k if summary else None),
        tuple(attempts),
        str(folder),
        "ticket clarifier",
        holds=tuple(_blockers(infos)),
        notes=tuple(_notes(infos)),
        goal_digests={
            case: harness.digest(sorted(set(flags))) for case, flags in expected.items() if flags is not None
        },
    )
    return pricer.with_price_notes(round)


def _load_if_present(path: Path, shape: type[T]) -> T | None:
    return harness.load(path, shape, FORMAT) if path.is_file() else None


def _with_spend(attempt: Attempt, folder: Path, info: _RunInfo, pricer: RoundPricer) -> Attempt:
    trajectory = _load_if_present(folder / "trajectory.json", _Trajectory) or _Trajectory()
    tokens = harness.disjoint_tokens(trajectory.usage.prompt_tokens, trajectory.usage.completion_tokens)
    started, finished = harness.known_instant(info.started_at), harness.known_instant(info.finished_at)
    return replace(
        attempt,
        spend=pricer.spend(info.model, tokens, started),
        models=(info.model,) if info.model else (),
        started_at=started,
        finished_at=finished,
        seconds=harness.seconds_between(started, finished),
        blocks=tuple(Block(block.gate, block.tool, block.reason) for block in trajectory.blocks),
    )


def _with_scores(attempt: Attempt, folder: Path, expected_flags: list[str] | None) -> Attempt:
    score = _load_if_present(folder / "score.json", _Score)
    ticket = _load_if_present(folder / "final-ticket.json", _Ticket)
    output = ticket and {
        "goal": [ticket.goal] if ticket.goal else [],
        "scope_in": ticket.scope_in,
        "scope_out": ticket.scope_out,
        _FLAGS: [f"{flag.ac}:{flag.type}" for flag in ticket.ac_flags],
    }
    scores = tuple(_field_score(each, output or {}, expected_flags) for each in (score.fields if score else ()))
    outcome = outcome_of(scores)
    stop_reason = StopReason.NO_VERDICT if outcome is Outcome.UNJUDGED else ""
    return replace(attempt, outcome=outcome, stop_reason=stop_reason, output=output, scores=scores)


def _field_score(given: _Field, output: dict[str, list[str]], expected_flags: list[str] | None) -> FieldScore:
    score = FieldScore(given.field, given.mode, given.passed, given.missing, given.unexpected)
    if given.mode != "exact_set":
        return score
    # The score lists what was wrong, but precision and recall need what was right too.
    if given.field in output:
        return replace(score, matched=max(0, len(set(output[given.field])) - len(given.unexpected)))
    if given.field == _FLAGS and expected_flags is not None:
        return replace(score, matched=max(0, len(set(expected_flags)) - len(given.missing)))
    return replace(score, mode=harness.RECORDED)


def _blockers(infos: Sequence[_RunInfo]) -> Iterator[Blocker]:
    versions = sorted({f"{each.model} {each.prompt_version}".strip() for each in infos if each.model})
    if len(versions) > 1:
        yield Blocker(Verdict.INCOMPLETE, f"The runs are not of one model and prompt: {some(versions)}.")


def _notes(infos: Sequence[_RunInfo]) -> Iterator[str]:
    if filled := sum(bool(each.filled_calls) for each in infos):
        yield f"In {count(filled, 'run')}, a stub answered look-ups that no fixture had."
