"""A round's summary leads with each configuration over all its repeats, and says how sure it is."""

import json
import math
import random
from decimal import Decimal, localcontext

import pytest

from outlay import OutlayError, format_report, summarize, summarize_round, tidy
from outlay.accounting.columns import ATTEMPT_COLUMNS


def runs(write, prices, cases=20, repeats=3, seed=1):
    chance = random.Random(seed)
    sizes = [(chance.lognormvariate(0, 0.7), chance.uniform(0.3, 1)) for _ in range(cases)]
    rows = [
        {"configuration": name, "case": f"c{n}", "run": run, "passed": chance.random() < ease}
        | {"cost": round(price * size * chance.lognormvariate(0, 0.3), 4)}
        for name, price in prices.items()
        for n, (size, ease) in enumerate(sizes)
        for run in range(1, repeats + 1)
    ]
    return write("runs.jsonl", "".join(json.dumps(row) + "\n" for row in rows)), rows


def test_repeats_are_added_up_and_the_cheapest_leads(write):
    path, rows = runs(write, {"a dear one": 3, "z cheap one": 1})
    summary = summarize_round(path)
    cheap = [row for row in rows if row["configuration"] == "z cheap one"]
    with localcontext(prec=50):  # as many digits as the spec's summary keeps
        each_task = sum(Decimal(str(row["cost"])) for row in cheap) / sum(row["passed"] for row in cheap)
    text = format_report(summary)

    assert summary.overall[1].cost_per_accepted_task == each_task
    assert summary.overall[1].interval[0] < each_task < summary.overall[1].interval[1]
    assert summary.cheapest == "z cheap one" and "beyond noise" in text
    assert text.index("z cheap one") < text.index("a dear one") and "repeat 1" not in text
    assert text.rindex("z cheap one") < text.rindex("a dear one") and "Human" not in text
    assert len(summary.to_json()["configurations"]) == 6


def test_equal_configurations_are_seldom_told_apart(write):
    found = [summarize_round(runs(write, dict.fromkeys("abc", 1), seed=seed)[0]).cheapest for seed in range(60)]

    assert found.count(None) >= 57


def test_a_configuration_whose_cost_is_a_floor_might_be_the_cheapest(write):
    path, _ = runs(write, {"known": 1, "dear": 9, "partly": 5})
    path.write_text(path.read_text().rpartition(', "cost"')[0] + "}\n")
    summary = summarize_round(path)

    assert summary.cheapest is None
    assert "≥$" in next(line for line in format_report(summary).splitlines() if line.startswith("partly"))


def test_a_page_of_many_configurations_charts_the_cheapest(write):
    page = format_report(
        summarize_round(runs(write, {f"m{n:02}": 9 / 2 ** (n // 44 * 9) for n in range(45)}, 5, 1)[0]), "html"
    )

    assert "m44 is cheapest" in page and "cheapest 40 of 45" in page


@pytest.mark.parametrize("label", ["Total,,3", ",合計,", "Grand total:,,"])
def test_a_row_of_totals_is_called_one(write, label):
    tasks = write("tasks.csv", "task_id,acceptance_id\nt1,a1\n")
    rows = [",".join(ATTEMPT_COLUMNS), "total,t1,1,a1,true,0.5,USD,10,0,5,30,1,0,,", f"{label},,,1.0,,20,0,10,60,2,0,,"]
    attempts = write("attempts.csv", "\n".join(rows))

    for command in (lambda: summarize(tasks, attempts), lambda: tidy(attempts)):
        with pytest.raises(OutlayError, match="looks like a total") as raised:
            command()
        assert [problem.line for problem in raised.value.problems] == [3]


def test_the_interval_holds_the_true_cost_about_as_often_as_it_says(write):
    truth = math.exp((0.7**2 + 0.3**2) / 2) / 0.65
    intervals = [summarize_round(runs(write, {"a": 1}, seed=seed)[0]).overall[0].interval for seed in range(100)]

    assert 88 <= sum(low < truth < high for low, high in intervals) <= 99
