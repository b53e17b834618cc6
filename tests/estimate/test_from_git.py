"""Forecasts from merged changes, and from captures with no level."""

import csv

import pytest

import outlay
from tests.repositories import Repository


@pytest.fixture
def repo(home):
    repo = Repository(home)
    for name, weight in (("feature/cart", 1), ("tax", 4), ("login", 2), ("search", 2)):
        repo.branch(name, weight, commits=1)
        repo.squash(name)
    repo.branch("going", 90)
    repo.claude(50)
    repo.commit()
    return repo


def test_a_forecast_needs_no_capture_and_writes_nothing(repo, cli):
    before = sorted(repo.root.rglob("*"))
    answer = cli.json("forecast", cwd=repo.root)

    assert [*answer.items()][:2] == [("status", "insufficient"), ("reason", "no_spec_level")]
    assert (answer["source"], answer["samples"], answer["left_out"]) == ("git", 4, 1)
    assert (answer["typical_work_metric"], answer["cost"]["typical"]) == (200_000, "3")
    assert "From 4 merged changes in git" in cli("forecast", "--format=text", cwd=repo.root).stdout
    at_level = cli.json("forecast", "--spec-level=2", cwd=repo.root)
    assert (at_level["have"], at_level["bootstrap"], at_level["range"]) == (0, 150_000, answer["range"])
    assert sorted(repo.root.rglob("*")) == before


def test_a_backtest_replays_the_merges(repo):
    report = outlay.backtest(project_root=repo.root).to_json()

    assert (report["source"], [trial["spec"] for trial in report["by_spec"]]) == ("git", ["search"])


def test_a_backlog_needs_no_levels_and_a_merged_branch_finishes_its_spec(repo, write):
    report = outlay.forecast_backlog(write("backlog.csv", "spec\nCart\ngoing\nrefunds\n"), project_root=repo.root)

    assert [item.actual for item in report.items] == [100_000, None, None]
    assert report.now.left.low < 400_000 < report.now.left.high
    assert report.items[1].size == outlay.forecast(project_root=repo.root).size


def test_specs_that_were_merged_as_one_are_all_done_and_their_work_counts_once(repo, write):
    repo.branch("refunds", 1)
    repo.git("checkout", "refunds")
    repo.branch("feature/credit", 2)
    repo.git("merge", "--no-ff", "--no-edit", "feature/credit")
    report = outlay.forecast_backlog(write("backlog.csv", "spec\ncredit\nrefunds\n"), project_root=repo.root)

    assert [item.actual for item in report.items] == [300_000, 0]


def test_three_captures_take_over(repo):
    for level, branch in enumerate(("tax", "login", "search")):
        outlay.capture(branch, level, branch=branch, project_root=repo.root)
    answer = outlay.forecast(project_root=repo.root).to_json()

    assert (answer["source"], answer["samples"]) == ("captures", 3)
    assert answer["range"]["low"] < 200_000 and answer["range"]["high"] > 400_000


def test_a_forecast_from_floors_is_a_floor(repo):
    repo.claude(branch="search", stop_reason=None)
    report = outlay.forecast(project_root=repo.root)

    assert (report.cost.samples, report.cost.floors) == (4, 1)
    assert outlay.format_report(report).startswith("The next change: typically ≥$")


def test_velocity_follows_the_works_dates_but_its_json_the_captures(repo):
    for branch in ("search", "login", "tax", "feature/cart"):
        outlay.capture(branch, 2, branch=branch, project_root=repo.root)
    report = outlay.velocity(2, project_root=repo.root)

    assert [cycle.spec for cycle in report.cycles] == ["search", "login"]
    assert [row["work_metric"] for row in report.to_json()] == [100_000, 400_000]


def test_a_cycle_is_a_floor_until_its_last_response_is_final(repo):
    repo.claude(1, "s", id="one", stop_reason=None)
    first = outlay.capture("cart", session="s", project_root=repo.root)
    log = repo.home / ".claude/projects/p/s.jsonl"
    line = log.read_text()
    log.write_text(line + line.replace("null", '"end_turn"').replace("100000", "200000"))
    outlay.capture("next", session="s", project_root=repo.root)
    (record,) = outlay.history(project_root=repo.root).to_json()

    assert "≥$1.50" in outlay.format_report(first)
    assert (record["cost"]["total"], record["incomplete"]) == ("3", 0)


@pytest.fixture
def record(repo, write):
    """Record an attempt, known by its minutes. Gives the minutes that are then on file, and any warning of a loss."""
    tasks, attempts = write("tasks.csv", "task_id,acceptance_id\ncart,tests\n"), repo.root / "a.csv"

    def record(minutes):
        repo.claude()
        given = {"configuration": "a", "task_id": "cart", "accepted": False, "fix_minutes": 0, "wall_seconds": 1}
        done = outlay.record(tasks, attempts, review_minutes=minutes, project_root=repo.root, **given)
        on_file = [int(row["human_review_minutes"]) for row in csv.DictReader(attempts.read_text().splitlines())]
        return on_file, " ".join(warning for warning in done.warnings if "lost" in warning)

    return record


def test_recorded_rows_that_git_discards_are_printed_once(repo, record):
    record(1)
    repo.commit()
    assert (record(17), record(18)) == (([1, 17], ""), ([1, 17, 18], ""))
    repo.git("reset", "--hard")

    on_file, said = record(3)
    assert on_file == [1, 3]
    assert "human_review_minutes=17" in said and "human_review_minutes=18" in said
    assert record(4) == ([1, 3, 4], "")


@pytest.mark.parametrize("is_starting_over", [True, False])
def test_a_row_that_the_user_removed_is_only_printed(repo, record, is_starting_over):
    record(1)
    record(2)
    attempts = repo.root / "a.csv"
    attempts.unlink() if is_starting_over else attempts.write_text(attempts.read_text().replace("\na,", "\nb,"))

    on_file, said = record(3)
    assert on_file == ([3] if is_starting_over else [1, 2, 3])
    assert "human_review_minutes=2" in said
    assert record(4)[1] == ""
