"""Each request lands in exactly one cycle, whatever happens around it."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from outlay.ledger.store import ledger_path
from tests.estimate.histories import original, write_history


def test_a_response_that_straddles_two_captures_stays_in_the_first(shop):
    shop.reply(5, written=1000, response="long")
    assert shop.capture("first") == 1005

    shop.reply(60, written=1000, response="long")
    assert shop.capture("second") is None
    shop.reply(100, written=1000, response="long")
    shop.reply(7)
    assert shop.capture("second") == 7

    assert shop.works() == [("first", 1100), ("second", 7)]
    first = shop.records()[0]
    assert (first["n_turns"], first["tokens"]["output"], first["cost"]["total"]) == (1, 100, "0.005253")


def test_a_log_that_turns_up_late_is_counted(shop):
    shop.reply(100)
    shop.capture()
    shop.wait(hours=-1)
    shop.reply(5000, subagent=True)

    assert shop.capture() == 5000


@pytest.mark.parametrize(("late", "expected"), [(300, 0), (400, 0), (450, 50)])
def test_a_late_log_is_not_counted_again_after_the_sessions_total_covered_it(shop, late, expected):
    shop.reply(600)
    shop.total(output=1000, inputs=2)
    assert shop.capture() == 1000

    shop.reply(late, subagent=True)
    assert shop.capture() == (expected or None)
    shop.reply(9)
    assert shop.capture() == 9


def test_only_the_growth_of_a_sessions_total_is_new(shop):
    shop.reply(100)
    shop.total(output=130, inputs=1)
    assert shop.capture() == 130

    shop.reply(10)
    shop.total(output=145, inputs=2)
    assert shop.capture() == 15


@pytest.mark.parametrize("subagent_survives", [True, False])
def test_a_rebuilt_ledger_gives_nothing_twice(shop, subagent_survives):
    shop.reply(300, subagent=True)
    shop.reply(600)
    shop.total(output=1000, inputs=2)
    assert shop.capture() == 1000
    shop.lose_ledger()
    if not subagent_survives:
        shop.transcript(subagent=True).unlink()

    assert shop.capture() is None
    shop.reply(9)
    shop.capture("next")
    assert shop.works() == [("cart", 1000), ("next", 9)]


def test_a_fork_does_not_bring_back_its_deleted_parents_requests(shop):
    shop.append(shop.transcript("fork"), shop.reply(100, "parent") | {"sessionId": "fork"})
    assert shop.capture() == 100
    shop.transcript("parent").unlink()
    shop.lose_ledger()
    shop.reply(9, "fork")

    assert shop.capture() == 9


def test_requests_merged_from_another_machine_are_not_taken(shop, cli):
    shop.reply(9000, "theirs")
    cli("export", "-o", "theirs.jsonl")
    shop.transcript("theirs").unlink()
    shop.lose_ledger()
    cli("merge", "theirs.jsonl")
    shop.reply(10, "mine")

    assert shop.capture(since="2026-01-01") == 10


def test_two_worktrees_never_take_the_same_request(shop, write):
    (shop.root / ".git/worktrees/tree").mkdir(parents=True)
    tree = write("tree/.git", f"gitdir: {shop.root}/.git/worktrees/tree\n").parent
    shop.reply(5, cwd=tree, response="long")

    assert shop.capture(project_root=tree) == 5
    shop.reply(100, cwd=tree, response="long")
    assert shop.capture() is None
    assert shop.capture(project_root=tree) is None
    assert json.loads((tree / ".aria/estimator/variance.jsonl").read_text())["work_metric"] == 100


def test_claims_made_before_git_init_still_hold(new_shop):
    shop = new_shop("shop")
    shop.reply(7, "a")
    shop.reply(100, "b")
    shop.reply(7, "a")
    shop.capture(session="a")
    (shop.root / ".git").mkdir()

    assert shop.capture() == 100


def test_captures_at_once_keep_every_record_and_share_no_request(shop, cli):
    write_history(*(original("earlier", 1, number) for number in range(200)), root=shop.root)
    shop.begin()
    for number in range(3):
        shop.reply(10**number, f"s{number}")
    flags = [("--session", "s0"), ("--session", "s1"), ("--session", "s2"), (), ()]

    terminals = [
        subprocess.Popen(cli.argv("capture", "--spec-slug", number, *each), cwd=shop.root, stdout=subprocess.PIPE)
        for number, each in enumerate(flags)
    ]
    answers = [json.loads(terminal.communicate()[0]) for terminal in terminals]

    acknowledged = [(answer["spec"], answer["work_metric"]) for answer in answers if "spec" in answer]
    assert sorted(shop.works()) == acknowledged
    assert sum(work for _, work in acknowledged) == 111
    assert len(shop.records()) == 201 + len(acknowledged)


@pytest.mark.parametrize("file", ["variance.jsonl", "watermark.json"])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_in_mid_write_neither_loses_nor_repeats(shop, killed_at, moment, file):
    shop.reply(100)
    killed = subprocess.run(killed_at(moment, file, "capture", "--spec-slug", "cart"), cwd=shop.root)
    assert killed.returncode == 9

    shop.capture("cart")
    shop.reply(7)
    shop.capture("next")

    assert shop.works() == [("cart", 100), ("next", 7)]


def test_a_history_that_cannot_be_written_leaves_the_requests_for_later(shop, write):
    shop.reply(100)
    obstacle = write("shop/.aria/estimator", "a file where the folder should be")

    assert shop.capture() is None
    assert "nothing was captured" in shop.last.warnings[-1]
    obstacle.unlink()
    assert shop.capture() == 100


@pytest.mark.parametrize("watermark_survives", [True, False])
def test_damaged_claims_are_kept_and_taking_goes_on_from_the_last_cycle(shop, watermark_survives):
    shop.reply(100)
    shop.capture()
    (shop.root / ".git/outlay/cycles.sqlite").write_bytes(b"damaged" * 100)
    if not watermark_survives:
        shop.history.with_name("watermark.json").unlink()
    shop.reply(50)

    assert shop.capture() == 50
    assert "claims were damaged" in shop.last.warnings[0]
    assert [path.stat().st_size for path in shop.root.glob(".git/outlay/*.damaged-*")] == [700]


@pytest.mark.parametrize(
    ("good", "bad"), [(b"totals TEXT", b"tutals TEXT"), (b"[-1, ", b"[-1; "), (b"earlier", b"e\xffrlier")]
)
def test_damage_that_sqlite_does_not_notice_does_not_stop_captures(shop, good, bad):
    shop.begin()
    claims = shop.root / ".git/outlay/cycles.sqlite"
    claims.write_bytes(claims.read_bytes().replace(good, bad))
    shop.reply(50)

    assert shop.capture() == 50
    assert "claims were damaged" in shop.last.warnings[0]


def test_a_damaged_ledger_is_not_taken_for_damaged_claims(shop):
    shop.begin()
    with closing(sqlite3.connect(ledger_path())) as ledger:
        (page,) = ledger.execute("SELECT rootpage FROM sqlite_master WHERE name = 'requests'").fetchone()
        (size,) = ledger.execute("PRAGMA page_size").fetchone()
    with open(ledger_path(), "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"damaged!")

    assert shop.capture() is None
    assert "ledger is damaged" in shop.last.warnings[0]
    assert not list(shop.root.glob(".git/outlay/*.damaged-*"))


def test_claims_from_a_newer_outlay_are_left_alone(shop):
    shop.begin()
    with closing(sqlite3.connect(shop.root / ".git/outlay/cycles.sqlite")) as claims:
        claims.execute("PRAGMA user_version = 99")
    shop.reply(100)

    assert shop.capture() is None
    assert "newer Outlay" in shop.last.warnings[0]


SESSIONS, BRANCHES = st.sampled_from("abc"), st.sampled_from("xy")
STEPS = st.one_of(
    st.tuples(st.sampled_from(["reply", "subagent", "grow", "total"]), SESSIONS, BRANCHES),
    st.tuples(st.sampled_from(["capture", "capture session", "capture branch", "rebuild"]), SESSIONS, BRANCHES),
)
_projects = count()


@settings(max_examples=25, phases=[Phase.generate])
@given(st.lists(STEPS, min_size=8, max_size=16))
def test_the_cycles_add_up_to_the_work_whatever_the_order_of_events(new_shop, monkeypatch, steps):
    name = f"shop-{next(_projects)}"
    shop = new_shop(name, Path.home() / f"{name}-claude")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(shop.claude))
    monkeypatch.setenv("OUTLAY_HOME", str(Path.home() / f"{name}-ledger"))
    shop.begin()
    outputs, growing = dict.fromkeys("abc", 0), {}
    for step, session, branch in steps:
        if step in ("reply", "subagent"):
            shop.reply(100, session, branch=branch)
            growing[session] = shop.reply(100, session, branch=branch, subagent=step == "subagent")
            outputs[session] += 200
        elif step == "grow" and (line := growing.get(session)):
            line["message"]["usage"]["output_tokens"] += 1
            shop.append(shop.transcript(session, line["isSidechain"]), line)
            outputs[session] += 1
        elif step == "total":
            shop.reply(100, session, branch=branch)
            outputs[session] += 100 + 10_000
            shop.total(outputs[session], inputs=100, session=session)
            growing.pop(session, None)
        elif step == "rebuild" and (Path.home() / f"{name}-ledger").exists():
            shop.lose_ledger()
        elif step.startswith("capture"):
            scope = {"session": session} if "session" in step else {"branch": branch} if "branch" in step else {}
            shop.capture(**scope)
    shop.capture()

    assert sum(work for _, work in shop.works()) == sum(outputs.values())


@pytest.mark.parametrize("from_watermark", [True, False])
@pytest.mark.parametrize("rebuilt", [True, False])
def test_a_new_request_dated_within_older_work_is_taken_alone(shop, from_watermark, rebuilt):
    shop.reply(5, "old")
    shop.wait(hours=1)
    shop.reply(5, "old")
    shop.begin()
    if from_watermark:
        shutil.rmtree(shop.root / ".git/outlay")
        assert shop.capture() is None
    if rebuilt:
        shop.lose_ledger()
    shop.wait(minutes=-30)
    shop.reply(700, "old")

    assert (shop.capture(), shop.last.warnings) == (700, ())
    assert (shop.capture(), shop.last.warnings) == (None, ())
    assert shop.capture(session="old") == (None if from_watermark else 10)


def test_old_logs_restored_into_many_older_sessions_stay_older_work(shop):
    for session in "abcd":
        shop.reply(5, session)
    shop.begin()
    shop.wait(hours=-1)
    for session in "abcd":
        shop.reply(100, session, subagent=True)

    assert shop.capture() is None
    assert "4 sessions turned up" in shop.last.warnings[0]
    assert (shop.capture(), shop.last.warnings) == (None, ())
    assert shop.capture(session="a") == 105
