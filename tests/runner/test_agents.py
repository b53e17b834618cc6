"""Any agent runs, and however it ends, its run keeps its place in the plan and its spend."""

import asyncio
import os
import shutil
import sys
import sysconfig
import time
import tracemalloc
import venv
from decimal import Decimal

import pytest

from outlay import OutlayError, Tokens, gate, rescore, run
from outlay.core.round import Block
from outlay.runner import processes
from tests.mock_vendor import MockVendor, Reply
from tests.runner.rig import COMMAND, HANG, PYTHON, WRONG, case, endings, gone, saved_text, until

either_kind = pytest.mark.parametrize("agent", [PYTHON, COMMAND], ids=["python", "command"])


@pytest.mark.parametrize("agent", [PYTHON, COMMAND, {"python": "agent.py:answer_later"}])
def test_every_repeat_calls_the_model_and_the_stored_round_gives_the_same_report(suite, vendor, agent):
    report = run(suite(case("one", calls=2), case("two", calls=1), agent=agent), out="round")

    assert report.verdict == "released"
    assert len(vendor.bills) == 6
    assert report.configurations[0].spend.cost.total == Decimal("0.0072")
    assert {(each.case, each.spend.tokens.input) for each in report.round.attempts} == {("one", 2000), ("two", 1000)}
    assert gate("round").to_json() == report.to_json()


@either_kind
def test_a_case_with_one_wrong_answer_and_one_crash_stays_in_the_denominator(suite, vendor, agent, home):
    mixed = case("mixed", f"if run == 1: {WRONG}\nelse: raise KeyError('lost')", calls=1)
    report = run(suite(mixed, case("good", calls=1), agent=agent), out="round")

    assert endings(report) == {"mixed": ["failed", "crash"], "good": ["passed", "passed"]}
    assert (report.exit_status, report.to_json()["pass_hat_k"]["2"]) == (1, 0.5)
    assert report.configurations[0].spend.tokens == vendor.tokens
    assert "Traceback" in saved_text(home / "round/runs")


@either_kind
def test_a_time_out_ends_the_agent_and_its_children_and_costs_other_runs_nothing(suite, agent, home):
    hang = f"""
sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
pids = [subprocess.Popen(sleeper, start_new_session=apart).pid for apart in (False, True)]
open("../pids", "w").write(json.dumps([os.getpid(), *pids]))
{HANG}"""
    cases = [case("hang", hang), *(case(f"good-{n}") for n in range(3))]
    report = run(suite(*cases, agent=agent, timeout=3, repeats=1, concurrency=1))

    assert endings(report) == {"hang": ["timeout"], **{f"good-{n}": ["passed"] for n in range(3)}}
    assert report.exit_status == 3
    until(lambda: all(gone(int(pid)) for pid in (home / "pids").read_text().strip("[]").split(",")))


def test_time_that_the_runner_stands_still_is_not_held_against_an_agent(suite, vendor, home):
    def stall(news):
        if (home / "began").exists() and not (home / "stalled").exists():
            time.sleep(2.5)
            (home / "stalled").touch()

    wait = "open('../began', 'w').close()\nwhile not os.path.exists('../stalled'): time.sleep(0.01)"

    assert run(suite(case("a", wait), timeout=2, repeats=1), watch=stall).verdict == "released"


@either_kind
def test_an_output_that_cannot_be_read_is_unjudged(suite, agent):
    cases = {
        "nan": "output = float('nan')",
        "surrogate": "output = '\\ud800'",
        "deep": "for _ in range(150): output = [output]",
    }
    report = run(suite(*(case(*each) for each in cases.items()), agent=agent, repeats=1))

    assert endings(report) == {name: ["unreadable"] for name in cases}


def test_a_function_may_print_read_stdin_or_die_without_harm_to_the_next_run(suite, home):
    chatty = "print('a line of chatter'); os.write(1, b'{}\\n'); assert not sys.stdin.read()"
    report = run(suite(case("chatty", chatty), case("dies", "os._exit(7)"), concurrency=1), out="round")

    assert endings(report) == {"chatty": ["passed"] * 2, "dies": ["crash"] * 2}
    assert [path.read_text() for path in home.glob("round/runs/a-chatty*/stderr.txt")] == [
        "a line of chatter\n{}\n"
    ] * 2


def test_an_agent_that_floods_its_output_is_ended(suite, monkeypatch):
    monkeypatch.setattr(processes, "MAX_WRITTEN_BYTES", 1 << 20)
    report = run(suite(case("flood", "while True: print('x' * 99_999); time.sleep(0.01)"), repeats=1))

    assert "ended for printing over 1 MiB" in report.round.attempts[0].error


