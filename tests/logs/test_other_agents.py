import json
import os

import pytest

import outlay
from outlay import Tokens
from tests.logs.lines import (
    GEMINI,
    OPENCODE,
    SONNET,
    assistant,
    gemini,
    jsonl,
    ms,
    opencode,
    opencode_database,
    read_logs,
    save_message,
    stamp,
    token_count,
)
from tests.logs.test_recordings import install


def tokens():
    return outlay.usage().totals.tokens


def test_geminis_old_and_new_formats_are_read_together(write):
    write(f"{GEMINI}/session-1.json", json.dumps({"sessionId": "s", "messages": [gemini("a", 100)]}, indent=2))
    write(f"{GEMINI}/session-1.jsonl", jsonl({"sessionId": "s"}, gemini("a", 100), gemini("b", 50)))

    assert tokens().input == 150


@pytest.mark.parametrize(("name", "content"), [("a.jsonl", '{"v": 9}\n'), ("a.json", "{}"), ("a.pb", "\x08\x01")])
def test_a_gemini_log_in_an_unknown_format_is_reported(write, name, content):
    write(f"{GEMINI}/session-{name}", content)

    assert outlay.usage().unreadable_lines == 1


def test_rewound_and_replaced_gemini_turns_were_still_paid_for(write):
    changes = [{"$rewindTo": "a"}, {"$set": {"messages": [gemini("b", 50)]}}]
    write(f"{GEMINI}/session-1.jsonl", jsonl({"sessionId": "s"}, gemini("a", 100), *changes))
    write(f"{GEMINI}/s/child.jsonl", jsonl({"sessionId": "child", "kind": "subagent"}, gemini("c", 7)))
    write(".gemini/projects.json", json.dumps({"projects": {"/work/webshop": "shop"}}))

    assert [(*row.keys.values(), row.tokens.input) for row in outlay.usage("project,session").rows] == [
        ("webshop", "s", 157)
    ]


@pytest.mark.parametrize("input", [100, 70])
def test_geminis_total_says_whether_input_contains_the_cache(write, input):
    message = gemini("a", input, cached=30, output=5, thoughts=2, tool=1, total=108)
    write(f"{GEMINI}/session-1.jsonl", jsonl({"sessionId": "s"}, message))

    assert tokens() == Tokens(input=71, cache_read=30, output=7)


def test_qwen_replies_count_in_a_log_with_no_events(write):
    def reply(id, prompt, output):
        usage = {"promptTokenCount": prompt, "candidatesTokenCount": output}
        return {"uuid": id, "sessionId": "s", "timestamp": stamp(0), "type": "assistant", "usageMetadata": usage}

    write(".qwen/projects/shop/chats/s.jsonl", jsonl(reply("a", 100, 1), reply("b", 100, 9), reply("c", 200, 5)))

    assert tokens() == Tokens(input=300, output=14)


def test_opencodes_forks_are_recognised_under_new_ids(home):
    with opencode_database(home / OPENCODE) as database:
        save_message(database, "1", "parent", opencode(100))
        save_message(database, "2", "fork", opencode(100))
        save_message(database, "3", "fork", opencode(50, at=9))

    assert tokens().input == 150


def test_opencodes_live_database_is_followed_and_left_untouched(home):
    with opencode_database(home / OPENCODE) as database:
        save_message(database, "1", "s", opencode(None))
        assert tokens().input == 0
        save_message(database, "1", "s", opencode(100), updated=1)
        assert tokens().input == 100
        save_message(database, "1", "s", opencode(120), updated=2)
        before = (home / OPENCODE).read_bytes()
        assert tokens().input == 120
        assert (home / OPENCODE).read_bytes() == before
        database.execute("DELETE FROM message")

    assert tokens().input == 120


