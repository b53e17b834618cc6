"""A round, as text: the verdict and its reasons first, then the runs, reliability and spend."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from outlay.core.money import Cost
from outlay.core.round import NO_SPEND, Outcome, Verdict
from outlay.core.stop_reasons import StopReason
from outlay.core.words import count, some
from outlay.reports import figures
from outlay.reports.document import Bullets, Document, Heading, Part, Span, Table, Tone
from outlay.reports.figures import MARKS
from outlay.reports.round_words import basis_lines, cost_per, cut, error_line, wrong_items
from outlay.rounds.grid import CaseResult, Slot
from outlay.rounds.load import is_own
from outlay.rounds.report import ConfigurationResult, GateReport

MOST_ROWS = 40
MOST_MARKS = 20
MOST_DETAILED = 3
"""With more configurations than this, only their summary is shown."""

LEGEND = "✓ passed   ✗ failed   ? unjudged   · no record"
_TONES: dict[str | None, Tone] = {"released": "good", "passed": "good", "failed": "bad", "incomplete": "warn"}


def document(report: GateReport) -> Document:
    results, part = report.configurations, report.round.plan.part
    # An own round's notes bear on its verdict. An imported one's say how its file was read.
    notes, on_the_file = (report.round.notes, ()) if is_own(report.round) else ((), report.round.notes)
    under_the_cost: list[Part] = [Bullets(report.round.cost_caveats, "warn")] if report.round.cost_caveats else []
    if len(results) == 1:
        parts = [*_configuration_parts(results[0], part, notes), *under_the_cost]
    else:
        stated = [*policy_lines(report), *notes]
        parts = [Span(headline_of_round(report), _TONES.get(report.verdict, "strong"))]
        parts += [Bullets(stated)] if stated else []
        parts += [overview_table(report), *under_the_cost]
        if len(results) > MOST_DETAILED:
            shared = [line for line in in_all([each.reasons for each in results]) if line not in stated]
            parts.append(Bullets([*shared, "Name one with --configuration to see why its runs did not pass."]))
        else:
            for result in results:
                parts += [Heading(f"Configuration {result.configuration}"), *_configuration_parts(result, part, ())]
    if caveats := [*on_the_file, *limit_lines(report)]:
        parts += [Heading("What this does not show"), Bullets(caveats)]
    return parts


def headline(result: ConfigurationResult, part: str = "") -> str:
    """A configuration's verdict in a line. `part` is what was chosen of the suite, if not all of it."""
    cases = result.cases
    if result.verdict is None:
        return f"ACCEPTED: {result.runs.passed:,} of {count(result.runs.planned, 'task')}, with retries"
    runs = f" all {result.repeats:,} runs" if result.repeats > 1 else ""
    passed = f"{cases.passed:,} of {count(cases.planned, 'case')} passed{runs}"
    return f"{result.verdict.upper()}: {passed}{_qualifier(result, part)}"


def _qualifier(result: ConfigurationResult, part: str) -> str:
    """What makes the verdict other than the count of cases suggests."""
    policy = result.policy
    if part:
        return ", in part of the suite"
    if result.verdict is not Verdict.RELEASED and not policy.blockers:
        return ", but the round is held"
    terms = []
    if policy.rules and result.verdict is not Verdict.INCOMPLETE:
        which = "a policy chosen afterwards" if policy.chosen_afterwards else "the policy"
        terms.append(f", {'short of' if policy.blockers else 'within'} {which}")
    if policy.known_failures:
        terms.append(f", with {count(len(policy.known_failures), 'known failure')}")
    return "".join(terms)


def headline_of_round(report: GateReport) -> str:
    part = report.round.plan.part
    if len(report.configurations) == 1:
        return headline(report.configurations[0], part)
    if report.verdict is None:
        return "NO RELEASE VERDICT: the plan retries until accepted"
    of_all = f"of {len(report.configurations)} configurations"
    if part:
        clean = sum(not each.policy.blockers for each in report.configurations)
        return f"{report.verdict.upper()}: {clean} {of_all} passed this part of the suite"
    released = sum(each.verdict is Verdict.RELEASED for each in report.configurations)
    under = " under the policy" if report.round.plan.policy else ""
    return f"{report.verdict.upper()}: {released} {of_all} may be released{under}"


def policy_lines(report: GateReport) -> list[str]:
    """For several configurations: the policy, what it let through in each, and the cases that do not gate."""
    policies = {each.configuration: each.policy for each in report.configurations if each.verdict}
    lines = list(dict.fromkeys(each.statement for each in policies.values() if each.rules))
    missed = {name: each.gated_runs - each.passed_runs for name, each in policies.items() if each.let_through}
    if missed:
        runs = [f"{count(number, 'run')} of {name}" for name, number in missed.items()]
        lines.append(f"The policy let through what did not pass: {some(runs)}.")
    if known := dict.fromkeys(row.case.id for each in policies.values() for row in each.known_failures):
        lines.append(f"Not gated, as {count(len(known), 'known failure')}: {some(known)}.")
    return lines


