"""Proposes how to set a project up and run its tests, from the files that it had at a commit."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import PurePosixPath
from typing import Any

from outlay.core.errors import OutlayError
from outlay.runner.coding.from_git import paths
from outlay.runner.coding.git import Repository
from outlay.runner.coding.passed_tests import naming_each_test

WHOLE_COMMIT = (".",)
_TEST_GROUPS = ("tests", "test", "testing", "dev")
_REQUIREMENTS = r"(requirements|(tests?|dev)[-_]requirements|requirements[-_/](tests?|dev)|tests?/requirements)\.txt"
_NAMES_A_VENV = r"(?<![\w/])(\./)?\.venv\b|\buv sync"
"""Without this, the user's own commands have no use for a virtual environment in the copy."""
_MANIFESTS = {
    "python": ("pyproject.toml", "setup.py", "requirements.txt"),
    "node": ("package.json",),
    "go": ("go.mod",),
    "rust": ("Cargo.toml",),
}
_NODE_RUNNERS = {
    "vitest": "node_modules/.bin/vitest run --reporter=verbose --coverage.enabled=false",
    "jest": "node_modules/.bin/jest --verbose --ci --coverage=false --runTestsByPath",
    "mocha": "node_modules/.bin/mocha",
    "ava": "node_modules/.bin/ava --tap",
    "tap": "node_modules/.bin/tap --reporter=tap",
    "tape": "node_modules/.bin/tape",
}
_NODE_INSTALLERS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "YARN_NODE_LINKER=node-modules yarn install --frozen-lockfile",  # Yarn 2+ would make no .bin
    "package-lock.json": "npm ci --no-audit --no-fund",
    "npm-shrinkwrap.json": "npm ci --no-audit --no-fund",
}


@dataclass(frozen=True, slots=True)
class Commands:
    test: str
    """A shell line. `{tests}` stands for the test files, `{packages}` for their folders, `{targets}` for Cargo's."""
    setup: str = ""
    setup_depends_on: tuple[str, ...] = ()
    folder: str = ""
    """The folder that `test` changes to, from which its test files are named. Empty for the top one."""

    def check(self, tests: Sequence[str]) -> str:
        """The test command for these files."""
        files = [PurePosixPath(path).relative_to(self.folder) for path in tests]
        targets = sorted({file.parent.name if file.stem == "main" else file.stem for file in files})
        words = {
            "tests": [f"./{path}" if path.startswith("-") else path for path in map(str, files)],
            "packages": sorted({f"./{file.parent}".removesuffix("/.") for file in files}),
            "targets": [f"--test={name}" for name in targets],
        }
        return re.sub(r"\{(tests|packages|targets)\}", lambda mark: shlex.join(words[mark[1]]), self.test)

    @property
    def allow(self) -> str:
        """The beginning of the test command, which lets an agent run the project's tests."""
        return re.split(r" --| -(?!m )| \{", re.split(r"; |&& ", self.test)[-1] + " {")[0].strip()


@dataclass(frozen=True, slots=True)
class _Project:
    """The files of a project's folder at one commit."""

    files: set[str]
    read: Callable[[str], str]

    def parse(self, name: str, parser: Callable[[str], Any]) -> dict[str, Any]:
        try:
            content = parser(self.read(name)) if name in self.files else {}
        except ValueError:
            return {}
        return content if isinstance(content, dict) else {}


def propose(git: Repository, commit: str, tests: Sequence[str], test: str | None, setup: str | None) -> Commands:
    """The commands for these test files, which are of one language. `test` and `setup` are the user's, and win."""
    language, files = paths.language_of(tests[0]), set(git.files(commit))
    folder = _project_folder(files, tests, _MANIFESTS.get(language, ()))
    prefix = f"{folder}/" if folder else ""
    inside = {path.removeprefix(prefix) for path in files if path.startswith(prefix)}
    project = _Project(inside, lambda path: git.read(commit, prefix + path))
    given = [command for command in (test, setup) if command is not None]
    if language == "python" and given and not re.search(_NAMES_A_VENV, " ".join(given)):
        commands = Commands(naming_each_test("python3 -m pytest {tests}"))
    else:
        commands = _PROPOSERS[language](project) if language in _PROPOSERS else Commands("")
    if folder:
        commands = _moved_to(folder, commands)
    if test is not None:
        commands = replace(commands, test=naming_each_test(test), folder="")
    if setup is not None:
        commands = replace(commands, setup=setup, setup_depends_on=())
    if not commands.test:
        raise OutlayError("no test command is known for this project", "give one, as in --test 'make test T={tests}'")
    if language == "python" and (setup is not None or " -e " not in commands.setup):  # the copy may not be installed
        has_src = any(fnmatch(path, "src/*.py") for path in inside) and "src/__init__.py" not in inside
        code = re.sub(r'[\\"$`]', r"\\\g<0>", str(PurePosixPath("/", folder, "src" if has_src else ""))).rstrip("/")
        first = f'export PYTHONPATH="$PWD{code}${{PYTHONPATH:+:$PYTHONPATH}}"; '
        commands = replace(commands, test=first + commands.test)
    return commands


def _project_folder(files: set[str], tests: Sequence[str], manifests: Sequence[str]) -> str:
    """The outermost folder that holds all the tests and a manifest, since a workspace is set up from its top."""
    for folder in reversed(PurePosixPath(posixpath.commonpath(tests), "*").parents):
        if any(str(folder / name) in files and not paths.belongs_to_tests(str(folder / name)) for name in manifests):
            return "/".join(folder.parts)
    return ""