@either_kind
def test_the_agent_starts_beside_the_suite_and_is_not_given_the_goal_state(suite, agent, home):
    tell = "output = {'flags': ['right'], 'saw': [os.getcwd(), str(os.environ), sys.argv]}"
    secret_goal = {"flags": {"mode": "regex", "pattern": "right|hidden-goal"}}
    report = run(suite(case("a", tell, goal_state=secret_goal), agent=agent, repeats=1))

    saw = report.round.attempts[0].output["saw"]
    assert saw[0] == str(home / "suite")
    assert "hidden-goal" not in str(saw)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_shell_line_in_another_language_is_an_agent(suite, write):
    write("suite/agent.js", "console.log(JSON.stringify({flags: [JSON.parse(require('fs').readFileSync(0)).do]}))")

    assert run(suite(case("a", "right"), agent={"command": "node agent.js"})).verdict == "released"


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ({"python": "agent:absent"}, "has no attribute 'absent'"),
        ({"python": "absent:answer"}, "interpreter"),
        ({"command": ["no-such-program"]}, "no-such-program"),
        ({"command": "no-such-program --flag"}, "no-such-program"),
    ],
)
def test_an_agent_that_cannot_start_is_bad_input_and_leaves_no_round(suite, agent, cause, home):
    with pytest.raises(OutlayError, match=cause):
        run(suite(case("a"), agent=agent), out="round")

    assert not (home / "round").exists()