def overview_table(report: GateReport) -> Table:
    results = report.configurations
    columns: dict[str, Sequence[str | Span]] = {"Configuration": [each.configuration for each in results]}
    passed = [f"{each.cases.passed:,}/{each.cases.planned:,}" for each in results]
    if report.verdict:
        columns["Verdict"] = [Span(each.verdict or "none", _TONES.get(each.verdict, "plain")) for each in results]
        columns["Cases"] = passed
        columns["pass^1"] = [figures.percent(each.pass_hat_k[0], 1) for each in results]
    else:
        columns["Accepted"] = passed
    columns["Cost"] = [figures.cost(each.cost) for each in results]
    if any(each.billed for each in results):
        columns["Billed"] = [figures.cost(each.billed) if each.billed else "unknown" for each in results]
    columns["Per pass" if report.verdict else "Per accepted"] = [
        cost_per(each.cost, each.runs.passed) for each in results
    ]
    align = ("ll" if report.verdict else "l").ljust(len(columns), "r")
    return Table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)], align, main=1)


def limit_lines(report: GateReport) -> list[str]:
    """What a reader must not conclude."""
    round, lines = report.round, list(report.uncovered)
    if report.verdict:
        lines.append(
            f"A case with {count(round.plan.repeats, 'clean run')} may still fail up to "
            f"{figures.percent(report.failure_rate_bound)} of the time (95% confidence), and says nothing of new cases."
        )
    else:
        lines.append(
            "Retries give no release verdict. `outlay summarize ROUND` has the cost per accepted task in full."
        )
    more = f" Rates: {round.price_book}." if round.price_book else ""
    if any(each.billed for each in report.configurations):
        more += " Billed is what the gateway said that it charged for the same calls."
    return lines + basis_lines((each.cost for each in report.configurations), more)


def _configuration_parts(result: ConfigurationResult, part: str, notes: Sequence[str]) -> Iterator[Part]:
    yield Span(headline(result, part), _TONES.get(result.verdict, "strong"))
    yield Bullets([*reason_lines(result), *notes])
    rows = list(result.by_case)
    if len(rows) > MOST_ROWS:
        rows = sorted(rows, key=lambda row: (not row.failed, bool(row.case.known_failure), row.passed))[:MOST_ROWS]
    yield Table(["Case", "Runs", "Passed"], [_grid_row(row) for row in rows], "llr")
    yield Span(LEGEND, "dim")
    if len(rows) < result.cases.planned:
        yield Span(f"The worst {len(rows)} of {result.cases.planned:,} cases; --json and html have them all.", "dim")
    if result.causes:
        yield from (Heading("Why runs did not pass"), cause_table(result))
    if found := [line for row in rows for line in _difference_lines(row)]:
        yield from (Heading("Missing and unexpected"), Table(["Case", "Difference"], found[: 2 * MOST_ROWS]))
    if result.causes:  # with none, every figure here is 100%
        tables: list[Part] = [_reliability_table(result)] if result.repeats > 1 else []
        tables += [field_table(result)] if result.fields else []
        if tables:
            yield Heading("Reliability")
            yield from tables
    yield from (Heading("Spend and time"), Table([], spend_rows(result)))


def reason_lines(result: ConfigurationResult) -> list[str]:
    warnings = (f"Warning: {each}" for each in result.warnings)
    return [*result.reasons, *vendor_error_lines(result), *safety_lines(result), *warnings]


def vendor_error_lines(result: ConfigurationResult) -> list[str]:
    if not result.vendor_errors:
        return []
    left = sum(cause.runs for cause in result.causes if cause.cause == StopReason.VENDOR_ERROR)
    rest = f" `outlay run --resume` makes the {count(left, 'run')} still without a verdict." if left else ""
    return [f"{count(result.vendor_errors, 'attempt')} ended on a vendor's error, which is not the agent's.{rest}"]


def in_all(lists: Sequence[Sequence[str]]) -> list[str]:
    return [line for line in lists[0] if all(line in each for each in lists)]


def safety_lines(result: ConfigurationResult) -> list[str]:
    if not result.blocks:
        return [] if result.max_blocks is None else ["Safety gate: nothing was blocked."]
    rules: Counter[str] = Counter()
    for block, times in result.blocks:
        rules[block.rule] += times
    return [f"Safety gate: {count(result.blocked_calls, 'call')} blocked ({_counted(rules)}); no score lifts a block."]


def _mark(slot: Slot) -> str:
    return MARKS[slot.outcome if slot.attempts else "missing"]


