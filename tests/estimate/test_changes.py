"""`changes`, on real repositories. Each row is a branch, its state, and its cost in units of $1.50."""

import csv
import io
import shutil
import tempfile
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import outlay
from tests.repositories import Repository


@pytest.fixture
def repo(home):
    return Repository(home)


def land(repo, name, style):
    if style not in ("fast-forward", "open"):
        repo.commit()  # the default branch has moved on
    if style in ("merge", "fast-forward"):
        repo.git("merge", "--no-edit", name)
    elif style == "unnamed merge":
        repo.git("merge", "-m", "Bring it in", repo.git("rev-parse", name))
    elif style == "squash":
        repo.squash(name)
    elif style == "rebase":
        repo.git("rebase", "main", name)
        repo.git("checkout", "main")
        repo.git("merge", "--ff-only", name)
    elif style in ("rebase elsewhere", "reworded"):
        for commit in repo.git("rev-list", "--reverse", f"main..{name}").split():
            repo.git("cherry-pick", commit)
            if style == "reworded":
                repo.git("commit", "--amend", "--reset-author", "-m", "Say it better")


STYLES = ["merge", "unnamed merge", "fast-forward", "squash", "rebase", "rebase elsewhere", "reworded"]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("afterwards", ["deleted", "the reflog expired"])
def test_every_style_of_merge_is_found(repo, style, afterwards):
    repo.branch("cart", 2)
    land(repo, "cart", style)
    repo.git("branch", "-D", "cart") if afterwards == "deleted" else repo.forget()

    assert repo.changes() == [("cart", "merged", 2)]


def test_abandoned_work_counts_and_open_work_stands_apart(repo, cli):
    for name, weight in (("cart", 1), ("tax", 2), ("dropped", 5), ("going", 40)):
        repo.branch(name, weight)
    land(repo, "cart", "merge")
    repo.squash("tax", "Add tax (#7)")
    repo.git("branch", "-D", "dropped")
    before = {path: path.read_bytes() for path in repo.root.rglob("*") if path.is_file()}
    report = cli.json("changes", "--project-root", repo.root)

    assert report["cost_per_merged_change"] == "6"
    assert [(row["branch"], row["state"], row["pull_request"]) for row in report["changes"]] == [
        ("going", "open", None),
        ("dropped", "abandoned", None),
        ("tax", "merged", 7),
        ("cart", "merged", None),
    ]
    assert cli("changes", cwd=repo.root).stdout.startswith("$6.00 per merged change in shop")
    rows = csv.DictReader(io.StringIO(outlay.format_report(outlay.changes(project_root=repo.root), "csv")))
    assert [row["list_cost_usd"] for row in rows] == ["60", "7.5", "3", "1.5"]
    assert before == {path: path.read_bytes() for path in repo.root.rglob("*") if path.is_file()}


def test_a_branch_is_abandoned_after_thirty_days_and_one_with_no_commit_is_not_merged(home):
    repo = Repository(home, days_ago=50)
    repo.branch("old")
    repo.branch("old-and-empty", commits=0)
    repo.wait(days=40)
    repo.branch("empty", commits=0)
    repo.commit()

    assert repo.changes() == [("old", "abandoned", 1), ("old-and-empty", "abandoned", 1), ("empty", "open", 1)]
    assert repo.report.cost_per_merged_change is None


def test_a_name_that_is_used_again_is_another_change(repo):
    for weight, style in enumerate(["squash", "dropped", "merge", "fast-forward", "fast-forward", "open"], 1):
        repo.branch("fix", weight)
        land(repo, "fix", style)
        if style != "open":
            repo.git("branch", "-D", "fix")

    states = ["merged", "abandoned", "merged", "merged", "merged", "open"]
    assert repo.changes() == [("fix", state, weight) for weight, state in enumerate(states, 1)]


@pytest.mark.parametrize("style", ["merge", "squash"])
def test_a_branch_that_goes_on_after_each_merge(repo, style):
    repo.branch("long")
    for weight in (2, 4):
        land(repo, "long", style)
        repo.git("checkout", "long")
        repo.claude(weight)
        repo.commit()
        repo.git("checkout", "main")

    assert repo.changes() == [("long", "merged", 1), ("long", "merged", 2), ("long", "open", 4)]


