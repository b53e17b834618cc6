"""The one rule for every file that a command writes."""

import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import outlay
from outlay.cli.main import COMMANDS, main
from outlay.cli.parser import parser_for
from outlay.reports.recognize import JSON_KEYS, is_report_of
from outlay.tour.made_up_logs import write_session

RUNS = "case,run,passed\na,1,true\n"
MINE = "my own work\n"
RECORD = "--tasks tasks.csv --attempts new.csv --configuration a --task task001 --accepted false"
REPORTS = [
    "gate flaky",
    "gate fixed",
    "gate several.csv",
    "trace flaky",
    "compare flaky fixed",
    "compare several.csv",
    "budget flaky",
    "summarize flaky",
    "summarize --tasks tasks.csv --attempts attempts.csv",
    "usage",
    "usage --by project,model",
    "usage --since 2099-01-01",
    "why",
    "limits",
    "sync",
    "merge export.jsonl",
    "reconcile bill.csv",
    "doctor",
    "prices",
    "prices gpt-5.4-mini",
    "record --project-root shop --set-aside",
    "capture --project-root shop --spec-slug again",
    "changes --project-root shop",
    "forecast --project-root shop",
    "forecast --project-root shop --spec-level 2",
    "forecast --project-root shop --backtest",
    "forecast --project-root shop --backlog backlog.csv",
    "forecast --project-root empty --backtest",
    "history --project-root shop",
    "history --project-root shop --backlog backlog.csv",
    "history --project-root empty",
    "velocity --project-root shop",
    "velocity --project-root empty",
    "recount --project-root shop",
]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes and /dev")


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    return outlay.demo(tmp_path_factory.mktemp("outputs") / "demo").folder


@pytest.fixture
def demo(demo_folder, write, monkeypatch):
    monkeypatch.chdir(demo_folder)
    monkeypatch.setenv("HOME", str(demo_folder / "home"))
    monkeypatch.setenv("OUTLAY_HOME", str(demo_folder / "home/outlay"))
    Path("empty/.git").mkdir(parents=True, exist_ok=True)
    Path("several.csv").write_text("configuration,case,run,passed\n" + "".join(f"{n},a,1,true\n" for n in "vwxyz"))
    Path("bill.csv").write_text("day,amount\n2026-11-02,-1.50\n")
    outlay.init("attempts")
    shutil.copy("tasks-template.csv", "tasks.csv")
    shutil.copy("illustrative-attempts.csv", "attempts.csv")
    outlay.export("export.jsonl")
    return demo_folder


@pytest.fixture
def runs(write):
    return write("runs.csv", RUNS)


def test_every_command_with_a_report_can_recognise_it():
    assert {*JSON_KEYS, "run", "rescore"} == {
        command for command in COMMANDS if parser_for(command).get_default("formats")
    }


@pytest.mark.parametrize("line", REPORTS)
def test_a_report_is_replaced_by_its_own_command_until_someone_edits_it(demo, home, line):
    command = line.split()[0]
    for format in parser_for(command).get_default("formats"):
        if command == "history" and "--backlog" in line and format in ("json", "csv"):
            continue
        path = home / format
        words = [*line.split(), "--format", format, "-o", str(path)]
        assert main(words) in (0, 1, 3)
        report = path.read_bytes().replace(b"\r\n", b"\n")
        for as_checked_out in (report, report.replace(b"\n", b"\r\n")):
            path.write_bytes(as_checked_out)
            assert main(words) in (0, 1, 3), format
        path.write_bytes(report)
        assert main(["prices" if command == "sync" else "sync", "-o", str(path)]) == 2
        edits = [report + b"Ask why.\n", report + b"\n## Notes\n\n- Ask why.\n", b"# Notes\n\n" + report]
        if format not in ("json", "otlp"):
            edits.append(report.replace(b"\n", b"\nAsk why.\n", 1))
        for changed in edits:
            path.write_bytes(changed)
            assert (main(words), path.read_bytes()) == (2, changed), format


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("released_reports").iterdir()), ids=lambda p: p.name)
def test_a_report_of_the_first_release_is_recognised(path):
    assert is_report_of(path.stem, path)


