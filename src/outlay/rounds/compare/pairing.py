"""Pairs two rounds' configurations and cases, and leaves out the cases that were graded differently."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from outlay.core.errors import OutlayError, quoted
from outlay.core.plan import Case, Expectation
from outlay.core.round import Round
from outlay.core.words import count, some


class SharedCases(NamedTuple):
    compared: Sequence[str]
    changed: Sequence[str]
    """Those that are left out because their goal states differ."""
    notes: list[str]
    """What a reader should know of how well the rounds match."""


def pair_configurations(a: Round, b: Round, baseline: str | None, candidate: str | None) -> list[tuple[str, str]]:
    """Pairs of a configuration of `a` and one of `b`, which may be the same round."""
    baselines = a.plan.chosen_configurations(baseline, a.source)
    candidates = b.plan.chosen_configurations(candidate, b.source)
    if a is b:
        first = baseline or next((name for name in baselines if name != candidate), baselines[0])
        if others := [name for name in candidates if name != first]:
            return [(first, name) for name in others]
        remedy = "name a second round" + (", or another --candidate" if len(a.plan.configurations) > 1 else "")
        raise OutlayError(f"there is nothing to compare {quoted(first)} with", remedy, a.source)
    if baseline is None and (shared := [name for name in candidates if name in baselines]):
        return [(name, name) for name in shared]
    if len(baselines) > 1:
        remedy = f"name one of {some(baselines)} with --baseline"
        raise OutlayError("the rounds have no configuration in common", remedy, a.source)
    return [(baselines[0], name) for name in candidates]


def shared_cases(a: Round, b: Round, pairs: Sequence[tuple[str, str]]) -> SharedCases:
    """The cases that all these configurations planned, and that were graded alike."""
    in_a, in_b = ({case.id: case for case in round.plan.cases} for round in (a, b))
    in_both = [name for name in in_a if name in in_b]
    if not in_both:
        cause = f"the rounds have no case in common: one has {some(in_a, 2)}, the other {some(in_b, 2)}"
        raise OutlayError(cause, "compare rounds of the same cases", b.source)
    lacking = {case for name, case in a.plan.left_out if any(name == x for x, _ in pairs)}
    lacking |= {case for name, case in b.plan.left_out if any(name == y for _, y in pairs)}
    shared = [name for name in in_both if name not in lacking]
    if not shared:
        remedy = "name two that ran the same cases, with --baseline and --candidate"
        raise OutlayError("the configurations have no case in common", remedy, b.source)
    notes = _left_out("not every configuration has them", [name for name in in_both if name in lacking])
    if a is b:
        return SharedCases(shared, (), notes)
    same = {name: _same_goal(a, in_a[name], b, in_b[name]) for name in shared}
    changed = [name for name in shared if same[name] is False]
    if changed == shared:
        cause = f"the goal state of {count(len(changed), 'case')} differs from {a.source}: {some(changed)}"
        remedy = "grade both rounds against the same goal states, as `outlay rescore` does for a round folder"
        raise OutlayError(f"{cause}; no other case is left to compare", remedy, b.source)
    notes += [*_left_out("their goal states changed", changed), *_mismatch_notes(in_a, in_b, same)]
    return SharedCases([name for name in shared if same[name] is not False], changed, notes)


def _left_out(why: str, cases: Sequence[str]) -> list[str]:
    return [f"Left out, as {why}: {count(len(cases), 'case')} ({some(cases)})."] if cases else []


def _same_goal(a: Round, in_a: Case, b: Round, in_b: Case) -> bool | None:
    """Whether both rounds graded a case against one goal state. None if they do not say."""
    digests = a.goal_digests.get(in_a.id), b.goal_digests.get(in_b.id)
    if a.origin == b.origin and all(digests):
        return digests[0] == digests[1]
    if all(case.goal_state or case.check or case.tools for case in (in_a, in_b)):
        return in_a == in_b or _is_graded_alike(in_a, in_b)
    return None


def _is_graded_alike(a: Case, b: Case) -> bool:
    """Whether they differ only in what cannot change a verdict: notes, ignored fields and the order of things."""
    in_a, in_b = ([_bare(each) for each in case.goal_state if each.mode != "ignore"] for case in (a, b))
    same_fields = all(each in in_b for each in in_a) and all(each in in_a for each in in_b)
    return same_fields and (a.check, a.tools, a.limits) == (b.check, b.tools, b.limits)


def _bare(expected: Expectation) -> Expectation:
    is_unordered = expected.mode in ("exact_set", "must_include", "must_not_include")
    return replace(expected, note="", argument=set(expected.argument) if is_unordered else expected.argument)


def _mismatch_notes(in_a: dict[str, Case], in_b: dict[str, Case], same: dict[str, bool | None]) -> Iterator[str]:
    for side, cases, others in (("A", in_a, in_b), ("B", in_b, in_a)):
        yield from _left_out(f"only {side} has them", [name for name in cases if name not in others])
    inputs = {name: (in_a[name].input, in_b[name].input) for name in same if same[name] is not False}
    if changed := [name for name, (x, y) in inputs.items() if x is not None and y is not None and x != y]:
        yield f"The input of {count(len(changed), 'case')} differs between the rounds: {some(changed)}."
    if unchecked := sum(each is None for each in same.values()):
        yield f"Both rounds are taken to have the same goal states: for {count(unchecked, 'case')}, they do not say."