def test_a_branch_with_only_one_commit_picked_is_not_merged(repo):
    repo.branch("cart")
    repo.commit()
    repo.git("cherry-pick", "cart~")

    assert repo.changes() == [("cart", "open", 1)]


@pytest.mark.parametrize(("kept", "state"), [(9, "merged"), (5, "unknown"), (1, "abandoned")])
def test_a_squash_that_a_reviewer_changed(repo, kept, state):
    repo.git("checkout", "-b", "cart")
    repo.claude()
    repo.commit(cart="".join(f"line {n}\n" for n in range(10)))
    repo.git("checkout", "main")
    repo.commit(cart="".join(f"line {n}\n" for n in range(kept)) + "reviewed\n", notes="more")
    repo.git("branch", "-D", "cart")

    assert repo.changes() == [("cart", state, 1)]


def test_of_two_close_tries_only_the_one_that_was_taken_is_merged(repo):
    for name in ("first", "second"):
        repo.git("checkout", "-b", name, "main")
        repo.claude()
        repo.commit(cart="".join(f"line {n}\n" for n in range(10)) + name)
    repo.git("checkout", "main")
    repo.squash("second")
    repo.git("branch", "-D", "first", "second")

    assert repo.changes() == [("first", "abandoned", 1), ("second", "merged", 1)]


def test_a_linked_pull_request_names_a_squash(repo):
    repo.branch("cart")
    repo.claude(1, "s", branch="cart")
    repo.claude_line("s", branch="cart", type="pr-link", prNumber=12, prRepository="dev/shop", prUrl="u")
    repo.squash("cart", "Add a cart (#12)")
    repo.git("branch", "-D", "cart")
    repo.forget()

    assert repo.changes() == [("cart", "merged", 2)]


def test_a_squash_is_found_though_the_lines_around_it_have_moved(repo):
    repo.commit(cart="a\nb\nc\nd\n")
    repo.git("checkout", "-b", "cart")
    repo.claude()
    repo.commit(cart="a\nb\nc\nD\n")
    repo.git("checkout", "main")
    repo.commit(cart="new\na\nB\nc\nd\n")
    repo.squash("cart")

    assert repo.changes() == [("cart", "merged", 1)]
    assert repo.report.changes[0].reason == "squash"


def test_work_on_a_rebases_conflict_is_the_branchs(repo):
    repo.git("checkout", "-b", "cart")
    repo.claude()
    repo.commit(cart="ours")
    repo.git("checkout", "main")
    repo.commit(cart="theirs")
    repo.git("checkout", "cart")
    repo.git("rebase", "main", check=False)
    repo.claude(2)

    assert repo.changes() == [("cart", "open", 3)]


def test_a_rival_edit_or_shared_generated_files_are_no_merge(repo):
    repo.commit(version="1\n")
    generated = "".join(f"generated {n}\n" for n in range(50))
    for name, files in (("bump", {"version": "2\n"}), ("docs", {"docs": "mine\n", "lock": generated})):
        repo.git("checkout", "-b", name, "main")
        repo.claude()
        repo.commit(**files)
    repo.git("checkout", "main")
    repo.commit(version="3\n", lock=generated)
    repo.git("branch", "-D", "bump", "docs")

    assert repo.changes() == [("bump", "abandoned", 1), ("docs", "unknown", 1)]


def test_a_branch_that_was_compared_in_vain_is_found_once_it_is_squashed(repo):
    repo.branch("cart")
    repo.commit()
    assert repo.changes() == [("cart", "open", 1)]
    repo.squash("cart")

    assert repo.changes() == [("cart", "merged", 1)]


def test_a_repository_with_no_commit(repo, home):
    repo.git("init", "-b", "main", new := home / "new")
    repo.claude(cwd=new, branch="main")

    assert repo.changes(new) == [("main", "unknown", 1)]