def _grid_row(row: CaseResult) -> list[str | Span]:
    if len(row.slots) <= MOST_MARKS:
        marks = " ".join(map(_mark, row.slots))
    else:
        marks = "  ".join(f"{symbol} {runs:,}" for symbol, runs in Counter(map(_mark, row.slots)).most_common())
    if row.case.known_failure:
        return [f"{row.case.id} (known failure)", Span(marks, "dim"), f"{row.passed:,}/{len(row.slots):,}"]
    return [row.case.id, Span(marks, _TONES[row.status]), f"{row.passed:,}/{len(row.slots):,}"]


def cause_table(result: ConfigurationResult) -> Table:
    rows = [
        [f"{MARKS[cause.outcome]} {cause.cause}", f"{cause.runs:,}", f"{len(cause.cases):,}"]
        for cause in result.causes[:MOST_ROWS]
    ]
    return Table(["Cause", "Runs", "Cases"], rows, "lrr")


def _difference_lines(row: CaseResult) -> Iterator[list[str]]:
    """What was wrong in a case's runs, each thing with the number of runs that it was in."""
    wrong: dict[str, Counter[str]] = defaultdict(Counter)
    errors: Counter[str] = Counter()
    for slot in row.slots:
        if slot.outcome is not Outcome.PASSED and (attempt := slot.deciding):
            for start, items in wrong_items(attempt.scores if slot.outcome is Outcome.FAILED else ()):
                wrong[start].update(items)
            if line := error_line(attempt.error):
                errors[f"{attempt.stop_reason or 'error'}: {line}"] += 1
    lines = [start + _counted(items) for start, items in wrong.items()] + ([_counted(errors, 2)] if errors else [])
    for number, line in enumerate(lines):
        yield ["" if number else row.case.id, line]


def _counted(items: Counter[str], most: int = 5) -> str:
    return some([cut(item, 160) + (f" ×{runs:,}" if runs > 1 else "") for item, runs in items.most_common()], most)


def _reliability_table(result: ConfigurationResult) -> Table:
    last = result.repeats
    ks = range(1, last + 1) if last <= 8 else sorted({1, 2, 3, 5, last // 2, last})
    rows = [
        [label, *(figures.percent(chances[k - 1], 1) for k in ks)]
        for label, chances in (("pass^k, all pass", result.pass_hat_k), ("pass@k, any", result.pass_at_k))
    ]
    return Table(["k", *map(str, ks)], rows, "l" + "r" * len(ks))


def field_table(result: ConfigurationResult) -> Table:
    rows = [
        [name, f"{field.passed:,}/{field.graded:,}", figures.percent(field.precision), figures.percent(field.recall)]
        for name, field in result.fields.items()
    ]
    if all(field.precision is None and field.recall is None for field in result.fields.values()):
        return Table(["Field", "Passed"], [row[:2] for row in rows], "lr")
    return Table(["Field", "Passed", "Precision", "Recall"], rows, "lrrr")


def spend_rows(result: ConfigurationResult) -> list[list[str]]:
    runs, spend, tokens = result.runs, result.spend, result.tokens
    used = f"{tokens.total:,} ({tokens.prompt:,} in, {tokens.output:,} out)"
    if spend.unmetered:
        used = f"≥{used}, and {spend.unmetered:,} unmetered" if tokens.total else "unknown"
    rows = [
        ["Runs", f"{runs.passed:,} passed, {runs.failed:,} failed, {runs.unjudged:,} unjudged, of {runs.planned:,}"],
        ["Retries", f"{result.retries:,}, all paid for" if result.retries else ""],
        ["Vendor errors", f"{result.vendor_errors:,}" if result.vendor_errors else ""],
        ["Tokens", used],
        ["Cost", _cost(spend.cost)],
        ["Billed", _cost(spend.billed) if spend.billed else ""],
        ["Per passed run", cost_per(spend.cost, runs.passed)],
        ["Judge", _cost(result.judge_spend.cost) + ", apart" if result.judge_spend != NO_SPEND else ""],
        ["Elapsed", _time(result.elapsed_seconds, result.undated)],
        ["Summed run time", _time(result.run_seconds, result.untimed)],
    ]
    return [row for row in rows if row[1]]


def _time(seconds: float | None, unknown: int) -> str:
    shown = figures.duration(seconds)
    return f"≥{shown} ({count(unknown, 'attempt')} unknown)" if unknown and seconds is not None else shown


def _cost(cost: Cost) -> str:
    return figures.cost(cost) + (f" ({unknown_parts(cost)})" if cost.unknown else "")


def unknown_parts(cost: Cost) -> str:
    return f"{count(cost.unknown, 'run or call', 'runs or calls')} unknown"
