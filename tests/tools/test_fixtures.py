import asyncio

import pytest

from outlay import Blocked, FixtureMiss, Fixtures, SafetyGate


@pytest.fixture
def search(home):
    @Fixtures(home / "fixtures").lookup
    def search(query, filters=None):
        search.calls += 1
        return {"hits": [query, search.calls]}

    search.calls = 0
    return search


def test_a_lookup_is_replayed_by_tool_and_arguments_in_any_order_or_spelling(search, monkeypatch):
    monkeypatch.setenv("OUTLAY_FIXTURES", "record")
    first, second = search("a"), search("報表", {"x": 1, "y": 2})
    monkeypatch.setenv("OUTLAY_FIXTURES", "replay")

    assert search(filters={"y": 2, "x": 1}, query="報表") == second
    assert search("a", None) == first
    assert search.calls == 2


def test_a_miss_names_the_call_and_does_not_make_it(search, monkeypatch):
    monkeypatch.setenv("OUTLAY_FIXTURES", "replay")

    with pytest.raises(FixtureMiss, match=r'search\(\{"filters": null, "query": "b"\}\)'):
        search("b")
    assert search.calls == 0


def test_outside_a_run_tools_are_live(search, home):
    assert [search("a"), search("a")] == [{"hits": ["a", 1]}, {"hits": ["a", 2]}]
    assert not (home / "fixtures").exists()


def test_an_async_lookup_is_recorded_too(home, monkeypatch):
    answers = ["second", "first"]

    @Fixtures(home).lookup
    async def fetch(key):
        return answers.pop()

    monkeypatch.setenv("OUTLAY_FIXTURES", "record")
    assert [asyncio.run(fetch("k")), asyncio.run(fetch("k"))] == ["first", "first"]


def test_the_safety_gate_refuses_what_a_rule_refuses_or_cannot_check():
    def read_only(tool, arguments):
        return None if arguments["sql"].startswith("select") else "it writes"

    gate = SafetyGate([read_only])

    gate.check("query", {"sql": "select 1"})
    with pytest.raises(Blocked, match="read_only: it writes"):
        gate.check("query", {"sql": "drop table t"})
    with pytest.raises(Blocked, match="could not check"):
        gate.check("query", {})
