"""No work vanishes when git, a teammate, a move or a wrong clock changes things between captures."""

import json
import shutil
import subprocess
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import outlay

WRONG_CLOCKS = [datetime(2001, 1, 1, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC)]


def git(folder, *arguments):
    identity = ("-c", "user.name=t", "-c", "user.email=t@shop.test", "-c", "init.defaultBranch=main")
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "--allow-empty", "-m", "work")


def rename(shop, name):
    shop.root = shop.root.rename(shop.root.with_name(name))


def reply_at(shop, clock, output, session):
    right, shop.now = shop.now, clock
    shop.reply(output, session)
    shop.now = right


def said(shop):
    return "\n".join(shop.last.warnings)


@pytest.fixture
def repo(shop):
    """A real repository, whose first capture is committed."""
    git(shop.root, "init")
    shop.begin()
    commit(shop.root)
    return shop


def pull_a_teammates_capture(shop):
    shop.wait(minutes=1)
    instant = shop.now.isoformat()
    record = {"cycle_id": "theirs-1", "spec": "earlier", "work_metric": 1, "format": 1, "ended_at": instant}
    shop.append(shop.history, record | {"uuid_range": ["theirs", "theirs"]})
    mark = {"last_uuid": "theirs", "last_timestamp": instant, "session_id": "theirs", "transcript_path": "/theirs"}
    shop.history.with_name("watermark.json").write_text(json.dumps(mark))


@pytest.mark.parametrize("watermark_is_committed", [True, False])
def test_a_teammates_capture_counted_none_of_this_machines_work(shop, watermark_is_committed):
    shop.reply(900, "long-ago")
    shop.reply(5000, "a")
    pull_a_teammates_capture(shop)
    if not watermark_is_committed:
        shop.history.with_name("watermark.json").unlink()
    shop.reply(70, "a")
    shop.reply(3, "b")

    assert shop.capture() == 5073
    assert "leaves out 1 older session" in said(shop)
    assert shop.capture(session="long-ago") == 900


def test_without_claims_a_capture_starts_after_this_machines_last_cycle(shop):
    shop.begin()
    shop.reply(5000, "a")
    pull_a_teammates_capture(shop)
    shutil.rmtree(shop.root / ".git/outlay")
    shop.reply(70, "b")

    assert shop.capture() == 5070


@pytest.mark.parametrize("synced", [True, False])
@pytest.mark.parametrize("left_behind", ["nothing", "a folder", "a link"])
def test_a_renamed_repository_keeps_its_work(shop, synced, left_behind):
    shop.begin()
    (shop.root / "src").mkdir()
    shop.reply(5000, "a", cwd=shop.root / "src")
    if synced:
        outlay.sync()
    old = shop.root
    rename(shop, "store")
    if left_behind == "a folder":
        old.mkdir()
    elif left_behind == "a link":
        old.symlink_to(shop.root)
    shop.reply(70, "b")

    assert (shop.capture(), said(shop)) == (5070, "")


def test_another_project_at_the_old_path_keeps_its_own_work(shop):
    shop.begin()
    old = shop.root
    rename(shop, "store")
    (old / ".git").mkdir(parents=True)
    shop.reply(5000, "theirs", cwd=old)
    shop.reply(70, "b")

    assert shop.capture() == 70
    assert "where another is now" in said(shop)


def test_a_repository_moved_into_its_old_folder_leaves_its_new_neighbours_work(shop):
    shop.begin()
    shop.reply(5000, "a")
    old = shop.root
    rename(shop, "moving")
    (old / "frontend/.git").mkdir(parents=True)
    shop.root = shop.root.rename(old / "backend")
    shop.reply(900, "theirs", cwd=old / "frontend")
    shop.reply(70, "b")

    assert shop.capture() == 5070


def test_a_repository_renamed_before_its_first_capture_is_told_how_to_take_its_work(shop):
    shop.reply(5000, "a")
    rename(shop, "store")

    assert shop.capture() is None
    assert "--session a" in said(shop)
    assert shop.capture(session="a") == 5000


@pytest.mark.parametrize("folder", ["shop-login", "shop_fix_login", "shop.worktrees/one", "worktrees/shop/one"])
def test_a_removed_worktree_that_names_the_repository_and_its_branch_counts(repo, home, folder):
    git(repo.root, "worktree", "add", "-b", "fix/login", home / folder)
    repo.reply(5000, "a", cwd=home / folder, branch="fix/login")
    commit(home / folder)
    git(repo.root, "merge", "fix/login")
    git(repo.root, "worktree", "remove", home / folder)
    git(repo.root, "branch", "-d", "fix/login")
    repo.reply(70, "b")

    assert sum(change.work for change in outlay.changes(project_root=repo.root).changes) == 5071
    assert repo.capture() == 5070


