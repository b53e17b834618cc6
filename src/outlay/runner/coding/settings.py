"""Reads a coding agent's configuration and the suite's `workspace`, and pins what they name."""

import os
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec import Struct, to_builtins

from outlay.core.errors import OutlayError, quoted
from outlay.core.plan import Case
from outlay.core.words import choose_from
from outlay.files.node import Node
from outlay.runner.coding.git import Git, tree_of
from outlay.runner.coding.programs import PROGRAMS

_CONFIGURATION_KEYS = ("agent", "model", "env", "args", "program", "allow", "spend")
_WORKSPACE_KEYS = ("repository", "commit", "folder", "setup", "edit", "protect", "hidden")
_TASK_KEYS = ("prompt", "commit", "edit", "protect")


class Task(Struct, frozen=True):
    """Where one case starts, and which of the agent's changes reach its check."""

    start: str
    """The hash of a commit, or of a plain folder's tree."""
    edit: tuple[str, ...]
    protect: tuple[str, ...]


class Workspace(Struct, frozen=True):
    source: str
    """As the suite gives it."""
    is_repository: bool
    setup: str | tuple[str, ...]
    hidden: str
    """A folder that is laid over the check's copy."""
    hidden_tree: str
    tasks: dict[str, Task]
    """By case."""


class Settings(Struct, frozen=True):
    agent: str
    model: str
    program: tuple[str, ...]
    args: tuple[str, ...]
    allow: tuple[str, ...]
    spend: str
    """`meter`, `logs`, or empty for the meter if it can be used."""
    workspace: Workspace


def read_settings(configuration: Node, workspace: Node | None, folder: Path, cases: Sequence[Case]) -> dict[str, Any]:
    """`Settings`, as JSON would hold them."""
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
        workspace=_workspace(workspace, folder, cases),
    )
    return dict(to_builtins(settings))


def prompt_of(case: Case) -> str:
    return _task_fields(case)["prompt"].string(f"the prompt of {quoted(case.id)}")


def locate(folder: Path, path: str) -> Path:
    return (folder / os.path.expanduser(path)).resolve()


def _workspace(node: Node, folder: Path, cases: Sequence[Case]) -> Workspace:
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
    starts = {} if is_repository else {"HEAD": _tree(source, files)}
    tasks = {}
    for case in cases:
        if not prompt_of(case).strip():
            raise OutlayError(f"the prompt of {quoted(case.id)} is empty", "write the task in `input`", node.file)
        own = given | _task_fields(case)
        revision = own["commit"].string("commit") if "commit" in own else "HEAD"
        if revision not in starts:
            if not is_repository:
                raise node.error("a plain folder has no commits", "use `repository`, or remove `commit`")
            starts[revision] = _commit(own.get("commit", source), files, revision)
        if case.check and "edit" not in own and "protect" not in own:
            remedy = "list what it may change as `edit: [src]`, or what it may not as `protect: [tests]`"
            raise node.error(f"the agent could rewrite the check of {quoted(case.id)}", remedy)
        protect = _paths(given, "protect") + _paths(_task_fields(case), "protect")
        tasks[case.id] = Task(starts[revision], _paths(own, "edit"), protect)
    setup, hidden = given.get("setup", Node("")), given.get("hidden")
    hidden_tree = ""
    if hidden:
        checks = _folder(hidden, folder)
        hidden_tree = _tree(hidden, checks)
        inside = checks.is_relative_to(files)
        if inside and (not is_repository or _is_committed(files, checks, hidden_tree, starts.values())):
            remedy = "move it out of the workspace, or list it under `protect` if the agent may read it"
            raise hidden.error("the hidden folder is in the agent's own copy", remedy)
    return Workspace(
        source.string("the workspace"),
        is_repository,
        setup.strings("setup") if isinstance(setup.value, list) else setup.string("setup"),
        hidden.string("hidden") if hidden else "",
        hidden_tree,
        tasks,
    )


def _task_fields(case: Case) -> dict[str, Node]:
    fields = case.input if isinstance(case.input, dict) else {"prompt": case.input}
    return _given(Node.of(fields), f"the input of {quoted(case.id)}", _TASK_KEYS, "prompt")


def _given(node: Node, what: str, known: Sequence[str], *required: str) -> dict[str, Node]:
    """The entries that have a value."""
    entries = {key: part for key, part in node.mapping(what, known).items() if part.value is not None}
    return replace(node, value=entries).mapping(what, known, required)


def _choice(node: Node, what: str, known: list[str]) -> str:
    name = node.string(what).lower()
    if name not in known:
        raise node.error(f"unknown {what} {quoted(name)}", choose_from(name, known))
    return name


def _list(given: dict[str, Node], key: str) -> tuple[str, ...]:
    """A list of text, which may be written as its one item."""
    if key not in given:
        return ()
    node = given[key]
    items = node.strings(key) if isinstance(node.value, list) else (node.string(key),)
    if not all(map(str.strip, items)):
        raise node.error(f"`{key}` has an empty item", "remove it")
    return items


def _paths(given: dict[str, Node], key: str) -> tuple[str, ...]:
    paths = [PurePosixPath(path.replace("\\", "/")) for path in _list(given, key)]
    for path in paths:
        if path.is_absolute() or ".." in path.parts:
            raise given[key].error(f"{quoted(str(path))} is outside the workspace", "start from its top folder")
    if key == "edit" and key in given and not paths:
        raise given[key].error("`edit` is empty, so no change would count", "list what the agent may change")
    return tuple(map(str, paths))


def _folder(node: Node, folder: Path) -> Path:
    path = locate(folder, node.string("a folder"))
    if not path.is_dir():
        raise node.error(f"there is no folder {quoted(node.plain())}", "give a local path, relative to the suite")
    return path


def _check_repository(node: Node, path: Path) -> None:
    try:
        below_top = Git(path).line("rev-parse", "--show-prefix", as_user=True)
    except OutlayError as error:
        raise node.error(error.problems[0].cause, error.problems[0].remedy or "for plain files use `folder`") from None
    if below_top:
        raise node.error(f"{quoted(node.plain())} is inside a repository", "name its top folder, or use `folder`")


def _is_committed(repository: Path, files: Path, tree: str, commits: Collection[str]) -> bool:
    """Whether a commit has this folder just as it is. An older version of it gives nothing away."""
    place = "/".join(files.relative_to(repository).parts)
    asked = os.fsencode("".join(f"{commit}:{place}\n" for commit in commits))
    return tree.encode() in Git(repository)("cat-file", "--batch-check", stdin=asked, as_user=True).split()


def _commit(node: Node, repository: Path, revision: str) -> str:
    try:
        return Git(repository).line("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", as_user=True)
    except OutlayError:
        raise node.error(f"the repository has no commit {quoted(revision)}", "commit or fetch it first") from None


def _tree(node: Node, files: Path) -> str:
    with tempfile.TemporaryDirectory(prefix="outlay-") as scratch:
        git, tree = tree_of(files, Path(scratch))
        if not git("ls-files"):
            raise node.error(f"the folder {quoted(node.plain())} is empty", "put its files there")
        return tree
