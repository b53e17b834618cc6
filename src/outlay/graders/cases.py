"""Reads cases from a YAML, JSON, JSONL or CSV file, a folder of those, or a list."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.core.money import plain_or_none
from outlay.core.plan import Case, Expectation, Limits
from outlay.core.words import choose_from
from outlay.files.jsonl import MAX_LINE_BYTES, is_meant_as_json, parse_json, read_jsonl, unrepeated
from outlay.files.node import Node
from outlay.files.text import StrPath, read_text
from outlay.graders.registry import GRADERS
from outlay.graders.tools import parse_tools, tools_to_json
from outlay.graders.values import parse_tolerance

KEYS = ("id", "input", "goal_state", "check", "category", "source", "note", "tags", "known_failure", "tools", "limits")
_LINES, _TABLES = (".jsonl", ".ndjson"), (".csv", ".tsv", ".txt")
_NO_REASON = ("false", "no", "n", "0", "none", "null", "nan", "na", "n/a", "#n/a", "-", "\u2013", "\u2014")
_IN_A_FOLDER = (".yaml", ".yml", ".json", *_LINES, ".csv", ".tsv")


def load_cases(path: StrPath, encoding: str | None = None) -> tuple[Case, ...]:
    """The cases at `path`, in order. `encoding` is for CSV files."""
    problems = Problems()
    return parse_cases(_nodes(Path(path), encoding, problems), path, problems)


def parse_cases(nodes: Iterable[Node], file: StrPath | None, problems: Problems | None = None) -> tuple[Case, ...]:
    problems = problems or Problems()
    cases: dict[str, Case] = {}
    for node in nodes:
        try:
            case = _case(node)
            if cases.setdefault(case.id, case) is not case:
                raise node.error(f"a second case has the id {quoted(case.id)}", "give each case its own")
        except OutlayError as error:
            problems.add(*(problem if problem.line else _naming_case(problem, node) for problem in error.problems))
    problems.check()
    if not cases:
        raise OutlayError("there are no cases", "write at least one, with an id, an input and a goal_state", file)
    return tuple(cases.values())


def _naming_case(problem: Problem, node: Node) -> Problem:
    """For a JSON file, whose values have no line numbers."""
    name = node.value.get("id") if isinstance(node.value, dict) else None
    return problem._replace(cause=f"in the case {quoted(name.plain())}, {problem.cause}") if name else problem


def case_to_json(case: Case) -> dict[str, Any]:
    """The case as a user would write it, which `case_from_json` reads back."""
    by_field = defaultdict(list)
    for expected in case.goal_state:
        key = GRADERS[expected.mode].key
        options = {"note": expected.note, "ignore_case": expected.ignore_case, "tolerance": expected.tolerance}
        written = {"mode": expected.mode, **({key: expected.argument} if key else {})}
        by_field[expected.field].append(written | {name: option for name, option in options.items() if option})
    goal_state = {field: modes if len(modes) > 1 else modes[0] for field, modes in by_field.items()}
    check = list(case.check) if isinstance(case.check, tuple) else case.check
    record = {"id": case.id, "input": case.input, "goal_state": goal_state, "check": check, "category": case.category}
    optional = {  # left out unless set, so that a case without them keeps its digests
        "tags": list(case.tags),
        "known_failure": case.known_failure,
        "tools": case.tools and tools_to_json(case.tools),
        "limits": case.limits and _limits_to_json(case.limits),
    }
    return record | {key: part for key, part in optional.items() if part}


def parse_limits(node: Node) -> Limits | None:
    given = node.given("limits", ("cost", "calls", "seconds"))
    if not given:
        return None
    return Limits(
        given["cost"].dollars("the limit on cost") if "cost" in given else None,
        given["calls"].integer("the limit on calls") if "calls" in given else None,
        given["seconds"].seconds("the limit on seconds") if "seconds" in given else None,
    )


def parse_tags(node: Node, what: str) -> tuple[str, ...]:
    """A list, or one text with commas, semicolons or line breaks between the tags, as a CSV cell holds them."""
    texts = (each.string(f"each of {what}") for each in node.one_or_more())
    tags = (tag.strip() for text in texts for tag in re.split("[,;\n\uff0c\u3001]", text))
    return tuple(dict.fromkeys(filter(None, tags)))


def _limits_to_json(limits: Limits) -> dict[str, Any]:
    parts = {"cost": plain_or_none(limits.cost_usd), "calls": limits.calls, "seconds": limits.seconds}
    return {key: part for key, part in parts.items() if part is not None}


def map_expectations(case: dict[str, Any], change: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    """The goal state of a case as JSON holds it, with `change` applied to each mode of each field."""
    fields = case["goal_state"].items()
    return {field: list(map(change, modes)) if isinstance(modes, list) else change(modes) for field, modes in fields}


def case_from_json(record: dict[str, Any]) -> Case:
    return _case(Node.of(record))


def _nodes(path: Path, encoding: str | None, problems: Problems) -> Iterator[Node]:
    suffix = path.suffix.lower()
    if path.is_dir():
        yield from _folder_nodes(path, encoding, problems)
    elif suffix in _LINES:
        yield from (Node.of(record, path, line) for line, record in read_jsonl(path, problems, objects=unrepeated))
    elif suffix in _TABLES:
        yield from _table_nodes(path, encoding, problems)
    elif suffix == ".json":
        content = parse_json(read_text(path, MAX_LINE_BYTES), path, None, objects=unrepeated)
        yield from Node.of(content, path).one_or_more()
    else:
        from outlay.files.yaml import load_documents

        documents = load_documents(path)
        if not documents:
            raise OutlayError("the file is empty", "write a case in it, or delete it", path)
        for document in documents:
            yield from document.one_or_more()


def _folder_nodes(folder: Path, encoding: str | None, problems: Problems) -> Iterator[Node]:
    """Links are followed, and what cannot be opened is an error, so that no planned case is passed over."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.suffix.lower() == ".txt" and Path(path.stem).suffix.lower() in _IN_A_FOLDER:  # as Notepad saves it
            problems.add(Problem("this case file's name ends in .txt", f"rename it to {path.stem}, or move it", path))
        elif path.suffix.lower() in _IN_A_FOLDER or path.is_dir():
            of_this_path = Problems()
            try:
                yield from _nodes(path, encoding, of_this_path)
                of_this_path.check()
            except OutlayError as error:
                problems.add(*error.problems)


