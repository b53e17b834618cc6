"""`pytest --outlay`, run as a process on a suite whose agent logs each run."""

import json
import os
import subprocess
import sys

import pytest

AGENT = """
import os
from pathlib import Path

def answer(task):
    with open(Path.home() / "ran.log", "a") as log:
        print(task["name"], file=log)
    is_wrong = int(os.environ["OUTLAY_RUN"]) in task["wrong_on"] or (Path.home() / "bad-day").exists()
    return {"flags": ["other" if is_wrong else "refund"]}
"""


def case(name, *wrong_on, **keys):
    goal_state = {"flags": {"mode": "exact_set", "values": ["refund"]}}
    return {"id": name, "input": {"name": name, "wrong_on": wrong_on}, "goal_state": goal_state, **keys}


@pytest.fixture
def suite(write):
    def suite(*cases, **keys):
        agents = {"mine": {"python": "agent:answer", "uses_model": False}}
        write("work/agent.py", AGENT)
        write("work/suite.yaml", json.dumps({"cases": cases, "repeats": 3, "configurations": agents, **keys}))

    return suite


@pytest.fixture
def run_pytest(home):
    def run_pytest(*args):
        """The exit status, the output, and the cases that the agent was given."""
        log = home / "ran.log"
        log.write_text("")
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-p", "outlay.pytest_plugin", *args],
            cwd=home / "work",
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            encoding="utf-8",
        )
        return done.returncode, done.stdout + done.stderr, sorted(log.read_text().split())

    return run_pytest


def test_cases_are_tests_and_a_failure_shows_its_reasons(suite, run_pytest):
    suite(case("good"), case("bad[1]", 2), case("known", 1, known_failure="needs the tool"))

    status, output, ran = run_pytest("--outlay", "suite.yaml", "-rxf")

    assert (status, len(ran)) == (1, 9)
    assert "1 failed, 1 passed, 1 skipped, 1 xfailed" in output
    assert all(words in output for words in ("run 2 failed", "flags lacks refund", "Known failure: needs the tool"))
    assert run_pytest("--outlay", "suite.yaml", "--last-failed")[::2] == (1, ["bad[1]"] * 3)


def test_only_the_selected_cases_are_paid_for(suite, run_pytest):
    suite(case("a", tags=["safety"]), case("b", 1), case("c"))

    assert run_pytest("--outlay", "suite.yaml", "-k", "safety")[::2] == (0, ["a"] * 3)
    assert run_pytest("--outlay", "suite.yaml::c", "--outlay-repeats", "1")[::2] == (0, ["c"])


def test_each_configuration_has_its_own_tests(suite, run_pytest):
    agent = {"python": "agent:answer", "uses_model": False}
    suite(case("a"), case("b"), configurations={"old": agent, "new": agent | {"env": {"PROMPT": "2"}}})

    assert run_pytest("--outlay", "suite.yaml::new/b")[::2] == (0, ["b"] * 3)


def test_what_the_policy_lets_through_does_not_fail(suite, run_pytest):
    suite(case("a", 1), case("b"), policy={"min_pass_rate": 0.8})

    status, output, _ = run_pytest("--outlay", "suite.yaml")

    assert status == 0
    assert "2 passed, 1 xfailed" in output


def test_running_pytest_again_does_not_turn_a_failure_green(suite, run_pytest, write):
    suite(case("a"))
    bad_day = write("bad-day", "")
    run_pytest("--outlay", "suite.yaml")
    bad_day.unlink()

    status, output, _ = run_pytest("--outlay", "suite.yaml")

    assert status == 1
    assert "earlier round" in output


@pytest.mark.parametrize(
    "args", [[], ["suite.yaml"], ["--outlay"], ["--outlay", "."], ["--outlay", "suite.yaml", "--co"]]
)
def test_no_suite_runs_unless_it_is_asked_for(suite, run_pytest, args):
    suite(case("a"))

    assert run_pytest(*args)[2] == []


def test_workers_do_not_each_pay_for_the_round(suite, run_pytest):
    pytest.importorskip("xdist")
    suite(case("a"))

    status, _, ran = run_pytest("-p", "xdist.plugin", "-n", "2", "--outlay", "suite.yaml")

    assert (status, ran) == (0, ["a"] * 3)


def test_another_projects_tests_import_no_more_of_outlay(write, run_pytest):
    loaded = "sorted(name for name in sys.modules if name.startswith('outlay'))"
    write("work/test_it.py", f"import sys\ndef test_it():\n    assert {loaded} == ['outlay', 'outlay.pytest_plugin']\n")
    write("work/other.yaml", "not: a suite")

    assert run_pytest()[0] == 0
