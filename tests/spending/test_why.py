import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import outlay
from outlay.files.home import data_folder
from outlay.reports.terminal import columns_of
from tests.logs import lines
from tests.logs.lines import CLAUDE, CODEX, MONDAY, SONNET, assistant, cost_state, event, jsonl, prompt

RECORDINGS = Path(lines.__file__).with_name("recordings")


def reply(at, read, written, output, *tools, long=0, fresh=0, searches=0, **fields):
    """A response that calls `tools`, each a name and its arguments."""
    usage = {
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written + long,
        "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": long},
        "server_tool_use": {"web_search_requests": searches},
    }
    line = assistant(input=fresh, output=output, at=at, usage=usage, **fields)
    line["requestId"] = line["message"]["id"] = line["uuid"]
    line["message"]["content"] = [
        {"type": "tool_use", "id": f"{at}-{n}", "name": name, "input": given} for n, (name, given) in enumerate(tools)
    ]
    return line


def result(called_at, size=10, number=0, **fields):
    content = [{"tool_use_id": f"{called_at}-{number}", "type": "tool_result", "content": "x" * size}]
    return prompt(content, at=called_at + 1, **fields)


def millionths(report):
    return {each.cause: each.cost * 10**6 for each in report.causes}


@pytest.fixture
def worked(write):
    return write(
        f"{CLAUDE}/s.jsonl",
        jsonl(
            prompt("Tidy the basket"),
            reply(10, 0, 10_000, 100, ("Read", {"file_path": "/work/shop/basket.py"})),
            result(10),
            reply(20, 10_000, 5_100, 200, ("Bash", {"command": "pytest\n-q", "description": "Test"})),
            result(20),
            reply(30, 15_100, 1_200, 50),
            prompt("Go on", at=3_630),
            reply(3_640, 0, 16_400, 50),
        ),
    )


def test_each_token_is_charged_to_its_cause_for_as_long_as_it_is_carried(worked):
    report = outlay.why()

    assert millionths(report) == {
        "cache_miss": 56_235,
        "start": 46_500,
        "tool:Read": 21_750,
        "output": 6_000,
        "tool:Bash": 4_050,
        "replies": Decimal("1432.5"),
        "prompts": Decimal("187.5"),
    }
    assert [(step.tool, step.target, step.tokens, step.requests, step.cost * 10**6) for step in report.steps] == [
        ("Read", "/work/shop/basket.py", 5_000, 3, 21_750),
        ("Bash", "pytest -q", 1_000, 2, 4_050),
        ("", "Go on", 50, 1, Decimal("187.5")),
    ]
    assert [tokens for _, tokens in report.context.points] == [10_000, 15_100, 16_300, 16_400]
    idle = report.savings[0]
    assert (idle.kind, idle.cost, idle.dearest.idle_seconds) == ("idle", Decimal("0.056235"), 3_610)


@pytest.mark.parametrize("rates", ["", '[[rates]]\nmodel = "local"\ninput = 0\noutput = 0'])
def test_requests_with_no_price_are_split_by_their_tokens(worked, write, rates):
    worked.write_text(worked.read_text().replace(SONNET, "local"))
    write(data_folder() / "prices.toml", rates)
    report = outlay.why()

    assert report.causes == ()
    assert report.unpriced == (
        ("start", 10_000, 40_000),
        ("tool:Read", 5_000, 15_000),
        ("tool:Bash", 1_000, 2_000),
        ("replies", 350, 750),
        ("output", 400, 400),
        ("prompts", 50, 50),
    )
    largest = report.steps[0]
    assert (largest.tool, largest.tokens, largest.requests, largest.cost) == ("Read", 5_000, 3, None)
    assert report.to_json()["unpriced"][1] == {"cause": "tool:Read", "tokens": 5_000, "carried": 15_000}
    assert "Tool: Read" in outlay.format_report(report)


def test_part_of_a_session_is_charged_to_what_entered_before_it(worked):
    report = outlay.why(since=MONDAY + timedelta(seconds=25), until=MONDAY + timedelta(seconds=35))

    assert millionths(report) == {"start": 3000, "tool:Read": 1500, "tool:Bash": 3750, "replies": 780, "output": 750}


