import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import outlay
from benchmarks.make_logs import make_logs
from outlay.ledger.queries import Selection, Spend
from outlay.ledger.requests import select_prompts, select_requests
from outlay.ledger.scan import scan
from outlay.ledger.store import ledger_path, open_ledger
from outlay.logs.agents import AGENTS
from outlay.pricing.book import load_prices
from tests.conditions import capped
from tests.logs.lines import (
    CLAUDE,
    append,
    assistant,
    cost_state,
    forked,
    jsonl,
    prompt,
    stamp,
    tool_result,
    total_tokens,
)

TESTS = Path(__file__).parents[1]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, modes and limits")


def counted():
    totals = outlay.usage().totals
    return {"requests": totals.requests, **totals.tokens.to_json()}


def improve_reader(monkeypatch):
    monkeypatch.setitem(AGENTS, "claude", AGENTS["claude"]._replace(version=AGENTS["claude"].version + 1))


def contents(ledger):
    sums = sorted(Spend(ledger, Selection(), load_prices()).by(["session", "model"]))
    return list(select_requests(ledger)), list(select_prompts(ledger)), sums


def awkward_logs():
    gateway = [assistant("g", None, output=1), assistant("g", None, input=9, output=4), assistant("g", None, input=8)]
    main = [prompt(), assistant(input=5, stop=None), assistant(input=5, output=9, at=1), *gateway]
    logs = {
        "s": [*main, tool_result(toolUseResult={"searchCount": 1}), cost_state(60)],
        "s/subagents/agent-1": [
            assistant("m", "r2", input=5, isSidechain=True),
            assistant("n", input=7, isSidechain=True),
        ],
        "a": [
            *forked(main, "a", marked=False),
            assistant("o", input=3, at=9, session="a"),
            cost_state(70, session="a"),
        ],
    }
    return {f"{CLAUDE}/{name}.jsonl": jsonl(*lines).encode() for name, lines in logs.items()}


def recorded_logs(home):
    return {path.relative_to(home).as_posix(): path.read_bytes() for path in sorted(home.rglob("*.jsonl"))}


LOGS = [awkward_logs(), *filter(None, map(recorded_logs, sorted(TESTS.glob("logs/recordings/*/home"))))]


@pytest.mark.parametrize("logs", LOGS)
@settings(max_examples=8)
@given(data=st.data())
def test_any_split_of_the_logs_into_appends_in_any_order_gives_the_same_ledger(logs, data):
    cuts = {name: data.draw(st.lists(st.integers(0, len(text)), max_size=4)) for name, text in logs.items()}
    pieces = {name: iter([*sorted(cuts[name]), len(logs[name])]) for name in logs}
    order = data.draw(st.permutations([name for name in logs for _ in range(len(cuts[name]) + 1)]))
    with tempfile.TemporaryDirectory() as home, open_ledger(":memory:") as gradual, open_ledger(":memory:") as at_once:
        for name in order:
            path = Path(home, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(logs[name][file.tell() : next(pieces[name])])
            scan(gradual, environment={"HOME": home})
        scan(at_once, environment={"HOME": home})

        assert contents(gradual) == contents(at_once)


def test_a_scan_reads_only_what_is_new(write):
    path = write(f"{CLAUDE}/s.jsonl", jsonl(*(assistant(f"m{n}", input=1) for n in range(100))))
    write(f"{CLAUDE}/t.jsonl", jsonl(assistant(input=1)))
    outlay.sync()
    assert outlay.sync().files_read == 0
    append(path, line := assistant("new", input=1))
    synced = outlay.sync()

    assert (synced.files_read, synced.bytes_read, synced.new_requests) == (1, len(jsonl(line)), 1)


@pytest.mark.parametrize("more", [0, 3])
def test_a_rewritten_file_is_read_again_and_its_old_spend_stays(write, more):
    path = write(f"{CLAUDE}/s.jsonl", jsonl(first := assistant("a", input=1)))
    outlay.sync()
    status = path.stat()
    time.sleep(0.02)  # past a tick of the file system's clock
    path.write_text(jsonl(first).replace('"a"', '"b"') + jsonl(prompt()) * more)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + (os.name == "nt") * 10**9))

    assert counted()["requests"] == 2


def test_spend_outlives_its_logs_a_new_reader_and_a_new_time_zone(write, monkeypatch):
    deleted = write(f"{CLAUDE}/s.jsonl", jsonl(assistant("a", input=100)))
    write(f"{CLAUDE}/t.jsonl", jsonl(assistant("b", input=50, session="t")))
    before = outlay.usage().totals
    deleted.unlink()
    improve_reader(monkeypatch)

    assert outlay.sync().files_read == 1
    assert outlay.usage(timezone="Asia/Seoul").totals == before


