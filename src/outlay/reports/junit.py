"""A round as JUnit XML: a suite for each configuration, with a test for the verdict and one for each planned run."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from outlay.core.round import Outcome, Verdict
from outlay.reports.gate import headline, safety_lines, spend_rows, vendor_error_lines
from outlay.reports.round_words import blocked_calls, cut, error_end, wrong_items
from outlay.rounds.diagnosis import causes_of
from outlay.rounds.grid import Slot
from outlay.rounds.report import ConfigurationResult, GateReport

MOST_CHARACTERS = 4_000
"""Of one line of a failure, or of an error's end."""

# XML 1.0 cannot hold these, even as character references.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_junit(report: GateReport) -> str:
    """A failed run is a `failure`. An unjudged or missing one is an `error`, never a pass.

    A run that the policy let through, or one of a known failure, is `skipped`, as pytest writes an expected failure.
    """
    root = Element("testsuites", name="outlay")
    root.extend([_suite(result, report) for result in report.configurations])
    _count(root)
    indent(root)
    xml = _FORBIDDEN.sub(lambda found: ascii(found[0])[1:-1], tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}\n'


def _suite(result: ConfigurationResult, report: GateReport) -> Element:
    name = result.configuration
    suite = Element("testsuite", name=name)
    if result.run_seconds is not None:
        suite.set("time", f"{result.run_seconds:.3f}")
    properties = SubElement(suite, "properties")
    for label, value in [*spend_rows(result), *(("Cost caveat", each) for each in report.round.cost_caveats)]:
        SubElement(properties, "property", name=label, value=value)
    suite.append(_verdict(result, report))
    excuses = result.policy.excuses() if result.verdict else {}
    for row in result.by_case:
        case = row.case.id
        suite.extend([_run(f"{name}.{case}", case, slot, excuses.get(case, "")) for slot in row.slots])
    _count(suite)
    return suite


def _count(group: Element) -> None:
    for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        group.set(attribute, str(sum(1 for _ in group.iter(tag))))


def _verdict(result: ConfigurationResult, report: GateReport) -> Element:
    """Without this test, a round of clean runs would look green though it is held, say by an earlier failure."""
    test = Element("testcase", classname=result.configuration, name="release verdict")
    unfinished = report.unfinished
    if result.verdict is Verdict.RELEASED:
        if result.policy.rules or result.policy.known_failures:
            SubElement(test, "system-out").text = "\n".join([headline(result), *result.reasons])
        return test
    if result.verdict is None:
        tag = "error" if unfinished else "skipped"
        reasons = [*result.reasons, *(["The round has attempts still to make."] if unfinished else [])]
    else:
        tag = "failure" if result.verdict is Verdict.FAILED else "error"
        reasons = list(result.reasons)
    problem = SubElement(test, tag, message=f"{headline(result, report.round.plan.part)}. {' '.join(reasons)}")
    problem.text = "\n".join([*reasons, *vendor_error_lines(result), *safety_lines(result)])
    return test


def _run(classname: str, case: str, slot: Slot, excuse: str) -> Element:
    test = Element("testcase", classname=classname, name=f"{case} [run {slot.repeat}]")
    if (seconds := slot.seconds) is not None:
        test.set("time", f"{seconds:.3f}")
    if slot.outcome is not Outcome.PASSED:
        message = "; ".join(causes_of(slot))
        if excuse:
            problem = SubElement(test, "skipped", message=cut(f"{excuse} ({message})", MOST_CHARACTERS))
        else:
            tag = "failure" if slot.outcome is Outcome.FAILED else "error"
            problem = SubElement(test, tag, message=cut(message, MOST_CHARACTERS), type=slot.outcome.value)
        problem.text = "\n".join(evidence(slot))
    return test


def evidence(slot: Slot) -> Iterator[str]:
    """What shows why a run did not pass."""
    attempt = slot.deciding
    if attempt is None:
        yield "This run was planned, but left no record."
        return
    wrong = (start + ", ".join(items) for start, items in wrong_items(attempt.scores))
    yield from (cut(line, MOST_CHARACTERS) for line in (*wrong, *blocked_calls(attempt)))
    if error := error_end(attempt.error, MOST_CHARACTERS):
        yield error