def test_changes_and_a_forecast_may_replace_their_earlier_reports(repo, cli):
    for turn in range(3):
        for command, name in (("changes", "a.txt"), ("changes", "a.csv"), ("changes", "a.json"), ("forecast", "b.md")):
            cli(command, "--project-root", repo.root, "-o", name)
        for name in "abc":
            repo.branch(f"{name}{turn}", commits=1)
            repo.squash(f"{name}{turn}")
    cli("changes", "--project-root", repo.root, "-o", "a.csv")

    assert len(Path("a.csv").read_text().splitlines()) == 10


@pytest.mark.parametrize("afterwards", ["deleted", "idle"])
def test_a_squash_into_another_branch_is_not_abandoned(home, afterwards):
    repo = Repository(home, days_ago=40)
    repo.git("branch", "develop")
    for name, weight in (("cart", 1), ("tax", 2), ("dropped", 4)):
        repo.git("checkout", "develop")
        repo.branch(name, weight, commits=1)
        if name != "dropped":
            repo.git("checkout", "develop")
            repo.squash(name)
    repo.git("checkout", "main")
    if afterwards == "deleted":
        repo.git("branch", "-D", "cart", "tax", "dropped")

    assert repo.changes() == [("cart", "unknown", 1), ("tax", "unknown", 2), ("dropped", "abandoned", 4)]
    assert repo.report.changes[-1].reason == "it went into develop"
    assert "--default-branch develop" in repo.report.caveats[0]
    repo.git("merge", "--no-ff", "--no-edit", "develop")
    assert repo.changes() == [("cart", "merged", 1), ("tax", "merged", 2), ("dropped", "abandoned", 4)]


@pytest.mark.parametrize("style", ["merge", "squash"])
def test_branches_that_were_merged_as_one_are_one_change(repo, style):
    repo.branch("cart", 1)
    for name, weight in (("helper", 2), ("look", 4)):
        repo.git("checkout", "cart")
        repo.branch(name, weight)
        repo.git("checkout", "cart")
        repo.git("merge", name)
    repo.git("checkout", "main")
    land(repo, "cart", style)

    assert repo.changes() == [("cart", "merged", 7)]
    assert repo.report.changes[0].other_branches == ("helper", "look")


def test_a_later_try_with_the_same_diff_does_not_save_a_deleted_one(repo):
    for name in ("first", "second"):
        repo.git("checkout", "-b", name, "main")
        repo.claude()
        repo.commit(cart="fixed\n")
    repo.git("branch", "-D", "first")

    assert repo.changes() == [("first", "abandoned", 1), ("second", "open", 1)]


def test_a_release_does_not_join_the_changes_in_it(repo):
    repo.git("branch", "develop")
    for name in ("cart", "tax"):
        repo.git("checkout", "develop")
        repo.branch(name)
        repo.git("branch", "-f", "develop", name)
    land(repo, "develop", "merge")

    assert repo.changes() == [("cart", "merged", 1), ("tax", "merged", 1)]


def test_a_session_that_began_on_an_old_branch_is_for_the_change_that_it_committed(repo):
    repo.branch("cart")
    repo.squash("cart")
    repo.git("checkout", "cart")
    repo.wait(days=3)
    repo.claude(2, "aside")
    repo.claude(4, "next")
    repo.git("checkout", "-b", "tax", "main")
    repo.claude(8, "next")
    repo.commit()

    assert repo.changes() == [("cart", "merged", 1), ("cart", "open", 2), ("tax", "open", 12)]


def test_a_pull_request_that_was_rewritten_on_the_server_is_not_abandoned(repo):
    repo.git("checkout", "-b", "cart")
    repo.claude()
    repo.commit("Add the cart", cart="one\n")
    repo.git("checkout", "main")
    repo.commit("Add the cart (#4)", cart="another\n")
    repo.git("branch", "-D", "cart")

    assert repo.changes() == [("cart", "unknown", 1)]


def test_a_renamed_branch_is_not_abandoned(repo):
    repo.branch("wip")
    repo.git("branch", "-m", "wip", "tax")
    repo.git("checkout", "-b", "tmp")
    repo.claude(2)
    repo.git("branch", "-m", "cart")
    repo.claude(2)
    repo.commit()
    repo.git("checkout", "main")
    land(repo, "cart", "squash")

    assert repo.changes() == [("wip", "open", 1), ("cart", "merged", 4)]


