import sys
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from outlay import OutlayError, format_report, summarize, tidy
from outlay.accounting.tidy import CellChange
from tests.accounting.samples import TASKS, as_csv, example, files, read, row


def tidied(rows, **options):
    files(rows)
    return read(tidy("attempts.csv", "out.csv", force=True, **options).output)


def refusal(rows, **options):
    with pytest.raises(OutlayError) as caught:
        tidied(rows, **options)
    assert not Path("out.csv").exists()
    return str(caught.value)


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for cells in rows:
            sheet.append(list(cells))
    book.save("book.xlsx")
    return "book.xlsx"


@pytest.mark.parametrize(
    ("column", "before", "after"),
    [
        ("accepted", "TRUE", "true"),
        ("accepted", " FALSCH", "false"),
        ("attempt", "01", "1"),
        ("attempt", "1.0", "1"),
        ("attempt", "+１", "1"),
        ("task_id", "\u00a0t1 ", "t1"),
        ("currency", "usd", "USD"),
        ("output_tokens", "12,345", "12345"),
        ("output_tokens", "1,000", "1000"),
        ("output_tokens", "1\u202f000", "1000"),
        ("billed_cost", "$1,234.50", "1234.50"),
        ("billed_cost", "0,060 USD", "0.060"),
        ("billed_cost", " ", ""),
        ("notes", "=1+1", "'=1+1"),
    ],
)
def test_a_value_with_one_meaning_is_mended_and_listed(column, before, after):
    files([row() | {column: before}])

    done = tidy("attempts.csv")

    assert done.changes == (CellChange(column, before, after, (2,)),)
    assert read("attempts.tidy.csv")[0][column] == after


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("accepted", "", "is blank"),
        ("accepted", "maybe", "is not a verdict"),
        ("attempt", "1.5", "is not a whole number"),
        ("output_tokens", "12.345", "is not a whole number"),
        ("output_tokens", "1.23457E+11", "has lost its last digits"),
        ("output_tokens", "12k", "is not a number"),
        ("output_tokens", "10²", "is not a number"),
        ("wall_seconds", "", "is blank"),
        ("wall_seconds", "1:30", "is not a number"),
        ("wall_seconds", "1,234", "could be 1234 or 1.234"),
        ("billed_cost", "€3", "is not in USD"),
        ("billed_cost", "n/a", "is not a number"),
        ("billed_cost", "-3", "is negative"),
    ],
)
def test_it_refuses_to_guess(column, value, cause):
    message = refusal([row() | {column: value}])

    assert message.startswith(f"attempts.csv:2: {column}")
    assert cause in message


def test_the_files_other_numbers_or_the_user_settle_the_decimal_mark():
    assert "could be" in refusal([row(cost="1", output_tokens="1.000")])
    assert "could be" in refusal([row(cost="0,5", wall_seconds="1.234")])
    assert "could be" in refusal([row(cost="0,5", human_fix_minutes="0.5", wall_seconds="1.234")])
    assert tidied([row(cost="0,5", wall_seconds="1,234")])[0]["wall_seconds"] == "1.234"
    assert tidied([row(cost="0,5", output_tokens="1.000")])[0]["output_tokens"] == "1000"
    assert tidied([row(cost="0,5", wall_seconds="1.234")], decimal="comma")[0]["wall_seconds"] == "1234"
    assert tidied([row(cost="1.234")])[0]["billed_cost"] == "1.234"


def test_a_spreadsheets_file_then_summarizes_as_the_clean_one(cli):
    clean = summarize(*files(example())).configurations
    rows = [each | {"accepted": each["accepted"].upper(), "notes": "中文", "Who": "me"} for each in example()]
    source = ("March\r\n" + as_csv(rows, ";").replace("0.", "0,").replace("task_id", "Task ID") + "\r\n").encode("big5")
    Path("sheet.csv").write_bytes(source)

    said = cli("tidy", "sheet.csv", "--encoding", "big5").stdout

    assert summarize("tasks.csv", "sheet.tidy.csv").configurations == clean
    assert {(each["notes"], each["Who"]) for each in read("sheet.tidy.csv")} == {("中文", "me")}
    assert Path("sheet.csv").read_bytes() == source
    for change in ("8 cells changed", "title 'March'", "'Task ID' to task_id", "separator ';'", "1 row, empty", "4, 6"):
        assert change in said