@pytest.mark.parametrize("removal", ["deleted", "removed after a capture"])
def test_a_worktree_that_git_listed_counts_whatever_its_name(repo, home, removal):
    git(repo.root, "worktree", "add", "--detach", home / "tree")
    if removal != "deleted":
        repo.capture()
        git(repo.root, "worktree", "remove", home / "tree")
    shutil.rmtree(home / "tree", ignore_errors=True)
    repo.reply(5000, "a", cwd=home / "tree")

    if removal == "deleted":
        assert sum(change.work for change in outlay.changes(project_root=repo.root).changes) == 5001
    assert repo.capture() == 5000


@pytest.mark.parametrize("folder", ["login", "shop-api"])
def test_work_in_any_other_folder_that_is_gone_is_named_once_and_can_be_taken(repo, home, folder):
    git(repo.root, "branch", "login")
    repo.reply(5000, "a", cwd=home / folder, branch="login")
    repo.reply(70, "b")

    assert sum(change.work for change in outlay.changes(project_root=repo.root).changes) == 71
    assert repo.capture() == 70
    assert f"{home / folder} is gone" in said(repo)
    assert "--session a" in said(repo)
    assert (repo.capture(), said(repo)) == (None, "")
    assert repo.capture(branch="login") is None
    assert "--session takes a" in said(repo)
    assert repo.capture(session="a") == 5000
    assert repo.capture(session="a") is None


@pytest.mark.parametrize("discard", [("checkout", "."), ("reset", "--hard"), ("stash",), ("rm", "-rf", ".aria")])
def test_a_cycle_that_git_discards_is_put_back(repo, discard):
    repo.reply(5000)
    repo.capture("one")
    git(repo.root, *discard)
    repo.reply(70)

    assert repo.capture("two") == 70
    assert "put back" in said(repo)
    assert repo.works() == [("one", 5000), ("two", 70)]


def test_capturing_a_discarded_spec_again_gives_its_record(repo):
    repo.reply(5000)
    repo.capture("one")
    git(repo.root, "checkout", ".")

    assert repo.capture("one") == 5000
    assert repo.works() == [("one", 5000)]


def test_growth_that_git_discards_is_put_back(repo):
    repo.reply(5, response="long")
    repo.capture("one")
    commit(repo.root)
    repo.reply(60, response="long")
    repo.capture()
    git(repo.root, "checkout", ".")
    repo.capture()

    assert repo.works() == [("one", 60)]


def test_a_cycle_on_another_branch_stays_there_until_that_is_deleted(repo):
    git(repo.root, "checkout", "-b", "one")
    repo.reply(5000)
    repo.capture("報表")
    commit(repo.root)
    git(repo.root, "checkout", "main")

    repo.capture("next")
    assert repo.works() == []
    git(repo.root, "branch", "-D", "one")
    repo.capture("next")
    assert repo.works() == [("報表", 5000)]


def test_a_cycle_that_went_with_its_worktree_is_put_back(repo, home):
    git(repo.root, "worktree", "add", home / "tree")
    repo.reply(5000, cwd=home / "tree")
    repo.capture("one", project_root=home / "tree")

    repo.capture()
    assert repo.works() == []
    git(repo.root, "worktree", "remove", "--force", home / "tree")
    repo.capture()
    assert repo.works() == [("one", 5000)]


@pytest.mark.parametrize("edit", [{"work_metric": None}, {"work_metric": 9}, {"cycle_id": "mine", "spec": "mine"}])
def test_an_edited_record_is_left_as_it_is(shop, edit):
    shop.reply(5000)
    shop.capture()
    shop.history.write_text(edited := json.dumps(shop.last.record | edit) + "\n")

    assert (shop.capture(), said(shop)) == (None, "")
    assert shop.history.read_text() == edited


def test_a_line_that_a_merge_repeats_counts_once(shop):
    shop.reply(5000)
    shop.capture()
    shop.append(shop.history, shop.last.record)

    assert [entry.work for entry in outlay.history(project_root=shop.root).entries] == [5000]


@pytest.mark.parametrize("session", ["a", "b"])
def test_a_clock_in_the_future_does_not_hide_later_work(shop, session):
    shop.reply(100, "a")
    reply_at(shop, WRONG_CLOCKS[1], 20, session)
    assert shop.capture() == 120
    mark = json.loads(shop.history.with_name("watermark.json").read_text())
    assert datetime.fromisoformat(mark["last_timestamp"]) <= datetime.now(UTC)
    shop.reply(3, "c")
    shop.reply(4, "a")

    assert shop.capture() == 7


