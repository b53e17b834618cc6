"""Decides which change each request was for, and what state that change is in today."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from outlay.core.money import Cost, from_picodollars
from outlay.estimate.changes.landings import Landing
from outlay.estimate.changes.outcomes import Outcomes, Use
from outlay.estimate.changes.report import Change, State
from outlay.files.git import TRUNKS
from outlay.ledger.project_work import PullRequest, Stretch
from outlay.ledger.queries import instant_of
from outlay.ledger.reflog import Move, Stay, stays

DAY_MS = 86_400_000
_ABANDONED_AFTER_MS = 30 * DAY_MS
_COMMITTED_WITHIN_MS = 7 * DAY_MS
_WRAPPED_UP_WITHIN_MS = DAY_MS
"""Work on a branch so soon after its merge, with no new commit, is the end of that change."""
_SECOND_MS = 1000
NO_BRANCH = ("", "HEAD")
BY_OTHERS = "others wrote it"


class Key(NamedTuple):
    """Which change some work was for."""

    branch: str
    use: int = 0
    landing: Landing | None = None
    is_recent: bool = False
    """For work on the default branch that no commit followed: one still may."""


class Attribution:
    """Gives each stretch of a project's work to one change."""

    def __init__(
        self,
        outcomes: Outcomes,
        moves: Mapping[str, list[Move]],
        work: Sequence[Stretch],
        links: Sequence[PullRequest],
        now_ms: int,
    ) -> None:
        self._outcomes, self._work, self._now_ms = outcomes, work, now_ms
        self._pull_requests = {
            self._on_branch(link.branch, link.at_ms): link.number
            for link in reversed(links)
            if link.branch != outcomes.default
        }
        self._stays = {worktree: list(stays(each)) for worktree, each in moves.items()}
        self._commits = {
            worktree: [
                move
                for move in each
                if move.action == "commit" and (move.branch != outcomes.default or move.commit_id in outcomes.committed)
            ]
            for worktree, each in moves.items()
        }
        self._landed = {
            landing.commit: Key(branch, number, landing)
            for branch, uses in outcomes.branches.items()
            for number, use in enumerate(uses)
            for landing in use.landings
        }
        self._first_ms: dict[str, int] = {}
        for stretch in work:
            self._first_ms.setdefault(stretch.branch, stretch.first_ms)
        self._sessions_on = {(stretch.branch, stretch.session) for stretch in work}

    def changes(self, singly: Callable[[Stretch], Iterable[Stretch]]) -> list[Change]:
        """`singly` takes apart a stretch that was for more than one change."""
        groups = defaultdict(list)
        for stretch in self._work:
            key = self._key(stretch, stretch.first_ms)
            if stretch.last_ms == stretch.first_ms or key == self._key(stretch, stretch.last_ms):
                groups[key].append(stretch)
            else:
                for request in singly(stretch):
                    groups[self._key(request, request.first_ms)].append(request)
        changes = [
            self._change(key, sorted(each for one in (key, *others) for each in groups[one]), others)
            for key, *others in _merged_together(groups)
        ]
        return sorted(changes, key=lambda change: (change.ended_at, change.branch), reverse=True)

    def precedes_commit(self, stretch: Stretch) -> bool:
        """Whether a commit in any worktree came soon enough after this work to be its result. True with no reflog."""
        at_ms = stretch.first_ms - _SECOND_MS
        return not any(self._stays.values()) or any(any(self._next_commits(each, at_ms)) for each in self._commits)

    def _next_commits(self, worktree: str, at_ms: int) -> Iterator[Move]:
        """The commits that were made in a worktree soon enough after an instant to be the result of work then."""
        commits = self._commits.get(worktree, [])
        start = bisect_left(commits, at_ms, key=lambda move: move.at_ms)
        following = (commits[position] for position in range(start, len(commits)))
        return takewhile(lambda move: move.at_ms - at_ms <= _COMMITTED_WITHIN_MS, following)

    def _key(self, stretch: Stretch, at_ms: int) -> Key:
        at_ms -= at_ms % _SECOND_MS  # git's times are whole seconds
        if stretch.branch in NO_BRANCH and (stay := self._stay(stretch.worktree, at_ms)):  # as during a rebase
            stretch = stretch._replace(branch=stay.branch)
        if stretch.branch not in (*NO_BRANCH, self._outcomes.default):
            key = self._on_branch(stretch.branch, at_ms)
            return key if key.landing or self._use(key).tip else self._carried_on(stretch, at_ms) or key
        is_on_default = stretch.branch not in NO_BRANCH
        if self._stay(stretch.worktree, at_ms):
            if committed := self._by_reflog(stretch, at_ms):
                return committed
        elif is_on_default and not stretch.source:
            commits = self._outcomes.own_commits
            position = bisect_left(commits, (at_ms, ""))
            if position < len(commits) and commits[position][0] - at_ms <= _COMMITTED_WITHIN_MS:
                return self._in_commit(*commits[position])
        if not is_on_default:
            return Key("")
        return Key(stretch.branch, is_recent=not stretch.source and self._now_ms - at_ms <= _COMMITTED_WITHIN_MS)

    def _use(self, key: Key) -> Use:
        return (self._outcomes.branches.get(key.branch) or [Use()])[key.use]

    def _carried_on(self, stretch: Stretch, at_ms: int) -> Key | None:
        """For work that no commit on its own branch followed, the change that its session went on to commit.

        A session often begins on whichever branch was left out, such as the last one merged.
        """
        move = next(self._next_commits(stretch.worktree, at_ms), None)
        if not (move and move.branch and move.branch != self._outcomes.default and self._stay(stretch.worktree, at_ms)):
            return None
        return self._on_branch(move.branch, move.at_ms) if (move.branch, stretch.session) in self._sessions_on else None

    def _on_branch(self, branch: str, at_ms: int) -> Key:
        uses = self._outcomes.branches.get(branch) or [Use()]
        number = bisect_right(uses, at_ms, key=lambda use: use.start_ms) - 1
        landings = uses[number].landings
        position = bisect_left(landings, at_ms, key=lambda landing: landing.at_ms)
        if position < len(landings):
            return Key(branch, number, landings[position])
        is_wrapping_up = landings and not uses[number].tip and at_ms - landings[-1].at_ms <= _WRAPPED_UP_WITHIN_MS
        return Key(branch, number, landings[-1] if is_wrapping_up else None)

    def _by_reflog(self, stretch: Stretch, at_ms: int) -> Key | None:
        """The change of the next commit in the worktree.

        People often begin on the default branch and make a branch only to commit. So the next commit may be another
        branch's, if this session went on there, or no other work had been done there.
        """
        for position, move in enumerate(self._next_commits(stretch.worktree, at_ms)):
            if move.branch == self._outcomes.default:
                if stretch.branch in NO_BRANCH:
                    break
                return self._in_commit(move.at_ms, self._outcomes.committed[move.commit_id])
            if position == 0 and move.branch:
                is_first_work = self._first_ms.get(move.branch, move.at_ms) >= move.at_ms
                if is_first_work or (move.branch, stretch.session) in self._sessions_on:
                    return self._on_branch(move.branch, move.at_ms)
        return None

    def _in_commit(self, at_ms: int, commit: str) -> Key:
        return self._landed.setdefault(commit, Key(self._outcomes.default, 0, Landing(at_ms, commit, "commit")))

    def _stay(self, worktree: str, at_ms: int) -> Stay | None:
        known = self._stays.get(worktree, ())
        position = bisect_right(known, at_ms, key=lambda stay: stay.start_ms)
        stay = known[position - 1] if position else None
        return stay if stay and (stay.end_ms is None or at_ms < stay.end_ms) else None

    def _change(self, key: Key, work: Sequence[Stretch], others: Sequence[Key]) -> Change:
        first_ms, last_ms = min(each.first_ms for each in work), max(each.last_ms for each in work)
        landing = key.landing
        state: State
        state, reason = ("merged", landing.how) if landing else self._unmerged_state(key, work, last_ms)
        if landing and landing.commit in self._outcomes.reverted:
            state, reason, landing = "abandoned", "reverted", None
        # A merged export may hold the author's own work, and then the change's cost is known.
        is_by_others = all(self._use(each).is_by_others for each in (key, *others))
        if is_by_others and state != "open" and not any(each.source for each in work):
            state, reason, landing = "unknown", BY_OTHERS, None
        return Change(
            branch=key.branch,
            state=state,
            reason=reason,
            requests=sum(each.requests for each in work),
            cost=Cost(from_picodollars(sum(each.picodollars for each in work)), sum(each.unknown for each in work)),
            unpriced=sum(each.unpriced for each in work),
            work=sum(each.work for each in work),
            sessions=tuple(dict.fromkeys(each.session for each in work)),
            agents=tuple(sorted({each.agent for each in work})),
            started_at=instant_of(first_ms),
            ended_at=instant_of(last_ms),
            merged_at=instant_of(landing.at_ms) if landing else None,
            commit=landing.commit if landing else "",
            pull_request=(key.landing and key.landing.pull_request) or self._pull_requests.get(key),
            other_branches=tuple(sorted({each.branch for each in others} - {key.branch})),
        )

    def _unmerged_state(self, key: Key, work: Sequence[Stretch], last_ms: int) -> tuple[State, str]:
        if not key.branch:
            return "unknown", "no branch was out, or none is known"
        if key.branch == self._outcomes.default:
            return ("open", "not committed yet") if key.is_recent else ("unknown", "no commit is known to follow")
        use = self._use(key)
        if use.exists and self._now_ms - max(last_ms, use.tip_ms) <= _ABANDONED_AFTER_MS:
            return "open", ""
        if use.doubt:
            return "unknown", use.doubt
        if use.tip:
            return "abandoned", "idle" if use.exists else "deleted"
        # With no commit in sight, only a reflog that covers all the work shows that none was made.
        during = [self._stay(each.worktree, each.first_ms) for each in work if each.branch == key.branch]
        if during and all(stay and stay.branch == key.branch and (stay.end_ms or use.exists) for stay in during):
            return "abandoned", "nothing was committed"
        return "unknown", "no commit of it is known" if use.exists else "git has no trace of it"


def _merged_together(groups: Mapping[Key, Sequence[Stretch]]) -> Iterator[list[Key]]:
    """Branches that one pull request or squash brought in are one change. The one that it is named after comes first.

    A release's merge, or a pull's, brings in many changes, so a merge joins them only if it names a topic branch.
    """
    by_commit = defaultdict(list)
    for key, work in groups.items():
        if landing := key.landing:
            rank = landing.is_named, landing.how != "similar", -min(each.first_ms for each in work)
            by_commit[landing.commit].append((rank, landing, key))
        else:
            yield [key]
    for found in by_commit.values():
        found.sort(key=lambda each: each[0], reverse=True)
        keys, first = [key for _, _, key in found], found[0][1]
        is_one = (first.is_named or first.how != "merge") and not any(key.branch in TRUNKS for key in keys)
        yield from [keys] if is_one else ([key] for key in keys)
