"""`outlay summarize` on CSV files."""

import json
import subprocess
import sys
from pathlib import Path
from shutil import copytree, ignore_patterns

import pytest

import outlay
from tests.accounting.samples import FLAGS, TASKS, as_csv, example, files, row

EXAMPLE_JSON = """\
{
  "configurations": [
    {
      "configuration": "demo",
      "currency": "USD",
      "status": "complete",
      "planned_tasks": 3,
      "observed_tasks": 3,
      "not_attempted": [],
      "attempts": 4,
      "unique_accepted_tasks": 2,
      "first_attempt_successful_tasks": 1,
      "known_cost_subtotal": "0.40",
      "missing_cost_count": 0,
      "total_cost": "0.40",
      "cost_per_accepted_task": "0.20",
      "input_uncached_tokens": 400,
      "input_cached_tokens": 80,
      "output_tokens": 120,
      "cumulative_attempt_duration_seconds": "240",
      "human_review_minutes": "8",
      "human_fix_minutes": "0"
    }
  ]
}
"""
TEMPLATE_FLAGS = ("--tasks", "tasks-template.csv", "--attempts", "illustrative-attempts.csv")


def cells_of(text, label):
    (line,) = (line for line in text.splitlines() if line.startswith(label + "  "))
    return [cell.strip() for cell in line.removeprefix(label).split("  ") if cell]


def test_the_bundled_example_prints_exactly_this(cli):
    cli("init", "attempts")

    done = cli("summarize", *TEMPLATE_FLAGS)

    assert (done.stdout, done.stderr) == (EXAMPLE_JSON, "")
    assert "no rows" in cli.refusal("summarize", *TEMPLATE_FLAGS[:3], "attempts-template.csv")


def test_it_needs_no_other_package_and_no_network(home):
    """As after `pip install --no-deps`: a copy of the package, and an interpreter that sees no site-packages."""
    copytree(Path(outlay.__file__).parent, home / "site/outlay", ignore=ignore_patterns("__pycache__"))
    program = (
        "import sys; sys.path.append('site'); sys.modules['socket'] = sys.modules['_socket'] = None;"
        "from outlay.cli.main import main; sys.exit(main())"
    )

    def run(*args):
        command = [sys.executable, "-I", "-S", "-c", program, *args]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout

    run("init", "attempts")
    assert run("summarize", *TEMPLATE_FLAGS) == EXAMPLE_JSON
    assert "0.20" in run("summarize", *TEMPLATE_FLAGS, "--format", "text")
    assert "0.20" in run("summarize", *TEMPLATE_FLAGS, "--format", "markdown")
    assert "no cell changed" in run("tidy", "illustrative-attempts.csv")


def test_layout_changes_nothing(cli):
    rows = [{name.replace("_", " ").title(): cell for name, cell in reversed(each.items())} for each in example()]
    files("\ufeffMarch\r\n\r\n" + as_csv(rows, ";") + ";" * 14 + "\r\n", TASKS.replace(",", "\t"))

    assert cli("summarize", *FLAGS).stdout == EXAMPLE_JSON


def test_every_error_is_reported_in_line_order_with_a_remedy(cli):
    files(as_csv([row(accepted="TRUE", output_tokens="01"), row("T2")]) + "short\n")

    lines = cli.refusal("summarize", *FLAGS).splitlines()

    assert [line.split()[1:3] for line in lines] == [
        ["attempts.csv:2:", "accepted"],
        ["attempts.csv:2:", "output_tokens"],
        ["attempts.csv:3:", "task_id"],
        ["attempts.csv:4:", "the"],
    ]
    assert "`outlay tidy`" in lines[0]
    assert "the manifest spells it 't2'" in lines[2]


def test_errors_stop_at_fifty(cli):
    files([row(attempt=number, accepted="TRUE") for number in range(1, 2000)])

    lines = cli.refusal("summarize", *FLAGS).splitlines()

    assert len(lines) == 51
    assert "stopped after 50 errors" in lines[-1]


def test_an_error_far_down_leaves_stdout_empty(cli):
    files([*(row(attempt=number, notes="two\nlines") for number in range(1, 1201)), row(attempt=3)])

    assert "attempts.csv:2402: duplicate attempt 3" in cli.refusal("summarize", *FLAGS)


@pytest.mark.parametrize("encoding", ["big5", "gbk", "utf-16"])
def test_another_encoding_needs_its_flag(cli, encoding):
    files([row(configuration="中文")], encoding=encoding)

    assert "--encoding" in cli.refusal("summarize", *FLAGS)
    assert '"configuration": "中文"' in cli("summarize", *FLAGS, "--encoding", encoding).stdout


