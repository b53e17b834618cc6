"""Collects a named suite's cases as tests, and runs the selected ones as one round."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from outlay.core.errors import OutlayError
from outlay.core.round import Outcome
from outlay.reports.gate import headline_of_round
from outlay.reports.junit import evidence
from outlay.reports.terminal import inert
from outlay.rounds.diagnosis import causes_of
from outlay.rounds.report import GateReport
from outlay.runner.run import run
from outlay.runner.suite import load_suite


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """A suite costs money, so it takes both the flag and its own name. One in a named folder is not run."""
    if file_path.suffix in (".yaml", ".yml") and parent.session.isinitpath(file_path):
        return SuiteFile.from_parent(parent, path=file_path)
    return None


class SuiteFile(pytest.File):
    """A suite. Its selected cases run as one round, when the first of their tests does."""

    has_failed = False

    def collect(self) -> Iterator[pytest.Item]:
        try:
            plan = load_suite(self.path).plan
        except OutlayError as error:
            raise self.CollectError(str(error)) from None
        for configuration in plan.configurations:
            for case in plan.cases:
                name = f"{configuration}/{case.id}" if len(plan.configurations) > 1 else case.id
                # pytest reads these as parts of a test's id, and --last-failed would then run every case.
                name = name.replace("[", "(").replace("]", ")").replace("::", "/")
                test = CaseTest.from_parent(self, name=name, case=case.id, configuration=configuration)
                test.extra_keyword_matches.update(case.tags)
                yield test
        if not plan.max_attempts and self.config.option.outlay_repeats is None:
            yield VerdictTest.from_parent(self, name="release_verdict")

    def report(self) -> GateReport:
        if isinstance(self._report_or_error, str):
            pytest.fail(self._report_or_error, pytrace=False)
        return self._report_or_error

    @cached_property
    def _report_or_error(self) -> GateReport | str:
        """An error is kept too, or each test would pay for the round again."""
        selected = [test for test in self.session.items if test.parent is self]
        tests = [test for test in selected if isinstance(test, CaseTest)]
        part: dict[str, Any] = {"repeats": self.config.option.outlay_repeats}
        if len(tests) == len(selected):  # the verdict needs the whole suite
            part["cases"] = list(dict.fromkeys(test.case for test in tests))
            part["configurations"] = list(dict.fromkeys(test.configuration for test in tests))
        try:
            return run(self.path, **part)
        except Exception as error:
            return f"The round could not be run: {error}"


class _SuiteTest(pytest.Item):
    parent: SuiteFile

    def fail(self, lines: list[str]) -> None:
        self.parent.has_failed = True
        lines = "\n".join([*lines, f"The round is in {self.parent.report().round.source}"]).splitlines()
        pytest.fail("\n".join(map(inert, lines)), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CaseTest(_SuiteTest):
    """All the runs of one case in one configuration."""

    def __init__(self, *, case: str, configuration: str, **options: Any) -> None:
        super().__init__(**options)
        self.case, self.configuration = case, configuration

    def runtest(self) -> None:
        result = next(each for each in self.parent.report().configurations if each.configuration == self.configuration)
        row = next(each for each in result.by_case if each.case.id == self.case)
        if row.passed == result.repeats:
            return
        lines = [f"{row.passed:,} of {result.repeats:,} runs passed"]
        if excuse := result.policy.excuses().get(self.case):
            pytest.xfail(f"{excuse} ({lines[0]})")
        for slot in row.slots:
            if slot.outcome is not Outcome.PASSED:
                lines.append(f"run {slot.repeat} {slot.outcome}: {'; '.join(causes_of(slot))}")
                lines += [f"    {line}" for line in evidence(slot)]
        self.fail([*lines, *(result.reasons if result.policy.rules else ())])


class VerdictTest(_SuiteTest):
    """Fails where the cases' tests do not show what stops the release, such as an earlier failure of this version."""

    def runtest(self) -> None:
        report = self.parent.report()
        if self.parent.has_failed:  # so that --last-failed pays for the failed cases, and not for the whole suite
            pytest.skip("a case has already failed")
        if report.exit_status:
            reasons = dict.fromkeys(reason for each in report.configurations for reason in each.reasons)
            self.fail([headline_of_round(report), *reasons])
