import itertools
import json
import random
import re
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

import outlay
from tests.logs.lines import CLAUDE, DAY, assistant, cost_state, jsonl, prompt, tool_result

ROOT = Path(__file__).parents[2]
each_format = pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])


@pytest.fixture
def on(home, monkeypatch):
    """Act as another machine, with a home and a ledger of its own."""

    @contextmanager
    def on(machine):
        with monkeypatch.context() as patch:
            for name in ("HOME", "USERPROFILE", "OUTLAY_HOME"):
                patch.setenv(name, str(home / machine))
            yield

    return on


@pytest.fixture
def exports(home, write, on):
    """Two machines that share a session: the laptop has an earlier copy of it, without its subagent."""

    def exports(format):
        shared = [assistant("a", input=100), cost_state(160), assistant("b", input=10, output=1, stop=None, at=60)]
        own = assistant("c", input=7, session="t", cwd=str(home / "laptop"), gitBranch="=-fix", model="unknown")
        write(f"laptop/{CLAUDE}/s.jsonl", jsonl(prompt(), *shared))
        write(f"laptop/{CLAUDE}/t.jsonl", jsonl(own))
        write(f"server/{CLAUDE}/s.jsonl", jsonl(*shared, assistant("b", input=10, output=90, at=61)))
        write(f"server/{CLAUDE}/s/subagents/agent-1.jsonl", jsonl(assistant("d", input=60, at=1, isSidechain=True)))
        (home / "exports").mkdir(exist_ok=True)
        for machine in ("laptop", "server"):
            with on(machine):
                outlay.export(home / f"exports/{machine}.{format}", label=machine)
        return sorted(home.glob(f"exports/*.{format}"))

    return exports


def by_source():
    return {
        row.keys["source"]: (row.requests, row.tokens.input, row.tokens.output) for row in outlay.usage("source").rows
    }


@each_format
def test_merging_is_idempotent_and_a_shared_session_counts_once_in_any_order(exports, on, format):
    files, ledgers = exports(format), []
    for number, order in enumerate(itertools.permutations(files)):
        with on(f"team{number}"):
            assert [outlay.merge(file).new_requests for file in order * 2][1:] == [1, 0, 0]
            assert by_source() == {"laptop": (3, 117, 90), "server": (1, 60, 0)}
            ledgers.append(list(outlay.requests()))

    assert ledgers[0] == ledgers[1]
    assert {(each.project, each.branch) for each in ledgers[0]} == {("shop", "main"), ("~", "=-fix")}


def test_a_machines_own_requests_stay_its_own_and_take_its_label_while_its_export_is_merged(exports, on):
    own, other = exports("jsonl")
    with on("laptop"):
        outlay.merge(other)
        assert by_source() == {"local": (3, 117, 90), "server": (1, 60, 0)}
        outlay.merge(own)
        assert by_source() == {"laptop": (3, 117, 90), "server": (1, 60, 0)}
        assert [outlay.usage(source=name).totals.requests for name in ("local", "laptop")] == [3, 3]
        outlay.merge(remove="laptop")
        assert by_source() == {"local": (3, 117, 90), "server": (1, 60, 0)}


def test_a_merge_can_name_this_machine_and_the_name_is_kept(exports, on, cli):
    _, other = exports("jsonl")
    with on("laptop"):
        cli("merge", other, "--as", "ada")
        outlay.merge(other)
        assert set(by_source()) == {"ada", "server"}
        assert outlay.export("mine.jsonl").label == "ada"
        cli("merge", "--as", "local")
        assert set(by_source()) == {"local", "server"}


def test_a_persons_machines_share_a_row_and_the_page_has_all_their_cost(write, on):
    for machine, tokens in ("a", 1), ("b", 20):
        write(f"{machine}/{CLAUDE}/s.jsonl", jsonl(assistant(machine, input=tokens)))
        with on(machine):
            outlay.export(f"{machine}.jsonl", label="dev")
    with on("a"):
        outlay.merge("a.jsonl", "b.jsonl")
        assert by_source() == {"dev": (2, 21, 0)}
        assert outlay.usage(source="local").totals.tokens.input == 1
        causes = Counter()
        for part in outlay.usage(source="dev", timelines=True).breakdown.parts:
            causes.update(part.causes)

        assert +causes == {each.cause: each.cost * 10**12 for each in outlay.why().causes}


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_an_export_holds_no_text_and_no_path(exports, home, format):
    text = exports(format)[0].read_text()

    assert "shop" in text
    assert not re.search(f"secret|/work|{home.name}", text)


