"""Tells whether a file is a command's earlier report, which `-o` may then replace.

Only the content counts, so a report is known in any checkout. A report that people read is saved with a checksum, so
that any edit is noticed. JSON and CSV have no room for one, and are known by their keys and columns.
"""

import csv
import re
import zlib
from pathlib import Path

from outlay.files.output import read_ends

_SAME_REPORT_AS = {"run": "gate", "rescore": "gate"}
_CHECKSUM_LINE = rb"\n(?:<!-- )?Written by outlay (\w+), checksum ([0-9a-f]{8})(?: -->)?\n?"

_VELOCITY = r"\[ cycle_id spec_level work_metric wall_clock_seconds"
JSON_KEYS = {
    "gate": r"\{ verdict configurations? ",
    "trace": r"\{ runs( configuration case run attempt |$)",
    "compare": r"\{ verdict regressed ",
    "budget": r"\{ runs cost ",
    "summarize": r"\{ configurations( configuration currency status |$)",
    "usage": r"\{ by since ",
    "why": r"\{ cost .* basis requests causes",
    "limits": r"\{ windows ",
    "sync": r"\{ ledger files ",
    "merge": r"\{ files sources requests_read ",
    "reconcile": r"\{ totals billed ",
    "doctor": r"\{ ledger prices ",
    "prices": r"\{ model at currency |\{ path .*added ",
    "record": r"\{ file row |\{ set_aside ",
    "capture": r"\{ cycle_id spec |\{ skipped$|\{ set_aside ",
    "changes": r"\{ project default_branch ",
    "forecast": r"\{ status (spec_level|forecasts|specs|reason)\b",
    "history": rf"\[$|(?!{_VELOCITY})\[(?=.* (cycle_id|spec)\b).* work_metric",  # a record's keys are in any order
    "velocity": rf"\[$|{_VELOCITY}",
    "recount": r"\{ recounted ",
}
"""For each command, a pattern for its JSON's opening bracket and first keys, at any depth, with spaces between."""
_CSV_HEADERS = {
    "usage": r"(\w+,)+requests,input,cache_read,cache_write,output,list_cost_usd,known_list_cost_usd,unpriced,"
    r"incomplete(,known_billed_usd)?",
    "why": "cause,tokens,known_list_cost_usd",
    "reconcile": "day,vendor,model,billed_usd,list_cost_usd,known_list_cost_usd,difference_usd",
    "changes": "branch,state,reason,pull_request,commit,.*,known_list_cost_usd",
    "history": "cycle_id,spec,spec_level,captured_at,.*,list_cost,prompts,estimated_attention_minutes",
    "velocity": "cycle_id,spec_level,work_metric,wall_clock_seconds",
}


def with_checksum(report: bytes, command: str, format: str) -> bytes:
    """The report as a file holds it. The added line is a comment, except in plain text."""
    line = f"Written by outlay {command}, checksum {_checksum(report)}"
    at = report.rindex(b"</") if format in ("html", "junit") else len(report)
    return report[:at] + (f"\n{line}\n" if format == "text" else f"\n<!-- {line} -->\n").encode() + report[at:]


def _checksum(report: bytes) -> str:
    """git may change the line ends, and that is no edit."""
    return format(zlib.crc32(report.replace(b"\r", b"")), "08x")


def is_report_of(command: str, path: Path) -> bool:
    """Whether `path` holds what `outlay COMMAND` writes, in any of its formats."""
    command = _SAME_REPORT_AS.get(command, command)
    start, end = read_ends(path)
    if re.search(_CHECKSUM_LINE, end.encode()):
        return _unedited_report_of(path) == command
    if start.startswith('{"resourceSpans":'):
        return command == "trace" and '"stringValue":"outlay"' in start[:200] and "\n" not in end
    if start.startswith(("{", "[")):
        keys = " ".join([start[0], *re.findall(r'(?<!\\)"(\w+)":', start)])
        is_one_value = not re.search(r"\n[]}][\s\S]", end) and end.endswith(("}", "]"))
        return is_one_value and (keys != "[" or start.strip() == "[]") and bool(re.match(JSON_KEYS[command], keys))
    if command in _CSV_HEADERS and re.fullmatch(_CSV_HEADERS[command], start.partition("\n")[0]):
        return _has_only_data_rows(path)
    from outlay.reports.first_release import is_first_release_report

    return is_first_release_report(command, start, end)


def _unedited_report_of(path: Path) -> str | None:
    """The command that the file's last checksum line names, if the rest of the file still has that checksum."""
    content = path.read_bytes().replace(b"\r", b"")
    *_, line = re.finditer(_CHECKSUM_LINE, content)
    command, checksum = map(bytes.decode, line.groups())
    is_unedited = checksum == _checksum(content[: line.start()] + content[line.end() :])
    return _SAME_REPORT_AS.get(command, command) if is_unedited else None


def _has_only_data_rows(path: Path) -> bool:
    """Whether each row under the header is as wide as it and holds a number, and the last is not one of totals."""
    from outlay.files.cells import is_total_label

    with open(path, encoding="utf-8", errors="replace", newline="") as file:
        rows = filter(None, csv.reader(file))
        header = row = next(rows)
        try:
            for row in rows:
                if len(row) != len(header) or not any(cell.lstrip("-")[:1].isdigit() for cell in row[1:]):
                    return False
        except csv.Error:
            return False
    return bool(row[0]) and not is_total_label(row[0])
