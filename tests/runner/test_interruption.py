"""However the runner ends, no spend or failure is lost and no agent is left running."""

import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import psutil
import pytest

from outlay import OutlayError, gate, run
from tests.conditions import capped
from tests.mock_vendor import Reply
from tests.runner.rig import COMMAND, HANG, PYTHON, WRONG, case, endings, gone, until, write_suite

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def start(cli, *args):
    return subprocess.Popen(cli.argv("run", *args, "--json"), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def agents(vendor):
    return {request.body["who"][3] for request in vendor.requests}


@pytest.mark.parametrize(
    ("how", "agent"), [("SIGINT", PYTHON), ("SIGTERM", COMMAND), ("SIGKILL", PYTHON), ("SIGKILL", COMMAND)]
)
def test_an_interrupted_round_is_incomplete_with_its_spend_and_resumes(cli, suite, vendor, how, agent):
    path = suite(
        case("a", f"call()\nif attempt == 1 and not os.path.exists('../go'): {HANG}", 1), agent=agent, repeats=3
    )
    process = start(cli, path, "--out", "round")
    until(lambda: len(vendor.bills) == 4)
    with pytest.raises(OutlayError, match="another process"):
        run(path, resume="round")
    process.send_signal(getattr(signal, how))
    stdout, stderr = process.communicate()

    until(lambda: all(map(gone, agents(vendor))))
    stopped = gate("round").to_json()
    assert (stopped["verdict"], stopped["runs"]["unjudged"]) == ("incomplete", 3)
    assert stopped["tokens"]["input"] // 1000 + stopped["cost"]["unknown"] == 4
    if how != "SIGKILL":
        assert (process.returncode, json.loads(stdout)["runs"]) == (3, stopped["runs"]), stderr

    open("go", "w").close()
    resumed = cli("run", path, "--resume", "round", "--json")
    report = json.loads(resumed.stdout)
    assert report["tokens"]["input"] // 1000 + report["cost"]["unknown"] == len(vendor.bills) == 10
    assert resumed.stderr.count("a #") == 3
    assert "Cut off: " in resumed.stderr and "Never started: " in resumed.stderr


@pytest.mark.parametrize("hang", [{"do": HANG}, {"check": "test -e ../go || { touch ../began; sleep 600; }"}])
@pytest.mark.parametrize("agent", [PYTHON, COMMAND])
def test_a_sigterm_to_every_process_is_an_interruption_even_if_the_runner_gets_it_last(cli, suite, home, agent, hang):
    do = f"if not os.path.exists('../go'): open('../began', 'w').close(); {HANG}" if "do" in hang else ""
    path = suite(case("a", do, check=hang.get("check")), agent=agent, repeats=1)
    process = start(cli, path, "--out", "round")
    until((home / "began").exists)
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.terminate()
    time.sleep(0.1)
    process.terminate()
    process.communicate()
    (home / "go").touch()

    assert endings(run(resume="round")) == {"a": ["interrupted", "passed"]}
    assert run(path).verdict == "released"


def test_an_agent_that_alone_gets_a_sigterm_has_crashed(suite):
    assert endings(run(suite(case("a", "os.kill(os.getpid(), 15)"), repeats=1))) == {"a": ["crash"]}


def test_resume_never_repeats_a_failure_a_crash_or_a_time_out(suite, vendor):
    cases = [case(name, f"if attempt == 1: {do}", 1) for name, do in {"f": WRONG, "c": "1 / 0", "t": HANG}.items()]
    path = suite(*cases, repeats=1, timeout=3, concurrency=3)
    run(path, out="round")

    assert endings(run(path, resume="round")) == {"f": ["failed"], "c": ["crash"], "t": ["timeout"]}
    assert len(vendor.bills) == 3


def test_a_kill_while_the_judge_thinks_keeps_a_field_that_had_failed(cli, suite, vendor):
    vendor.script = lambda request: Reply(delay=60)
    goal = {"flags": {"mode": "equals", "value": ["right"]}, "$": {"mode": "judge", "rubric": "Is it polite?"}}
    path = suite(case("a", WRONG, goal_state=goal), repeats=1, judge="gpt-5.4-mini")
    process = start(cli, path, "--out", "round")
    until(lambda: vendor.bills)
    process.kill()
    process.communicate()

    report = run(path, resume="round")
    assert endings(report) == {"a": ["failed"]}
    assert report.configurations[0].judge_spend.cost.unknown == 1


def test_a_file_that_a_killed_round_created_does_not_bar_resuming_it(cli, suite, vendor):
    path = suite(case("a", f"open('trace.txt', 'a').write('x'); call()\nif attempt == 1: {HANG}"), repeats=1)
    process = start(cli, path, "--out", "suite/round")
    until(lambda: vendor.bills)
    process.kill()
    process.communicate()

    assert run(path, resume="suite/round").verdict == "released"


def test_a_hundred_kills_lose_no_billed_call_and_never_release_a_failing_agent(home, vendor):
    """Each round is killed, resumed and killed again until it ends. Every other one has a run that fails."""
    forks = multiprocessing.get_context("forkserver")  # so that each of the runners need not import everything
    forks.set_forkserver_preload(["pytest", "outlay.runner.run", "outlay.meter.proxy", "outlay.pricing.book"])
    chance, kills, rounds = random.Random(5), 0, 0
    vendor.script = lambda request: Reply(delay=0.004)
    while kills < 100:
        rounds += 1
        vendor.requests.clear()
        folder, fails = home / f"round-{rounds}", rounds % 2
        cases = [case(f"c{n}", WRONG if fails and not n else "", calls=2) for n in range(5)]
        env = {"OPENAI_BASE_URL": f"{vendor.url}/v1", "OUTLAY_HOME": str(home)}
        path, journal = write_suite(home / f"suite-{rounds}", *cases, env=env), folder / "journal.jsonl"
        while True:
            started = (folder / "plan.json").exists()
            runner = forks.Process(target=run, args=[path], kwargs={"resume" if started else "out": folder})
            moment = (journal.stat().st_size if started else 0) + chance.randrange(-200, 2500)
            runner.start()
            until(lambda: not runner.is_alive() or (journal.exists() and journal.stat().st_size > moment))  # noqa: B023
            time.sleep(chance.random() / 200)
            runner.kill()
            runner.join()
            assert runner.exitcode in (0, -signal.SIGKILL)
            kills += bool(runner.exitcode)
            until(lambda: all(map(gone, agents(vendor))))
            if (folder / "plan.json").exists():
                report = assert_nothing_lost(folder, vendor)
                assert report.verdict != "released" or not fails
            else:
                assert not vendor.requests
            if not runner.exitcode:
                break
        assert report.verdict == ("failed" if fails else "released")


def assert_nothing_lost(folder, vendor):
    billed = Counter(tuple(request.body["who"][:3]) for request in vendor.requests)
    report = gate(folder)
    spends = {(each.case, str(each.repeat), str(each.number)): each.spend for each in report.round.attempts}
    assert billed.keys() <= spends.keys()
    for attempt, spend in spends.items():
        counted = spend.tokens.input // 1000
        assert counted <= billed[attempt] <= counted + spend.cost.unknown
    passed = {(each.case, each.repeat) for each in report.round.attempts if each.outcome == "passed"}
    assert (report.verdict == "released") == (len(passed) == 10)
    return report


@pytest.mark.skipif(not hasattr(os, "fork"), reason="sets a file size limit")
def test_a_full_disk_stops_the_round_before_any_call_goes_unrecorded(cli, suite, vendor):
    path = suite(case("a", calls=2), repeats=40, proxy=False)
    assert "journal.jsonl" in cli.refusal("run", path, "--out", "round", preexec_fn=capped("RLIMIT_FSIZE", 6000))

    spend = gate("round").configurations[0].spend
    assert 0 < len(vendor.bills) <= spend.tokens.input // 1000 + spend.cost.unknown
    assert run(path, resume="round").verdict == "released"


def test_a_rescore_that_is_terminated_still_reports_all_its_parents_spend(cli, suite, write, home):
    path = suite(case("a", calls=1), case("b", calls=1), concurrency=1)
    spent = run(path, out="round").configurations[0].cost.known
    write("suite/slow.py", "import os, time\ndef grade(value):\n    os.mkdir('../began')\n    time.sleep(600)")
    goal = {"flags": {"mode": "python", "function": "slow:grade"}}
    suite(*(case(name, calls=1, goal_state=goal) for name in "ab"), concurrency=1)

    with subprocess.Popen(cli.argv("rescore", "round", "--json"), stdout=subprocess.PIPE) as process:
        until((home / "began").exists)
        process.terminate()
        report = json.loads(process.communicate()[0])

    assert (process.returncode, Decimal(report["cost"]["known"])) == (3, spent)