def test_work_on_the_default_branch_belongs_to_the_commit_that_followed(repo):
    repo.claude(1, "s")
    repo.claude(1, "s")
    repo.commit("First")
    repo.claude(4, "s")
    repo.commit("Secnod")
    repo.git("commit", "--amend", "-m", "Second")
    repo.claude(8, "s")
    repo.git("checkout", "-b", "cart")
    repo.commit()
    repo.git("checkout", "main")
    land(repo, "cart", "merge")
    repo.claude(16, "s")
    repo.wait(days=19)
    repo.claude(32, "s")
    rows = [("main", "merged", 2), ("main", "merged", 4), ("cart", "merged", 8), ("main", "unknown", 16)]

    assert repo.changes() == [*rows, ("main", "open", 32)]
    assert [change.title for change in repo.report.changes[-2:]] == ["Second", "First"]


def test_with_no_reflog_it_belongs_to_the_users_own_next_commit(repo):
    repo.claude()
    repo.git("commit", "--allow-empty", "--author", "Other <other@example.test>", "-m", "Theirs")
    repo.commit("Mine")
    repo.forget()

    assert repo.changes() == [("main", "merged", 1)]
    assert repo.report.changes[0].title == "Mine"


def test_what_was_learnt_outlives_the_evidence_and_what_was_never_seen_is_unknown(repo):
    repo.branch("cart")
    repo.branch("dropped")
    land(repo, "cart", "squash")
    repo.git("branch", "-D", "cart", "dropped")
    learnt = repo.changes()
    repo.branch("unseen")
    repo.git("branch", "-D", "unseen")
    repo.forget()
    repo.git("branch", "develop")
    outlay.changes(project_root=repo.root, default_branch="develop")
    repo.git("branch", "-m", "main", "master")

    assert learnt == [("cart", "merged", 1), ("dropped", "abandoned", 1)]
    assert repo.changes() == [*learnt, ("unseen", "unknown", 1)]
    assert repo.report.cost_per_merged_change == 3


def test_a_merge_that_was_undone_is_not_remembered(repo):
    repo.branch("cart")
    land(repo, "cart", "merge")
    assert repo.changes() == [("cart", "merged", 1)]
    repo.git("reset", "--hard", "HEAD~")

    assert repo.changes() == [("cart", "open", 1)]


@pytest.mark.parametrize(
    "subject",
    [
        "Merge pull request #4 from dev/fix/cart",
        "Merge branch 'fix/cart' into 'main'",
        "Merged in fix/cart (pull request #4)",
        "Merge pull request 'Mend the cart' (#4) from fix/cart into main",
        "Merge remote-tracking branch 'origin/fix/cart'",
    ],
)
def test_a_merge_names_a_branch_that_has_left_no_other_trace(repo, subject):
    repo.branch("fix/cart")
    repo.git("merge", "--no-ff", "-m", subject, "fix/cart")
    repo.git("branch", "-D", "fix/cart")
    repo.forget()

    assert repo.changes() == [("fix/cart", "merged", 1)]


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_removed_worktree(repo, home, is_seen):
    repo.git("worktree", "add", "-b", "cart", other := home / "shop-cart")
    repo.claude(cwd=other)
    repo.commit(cwd=other)
    if is_seen:
        outlay.sync()
    land(repo, "cart", "squash" if is_seen else "merge")
    repo.git("worktree", "remove", other)
    repo.git("branch", "-D", "cart")
    repo.claude(cwd=home / "unrelated", branch="cart")

    assert repo.changes() == [("cart", "merged", 1)]


def test_a_folder_that_was_renamed_before_any_scan(repo, home):
    repo.branch("cart")
    land(repo, "cart", "squash")

    assert repo.changes(repo.root.rename(home / "store")) == [("cart", "merged", 1)]


def test_two_clones_and_a_default_branch_that_only_the_remote_has(repo, home):
    repo.git("branch", "-m", "release")
    repo.git("clone", ".", one := home / "one")
    repo.git("clone", ".", two := home / "two")
    for clone in (one, two):
        repo.git("checkout", "-b", clone.name, cwd=clone)
        repo.git("branch", "-D", "release", cwd=clone)
        repo.claude(cwd=clone)
        repo.commit(cwd=clone)
    repo.git("fetch", one, "one")
    repo.squash("FETCH_HEAD")
    repo.git("fetch", cwd=one)

    assert repo.changes(two) == [("one", "merged", 1), ("two", "open", 1)]
    assert repo.report.default_branch == "release"