@pytest.mark.parametrize(
    ("logged", "exported"),
    [
        ("/home/ada/models/q.gguf", "q.gguf"),
        ("C:\\Users\\ada\\q.gguf", "q.gguf"),
        ("~/q.gguf", "q.gguf"),
        ("openai/gpt-5.4", "openai/gpt-5.4"),
        ("~openai/gpt-latest", "~openai/gpt-latest"),
    ],
)
def test_a_model_that_is_named_by_its_file_is_exported_without_the_folders(write, logged, exported):
    write(f"{CLAUDE}/s.jsonl", jsonl(assistant(input=5, model=logged)))
    outlay.export("mine.jsonl")

    assert json.loads(Path("mine.jsonl").read_text())["model"] == exported


@pytest.mark.parametrize(
    ("format", "spoil", "message"),
    [
        ("jsonl", lambda content: content[:-40], "server.jsonl:4: not a row"),
        ("jsonl", lambda content: content.replace(b'"input":60', b'"input":-60'), "input"),
        ("jsonl", lambda content: content.replace(b'"format":1', b'"format":2'), "upgrade Outlay"),
        ("jsonl", lambda content: content.replace(b'"at":"2026', b'"at":"0026'), "year 26"),
        ("csv", lambda content: content.replace(b"cache_read", b"cached"), "cache_read"),
        ("csv", lambda content: re.sub(rb"\n1,..", b"\n1,zz", content), "not a request's id"),
        ("parquet", lambda content: content[:-40], "not a readable Parquet file"),
    ],
)
def test_a_bad_file_merges_nothing(exports, format, spoil, message):
    good, bad = exports(format)
    bad.write_bytes(spoil(bad.read_bytes()))

    with pytest.raises(outlay.OutlayError, match=message):
        outlay.merge(good, bad)
    assert by_source() == {}


def test_an_export_in_another_encoding_is_not_told_of_a_flag_that_merge_lacks(cli, exports):
    _, file = exports("csv")
    file.write_text(file.read_text(), encoding="utf-16")

    assert cli.refusal("merge", file).rstrip().endswith("UTF-8")


def test_a_csv_export_that_a_spreadsheet_saved_again_merges_the_same(exports):
    _, file = exports("csv")
    text = file.read_text().replace(",", ";").replace("False", "FALSE").replace("True", "TRUE")
    file.write_text(f"Team spend\n\n{text}\n", encoding="utf-8-sig")
    outlay.merge(file)

    assert by_source() == {"server": (3, 170, 90)}


def test_the_documented_duckdb_query_gives_the_ledgers_totals(exports):
    outlay.merge(exports("parquet"))
    query = re.search(r"WITH requests AS .*?;", (ROOT / "docs/teams.md").read_text("utf-8"), re.DOTALL)[0]
    totals = outlay.usage().totals

    assert duckdb.sql(query).fetchall() == [
        (totals.requests, *totals.tokens.to_json().values(), totals.cost.known, totals.cost.unknown)
    ]


def test_the_command_line_exports_under_a_default_label_and_merges(write, cli, on):
    write(f"{CLAUDE}/s.jsonl", jsonl(assistant(input=5)))
    label = cli.json("export", "-o", "mine.JSONL")["label"]
    assert ".parquet" in cli.refusal("export", "-o", "mine.txt")
    with on("team"):
        assert "1 new" in cli("merge", "mine.JSONL").stdout

        assert by_source() == {label: (1, 5, 0)}


@each_format
def test_an_export_of_format_1_merges(format):
    outlay.merge(ROOT / f"tests/stored/export-1.{format}")

    assert by_source() == {"laptop": (4, 1505, 1105)}


