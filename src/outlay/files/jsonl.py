"""JSON that a user's program wrote: a line a record, or one value in a cell."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.files.text import StrPath

MAX_LINE_BYTES = 64 << 20

Pairs = list[tuple[str, Any]]
MakeObject = Callable[[Pairs], dict[str, Any]] | None


def parse_json(
    text: str | bytes,
    file: StrPath,
    line: int | None,
    parse_float: Callable[[str], Any] = float,
    *,
    objects: MakeObject = None,
) -> Any:
    """`line` is where `text` stands in its file, or None if it is the whole file."""
    try:
        if isinstance(text, bytes):
            text = text.decode(json.detect_encoding(text))
        return _decoder(parse_float, objects).decode(text)
    except KeyError as error:
        raise OutlayError(f"the key {quoted(error.args[0])} appears twice", "keep one", file, line) from None
    except json.JSONDecodeError as error:
        cause, line = f"{error.msg.lower()} at column {error.colno}", line or error.lineno
    except UnicodeDecodeError:
        raise OutlayError("the file is not UTF-8", "save it as UTF-8", file, line) from None
    except (RecursionError, ValueError):
        cause = "it nests too deeply or holds an overlong number"
    raise OutlayError(f"not valid JSON: {cause}", "mend it, or write it again with a JSON library", file, line)


def is_meant_as_json(cell: str) -> bool:
    """Whether a table's cell is an object or an array, perhaps a broken one. `[URGENT] cannot log in` is text."""
    return bool(re.match(r'(?s)\s*(\{|\[\s*["{\[]|\[.*\]\s*\Z)', cell))


@cache
def _decoder(parse_float: Callable[[str], Any], objects: MakeObject) -> json.JSONDecoder:
    """Making one takes as long as parsing a line does."""
    return json.JSONDecoder(parse_float=parse_float, object_pairs_hook=objects)


def unrepeated(pairs: Pairs) -> dict[str, Any]:
    """For text that a person typed, where a repeated key is an error. JSON would silently keep the last."""
    entries = {}
    for key, value in pairs:
        if key in entries:
            raise KeyError(key)
        entries[key] = value
    return entries


def read_jsonl(
    path: StrPath, problems: Problems, parse_float: Callable[[str], Any] = float, *, objects: MakeObject = None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number. Blank lines are passed over, and bad ones go to `problems`."""
    with open(path, "rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise OutlayError(
                    f"the line is over the limit of {MAX_LINE_BYTES >> 20} MiB", "shorten it", path, number
                )
            if line.isspace():
                continue
            try:
                record = parse_json(line, path, number, parse_float, objects=objects)
            except OutlayError as error:
                problems.add(*error.problems)
                continue
            if isinstance(record, dict):
                yield number, record
            else:
                problems.add(Problem("the line is not a JSON object", "write one {...} a line", path, number))