def test_the_text_names_steps_and_the_ledger_holds_none_of_it(worked, cli):
    shown, bare = cli("why", "s").stdout, cli("why", "--no-titles", "--json").stdout
    stored = b"".join(path.read_bytes() for path in data_folder().iterdir())

    assert "after idle time" in shown and max(map(columns_of, shown.splitlines())) <= 80
    for text in ("Tidy the basket", "basket.py", "pytest -q", "Go on"):
        assert text in shown and text not in bare and text.encode() not in stored


def test_tokens_that_are_cached_one_request_late_are_no_saving(write):
    write(f"{CLAUDE}/s.jsonl", jsonl(reply(0, 0, 20_000, 1, fresh=14_000), reply(5, 20_000, 15_000, 1)))
    report = outlay.why()

    assert millionths(report)["cache_miss"] == 48_300
    assert [saving.kind for saving in report.savings] == ["start"]


@pytest.mark.parametrize(
    "text",
    [
        "Use the key sk-ant-api03-{}.",
        "curl -H 'Authorization: Bearer {}' https://shop.test",
        "DB_PASSWORD={} make migrate",
        "git clone https://me:{}@host.test/shop.git",
        "deploy --token {}",
    ],
)
def test_a_secret_in_a_prompt_or_a_command_is_not_shown(write, text):
    secret = "a1B2c3D4e5F6g7H8i9J0"
    text = text.format(secret)
    subagent = prompt(text, at=3, isSidechain=True, agentId="a"), reply(4, 0, 500, 1, isSidechain=True, agentId="a")
    own = prompt(text), reply(1, 0, 1_000, 1, ("Bash", {"command": text})), result(1, 900), reply(9, 1_000, 300, 1)
    write(f"{CLAUDE}/s.jsonl", jsonl(*own, *subagent))
    shown = json.dumps([outlay.why().to_json(), outlay.usage("session").to_json()])

    assert secret not in shown and shown.count("<redacted>") == 4


def test_spend_whose_log_is_gone_is_unattributed_and_a_moved_log_is_followed(worked):
    before = outlay.why()
    moved = worked.rename(worked.with_name("moved.jsonl"))
    assert outlay.why().causes == before.causes

    moved.unlink()
    assert millionths(outlay.why()) == {"unattributed": 136_155}


def test_parallel_calls_share_the_growth_by_size_and_a_server_adds_up_its_tools(write):
    calls = ("mcp__docs__search", {"query": "vat"}), ("mcp__docs__fetch", {"url": "u"}), ("Read", {})
    results = [result(0, size - 3, number) for number, size in enumerate((3_000, 1_000, 4_000))]
    write(f"{CLAUDE}/s.jsonl", jsonl(reply(0, 0, 1_000, 0, *calls), *results, reply(9, 1_000, 800, 0)))
    report = outlay.why()

    tokens = {each.cause: each.tokens for each in report.causes}
    assert tokens == {"start": 1_000, "tool:Read": 400, "tool:mcp__docs__search": 300, "tool:mcp__docs__fetch": 100}
    assert [(each.cause, each.cost) for each in report.servers] == [("docs", Decimal("0.0015"))]


@pytest.mark.parametrize(("prompt_after", "compacted"), [(30_000, 0), (12_000, 1)])
def test_a_fall_is_compaction_unless_dropped_reasoning_explains_it(write, prompt_after, compacted):
    growing = reply(0, 0, 10_000, 2_000, ("Read", {})), result(0), reply(9, 10_000, 21_000, 0)
    write(f"{CLAUDE}/s.jsonl", jsonl(*growing, reply(19, prompt_after, 0, 0)))
    report = outlay.why()

    assert report.context.compactions == compacted
    assert millionths(report)["tool:Read"] == 71_250 + (0 if compacted else 5_700)
    assert millionths(report).get("compaction", 0) == 600 * compacted


@pytest.mark.parametrize(
    ("long", "wait", "model", "reason"),
    [
        (False, 400, SONNET, "idle"),
        (True, 400, SONNET, "unexplained"),
        (True, 4_000, SONNET, "idle"),
        (False, 400, "claude-haiku-4-5", "model_change"),
    ],
)
def test_a_cache_miss_gets_only_the_reason_that_the_log_shows(write, long, wait, model, reason):
    first = reply(0, 0, 20_000 * (not long), 0, long=20_000 * long)
    write(f"{CLAUDE}/s.jsonl", jsonl(first, reply(wait, 0, 20_000, 0, model=model)))

    assert list(outlay.why().cache_misses) == [reason]