def test_a_shallow_clone_calls_nothing_abandoned_that_it_cannot_see(home):
    repo = Repository(home, days_ago=50)
    repo.branch("cart")
    land(repo, "cart", "squash")
    repo.commit()
    repo.git("clone", "--depth=1", "--no-single-branch", repo.root.as_uri(), home / "shallow")
    shutil.rmtree(repo.root)
    (home / "shallow").rename(repo.root)

    assert repo.changes() == [("cart", "unknown", 1)]
    assert "shallow" in repo.report.caveats[0]


@pytest.mark.parametrize("lacking", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_nothing(home, lacking):
    repo = Repository(home, days_ago=50)
    repo.branch("cart")
    land(repo, "cart", "squash")
    repo.git("config", "uploadpack.allowFilter", "true")
    origin = repo.root.rename(home / "origin")
    repo.git("clone", f"--filter={lacking}", "--no-checkout", origin.as_uri(), repo.root, cwd=home)
    packs = sorted((repo.root / ".git/objects").rglob("*"))

    assert repo.changes() == [("cart", "unknown", 1)]
    assert sorted((repo.root / ".git/objects").rglob("*")) == packs


def test_a_floor_has_no_exact_cost_per_change(repo):
    repo.branch("cart")
    repo.claude(branch="cart", stop_reason=None)
    land(repo, "cart", "merge")
    repo.changes()

    assert repo.report.to_json()["cost_per_merged_change"] is None
    assert outlay.format_report(repo.report).startswith("≥$3.00 per merged change")


def test_bad_arguments_are_refused(repo, cli):
    assert "not a git repository" in cli.refusal("changes")
    assert "no branch" in cli.refusal("changes", "--project-root", repo.root, "--default-branch", "trunk")


@settings(max_examples=6)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([*STYLES, "dropped", "direct"])), min_size=3, max_size=6)
)
def test_any_history_gives_each_change_its_own_spend(home, steps):
    repo, expected = Repository(home, Path(tempfile.mkdtemp(dir=home)).name + "/shop"), []
    for weight, (name, style) in enumerate(steps, 1):
        if style == "direct":
            repo.claude(weight)
            repo.commit()
        else:
            repo.branch(name, weight)
            land(repo, name, style)
            repo.git("branch", "-D", name)
        expected.append(
            ("main" if style == "direct" else name, "abandoned" if style == "dropped" else "merged", weight)
        )

    assert repo.changes() == expected
    assert sum(change.cost.known for change in repo.report.changes) == Decimal("1.5") * sum(range(len(steps) + 1))


def review(repo, home, style):
    """Another person pushes `theirs`, which is checked out and read here, and then lands on the server."""
    repo.git("clone", repo.root, other := home / "other")
    repo.git("config", "user.email", "other@example.test", cwd=other)
    repo.git("checkout", "-b", "theirs", cwd=other)
    repo.commit(cwd=other)
    repo.git("fetch", other, "theirs:theirs")
    repo.git("checkout", "theirs")
    repo.claude(1)
    if style == "fixed here":
        repo.commit()
    repo.git("checkout", "main")
    land(repo, "theirs", "squash" if style == "fixed here" else style)
    repo.git("branch", "-D", "theirs")


@pytest.mark.parametrize("style", ["merge", "unnamed merge", "fast-forward", "squash", "rebase elsewhere", "dropped"])
def test_a_branch_that_was_only_reviewed_here_is_no_cheap_change(repo, home, style):
    repo.branch("cart", 10)
    land(repo, "cart", "merge")
    review(repo, home, style)

    for _ in range(2):
        assert repo.changes() == [("cart", "merged", 10), ("theirs", "unknown", 1)]
        assert repo.report.cost_per_merged_change == 15
        assert "1 branch that only others committed to" in repo.report.caveats[0]
        repo.forget()
        repo.commit()


