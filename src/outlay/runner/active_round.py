"""A round while it runs: its journal, its entry in the index, its cap, and whether to go on."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from outlay.core.errors import OutlayError
from outlay.core.money import plain_or_none
from outlay.core.policy import allowance
from outlay.core.round import FieldScore, Outcome
from outlay.core.stop_reasons import can_be_resumed, is_agents_fault
from outlay.graders.registry import outcome_of
from outlay.journal.failures import Version, failures_of_version, over_policy, shard_misses
from outlay.journal.index import Index, IndexEntry, relative
from outlay.journal.read import digest_of_rules
from outlay.journal.records import Closed, Ended, Opened, PastFailure, Slot, Started
from outlay.journal.write import Journal
from outlay.runner.cached_repeats import CacheDetector
from outlay.runner.cost_cap import CostCap
from outlay.runner.suite import Suite
from outlay.runner.throttle import Throttle


class ActiveRound:
    def __init__(self, suite: Suite, journal: Journal, max_cost: Decimal | None = None) -> None:
        state, plan = journal.state, journal.state.plan
        self.suite, self.journal, self.index = suite, journal, suite.index
        self._earlier_entries = [each for each in self.index.entries() if each.round == plan.id]
        """Of this round's earlier starts. They have what a kill or damage kept from the journal."""
        max_cost = self._standing_cap() if max_cost is None else max_cost
        self.cost_cap = None if max_cost is None else CostCap(max_cost, state)
        self.interrupted = threading.Event()
        """Set by Ctrl-C or SIGTERM."""
        self.why_stopped = ""
        """Why no more runs start."""
        self.error: OutlayError | None = None
        """Bad input that came to light on the way, to be raised once the runs under way have ended."""
        self.throttle = Throttle(suite.concurrency, self.interrupted.is_set)
        whole = suite.whole or suite.plan
        self.allowance = allowance(plan.policy, whole.cases, max(whole.repeats, plan.repeats))
        """The whole suite's, so that a flake in a trial of one case counts no more than it would in a full round."""
        self._version = Version(plan)
        self.cache_detector = CacheDetector(self.index, self._version)
        self._entry = IndexEntry(
            plan.id,
            relative(journal.folder, suite.folder),
            suite.path.name,
            plan.fingerprint,
            plan.shard,
            time.time(),
            files=self._version.files,
            changed=sorted({name for each in self._earlier_entries for name in each.changed}),
            max_cost_usd=plain_or_none(max_cost),
            misses_allowed=self.allowance.in_all,
        )
        self._failed: set[Slot] = set()
        self._blocks = Counter(each.configuration for each in state.attempts for _ in each.blocks)

    def _standing_cap(self) -> Decimal | None:
        """That of the round's last start, or else the suite's."""
        state = self.journal.state
        if state.damaged_lines and self._earlier_entries and (cap := self._earlier_entries[-1].max_cost_usd):
            return Decimal(cap)
        if state.openings and state.openings[-1].max_cost_usd:
            return state.openings[-1].max_cost_usd
        return None if state.kind == "rescore" else self.suite.max_cost_usd

    @contextmanager
    def indexed(self) -> Iterator[None]:
        self.index.save(self._entry)
        try:
            yield
        finally:
            self._entry.all_passed, self._entry.ended_at = self._has_passed(), time.time()
            self.index.save(self._entry)
            self.cache_detector.save()

    def _has_passed(self) -> bool:
        state = self.journal.state
        made = [each for each in state.attempts if not can_be_resumed(each.stop_reason)]
        is_whole = state.kind == "round" and not state.plan.part and len(made) == self.suite.plan.runs
        is_held = any(not each.changed for each in state.past_failures) and not state.explanations
        misses = (each for each in made if each.outcome is not Outcome.PASSED)
        return is_whole and not is_held and not over_policy(self.allowance, misses)

    def record_opening(self, explanation: str) -> None:
        state = self.journal.state
        # A start that the journal shows and the index lacks may have had failures that only the damaged lines held.
        index_is_whole = len(self._earlier_entries) >= max(1, len(state.openings))
        opened = Opened(
            time.time(),
            self._unrecorded_failures(self.index),
            explanation,
            self.cost_cap.cap_usd if self.cost_cap else None,
            len(state.damaged_lines) if index_is_whole else 0,
            digest_of_rules(state.plan),
        )
        self.journal.append(opened)

    def record_closing(self) -> None:
        plan, index = self.journal.state.plan, Index(self.suite.folder)  # other rounds may have run meanwhile
        meanwhile = tuple(each for each in self._unrecorded_failures(index) if each.round != plan.id)
        changed = tuple(self._entry.changed)
        self.journal.append(Closed(time.time(), self.why_stopped, changed, meanwhile, shard_misses(index, plan)))

    def _unrecorded_failures(self, index: Index) -> tuple[PastFailure, ...]:
        known = set(self.journal.state.past_failures)
        return tuple(each for each in failures_of_version(index, self.journal.state.plan) if each not in known)

    def heartbeat(self) -> None:
        """Touch the index entry, by which a later round tells which files this one created if it is killed."""
        self.index.touch(self._entry)

    def note_changed_files(self, names: list[str]) -> None:
        if not set(names) <= set(self._entry.changed):
            self._entry.changed = sorted({*self._entry.changed, *names})
            self.index.save(self._entry)

    def stop_scheduling(self, reason: str, error: OutlayError | None = None) -> None:
        self.why_stopped, self.error = self.why_stopped or reason, self.error or error

    def may_start_a_run(self) -> bool:
        if self.interrupted.is_set():
            self.stop_scheduling("it was interrupted")
        elif self.cost_cap and self.cost_cap.is_reached():
            self.stop_scheduling(self.cost_cap.message)
        return not self.why_stopped

    def end(
        self,
        started: Started,
        stop_reason: str,
        error: str,
        output: Any = None,
        scores: Iterable[FieldScore] = (),
        seconds: float | None = None,
        provisional: bool = False,
    ) -> Ended:
        """Journal a verdict. A field that failed fails the run, whatever became of the other fields."""
        scores = tuple(scores)
        outcome = outcome_of(scores)
        if outcome is Outcome.FAILED:
            stop_reason = ""
            self.note_failure(started, "failed", by_grading=True)
        elif stop_reason:
            outcome = Outcome.UNJUDGED
            if is_agents_fault(stop_reason):
                self.note_failure(started, f"ended in {stop_reason}")
        ended = Ended(started.attempt, time.time(), outcome, stop_reason, error, output, scores, seconds, provisional)
        self.journal.append(ended)
        return ended

    def note_failure(self, started: Started, what: str, *, by_grading: bool = False, always: bool = False) -> None:
        """Index a failure. Call this before journalling it, so that no kill can keep it from later rounds.

        With `always`, no policy lets it through.
        """
        name, case = started.configuration, started.case
        if not (always or case in self.allowance.by_case):  # a known failure
            return
        allowed = self.allowance.by_case[case] if self.allowance.in_all and not always else 0
        repeat = started.repeat if allowed else 0  # where none is allowed, the first is enough
        if (name, case, repeat) not in self._failed:
            failure = self._version.failure(name, case, f"run {started.repeat} of {case} {what}", by_grading=by_grading)
            self.index.add_failure(self._entry, failure._replace(repeat=repeat, misses_allowed=allowed))
            if not self._failed:
                self.index.keep_file_digests(self._entry, self._version.plan.files)
            self._failed.add((name, case, repeat))

    def note_block(self, started: Started) -> None:
        self._blocks[started.configuration] += 1
        cap = self.suite.plan.max_blocks
        if cap is not None and self._blocks[started.configuration] > cap:
            self.note_failure(started, "went over the cap on safety-gate blocks", always=True)
