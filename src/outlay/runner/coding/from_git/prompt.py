"""Writes a task's prompt from a change's own words, less its solution, plus the new names that its tests use."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

from outlay.runner.coding.from_git import paths
from outlay.runner.coding.from_git.history import MAX_SOURCE_LINES, Candidate, changed_lines
from outlay.runner.coding.git import Repository

MIN_WORDS = 8
"""A prompt with fewer different words of the change's own is flagged as thin."""
MAX_LINES_A_WORD = 10
"""So is one whose change added more lines of code than this for each such word."""
MAX_TEST_NAMES = 20
MAX_EXAMPLES = 2
"""Of one new message."""
MAX_CHANGELOG_LINES = 15
"""More than this is a release's notes, not one change's."""

_NOISE = (
    r"(?i)^(Merge (pull request|branch|remote-tracking|\S+ into) |Merged in |See merge request |\(cherry picked from "
    r"|[\w-]+-(by|id|on|to): |((close[sd]?|fix(e[sd])?|resolve[sd]?|refs?|see|and|\S*[#/]\d+)\b[ ,:.]*)+$)"
)
_CHORE = (
    r"(?i)^[*\- ]*(\[pre-commit\.ci\] |for more information, see https://pre-commit|(fixup|squash)! "
    r"|(apply|address|commit)\w* (\w+ )?(suggestions?|review|feedback)( from .*| comments| feedback)?\.?$"
    r"|(fix|run|appease)\w* (the |a )?(typos?|lint\w*|format\w*|mypy|ci|tests?)\.?$"
    r"|(add|update)\w* (the |a )?(tests?|test cases?|changelog)\.?$|(wip|refactor|clean ?up|typo|lint|format)\.?$)"
)
"""A branch's commit that says nothing of the change, and would hide that its message is thin."""
_LINK = r" ?\([#!]\d+\)| ?https?://\S+/(pull|commit|merge_requests)/\S+|(?:^\s*|(?<=\.))( ?#\d+,?)+$"
_SPHINX_REFERENCE = r"[{:](?:pr|issue)[}:]`(\d+)`"
_PATCH = r"(?ms)^ *(```|~~~) *(diff|patch)\b.*?(^ *\1|\Z)|^(diff --git |--- a/|@@ -\d).*?(\n\n|\Z)"
_COMMENT = r"\s*(#|//|/?\*)"
_KEYWORD = r"\b(?:def|class|function\*?|fn|func(?: \([^)]*\))?|struct|enum|trait|interface|type)"
_DEFINITION = rf"(?m)^ *\t*(?:(?:export|default|async|pub\S*|public|abstract) )*{_KEYWORD} +([A-Za-z_]\w*)"
_BINDING = "|".join(
    (
        r"(?<![\w-])([A-Za-z_]\w*)(?= *(?:\??:|=(?!=)))",  # a variable, a parameter or a key
        r"^\s*(?:\w+ +)*([A-Za-z_]\w*) *(?:\(.*\{|,)$",  # a method with no keyword, or an item of a list
        r"^\t+([A-Z]\w*) +[\w\[*]",  # a field in Go
        r"""["']([\w-]+)["']""",  # a name in a string, such as a flag
    )
)
_TEST_TITLE = (
    r"""(?m)^\s*(?:(?:async )?def |func )([Tt]est\w+)|test\]\s*(?:async )?fn (\w+)"""
    r"""|^\s*(?:it|test)\(\s*(?:'(.+?)'|"(.+?)"|`(.+?)`)\s*,"""
)
"""The name of a test in Python or Go, in Rust, or in JavaScript."""
_STRING = r"""(["'`])((?:\\.|(?!\1).)*)\1"""
_PLACEHOLDER = r"\$?\{[^}]*\}|%\(?\w*\)?[a-z]|\\."


class Prompt(NamedTuple):
    text: str
    is_thin: bool


def write_prompt(git: Repository, candidate: Candidate) -> Prompt:
    def added(files: list[str]) -> dict[str, list[str]]:
        found = changed_lines(git, candidate, files)
        return {path: [line[1:] for line in lines if line[0] == "+"] for path, lines in found.items()}

    def added_code(files: list[str]) -> dict[str, list[str]]:
        return {path: _code(lines, git.read(candidate.commit.hash, path)) for path, lines in added(files).items()}

    source = added_code(candidate.sources)
    tests = "\n".join(chain(*added_code(list(filter(paths.is_code, candidate.hidden))).values()))
    notes = [
        "\n".join(line.strip() for line in lines)
        for lines in added(list(filter(paths.is_changelog, candidate.changed))).values()
        if len(lines) <= MAX_CHANGELOG_LINES
    ]
    solution = list(chain(*source.values()))
    words = _own_words([*candidate.messages, *notes], solution)
    parts = [words or "Make the change that these names call for."]
    data = added(list(filter(paths.is_data, candidate.changed)))
    source |= {path: lines for path, lines in data.items() if 0 < len(lines) <= MAX_SOURCE_LINES}
    before = {path: git.read(candidate.parent, path) for path in source}
    if names := list(_new_names(source, before, tests)):
        parts.append("\n".join(["The tests use these new names:", *names]))
    if texts := dict.fromkeys(_new_texts(source, before, tests)):
        parts.append("\n".join(["The tests expect this wording:", *(f"- {text}" for text in texts)]))
    if titles := _test_titles(tests):
        more = [f"- and {len(titles) - MAX_TEST_NAMES:,} more"] if len(titles) > MAX_TEST_NAMES else []
        parts.append("\n".join(["The new tests are named:", *(f"- {each}" for each in titles[:MAX_TEST_NAMES]), *more]))
    text = "".join(each for each in "\n\n".join(parts).expandtabs(4) if each.isprintable() or each == "\n")
    is_thin = len(_different_words(words)) < max(MIN_WORDS, len(solution) / MAX_LINES_A_WORD)
    return Prompt(text.strip(), is_thin)


