import os
import shutil
import subprocess
import sys

import pytest

import outlay
from outlay.cli.main import COMMANDS
from outlay.cli.parser import parser_for
from tests.conditions import ASCII_LOCALE, capped

RUNS = "case,run,passed\n報表\x1b[2J,1,true\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example_and_explains_every_flag(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    parser = parser_for(command)

    assert "example" in parser.description
    assert all(len(line) <= 80 for line in parser.description.splitlines())
    assert all(action.help for action in parser._actions)
    assert f"outlay {command}" in parser.format_help()


def test_every_command_has_a_documented_function():
    assert set(COMMANDS) - set(outlay.__all__) == {"completion"}
    assert [name for name in outlay.__all__ if not getattr(outlay, name).__doc__] == []


def test_help_imports_nothing_heavy():
    script = "import sys; from outlay.cli.main import main; main(['--help']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()

    assert "outlay.cli.main" in modules
    assert not {"dataclasses", "msgspec", "yaml", "rich", "sqlite3", "asyncio"} & set(modules)


def test_a_slip_is_one_line_with_its_remedy(cli):
    assert cli.refusal("gaet") == "error: no command 'gaet'; did you mean gate?\n"
    assert cli.refusal("gate", "absent.csv") == "error: absent.csv: no such file or directory; check the path\n"
    assert cli.refusal("gate").endswith("see `outlay gate --help`\n")


def test_an_ascii_locale_prints_chinese_and_no_escape_code(cli, write):
    environment = os.environ | ASCII_LOCALE

    assert "報表\\x1b[2J" in cli("gate", write("runs.csv", RUNS), status=3, env=environment).stdout


def test_the_output_files_extension_picks_the_format(cli, write, home):
    assert cli("gate", write("runs.csv", RUNS), "-o", "out.md", status=3).stdout == ""
    assert "| Case | Runs | Passed |" in (home / "out.md").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_closed_pipe_and_a_full_disk_leave_no_traceback(cli, write):
    argv = cli.argv("gate", write("runs.csv", RUNS))
    reader, writer = os.pipe()
    os.close(reader)
    closed = subprocess.run(argv, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    with open("/dev/full", "w") as device:
        full = subprocess.run(argv, stdout=device, stderr=subprocess.PIPE, text=True)

    assert (closed.returncode, closed.stderr) == (141, "")
    assert (full.returncode, full.stderr) == (2, "error: no space left on device\n")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("outlay ga", "gate"),
        ("outlay gate --rep", "--repeats"),
        ("outlay gate --format j", "json junit"),
        ("outlay --project-root . fore", "forecast"),
        ("outlay --sin", "--since"),
        ("outlay init cla", "clarifier"),
    ],
)
def test_bash_completes_commands_flags_and_choices(cli, typed, offered):
    script = cli("completion", "bash").stdout
    script += f'COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}; _outlay; echo "${{COMPREPLY[@]}}"'

    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.strip() == offered


def test_a_report_in_a_file_still_shows_its_verdict_and_a_suite_points_to_its_round(cli, home):
    cli("init", "agent", "mine")
    suite = home / "mine/suite.yaml"
    suite.write_text(suite.read_text().replace("repeats: 5", 'repeats: "1"'))
    assert "make one with `outlay run`" in cli.refusal("gate", "mine")

    said = cli("run", "mine", "--out", "first", "-o", "round.json").stderr

    assert said.endswith("RELEASED: 2 of 2 cases passed; the report is in round.json\n")
    assert "`outlay gate first`" in cli.refusal("gate", "mine/suite.yaml")


@pytest.mark.skipif(sys.platform != "linux", reason="sets limits that only Linux enforces")
def test_a_write_that_is_cut_short_names_its_file_and_leaves_what_was_there(cli, write, home):
    runs, report = write("runs.csv", RUNS), write("out/report.html", "the last report")
    options = {"preexec_fn": capped("RLIMIT_FSIZE", 100), "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}}

    assert f"{report}: file too large" in cli.refusal("gate", runs, "-o", report, "--force", **options)
    assert ".csv: file too large" in cli.refusal("init", "attempts", "out", **options)
    assert [path.read_text() for path in (home / "out").iterdir()] == ["the last report"]


@pytest.mark.skipif(sys.platform != "linux", reason="sets limits that only Linux enforces")
def test_a_lack_of_memory_is_not_called_a_bug(cli, write):
    runs = write("runs.jsonl", '{"case": "a", "run": 1, "passed": true, "output": [' + "[]," * 3_000_000 + "[]]}\n")

    assert "not enough memory" in cli.refusal("gate", runs, preexec_fn=capped("RLIMIT_DATA", 100 << 20))


def test_a_report_never_replaces_its_own_input(cli, write):
    path = write("runs.json", '[{"case": "a", "run": 1, "passed": true}]')

    assert "would replace its own input" in cli.refusal("gate", path, "-o", "./runs.json")
    assert path.read_text().startswith("[{")


def test_an_extension_that_the_command_cannot_write_is_refused(cli, write):
    path = write("runs.csv", RUNS)

    assert "does not write csv files; its formats are text, json" in cli.refusal("gate", path, "-o", "report.csv")
    assert cli("gate", path, "-o", "report.csv", "--format", "text", status=3)
    assert cli("gate", path, "-o", "report.log", status=3)


def test_a_flag_is_never_taken_for_a_longer_one_and_a_late_command_is_named(cli):
    assert "unrecognized arguments: --configuration" in cli.refusal("summarize", "round", "--configuration", "a")
    assert "`doctor` must come before the flags" in cli.refusal("--json", "doctor")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-", ">&-"])
def test_a_stream_that_cannot_be_written_leaves_the_exit_status_alone(cli, redirection):
    cli("init", "agent")

    def status(*args):
        return subprocess.run(
            ["sh", "-c", f'"$@" {redirection}', "-", *cli.argv(*args)], capture_output=True
        ).returncode

    assert (status("run"), status("gate", "absent.csv")) == (0, 2)


def test_the_api_gives_each_format_as_the_command_does(cli, write):
    path = write("runs.csv", RUNS)
    report = outlay.gate(path)

    for format in ("text", "json", "markdown", "junit", "html"):
        assert outlay.format_report(report, format) == cli("gate", path, "--format", format, status=3).stdout
    with pytest.raises(outlay.OutlayError, match="no format 'csv'"):
        outlay.format_report(report, "csv")


def test_the_status_line_has_a_text_form_too():
    outlay.sync()

    assert "$0.00 today" in outlay.format_report(outlay.statusline(background=False))


def test_help_lists_each_command_once_under_a_job(cli):
    text = cli("--help").stdout

    assert "\ndecide whether a version can ship:\n  run " in text
    assert all(text.count(f"\n  {command} ") == 1 for command in COMMANDS)
