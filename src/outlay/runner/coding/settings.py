"""Reads a coding agent's configuration and the suite's `workspace`, and pins what they name."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from msgspec import Struct, field, to_builtins

from outlay.core.errors import OutlayError, quoted
from outlay.core.plan import Case
from outlay.core.words import choose_from
from outlay.files.node import Node
from outlay.runner.coding.git import Repository, tree_of
from outlay.runner.coding.goal_files import GoalFiles
from outlay.runner.coding.programs import PROGRAMS

_CONFIGURATION_KEYS = ("agent", "model", "env", "args", "program", "allow", "spend")
_SHARED_KEYS = ("commit", "setup", "setup_depends_on", "edit", "protect", "hidden")
_WORKSPACE_KEYS = ("repository", "folder", *_SHARED_KEYS)
_TASK_KEYS = ("prompt", *_SHARED_KEYS, "already_passes", "must_pass")


class Task(Struct, frozen=True, omit_defaults=True):
    """Where one case starts, and which of the agent's changes reach its check."""

    start: str
    """The hash of a commit, or of a plain folder's tree."""
    edit: tuple[str, ...]
    protect: tuple[str, ...]
    already_passes: bool = False
    """Whether the check is meant to pass on the untouched copy, as for a refactoring."""
    submodules: dict[str, str] = field(default_factory=dict)
    """The commit of each submodule that is copied, by path."""
    setup: str | tuple[str, ...] | None = None
    """In place of the workspace's."""
    setup_depends_on: tuple[str, ...] = ()
    """The files that alone decide what the set-up makes. Without them it runs in every copy."""
    hidden: str = ""
    """In place of the workspace's."""
    hidden_tree: str = ""
    must_pass: str = ""
    """A file of the hidden folder. It lists the tests that decide the check, in place of its exit status."""


class Workspace(Struct, frozen=True, omit_defaults=True):
    """The code that the agents work on. Defaults are not stored, so that a new field changes no fingerprint."""

    source: str
    """As the suite gives it."""
    is_repository: bool
    setup: str | tuple[str, ...]
    hidden: str
    """A folder that is laid over the check's copy."""
    hidden_tree: str
    tasks: dict[str, Task]
    """By case."""
    withheld: tuple[str, ...] = ()
    """The files and folders that hold goal states, which the agent's copy leaves out."""


class Settings(Struct, frozen=True):
    """A coding agent's configuration, as the plan stores it."""

    agent: str
    model: str
    program: tuple[str, ...]
    args: tuple[str, ...]
    allow: tuple[str, ...]
    spend: str
    """`meter`, `logs`, or empty for the meter if it can be used."""
    workspace: Workspace


def read_settings(
    configuration: Node, workspace: Node | None, folder: Path, cases: Sequence[Case], cases_path: Path | None
) -> dict[str, Any]:
    """`Settings`, as JSON would hold them. `cases_path` is where the cases are, if not in the suite's own file."""
    given = _given(configuration, "a coding agent's configuration", _CONFIGURATION_KEYS, "agent", "model")
    agent, model = _choice(given["agent"], "agent", list(PROGRAMS)), given["model"].string("model")
    if agent == "opencode" and "/" not in model and "$" not in model:
        raise given["model"].error("OpenCode's model names no provider", f"write it as PROVIDER/{model}")
    if workspace is None:
        raise configuration.error("a coding agent needs a `workspace`", "see the suite of `outlay init coding`")
    settings = Settings(
        agent,
        model,
        program=_list(given, "program") or (agent,),
        args=given["args"].strings("args") if "args" in given else (),
        allow=_list(given, "allow"),
        spend=_choice(given["spend"], "spend", ["meter", "logs"]) if "spend" in given else "",
        workspace=_workspace(workspace, folder, cases, cases_path),
    )
    return dict(to_builtins(settings))


def prompt_of(case: Case) -> str:
    return _task_fields(case)["prompt"].string(f"the prompt of {quoted(case.id)}")


