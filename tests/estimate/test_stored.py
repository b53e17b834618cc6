"""What earlier versions stored opens whole, through migrations that survive a kill and commands run at once."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from outlay import forecast
from tests.estimate.stored_work import ATTEMPT, work_and_capture

STORED = Path(__file__).parents[1] / "stored/estimate"
CAPTURED = [("old", 9000), ("cart", 130), ("killed", 40)]


def load_claims(shop, book, script):
    (shop.root / ".git/outlay").mkdir(exist_ok=True)
    with closing(sqlite3.connect(shop.root / f".git/outlay/{book}.sqlite")) as claims:
        claims.executescript(script.read_text().replace("/HOME", str(shop.root.parent)))


def query(shop, statement):
    with closing(sqlite3.connect(shop.root / ".git/outlay/cycles.sqlite")) as claims, claims:
        return claims.execute(statement).fetchall()


@pytest.fixture
def stored(shop, write):
    folder = STORED / "every-state-v1"
    work_and_capture(shop, lambda *command: None)
    write("shop/tasks.csv", "task_id,acceptance_id\nt1,check-1\n")
    for path in (shop.history, shop.history.with_name("watermark.json"), shop.root / "attempts.csv"):
        write(path, (folder / path.name).read_bytes())
    for book in ("cycles", "attempts"):
        load_claims(shop, book, folder / f"{book}.sql")
    return shop


def test_a_narrowed_first_capture_goes_on(shop, write):
    write(shop.history, (STORED / "variance-v1.jsonl").read_bytes())
    load_claims(shop, "cycles", STORED / "claims-v1.sql")
    shop.reply(5, "b")
    shop.reply(100, "a", response="stored")
    shop.reply(2, "b")

    assert shop.capture("next") == 7
    assert shop.last.warnings == ()
    assert [sample.work for sample in forecast(2, project_root=shop.root).evidence.samples] == [100, 7]


def test_version_2_goes_on_and_keeps_its_older_work_aside(shop):
    load_claims(shop, "cycles", STORED / "claims-v2.sql")
    shop.reply(9000, "old", response="old")
    shop.reply(100, "a", response="a")
    shop.reply(7, "b")

    assert shop.capture("next") == 7
    assert shop.works() == [("cart", 100), ("next", 7)]
    assert shop.capture(session="old") == 9000


def test_recounted_set_aside_and_half_written_work_is_not_taken_again(stored, cli):
    before = stored.history.read_bytes()
    stored.reply(5, "a")

    assert stored.capture("next") == 5
    assert stored.last.warnings == ()
    assert stored.history.read_bytes().startswith(before)
    assert cli.json("record", *ATTEMPT, cwd=stored.root)["row"]["output_tokens"] == "45"


def test_stored_cycles_get_backups(stored):
    stored.capture()
    stored.history.unlink()
    stored.capture()

    assert stored.works() == CAPTURED


def test_a_cycle_lost_before_the_upgrade_is_named(stored):
    lines = stored.history.read_text().splitlines(keepends=True)
    stored.history.write_text(lines[0] + lines[2])

    assert stored.capture() is None
    assert "the history lacks cart-" in stored.last.warnings[0]


def test_a_repository_renamed_before_the_upgrade_keeps_its_work(stored):
    stored.reply(5000, "c")
    stored.root = stored.root.rename(stored.root.with_name("store"))
    stored.reply(70, "d")
    stored.capture("next")

    assert stored.works() == [*CAPTURED, ("next", 5070)]


def test_a_start_that_a_wrong_clock_put_in_the_future_is_mended(stored):
    query(stored, "UPDATE start SET value = '[-1, 4102444800000, [], false]'")
    stored.reply(5, "c")

    assert stored.capture() is None
    assert "wrong clock" in stored.last.warnings[0]
    assert stored.capture(session="c") == 5


def test_a_kill_in_a_migration_leaves_version_1(stored):
    program = """
import os, sqlite3, outlay
connect = sqlite3.connect
def dying(*args, **options):
    database = connect(*args, **options)
    database.set_trace_callback(lambda statement: "CREATE TABLE facts" in statement and os._exit(9))
    return database
sqlite3.connect = dying
outlay.capture("next")
"""
    stored.reply(5, "a")

    assert subprocess.run([sys.executable, "-c", program], cwd=stored.root).returncode == 9
    assert query(stored, "PRAGMA user_version") == [(1,)]
    assert query(stored, "SELECT name FROM sqlite_master WHERE name = 'backups'") == []
    assert (stored.capture("next"), stored.last.warnings) == (5, ())


def test_ten_captures_at_once_migrate_once_and_share_no_request(stored, cli):
    stored.reply(5, "a")
    command = cli.argv("capture", "--spec-slug", "next")

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    terminals = [subprocess.Popen(command, cwd=stored.root, **pipes) for _ in range(10)]
    answers, errors = zip(*(terminal.communicate() for terminal in terminals), strict=True)

    assert set(errors) == {b""}
    assert sum("spec" in json.loads(answer) for answer in answers) == 1
    assert stored.works() == [*CAPTURED, ("next", 5)]
