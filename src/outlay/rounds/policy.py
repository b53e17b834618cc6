"""A configuration's runs against the policy: what stops its release, what was let through, and what does not gate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from typing import Any

from outlay.core.errors import OutlayError, quoted
from outlay.core.money import plain
from outlay.core.plan import Plan, Policy
from outlay.core.policy import Allowance, allowance, check_policy, is_critical, passes_needed
from outlay.core.round import Blocker, Verdict
from outlay.core.words import choose_from, count, some
from outlay.rounds.grid import CaseResult


@dataclass(frozen=True, slots=True)
class PolicyChoice:
    """Rules that a caller gives in place of a suite's own."""

    min_pass_rate: float | None = None
    min_passes: int | None = None
    critical: str | Sequence[str] = ()
    known_failures: Mapping[str, str] | None = None
    """By case, the reason."""

    def applied_to(self, plan: Plan) -> Plan:
        """The plan with each rule that was given in place of its own."""
        marked = self.known_failures or {}
        ids = dict.fromkeys(case.id for case in plan.cases) if marked else {}
        for name, reason in marked.items():
            if name not in ids:
                raise OutlayError(f"no case {quoted(name)}", choose_from(name, ids))
            if not reason.strip():
                raise OutlayError(f"the known failure {quoted(name)} has no reason", "say why it is expected to fail")
        cases = tuple(
            replace(each, known_failure=marked[each.id]) if each.id in marked else each for each in plan.cases
        )
        tags = (self.critical,) if isinstance(self.critical, str) else tuple(self.critical)
        rules = {"min_pass_rate": self.min_pass_rate, "min_passes": self.min_passes, "critical": tags or None}
        given: dict[str, Any] = {name: rule for name, rule in rules.items() if rule is not None}
        policy = replace(plan.policy or Policy(), **given) if given else plan.policy
        if policy and (given or marked):
            check_policy(policy, cases, plan.repeats)
        return replace(plan, cases=cases, policy=policy)


@dataclass(frozen=True, slots=True)
class PolicyResult:
    """How one configuration's runs stand against the policy, or against the default that all must pass."""

    rules: Policy | None
    repeats: int
    chosen_afterwards: bool
    """Whether the rules and known failures were given with the results at hand, and not frozen before them."""
    gated_runs: int
    passed_runs: int
    """Of those that gate."""
    blockers: tuple[Blocker, ...]
    let_through: tuple[CaseResult, ...]
    """The gated cases with runs that did not pass, if the policy is met."""
    known_failures: tuple[CaseResult, ...]

    @property
    def statement(self) -> str:
        """The policy in a sentence. Empty for the default."""
        if self.rules is None:
            return ""
        return f"Policy{', chosen afterwards' * self.chosen_afterwards}: {in_words(self.rules, self.repeats)}."

    def remarks(self) -> Iterator[str]:
        """What was let through, and what did not gate."""
        if self.let_through:
            missed = f"{self.gated_runs - self.passed_runs:,} of {count(self.gated_runs, 'run')}"
            yield f"The policy let through {missed} that did not pass: {_with_passes(self.let_through)}."
        elif self.rules and not self.blockers:
            yield f"The policy let nothing through: {self.passed_runs:,} of {count(self.gated_runs, 'run')} passed."
        if self.known_failures:
            each = [f"{_with_passes([row])}: {row.case.known_failure.rstrip('.')}" for row in self.known_failures]
            more = f"; and {len(each) - 5:,} more" if len(each) > 5 else ""
            marked = ", marked afterwards" * self.chosen_afterwards
            yield f"Not gated, as {count(len(each), 'known failure')}{marked}: {'; '.join(each[:5])}{more}."
        if mended := [row.case.id for row in self.known_failures if row.passed == self.repeats]:
            yield f"Passed every run, so `known_failure` can go: {some(mended)}."

    def excuses(self) -> dict[str, str]:
        """By case, why its runs that did not pass are no obstacle to a release."""
        known = {row.case.id: f"Known failure: {row.case.known_failure}" for row in self.known_failures}
        return known | {row.case.id: "Let through by the policy" for row in self.let_through}

    def to_json(self) -> dict[str, Any] | None:
        if self.rules is None and not self.known_failures:
            return None
        return {
            **asdict(self.rules or Policy(1.0, self.repeats)),
            "min_passes": passes_needed(self.rules, self.repeats) if self.rules else self.repeats,
            "chosen_afterwards": self.chosen_afterwards,
            "met": not self.blockers,
            "gated_runs": self.gated_runs,
            "passed_runs": self.passed_runs,
            "let_through": [{"case": row.case.id, "passed": row.passed} for row in self.let_through],
            "known_failures": [
                {"case": row.case.id, "passed": row.passed, "reason": row.case.known_failure}
                for row in self.known_failures
            ],
        }