@pytest.mark.parametrize("session", ["old", "earlier", "new"])
@pytest.mark.parametrize("from_watermark", [True, False])
def test_new_work_with_a_clock_in_the_past_is_taken(shop, session, from_watermark):
    shop.reply(9000, "old")
    shop.begin()
    if from_watermark:
        shutil.rmtree(shop.root / ".git/outlay")
        assert shop.capture() is None
    reply_at(shop, WRONG_CLOCKS[0], 20, session)

    assert shop.capture() == 20


def test_a_copy_of_one_old_log_is_older_work(shop):
    shop.begin()
    shop.wait(days=-60)
    shop.reply(5000, "copied")
    shop.wait(days=61)
    shop.reply(70, "b")

    assert shop.capture() == 70
    assert "1 session turned up" in said(shop)
    assert (shop.capture(), said(shop)) == (None, "")
    assert shop.capture(session="copied") == 5000


def test_a_copy_of_many_old_logs_is_older_work(shop):
    shop.begin()
    for session in "abcd":
        reply_at(shop, WRONG_CLOCKS[0], 20, session)

    assert shop.capture() is None
    assert "4 sessions turned up" in said(shop)
    assert shop.capture(since="2000-01-01") == 80


@pytest.mark.parametrize("scope", [{"session": "a"}, {"branch": "login"}])
def test_naming_work_that_was_marked_unrelated_says_so(shop, scope):
    shop.begin()
    shop.reply(5000, "a", branch="login")
    outlay.set_aside(project_root=shop.root)

    assert shop.capture(**scope) is None
    assert "--set-aside" in said(shop)


def test_naming_a_branch_from_before_the_first_capture_says_how_to_take_it(shop):
    shop.reply(5000, "a", branch="login")
    shop.begin()
    shop.reply(70, "b", branch="login")

    assert shop.capture(branch="login") == 70
    assert "add --since" in said(shop)
    assert (shop.capture(branch="login", since="2026-01-01"), said(shop)) == (5000, "")
    assert (shop.capture(branch="login"), said(shop)) == (None, "")


@pytest.mark.parametrize("scope", [{"session": "a"}, {"branch": "login"}, {"since": "2026-01-01"}])
def test_naming_work_from_before_the_watermark_says_so(shop, write, scope):
    counted = shop.reply(5000, "a", branch="login")
    write("shop/.aria/estimator/watermark.json", json.dumps({"last_timestamp": counted["timestamp"]}))

    assert shop.capture(**scope) is None
    assert "before the watermark" in said(shop)


WORK = ["reply", "subagent", "clock behind", "clock ahead"]
CAPTURES = ["capture", "capture session", "capture branch"]
UPSETS = ["rename", "commit", "discard", "teammate", "rebuild", "sync"]
STEPS = st.tuples(st.sampled_from(WORK + CAPTURES + UPSETS), st.sampled_from("abc"), st.sampled_from("xy"))
_projects = count()


@settings(max_examples=25, phases=[Phase.generate])
@given(st.lists(STEPS, min_size=10, max_size=20))
def test_each_request_lands_in_exactly_one_cycle(new_shop, monkeypatch, steps):
    """Request n has 2**n tokens, so a cycle's work shows exactly which requests it holds."""
    name = f"shop-{next(_projects)}"
    shop = new_shop(name, Path.home() / f"{name}-claude")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(shop.claude))
    monkeypatch.setenv("OUTLAY_HOME", str(Path.home() / f"{name}-ledger"))
    shop.begin()
    requests, committed = 0, shop.history.read_bytes()
    for number, (step, session, branch) in enumerate(steps):
        if step in ("reply", "subagent"):
            shop.reply(2**requests, session, branch=branch, subagent=step == "subagent")
        elif step.startswith("clock"):
            reply_at(shop, WRONG_CLOCKS[step == "clock ahead"], 2**requests, session)
        elif step in CAPTURES:
            shop.capture(
                **{"session": session} if "session" in step else {"branch": branch} if "branch" in step else {}
            )
        elif step == "rename":
            rename(shop, f"{name}-{number}")
            shop.capture(session="earlier")  # a path is remembered by the captures that are made in it
        elif step == "commit":
            committed = shop.history.read_bytes()
        elif step == "discard":
            shop.history.write_bytes(committed)
        elif step == "teammate":
            pull_a_teammates_capture(shop)
        elif step == "rebuild":
            shutil.rmtree(Path.home() / f"{name}-ledger", ignore_errors=True)
        else:
            outlay.sync()
        requests += step in WORK
    shop.capture()

    landed = [request for _, work in shop.works() for request in range(requests) if work >> request & 1]
    assert sorted(landed) == list(range(requests))
    assert sum(work for _, work in shop.works()) == 2**requests - 1
