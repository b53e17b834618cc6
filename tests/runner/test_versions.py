"""A round is of one version, and a version that failed is not released by trying again."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from outlay import OutlayError, gate, run
from outlay.journal import index
from outlay.journal.index import Index
from outlay.runner.fingerprint import prepare_round
from outlay.runner.suite import load_suite
from tests.runner.rig import AGENT, HANG, PYTHON, WRONG, case, endings, until, write_suite


def once(do):
    """A case that goes wrong only the first time that it is ever run."""
    return case("a", f"if not os.path.exists('../seen'):\n    open('../seen', 'w').close()\n    {do}")


def fingerprint(path):
    return prepare_round(load_suite(path)).plan.fingerprint


@pytest.mark.parametrize("trouble", [WRONG, "1 / 0"])
def test_a_clean_round_after_a_bad_one_fails_until_it_is_explained(suite, trouble):
    path = suite(once(trouble), repeats=1)
    run(path, out="first")
    shutil.rmtree("first")

    again = run(path, out="again")
    shutil.copytree("again", "artifact")
    explained = run(path, explain="the staging database was down")

    assert endings(again) == {"a": ["passed"]}
    assert again.verdict == gate("artifact").verdict == "failed"
    assert "run 1 of a" in again.configurations[0].reasons[0]
    assert explained.verdict == "released"
    assert any("the staging database was down" in note for note in gate(explained.round.source).round.notes)


def test_a_fix_clears_an_earlier_failure_and_fewer_repeats_do_not(suite, write):
    run(suite(once(WRONG), concurrency=1))
    assert run(suite(once(WRONG), repeats=1, timeout=99)).verdict == "failed"

    write("suite/agent.py", AGENT + "# fixed\n")
    assert run(suite(once(WRONG))).verdict == "released"


def test_going_over_the_cap_on_blocks_counts_against_later_rounds(suite):
    path = suite(
        once("from outlay.tools.channel import *; report_block(Block('r', 't', 'why'))"), repeats=1, max_blocks=0
    )

    assert [run(path).verdict for _ in range(2)] == ["failed", "failed"]


def test_resuming_an_old_round_is_no_way_round_a_later_failure(suite, vendor, write):
    path = suite(case("a", f"if os.path.exists('../bad'): {WRONG}", calls=1), concurrency=1)
    run(path, out="old", max_cost="0.001")
    bad = write("bad", "")
    run(path)
    bad.unlink()

    assert run(path, resume="old", max_cost=1).verdict == "failed"


def test_what_outlay_or_a_round_writes_beside_the_suite_is_no_new_version(cli, suite, home):
    path = suite(case("a", "open('trace.txt', 'a').write('x')"), repeats=1)
    before = fingerprint(path)
    with open("suite/stdout.txt", "w") as stdout:
        subprocess.run(cli.argv("run", path, "--out", "suite/round", "-q"), stdout=stdout, check=True)
    cli("gate", "suite/round", "-o", "suite/report.md")

    assert run(path).verdict == "released"
    assert fingerprint(path) == before


def test_ignored_and_generated_files_are_no_part_of_the_fingerprint(suite, write, home):
    path = suite(case("a"))
    subprocess.run(["git", "init", "-q", home], check=True)
    write(".gitignore", "*.tmp\nbuild/\n")
    before = fingerprint(path)
    for name in ("a.tmp", "build/x", "__pycache__/a.pyc", "node_modules/x.js", "env/pyvenv.cfg", "env/lib/x.py"):
        write(f"suite/{name}", "x")
    assert fingerprint(path) == before

    write("suite/prompts/system.md", "Be brief.")
    assert fingerprint(path) != before


def test_a_suite_in_a_folder_that_git_ignores_still_has_its_files_fingerprinted(suite, write, home):
    subprocess.run(["git", "init", "-q", home], check=True)
    write("suite/prompt.md", "Be brief.")
    for rule in ("*", "suite/"):
        write(".gitignore", rule)
        assert set(prepare_round(load_suite(suite(case("a")))).plan.files) == {"agent.py", "prompt.md"}


def test_listed_files_stand_in_for_the_folder(suite, write):
    write("lib/tool.py", "x"), write("suite/notes.md", "x"), write("suite/prompts/a.md", "x")
    files = prepare_round(load_suite(suite(case("a"), files=["../lib", "prompts/*.md"]))).plan.files

    assert set(files) == {"agent.py", "../lib/tool.py", "prompts/a.md"}


def test_each_part_of_a_version_changes_the_fingerprint_but_a_rotated_key_does_not(suite, monkeypatch):
    monkeypatch.setenv("CI_KEY", "first-key-1234")
    variants = [
        {"cases": [case("a")]},
        {"cases": [case("a", "pass")]},
        {"cases": [case("a", goal_state={"flags": {"mode": "equals", "value": 1}})]},
        {"cases": [case("a")], "agent": PYTHON | {"env": {"TEMPERATURE": 1}}},
        {"cases": [case("a")], "agent": PYTHON | {"env": {"TEMPERATURE": 0}}},
        {"cases": [case("a")], "env": {"API_KEY": "${CI_KEY}"}},
    ]
    prints = [fingerprint(suite(**variant)) for variant in variants]
    monkeypatch.setenv("CI_KEY", "second-key-5678")

    assert len(set(prints)) == len(variants)
    assert fingerprint(suite(**variants[-1])) == prints[-1]


def test_resume_refuses_a_changed_agent_or_changed_repeats(cli, suite, write):
    run(suite(case("a")), out="round")
    with pytest.raises(OutlayError, match="repeats"):
        run(suite(case("a"), repeats=1), resume="round")

    write("suite/agent.py", AGENT + "# changed\n")
    message = cli.refusal("run", suite(case("a")), "--resume", "round")
    assert "fingerprint" in message and "agent.py" in message


def test_an_edit_during_a_round_keeps_it_from_release(suite, write):
    write("suite/prompt.md", "one")
    report = run(suite(case("a", "open('prompt.md', 'w').write('two')")))

    assert report.verdict == "incomplete"
    assert "prompt.md" in report.configurations[0].reasons[0]


def test_an_edit_within_the_same_second_does_not_run_as_the_old_version(suite, home):
    path, agent, second = suite(case("a"), repeats=1), home / "suite/agent.py", int(time.time()) + 1
    os.utime(agent, (second, second))
    run(path)
    agent.write_text(AGENT.replace("right", "wrong"))
    os.utime(agent, (second, second))

    assert endings(run(path)) == {"a": ["failed"]}


def test_a_round_is_never_written_over(suite, write):
    path = suite(case("a"))
    run(path, out="round")
    write("notes/todo.txt", "x")

    with pytest.raises(OutlayError, match="--resume"):
        run(path, out="round")
    with pytest.raises(OutlayError, match="not empty"):
        run(path, out="notes")


def test_a_report_piped_into_a_file_beside_the_suite_is_no_new_version(cli, suite, write):
    path = suite(once(WRONG), repeats=1)
    run(path)
    write("suite/result.json", "what tee or jq writes once the round has ended")
    ended_at = Index(path.parent).entries()[-1].ended_at
    os.utime("suite/result.json", (ended_at + 0.5, ended_at + 0.5))

    assert run(path).verdict == "failed"


def test_rounds_run_side_by_side_are_no_way_round_a_failure(suite, write):
    wait = "open('../began', 'w').close()\nwhile not os.path.exists('../go'): time.sleep(0.01)"
    path = suite(case("a", f"if os.path.exists('../began'): {WRONG}\nelse: exec({wait!r})"), repeats=1)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(run, path, out="slow")
        until(lambda: os.path.exists("began"))
        run(path)
        write("go", "")

    assert endings(slow.result()) == {"a": ["passed"]}
    assert slow.result().verdict == gate("slow").verdict == "failed"


def test_a_suite_whose_index_cannot_be_written_is_refused_and_leaves_no_round(suite, write, home):
    write("suite/.outlay", "a file in the folder's place")
    with pytest.raises(OutlayError, match="cannot be indexed"):
        run(suite(case("a")), out="round")

    assert not (home / "round").exists()


def git(*arguments, folder="repo"):
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.test", "-c", "protocol.file.allow=always")
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def evals(home, write):
    """A suite in `evals/` of a repository whose agent is in `app/`."""
    write("repo/app/core.py", "one"), write("repo/.gitignore", ".env\n*.tmp\n")
    git("init")
    return partial(write_suite, home / "repo/evals")


def test_a_new_file_clears_a_failure_only_once_git_tracks_it(evals, write, home):
    path = evals(case("a", f"if not os.path.exists({str(home / 'mended')!r}): {WRONG}"))
    run(path)
    write("mended", ""), write("repo/notes.txt", "to do")
    os.utime("repo/notes.txt", (0, 0))  # or it would be taken for the round's own output

    held = run(path, out="held")
    git("add", "notes.txt")

    assert held.verdict == gate("held").verdict == "failed"
    assert "once git tracks it" in held.configurations[0].reasons[0]
    assert run(path).verdict == "released"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_new_file_whose_name_is_not_utf8_clears_no_failure_either(evals, write, home):
    path = evals(case("a", f"if not os.path.exists({str(home / 'mended')!r}): {WRONG}"))
    run(path)
    write("mended", "")
    os.utime(write(os.fsdecode(b"repo/caf\xe9.txt"), "to do"), (0, 0))

    assert run(path).verdict == "failed"


def test_the_whole_repository_is_the_version_whether_or_not_it_is_committed(evals, write):
    path = evals(case("a"))
    untracked = fingerprint(path)
    git("add", "-A"), git("commit", "-m", "one"), write("repo/app/cache.tmp", "x")
    assert fingerprint(path) == untracked
    run(path, out="round")

    write("repo/app/core.py", "two")
    edited = fingerprint(path)
    git("commit", "-am", "two")
    assert fingerprint(path) == edited != untracked
    with pytest.raises(OutlayError, match=r"\.\./app/core\.py"):
        run(resume="round")
    assert set(prepare_round(load_suite(evals(case("a"), files=["agent.py"]))).plan.files) == {"agent.py"}


@pytest.mark.parametrize("place", ["submodule", "nested", "link", "assumed", 'odd "name"\n'])
def test_an_edit_counts_wherever_git_would_pass_over_it(evals, write, home, place):
    path, name = evals(case("a")), f"repo/{place}/x.py"
    write("lib/x.py", "one"), git("init", folder="lib"), git("add", "-A", folder="lib")
    git("commit", "-m", "one", folder="lib")
    if place == "submodule":
        git("submodule", "add", str(home / "lib"), place)
    elif place == "link":
        (home / "repo/link").symlink_to(home / "lib")
    elif place != "nested":
        write(name, "one")
    git("add", "-A"), git("commit", "-m", "one")
    if place == "nested":
        git("clone", str(home / "lib"), place)
    elif place == "assumed":
        git("update-index", "--assume-unchanged", "assumed/x.py")
    before = fingerprint(path)
    write(name, "two")

    assert fingerprint(path) != before


def test_a_setting_in_a_dotenv_file_counts_and_a_rotated_key_does_not(evals, write):
    path, prints = evals(case("a")), []
    for text in (
        "MODEL=a\nAPI_KEY=first-key-1",
        "# note\nAPI_KEY='other-key-2'\nMODEL=a",
        "MODEL=b\nAPI_KEY=first-key-1",
    ):
        write("repo/app/.env", text)
        prints.append(fingerprint(path))

    assert prints[0] == prints[1] != prints[2]


def test_a_report_elsewhere_in_the_repository_is_no_new_version(cli, evals):
    path = evals(case("a"))
    run(path, out="round")
    before = fingerprint(path)
    cli("gate", "round", "-o", "repo/report.md")
    os.utime("repo/report.md", (time.time() + 60,) * 2)

    assert fingerprint(path) == before


def test_a_file_that_changes_during_a_round_and_changes_back_keeps_it_from_release(evals):
    edit = "for text in ('two', 'one'):\n    with open('../app/core.py', 'w') as file: file.write(text)"
    report = run(evals(case("a", edit), repeats=1))

    assert report.verdict == "incomplete" and "../app/core.py" in report.configurations[0].reasons[0]


def test_an_edit_is_remembered_through_a_kill_and_an_undo(cli, evals, write, home):
    path = evals(case("a", f"if attempt == 1: open('../../began', 'w').close(); {HANG}"), repeats=1)
    process = subprocess.Popen(cli.argv("run", path, "--out", "round", "-q"))
    until((home / "began").exists)
    write("repo/app/core.py", "two")
    until(lambda: Index(path.parent).entries()[0].changed)
    process.kill(), process.wait()
    write("repo/app/core.py", "one")

    assert run(resume="round").verdict == "incomplete"


def test_a_large_repository_is_listed_by_folder_and_every_file_still_counts(evals, write, monkeypatch):
    monkeypatch.setattr("outlay.runner.fingerprint.MAX_LISTED_FILES", 10)
    for number in range(30):
        write(f"repo/big/{number}.py", "x")
    path = evals(case("a"))
    before = prepare_round(load_suite(path)).plan
    write("repo/big/7.py", "y")

    assert set(before.files) == {"agent.py", "../.gitignore", "../app/core.py", "../big/"}
    assert fingerprint(path) != before.fingerprint


def test_two_suites_in_one_folder_share_their_failures(suite, write, home):
    full = suite(once(WRONG), case("b"), repeats=1)
    write("suite/smoke/a.json", json.dumps([once(WRONG)]))
    smoke = write("suite/smoke.yaml", json.dumps({"cases": "smoke", "repeats": 1, "configurations": {"x": PYTHON}}))
    write("suite/settings.yaml", "configurations: [one]")

    assert run(smoke).verdict == "failed"
    write("suite/smoke.yaml", (home / "suite/smoke.yaml").read_text() + "\n# a comment")
    assert run(full).verdict == "failed"
    write("suite/settings.yaml", "configurations: [two]")
    assert run(full).verdict == "released"


@pytest.mark.parametrize("place", ["../other", ".worktrees/other"])
def test_another_worktree_of_the_same_files_clears_no_failure(home, monkeypatch, place):
    path = write_suite(home / "repo/evals", case("a", f"if os.environ['BAD']: {WRONG}"), repeats=1)
    git("init"), git("add", "--all"), git("commit", "-m", "Start")
    monkeypatch.setenv("BAD", "1")
    run(path, out="failed")
    monkeypatch.setenv("BAD", "")
    git("worktree", "add", place)
    other = home / "repo" / place / "evals"

    assert run(path).verdict == run(other).verdict == "failed"
    (other / "agent.py").write_text(AGENT + "# fixed\n")
    assert (run(path).verdict, run(other).verdict) == ("failed", "released")


def test_a_report_redirected_into_a_file_later_is_no_new_version(suite, home):
    path = suite(case("a"))
    run(path, out="round")
    before = fingerprint(path)
    with open(report := home / "suite/result.txt", "w") as file:
        subprocess.run([sys.executable, "-m", "outlay", "gate", "../round"], stdout=file, cwd=path.parent, check=True)
    os.utime(report, (time.time() + 60,) * 2)

    assert fingerprint(path) == before


def test_the_index_is_read_once_before_a_round_and_once_after(suite, monkeypatch):
    path, read, read_entry = suite(case("a", WRONG)), [], index._read_entry
    run(path)
    monkeypatch.setattr(index, "_read_entry", lambda file: read.append(file) or read_entry(file))

    run(path, failed=True, fail_fast=True)

    assert read.count(read[0]) == 2
