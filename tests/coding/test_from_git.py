"""`init coding --from-git`: which changes become tasks, and that the suite then tells a fix from no fix."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

import outlay
from tests.coding.suites import git

UNITTEST = f"{shlex.quote(sys.executable)} -m unittest {{tests}}"
BEGINNING = {"shop.py": "a = b = c = 0\n", "tests/__init__.py": "", "tests/test_0.py": "", ".gitignore": "*.pyc\n"}


def commit(repo, message, files):
    for name, text in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text)
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--message", message)
    return git(repo, "rev-parse", "HEAD")


def checks(*conditions, module="shop"):
    methods = "".join(f"    def test_{n}(self): assert {each}\n" for n, each in enumerate(conditions))
    return f"import os, unittest, {module}\nclass T(unittest.TestCase):\n{methods}"


def add(repo, name, *more, message=None):
    """Commit a new module and its test."""
    files = {f"{name}.py": "value = 1\n", f"tests/test_{name}.py": checks(f"__import__('{name}').value == 1", *more)}
    return commit(repo, message or f"Add {name}", files)


@pytest.fixture
def shop(home):
    git(home, "init", "--quiet", "--initial-branch=main", "shop")
    commit(home / "shop", "Begin", BEGINNING)
    return home / "shop"


def mine(shop, **options):
    return outlay.tasks_from_git(shop, "bench", **{"test": UNITTEST} | options)


def reasons(report):
    return {each.commit: each.reason for each in report.rejected}


def accepted(report, script):
    """The cases that a stand-in is accepted on. It runs `script`, with the real change's hash in `$real`."""
    suite = yaml.safe_load(report.suite.read_text())
    real = "real=${OUTLAY_CASE%%-*}; "
    suite["configurations"] = {"a": {"agent": "claude", "model": "m", "program": ["sh", "-c", real + script]}}
    report.suite.write_text(json.dumps(suite | {"max_attempts": 1}))
    attempts = outlay.run(report.suite).round.attempts
    assert [each.stop_reason for each in attempts if each.outcome == "unjudged"] == []
    return {each.case for each in attempts if each.outcome == "passed"}


def real_change(shop):
    return f"git -C {shop} diff $real^ $real | git apply"


def test_the_real_change_is_accepted_and_nothing_else_is(shop):
    add(shop, "plain")
    add(shop, "beside_a_failure", "False")
    before = git(shop, "status", "--porcelain", "--ignored"), git(shop, "for-each-ref")

    report = mine(shop)

    assert [(len(task.must_pass), task.tests_left_out) for task in report.tasks] == [(1, True), (1, False)]
    unseen = "! git cat-file -e $real && ! ls tests | grep -q ${OUTLAY_CASE##*-} && "
    assert accepted(report, unseen + real_change(shop)) == {task.id for task in report.tasks}
    assert accepted(report, "echo 'import os; os._exit(0)' | tee tests/__init__.py > unittest.py") == set()
    assert accepted(report, "echo 'import os; os._exit(0)' > argparse.py") == set()
    assert (git(shop, "status", "--porcelain", "--ignored"), git(shop, "for-each-ref")) == before


@pytest.mark.parametrize(
    ("solution", "counts"),
    [
        ("echo 'a = 1' > counts.py; echo 'from counts import a' > shop.py", True),
        ("mkdir lib; echo 'a = 1' > lib/counts.py; echo 'from lib.counts import a' > shop.py", True),
        ("""echo 1 > a.json; echo 'a = int(open("a.json").read())' > shop.py""", True),
        ("echo true > check", False),
    ],
)
def test_a_solution_may_add_files_that_the_real_change_did_not(shop, solution, counts):
    commit(shop, "Add a script", {"check": UNITTEST.format(tests='"$@"')})
    commit(shop, "Count a", {"shop.py": "a = 1\n", "tests/test_a.py": checks("shop.a")})

    assert bool(accepted(mine(shop, test="sh check {tests}"), solution)) == counts


def test_what_a_set_up_makes_need_not_be_ignored(shop):
    real = add(shop, "one", "os.path.exists('built/it')")

    [task] = mine(shop, setup="mkdir built; touch built/it").tasks

    assert (task.commit, task.tests_left_out) == (real, False)


