"""Tells a repository's tests from its source, by their paths."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

LANGUAGES = {
    ".py": "python",
    **dict.fromkeys((".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts"), "node"),
    ".go": "go",
    ".rs": "rust",
}
"""Those for which commands are proposed, by suffix."""
_OTHER_CODE = r"\.(c|cc|cpp|h|hpp|cs|java|kt|scala|swift|rb|php|ex|exs|erl|hs|lua|sh|dart|zig|pyx|vue|svelte)$"
_TEST_FOLDER = r"(^|/)(tests?|specs?|__tests__|__mocks__|__snapshots__|testdata)/|^testing/"
_TEST_NAME = r"(^|/)(test_[^/]*|tests?|[^/]*[._-](test|spec)|[^/]*[a-z]Tests?)\.\w+$"
_TEST_SUPPORT = r"(^|/)conftest\.py$|[.-]test-d\.ts$"
_NOT_RUN = r"(^|/)(fixtures?[^/]*|helpers?|support|utils?|testdata|__mocks__|__snapshots__)(/|\.\w+$)|[.-]d\.ts$"
_NOT_PRODUCT = r"^(docs?|examples?|benchmarks?|benches|\.[^/]+)/|^(setup|noxfile)\.py$|^\.|^[^/]*\.config\.\w+$"
_GENERATED = r"(^|/)(vendor|node_modules|dist|generated)/|\.min\.js$|_pb2\.py$|\.pb\.go$|[._]gen(erated)?\.\w+$"


def language_of(path: str) -> str:
    return LANGUAGES.get(PurePosixPath(path).suffix, "")


def in_main_language(files: Sequence[str]) -> list[str]:
    """Those of the files that are in the language that most of them are in."""
    [(language, _)] = Counter(map(language_of, files)).most_common(1)
    return [path for path in files if language_of(path) == language]


def is_code(path: str) -> bool:
    return bool(language_of(path) or re.search(_OTHER_CODE, path))


def belongs_to_tests(path: str) -> bool:
    """Whether a file is a test, or is there for the tests, as a fixture is."""
    return bool(re.search(f"{_TEST_FOLDER}|{_TEST_SUPPORT}", path) or (is_code(path) and re.search(_TEST_NAME, path)))


def is_test(path: str) -> bool:
    """Whether a file is one to hand to the test runner."""
    if not (is_code(path) and belongs_to_tests(path)) or is_generated(path):
        return False
    match language_of(path):
        case "rust":
            return bool(re.search(r"(^|/)tests/([^/]+|[^/]+/main)\.rs$", path))
        case "go":
            return path.endswith("_test.go") and "testdata/" not in path
        case "python":
            return bool(re.search(_TEST_NAME, path))
    return not re.search(_TEST_SUPPORT, path) and bool(re.search(_TEST_NAME, path) or not re.search(_NOT_RUN, path))


def is_product(path: str) -> bool:
    """Whether a file is no part of the tests, the documentation or the tools."""
    return not belongs_to_tests(path) and not re.search(_NOT_PRODUCT, path)


def is_source(path: str) -> bool:
    return is_code(path) and is_product(path)


def is_data(path: str) -> bool:
    """Whether a file is one that the source may read, such as a table of messages."""
    is_prose = path.endswith((".md", ".rst")) or is_changelog(path)
    return "/" in path and is_product(path) and not (is_code(path) or is_prose or is_generated(path))


def is_generated(path: str) -> bool:
    return bool(re.search(_GENERATED, path))


def is_changelog(path: str) -> bool:
    return not is_code(path) and bool(re.search(r"(?i)(^|/)\.?(change(s|log|set)|history|news)[^/]*(/[^/]+)?$", path))