@pytest.mark.parametrize(
    ("place", "is_tool", "imports", "in_own"),
    [
        ("suite/.venv", False, "json", True),
        ("suite/.venv", False, "theirs", False),
        ("active", False, "theirs", False),
        ("suite/.venv", True, "json", False),
        ("suite/.venv", True, "outlay", True),
    ],
)
def test_a_python_agent_runs_where_its_packages_are(suite, write, home, monkeypatch, place, is_tool, imports, in_own):
    own, packages = sys.prefix, sysconfig.get_path("purelib", "venv", {"base": str(home / place)})
    venv.create(home / place, symlinks=os.name != "nt")
    write(f"{packages}/theirs.py", "")
    write("suite/agent.py", f"import sys, {imports}\ndef answer(task):\n    return {{'prefix': sys.prefix}}\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(home / "active"))
    if is_tool:
        monkeypatch.setattr(sys, "prefix", str(write("tool/uv-receipt.toml", "").parent))

    [attempt] = run(suite(case("a"), repeats=1)).round.attempts

    assert attempt.output == {"prefix": own if in_own else str(home / place)}


def test_a_wrong_choice_of_python_is_not_held_against_the_agent(suite, write, home):
    venv.create(home / "suite/.venv", symlinks=os.name != "nt")
    write(sysconfig.get_path("purelib", "venv", {"base": str(home / "suite/.venv")}) + "/theirs.py", "")
    late = "def answer(task):\n    import theirs\n    return {'flags': ['right']}\n"
    write("suite/agent.py", late)

    with pytest.raises(OutlayError, match=r"'theirs' under .*`interpreter`"):
        run(suite(case("a"), repeats=1))
    write("suite/agent.py", f"try:\n    import theirs\nexcept ImportError:\n    raise SystemExit('install it')\n{late}")
    assert run(suite(case("a"), repeats=1)).verdict == "released"


def test_a_crash_that_shows_a_key_is_not_taken_for_the_lack_of_one(suite, write):
    write("suite/.env", "OTHER_API_KEY=k3y-for-this-test-only")

    report = run(suite(case("a", "raise ValueError(open('.env').read())"), repeats=1))

    assert endings(report) == {"a": ["crash"]}


def test_retries_stop_at_the_first_pass_and_every_attempt_is_paid_for(suite, vendor):
    late = case("late", f"if attempt == 1: 1 / 0\nif attempt == 2: {WRONG}", calls=1)
    report = run(suite(late, case("never", WRONG, calls=1), case("easy", calls=1), max_attempts=3))

    assert endings(report) == {"late": ["crash", "failed", "passed"], "never": ["failed"] * 3, "easy": ["passed"]}
    assert (report.verdict, report.exit_status) == (None, 0)
    assert report.configurations[0].spend.tokens == vendor.tokens


def test_runs_are_concurrent_and_in_a_random_order(suite, home):
    (home / "met").mkdir()
    meet = "open(f'../met/{os.getpid()}', 'w').close()\nwhile len(os.listdir('../met')) < 2: time.sleep(0.01)"
    path = suite(*(case(f"c{n}", meet) for n in range(20)))
    orders = [[each.case for each in sorted(run(path).round.attempts, key=lambda a: a.started_at)] for _ in range(2)]

    assert sorted(orders[0]) == sorted(orders[1])
    assert orders[0] != orders[1]


def test_it_can_be_called_from_a_running_event_loop(suite):
    async def notebook():
        return run(suite(case("a")))

    assert asyncio.run(notebook()).verdict == "released"


def test_each_configuration_reaches_its_own_upstream(suite, vendor):
    with MockVendor() as other:
        configurations = {"a": PYTHON, "b": PYTHON | {"env": {"OPENAI_BASE_URL": f"{other.url}/v1"}}}
        run(suite(case("a", calls=1), configurations=configurations))

    assert (len(vendor.bills), len(other.bills)) == (2, 2)


def test_a_run_with_no_call_seen_is_unknown_unless_the_suite_says_it_uses_no_model(suite):
    unseen = run(suite(case("a")))
    free = run(suite(case("a"), uses_model=False))

    assert unseen.configurations[0].spend.cost.unknown == 2
    assert "uses_model: false" in unseen.round.notes[0]
    assert free.configurations[0].spend.cost.total == 0


def test_a_call_without_usage_is_unknown(suite, vendor):
    vendor.script = lambda request: Reply(usage=False)

    assert run(suite(case("a", calls=2))).configurations[0].spend.cost.unknown == 4


REPORT = (
    "from outlay.tools.usage import report_usage\nreport_usage('gpt-5.4-mini', input_tokens={}, output_tokens={})\n"
)


@either_kind
def test_an_agent_can_report_its_own_usage_and_a_crash_keeps_it(suite, agent):
    report = run(suite(case("a", REPORT.format(2000, 200) + "assert run == 1"), agent=agent))

    costs = {each.repeat: (each.spend.cost.known, each.spend.cost.unknown) for each in report.round.attempts}
    assert costs == {1: (Decimal("0.0024"), 0), 2: (Decimal("0.0024"), 1)}


def test_a_call_that_is_both_metered_and_reported_counts_once(suite, vendor):
    cases = [
        case("each", REPORT.format(1000, 100) * 2, calls=2),
        case("summed", REPORT.format(2000, 200), calls=2),
        case("another", REPORT.format(7, 3), calls=2),
    ]
    spent = {each.case: each.spend.tokens for each in run(suite(*cases, repeats=1)).round.attempts}

    both = Tokens(input=2000, output=200)
    assert spent == {"each": both, "summed": both, "another": Tokens(input=2007, output=203)}


def test_the_channel_journals_blocks_and_can_leave_a_run_unjudged_but_not_rerunnable(suite):
    start = "from outlay.tools.channel import *\n"
    cases = [
        case("blocked", start + "report_block(Block('no-mentions', 'comment', 'it tags @sam'))"),
        case("missed", start + "leave_unjudged('fixture_miss', 'no fixture for search()')"),
        case("cheat", start + "leave_unjudged('interrupted', '')"),
        case("negative", REPORT.format(-1, 0)),
    ]
    report = run(suite(*cases, repeats=1))

    assert endings(report) == {
        "blocked": ["passed"],
        "missed": ["fixture_miss"],
        "cheat": ["crash"],
        "negative": ["crash"],
    }
    assert report.configurations[0].blocks == ((Block("no-mentions", "comment", "it tags @sam"), 1),)


def test_reporting_usage_outside_a_run_does_nothing():
    from outlay import report_usage

    assert report_usage("gpt-5.4-mini", input_tokens=1) is None


def test_a_module_level_sdk_client_is_metered_run_by_run(suite, vendor, write):
    write(
        "suite/sdk.py",
        "import openai\nclient = openai.AsyncOpenAI()\nasync def answer(task):\n"
        "    for _ in range(task['calls']):\n"
        "        await client.chat.completions.create(model='gpt-5.4-mini', messages=[])\n"
        "    return {'flags': ['right']}\n",
    )
    agent = {"python": "sdk:answer", "interpreter": sys.executable}
    report = run(suite(case("one", calls=1), case("three", calls=3), agent=agent, concurrency=1))

    assert {(each.case, each.spend.tokens.input) for each in report.round.attempts} == {("one", 1000), ("three", 3000)}


DAEMON = """
sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(60)"]
launch = f"import subprocess as s; print(s.Popen({sleeper}, start_new_session=True, stdout=s.DEVNULL).pid)"
pid = subprocess.check_output([sys.executable, "-S", "-c", launch])
open("../daemon", "wb").write(pid)
"""


@either_kind
def test_a_daemon_ends_with_the_round(suite, agent, home):
    assert run(suite(case("a", DAEMON), agent=agent, repeats=1)).verdict == "released"

    until(lambda: gone(int((home / "daemon").read_text())), 10)


def test_a_daemon_ends_with_the_run_that_timed_out(suite, home):
    wait = "import psutil\npid = int(open('../daemon').read())\n"
    wait += "try:\n    while psutil.Process(pid).status() != 'zombie': time.sleep(0.01)\nexcept psutil.Error: pass"
    path = suite(case("a", f"exec({DAEMON + HANG!r} if attempt == 1 else {wait!r})"), max_attempts=2, timeout=3)

    assert endings(run(path)) == {"a": ["timeout", "passed"]}


LATE_CALLER = """
import asyncio, concurrent.futures, threading, time
from agent import call

wanted, pool = threading.Event(), concurrent.futures.ThreadPoolExecutor()
def late():
    wanted.wait()
    call()
async def later():
    await asyncio.sleep(0)
    while not wanted.is_set(): await asyncio.sleep(0.01)
    call()
first = True
async def answer(task):
    global first
    if first:
        first = False
        exec(task["do"])
    else:
        wanted.set()
    await asyncio.sleep(0.3)
    return {"flags": ["right"]}
"""


@pytest.mark.parametrize(
    "leave",
    [
        "threading.Thread(target=late).start()",
        "threading.Thread(target=late, daemon=True).start()",
        "pool.submit(late)",
        "asyncio.ensure_future(later())",
    ],
)
def test_what_a_function_leaves_running_is_not_charged_to_the_next_run(suite, vendor, write, leave):
    write("suite/late.py", LATE_CALLER)
    report = run(suite(case("a", leave), agent={"python": "late:answer"}, concurrency=1))

    assert (report.verdict, vendor.bills) == ("released", [])


def test_a_helper_that_the_first_run_starts_serves_the_rest_and_each_pays_for_its_own_calls(suite, vendor):
    ask = """
if not hasattr(sys, "helper"):
    serve = "import agent, sys\\nfor _ in sys.stdin: agent.call(); print(flush=True)"
    sys.helper = subprocess.Popen([sys.executable, "-c", serve], stdin=-1, stdout=-1, bufsize=0)
sys.helper.stdin.write(b"\\n")
assert sys.helper.stdout.readline()"""
    report = run(suite(case("a", ask), concurrency=1, repeats=3))

    first, *rest = (attempt.spend for attempt in report.round.attempts)
    assert (report.verdict, len(vendor.bills), rest) == ("released", 3, [first] * 2)


def test_an_idle_pool_or_a_librarys_background_thread_does_not_cost_a_new_worker(suite):
    idle = """
import concurrent.futures, threading
sys.pool = concurrent.futures.ThreadPoolExecutor()
sys.pool.submit(int).result()
threading.Thread(target=threading.Event().wait, daemon=True).start()
time.sleep(0.1)
output["pid"] = os.getpid()"""
    attempts = run(suite(case("a", idle), concurrency=1, repeats=4)).round.attempts

    assert len({each.output["pid"] for each in attempts}) < 4


def test_a_stream_that_is_left_to_be_closed_does_not_cost_a_new_worker(suite, write):
    write(
        "suite/streams.py",
        "import asyncio, os\nasync def chunks():\n    try: yield\n    finally: await asyncio.sleep(1)\n"
        "async def answer(task):\n    async for _ in chunks(): break\n    await asyncio.sleep(0.01)\n"
        "    return {'flags': ['right'], 'pid': os.getpid()}\n",
    )
    first, second = run(suite(case("a"), agent={"python": "streams:answer"}, concurrency=1)).round.attempts

    assert first.output == second.output


def test_large_outputs_stay_in_the_journal_and_are_read_when_asked_for(suite):
    tracemalloc.start()
    ran = run(suite(case("a", "output['text'] = f'{run:03}' * 350_000"), repeats=80), out="round")
    reports = ran, rescore("round"), gate("round")
    in_memory, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert in_memory < 80 * 2**20  # a third of the outputs
    for report in reports:
        assert all(each.output["text"] == f"{each.repeat:03}" * 350_000 for each in report.round.attempts)


def test_an_attempt_keeps_its_calls_in_order(suite, vendor):
    report = run(suite(case("a", "call('gpt-5.4')", calls=1), repeats=1))
    (attempt,) = gate(report.round.source).round.attempts

    assert [(call.model, call.status) for call in attempt.calls] == [("gpt-5.4-mini", 200), ("gpt-5.4", 200)]
    assert sum(call.cost.total for call in attempt.calls) == attempt.spend.cost.total


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("console.error('Error: an earlier log'); null.x", "TypeError: Cannot read properties of null"),
        ("Promise.reject(Object.assign(new Error('no key', {cause: new Error('x')}), {status: 401}))", "Error: no key"),
        ("require('nothing-here')", "Error: Cannot find module 'nothing-here'"),
        ("console.error(new RangeError('caught')); process.exit(1)", "RangeError: caught"),
        ("throw 'plain text'", "plain text"),
    ],
)
def test_a_node_agents_crash_gives_its_error(suite, code, error):
    report = run(suite(case("a"), agent={"command": ["node", "-e", code]}, repeats=1))

    assert report.round.attempts[0].error.startswith(f"exit status 1: {error}")
