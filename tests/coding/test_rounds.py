"""Coding agents through the command line."""

import json
import sys
from decimal import Decimal

import pytest
import yaml

from tests.coding.suites import FIX, STAND_IN, suite

ONE_CALL = Decimal("0.0045")
"""The mock's 1,000 input and 100 output tokens, on claude-sonnet-4-6."""

LOG = """
folder = Path(os.environ.get("CLAUDE_CONFIG_DIR", Path.home() / ".claude"), "projects")
for name, cwd in ((f"own-{os.getpid()}", os.getcwd()), ("another-session", str(Path.home()))):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    message = {"id": name, "model": "claude-sonnet-4-6", "stop_reason": "end_turn", "usage": usage}
    line = {"type": "assistant", "sessionId": name, "requestId": name, "uuid": name, "cwd": cwd, "message": message}
    line["timestamp"] = "2026-11-01T00:00:00.000Z"
    write(folder / name / f"{name}.jsonl", json.dumps(line, separators=(",", ":")) + "\\n")
"""


def test_a_call_that_is_both_metered_and_logged_counts_once_and_stays_out_of_the_users_logs(cli, repo, vendor, home):
    report = cli.json("run", suite(f"{LOG}\ncall(); {FIX}"), "--out", "round")

    assert (report["runs"]["passed"], Decimal(report["cost"]["total"])) == (1, ONE_CALL)
    assert not (home / ".claude").exists()
    [diff] = (home / "round").rglob("*diff.patch")
    assert "+right" in diff.read_text()


def test_without_a_key_the_spend_is_this_attempts_share_of_the_programs_logs(cli, repo):
    for name in ("first", "second"):
        report = cli.json("run", suite(f"{LOG}\n{FIX}"), "--out", name)

        assert Decimal(report["cost"]["total"]) == ONE_CALL


@pytest.mark.parametrize(("prompt", "known"), [(FIX, 0), (f"{LOG}\nsys.exit(1)", ONE_CALL)])
def test_no_logs_or_logs_that_end_early_leave_the_spend_unknown(cli, repo, prompt, known):
    cost = cli.json("run", suite(prompt))["cost"]

    assert (Decimal(cost["known"]), cost["total"]) == (known, None)


def test_logged_spend_counts_against_the_cap(cli, repo, home):
    content = json.loads((home / suite(LOG)).read_text()) | {"max_attempts": 5}
    (home / "suite.yaml").write_text(json.dumps(content))

    report = cli.json("run", "suite.yaml", "--max-cost", "0.006", status=3)

    assert Decimal(report["cost"]["total"]) == 2 * ONE_CALL


SOLVE = """
def solve(prompt):
    call()
    code = Path("shop/basket.py").read_text()
    if "quantity" in prompt:
        code = code.replace("price for price, _", "price * n for price, n")
    elif "split" in prompt:
        code = code.replace("[amount // people] * people", "[(amount + n) // people for n in range(people)][::-1]")
    elif os.path.exists(tried := os.path.expanduser("~/tried")):  # the second try gets it right
        code = code.replace('return f"', 'return "-" + dollars(-amount) if amount < 0 else f"')
    else:
        write(tried, "")
    write("shop/basket.py", code)

solve(sys.stdin.read())
"""


def test_the_starter_gives_a_cost_per_accepted_task_with_retries_included(cli, vendor, write, home):
    cli("init", "coding", "tasks")
    program = write("solver.py", STAND_IN.replace("exec(sys.stdin.read())", SOLVE))
    starter = yaml.safe_load((home / "tasks/suite.yaml").read_text())
    starter["configurations"] = {"a": starter["configurations"]["sonnet"] | {"program": [sys.executable, str(program)]}}
    write("tasks/suite.yaml", json.dumps(starter))

    report = cli.json("run", "suite.yaml", "--out", "round", "--max-cost", "2", cwd="tasks")

    assert (len(vendor.bills), Decimal(report["cost"]["total"])) == (4, 4 * ONE_CALL)
    assert "$0.006" in cli("summarize", "round", "--format", "text", cwd="tasks").stdout


def test_an_attempt_whose_first_call_is_refused_at_the_cap_is_free(cli, repo, vendor, home):
    content = json.loads((home / suite()).read_text())
    waiting, called = (repr(str(home / name)) for name in ("waiting", "called"))
    prompts = {
        "first": f"while not os.path.exists({waiting}): time.sleep(0.01)\ncall(); write({called}, ''); {FIX}",
        "refused": f"write({waiting}, '')\nwhile not os.path.exists({called}): time.sleep(0.01)\ncall(); {FIX}",
    }
    content["cases"] = [content["cases"][0] | {"id": name, "input": prompt} for name, prompt in prompts.items()]
    (home / "suite.yaml").write_text(json.dumps(content))
    (home / "elsewhere").mkdir()

    capped = cli.json("run", "--out", "round", "--max-cost", "0.001", status=3)
    resumed = cli.json("run", "--resume", "../round", "--max-cost", "1", cwd="elsewhere")

    assert [Decimal(report["cost"]["total"]) for report in (capped, resumed)] == [ONE_CALL, 2 * ONE_CALL]


def test_a_missing_program_is_found_before_another_spends(cli, repo, vendor, home):
    content = json.loads((home / suite("call()")).read_text())
    content["configurations"]["b"] = content["configurations"]["a"] | {"program": "no-such-agent"}
    (home / "suite.yaml").write_text(json.dumps(content))

    assert "there is no program no-such-agent" in cli.refusal("run")
    assert vendor.bills == []