def in_words(policy: Policy, repeats: int) -> str:
    """`at least 98% of runs pass, each case passes at least 3 of its 5 runs`."""
    needed = passes_needed(policy, repeats)
    rules = [f"at least {_percent(policy.min_pass_rate)} of runs pass"] if policy.min_pass_rate else []
    if needed < repeats:
        rules.append(f"each case passes at least {needed:,} of its {repeats:,} runs")
    else:
        rules.append("each case passes " + (f"all {repeats:,} of its runs" if repeats > 1 else "its one run"))
    if policy.critical:
        rules.append(f"a case tagged {' or '.join(policy.critical)} passes every run")
    return ", ".join(rules[:-1]) + ", and " * (len(rules) > 1) + rules[-1]


def judge_policy(plan: Plan, rows: Sequence[CaseResult], chosen_afterwards: bool) -> PolicyResult:
    gated = [row for row in rows if not row.case.known_failure]
    short = sorted((row for row in gated if row.passed < plan.repeats), key=lambda row: row.passed)
    if not gated:
        blockers = [Blocker(Verdict.INCOMPLETE, "Every case is a known failure, so nothing shows that it works.")]
    elif plan.policy is None:
        blockers = [*_any_failed(short), *_any_unjudged([row.unjudged for row in short])]
    else:
        allowed = allowance(plan.policy, [row.case for row in gated], plan.repeats)
        blockers = list(_policy_blockers(plan.policy, plan.repeats, allowed, short))
    return PolicyResult(
        rules=plan.policy,
        repeats=plan.repeats,
        chosen_afterwards=chosen_afterwards,
        gated_runs=len(gated) * plan.repeats,
        passed_runs=sum(row.passed for row in gated),
        blockers=tuple(blockers),
        let_through=() if blockers else tuple(short),
        known_failures=tuple(row for row in rows if row.case.known_failure),
    )


def _any_failed(rows: Sequence[CaseResult]) -> Iterator[Blocker]:
    if failed := [row.failed for row in rows if row.failed]:
        yield Blocker(Verdict.FAILED, f"{count(sum(failed), 'run')} failed, in {count(len(failed), 'case')}.")


def _any_unjudged(by_case: Sequence[int]) -> Iterator[Blocker]:
    if any(by_case):
        lacking = f"{count(sum(by_case), 'run')} in {count(sum(map(bool, by_case)), 'case')}"
        yield Blocker(Verdict.INCOMPLETE, f"No verdict for {lacking}: missing or unjudged, which is not failed.")


def _policy_blockers(policy: Policy, repeats: int, allowed: Allowance, rows: Sequence[CaseResult]) -> Iterator[Blocker]:
    """A crash uses up the allowance, as a failure does. A run that might have passed has to be made or graded."""
    failed = {row.case.id: row.failed for row in rows}
    crashed = {row.case.id: row.unjudged - row.maybe_passed for row in rows if row.unjudged}
    missed = {name: runs + crashed.get(name, 0) for name, runs in failed.items()}
    verdict, misses = (Verdict.INCOMPLETE, missed) if allowed.allows(failed) else (Verdict.FAILED, failed)
    names = set(allowed.cases_over(misses))
    over = [row for row in rows if row.case.id in names]
    if critical := [row for row in over if is_critical(policy, row.case)]:
        yield Blocker(verdict, f"A critical case must pass every run: {_with_passes(critical)}.")
    if others := [row for row in over if not is_critical(policy, row.case)]:
        needed = count(passes_needed(policy, repeats), "pass", "passes")
        yield Blocker(verdict, f"{count(len(others), 'case')} fell short of {needed}: {_with_passes(others)}.")
    if (total := allowed.gated_misses(misses)) > allowed.in_all:
        went = "failed" if verdict is Verdict.FAILED else "did not pass"
        runs = count(len(allowed.by_case) * repeats, "run")
        yield Blocker(verdict, f"{total:,} of {runs} {went}, and the pass rate allows {allowed.in_all:,}.")
    is_met = allowed.allows(misses)
    yield from _any_unjudged([row.unjudged - is_met * crashed.get(row.case.id, 0) for row in rows])


def _with_passes(rows: Sequence[CaseResult]) -> str:
    return some([f"{row.case.id} ({row.passed:,}/{len(row.slots):,})" for row in rows])


def _percent(share: float) -> str:
    """With every digit that was typed, so that 0.9999999 does not read as 100%."""
    return plain(Decimal(str(share)).scaleb(2)) + "%"
