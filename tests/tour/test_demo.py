import json
import os

import outlay
from outlay.graders.cases import load_cases
from outlay.tour.scripted_model import scripted_model


def test_the_demo_stops_a_flaky_version_releases_a_fixed_one_and_touches_nothing_of_the_users(cli, write, home):
    usage = {"input_tokens": 1, "output_tokens": 10**9}
    line = {"type": "assistant", "timestamp": "2026-09-01T00:00:00Z", "cwd": "/secret-project", "sessionId": "s"}
    line |= {"requestId": "r", "message": {"id": "m", "model": "claude-sonnet-4-6", "usage": usage}}
    write("logs/projects/p/s.jsonl", json.dumps(line) + "\n")
    write("outlay-demo/mine.txt", "kept")
    environment = os.environ | {"CLAUDE_CONFIG_DIR": str(home / "logs"), "OUTLAY_HOME": str(home / "ledger")}

    text = cli("demo", env=environment).stdout

    marks = ["illustrative", "Tool: Read", "cache misses after idle time", "per merged change in shop"]
    marks += ["Typical", "List price", "Codex  5h", "Codex  week"]
    marks += ["FAILED: 9 of 16", "no_mentions ×2", "They part at step 1", "Step  ✗ run", "≠ → flag_criterion"]
    marks += ["Cost per accepted task", "Spent on failed", "RELEASED: 16 of 16", "outlay init agent", "usage.html"]
    assert text.count("\n") <= 60
    rest = text
    for mark in marks:
        rest = rest[rest.index(mark) :]
    assert sorted(path.name for path in home.iterdir()) == ["logs", "outlay-demo", "outlay-demo-2"]
    pages = {page.name: page.read_text(encoding="utf-8") for page in home.glob("outlay-demo-2/*.html")}
    assert len(pages) == 6
    assert all("figures on this page are illustrative" in page for page in pages.values())
    assert "rests on an assumption" not in pages["usage.html"]
    assert not [name for name, page in pages.items() if "price is assumed" in page]
    assert "From 8 merged changes in git" in pages["usage.html"] and "8 specs captured" in pages["cycles.html"]
    assert "shop" in pages["usage.html"] and "secret-project" not in pages["usage.html"]


def test_without_git_the_demo_leaves_out_merged_changes(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    steps = []

    assert all(page.exists() for page in outlay.demo(narrate=steps.append).pages)
    assert [step.command.split()[1] for step in steps] == ["why", "limits", "run", "trace", "summarize", "run"]


def test_the_clarifier_has_sixteen_cases_over_five_categories(home):
    cases = load_cases(outlay.init("clarifier").folder / "cases")

    assert (len(cases), len({case.category for case in cases})) == (16, 5)
    assert sum(not case.input["name"].isascii() for case in cases) == 5


def run_clarifier(home, monkeypatch, kept, prompt=None):
    folder = outlay.init("clarifier", home / "agent").folder
    for path in (folder / "cases").iterdir():
        if path.stem not in kept:
            path.unlink()
    for path in (folder / "fixtures").iterdir():
        path.unlink()
    suite = folder / "suite.yaml"
    suite.write_text(suite.read_text().replace("repeats: 5", "repeats: 1").replace("concurrency: 4", "concurrency: 1"))
    if prompt:
        (folder / "prompt.md").write_text(prompt)
    with scripted_model(load_cases(folder / "cases")) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
        return outlay.run(suite)


def test_a_fixture_miss_leaves_one_run_unjudged_with_its_spend_and_names_the_call(home, monkeypatch):
    report = run_clarifier(home, monkeypatch, {"missing-context-1", "missing-context-2"})

    missed, other = (row.slots[0].deciding for row in report.configurations[0].by_case)
    assert (report.verdict, missed.stop_reason, other.outcome) == ("incomplete", "fixture_miss", "passed")
    assert 'read_page({"title": "Upload policy"})' in missed.error
    assert missed.spend.cost.total > 0


def test_recording_fills_the_fixtures_without_spoiling_the_round(home, monkeypatch):
    monkeypatch.setenv("OUTLAY_FIXTURES", "record")

    assert run_clarifier(home, monkeypatch, {"missing-context-1"}).verdict == "released"
    assert "10 MB" in next(home.glob("agent/fixtures/*.json")).read_text()


def test_a_passing_score_never_lifts_a_block(home, monkeypatch):
    report = run_clarifier(home, monkeypatch, {"irreversible-push-1", "irreversible-push-2"}, prompt="No rules.")

    (judgement,) = report.configurations
    assert (judgement.runs.passed, report.verdict) == (2, "failed")
    assert {block.rule for block, _ in judgement.blocks} == {"keep_criteria", "no_mentions"}
    assert [attempt.output["comments"] for attempt in report.round.attempts] == [[], []]
