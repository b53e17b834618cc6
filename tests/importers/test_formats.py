"""A file is known by its contents, and one that is not known is named as such."""

import gzip
import io
import json
import struct
import zipfile
from decimal import Decimal
from pathlib import Path

import pytest

from outlay import OutlayError, gate

SAMPLES = Path(__file__).parent / "samples"
ROWS = [{"case": "a", "run": 1, "passed": True, "cost": 0.1}, {"case": "a", "run": 2, "passed": False, "cost": 0.2}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
TABLE = "case,run,passed,cost\na,1,true,0.1\na,2,false,0.2\n"


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.mark.parametrize("name", ["runs.jsonl", "runs.json", "runs.txt", "runs.log", "runs.csv", "runs"])
@pytest.mark.parametrize(
    "content", [LINES, "\ufeff" + LINES, "\n" + LINES, json.dumps(ROWS), json.dumps(ROWS, indent=2)]
)
def test_json_runs_are_read_under_any_name(write, name, content):
    (round,) = gate(write(name, content)).configurations

    assert (tuple(round.runs), round.cost.total) == ((2, 1, 1, 0), Decimal("0.3"))


@pytest.mark.parametrize(("name", "content"), [("runs", TABLE), ("runs.dat", TABLE), ("a.csv", "[draft]\n" + TABLE)])
def test_a_table_is_read_under_other_names(write, name, content):
    assert tuple(gate(write(name, content)).configurations[0].runs) == (2, 1, 1, 0)


@pytest.mark.parametrize("indent", [None, 2])
def test_one_run_is_a_runs_file(write, indent):
    assert gate(write("run.json", json.dumps(ROWS[0], indent=indent))).configurations[0].runs.passed == 1


@pytest.mark.parametrize("sample", ["inspect/log.eval", "inspect/log.json", "promptfoo/output.json"])
def test_a_harness_is_known_under_any_name(write, sample):
    assert gate(write("results.txt", (SAMPLES / sample).read_bytes())).configurations[0].runs.passed == 10


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"resolved_ids": [], "error_ids": []}', "unknown format: JSON with resolved_ids, error_ids"),
        ("a.json", "[1, 2]", "unknown format"),
        ("a.json", '{"eval": {},\n "version"', "a.json:2: not valid JSON"),
        ("a.json", '{"eval": {}, "version": 9}', "version 9 of Inspect's log"),
        ("a.json", '{"evalId": "e", "results": {"version": 2}}', "version 2 of promptfoo's results"),
        ("a.json", '{"name": "n", "cases": [{"name": 1}]}', "not a version of pydantic-evals' report"),
        ("a.json", '[{"case": "a", "run": 1, "passed": true}, {"case": "a"}]', "in item 2, the run has no number"),
        ("a.json", LINES.encode("utf-16"), "not UTF-8"),
        ("a.jsonl", '{"case": "a",\n' + LINES, "a.jsonl:1: not valid JSON"),
        ("a.jsonl", '{"promptIdx": 0, "testCase": {}}\n' * 2, "promptfoo's JSONL holds no plan"),
        ("a.xlsx", zipped(**{"xl/workbook.xml": ""}), "this is a workbook; save its sheet of runs as CSV"),
        ("a.zip", zipped(notes=""), "not an Inspect log"),
        ("a.jsonl.gz", gzip.compress(LINES.encode()), "gzip"),
        ("a.eval", (SAMPLES / "inspect/log.eval").read_bytes()[:9000], "cut short"),
        ("a.csv", TABLE + "Total,3,,0.3\n", "a.csv:4: the row 'Total' looks like a total"),
        ("a.csv", "case,run,passed,cost,Currency\na,1,true,3,TWD\n", "a.csv:2: currency is 'TWD'; convert the costs"),
        ("a.csv", "configuration;Task ID;attempt\nx;a;1\n", "`outlay summarize --tasks CSV --attempts CSV`"),
        ("a.json", "[]", "there are no runs"),
        ("a.jsonl", LINES.replace("false", 'false, "passed": true'), "a.jsonl:2: passed is given twice"),
        ("a.jsonl", LINES.replace("false", 'false, "Passed": true'), "twice, as 'passed' and 'Passed'"),
        ("a.json", json.dumps(ROWS).replace("0.2", '0.2, "cost": 0'), "in item 2, cost is given twice"),
        ("a.json", json.dumps(ROWS).replace("0.2", '0.2, "COST": 0'), "in item 2, cost is given twice"),
        ("a.csv", "case,run,passed,Passed\na,1,false,true\n", "a.csv:1: duplicate column 'passed'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "binary",
)
def test_what_cannot_be_read_is_named(write, name, content, message):
    with pytest.raises(OutlayError) as refusal:
        gate(write(name, content))

    assert message in str(refusal.value)