def test_anothers_branch_counts_once_it_has_a_commit_made_here(repo, home):
    review(repo, home, "fixed here")

    assert repo.changes() == [("theirs", "merged", 1)]


def test_requests_from_a_folder_above_are_named_beside_the_figure(repo, home):
    repo.claude(4, cwd=home, branch="HEAD")
    repo.claude(8, cwd=home / "elsewhere", branch="HEAD")
    repo.branch("cart")
    land(repo, "cart", "merge")
    repo.claude(16, cwd=home, branch="HEAD")  # no commit follows it

    assert repo.changes() == [("cart", "merged", 1)]
    assert "Left out: 1 request ($6.00) from a folder above" in outlay.format_report(repo.report).partition("State")[0]


def test_a_session_from_a_folder_above_is_not_credited_with_a_commit_made_meanwhile(repo, home):
    repo.git("checkout", "-b", "cart")
    repo.claude(2, "above", cwd=home, branch="HEAD")
    repo.commit()
    repo.claude(1, "above", cwd=home, branch="HEAD")

    assert repo.changes() == []
    assert "Left out" in repo.report.caveats[0]


def test_a_commit_by_an_agent_inside_is_not_that_of_one_above(repo, home):
    repo.git("checkout", "-b", "cart")
    repo.claude(8, "above", cwd=home, branch="HEAD")
    repo.claude(1, "inside", branch="cart")
    repo.commit()
    repo.claude(1, "inside", branch="cart")
    repo.claude(8, "above", cwd=home, branch="HEAD")

    assert repo.changes() == [("cart", "open", 2)]


@pytest.mark.parametrize("style", STYLES)
def test_reverted_work_is_abandoned_until_it_is_applied_again(repo, style):
    repo.branch("tax", 1)
    land(repo, "tax", "merge")
    repo.branch("cart", 2)
    land(repo, "cart", style)
    undone = [("-m", 1, "HEAD")] if "merge" in style else [("HEAD",)] if style == "squash" else [("HEAD",), ("HEAD~2",)]

    for arguments in undone:
        assert repo.changes()[1] == ("cart", "merged", 2)
        repo.git("revert", "--no-edit", *arguments)
    assert repo.changes() == [("tax", "merged", 1), ("cart", "abandoned", 2)]
    assert (repo.report.changes[0].reason, repo.report.cost_per_merged_change) == ("reverted", Decimal("4.5"))
    repo.git("revert", "--no-edit", "HEAD")
    assert repo.changes()[1] == ("cart", "merged", 2)


@pytest.mark.parametrize("subject", ['Revert "Add a cart" (#9)', 'Revert "Add a cart (#7)" (#9)'])
def test_a_revert_that_a_server_squashed_is_known_by_its_subject(repo, subject):
    repo.branch("cart")
    repo.squash("cart", "Add a cart (#7)")
    repo.git("revert", "--no-commit", "HEAD")
    repo.git("commit", "-m", subject)

    assert repo.changes() == [("cart", "abandoned", 1)]


def test_a_reverted_squash_that_is_picked_again_is_merged(repo):
    repo.branch("cart")
    land(repo, "cart", "squash")
    repo.git("revert", "--no-edit", "HEAD")
    repo.git("cherry-pick", "HEAD~1")

    assert repo.changes() == [("cart", "merged", 1)]


@pytest.mark.parametrize(("ending", "state"), [(".", "abandoned"), (" (Add)", "abandoned"), (" in part.", "merged")])
def test_a_revert_may_abbreviate_its_commit_or_undo_only_part(repo, ending, state):
    repo.branch("cart")
    land(repo, "cart", "squash")
    body = f"This reverts commit {repo.git('rev-parse', '--short', 'HEAD').strip()}{ending}"
    repo.git("commit", "--allow-empty", "-m", "Revert the cart", "-m", body)

    assert repo.changes() == [("cart", state, 1)]


def test_a_reverted_commit_on_the_default_branch_is_abandoned(repo):
    repo.claude()
    repo.commit()
    repo.git("revert", "--no-edit", "HEAD")

    assert repo.changes() == [("main", "abandoned", 1)]
