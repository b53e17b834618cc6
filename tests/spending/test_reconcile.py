import json
import random
import shutil
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from anthropic.types.beta.organization import BetaAnalyticsCostReportTimeBucket
from anthropic.types.beta.organization.analytics import BetaAnalyticsCostItem
from openai.types.admin.organization import UsageCostsResponse

import outlay
from tests.logs.lines import CLAUDE, DAY, SONNET, assistant, jsonl

STORED = Path(__file__).parents[1] / "stored"


def midnight(day):
    return datetime(2026, 11, 1, tzinfo=UTC) + timedelta(days=day - 1)


def span(day):
    return {"starting_at": midnight(day).isoformat(), "ending_at": midnight(day + 1).isoformat()}


def anthropic(days, has_more=False):
    """A page with the cents of each day of November and model, which the SDK's type accepts."""
    data = [
        span(day) | {"results": [{"amount": n, "list_amount": n, "currency": "USD", "model": m} for m, n in by.items()]}
        for day, by in days.items()
    ]
    buckets = [BetaAnalyticsCostReportTimeBucket.model_validate(each).model_dump(mode="json") for each in data]
    return json.dumps({"data": buckets, "has_more": has_more, "next_page": "page_2" if has_more else None})


def openai(day, *results):
    start = int(midnight(day).timestamp())
    results = [{"object": "organization.costs.result", **each} for each in results]
    bucket = {"object": "bucket", "start_time": start, "end_time": start + DAY, "results": results}
    return UsageCostsResponse.model_validate({"object": "page", "data": [bucket], "has_more": False}).to_json()


def usd(value):
    return {"value": value, "currency": "usd"}


def amounts(rows):
    return {
        row.model if row.model is not None else row.day.day: tuple(
            None if each is None else float(each) for each in (row.billed.total, row.list.total, row.difference)
        )
        for row in rows
    }


