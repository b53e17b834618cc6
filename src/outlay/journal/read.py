"""Reads a round's folder, or the folders of its shards, whether finished, running or killed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

import msgspec

from outlay.core.errors import OutlayError
from outlay.core.plan import Case, Plan
from outlay.core.round import UNKNOWN_SPEND, Attempt, Blocker, Round, Spend
from outlay.graders.cases import case_from_json, case_to_json
from outlay.journal.caveats import about_reruns, about_the_round, cost_caveats, with_unseen_models
from outlay.journal.failures import about_other_rounds, digest, failures_of_version
from outlay.journal.index import Index
from outlay.journal.outputs import MAX_BYTES_IN_MEMORY, OutputLimit
from outlay.journal.records import FORMAT, JOURNAL, PLAN, Event, FrozenPlan, PastFailure, Started
from outlay.journal.state import RoundState

TERMS = ("repeats", "max_attempts", "timeout_seconds", "recall_floor", "max_blocks", "policy", "trace", "part")
"""What the parts of one round must share, besides the fingerprint."""


class _Version(msgspec.Struct):
    outlay_round: int


def is_round(path: Path) -> bool:
    """Whether `path` is a round's folder, or the plan or journal in one."""
    folder = folder_of(path)
    return (folder / PLAN).is_file() and (folder / JOURNAL).is_file()


def folder_of(path: Path) -> Path:
    return path.parent if path.name in (PLAN, JOURNAL) and path.is_file() else path


def read_round(paths: Sequence[Path]) -> Round:
    """The round in one folder, or in several that are shards of it."""
    folders = [folder_of(path) for path in paths]
    plans = [read_plan(folder) for folder in folders]
    _check_shards(folders, plans)
    max_bytes = MAX_BYTES_IN_MEMORY // len(folders)
    states = [read_state(folder, plan, max_bytes) for folder, plan in zip(folders, plans, strict=True)]
    cases = _stored_cases(folders[0], plans[0])
    in_index = failures_of_version(Index(suite_of(folders[0], plans[0]).parent), plans[0])
    return round_of(states, cases, ", ".join(map(str, folders)), in_index)


def read_spend(folder: Path, plan: FrozenPlan) -> Round:
    """A round to project from. Its outputs stay on the disk, and other rounds' failures are not looked up."""
    return round_of([read_state(folder, plan)], _stored_cases(folder, plan), str(folder))


def _stored_cases(folder: Path, plan: FrozenPlan) -> tuple[Case, ...]:
    try:
        return cases_of(plan)
    except OutlayError as error:
        raise _damaged_plan(folder, error.problems[0].cause) from None


def read_plan(folder: Path) -> FrozenPlan:
    if not is_round(folder):
        raise OutlayError("this is not a round's folder", f"name the folder that holds {PLAN} and {JOURNAL}", folder)
    content = (folder / PLAN).read_bytes()
    try:
        if msgspec.json.decode(content, type=_Version).outlay_round > FORMAT:
            raise OutlayError("a newer Outlay wrote this round", "upgrade Outlay", folder / PLAN)
        return msgspec.json.decode(content, type=FrozenPlan)
    except ValueError as error:
        raise _damaged_plan(folder, str(error)) from None


def read_state(folder: Path, plan: FrozenPlan, max_output_bytes: int = 0) -> RoundState:
    """What the journal adds up to. Outputs past `max_output_bytes` stay on the disk."""
    state = RoundState(plan, folder)
    replay(folder, state, OutputLimit(folder / JOURNAL, max_output_bytes))
    state.cut_off()
    check_rules(folder, state)
    ids = {str(case.get("id")) for case in plan.cases}
    if stray := next((each for each in state.attempts if each.case not in ids or each.repeat > plan.repeats), None):
        raise _damaged_plan(folder, f"it lacks run {stray.repeat} of {stray.case}, which the journal has")
    return state


def read_events(folder: Path) -> Iterator[Event]:
    """The journal's lines that are whole and can be read."""
    decode = msgspec.json.Decoder(Event).decode
    with open(folder / JOURNAL, "rb") as file:
        for line in file:
            with suppress(ValueError, RecursionError):
                if line.endswith(b"\n"):
                    yield decode(line)


def digest_of_rules(plan: FrozenPlan) -> str:
    """Of all that lets a round be released with a run that did not pass."""
    known = sorted(case["id"] for case in plan.cases if case.get("known_failure"))
    tags = {case["id"]: case["tags"] for case in plan.cases if "tags" in case} if plan.policy else None
    return digest([plan.policy, known, tags]) if plan.policy or known else ""


def check_rules(folder: Path, state: RoundState) -> None:
    rules = digest_of_rules(state.plan)
    if any(opened.rules != rules for opened in state.openings):
        cause = "the policy or the known failures were changed after the round began"
        raise OutlayError(cause, "undo that; a new policy needs a new round", folder / PLAN)