def test_text_sets_configurations_side_by_side(cli):
    files([*example(), row(configuration="other", currency="EUR", cost=""), row("t2", configuration="third")])

    text = cli("summarize", *FLAGS, "--format", "text").stdout

    assert cells_of(text, "Cost per accepted task") == ["$0.20", "unknown", "unknown"]
    assert cells_of(text, "Total cost") == ["$0.40", "unknown", "$0.10"]
    assert cells_of(text, "Tasks accepted") == ["2 of 3 (67%)", "1 of 3 (33%)", "1 of 3 (33%)"]
    assert cells_of(text, "Spent on failed attempts")[0] == "$0.16 (40%)"
    assert "2 tasks not attempted: t2, t3" in text


def test_with_no_argument_it_reports_the_latest_round_of_the_suite_here(cli):
    cli("init", "agent")
    cli("run", "--out", "first")

    assert cli.json("summarize") == cli.json("summarize", "first")


def test_many_configurations_fit_a_terminal(cli):
    files([row(configuration=f"model-{number}") for number in range(9)])

    text = cli("summarize", *FLAGS, "--format", "text").stdout

    assert max(map(len, text.splitlines())) <= 80
    assert cells_of(text, "model-8") == ["unknown", "33%", "$0.00"]


def test_names_stay_text_and_extreme_figures_are_shown(cli):
    files([row(configuration="<b>|\x1b[2J", cost="1e1000", wall_seconds="1e1000", human_fix_minutes="1e-1000")])

    assert "\x1b" not in cli("summarize", *FLAGS, "--format", "text").stdout
    assert r"\<b\>\|" in cli("summarize", *FLAGS, "--format", "markdown").stdout


@pytest.mark.parametrize("names", [["demo", "absent"], ["demo, absent"]])
def test_a_planned_configuration_with_no_rows_is_missing_and_not_free(cli, names):
    files(example())

    absent, demo = cli.json("summarize", *FLAGS, "--configurations", *names)["configurations"]

    assert (absent["status"], absent["total_cost"], absent["not_attempted"]) == ("missing", None, ["t1", "t2", "t3"])
    assert [demo] == json.loads(EXAMPLE_JSON)["configurations"]


def test_an_unplanned_configuration_is_reported_and_pointed_out(cli):
    files([row(configuration="a,b"), row()])

    done = cli("summarize", *FLAGS, "--configurations", "a,b")

    assert [each["configuration"] for each in json.loads(done.stdout)["configurations"]] == ["a,b", "demo"]
    assert "not among the planned configurations, but reported: 'demo'" in done.stderr


@pytest.mark.parametrize(
    "names", [("Demo", "demo"), ("demo.", "demo"), ("caf\u00e9", "cafe\u0301"), ("gpt", "ｇｐｔ"), ("a", "a\u200b")]
)
def test_lookalike_configurations_are_pointed_out_and_kept_apart(cli, names):
    files([row(configuration=name) for name in names])

    done = cli("summarize", *FLAGS)

    assert len(json.loads(done.stdout)["configurations"]) == 2
    assert "differ only in case, Unicode form" in done.stderr


def test_list_prices_are_in_dollars_labelled_and_never_mixed_with_bills(cli):
    files([row(task, currency="TWD", cost="30", list_cost="0.5") for task in ("t1", "t2", "t3")])

    (billed,) = cli.json("summarize", *FLAGS)["configurations"]
    (listed,) = cli.json("summarize", *FLAGS, "--cost", "list")["configurations"]

    assert (billed["total_cost"], billed["currency"], "cost_basis" in billed) == ("90", "TWD", False)
    assert (listed["total_cost"], listed["currency"], listed["cost_basis"]) == ("1.5", "USD", "list")
    assert "list price, not a bill" in cli("summarize", *FLAGS, "--cost", "list", "--format", "text").stdout


def test_a_bill_never_fills_in_for_a_missing_list_price(cli):
    files([row(list_cost="")])
    assert cli.json("summarize", *FLAGS, "--cost", "list")["configurations"][0]["total_cost"] is None

    files([row()])
    assert "no list_cost column" in cli.refusal("summarize", *FLAGS, "--cost", "list")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (FLAGS[:2], "--attempts must be given"),
        ((*FLAGS, "round"), "--tasks cannot be given with a round"),
        ((*FLAGS, "--export", "out"), "--export applies only to a round"),
        ((*FLAGS[:3], "nowhere.csv"), "nowhere.csv: no such file"),
        ((*FLAGS, "--encoding", "klingon"), "unknown encoding"),
    ],
)
def test_a_mistaken_command_is_explained(cli, args, cause):
    files(example())

    assert cause in cli.refusal("summarize", *args)