@pytest.fixture
def logs(write):
    """$3 on 2 November, just before midnight in UTC, and $6 on the 3rd. Bedrock's request is on another bill."""
    requests = [
        assistant("a", input=1_000_000, at=DAY / 2 - 1),
        assistant("b", input=2_000_000, at=DAY / 2),
        assistant("c", input=100_000, model="us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        assistant("d", input=100_000, model="gpt-5.4-mini"),
    ]
    write(f"{CLAUDE}/s.jsonl", jsonl(*requests))


def test_anthropics_cents_are_beside_its_own_requests_by_utc_day_and_model(logs, write, cli, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Taipei")
    bill = write("bill.json", anthropic({2: {SONNET: "312.5", "claude-haiku-4-5-20251001": "10"}, 3: {}}))
    report = outlay.reconcile(bill)

    assert amounts(report.rows) == {2: (3.225, 3, 0.225), 3: (0, 6, -6)}
    assert amounts(report.models) == {SONNET: (3.125, 9, -5.875), "claude-haiku-4-5": (0.1, 0, 0.1)}
    text = " ".join(cli("reconcile", bill).stdout.split())
    assert text.startswith("Billed $3.22 by anthropic for 2 days, against $9.00 at list price.")
    assert "Claude Code never logs" in text
    assert "subscription" in text
    assert "2026-11-03,anthropic,claude-sonnet-4-6,0,6,6,-6" in cli("reconcile", bill, "--format", "csv").stdout


def test_openais_dollars_are_exact_and_its_line_items_give_the_model(logs, write):
    lines = [
        {"amount": usd(0.1), "list_amount": usd(0.6), "line_item": "gpt-5.4-mini, input"},
        {"amount": usd(0.2), "line_item": "batch api | gpt-5.4-mini-2026-03-17, output"},
        {"amount": usd(-0.3), "line_item": "credit"},
    ]
    report = outlay.reconcile(write("bill.json", openai(2, *lines)))

    assert report.totals.billed.total == 0
    assert amounts(report.models) == {"gpt-5.4-mini": (0.3, 0.075, 0.225), "credit": (-0.3, 0, -0.3)}
    assert any("$0.50 below" in each for each in report.explanations)


def test_rows_of_the_analytics_api_add_up_and_must_be_whole(logs, write):
    cost = {"amount": "100", "list_amount": "100", "currency": "USD"}
    rows = [span(day) | {"cost": cost, "group": {"model": SONNET, "api_key_id": key}} for day in (2, 4) for key in "ab"]
    data = [BetaAnalyticsCostItem.model_validate(row).model_dump(mode="json") for row in rows]

    report = outlay.reconcile(write("bill.json", json.dumps({"data": data, "next_page": None})))
    assert amounts(report.rows) == {2: (2, 3, -1), 3: (0, 6, -6), 4: (2, 0, 2)}
    with pytest.raises(outlay.OutlayError, match="more pages"):
        outlay.reconcile(write("bill.json", json.dumps({"data": data, "next_page": "2"})))


@pytest.mark.parametrize("seed", range(5))
def test_pages_and_overlapping_files_count_each_day_once_in_any_order(write, seed):
    rng, spans = random.Random(seed), [(1, 8), (8, 15), (15, 21)]
    spans += [(start, rng.randrange(start + 1, 22)) for start in rng.sample(range(1, 20), 3)]
    pages = [anthropic({day: {None: str(day)} for day in range(*each)}, has_more=each[1] < 21) for each in spans]
    report = outlay.reconcile([write(f"{n}.json", page) for n, page in enumerate(rng.sample(pages, 6))])

    assert (report.totals.billed.total, report.missing_pages) == (Decimal("2.10"), 0)


def test_a_missing_page_and_files_that_disagree_are_named(logs, write):
    first, last = anthropic({1: {None: "5"}}, has_more=True), anthropic({3: {None: "700"}})
    report = outlay.reconcile(write("1.json", first), write("3.json", last), write("old.json", anthropic({3: {}})))

    assert amounts(report.rows) == {1: (0.05, 0, 0.05), 3: (7, 6, 1)}
    assert report.missing_pages == 1
    assert "goes on after 2026-11-01" in report.caveats[0]
    assert "disagree about 2026-11-03" in report.caveats[1]


def test_accounts_add_up_and_each_must_cover_a_day(logs, write, cli):
    one = write("one.json", anthropic({2: {SONNET: "100"}, 3: {SONNET: "600"}}))
    other = write("other.json", anthropic({2: {SONNET: "200"}}, has_more=True))
    report = outlay.reconcile(one, accounts=[[other, other]])

    assert amounts(report.rows) == {2: (3, 3, 0), 3: (6, 6, 0)}
    assert amounts(report.models) == {SONNET: (9, 9, 0)}
    assert report.missing_pages == 1
    assert report.caveats[1] == "The bill has only part of 2026-11-03."
    assert cli.json("reconcile", one, "--account", other, other) == report.to_json()
    assert outlay.reconcile(one, accounts=str(other)) == report
    assert "two accounts" in cli.refusal("reconcile", one, "--account", one)
    assert "own input" in cli.refusal("reconcile", one, "--account", other, "--force", "-o", other)
    assert "--account" in outlay.reconcile(one, other).caveats[0]


def test_an_unpriced_model_leaves_the_difference_open(write):
    write(f"{CLAUDE}/s.jsonl", jsonl(assistant("a", input=1_000_000), assistant("b", input=5, model="claude-next")))
    report = outlay.reconcile(write("bill.json", anthropic({2: {None: "400"}})))

    assert amounts(report.rows) == {2: (4, None, None)}
    assert "≤+$1.00" in outlay.format_report(report)
    assert "claude-next" in report.caveats[0]


def test_a_csv_file_as_a_spreadsheet_saves_it(logs, write):
    text = "November\n\nDate;Cost\n2026/11/2;$1.004,50\n2 Nov 2026;(1.000,50)\n2026-11-03 00:00:00;\nTotal;4,00\n"
    bill = write("bill.csv", text)

    assert amounts(outlay.reconcile(bill, vendor="Anthropic").rows) == {2: (4, 3, 1), 3: (None, 6, None)}
    assert amounts(outlay.reconcile(bill, vendor="anthropic", timezone="+08:00").rows)[3] == (None, 9, None)
    assert amounts(outlay.reconcile(bill, vendor="bedrock").rows)[2] == (4, 0.33, 3.67)
    assert amounts(outlay.reconcile(bill).rows)[2] == (4, 3.405, 0.595)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"error": {"message": "invalid x-api-key"}}', "invalid x-api-key"),
        ("a.json", anthropic({2: {None: "NaN"}}), "not an amount"),
        ("a.json", anthropic({2: {None: "1"}}).replace("USD", "EUR"), "'EUR'"),
        ("a.json", anthropic({2: {}}).replace("02T00", "02T23"), "whole UTC days"),
        ("a.json", anthropic({2: {None: "1"}}).replace('"amount"', '"tokens"'), "not a cost report"),
        ("a.json", anthropic({2: {None: "1"}})[:-9], "not valid JSON"),
        ("a.json", anthropic({}), "cover no day"),
        ("a.csv", "day,amount\n02/11/2026,1\n", "a.csv:2: .* day first or month first"),
        ("a.csv", "day,amount\n2026-11,1\n", "not one day"),
        ("a.csv", "day,amount,cost\n2026-11-02,1,2\n", "could each be the amount"),
        ("a.csv", "day,price\n2026-11-02,1\n", "missing 1 column: amount"),
    ],
)
def test_a_bill_that_cannot_be_read_is_refused_with_the_cause(write, name, text, message):
    with pytest.raises(outlay.OutlayError, match=message):
        outlay.reconcile(write(name, text))


