"""What Outlay 0.1.0 stored opens whole, and migrates safely.

That version wrote the samples. `ledger-1-all-agents.sqlite` has read the first three quarters of each recording under
/home/dev, and made-up logs with gateways, advisors, searches, forks and damage; one log was then deleted, and another
machine's export merged. The `.json` beside it is its report, and `export-1-all-agents` its export.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from importlib import import_module
from pathlib import Path

import msgspec
import pytest

import outlay
from outlay.ledger import store
from outlay.ledger.requests import select_prompts
from outlay.logs.agents import AGENTS
from tests.logs.lines import read_logs

TESTS = Path(__file__).parents[1]
STORED = TESTS / "stored"
REPORT = json.loads((STORED / "ledger-1-all-agents.json").read_text("utf-8"))
LATER_MIGRATIONS = [
    """ALTER TABLE requests ADD COLUMN extra INTEGER DEFAULT 0; -- a comment; with a semicolon
       UPDATE requests SET extra = extra + 1""",
    "UPDATE requests SET extra = extra + 10; CREATE TABLE later (note DEFAULT ';');",
]
MIGRATE = f"""if True:
    import itertools, os, sqlite3, sys
    from outlay.ledger import store
    store.MIGRATIONS += {LATER_MIGRATIONS!r}
    connect, statements = sqlite3.connect, itertools.count(1)
    def traced(*args, **options):
        database = connect(*args, **options)
        database.set_trace_callback(lambda _: next(statements) == int(sys.argv[1]) and os._exit(9))
        return database
    sqlite3.connect = traced
    print(flush=True)
    sys.stdin.read()
    with store.open_ledger():
        pass"""
"""A later Outlay that opens the ledger once its input ends, and dies at the numbered statement."""


def install(name="ledger-1-all-agents"):
    shutil.rmtree(folder := os.path.dirname(store.ledger_path()), ignore_errors=True)
    os.makedirs(folder)
    if name:
        shutil.copyfile(STORED / f"{name}.sqlite", store.ledger_path())


def sql(statement, *values):
    with closing(sqlite3.connect(store.ledger_path(), isolation_level=None)) as database:
        return database.execute(statement, values).fetchall()


def exported_rows(path):
    """Without their prices, which follow the price book."""
    return [
        json.loads(line) | {"list_cost_usd": None, "billed_usd": None}
        for line in Path(path).read_text("utf-8").splitlines()
    ]


def assert_holds_the_stored_requests():
    outlay.export("now.jsonl", label="laptop")
    assert exported_rows("now.jsonl") == exported_rows(STORED / "export-1-all-agents.jsonl")


def counts(rows):
    return {(row["source"], row["agent"]): (row["requests"], row["derived"], row["tokens"]) for row in rows}


def test_a_small_ledger_opens():
    install("ledger-1")
    totals = outlay.usage().totals

    assert totals.requests == 4
    assert totals.tokens.to_json() == {"input": 1505, "cache_read": 65010, "cache_write": 7535, "output": 1105}


def test_a_ledger_of_every_agent_opens_whole():
    install()
    report = outlay.usage("source,agent").to_json()

    assert counts(report["rows"]) == counts(REPORT["rows"])
    assert report["unreadable_lines"] == REPORT["unreadable_lines"] == 1
    assert REPORT["caveats"][-1] in report["caveats"]  # of the Codex fork
    assert_holds_the_stored_requests()
    with store.open_ledger() as ledger:
        assert len(list(select_prompts(ledger))) == 25


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_an_export_of_every_agent_merges_whole(format):
    outlay.merge(STORED / f"export-1-all-agents.{format}")

    assert_holds_the_stored_requests()


def test_every_readers_state_keeps_its_stored_names():
    install()
    states = sql("SELECT agent, state FROM logs WHERE length(state)")

    assert {agent for agent, _ in states} == {"claude", "codex", "gemini", "opencode", "qwen"}
    for agent, state in states:
        decoded = msgspec.json.decode(state, type=import_module(f"outlay.logs.{agent}.reader").State)
        assert json.loads(state).items() <= json.loads(msgspec.json.encode(decoded)).items()


@pytest.mark.parametrize("readers", ["as they were", "as they are"])
def test_a_scan_goes_on_from_the_stored_bookmarks(home, monkeypatch, readers):
    install()
    for recording in sorted(TESTS.glob("logs/recordings/*/home")):
        shutil.copytree(recording, home, dirs_exist_ok=True)
    whole, _ = read_logs(home)
    before = {request["id"] for request in exported_rows(STORED / "export-1-all-agents.jsonl")}
    # The logs are in another folder now, and have other inodes.
    sql("UPDATE logs SET stamp = '', path = CAST(replace(path, '/home/dev', ?) AS BLOB)", str(home))
    if readers == "as they were":
        for name, agent in AGENTS.items():
            monkeypatch.setitem(AGENTS, name, agent._replace(version=1))
    synced = outlay.sync()
    sessions = {request.session for request in whole}

    assert [request for request in outlay.requests() if request.session in sessions] == whole
    assert synced.new_requests == sum(not (request.derived or request.id in before) for request in whole) > 0
    assert synced.requests == sum(row["requests"] for row in REPORT["rows"]) + synced.new_requests


@pytest.mark.parametrize("sample", ["ledger-1-all-agents", None])
def test_a_kill_at_any_statement_of_a_migration_leaves_a_whole_version(monkeypatch, sample):
    current, versions = len(store.MIGRATIONS), set()
    monkeypatch.setattr(store, "MIGRATIONS", [*store.MIGRATIONS, *LATER_MIGRATIONS])
    for point in range(1, 200, 1 if sample else 4):
        install(sample)
        status = subprocess.run([sys.executable, "-c", MIGRATE, str(point)], input=b"", capture_output=True).returncode
        versions.add(sql("PRAGMA user_version")[0][0])
        outlay.sync()

        assert sql("SELECT extra, count(*) FROM requests GROUP BY 1") == ([(11, 66)] if sample else [])
        assert sql("SELECT * FROM later") == []
        if sample:
            assert_holds_the_stored_requests()
        if status != 9:
            break

    assert status == 0
    assert versions >= {current if sample else 0, current + 1, current + 2}


def test_ten_commands_at_once_apply_each_migration_once(monkeypatch):
    install()
    argv = [sys.executable, "-c", MIGRATE, "0"]
    running = [subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(10)]
    for each in running:
        each.stdout.readline()
    with store.open_ledger() as ledger, store.writing(ledger):
        for each in running:
            each.stdin.close()
            each.stdout.close()
        time.sleep(0.3)  # so that all see the old version, and then wait for the lock

    assert [each.wait() for each in running] == [0] * 10
    assert sql("SELECT extra, count(*) FROM requests GROUP BY 1") == [(11, 66)]
    with pytest.raises(outlay.OutlayError, match="newer Outlay"):
        outlay.usage()
    monkeypatch.setattr(store, "MIGRATIONS", [*store.MIGRATIONS, *LATER_MIGRATIONS])
    assert_holds_the_stored_requests()


def test_a_migration_that_fails_changes_nothing(monkeypatch):
    install()
    with monkeypatch.context() as patch, pytest.raises(sqlite3.OperationalError):
        patch.setattr(store, "MIGRATIONS", [*store.MIGRATIONS, "DELETE FROM requests; SELECT nothing_of_that_name"])
        outlay.sync()

    assert_holds_the_stored_requests()
