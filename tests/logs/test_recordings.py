import json
import queue
import random
import re
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

import outlay
from benchmarks.make_logs import make_logs
from outlay.ledger.requests import select_prompts
from outlay.ledger.store import ledger_path, open_ledger
from outlay.logs.agents import find_logs, transcript_files
from outlay.pricing.book import load_prices
from tests.logs.lines import read_logs

RECORDINGS = Path(__file__).parent / "recordings"
each_recording = pytest.mark.parametrize(
    "name", sorted(path.parent.name for path in RECORDINGS.glob("*/expected.json"))
)


def install(name, home):
    shutil.copytree(RECORDINGS / name / "home", home, dirs_exist_ok=True)


@each_recording
def test_the_totals_are_those_of_the_bill(name, home):
    install(name, home)
    expected, report = json.loads((RECORDINGS / name / "expected.json").read_text()), outlay.usage()

    for bucket, counted in report.totals.tokens.to_json().items():
        assert expected["tokens_at_least"][bucket] <= counted <= expected["tokens_at_most"][bucket]
    assert "cost" not in expected or report.totals.cost.total == Decimal(expected["cost"])
    assert report.unreadable_lines == 0


@each_recording
def test_nothing_in_a_recording_is_named_as_not_understood(name, home):
    install(name, home)
    causes = "\n".join(gap.cause for gap in outlay.doctor().gaps)

    assert not re.search("does not know|own cost|own token total|checked up to|log is missing|not counted", causes)


@each_recording
def test_the_price_book_gives_each_requests_usage_its_cost(name, home):
    install(name, home)
    requests, book = list(outlay.requests()), load_prices()

    assert [book.price(each.usage, each.at).known for each in requests] == [each.cost.known for each in requests] != []


@each_recording
def test_a_log_that_the_user_names_is_known_as_its_agents(name, home):
    install(name, home)
    logs = find_logs({"HOME": str(home)}, pytest.fail)

    assert {transcript_files(log.path)[0].agent for log in logs} == {name.partition("-")[0]}


@each_recording
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_log_that_another_tool_serialised_again_counts_the_same(name, line_end, home):
    install(name, home)
    before = read_logs(home)
    for path in home.rglob("*.jsonl"):
        lines = [json.dumps(json.loads(line), sort_keys=True) for line in path.read_text("utf-8").splitlines()]
        path.write_bytes(line_end.join(lines).replace("<", "\\u003c").encode("utf-8-sig"))

    assert read_logs(home) == before


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("claude-compact", 3),
        ("claude-fork", 2),
        ("claude-2.1.81-subagent", 1),
        ("codex-fork", 2),
        ("codex-subagent_fork_slow", 1),
        ("codex-0.120.0-fork", 2),
        ("gemini-compact", 3),
        ("opencode-fork", 2),
        ("qwen-subagent", 1),
        ("qwen-0.35.1-fork", 2),
        ("copilot-subagent", 1),
        ("pi-cut", 1),
        ("cline-fork", 2),
        ("kilo-fork", 2),
        ("kimi-fork", 2),
    ],
)
def test_each_prompt_that_a_person_typed_is_noted_once_and_without_its_text(name, typed, home):
    install(name, home)
    outlay.sync()

    with open_ledger() as ledger:
        assert len(list(select_prompts(ledger))) == typed
    assert b"Help with the shop" not in Path(ledger_path()).read_bytes()
    assert b"Answer 1" not in Path(ledger_path()).read_bytes()


@pytest.mark.parametrize(
    "name",
    ["claude-2.1.81-subagent", "codex-subagent_fork_slow", "qwen-subagent", "copilot-subagent", "cline-subagent"],
)
def test_subagents_roll_up_to_their_session(name, home):
    install(name, home)
    requests = list(outlay.requests())

    assert len({request.session for request in requests}) == 1
    assert {request.subagent for request in requests} == {True, False}
    assert {request.project for request in requests} == {"shop"}


@pytest.mark.parametrize(
    "name",
    [
        "claude-fork",
        "claude-2.1.81-fork",
        "codex-0.120.0-fork",
        "opencode-fork",
        "kilo-fork",
        "kimi-fork",
        "cline-fork",
    ],
)
def test_a_fork_is_credited_only_with_its_own_requests(name, home):
    install(name, home)
    *inherited, own = (request.session for request in outlay.requests())

    assert len(inherited) == 3
    assert len(set(inherited)) == 1
    assert own not in inherited


class NeverEmpty(queue.SimpleQueue):
    """Makes the scan wait for its workers, and not read the logs itself."""

    def empty(self):
        return False


@pytest.mark.parametrize("varied", [False, True])
def test_generated_logs_read_by_worker_processes_equal_their_truth(home, monkeypatch, varied):
    monkeypatch.setattr("outlay.logs.workers._BYTES_WORTH_A_WORKER", 1)
    monkeypatch.setattr("queue.SimpleQueue", NeverEmpty)
    truth = make_logs(home, megabytes=8, seed=3, varied=varied)
    totals = outlay.usage().totals

    assert {"requests": totals.requests, **totals.tokens.to_json()} == truth


def places(value):
    """Every place in a JSON value, as its container and key."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(
    "name",
    [
        "claude-compact",
        "codex-subagent_fork_slow",
        "codex-0.120.0-fork",
        "gemini-compact",
        "qwen-subagent",
        "qwen-0.35.1-fork",
        "copilot-compact",
        "pi-compact_auto",
        "kimi-fork",
    ],
)
def test_no_value_in_a_log_stops_a_scan(name, home):
    install(name, home)
    rng = random.Random(name)
    odd = [None, "", "\ud83d", "\0", -1, 10**30, 1.5, [], {}, True, "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59Z"]
    for path in list(home.rglob("*.jsonl")):
        for copy in range(30):
            records = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
            for container, key in rng.sample(list(places(records)), 40):
                container[key] = rng.choice(odd)
            changed = path.parent.with_name(f"{path.parent.name}-{copy}") / path.name  # some names are fixed
            changed = changed if name.startswith(("copilot", "kimi")) else path.with_stem(f"{path.stem}-{copy}")
            changed.parent.mkdir(exist_ok=True)
            changed.write_text("\n".join(map(json.dumps, records)))
    report = outlay.usage()

    assert report.unreadable_lines > 0
    assert outlay.export("all.jsonl").requests == report.totals.requests > 0
