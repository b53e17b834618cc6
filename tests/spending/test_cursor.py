import random
from decimal import Decimal

import pytest

import outlay
from tests.logs.lines import CLAUDE, assistant, jsonl

HEADER = (
    "Date,Kind,Model,Max Mode,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens,Total Tokens,Cost"
)
ROWS = [
    '"2026-11-02T09:00:01.250Z","On-Demand","claude-4.6-sonnet-high-thinking","No","1000","2000","3000","400","6400","0.43"',
    '"2026-11-02T09:20:02.500Z","Included","composer-2.5","No","0","1000000","0","0","1000000","0.50"',
    '"2026-11-03T10:00:03.750Z","Included","gpt-5.4-medium","No","0","100","0","10","110","Included"',
    '"2026-11-03T10:00:04.000Z","Errored, No Charge","auto","No","","","","","","-"',
]


def table(*rows, header=HEADER):
    return "\n".join([header, *rows]) + "\n"


def totals(**filters):
    row = outlay.usage(timezone="UTC", **filters).totals
    return row.requests, row.tokens.total, row.billed and row.billed.total


def test_the_counts_are_disjoint_and_only_on_demand_rows_are_billed(write):
    outlay.merge(write("usage.csv", table(*ROWS)))
    report = outlay.usage("model", agent="cursor")
    sonnet = next(row for row in report.rows if row.keys["model"] == "claude-sonnet-4-6")

    assert sonnet.tokens == outlay.Tokens(input=2000, cache_read=3000, cache_write_5m=1000, output=400)
    assert (sonnet.cost.total, sonnet.billed) == (Decimal("0.01665"), outlay.Cost(Decimal("0.43"), basis="billed"))
    assert report.totals.cost.total == Decimal("0.01665") + Decimal("0.5") + Decimal("0.0004")
    assert totals() == (3, 1_006_510, Decimal("0.43"))
    assert totals(since="2026-11-02 09:01") == (2, 1_000_110, 0)


def test_a_bill_is_a_floor_beside_requests_that_have_none(write, cli):
    write(f"{CLAUDE}/s.jsonl", jsonl(assistant(input=5)))
    outlay.merge(write("usage.csv", table(*ROWS)))
    report = cli.json("--by", "agent")

    assert {row["agent"]: row.get("billed", {}).get("total") for row in report["rows"]} == {
        "cursor": "0.43",
        "claude": None,
    }
    assert (report["totals"]["billed"]["known"], report["totals"]["billed"]["unknown"]) == ("0.43", 1)


@pytest.mark.parametrize(
    ("kind", "cost", "billed"),
    [
        ("Usage-based", "$1.25", "1.25"),
        ("On-Demand", "Free", "0"),
        ("Included in Pro", "2.00", "0"),
        ("Errored, Not Charged", "0.10", "0"),
        ("On-Demand", "-", None),
        ("User API Key", "0.10", None),
    ],
)
def test_what_counts_as_charged(write, kind, cost, billed):
    outlay.merge(write("usage.csv", table(f'2026-11-02T09:00:00.000Z,"{kind}",auto,No,0,5,0,5,10,{cost}')))

    assert totals() == (1, 10, billed and Decimal(billed))


def test_a_row_with_a_charge_and_no_tokens_has_no_exact_list_price(write):
    rows = [f"2026-11-02T09:00:00.{n}00Z,On-Demand,gpt-5,No,0,0,0,0,0,0.04" for n in (1, 2)]
    outlay.merge(write("usage.csv", table(*rows)))

    assert totals() == (2, 0, Decimal("0.08"))
    assert outlay.usage().totals.cost.total is None


def test_a_turn_of_many_calls_is_not_priced_as_one_long_context(write):
    outlay.merge(
        write("usage.csv", table("2026-11-02T09:00:00Z,Included,claude-4.5-sonnet,No,0,1000000,0,0,1000000,3"))
    )

    assert outlay.usage().totals.cost.total == next(outlay.requests()).cost.total == 3


@pytest.mark.parametrize("seed", range(5))
def test_rows_count_once_in_any_overlapping_files(write, seed):
    rng = random.Random(seed)
    rows = [f"2026-11-02T09:{n // 3:02}:{n:02}.123Z,On-Demand,auto,No,0,{n + 1},0,0,{n + 1},0.01" for n in range(30)]
    parts = [rng.choices(rows, k=20) for _ in range(3)] + [rng.sample(rows, 30)]
    for number, part in enumerate(rng.sample(parts, 4)):
        outlay.merge(write(f"{number}.csv", table(*part)))

    assert totals() == (30, 465, Decimal("0.30"))


def test_older_columns_a_spreadsheets_copy_and_the_teams_file_hold_the_same_rows(write):
    counts = "Input (w/ Cache Write);Input (w/o Cache Write);Cache Read;Output;Total Tokens"
    resaved = table(
        "2026/11/2 9:00;You;Usage-based;claude-4.6-sonnet-high-thinking;1.000;2.000;3 000;400;6.400;0,43",
        "Total;;;;;;;;6.400;0,43",
        header=f"Date;User;Kind;Model;{counts};Cost ($)",
    )
    team = table(f"zoe@shop.test,{ROWS[0]}", header=f"User,{HEADER}")
    outlay.merge(write("mine.csv", table(ROWS[0])), write("resaved.csv", resaved), write("team.csv", team))

    assert totals(source="zoe@shop.test") == totals() == (1, 6400, Decimal("0.43"))
    outlay.merge(remove="zoe@shop.test")
    assert totals(source="cursor") == (1, 6400, Decimal("0.43"))
    outlay.merge(remove="cursor")
    assert totals() == (0, 0, None)


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_charges_travel_in_an_export(write, format):
    outlay.merge(write("usage.csv", table(*ROWS)), label="laptop")
    outlay.export(f"team.{format}")
    outlay.merge(f"team.{format}", remove="laptop")

    assert totals(source="laptop") == (3, 1_006_510, Decimal("0.43"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(ROWS[0].replace('"6400"', '"6.4E+04"')), "usage.csv:2: Total Tokens is 64,000"),
        (table(ROWS[0].replace("2026-11-02T09:00:01.250Z", "11/2/2026 9:00")), "Date is '11/2/2026 9:00'"),
        (table(ROWS[0].replace('"0.43"', "lots")), "Cost is 'lots'"),
        (table(header="Date,User,Kind,Max Mode,Model,Tokens,Cost ($)"), "missing 3 columns: Input"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(write, text, message):
    with pytest.raises(outlay.OutlayError, match=message):
        outlay.merge(write("usage.csv", text))


def test_a_file_that_lost_its_model_column_is_still_known_as_cursors(write, cli):
    file = write("usage.csv", "Date,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens\n")

    assert "missing 1 column: Model" in cli.refusal("merge", file)