@pytest.mark.parametrize(("size", "kinds"), [(50_000, {"large_results", "repeated_results"}), (10, set())])
def test_large_and_repeated_results_are_savings_if_their_size_bears_it_out(write, size, kinds):
    read = "Read", {"file_path": "big.json"}
    first, second = reply(0, 0, 100, 0, read), reply(9, 100, 12_000, 0, read)
    write(f"{CLAUDE}/s.jsonl", jsonl(first, result(0, size), second, result(9, size), reply(19, 12_100, 12_000, 0)))

    assert {saving.kind for saving in outlay.why().savings} == kinds


def test_subagents_that_share_a_transcript_are_told_apart_by_their_chains(write):
    chains = []
    for at, task in enumerate(("Find the tests", "Read the docs")):
        chain = [
            prompt(task, at=at),
            reply(10 + at, 0, 9_000 - 5_000 * at, 0),
            reply(20 + at, 9_000 - 5_000 * at, 0, 0),
        ]
        for before, line in zip([{}, *chain], chain, strict=False):
            line.update(isSidechain=True, parentUuid=before.get("uuid"))
        chains.append(chain)
    write(f"{CLAUDE}/s.jsonl", jsonl(*(line for pair in zip(*chains, strict=True) for line in pair)))
    report = outlay.why()

    assert [(each.name, each.requests) for each in report.subagents] == [("Find the tests", 2), ("Read the docs", 2)]
    assert list(millionths(report)) == ["start"]


@pytest.mark.parametrize("output_first", [True, False])
def test_a_codex_call_belongs_to_the_response_counted_after_it(write, output_first):
    def count(at, total, last):
        return lines.token_count(total, last, at)

    call = event(
        "response_item", 1, type="function_call", name="shell", call_id="c", arguments='{"command":["bash","-lc","ls"]}'
    )
    output = event("response_item", 2, type="function_call_output", call_id="c", output="a b")
    middle = [output, count(3, 1_000, 1_000)] if output_first else [count(2, 1_000, 1_000), output]
    write(f"{CODEX}/rollout-t.jsonl", jsonl(lines.meta(), lines.turn(), call, *middle, count(9, 2_500, 1_500)))

    assert [(step.tool, step.target, step.tokens) for step in outlay.why().steps] == [("shell", "ls", 500)]


@pytest.mark.parametrize("folder", [".codex", "elsewhere"])
@pytest.mark.parametrize(("name", "title"), [(None, "From the database"), ("Renamed", "Renamed")])
def test_a_codex_thread_has_the_name_in_its_database(home, monkeypatch, folder, name, title):
    shutil.copytree(RECORDINGS / "codex-fast_tier/home", home, dirs_exist_ok=True)
    session = outlay.usage("session").rows[0].session.id
    if folder == "elsewhere":
        (home / folder).mkdir()
        monkeypatch.setenv("CODEX_SQLITE_HOME", str(home / folder))
    with closing(sqlite3.connect(home / folder / "state_5.sqlite")) as database, database:
        database.execute("CREATE TABLE threads (id TEXT PRIMARY KEY, title TEXT NOT NULL, name TEXT)")
        database.execute("INSERT INTO threads VALUES (?, 'From the database', ?)", (session, name))

    assert (
        outlay.usage("session").rows[0].session.title == outlay.why(session=session).sessions[0].session.title == title
    )


def test_gemini_repeats_a_message_and_its_calls_count_once(write):
    call = {"id": "c", "name": "search", "displayName": "search (docs MCP Server)", "args": {"query": "vat"}}
    first = lines.gemini("a", 1_000) | {"toolCalls": [call]}
    done = first | {"toolCalls": [call | {"result": ["found"]}]}
    write(f"{lines.GEMINI}/session-1.jsonl", jsonl({"sessionId": "g"}, first, done, lines.gemini("b", 1_400, 9)))

    assert [(step.tool, step.target, step.tokens) for step in outlay.why().steps] == [("mcp__docs__search", "vat", 400)]