def test_a_rounds_calls_count_once_though_it_is_copied_and_its_agent_logged_them(write, home):
    round = outlay.load_round(shutil.copytree(STORED / "round-1", home / "rounds/one"))
    shutil.copytree(STORED / "round-1", home / "rounds/copy")
    call = next(call for attempt in round.attempts for call in attempt.calls if call.cost.known)
    bill = write("bill.csv", f"day,amount\n{call.started_at.date()},1\n")
    spent = sum(attempt.spend.cost.known + attempt.judge_spend.cost.known for attempt in round.attempts)

    assert outlay.reconcile(bill).totals.list.known == 0
    assert outlay.reconcile(bill, rounds=home / "rounds").rounds.known == spent > 0

    (usage,) = call.usage
    cached = {"cache_read_input_tokens": usage.tokens.cache_read}
    counts = {"input": usage.tokens.input, "output": usage.tokens.output, "usage": cached}
    write(f"{CLAUDE}/s.jsonl", jsonl(assistant(model=usage.model, at=call.started_at.isoformat(), **counts)))
    report = outlay.reconcile(bill, rounds=home / "rounds")
    assert (report.totals.list.known, report.rounds.known) == (spent, spent - call.cost.known)


def test_a_judges_calls_are_on_the_bill_too(write, home):
    folder = shutil.copytree(STORED / "round-1", home / "round")
    events = [json.loads(line) for line in (folder / "journal.jsonl").read_text().splitlines()]
    at, started = next((at, each) for at, each in enumerate(events) if each["event"] == "started")
    bill = write("bill.csv", f"day,amount\n{datetime.fromtimestamp(started['at'], UTC).date()},1\n")
    before = outlay.reconcile(bill, rounds=folder).rounds.known
    call = {"attempt": started["attempt"], "at": started["at"], "call": 999}
    events[at + 1 : at + 1] = [
        {"event": "called", **call, "model": SONNET, "judge": True},
        {"event": "billed", **call, "usage": [{"model": SONNET, "tokens": {"input": 1000}}]},
    ]
    (folder / "journal.jsonl").write_text(jsonl(*events))

    assert outlay.reconcile(bill, rounds=folder).rounds.known - before == Decimal("0.003")


def test_openais_download_is_its_own_bill_and_an_empty_day_cost_nothing(logs, write):
    text = """start_time,end_time,start_time_iso,end_time_iso,amount_value,amount_currency,line_item,project_id
1793491200,1793577600,2026-11-01T00:00:00+00:00,2026-11-02T00:00:00+00:00,,,,
1793577600,1793664000,2026-11-02T00:00:00,2026-11-03T00:00:00,0E-6176,usd,"gpt-5.4-mini, cached input",p
1793577600,1793664000,2026-11-02T00:00:00,2026-11-03T00:00:00,0.0800000000000000000000000000,usd,"gpt-5.4-mini, input",p
"""
    report = outlay.reconcile(write("cost.csv", text), timezone="-05:00")

    assert amounts(report.rows) == {1: (0, 0, 0), 2: (0.08, 0.075, 0.005)}
    assert (report.to_json()["totals"]["billed"]["total"], report.caveats) == ("0.08", ())


def test_anthropics_download_is_its_own_bill_and_a_day_with_no_row_cost_nothing(logs, write):
    write(f"{CLAUDE}/t.jsonl", jsonl(assistant("e", input=1_000_000, model="claude-3-5-haiku-20241022", session="t")))
    text = """usage_date_utc,model,workspace,token_type,cost_usd,list_price_usd,cost_type
2026-11-02,Claude Sonnet 4.6,Default,input_no_cache,2.70,3.00,token
2026-11-02,Claude Haiku 3.5,Default,input_no_cache,0.80,0.80,token
2026-11-04,--,Default,--,0.05,0.05,code_execution
"""
    report = outlay.reconcile(write("cost.csv", text))

    assert amounts(report.rows) == {2: (3.5, 3.8, -0.3), 3: (0, 6, -6), 4: (0.05, 0, 0.05)}
    assert [*amounts(report.models).values()] == [(2.7, 9, -6.3), (0.8, 0.8, 0), (0.05, 0, 0.05)]
    assert report.models[-1].model == "code_execution"
    assert any("$0.30 below" in each for each in report.explanations)


def test_the_days_that_a_script_gathered_from_the_pages_are_a_bill(write):
    days = [json.loads(openai(day, {"amount": usd(day)}))["data"][0] for day in (2, 3)]

    assert outlay.reconcile(write("days.json", json.dumps(days))).totals.billed.total == 5


def test_cursors_download_is_billed_for_what_its_plan_does_not_include(logs, write):
    text = """Date,Kind,Model,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens,Cost
2026-11-02T09:00:01.250Z,On-Demand,claude-4.6-sonnet,0,100000,0,0,0.35
2026-11-02T09:20:02.500Z,Included,claude-4.6-sonnet,0,200000,0,0,0.70
"""
    outlay.merge(bill := write("usage-events.csv", text))

    assert amounts(outlay.reconcile(bill).models) == {SONNET: (0.35, 0.9, -0.55)}


def test_a_misspelt_vendor_is_shown_beside_those_that_have_requests(logs, write):
    report = outlay.reconcile(write("bill.csv", "day,amount\n2026-11-02,1\n"), vendor="antropic")

    assert "no request to antropic on these days, only to anthropic" in report.caveats[0]