@pytest.mark.parametrize("format", ["text", "markdown", "html", "junit"])
def test_a_saved_report_is_the_printed_one_with_a_checksum(cli, runs, home, format):
    cli("gate", runs, "--format", format, "-o", "report", status=3)
    saved = (home / "report").read_text(encoding="utf-8")

    printed = outlay.format_report(outlay.gate(runs), format)
    assert re.sub(r"\n.*Written by outlay gate, checksum \w{8}.*\n", "", saved) == printed
    (home / "report").write_text(saved.replace("INCOMPLETE", "Incomplete").replace("release", "ship"), "utf-8")
    assert "--force" in cli.refusal("gate", runs, "-o", "report")


@pytest.mark.parametrize("added", ["Total,1,2,3", ",1,2,3", "ask why,,,"])
def test_a_table_with_a_row_that_someone_added_is_kept(cli, write, added):
    write("v.csv", f"cycle_id,spec_level,work_metric,wall_clock_seconds\na,1,2,3\n{added}\n")

    assert "--force" in cli.refusal("velocity", "-o", "v.csv")


def test_a_history_is_recognised_whatever_keys_its_records_have(cli, write):
    write(".aria/estimator/variance.jsonl", '{"cycle_id": "a", "spec": "a", "spec_level": 1, "work_metric": 4}\n')

    for _ in range(2):
        cli("history", "-o", "cycles.json")
    assert "--force" in cli.refusal("velocity", "-o", "cycles.json")


@pytest.mark.parametrize("command", ["capture --spec-slug x", f"record {RECORD} --review-minutes 0 --fix-minutes 0"])
@pytest.mark.parametrize("format", ["text", "json"])
def test_a_report_of_newly_claimed_work_is_replaced(demo, home, monkeypatch, command, format):

    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("OUTLAY_HOME")
    shutil.copy(demo / "tasks.csv", home)
    (home / ".git").mkdir()
    for days in (2, 1):
        write_session(home, home, f"spec{days}", 1, 2, datetime.now(UTC) - timedelta(days=days))
        line = command.split()
        assert main([*line, "--format", format, "-o", "report"]) == 0


@pytest.mark.parametrize("content", [MINE, "{}", '{"verdict": "mine"}', "<!doctype html>", "<?xml ?>", "\0\xff"])
def test_another_file_is_kept_unless_forced(cli, runs, write, content):
    path = write("mine", content)

    assert "--force" in cli.refusal("gate", runs, "-o", path)
    assert path.read_bytes() == content.encode()
    cli("gate", runs, "-o", path, "--force", status=3)
    assert path.read_text(encoding="utf-8").startswith("INCOMPLETE")


def test_an_empty_file_and_a_report_in_another_format_are_replaced(cli, runs, write):
    path = write("made-by-mktemp", "")

    for format in ("html", "json", "text"):
        cli("gate", runs, "--format", format, "-o", path, status=3)
    assert path.read_text(encoding="utf-8").startswith("INCOMPLETE")


@pytest.mark.parametrize("target", ["agent.py", "nowhere/report.md", ".", "r", "r/journal.jsonl"])
def test_the_refusal_comes_before_the_round(cli, home, target):
    outlay.init("agent")

    cli.refusal("run", "--out", "r", "--json", "-o", target)
    assert not (home / "r").exists() and not (home / ".outlay").exists()


def test_run_and_gate_replace_each_others_report_even_in_the_rounds_folder(cli):
    outlay.init("agent")

    cli("run", "--out", "rounds/r", "-o", "rounds/r/report.md")
    cli("gate", "rounds/r", "-o", "rounds/r/report.md")


def test_no_store_is_replaced_or_made_even_by_force(demo, capsys, monkeypatch):
    monkeypatch.setenv("OUTLAY_PRICES", "rates.toml")
    folders = ["flaky", "home/outlay", "shop/.aria", "clarifier/.outlay"]
    stored = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    absent = ["ledger.sqlite-wal", "prices.toml", "prices-catalogue.tsv"]
    absent = [*(f"home/outlay/{name}" for name in absent), "rates.toml", "flaky/runs/1/patch.diff"]
    absent += ["empty/.aria/estimator/variance.jsonl", "empty/.aria/estimator/claims/cycles.sqlite"]
    shutil.copy("home/outlay/ledger.sqlite", "copy.db")

    assert len(stored) > 8
    for path in [*stored, *absent, "copy.db", "copy.db-wal"]:
        if Path(path).name != "attempts.lock":
            assert main(["gate", "several.csv", "--json", "--force", "-o", str(path)]) == 2
            assert "this is where Outlay keeps" in capsys.readouterr().err, path