def _different_words(text: str) -> set[str]:
    """In Chinese and Japanese, each character counts as one."""
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+", text.lower()))


def _test_titles(tests: str) -> list[str]:
    """The names of the tests, which often say what a commit's message leaves out. `test_2` says nothing."""
    titles = dict.fromkeys("".join(groups) for groups in re.findall(_TEST_TITLE, tests))
    return [title for title in titles if _different_words(title) - {"test"}]


def _code(lines: list[str], file: str) -> list[str]:
    """Those of a file's lines that are neither comments nor in docstrings."""
    strings = re.finditer(r'(?ms)(^ *)?"""(.*?)"""', file)
    prose = {line.strip() for found in strings if found[1] is not None for line in found[2].split("\n")}
    return [line for line in lines if not re.match(_COMMENT, line) and line.strip().strip('"') not in prose]


def _own_words(messages: Sequence[str], solution: Sequence[str]) -> str:
    """The messages' paragraphs, each once, without trailers, links to the change, or lines of the solution's code."""
    code = {line.strip() for line in solution if len(line.strip()) >= 10 and re.search(r"[=({\[]|^\s*return ", line)}
    paragraphs: dict[str, str] = {}
    for message in messages:
        lines = []
        for line in re.sub(_PATCH, "", message.replace("\r", "")).split("\n"):
            kept = re.sub(_LINK, "", re.sub(_SPHINX_REFERENCE, r"#\1", line)).rstrip()
            for each in sorted((each for each in code if each in kept), key=len, reverse=True):
                kept = kept.replace(each, "…")
            is_noise = re.match(_NOISE, kept) or re.match(_CHORE, kept)
            if not line.strip() or (re.search(r"\w|```", kept) and not is_noise):
                lines.append(kept)
        for paragraph in re.split(r"\n{2,}", re.sub(r"```\w*\s*```", "", "\n".join(lines))):
            paragraphs.setdefault(re.sub(r"\W", "", paragraph.lower()), paragraph.strip("\n"))
    return "\n\n".join(paragraph for key, paragraph in paragraphs.items() if key)


def _new_names(source: dict[str, list[str]], before: dict[str, str], tests: str) -> Iterator[str]:
    """A line for each source file with the names that the change gave it and the tests use.

    A function or class is new if its file did not define it. Any other name is new if the file did not have it.
    """
    used = {*re.findall(r"\w+", tests), *re.findall(r"[\w-]+", tests)}
    for path, lines in source.items():
        code, had = "\n".join(lines), set(re.findall(r"\w+", before[path]) + re.findall(r"[\w-]+", before[path]))
        defined = set(re.findall(_DEFINITION, code)) - set(re.findall(_DEFINITION, before[path]))
        bound = {"".join(groups) for groups in re.findall(_BINDING, code, re.MULTILINE)} - had
        # A local variable may share its name with one of the tests', so the tests must use it as another's name.
        bound = {
            name for name in bound & used if re.search(_as_anothers_name(name), tests) and re.search(r"[A-Za-z]", name)
        }
        names = ", ".join(f"`{name}`" for name in sorted((defined & used) | bound))
        file = PurePosixPath(path)
        is_new = (
            not before[path] and (file.parent.name if file.stem in ("__init__", "index", "mod") else file.stem) in used
        )
        if names or is_new:
            yield f"- {path}{'' if before[path] else ', a new file'}{': ' if names else ''}{names}"


def _as_anothers_name(name: str) -> str:
    """A pattern for an attribute, a keyword, a key, a call, a string or an import of this name."""
    name = re.escape(name)
    return rf"""(?m)(\.|::){name}\b|(?<![\w-]){name}(=|:|\(|["'])|(import|use|require)\b.*\b{name}\b|^\s*{name},$"""


def _new_texts(source: dict[str, list[str]], before: dict[str, str], tests: str) -> Iterator[str]:
    """The phrases that both the change's new strings and the tests' hold.

    Where a string only arranges its old phrases anew, as `got {n}: {names}`, it is the tests' whole string.
    """
    earlier = "\n".join(before.values())
    expected = [text for _, text in re.findall(_STRING, tests)]
    theirs = [phrase for text in expected for phrase in _phrases(text)]
    for _, template in re.findall(_STRING, "\n".join(chain(*source.values()))):
        if template in earlier:
            continue
        ours = _phrases(template)
        shared = [each for each in ours if each in tests] or [each for each in theirs if each in template]
        if new := [each for each in shared if each not in earlier]:
            yield from new
        elif ours:
            yield from [text for text in expected if all(each in text for each in ours)][:MAX_EXAMPLES]


def _phrases(text: str) -> list[str]:
    """The parts of a string between its placeholders, if they have two words or more."""
    return [part.strip() for part in re.split(_PLACEHOLDER, text) if re.search(r"\w\w\W* \W*\w\w", part)]