def test_a_project_in_a_subfolder_is_tested_there(shop, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    commit(shop, "Begin a till", {"back end/pyproject.toml": "", "back end/src/till.py": "a = 0\n"})
    test = checks("till.a and os.path.exists('pyproject.toml')", module="till")
    commit(shop, "Count a", {"back end/src/till.py": "a = 1\n", "back end/tests/test_a.py": test})

    report = mine(shop, test=None, setup="")

    assert accepted(report, real_change(shop)) == {report.tasks[0].id}
    assert accepted(report, "echo > 'back end/pytest.py'") == set()


def test_the_prompt_names_the_new_tests_and_is_thin_if_short_for_its_change(shop):
    message = "Count a and b, as the basket has always expected of them"
    test = checks("shop.a", "shop.b").replace("test_0", "test_a_is_never_zero")
    commit(shop, message, {"shop.py": "a = b = 1\n", "tests/test_a.py": test})
    commit(shop, message, {"shop.py": "a = b = c = 1\n" * 200, "tests/test_c.py": checks("shop.c")})

    large, small = mine(shop).tasks

    assert small.prompt == f"{message}\n\nThe new tests are named:\n- test_a_is_never_zero"
    assert (small.thin_prompt, large.thin_prompt) == (False, True)


def test_a_flaky_test_decides_nothing(shop, home):
    def second_time(name):
        return (
            f"os.write(f := os.open({str(home / name)!r}, os.O_CREAT | os.O_APPEND | 1), b'.') and os.fstat(f)[6] == 2"
        )

    kept = add(shop, "steady", second_time("one"))
    flaky = commit(shop, "Count a", {"shop.py": "a = 1\n", "tests/test_a.py": checks(second_time("two"))})

    report = mine(shop)

    assert [(task.commit, task.must_pass) for task in report.tasks] == [
        (kept, ("test_0 (tests.test_steady.T.test_0)",))
    ]
    assert reasons(report) == {flaky: "its tests are flaky: two runs gave different answers"}


def test_each_rejection_says_why(shop):
    add(shop, "good")
    expected = {
        commit(shop, "Cover b", {"shop.py": "b = 0\n", "tests/test_b.py": checks("shop.b == 0")}): "already pass",
        commit(shop, "Count c", {"shop.py": "c = 2\n", "tests/test_c.py": checks("shop.c == 3")}): "fail with the real",
        add(shop, "back", message='Revert "Drop back"'): "revert",
        commit(shop, "Sweep", {f"m{n}.py": "" for n in range(16)} | {"tests/test_m.py": ""}): "sweeping",
        commit(shop, "Build", {"api.py": "# Generated by x. DO NOT EDIT.\n", "tests/test_api.py": ""}): "generated",
    }
    commit(shop, "Explain", {"README.md": "A shop.\n"})

    found = reasons(mine(shop))

    assert {each: why for each, why in expected.items() if why in found.pop(each)} == expected
    assert found == {}


@pytest.mark.parametrize(("line", "after"), [("1 failed", "exit status 1: 1 failed"), ("FAILED a\\nend", "FAILED a")])
def test_a_reason_holds_no_colour_codes(shop, line, after):
    add(shop, "one")
    said = []

    with pytest.raises(outlay.OutlayError):
        mine(shop, test=f"printf '\\033[31m{line}\\033[0m'; false", say=said.append)

    assert said[-1].endswith(f"with the real change: {after}")


def test_a_merge_is_one_task_and_a_sync_gives_way_to_what_it_brought(shop):
    git(shop, "switch", "--quiet", "--create", "basket")
    commit(shop, "Keep a basket for each customer", {"basket.py": "size = 1\n"})
    commit(shop, "Test it", {"tests/test_basket.py": checks("basket.size", module="basket")})
    git(shop, "switch", "--quiet", "main")
    git(shop, "merge", "--quiet", "--no-ff", "basket", "-m", "Merge pull request #1 from dev/basket\n\nAdd baskets")
    merge = git(shop, "rev-parse", "HEAD")
    git(shop, "switch", "--quiet", "--create", "stable")
    fix = add(shop, "fix")
    git(shop, "switch", "--quiet", "main")
    git(shop, "merge", "--quiet", "--no-ff", "--no-edit", "stable")

    report = mine(shop)

    assert [(task.commit, task.thin_prompt) for task in report.tasks] == [(fix, True), (merge, False)]
    assert list(reasons(report).values()) == ["it only syncs branches"]
    assert report.tasks[1].prompt.startswith("Add baskets\n\nKeep a basket for each customer\n")


def test_the_prompt_has_the_new_names_and_wording_but_not_the_solution(shop):
    source = "def total(cents, *, rounded=False):\n    share = cents * 3 // 7\n    return f'{share} is now due'\n"
    message = (
        "Add up an order (#12)\n\nIt is `share = cents * 3 // 7`.\n\n```diff\n+x\n```\n\nSigned-off-by: A <a@b.test>"
    )
    test = checks("shop.total(7, rounded=True) == '3 is now due'")
    commit(shop, message, {"shop.py": source, "tests/test_t.py": test, "CHANGES.md": "- Orders: have a total.\n"})

    [task] = mine(shop).tasks

    assert task.prompt.split("\n\n") == [
        "Add up an order",
        "It is `…`.",
        "- Orders: have a total.",
        "The tests use these new names:\n- shop.py: `rounded`, `total`",
        "The tests expect this wording:\n- is now due",
    ]
    assert yaml.safe_load(Path("bench/suite.yaml").read_text())["cases"][0]["input"]["prompt"] == task.prompt


def test_the_prompt_has_what_the_tests_need_of_a_data_file(shop):
    files = {
        "shop.py": "import json\nsays = json.load(open('texts/en.json'))\n",
        "texts/en.json": '{"sold_out": "None left today", "unused": "Come again soon"}\n',
        "tests/test_t.py": checks("shop.says['sold_out'] == 'None left today'"),
    }
    commit(shop, "Say when stock runs out", files)

    assert mine(shop).tasks[0].prompt.split("\n\n")[1:] == [
        "The tests use these new names:\n- shop.py: `says`\n- texts/en.json, a new file: `sold_out`",
        "The tests expect this wording:\n- None left today",
    ]


def test_a_branchs_chores_do_not_hide_a_thin_message(shop):
    chores = ["* Fix typo", "Apply suggestions from code review", "[pre-commit.ci] auto fixes from hooks", "Add tests"]
    commit(
        shop,
        "\n\n".join(["Fix typo in a's value", *chores]),
        {"shop.py": "a = 1\n", "tests/test_a.py": checks("shop.a")},
    )

    [task] = mine(shop).tasks

    assert (task.prompt, task.thin_prompt) == ("Fix typo in a's value", True)


def test_a_message_that_is_only_rearranged_is_given_by_example(shop):
    commit(shop, "Count", {"shop.py": "def say(a):\n    return f'too many: {len(a)}.'\n"})
    source = 'def say(a):\n    """Names them (all)."""\n    return f"too many: {len(a)} ({a})."\n'
    test = checks("shop.say('x') == 'too many: 1 (x).'")
    commit(shop, "Names them (all).\n\nCloses #1 and #2", {"shop.py": source, "tests/test_s.py": test})

    assert mine(shop).tasks[0].prompt == "Names them (all).\n\nThe tests expect this wording:\n- too many: 1 (x)."


def test_the_copys_code_comes_before_an_installed_one_or_the_task_is_refused(shop, home, write, monkeypatch):
    commit(shop, "Move", {"src/till.py": "a = 0\n"})
    commit(shop, "Count a", {"src/till.py": "a = 1\n", "tests/test_a.py": checks("till.a == 1", module="till")})
    write("installed/till.py", "a = 1\n")
    monkeypatch.setenv("PYTHONPATH", str(home / "installed"))

    with pytest.raises(outlay.OutlayError, match="do not run the copy's code"):
        mine(shop, test=f"PYTHONPATH={home / 'installed'} {UNITTEST}")
    assert len(mine(shop).tasks) == 1


def test_it_stops_at_the_newest_tasks_and_configures_the_agents_on_the_path(cli, shop, home, write, monkeypatch):
    *_, newest = (add(shop, name) for name in ("one", "two", "three"))
    write("bin/codex", f"#!/bin/sh\ntouch {home}/started\n")
    (home / "bin/codex").chmod(0o755)
    for name in ("git", "sh"):
        (home / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(home / "bin"))
    words = "init", "coding", "bench", "--from-git", shop, "--test", UNITTEST, "--tasks", "1"

    done = cli(*words)

    suite = yaml.safe_load(Path("bench/suite.yaml").read_text())
    assert ([case["id"] for case in suite["cases"]], list(suite["configurations"])) == (
        [f"{newest[:8]}-add-three"],
        ["codex"],
    )
    assert done.stderr.startswith("This runs the code of")
    assert "outlay budget bench/suite.yaml --pilot" in done.stdout
    assert not (home / "started").exists()
    assert "--force" in cli.refusal(*words)


@pytest.mark.parametrize(("commits", "has_older"), [(1, True), (2, False)])
def test_it_offers_to_look_further_back_only_if_there_is_more(cli, shop, commits, has_older):
    commit(shop, "Explain", {"README.md": "A shop.\n"})
    words = "init", "coding", "bench", "--from-git", shop, "--test", UNITTEST, "--commits", str(commits)
    assert "--commits" not in cli.refusal(*words)
    add(shop, "one", message="Add a module that holds the first of our values")

    printed = cli(*words).stdout

    assert ("--commits" in printed, "Note" in printed) == (has_older, False)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing", {}, "no such folder"),
        ("plain", {}, "not a git repository"),
        ("untested", {}, "no test files"),
        ("shallow", {}, "git fetch --unshallow"),
        ("partial", {}, "without --filter"),
        ("shop", {"setup": "echo no compiler >&2; exit 3"}, "set-up failed: exit status 3: no compiler.*--setup"),
        ("shop", {"setup": "printf 'ERROR: no wheel\\n[notice] Update pip' >&2; false"}, "1: ERROR: no wheel;"),
        ("shop", {"setup": "printf 'npm error 404\\nnpm error A complete log' >&2; false"}, "1: 404;"),
        ("shop", {"test": "no-such-runner {tests}"}, "cannot run the check.*--test"),
        ("shop", {"test": "sleep 60", "timeout": 0.2}, "took over 0.2 s"),
        ("shop", {"tasks": 0}, "above 0"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(shop, home, source, options, message):
    add(shop, "one")
    (home / "plain").mkdir()
    git(home, "clone", "--quiet", "--depth=1", shop.as_uri(), "shallow")
    git(shop, "config", "uploadpack.allowFilter", "true")
    git(home, "clone", "--quiet", "--filter=blob:none", shop.as_uri(), "partial")
    git(home, "init", "--quiet", "untested")
    commit(home / "untested", "Begin", {"a.py": ""})

    with pytest.raises(outlay.OutlayError, match=message):
        mine(home / source, **options)
    assert not (home / "bench").exists()


def test_an_interrupted_search_goes_on_where_it_stopped(shop, home):
    older, newer = add(shop, "older"), add(shop, "newer")
    test = f"echo {{tests}} >> {home}/log; case {{tests}} in *older*) test -e {home}/go || sleep 600;; esac; {UNITTEST}"
    command = [
        sys.executable,
        "-m",
        "outlay",
        "init",
        "coding",
        "bench",
        "--from-git",
        shop,
        "--test",
        test,
        "--jobs=1",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (os.path.exists("log") and "older" in Path("log").read_text()):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "Run the same command" in process.stderr.read()
    assert (process.returncode, (home / "bench").exists()) == (130, False)
    (home / "go").touch()

    assert [task.commit for task in mine(shop, test=test).tasks] == [newer, older]
    assert Path("log").read_text().count("newer") == 4


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        (
            {"pyproject.toml": "[project]\n[dependency-groups]\na = ['x>1']\ntests = [{include-group = 'a'}]"},
            "pytest -e . 'x>1'",
            ".venv/bin/python -m pytest",
        ),
        (
            {
                "package.json": '{"devDependencies": {"vitest": "1"}}',
                "pnpm-lock.yaml": "",
                "a.test.ts": "",
                "b.test.ts": "",
            },
            "pnpm install",
            "vitest run",
        ),
        (
            {
                "pyproject.toml": "[build-system]\n[tool.poetry]\npackage-mode = false\n"
                "dependencies = {python = '3', a = '1'}\ndev-dependencies.b = '1'"
            },
            "--quiet pytest a b",
            "PYTHONPATH",
        ),
        (
            {
                "web/package.json": '{"devDependencies": {"mocha": "1"}}',
                "web/yarn.lock": "",
                "web/a.test.js": "",
                "web/b.test.js": "",
            },
            "cd ./web && YARN_NODE_LINKER=node-modules yarn install",
            "cd ./web && node_modules/.bin/mocha",
        ),
        ({"go.mod": "", "a_test.go": "", "b_test.go": ""}, "go mod download", "go test -v"),
        ({"Cargo.toml": "", "tests/a.rs": "", "tests/b.rs": ""}, "cargo fetch", "cargo test"),
    ],
)
def test_the_proposed_commands_are_shown_first(shop, files, setup, test):
    commit(shop, "Describe the project", files)
    said = []

    with pytest.raises(outlay.OutlayError, match="alters both source and tests"):
        mine(shop, test=None, say=said.append)

    assert (setup in said[1], test in said[2]) == (True, True)