def test_of_opencodes_three_stores_the_newest_wins(home, write):
    for id, input in [("old", 1), ("1", 90)]:
        stored = opencode(input, at=-input) | {"id": id, "sessionID": "s"}
        write(f".local/share/opencode/storage/message/s/{id}.json", json.dumps(stored))
    with opencode_database(home / ".local/share/opencode/opencode-beta.db") as database:
        save_message(database, "1", "s", opencode(100))
        save_message(database, "2", "s", opencode(999, at=5))
        newest = {"model": {"id": SONNET, "providerID": "anthropic"}, "tokens": {"input": 20}}
        database.execute(
            "INSERT INTO session_message VALUES ('2', 's', 'assistant', 1, ?1, ?1, ?2)", (ms(5), json.dumps(newest))
        )

    assert [(row.keys["model"], row.tokens.input) for row in outlay.usage("model").rows] == [(SONNET, 121)]


@pytest.mark.parametrize(("total", "output", "doubtful"), [(115, 15, 0), (110, 10, 0), (None, 10, 1)])
def test_opencodes_total_says_whether_output_contains_reasoning(home, total, output, doubtful):
    with opencode_database(home / OPENCODE) as database:
        save_message(database, "1", "s", opencode(100, output=10, reasoning=5, total=total))

    assert (tokens().output, outlay.usage().totals.incomplete) == (output, doubtful)


def test_opencodes_children_roll_up_and_claudes_own_rows_are_left_to_claude(home):
    driven = opencode(500, at=3) | {"providerID": "claude-agent", "content": [{"native": {"sessionID": "x"}}]}
    with opencode_database(home / OPENCODE) as database:
        database.execute("INSERT INTO session VALUES ('child', 'top', '/work/shop', 1)")
        save_message(database, "1", "child", opencode(100))
        save_message(database, "2", "child", driven)

    assert [(each.session, each.project, each.tokens.input) for each in outlay.requests()] == [("top", "shop", 100)]


@pytest.mark.parametrize(
    ("variable", "value", "path"),
    [
        ("", "", ".config/claude/projects/p/s.jsonl"),
        ("", "", "Library/Application Support/Claude/local-agent-mode-sessions/a/b/.claude/projects/p/s.jsonl"),
        (
            "",
            "",
            "AppData/Local/Packages/Claude_x/LocalCache/Roaming/Claude/local-agent-mode-sessions/a/projects/p/s.jsonl",
        ),
        ("CLAUDE_CONFIG_DIR", "~/one, ~/two", "two/projects/p/s.jsonl"),
        ("CODEX_HOME", "~/cx", "cx/archived_sessions/rollout-a.jsonl"),
        ("GEMINI_CLI_HOME", "~/g", "g/.gemini/tmp/shop/chats/session-1.jsonl"),
        ("XDG_DATA_HOME", "{home}/data", "data/opencode/opencode.db"),
        ("OPENCODE_DB", "~/elsewhere.db", "elsewhere.db"),
    ],
)
def test_logs_are_found_in_every_place_and_override(home, write, monkeypatch, variable, value, path):
    monkeypatch.setenv(variable or "UNUSED", value.format(home=home))
    if path.endswith(".db"):
        with opencode_database(home / path) as database:
            save_message(database, "1", "s", opencode(100))
    else:
        lines = {"CODEX_HOME": token_count(100, 100), "GEMINI_CLI_HOME": gemini("a", 100)}
        write(path, jsonl(lines.get(variable, assistant(input=100))))

    assert tokens().input == 100


def test_opencodes_parallel_requests_of_one_size_both_count(home):
    with opencode_database(home / OPENCODE) as database:
        save_message(database, "1", "one", opencode(100, output=5))
        save_message(database, "2", "other", opencode(100, output=3))
        outlay.sync()
        save_message(database, "2", "other", opencode(100, output=9), updated=1)

    assert tokens() == Tokens(input=200, output=14)


