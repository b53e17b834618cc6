"""Part of a suite: the cases, configurations and repeats that `outlay run` was asked for."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from outlay.core.errors import OutlayError
from outlay.core.plan import matching
from outlay.core.words import count
from outlay.runner.fingerprint import PreparedRound
from outlay.runner.history import failed_last_time


class Selection(NamedTuple):
    """A case is chosen if it matches any of `cases`, has any of `tags`, and failed. What is empty rules nothing out."""

    cases: str | Sequence[str]
    tags: str | Sequence[str]
    configurations: str | Sequence[str]
    repeats: int | None
    failed: bool

    @property
    def is_part(self) -> bool:
        has_names = any(isinstance(each, str) or each for each in (self.cases, self.tags, self.configurations))
        return has_names or self.failed or self.repeats is not None


def select(new: PreparedRound, selection: Selection) -> PreparedRound:
    plan = new.suite.plan
    ids = [case.id for case in plan.cases]
    cases = set(matching(selection.cases, ids, "case"))
    configurations = set(matching(selection.configurations, plan.configurations, "configuration"))
    if selection.tags:
        tags = set(matching(selection.tags, sorted({tag for case in plan.cases for tag in case.tags}), "tag"))
        cases &= {case.id for case in plan.cases if tags.intersection(case.tags)}
    if not cases:
        raise OutlayError("no case matches both --case and --tag", "leave one of them out", new.suite.path)
    if selection.failed:
        failed = failed_last_time(new.suite, {(name, case) for name in configurations for case in cases})
        if not failed:
            raise OutlayError("none of these cases failed when it last ran", "leave out --failed", new.suite.path)
        configurations, cases = {name for name, _ in failed}, {case for _, case in failed}
    return narrow(new, cases, configurations, plan.repeats if selection.repeats is None else selection.repeats)


def narrow(new: PreparedRound, cases: Collection[str], configurations: Collection[str], repeats: int) -> PreparedRound:
    """The round with only these planned. It keeps the whole suite's fingerprint, since it runs the same version."""
    whole = new.suite.plan
    plan = replace(
        whole,
        cases=tuple(case for case in whole.cases if case.id in cases),
        configurations=tuple(name for name in whole.configurations if name in configurations),
        repeats=repeats,
    )
    plan.check_size()
    sizes = (
        (len(plan.cases), len(whole.cases), "case"),
        (len(plan.configurations), len(whole.configurations), "configuration"),
        (repeats, whole.repeats, "repeat"),
    )
    words = [f"{chosen:,} of {count(total, noun)}" for chosen, total, noun in sizes if chosen < total]
    if repeats > whole.repeats and whole.policy and whole.policy.min_passes:  # which more runs make easier to reach
        words.append(f"{repeats:,} repeats under a policy for {whole.repeats:,}")
    frozen = structs.replace(
        new.plan,
        cases=[case for case in new.plan.cases if case["id"] in cases],
        configurations={name: new.plan.configurations[name] for name in plan.configurations},
        repeats=repeats,
        part=", ".join(words),
    )
    chosen = {name: new.suite.configurations[name] for name in plan.configurations}
    suite = replace(new.suite, plan=replace(plan, part=", ".join(words)), configurations=chosen, whole=whole)
    return new._replace(suite=suite, plan=frozen)
