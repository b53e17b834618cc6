import json
import os
import time
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

import outlay
from outlay.spending.settings import settings_path
from tests.logs.lines import CLAUDE, CODEX, assistant, event, jsonl, meta


def spend_three_dollars(write):
    now = datetime.now(UTC).isoformat()
    return write(f"{CLAUDE}/s.jsonl", jsonl(assistant(output=200_000, at=now)))


def set_up(text):
    Path(settings_path()).parent.mkdir(parents=True, exist_ok=True)
    Path(settings_path()).write_text(text, encoding="utf-8", newline="")


def told(used, resets_in=3_600):
    return {"five_hour": {"used_percentage": used, "resets_at": int(time.time()) + resets_in}}


def test_the_status_line_shows_limits_and_a_session_left_open_does_not_undo_them(write):
    active, idle = spend_three_dollars(write), write(f"{CLAUDE}/idle.jsonl", "")
    os.utime(idle, (time.time() - 900,) * 2)
    status = outlay.statusline(
        "s", active, rate_limits=told(99.6) | {"seven_day": {"used_percentage": 8}}, background=False
    )
    outlay.statusline("idle", idle, rate_limits=told(12), background=False)

    assert outlay.format_report(status).endswith(" · 5h 99% · week 8%\n")
    assert [(each.name, each.used_percent) for each in outlay.limits().windows] == [("5h", 99.6), ("week", 8)]


@pytest.mark.parametrize("given", [7, {"five_hour": None}, told("97"), told(True), told(float("nan")), told(-1)])
def test_what_is_not_a_reading_is_not_shown(given):
    assert outlay.statusline(rate_limits=given, background=False).windows == outlay.limits().windows == ()


def test_a_window_that_has_reset_is_not_shown_as_used(cli):
    assert outlay.statusline(rate_limits=told(97, -7_300), background=False).windows == ()
    assert "was 97%" in (shown := cli("limits").stdout) and "reset 2 h" in shown


def test_codex_has_the_last_reading_of_each_window(write):
    def reading(at, **limits):
        return event("event_msg", at, type="token_count", info=None, rate_limits=limits)

    def used(percent, minutes):
        return {"used_percent": percent, "window_minutes": minutes, "resets_in_seconds": 60}

    write(f"{CODEX}/rollout-a.jsonl", jsonl(meta("a"), reading(50, primary=used(40, 300)), reading(60, primary=None)))
    earlier = reading(10, primary=used(10, 299), secondary=used(70, 10_079))  # as some versions log them
    write(f"{CODEX}/rollout-b.jsonl", jsonl(meta("b"), earlier, reading(20, limit_id="spark", primary=used(5, 300))))

    assert {
        each["name"]: (each["used_percent"], each["resets_at"]) for each in outlay.limits().to_json()["windows"]
    } == {
        "5h": (40, "2026-11-02T12:01:50Z"),
        "week": (70, "2026-11-02T12:01:10Z"),
        "spark 5h": (5, "2026-11-02T12:01:20Z"),
    }


@pytest.mark.parametrize("command", ["usage", "limits"])
def test_spend_is_set_against_plans_and_budgets_and_going_over_can_fail_a_job(write, cli, command):
    spend_three_dollars(write)
    assert "no budget is set" in cli(command, "--fail-over-budget", status=2).stderr
    set_up('\ufeff[plans]\r\nclaude = 1.50\r\n[budget]\r\ndaily = 3\r\nmonthly = "$1,000"\r\n')
    shown = cli(command, "--fail-over-budget").stdout
    assert "This month: $3.00 of the $1,000.00 budget" in shown and "2.0× the $1.50 plan" in shown

    set_up("budget.daily = 2.99")
    assert "over the $2.99 budget by $0.01" in cli(command).stdout
    (daily,) = json.loads(cli(command, "--fail-over-budget", "--json", status=1).stdout)["budgets"]
    assert daily["over"] and Decimal(daily["projected"] or 3) >= 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[budget]\nmonthly = $500", "not valid TOML"),
        ("[budget]\nmontly = 5", "did you mean monthly"),
        ("[budget]\ndaily = -5", "more than 0"),
        ("[budget]\ndaily = nan", "more than 0"),
        ('[budget]\ndaily = "1,50"', "more than 0"),
        ("budget = 5", r"write \[budget\]"),
        ("[plans]\nclaud = 20", "did you mean claude"),
    ],
)
def test_a_slip_in_the_settings_is_named(text, message):
    set_up(text)
    with pytest.raises(outlay.OutlayError, match=message):
        outlay.limits()