@each_format
def test_an_export_gives_the_same_rows_and_prices_in_every_format(write, format):
    long_context = assistant("b", input=300_000, output=5, model="claude-sonnet-4-5", at=1)
    searched = assistant("c", input=9, at=2, usage={"server_tool_use": {"web_search_requests": 2}})
    others = assistant("d", input=5, model="unknown", at=3), assistant("e", output=10**12, at=4, session="t")
    write(f"{CLAUDE}/s.jsonl", jsonl(assistant("a", input=7, output=1), long_context, searched, *others))
    outlay.export(f"all.{format}")
    source = f"'all.{format}'" if format != "csv" else "read_csv('all.csv', all_varchar = true)"
    rows = duckdb.sql(f"SELECT id, list_cost_usd::DECIMAL(38, 12) FROM {source}").fetchall()

    assert dict(rows) == {request.id: request.cost.total for request in outlay.requests()}


def test_a_folder_is_merged_with_its_subfolders_and_without_other_files(exports, write, home):
    _, server = exports("csv")
    write("exports/november/server.csv", server.read_text())
    server.unlink()
    for name in ("notes.txt", ".hidden.csv", "~$laptop.csv", ".git/x.jsonl"):
        write(f"exports/{name}", "not an export")

    assert outlay.merge(home / "exports").files == 2
    assert by_source() == {"laptop": (3, 117, 90), "server": (1, 60, 0)}
    with pytest.raises(outlay.OutlayError, match="holds no"):
        outlay.merge(write("empty/notes.txt", "").parent)


def test_a_removed_source_leaves_what_the_others_hold(exports, cli):
    outlay.merge(exports("jsonl"))

    assert "did you mean laptop" in cli.refusal("merge", "--remove", "lapto")
    assert cli("merge", "--remove", "laptop").stdout == "Removed 1 request of laptop, 3 in the ledger.\n"
    assert by_source() == {"server": (3, 170, 90)}
    assert "no merged source 'local'" in cli.refusal("merge", "--remove", "local")


def test_a_removed_source_stays_out_of_a_folder_until_its_file_is_named(exports, cli, home):
    laptop, _ = exports("jsonl")
    outlay.merge(home / "exports")
    outlay.merge(home / "exports", remove="laptop")

    assert "Skipped laptop, which you removed" in cli("merge", home / "exports").stdout
    assert by_source() == {"server": (3, 170, 90)}
    assert outlay.merge(home / "exports", laptop).skipped == ()
    assert outlay.merge(home / "exports").skipped == ()
    assert by_source() == {"laptop": (3, 117, 90), "server": (1, 60, 0)}


def test_a_removal_is_undone_if_a_file_beside_it_is_bad(exports, write):
    outlay.merge(exports("jsonl"))

    with pytest.raises(outlay.OutlayError):
        outlay.merge(write("bad.jsonl", "{"), remove="laptop")
    assert set(by_source()) == {"laptop", "server"}


def session_files():
    """A session of two runs, each with a subagent and 5 tokens of side calls: 1,010 in all."""
    first, second = assistant("a", input=100, at=10), assistant("b", input=200, at=100)
    return {
        "s.jsonl": jsonl(first, cost_state(405), second, cost_state(1010)),
        "s/subagents/agent-1.jsonl": jsonl(assistant("c", input=300, at=5, isSidechain=True)),
        "s/subagents/agent-2.jsonl": jsonl(assistant("d", input=400, at=105, isSidechain=True)),
    }