def _damaged_plan(folder: Path, cause: str) -> OutlayError:
    return OutlayError(f"the plan is damaged: {cause}", "restore the folder from a copy", folder / PLAN)


def replay(folder: Path, state: RoundState, limit: OutputLimit) -> int:
    """Apply the journal's events to `state`, and return how many bytes they fill.

    A last line that a kill tore is passed over, since it was never acted on. Any other that cannot be used is damage.
    """
    decode, offset = msgspec.json.Decoder(Event).decode, 0
    with open(folder / JOURNAL, "rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n") and b"\0" not in line:  # a power cut leaves zeros, and a kill does not
                break
            try:
                event = limit.apply(decode(line), offset, len(line))
                if type(event) is Started and event.attempt > state.last_attempt + 1:
                    state.note_damage(number)
                state.apply(event)
            except (ValueError, KeyError, OverflowError, RecursionError):
                if not line.isspace():
                    state.note_damage(number)
            offset += len(line)
    return offset


def cases_of(plan: FrozenPlan, at_hand: Sequence[Case] = ()) -> tuple[Case, ...]:
    """The cases as stored, and so with no key in them. A report must show these, not the suite's.

    One that is `at_hand` and the same need not be read again.
    """
    pairs = zip(plan.cases, chain(at_hand, repeat(None)), strict=False)
    return tuple(case if case and case_to_json(case) == stored else case_from_json(stored) for stored, case in pairs)


def round_of(
    states: Sequence[RoundState], cases: tuple[Case, ...], source: str, in_index: Sequence[PastFailure] = ()
) -> Round:
    frozen = states[0].plan
    plan = Plan(
        cases,
        tuple(frozen.configurations),
        frozen.repeats,
        frozen.max_attempts,
        recall_floor=frozen.recall_floor,
        max_blocks=frozen.max_blocks,
        fingerprint=frozen.fingerprint,
        policy=frozen.policy,
        part=frozen.part or "",
    )
    attempts = with_unseen_models(states, tuple(chain.from_iterable(map(_with_lost_spend, states))))
    remarks = [*about_the_round(states), *about_other_rounds(states, plan, in_index), *about_reruns(attempts)]
    is_whole = len(states) == (frozen.shard[1] if frozen.shard else 1)
    return Round(
        plan,
        attempts,
        source,
        origin="Outlay",
        journalled=is_whole and not any(state.damaged_lines for state in states),  # or a missing run's cost is unknown
        sampled=states[0].kind == "pilot",
        elapsed_seconds=round(max(state.elapsed_seconds for state in states), 3),
        holds=tuple(dict.fromkeys(remark for remark in remarks if isinstance(remark, Blocker))),
        notes=tuple(dict.fromkeys(remark for remark in remarks if isinstance(remark, str))),
        price_book=max(state.price_book for state in states),
        cost_caveats=tuple(cost_caveats(states)),
    )


def _with_lost_spend(state: RoundState) -> list[Attempt]:
    """The attempts. Damage can hide whole attempts, so each configuration's last one then has an unknown part."""
    if not state.damaged_lines:
        return state.attempts
    attempts = list(state.attempts)
    has_judge = state.plan.judge is not None
    for name, place in {attempt.configuration: place for place, attempt in enumerate(attempts)}.items():
        last = attempts[place]
        spend = Spend.sum([last.spend, UNKNOWN_SPEND]) if state.plan.uses_model(name) else last.spend
        judge_spend = Spend.sum([last.judge_spend, UNKNOWN_SPEND]) if has_judge else last.judge_spend
        attempts[place] = replace(last, spend=spend, judge_spend=judge_spend)
    return attempts


def suite_of(folder: Path, plan: FrozenPlan) -> Path:
    return Path(os.path.normpath(folder.resolve() / plan.suite))


def _check_shards(folders: Sequence[Path], plans: Sequence[FrozenPlan]) -> None:
    first = plans[0]
    seen: dict[tuple[int, int], Path] = {}
    for folder, plan in zip(folders, plans, strict=True):
        for term in ("fingerprint", *TERMS):
            if getattr(plan, term) != getattr(first, term):
                cause = f"its {term} differs from that of {folders[0]}"
                raise OutlayError(cause, "run every shard on the same suite and the same files", folder)
        if len(plans) == 1:
            return
        if not (plan.shard and first.shard):
            whole = folders[0] if plan.shard else folder
            raise OutlayError("this is a whole round, so it overlaps the others", "judge it alone", whole)
        if plan.shard[1] != first.shard[1] or plan.shard in seen:
            other = seen.get(plan.shard, folders[0])
            cause = f"shard {plan.shard[0]}/{plan.shard[1]} overlaps {other}"
            raise OutlayError(cause, "name each shard of one round once", folder)
        seen[plan.shard] = folder