def test_an_improved_reader_corrects_the_logs_that_remain_and_keeps_the_rest(write, monkeypatch):
    write(f"{CLAUDE}/s.jsonl", jsonl(assistant("only in the old file", input=1_000)))
    outlay.sync()
    write(f"{CLAUDE}/s.jsonl", jsonl(assistant("a", input=100), assistant("b", input=7)))
    assert counted()["input"] == 1_107
    improve_reader(monkeypatch)
    monkeypatch.setattr(
        "outlay.vendors.anthropic_usage.Usage.counts", lambda usage: (usage.input_tokens // 10, 0, 0, 0, 0, 0)
    )

    assert (counted()["requests"], counted()["input"]) == (2, 1_010)


def test_unreadable_lines_are_located_and_the_rest_is_counted(write):
    bad = [assistant("b", input="many"), assistant("c", input=-1), assistant("d", input=10**30)]
    path = write(f"{CLAUDE}/s.jsonl", jsonl(assistant(input=5)) + "{torn\n\n[]\n")
    outlay.sync()
    append(path, *bad, {"type": "a new kind", "message": "of another shape"})

    assert (counted()["input"], outlay.usage().unreadable_lines) == (5, 4)
    assert [(each.file, each.line) for each in outlay.doctor().problems] == [(str(path), n) for n in (2, 5, 6, 7)]


def test_a_line_over_the_limit_is_reported_and_passed_over(write, monkeypatch):
    monkeypatch.setattr("outlay.logs.reading.MAX_RECORD_BYTES", 300_000)
    write(f"{CLAUDE}/s.jsonl", jsonl(prompt("x" * 900_000), assistant(input=5)))

    assert (counted()["input"], outlay.usage().unreadable_lines) == (5, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_600_mb_log_with_a_50_mb_line_and_a_torn_tail_is_read_in_bounded_memory(write):
    path, filler = write(f"{CLAUDE}/s.jsonl", ""), jsonl(tool_result("x" * 1_000_000)).encode()
    tail = jsonl(assistant("last", input=1)).encode()
    with path.open("wb") as file:
        for number in range(550):
            file.write(filler + jsonl(assistant(f"m{number}", input=1)).encode())
        file.write(jsonl(assistant("long", input=1)).replace("secret", "x" * 50_000_000).encode() + tail[:99])
    script = (
        "import outlay; print(outlay.sync().requests, open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    requests, peak_kib = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    with path.open("ab") as file:
        file.write(tail[99:])

    assert (requests, counted()["requests"]) == (551, 552)
    assert peak_kib < 150 << 10
    path.unlink()


def test_ten_commands_at_once_count_everything_once(home, cli):
    truth = make_logs(home, megabytes=5)
    running = [
        subprocess.Popen(cli.argv("--json"), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for _ in range(10)
    ]
    reports = [json.loads(each.communicate()[0])["totals"] for each in running]

    assert [{"requests": totals["requests"], **totals["tokens"]} for totals in reports] == [truth] * 10


@posix
def test_a_kill_at_any_point_of_a_scan_loses_nothing_and_doubles_nothing(home):
    truth = make_logs(home, megabytes=3)
    script = """if True:
        import itertools, os, sys
        from outlay.ledger import scan, store
        scan._COMMIT_EVERY_SECONDS, statements = 0, itertools.count()
        with store.open_ledger() as ledger:
            ledger.set_trace_callback(lambda _: next(statements) == int(sys.argv[1]) and os.kill(os.getpid(), 9))
            scan.scan(ledger)"""
    ends = [subprocess.run([sys.executable, "-c", script, str(point)]).returncode for point in range(3, 150, 17)]

    assert ends.count(-9) > 3
    assert counted() == truth


@posix
def test_a_full_disk_is_explained_and_loses_nothing(home, cli):
    outlay.sync()
    truth = make_logs(home, megabytes=40)  # more rows than fit in the size of an empty ledger
    limit = os.path.getsize(ledger_path())

    assert "free some space" in cli.refusal(preexec_fn=capped("RLIMIT_FSIZE", limit))
    assert counted() == truth


@posix
def test_only_its_owner_can_read_the_ledger():
    with open_ledger() as ledger:
        scan(ledger)
        files = list(Path(ledger_path()).parent.iterdir())

        assert len(files) == 3
        assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


def sql(statement):
    with closing(sqlite3.connect(ledger_path())) as database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: sql("PRAGMA user_version = 99"), "newer Outlay"),
        (lambda path: sql("PRAGMA application_id = 0"), "not a ledger"),
        (lambda path: path.write_bytes(b"not a database" * 99), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
    ],
)
def test_a_newer_or_damaged_ledger_is_refused_and_left_as_it_is(write, spoil, cause):
    log, ledger = write(f"{CLAUDE}/s.jsonl", jsonl(assistant(input=5))), Path(outlay.sync().ledger)
    spoil(ledger)
    before = ledger.read_bytes()
    append(log, assistant("n", input=5))

    with pytest.raises(outlay.OutlayError, match=cause):
        outlay.usage()
    assert ledger.read_bytes() == before


def test_a_named_transcript_is_read_from_anywhere_with_its_subagents(write):
    bare = {"type": "assistant", "timestamp": stamp(0), "message": {"usage": {"input_tokens": 3}}}
    write("copy/x/subagents/agent-1.jsonl", jsonl(bare | {"uuid": "u"}))
    with open_ledger() as ledger:
        sessions = scan(ledger, [write("copy/x.jsonl", jsonl(bare))]).sessions

        assert sessions == {"x"}
        assert total_tokens(select_requests(ledger, Selection(sessions=sessions))).input == 6


@posix
def test_a_long_scan_shows_its_progress_on_a_terminal(home, monkeypatch):
    import pty

    make_logs(home, megabytes=1)
    script = "from outlay.cli import ledger_flags, main; ledger_flags._BYTES_WORTH_A_BAR = 1; main.main(['--json'])"
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        report = subprocess.check_output([sys.executable, "-c", script], stderr=stderr)

        assert b"Reading logs" in shown.read(4096)
    assert json.loads(report)["totals"]["requests"] > 0
