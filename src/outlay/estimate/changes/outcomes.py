"""Works out from git what became of each branch: when it landed in the default branch, or whether it is still there.

Nothing here depends on today's date or on the spend, so the ledger can keep the answer until the repository changes.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from outlay.estimate.changes.commits import Commit, Graph, Refs
from outlay.estimate.changes.landings import Landing, named_landings, reverted_commits
from outlay.estimate.changes.squashes import ChangedPaths, Compared, Match, Search, Squashes
from outlay.files.git import TRUNKS
from outlay.ledger.project_work import PullRequest
from outlay.ledger.reflog import Move
from outlay.logs.findings import LAST_INSTANT_MS

_MOST_REBASED = 100

GONE = "its commits are gone"
SHALLOW = "the clone is too shallow"
PARTLY = "it may be in a commit that differs"
NOT_FETCHED = "nothing was fetched since"
WENT_INTO = "it went into "


class Use(msgspec.Struct):
    """One use of a branch's name, until it was begun afresh."""

    start_ms: int = 0
    landings: list[Landing] = []
    """Oldest first."""
    tip: str = ""
    tip_ms: int = 0
    """Its last commit after those, which has not landed. Empty if none is known."""
    exists: bool = False
    doubt: str = ""
    """Why it may have landed all the same."""
    is_by_others: bool = False
    """Nothing was committed on it here, and all its commits have other authors, as when it was only reviewed."""


class Outcomes(msgspec.Struct):
    """The ledger stores this as JSON, so the fields' names must stay."""

    default: str = ""
    branches: dict[str, list[Use]] = {}
    committed: dict[str, str] = {}
    """For each commit made here straight on the default branch, its id there now: a pull may have rebased it."""
    own_commits: list[tuple[int, str]] = []
    """The user's commits on the default branch that no branch brought, with their times, for want of a reflog."""
    reverted: set[str] = set()
    """The commits of the landings that were undone whole."""
    compared: Compared = msgspec.field(default_factory=lambda: Compared([], set()))


@dataclass
class _Draft:
    """A use, with the commits that its branch is known to have pointed to."""

    use: Use
    tips: dict[str, int] = field(default_factory=dict)
    """Each with its time."""
    landed_tip: str = ""
    """The last of them that was squashed."""

    def waiting(self) -> list[tuple[str, int]]:
        """The tips after the last landing, each with the time of the next."""
        after = max((landing.at_ms for landing in self.use.landings), default=0)
        tips = sorted((tip for tip, at_ms in self.tips.items() if at_ms > after), key=self.tips.__getitem__)
        return list(zip(tips, [*map(self.tips.__getitem__, tips[1:]), LAST_INSTANT_MS], strict=False))