def test_opencodes_compaction_counts_once_under_the_model_that_last_answered(home):
    reply = {"model": {"id": SONNET, "providerID": "anthropic"}, "tokens": {"input": 20}}
    rows = [("assistant", reply), ("compaction", {"status": "completed", "tokens": {"input": 300}})]
    with opencode_database(home / OPENCODE) as database:
        for session in ("parent", "fork"):
            for seq, (kind, data) in enumerate(rows):
                values = f"{session}{seq}", session, kind, seq, ms(seq), ms(seq), json.dumps(data)
                database.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    assert [(row.keys["model"], row.tokens.input) for row in outlay.usage("model").rows] == [(SONNET, 320)]


@pytest.mark.parametrize("odd", ["text", 1.5, b"\0", None])
def test_no_value_in_opencodes_columns_stops_a_scan(home, odd):
    with opencode_database(home / OPENCODE) as database:
        database.execute("INSERT INTO session VALUES ('s', ?1, ?1, ?1)", (odd,))
        for number, column in enumerate(["id", "session_id", "time_created", "time_updated"], 1):
            save_message(database, column, "s", opencode(100, at=number))
            database.execute(f"UPDATE message SET {column} = ? WHERE id = ?", (odd, column))

            assert tokens().input == 100 * number


def test_a_qwen_branch_is_credited_only_with_its_own_requests(write):
    def reply(id, session, prompt, **fields):
        place = {"uuid": id, "sessionId": session, "timestamp": stamp(prompt), "type": "assistant"}
        return place | {"usageMetadata": {"promptTokenCount": prompt}, **fields}

    copied = reply("1", "branch", 100, forkedFrom={"sessionId": "trunk", "messageUuid": "1"})
    write(".qwen/projects/shop/chats/trunk.jsonl", jsonl(reply("1", "trunk", 100)))
    write(".qwen/projects/shop/chats/branch.jsonl", jsonl(copied, reply("2", "branch", 150)))

    assert [(each.session, each.tokens.input) for each in outlay.requests()] == [("trunk", 100), ("branch", 150)]


def test_counts_on_an_unknown_kind_of_opencode_message_are_named(home):
    with opencode_database(home / OPENCODE) as database:
        save_message(database, "a", "s", opencode(40))
        save_message(database, "b", "s", opencode(50, 1) | {"role": "critic"})
    report = outlay.usage()

    assert report.totals.tokens.input == 40
    assert "role critic" in " ".join(report.caveats)


@pytest.mark.parametrize("own", [50, 90])
@pytest.mark.parametrize("rate", [0, 3e-6])
def test_each_step_of_an_opencode_reply_counts_once(home, own, rate):
    """The reply's own counts are those of its last step, or in some versions their sum."""
    with opencode_database(home / OPENCODE) as database:
        database.execute("CREATE TABLE part (id PRIMARY KEY, message_id, data)")
        for message in ("a", "forked"):
            save_message(database, message, message, opencode(own) | {"cost": 90 * rate})
            for number, tokens in enumerate((40, 50)):
                step = json.dumps({"type": "step-finish", "tokens": {"input": tokens}, "cost": tokens * rate})
                database.execute("INSERT INTO part VALUES (?, ?, ?)", (f"{message}{number}", message, step))

    assert outlay.usage().totals.tokens.input == 90


@pytest.mark.parametrize(
    ("name", "usual", "hosted"),
    [
        ("claude-fork", ".claude", "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig"),
        ("claude-fork", ".claude", ".cc-mirror/kimi/config"),
        ("codex-fork", ".codex", "Library/Developer/Xcode/CodingAssistant/codex"),
        ("codex-fork", ".codex", ".cache/JetBrains/Rider2026.3/aia/codex"),
        ("gemini-compact", ".gemini", ".cache/.gemini"),
        ("kimi-fork", ".kimi-code", "AppData/Roaming/kimi-desktop/daimon-share/daimon/runtime/kimi-code/home"),
    ],
)
def test_an_agent_is_found_inside_another_application_or_a_sandbox(home, name, usual, hosted):
    install(name, home)
    before = read_logs(home)
    os.renames(home / usual, home / hosted)

    assert read_logs(home) == before != ([], [])