def _moved_to(folder: str, commands: Commands) -> Commands:
    """A project's commands, to be started from the repository's top folder."""
    enter = f"cd {shlex.quote(f'./{folder}')} && "
    depends_on = tuple(name if name == "." else f"{folder}/{name}" for name in commands.setup_depends_on)
    return Commands(
        commands.test and enter + commands.test, commands.setup and enter + commands.setup, depends_on, folder
    )


def _python(project: _Project) -> Commands:
    test = naming_each_test(".venv/bin/python -m pytest {tests}")
    settings = project.parse("pyproject.toml", tomllib.loads)
    wanted, poetry = ["pytest"], settings.get("tool", {}).get("poetry", {})
    if poetry.get("package-mode") is False:  # which cannot be installed
        wanted += settings.get("project", {}).get("dependencies", [])
        wanted += [name for name in poetry.get("dependencies", {}) if name != "python"]
    elif {"project", "build-system"} & settings.keys() or "setup.py" in project.files:
        extras = settings.get("project", {}).get("optional-dependencies", {})
        older = project.read("setup.py") + project.read("setup.cfg")
        named = [name for name in _TEST_GROUPS if name in extras or re.search(rf"""\b{name}["']? *[:=]""", older)]
        wanted += ["-e", f".[{named[0]}]" if named else "."]
    groups = settings.get("dependency-groups", {})
    wanted += next((list(_group(groups, name)) for name in _TEST_GROUPS if name in groups), [])
    wanted += [each for name in _TEST_GROUPS for each in poetry.get("group", {}).get(name, {}).get("dependencies", {})]
    wanted += poetry.get("dev-dependencies", {})
    requirements = sorted(path for path in project.files if re.fullmatch(_REQUIREMENTS, path))
    wanted += [f"--requirement={path}" for path in requirements]
    install = shlex.join([".venv/bin/python", "-m", "pip", "install", "--quiet", *dict.fromkeys(wanted)])
    setup = f"python3 -m venv .venv && echo '*' > .venv/.gitignore && {install}"
    # These install no more than a link to the source. The README is copied into the package's metadata.
    backend = settings.get("build-system", {}).get("build-backend", "")
    only_links = backend.startswith(("flit_core", "hatchling", "poetry", "uv_build")) or "-e" not in wanted
    has_hooks = re.search(r"\.hooks\b|poetry\.build\]|(?m:^build *=)", project.read("pyproject.toml"))
    manifests = ("pyproject.toml", "README*", *(["**/*requirements*"] if requirements else []))
    return Commands(test, setup, manifests if only_links and not has_hooks else WHOLE_COMMIT)


def _group(groups: dict[str, Any], name: str) -> Iterator[str]:
    """The requirements of a dependency group, with those of the groups that it includes."""
    others = {key: items for key, items in groups.items() if key != name}
    for item in groups.get(name, ()):
        yield from [item] if isinstance(item, str) else _group(others, item.get("include-group", ""))


def _node(project: _Project) -> Commands:
    package = project.parse("package.json", json.loads)
    scripts = package.get("scripts") or {}
    needs = package.get("dependencies", {}) | package.get("devDependencies", {})
    script = " ".join(scripts[name] for name in sorted(scripts) if name.startswith("test"))
    named = re.findall(rf"\b({'|'.join(_NODE_RUNNERS)}|node(?= [^&|;]*--test\b))\b(?![-=])", script)
    runner = next(iter([*named, *(name for name in _NODE_RUNNERS if name in needs)]), "node")
    test = _NODE_RUNNERS.get(runner, "node --test --test-reporter=tap")
    if runner == "mocha":
        test += "".join(f" {each}" for each in dict.fromkeys(re.findall(r"(?:--require|-r|--ui|-u) [\w./@-]+", script)))
    if not needs:
        return Commands(f"{test} {{tests}}")
    locks = [name for name in _NODE_INSTALLERS if name in project.files]
    setup = _NODE_INSTALLERS[locks[0]] if locks else "npm install --no-audit --no-fund --no-package-lock"
    builds = {"preinstall", "install", "postinstall", "prepare", "prepublish"} & scripts.keys()
    is_local = any(str(version).startswith(("file:", "link:", "workspace:", ".")) for version in needs.values())
    has_parts = "workspaces" in package or {"binding.gyp", "pnpm-workspace.yaml"} & project.files
    depends_on = WHOLE_COMMIT if builds or is_local or has_parts else ("package.json", ".npmrc", *locks[:1])
    return Commands(f"{test} {{tests}}", setup, depends_on)


def _go(project: _Project) -> Commands:
    if "go.mod" not in project.files:
        return Commands("")
    return Commands("go test -v -count=1 {packages}", "go mod download", ("go.mod", "go.sum"))


def _rust(project: _Project) -> Commands:
    if "Cargo.toml" not in project.files:
        return Commands("")
    workspace = " --workspace" if "workspace" in project.parse("Cargo.toml", tomllib.loads) else ""
    # A shared target folder could hand one copy's build to another.
    test = f"cargo test --target-dir=target --no-fail-fast{workspace} {{targets}}"
    return Commands(test, "cargo fetch", ("**/Cargo.toml", "Cargo.lock"))


_PROPOSERS = {"python": _python, "node": _node, "go": _go, "rust": _rust}
