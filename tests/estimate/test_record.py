import csv
import subprocess
from pathlib import Path

import pytest

from outlay import OutlayError, record

FILES = ("--tasks", "tasks.csv", "--attempts", "attempts.csv")
VERDICT = ("--configuration", "sonnet", "--task", "t1", "--accepted", "true", "--review-minutes", 4, "--fix-minutes", 0)
COMMAND = ("record", "--project-root", "shop", *FILES, *VERDICT)


@pytest.fixture(autouse=True)
def an_attempt(shop, write):
    write("tasks.csv", "task_id,acceptance_id\nt1,check-1\n")
    shop.prompt()
    shop.reply(100, written=1000)


def add(**changes):
    given = {"configuration": "sonnet", "task_id": "t1", "accepted": False, "review_minutes": 1, "fix_minutes": 0}
    return record("tasks.csv", "attempts.csv", project_root="shop", **given | changes)


def rows():
    return list(csv.DictReader(Path("attempts.csv").read_text().splitlines()))


def test_the_row_has_the_spend_and_the_list_price_but_no_bill(cli):
    assert "Added attempt 1 at t1" in cli(*COMMAND).stdout

    assert ",".join(rows()[0].values()) == "sonnet,t1,1,check-1,true,,USD,1001,0,100,1,4,0,,,0.005253"
    assert cli.json("summarize", *FILES)["configurations"][0]["total_cost"] is None
    assert "0.005253" in cli("summarize", *FILES, "--cost", "list").stdout


def test_each_attempt_takes_only_what_is_new_and_cycles_are_unaffected(shop):
    add()
    with pytest.raises(OutlayError, match="no requests left"):
        add()
    shop.prompt("b")
    shop.reply(7, "b", model="in-house")
    add(billed_cost="0.30")

    second = rows()[1]
    assert [second[key] for key in ("attempt", "output_tokens", "billed_cost", "list_cost")] == ["2", "7", "0.30", ""]
    assert shop.capture(since="2026-09-01") == 1107


def test_a_row_that_was_deleted_is_printed_once_and_stays_deleted(shop):
    add()
    before = Path("attempts.csv").read_bytes()
    shop.reply(7)
    add(accepted=True, wall_seconds=1)
    Path("attempts.csv").write_bytes(before)
    shop.reply(9)

    assert "accepted=true" in add(wall_seconds=1).warnings[0]
    assert [row["accepted"] for row in rows()] == ["false", "false"]
    shop.reply(3)
    assert add(wall_seconds=1).warnings == ()


@pytest.mark.parametrize("wrong", [{"task_id": "t9"}, {"review_minutes": "-1"}, {"billed_cost": "free"}])
def test_a_refused_row_leaves_its_requests_unrecorded(wrong):
    with pytest.raises(OutlayError):
        add(**wrong)

    assert add().tokens.output == 100


def test_minutes_are_never_invented(cli):
    assert "--fix-minutes" in cli.refusal(*COMMAND[:-2])


def test_a_time_that_the_logs_do_not_show_is_asked_for(shop):
    shop.reply(5, "b")

    with pytest.raises(OutlayError, match="--wall-seconds"):
        add(session="b")
    assert add(session="b", wall_seconds=12).row["wall_seconds"] == "12"


def test_unrelated_work_can_be_set_aside(shop, cli):
    cli("record", "--set-aside", "--project-root", "shop")
    shop.prompt()
    shop.reply(7)

    assert add().tokens.output == 7


@pytest.mark.parametrize(("moment", "outputs"), [("before", ["107"]), ("after", ["100", "7"])])
def test_a_kill_in_mid_write_neither_loses_nor_repeats(shop, killed_at, moment, outputs):
    assert subprocess.run(killed_at(moment, "attempts.csv", *COMMAND)).returncode == 9
    shop.prompt()
    shop.reply(7)
    add()

    assert [row["output_tokens"] for row in rows()] == outputs