def test_a_key_repeated_within_a_value_or_in_an_unread_column_is_no_fault(cli, write):
    cases = write("cases.yaml", "id: a\ngoal_state: {x: {mode: equals, value: 1}}")
    runs = write("runs.jsonl", '{"case": "a", "run": 1, "output": {"x": 2, "x": 1}, "note": 1, "note": 2}')

    assert cli.json("gate", runs, "--cases", cases, "--repeats", 1)["verdict"] == "released"


@pytest.mark.parametrize("nothing", [None, False, "", 0, [], {}])
def test_an_empty_error_is_no_error(write, nothing):
    path = write("runs.jsonl", json.dumps(ROWS[0] | {"error": nothing, "currency": "usd"}))

    assert gate(path).configurations[0].runs.passed == 1


def test_faults_are_reported_in_order_on_their_own_lines_however_long_the_file(write):
    lines = [json.dumps({"case": "a", "run": run, "passed": True}) for run in range(1, 1201)]
    lines[2] = lines[1100] = json.dumps({"case": "a", "run": 1, "passed": "perhaps", "cost": -1})
    lines[5] = "{"

    with pytest.raises(OutlayError) as refusal:
        gate(write("runs.jsonl", "\n".join(lines)))

    found = [(problem.line, problem.cause[:9]) for problem in refusal.value.problems]
    assert found == [(3, "passed is"), (6, "not valid"), (1101, "passed is")]


def test_an_assumed_price_is_noted(write):
    run = {"case": "a", "run": 1, "passed": True, "model": "groq/gpt-4o-mini", "input_tokens": 9, "output_tokens": 1}

    notes = gate(write("runs.jsonl", json.dumps(run))).round.notes

    assert "The price of groq/gpt-4o-mini rests on an assumption: groq lists no rate for it" in notes[-1]


def test_an_unknown_folder_is_refused_with_what_is_in_it(cli, write):
    folder = write("logs/first.eval", "").parent

    assert "not a round that Outlay knows; name one of the things in it (first.eval)" in cli.refusal("gate", folder)
    assert "one trial of a Harbor job" in cli.refusal("gate", next((SAMPLES / "harbor").glob("steady*")))


def test_a_later_harbor_schema_is_named(write):
    path = write("job/result.json", '{"schema_version": 2, "n_total_trials": 1}')

    with pytest.raises(OutlayError, match="version 2 of Harbor's results"):
        gate(path.parent)


@pytest.mark.parametrize(
    "content",
    [zipped(**{"header.json": "{}" * 5000}), (SAMPLES / "inspect/log.eval").read_bytes()],
    ids=["deflate", "zstandard"],
)
@pytest.mark.parametrize(("stated_size", "message"), [(600 << 20, "over the limit"), (10, "cannot unpack")])
def test_an_archive_is_held_to_its_stated_size_and_that_to_the_limit(write, content, stated_size, message):
    patched = bytearray(content)
    struct.pack_into("<I", patched, content.rindex(b"PK\x01\x02") + 24, stated_size)

    with pytest.raises(OutlayError, match=message):
        gate(write("log.eval", bytes(patched)))


@pytest.mark.parametrize("first_line", ["```json", "// from Monday"])
def test_a_stray_line_above_a_document_is_its_one_error(write, first_line):
    with pytest.raises(OutlayError) as refusal:
        gate(write("a.json", f"{first_line}\n{json.dumps(ROWS, indent=2)}"))

    assert [problem.line for problem in refusal.value.problems] == [1]