def test_past_the_limit_of_the_list_changes_are_still_made_and_counted(monkeypatch):
    monkeypatch.setattr(sys.modules[tidy.__module__], "MAX_LISTED_CHANGES", 2)
    files([row(cost=f"0,{number % 3}5") for number in range(603)])

    done = tidy("attempts.csv")

    assert [each["billed_cost"] for each in read(done.output)] == ["0.05", "0.15", "0.25"] * 201
    assert (done.changed_cells, [len(each.lines) for each in done.changes]) == (603, [201, 201])
    assert "201 more cells changed" in format_report(done) and "599 and 1 more" in " ".join(format_report(done).split())


def test_a_decimal_comma_far_down_the_file_casts_doubt_on_the_points_above_it():
    assert "could be" in refusal([row(cost="1.234"), *[row(cost="0.5")] * 600, row(cost="0,5")])


def test_ids_keep_their_zeros_and_case():
    files([], "Acceptance ID,Task ID\nV1.0, 007\n")

    tidy("tasks.csv")

    assert Path("tasks.tidy.csv").read_bytes() == b"task_id,acceptance_id\n007,V1.0\n"


def test_an_id_like_a_formula_is_written_as_text_and_still_matches():
    files([row(task_id="=t1", configuration="@me")], "task_id,acceptance_id\n=t1,a1\n")

    tidy("attempts.csv")

    assert read("attempts.tidy.csv")[0]["task_id"] == "'=t1"
    assert summarize("tasks.csv", "attempts.tidy.csv").to_json() == summarize("tasks.csv", "attempts.csv").to_json()


@given(notes=st.text("='-+@\t\r\n\",; a1", max_size=6))
def test_tidying_twice_changes_nothing_more(notes):
    first = tidied([row(notes=notes, accepted="TRUE")])

    again = tidy("out.csv", "again.csv", force=True)

    assert first[0]["notes"] in (notes, f"'{notes}")
    assert (again.changes, again.layout) == ((), ())
    assert Path("again.csv", force=True).read_bytes() == Path("out.csv").read_bytes()


def test_nothing_is_lost(cli, write):
    assert "column 16 has no name, but holds 'kept'" in refusal([row() | {"": "kept"}])
    files([row()])
    assert "replace its source" in cli.refusal("tidy", "attempts.csv", "-o", "./attempts.csv")
    earlier = write("attempts.tidy.csv", "edited since")
    assert "nothing was written" in cli.refusal("tidy", "attempts.csv")
    assert earlier.read_text() == "edited since"


def test_a_workbooks_typed_cells_are_spelled_plainly():
    cells = row(accepted=True, cost=0.1 + 0.2, wall_seconds=1.234, human_fix_minutes="0,5", output_tokens=123456789012)
    book = workbook(Notes=[["hello"]], March=[["Title"], [], cells.keys(), cells.values()])

    (found,) = read(tidy(book).output)

    assert (found["accepted"], found["billed_cost"], found["attempt"]) == ("true", "0.3", "1")
    assert (found["wall_seconds"], found["output_tokens"]) == ("1.234", "123456789012")


@pytest.mark.parametrize(("column", "value"), [("task_id", date(2026, 1, 2)), ("billed_cost", "#DIV/0!")])
def test_a_cell_that_the_sheet_spoiled_is_refused_by_its_row(cli, column, value):
    book = workbook(March=[row().keys(), row(notes="two\nlines").values(), (row() | {column: value}).values()])

    assert f"book.xlsx:3: {column}" in cli.refusal("tidy", book)


def test_the_user_chooses_between_sheets(cli):
    book = workbook(Tasks=[line.split(",") for line in TASKS.split()], Attempts=[row().keys(), row().values()])

    assert "--sheet: 'Tasks', 'Attempts'" in cli.refusal("tidy", book)
    assert cli.json("tidy", book, "--sheet", "Tasks")["kind"] == "tasks"
    assert Path("book.tidy.csv").read_text() == TASKS
    assert "`outlay tidy`" in cli.refusal("summarize", "--tasks", book, "--attempts", book)


def test_a_damaged_workbook_is_refused(cli, write):
    assert "cannot be read" in cli.refusal("tidy", write("book.xlsx", b"PK\x03\x04torn"))


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_loaded(cli):
    book = Workbook()
    book.active["A1"], book.active["CA1048576"] = "task_id", " "
    book.save("book.xlsx")

    assert "a sheet reaches to CA1048576" in cli.refusal("tidy", "book.xlsx")