@pytest.mark.parametrize("store", ["files", "parts", "counts alone"])
def test_opencode_has_tools_where_its_store_keeps_them(home, write, store):
    messages = {"m1": lines.opencode(1_000), "m2": lines.opencode(1_400, 9)}
    part = json.dumps({"type": "tool", "tool": "read", "state": {"input": {"filePath": "a.py"}, "output": "x"}})
    if store == "files":
        write(".local/share/opencode/storage/part/m1/p.json", part)
        for id, message in messages.items():
            write(f".local/share/opencode/storage/message/o/{id}.json", json.dumps(message))
    else:
        with lines.opencode_database(home / lines.OPENCODE) as database:
            database.execute("INSERT INTO session VALUES ('o', NULL, '/work/shop', 0)")
            for id, message in messages.items():
                lines.save_message(database, id, "o", message)
            if store == "parts":
                database.execute("CREATE TABLE part AS SELECT 'p' AS id, 'm1' AS message_id, ? AS data", [part])

    assert millionths(outlay.why())["tools_and_prompts" if store == "counts alone" else "tool:read"] == 1_200


@pytest.mark.parametrize("recording", sorted(path.name for path in RECORDINGS.iterdir() if path.is_dir()))
def test_a_real_recording_adds_up_and_has_the_titles_of_usage(home, recording):
    shutil.copytree(RECORDINGS / recording / "home", home, dirs_exist_ok=True)
    report, usage = outlay.why(top=None), outlay.usage("session")

    assert sum(each.cost for each in report.causes) == usage.totals.cost.known
    assert [each.session for each in report.sessions] == [row.session for row in usage.rows]


TOKENS = st.sampled_from([0, 0, 1, 7, 999, 30_011, 250_003])
TURNS = st.fixed_dictionaries(
    {
        "at": st.integers(0, 5_000),
        "counts": st.tuples(*[TOKENS] * 5),
        "tools": st.lists(st.tuples(st.sampled_from(["Read", "mcp__a__b"]), st.integers(0, 900)), max_size=3),
        "fields": st.fixed_dictionaries(
            {
                "model": st.sampled_from([SONNET, "claude-sonnet-4-5", "gpt-5.4", "unpriced"]),
                "session": st.sampled_from("st"),
                "isSidechain": st.booleans(),
                "gitBranch": st.sampled_from(["main", "fix"]),
                "stop": st.sampled_from(["end_turn", None]),
                "searches": st.integers(0, 1),
            }
        ),
        "then": st.sampled_from([prompt(), prompt(isCompactSummary=True), cost_state(10**7), {"type": 7}]),
    }
)


def test_causes_add_up_to_the_total_of_usage_on_any_log(write):
    @settings(max_examples=60)
    @given(st.lists(TURNS, min_size=1, max_size=14), st.integers(0, 2_500), st.integers(2_501, 6_000), st.booleans())
    def check(turns, since, until, one_branch):
        shutil.rmtree(data_folder(), ignore_errors=True)
        log = [reply(0, 0, 1, 1)]
        for turn in turns:
            (fresh, read, written, long, output), at = turn["counts"], turn["at"]
            tools = [(name, {}) for name, _ in turn["tools"]]
            log.append(reply(at, read, written, output, *tools, long=long, fresh=fresh, **turn["fields"]))
            log += [result(at, size, number) for number, (_, size) in enumerate(turn["tools"])]
            log.append(turn["then"] | {"timestamp": lines.stamp(at)})
        write(f"{CLAUDE}/s.jsonl", jsonl(*log))
        narrow = {"since": MONDAY + timedelta(seconds=since), "until": MONDAY + timedelta(seconds=until)}
        for filters in ({}, narrow | {"branch": "main" if one_branch else None}):
            report = outlay.why(top=None, **filters)
            assert report.cost == outlay.usage(**filters).totals.cost
            assert sum(each.cost for each in report.causes) == report.cost.known
            assert all(each.carried > 0 for each in report.unpriced)
            assert all(each.cost > 0 for each in report.causes)
            assert all(sum(each.cost for each in causes) == cost.known for _, cost, causes in report.sessions)
            assert outlay.format_report(report)
        unpriced = [request.tokens.total for request in outlay.requests() if not request.cost.known]
        assert sum(each.carried for each in outlay.why().unpriced) == sum(unpriced)
        parts = outlay.usage(timelines=True).breakdown.parts
        assert all(sum(part.causes.values()) == part.totals.cost_picodollars for part in parts)
        on_main = sum((Counter(part.causes) for part in parts if part.keys.branch == "main"), Counter())
        assert on_main == {each.cause: each.cost * 10**12 for each in outlay.why(branch="main").causes}

    check()