@pytest.mark.parametrize("seed", range(12))
def test_a_session_that_is_spread_over_machines_counts_once_and_any_of_them_can_be_removed(write, on, seed):
    rng, machines = random.Random(seed), ["a", "b", "c"]
    for name, text in session_files().items():
        for machine in rng.sample(machines, rng.choice([1, 1, 2])):
            write(f"{machine}/{CLAUDE}/{name}", text)
    for machine in machines:
        with on(machine):
            outlay.export(f"{machine}.jsonl", label=machine)
    rng.shuffle(machines)
    files = [f"{machine}.jsonl" for machine in machines]
    with on(machines[0]):  # its own logs are read after the merge
        outlay.merge(files[1:])
        assert outlay.usage().totals.tokens.input == 1010
        outlay.export("relayed.jsonl", label=machines[0])
    with on("relay"):
        outlay.merge("relayed.jsonl")
        assert outlay.usage().totals.tokens.input == 1010
    with on("two"):
        outlay.merge(files[1:])
        without_first = list(outlay.requests())
    with on("team"):
        for file in files * 2:
            outlay.merge(file)
        assert outlay.usage().totals.tokens.input == 1010
        if Path(files[0]).read_text():
            outlay.merge(remove=machines[0])
        assert list(outlay.requests()) == without_first


@pytest.mark.parametrize("order", [1, -1])
def test_a_subagent_counts_once_when_both_machines_have_one_persons_label(write, on, order):
    write(f"a/{CLAUDE}/s.jsonl", jsonl(assistant("a", input=100), cost_state(405)))
    write(f"b/{CLAUDE}/s/subagents/agent-1.jsonl", jsonl(assistant("c", input=300, at=5, isSidechain=True)))
    for machine in "ab":
        with on(machine):
            outlay.export(f"{machine}.jsonl", label="dev")
    for file in ["a.jsonl", "b.jsonl"][::order]:
        outlay.merge(file)

    assert outlay.usage().totals.tokens.input == 405


@pytest.mark.parametrize("order", [1, -1])
def test_exports_that_split_a_session_by_day_lose_none_of_its_excess(write, on, order):
    main = assistant("a", input=100), assistant("b", input=200, at=DAY), cost_state(650)
    write(f"a/{CLAUDE}/s.jsonl", jsonl(*main))
    write(f"a/{CLAUDE}/s/subagents/agent-1.jsonl", jsonl(assistant("c", input=300, at=5, isSidechain=True)))
    with on("a"):
        outlay.export("first.jsonl", label="dev", until="2026-11-02", timezone="UTC")
        outlay.export("second.jsonl", label="dev", since="2026-11-03", timezone="UTC")
    outlay.merge(["first.jsonl", "second.jsonl"][::order])

    assert outlay.usage().totals.tokens.input == 650


@pytest.fixture
def subagents_on(write, on):
    """A session with two subagents and no total. Each machine has its main log, and the named subagents' logs."""

    def subagents_on(**machines):
        results = [{"agentId": name, "totalToolUseCount": 1} for name in "xy"]
        launches = [tool_result([{"type": "text"}], at=5, toolUseResult=result) for result in results]
        for machine, names in machines.items():
            write(
                f"{machine}/{CLAUDE}/s.jsonl", jsonl(assistant("a", input=1), *launches, assistant("b", output=1, at=9))
            )
            for name in names:
                write(f"{machine}/{CLAUDE}/s/subagents/agent-{name}.jsonl", jsonl(assistant(name, input=10, at=2)))
            with on(machine):
                outlay.export(f"{machine}.jsonl", label=machine)

    return subagents_on


def missing():
    return outlay.usage().totals.cost.unknown


@pytest.mark.parametrize("order", ["abc", "cba", "bca"])
def test_a_missing_subagent_is_a_floor_only_while_no_source_supplies_it(subagents_on, on, order):
    subagents_on(a="", b="x", c="xy")
    for machine in order * 2:
        outlay.merge(f"{machine}.jsonl")
    assert (missing(), outlay.usage().totals.tokens.input) == (0, 21)
    outlay.export("relayed.jsonl", label="team")
    outlay.merge(remove="c")
    assert missing() == 1
    outlay.merge(remove="b")
    assert missing() == 2
    with on("relay"):
        outlay.merge("relayed.jsonl")
        assert missing() == 0


def test_a_machine_supplies_anothers_missing_subagent_and_is_supplied(subagents_on, on):
    subagents_on(a="x", b="y")
    for machine, other in ("ab", "ba"):
        with on(machine):
            outlay.merge(f"{other}.jsonl")
            assert missing() == 0
            outlay.merge(remove=other)
            assert missing() == 1