@dataclass
class OutcomeFinder:
    """One search of the repository. What the `earlier` one found stands where git has since lost the evidence."""

    refs: Refs
    graph: Graph
    paths: ChangedPaths
    moves: Sequence[Move]
    """Of every worktree, oldest first."""
    links: Sequence[PullRequest]
    earlier: Outcomes

    def __post_init__(self) -> None:
        self.squashes = Squashes(self.refs, self.graph, self.graph.default, self.paths, self.earlier.compared)
        self._named = named_landings(self.refs, self.graph, self.moves, self.links)

    def outcomes(self, first_work_ms: Mapping[str, int]) -> Outcomes:
        """What became of the branches that were worked on, given when that work began."""
        default, moves = self.refs.default, defaultdict(list)
        for move in self.moves:
            moves[move.branch].append(move)
        drafts = {
            name: self._drafts(name, moves[name], first_ms)
            for name, first_ms in first_work_ms.items()
            if name != default
        }
        unsettled = every = [draft for each in drafts.values() for draft in each]
        while unsettled:  # a branch may go on after a squash, and be squashed again
            unsettled = self._land(unsettled)
        for name, each in drafts.items():
            for draft in each:
                self._finish(draft, self.earlier.branches.get(name, ()))
            self._note_authors(each, moves[name], self.earlier.branches.get(name, ()))
        self._look_in_other_branches(drafts)
        self._look_in_subjects([draft.use for draft in every])
        branches = self.earlier.branches | {name: [draft.use for draft in each] for name, each in drafts.items()}
        found = Outcomes(default, branches, dict(self.earlier.committed), compared=self.squashes.compared)
        found.reverted = self._reverted(every)
        if self.refs.shallow:  # deepening it would put commits before those that were compared
            found.compared.missed.clear()
        if default in first_work_ms:
            self._add_direct_commits(found, moves[default], every, first_work_ms[default])
        return found

    def _drafts(self, name: str, moves: Sequence[Move], first_ms: int) -> list[_Draft]:
        commits, landed_by = self.graph.commits, self.graph.landed_by
        drafts, last = [_Draft(Use())], ""
        for move in moves:
            id = move.commit_id
            if move.action == "checkout" and last and id != last and id in landed_by:  # it was made anew from there
                drafts.append(_Draft(Use(move.at_ms)))
            if move.action == "commit" or (id in commits and id not in landed_by):
                drafts[-1].tips.setdefault(id, commits[id].at_ms if id in commits else move.at_ms)
            last = id

        def at(instant_ms: int) -> _Draft:
            return drafts[bisect_right(drafts, instant_ms, key=lambda draft: draft.use.start_ms) - 1]

        for id in filter(commits.__contains__, self.refs.tips(name)):
            # A branch with no commit of its own is in the default branch too, but nothing of it was merged.
            if id not in landed_by or (commits[id].at_ms >= first_ms and (landed_by[id] != id or not moves)):
                at(commits[id].at_ms).tips.setdefault(id, commits[id].at_ms)
                at(commits[id].at_ms).use.exists = True
        drafts[-1].use.exists |= name in self.refs.local or (name in self.refs.remote and not drafts[1:])
        remembered: list[Landing] = []
        for use in self.earlier.branches.get(name, ()):
            remembered += (each for each in use.landings if each.commit in landed_by or each.commit not in commits)
            if use.tip:
                at(use.tip_ms).tips.setdefault(use.tip, use.tip_ms)
        for landing in {each.commit: each for each in (*remembered, *self._named.get(name, ()))}.values():
            at(landing.at_ms).use.landings.append(landing)
        for draft in drafts:
            last = max(draft.tips, key=draft.tips.__getitem__, default="")
            # A deleted branch whose commits live on in another, as after a rename, shares that branch's fate.
            if last and not draft.use.exists and (later := self._carried_by.get(last)):
                draft.tips.setdefault(later, commits[later].at_ms)
                draft.use.exists = True
        return drafts

    @cached_property
    def _carried_by(self) -> dict[str, str]:
        """For each unmerged commit, the tip of a branch that holds it."""
        carried: dict[str, str] = {}
        for tips in (*self.refs.local.values(), *self.refs.remote.values()):
            for tip in sorted(tips):
                carried |= {commit.id: tip for commit in self.graph.unmerged(tip, carried)}
        return carried

    def _land(self, drafts: Sequence[_Draft]) -> list[_Draft]:
        """Find each draft's next landing. Returns those that have one, and commits after it."""
        graph, searches = self.graph, {}
        for draft in drafts:
            for tip, until_ms in draft.waiting():
                if tip in graph.commits and tip not in graph.landed_by:
                    searches[id(draft), tip] = self._searches(tip, draft.landed_tip, until_ms)
        # The whole diffs first. Then one commit of each branch, and its others only if that one was found.
        matches = self.squashes.find({each[0] for each in searches.values() if each})
        left = [each for each in searches.values() if each[1:] and not matches[each[0]].is_exact]
        matches |= self.squashes.find({each[1] for each in left})
        matches |= self.squashes.find({search for each in left if matches[each[1]].is_exact for search in each[2:]})
        exact = {match.commit.id: each.pair[0] for each, match in matches.items() if match.commit and match.is_exact}
        for search, match in matches.items():  # of two tries at one change, only one was merged
            rival = exact.get(match.commit.id) if match.commit and not match.is_exact else None
            if rival and not any(tips >= {rival, search.pair[0]} for tips in self._related(drafts, rival)):
                matches[search] = Match()
        again = []
        for draft in drafts:
            waiting = draft.waiting()
            for position, (tip, until_ms) in enumerate(waiting, 1):
                found = [matches.get(search, Match()) for search in searches.get((id(draft), tip), ())]
                draft.use.doubt = PARTLY if found and found[0].is_doubtful else "" if found else SHALLOW
                landing = self._landing_of(tip, found)
                if not landing or landing.at_ms > until_ms:
                    continue
                if landing.how == "fast-forward" and any(each in graph.landed_by for each, _ in waiting[position:]):
                    continue
                draft.use.landings.append(msgspec.structs.replace(landing, at_ms=max(landing.at_ms, draft.tips[tip])))
                draft.landed_tip = tip
                again.append(draft)
                break
        return again

    def _related(self, drafts: Sequence[_Draft], tip: str) -> Iterator[set[str]]:
        """The commits below `tip`, and those of each branch that pointed to it."""
        yield {commit.id for commit in self.graph.unmerged(tip)}
        yield from (set(draft.tips) for draft in drafts if tip in draft.tips)

    def _searches(self, tip: str, landed_tip: str, until_ms: int) -> list[Search]:
        """One for the whole diff. Then, for a rebase that reworded them, one for each commit that has no copy."""
        commits = self.graph.unmerged(tip)
        if landed_tip and any(commit.id == landed_tip for commit in commits):
            landed = {commit.id for commit in self.graph.unmerged(landed_tip)}
            if not any(commit.is_merge for commit in commits if commit.id not in landed):
                commits = [commit for commit in commits if commit.id not in landed]
        if not (base := self.graph.base_of(commits)):
            return []
        plain = [commit for commit in commits if len(commit.parents) == 1]
        since_ms = max((min(commit.authored_ms, commit.at_ms) for commit in plain), default=0)
        searches = [Search((tip, base), since_ms, until_ms)]
        if until_ms == LAST_INSTANT_MS and 1 < len(plain) <= _MOST_REBASED:
            pairs = [(each.id, each.parents[0]) for each in plain if each.origin not in self.graph.copies]
            searches += [Search(pair, since_ms, until_ms, is_exact=True) for pair in pairs]
        return searches

    def _landing_of(self, tip: str, matches: Sequence[Match]) -> Landing | None:
        graph = self.graph
        if tip in graph.landed_by:
            commit = graph.commits[graph.landed_by[tip]]
            return Landing.by(commit, "fast-forward" if commit.id == tip else "merge")
        plain = [commit for commit in graph.unmerged(tip) if not commit.is_merge]
        copies = [graph.copies[commit.origin] for commit in plain if commit.origin in graph.copies]
        copies += [match.commit for match in matches[1:] if match.commit and match.is_exact]
        if plain and len(copies) == len(plain):
            last = max(copies, key=lambda commit: commit.at_ms)
            landing = Landing.by(graph.commits[graph.landed_by[last.id]], "rebase")
            return msgspec.structs.replace(landing, copies=tuple(commit.id for commit in copies))
        if matches and (squash := matches[0].commit):
            return Landing.by(squash, "squash" if matches[0].is_exact else "similar")
        return None

    def _finish(self, draft: _Draft, earlier: Sequence[Use]) -> None:
        use, graph = draft.use, self.graph
        use.landings.sort(key=lambda landing: landing.at_ms)
        if not (waiting := draft.waiting()):
            use.doubt = ""
            return
        use.tip = waiting[-1][0]
        use.tip_ms = draft.tips[use.tip]
        heard_ms = max(self.refs.fetched_ms, graph.default[-1].at_ms if graph.default else 0)
        if use.tip not in graph.commits:  # what was found while they were there still stands
            use.doubt = next((each.doubt for each in earlier if each.tip == use.tip and not each.exists), GONE)
        elif use.tip_ms < graph.cut_ms:
            use.doubt = SHALLOW
        elif self.refs.remotes and heard_ms < use.tip_ms:
            use.doubt = NOT_FETCHED

    @cached_property
    def _user(self) -> str:
        return self.refs.git("config", "user.email")[0].strip().lower()

    @cached_property
    def _own_authors(self) -> set[str]:
        """The user's address, and any other under which a branch's or the default branch's commit was made here."""
        made = (self.graph.commits.get(move.commit_id) for move in self.moves if move.action == "commit")
        # A commit that was picked or amended here keeps its author and its earlier time.
        return {self._user, *(each.author.lower() for each in made if each and each.authored_ms == each.at_ms)} - {""}

    @cached_property
    def _brought_by(self) -> dict[str, list[Commit]]:
        """For each commit on the default branch's first-parent line, those that it brought in, with itself."""
        brought = defaultdict(list)
        for commit in self.graph.default:
            brought[self.graph.landed_by[commit.id]].append(commit)
        return brought

    def _note_authors(self, drafts: Sequence[_Draft], moves: Sequence[Move], earlier: Sequence[Use]) -> None:
        """A squash's own author is no evidence, since a server may write it under another address."""
        graph, ends = self.graph, [*(draft.use.start_ms for draft in drafts[1:]), LAST_INSTANT_MS]
        for draft, end_ms in zip(drafts, ends, strict=True):
            use = draft.use
            during = [move for move in moves if use.start_ms <= move.at_ms < end_ms]
            if any(move.action == "commit" for move in during):
                continue
            merges = {landing.commit for landing in use.landings if landing.how in ("merge", "fast-forward")}
            for move in during:  # what was checked out before it landed
                if (id := graph.landed_by.get(move.commit_id)) and graph.commits[id].at_ms > move.at_ms:
                    merges.add(id)
            commits = [commit for tip in draft.tips for commit in graph.unmerged(tip)]
            commits += (commit for id in merges for commit in self._brought_by.get(id, ()))
            if authors := {commit.author.lower() for commit in commits if not commit.is_merge}:
                use.is_by_others = bool(self._own_authors) and authors.isdisjoint(self._own_authors)
            else:
                use.is_by_others = any(each.is_by_others for each in earlier if each.start_ms == use.start_ms)

    def _look_in_other_branches(self, drafts: Mapping[str, Sequence[_Draft]]) -> None:
        """A branch that was squashed into `develop`, a release or the branch below it was not abandoned.

        A rival try may have the same diff. So the commit must be a pull request's, or be in a branch that is long-lived
        or that one was cut from.
        """
        graph, holders = self.graph, defaultdict(set)
        for name in {*self.refs.local, *self.refs.remote}:
            for tip in self.refs.tips(name):
                for commit in graph.unmerged(tip):
                    holders[commit.id].add(name)
        searches, targets = [], {*TRUNKS}
        for name, use in ((name, draft.use) for name, each in drafts.items() for draft in each):
            own = [commit for commit in graph.unmerged(use.tip) if holders[commit.id] <= {name}]
            if not use.doubt and own and (base := graph.base_of(own)):
                searches.append((name, use, Search((use.tip, base), use.tip_ms + 1, LAST_INSTANT_MS)))
                targets |= holders[base] - {name}
        held = ((graph.commits[id], names) for id, names in holders.items() if names)
        commits = [commit for commit, names in held if commit.pull_request or names & targets]
        others = Squashes(
            self.refs, graph, sorted(commits, key=lambda each: each.at_ms), self.paths, Compared([], set())
        )
        matches = others.find({search for _, _, search in searches})
        for name, use, search in searches:
            if (squash := matches[search].commit) and name not in holders[squash.id]:
                use.doubt = WENT_INTO + min(holders[squash.id], key=lambda each: (each not in TRUNKS, each))

    def _look_in_subjects(self, uses: Sequence[Use]) -> None:
        """A squash titled like the branch's first commit may be that branch, with changes made on the server."""
        taken = {landing.commit for use in uses for landing in use.landings}
        squashed_ms = {
            commit.subject.rpartition(" (#")[0]: commit.at_ms
            for commit in self.graph.default
            if " (#" in commit.subject and commit.id not in taken
        }
        for use in uses:
            first = min(self.graph.unmerged(use.tip), key=lambda commit: commit.authored_ms, default=None)
            if first and not use.doubt and squashed_ms.get(first.subject, 0) >= use.tip_ms:
                use.doubt = PARTLY

    def _reverted(self, drafts: Sequence[_Draft]) -> set[str]:
        """A landing is undone by a revert of its merge or squash, or of every commit that it brought in."""
        graph, undone = self.graph, reverted_commits(self.refs, self.graph)
        found = set(undone)
        for draft in drafts if undone else ():
            after_ms = 0
            for landing in draft.use.landings:
                tips = [tip for tip, at_ms in draft.tips.items() if after_ms < at_ms <= landing.at_ms]
                own = [graph.commits[tip] for tip in tips if tip in graph.commits]
                own += [commit for tip in tips for commit in graph.unmerged(tip)]
                own += self._brought_by.get(landing.commit, ())
                landed = (graph.copies.get(commit.origin) for commit in own if not commit.is_merge)
                parts = {commit.id for commit in landed if commit}.union(landing.copies)
                if parts and parts <= undone:
                    found.add(landing.commit)
                elif landing.commit in parts:
                    found.discard(landing.commit)
                after_ms = landing.at_ms
        return found

    def _add_direct_commits(
        self, found: Outcomes, moves: Sequence[Move], drafts: Sequence[_Draft], since_ms: int
    ) -> None:
        graph = self.graph
        for move in moves:
            if move.action == "commit" and (commit := graph.commits.get(move.commit_id)):
                found.committed.pop(commit.id, None)
                if now := commit if commit.id in graph.landed_by else graph.copies.get(commit.origin):
                    found.committed[commit.id] = now.id
        brought = {graph.commits[tip].origin for draft in drafts for tip in draft.tips if tip in graph.commits}
        found.own_commits = sorted(
            (commit.authored_ms, commit.id)
            for commit in graph.default
            if commit.authored_ms > since_ms - 1000 and graph.landed_by[commit.id] == commit.id and not commit.is_merge
            if self._user in ("", commit.author.lower()) and not (commit.origin in brought or commit.pull_request)
        )