@posix
def test_a_link_is_judged_by_its_target(cli, runs, write, home):
    outlay.sync()
    ledger, mine = Path(outlay.doctor().ledger), write("mine", MINE)
    for name, target in {"to-mine": mine, "to-wal": f"{ledger}-wal", "latest": "first"}.items():
        (home / name).symlink_to(target)
    os.link(ledger, "hard")

    assert "--force" in cli.refusal("gate", runs, "-o", "to-mine")
    assert "ledger" in cli.refusal("gate", runs, "-o", "to-wal", "--force")
    assert "ledger" in cli.refusal("gate", runs, "-o", "hard", "--force")
    for _ in range(2):
        cli("gate", runs, "-o", "latest", status=3)
    assert (home / "latest").is_symlink() and (home / "first").is_file()


@posix
def test_forcing_one_name_of_a_hard_link_keeps_the_other(cli, runs, write):
    mine = write("mine", MINE)
    os.link(mine, "other")

    cli("gate", runs, "-o", "other", "--force", status=3)
    assert mine.read_text() == MINE


@posix
@pytest.mark.parametrize(
    "redirection",
    ["/dev/stdout >> log", "/dev/fd/3 3>> log", "/dev/stdout | cat >> log", "fifo & cat fifo >> log; wait"],
)
def test_a_stream_is_written_and_never_replaced(cli, runs, write, redirection):
    log = write("log", MINE)
    os.mkfifo("fifo")

    subprocess.run(["sh", "-c", f'"$@" -o {redirection}', "-", *cli.argv("gate", runs)], timeout=60)
    assert log.read_text(encoding="utf-8").startswith(MINE + "INCOMPLETE")


@pytest.mark.parametrize("name", ["e.jsonl", "e.csv", "e.parquet"])
def test_export_replaces_only_an_export(demo, home, name):
    path = home / name
    if name.endswith("parquet"):
        pytest.importorskip("pyarrow")
    for since in ("2099-01-01", None, None):
        outlay.export(path, since=since)
    for content in (MINE.encode(), RUNS.encode(), b'{"id": 1}\n', b"PAR1", path.read_bytes() + MINE.encode()):
        path.write_bytes(content)
        with pytest.raises(outlay.OutlayError, match="--force"):
            outlay.export(path)
        assert path.read_bytes() == content
    assert main(["export", "-o", str(path), "--force"]) == 0
    assert outlay.merge([path]).requests_read


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("init attempts {}", "tasks-template.csv"),
        ("tidy tasks.csv -o {}/copy.csv", "copy.csv"),
        ("summarize flaky --export {}", "attempts-repeat-1.csv"),
    ],
)
def test_a_file_that_people_go_on_to_edit_is_replaced_only_by_force(demo, home, line, name):
    words = [word.format(home) for word in line.split()]
    assert (main(words), main(words)) == (0, 0)
    written = (home / name).read_bytes()
    (home / name).write_bytes(edited := written.replace(b"\n", b"\n\n", 1))

    assert (main(words), (home / name).read_bytes()) == (2, edited)
    assert (main([*words, "--force"]), (home / name).read_bytes()) == (0, written)


@pytest.mark.parametrize(
    "line",
    [
        "init attempts clarifier/.outlay/index --force",
        "demo clarifier/.outlay/index/demo",
        "tidy tasks.csv -o flaky/plan.json --force",
        "summarize flaky --export flaky/runs --force",
        "export -o flaky/journal.jsonl --force",
    ],
)
def test_no_other_command_writes_in_a_store(demo, capsys, line):
    assert main(line.split()) == 2
    assert "this is where Outlay keeps" in capsys.readouterr().err