def locate(folder: Path, path: str) -> Path:
    return (folder / os.path.expanduser(path)).resolve()


def _workspace(node: Node, folder: Path, cases: Sequence[Case], cases_path: Path | None) -> Workspace:
    given = _given(node, "workspace", _WORKSPACE_KEYS)
    is_repository = "repository" in given
    if is_repository == ("folder" in given):
        raise node.error("workspace needs one of `repository` and `folder`", "name a git repository or a plain folder")
    source = given["repository" if is_repository else "folder"]
    files = _folder(source, folder)
    if is_repository:
        _check_repository(source, files)
    elif folder.resolve().is_relative_to(files):
        raise source.error("the workspace's folder holds the suite and its rounds", "move the code to a subfolder")
    trees = _pin_hidden([given, *map(_task_fields, cases)], folder, files)
    goal_files = GoalFiles(files, folder, cases, [node.file, cases_path, *(locate(folder, name) for name in trees)])
    starts: dict[str, _Start] = {}
    tasks = {}
    for case in cases:
        if not prompt_of(case).strip():
            raise OutlayError(f"the prompt of {quoted(case.id)} is empty", "write the task in `input`", node.file)
        own = _task_fields(case)
        both = given | own
        if case.check and "edit" not in both and "protect" not in both:
            remedy = "list what it may change as `edit: [src]`, or what it may not as `protect: [tests]`"
            raise node.error(f"the agent could rewrite the check of {quoted(case.id)}", remedy)
        revision = _text(both, "commit", "HEAD")
        if not is_repository and revision != "HEAD":
            raise node.error("a plain folder has no commits", "use `repository`, or remove `commit`")
        if revision not in starts:
            starts[revision] = (
                _pin_commit(both.get("commit", source), Repository(files), revision, goal_files)
                if is_repository
                else _pin_folder(source, files, goal_files)
            )
        tasks[case.id] = Task(
            start=starts[revision].hash,
            edit=_paths(both, "edit"),
            protect=_paths(given, "protect") + _paths(own, "protect"),
            already_passes="already_passes" in own and own["already_passes"].boolean("already_passes"),
            submodules=starts[revision].submodules,
            setup=_setup(own) if "setup" in own else None,
            setup_depends_on=_paths(own if "setup" in own else both, "setup_depends_on"),
            hidden=_text(own, "hidden"),
            hidden_tree=trees.get(_text(own, "hidden"), ""),
            must_pass=_must_pass(both, folder),
        )
    return Workspace(
        source=source.string("the workspace"),
        is_repository=is_repository,
        setup=_setup(given),
        hidden=_text(given, "hidden"),
        hidden_tree=trees.get(_text(given, "hidden"), ""),
        tasks=tasks,
        withheld=tuple(sorted({path for start in starts.values() for path in start.withheld})),
    )


def _task_fields(case: Case) -> dict[str, Node]:
    fields = case.input if isinstance(case.input, dict) else {"prompt": case.input}
    return _given(Node.of(fields), f"the input of {quoted(case.id)}", _TASK_KEYS, "prompt")


def _given(node: Node, what: str, known: Sequence[str], *required: str) -> dict[str, Node]:
    """The entries that have a value, as each of those `required` must."""
    return replace(node, value=node.given(what, known)).mapping(what, required=required)


def _text(given: dict[str, Node], key: str, default: str = "") -> str:
    return given[key].string(key) if key in given else default


def _choice(node: Node, what: str, known: list[str]) -> str:
    name = node.string(what).lower()
    if name not in known:
        raise node.error(f"unknown {what} {quoted(name)}", choose_from(name, known))
    return name


def _list(given: dict[str, Node], key: str) -> tuple[str, ...]:
    """A list of text, which may be written as its one item."""
    items = tuple(each.string(key) for each in given[key].one_or_more()) if key in given else ()
    if not all(map(str.strip, items)):
        raise given[key].error(f"`{key}` has an empty item", "remove it")
    return items