def _table_nodes(path: Path, encoding: str | None, problems: Problems) -> Iterator[Node]:
    from outlay.files.table import open_table

    with open_table(path, KEYS[:1], KEYS[1:], encoding=encoding) as table:
        for line, cells in table.rows(problems):
            try:
                yield Node.of({key: _cell(key, text, path, line) for key, text in cells.items()}, path, line)
            except OutlayError as error:
                problems.add(*error.problems)


def _cell(column: str, text: str, path: Path, line: int) -> Any:
    """A goal state, tools and limits are JSON, and so are an input and tags in brackets. All else is text."""
    if not text.strip():
        return None
    is_json = column in ("goal_state", "tools", "limits") or (column in ("input", "tags") and is_meant_as_json(text))
    try:
        return parse_json(text, path, line, objects=unrepeated) if is_json else text
    except OutlayError as error:
        raise OutlayError(f"{column}: {error.problems[0].cause}", error.problems[0].remedy, path, line) from None


def _case(node: Node) -> Case:
    given = {key: part for key, part in node.mapping("a case", KEYS, ["id"]).items() if part.value is not None}
    name = given["id"].string("a case's id").strip() if "id" in given else ""
    if not name:
        raise node.error("a case's id is empty", "give it one")
    fields = given["goal_state"].mapping("goal_state") if "goal_state" in given else {}
    return Case(
        name,
        given["input"].plain() if "input" in given else None,
        tuple(_expectation(field, mode) for field, part in fields.items() for mode in part.one_or_more() or [part]),
        _command(given["check"]) if "check" in given else None,
        given["category"].string("category").strip() if "category" in given else "",
        parse_tags(given["tags"], "tags") if "tags" in given else (),
        _reason(given["known_failure"]) if "known_failure" in given else "",
        parse_tools(given["tools"]) if "tools" in given else None,
        parse_limits(given["limits"]) if "limits" in given else None,
    )


def _reason(node: Node) -> str:
    """Why a case is a known failure. A cell that says there is none must not be taken for its reason."""
    reason = node.string("known_failure").strip()
    if reason.lower() in _NO_REASON:
        return ""
    if reason.lower() in ("", "true", "yes", "y", "1", "x") or not isinstance(node.value, str):
        raise node.error("known_failure gives no reason", "say why it fails, as in `known_failure: needs the new tool`")
    return reason


def _command(node: Node) -> str | tuple[str, ...]:
    command = node.strings("check") if isinstance(node.value, list) else node.string("check").strip()
    if not command:
        raise node.error("check is empty, so it would accept anything", "give a command, or remove it")
    return command


def _expectation(field: str, node: Node) -> Expectation:
    what = f"the field {quoted(field)}"
    name = node.mapping(what, required=["mode"])["mode"].string("mode")
    if name not in GRADERS:
        raise node.error(f"unknown mode {quoted(name)} in {what}", choose_from(name, GRADERS))
    mode = GRADERS[name]
    needed = [mode.key] if mode.key else []
    parts = node.mapping(what, ["mode", "note", *needed, *mode.options], needed)
    argument = mode.parse(parts[mode.key], f"`{mode.key}` of {quoted(field)}") if mode.key else None
    given = node.given(what)
    return Expectation(
        field,
        name,
        argument,
        given["note"].string("note") if "note" in given else "",
        "ignore_case" in given and given["ignore_case"].boolean("ignore_case"),
        (parse_tolerance(given["tolerance"], "tolerance") or None) if "tolerance" in given else None,
    )
