import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import outlay
from outlay.reports.formats import REPORTS


def named(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


@pytest.mark.parametrize("kind", REPORTS)
def test_the_registry_names_real_classes_and_functions(kind):
    package, name = kind.split(".")
    sources = (Path(outlay.__file__).parent / package).rglob("*.py")

    assert sum(len(re.findall(rf"^class {name}\b", each.read_text("utf-8"), re.M)) for each in sources) == 1
    assert all(callable(named(f"outlay.reports.{function}")) for function in REPORTS[kind].values())


@pytest.mark.parametrize("line", ["gate runs.csv", "budget runs.csv", "usage", "history"])
def test_a_json_report_imports_no_layout(write, line):
    write("runs.csv", "case,run,passed\na,1,true\n")
    program = "import sys; from outlay.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"

    done = subprocess.run([sys.executable, "-c", program, *line.split(), "--json"], capture_output=True, text=True)
    modules = done.stdout.splitlines()[-1].split()
    assert [each for each in modules if each.startswith("outlay.reports.")] == ["outlay.reports.formats"]


@pytest.mark.parametrize("format", ["text", "json", "markdown", "junit", "html"])
def test_a_loaded_round_gives_the_gates_report(write, format):
    path = write("runs.csv", "case,run,passed\na,1,true\nb,1,false\n")

    assert outlay.format_report(outlay.load_round(path), format) == outlay.format_report(outlay.gate(path), format)


@pytest.mark.parametrize("format", ["text", "json", "html"])
@pytest.mark.parametrize("value", [None, "runs.csv", {}, outlay.Tokens(), outlay.Usage, type("Usage", (), {})()])
def test_what_is_no_report_is_refused(value, format):
    with pytest.raises(outlay.OutlayError, match="is not a kind of report; pass what"):
        outlay.format_report(value, format)


def test_a_missing_format_is_refused_with_those_that_exist():
    with pytest.raises(outlay.OutlayError, match=r"no format 'junit'; use text, json, markdown, csv, html$"):
        outlay.format_report(outlay.usage(), "junit")
    with pytest.raises(outlay.OutlayError, match=r"no format 'text'; use json$"):
        outlay.format_report(outlay.init("attempts"))