def _paths(given: dict[str, Node], key: str) -> tuple[str, ...]:
    paths = [PurePosixPath(path.replace("\\", "/")) for path in _list(given, key)]
    for path in paths:
        is_top_name = key == "protect" and len(path.parts) == 2  # as in `/docs`
        if (path.is_absolute() and not is_top_name) or ".." in path.parts:
            raise given[key].error(f"{quoted(str(path))} is outside the workspace", "start from its top folder")
    if key == "edit" and key in given and not paths:
        raise given[key].error("`edit` is empty, so no change would count", "list what the agent may change")
    return tuple(map(str, paths))


def _setup(given: dict[str, Node]) -> str | tuple[str, ...]:
    is_list = "setup" in given and isinstance(given["setup"].value, list)
    return given["setup"].strings("setup") if is_list else _text(given, "setup")


def _must_pass(given: dict[str, Node], folder: Path) -> str:
    if "must_pass" not in given:
        return ""
    name, hidden = _text(given, "must_pass"), _text(given, "hidden")
    [path] = _paths(given, "must_pass")
    file = locate(folder, hidden) / path
    if not (hidden and file.is_file() and file.read_bytes().strip()):
        raise given["must_pass"].error(f"`hidden` has no list of tests {quoted(name)}", "write one name a line there")
    return path


def _folder(node: Node, folder: Path) -> Path:
    path = locate(folder, node.string("a folder"))
    if not path.is_dir():
        raise node.error(f"there is no folder {quoted(node.plain())}", "give a local path, relative to the suite")
    return path


def _check_repository(node: Node, path: Path) -> None:
    try:
        below_top = Repository(path).line("rev-parse", "--show-prefix")
    except OutlayError as error:
        raise node.error(error.problems[0].cause, error.problems[0].remedy or "for plain files use `folder`") from None
    if below_top:
        raise node.error(f"{quoted(node.plain())} is inside a repository", "name its top folder, or use `folder`")


class _Start(NamedTuple):
    """A pinned commit or folder."""

    hash: str
    submodules: dict[str, str]
    withheld: set[str]


def _pin_commit(node: Node, git: Repository, revision: str, goal_files: GoalFiles) -> _Start:
    if not (commit := git.find_commit(revision)):
        raise node.error(f"the repository has no commit {quoted(revision)}", "commit or fetch it first")
    if git.is_partial() and b"\n?" in git("rev-list", "--objects", "--no-walk", "--missing=print", commit):
        remedy = "check that commit out once in full, or clone without --filter"
        raise node.error(f"this partial clone lacks some files of {quoted(revision)}", remedy)
    submodules, withheld = git.submodules_at(commit), goal_files.find(git, commit)
    for place, linked in submodules.items():
        withheld |= goal_files.find(git.of_submodule(place), linked, place)
    return _Start(commit, submodules, withheld)


def _pin_folder(node: Node, files: Path, goal_files: GoalFiles | None = None) -> _Start:
    with tempfile.TemporaryDirectory(prefix="outlay-") as scratch:
        git, tree = tree_of(files, Path(scratch))
        if not git.files(tree):
            raise node.error(f"the folder {quoted(node.plain())} is empty", "put its files there")
        return _Start(tree, {}, goal_files.find(git, tree) if goal_files else set())


def _pin_hidden(settings: Sequence[dict[str, Node]], folder: Path, workspace: Path) -> dict[str, str]:
    """The tree of each `hidden` folder that these settings name, by its name there."""
    trees = {}
    for node in (given["hidden"] for given in settings if "hidden" in given):
        name, files = node.string("hidden"), _folder(node, folder)
        if files == workspace:
            raise node.error("the hidden folder is the agent's own copy", "name a folder that holds only the checks")
        if name not in trees:
            trees[name] = _pin_folder(node, files).hash
    return trees
