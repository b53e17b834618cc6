"""The suite's files, packed to travel to a cluster's workers."""

import io
import os
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from outlay.core.errors import OutlayError
from outlay.journal.index import relative
from outlay.runner.agent import Configuration
from outlay.runner.agent_files import is_case
from outlay.runner.coding.copies import store_commits
from outlay.runner.coding.settings import Workspace
from outlay.runner.env_files import ENV_FILE
from outlay.runner.fingerprint import PreparedRound
from outlay.runner.suite import Suite

MAX_BYTES = 512 << 20

_REPOSITORY = ".outlay/repository"
_KEY_FILES = (".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", "*.pem", "*.key", "credentials*.json")
_KEY_FOLDERS = {".ssh", ".aws", ".gnupg"}


class Bundle(NamedTuple):
    archive: bytes
    folder: str
    """Where the suite's folder is in it, since the suite may list files above that."""


def pack(new: PreparedRound) -> Bundle:
    """Files that usually hold keys stay behind unless `files` names them, and so do the goal states."""
    suite = new.suite
    cases = relative(suite.cases_path, suite.folder) if suite.cases_path else None
    names = [
        name
        for name in new.files.found
        if (suite.folder / name).is_file()
        and (name in (suite.files or ()) or not (_holds_keys(name) or is_case(name, cases) or name == suite.path.name))
    ]
    paths = sorted({os.path.normpath(path) for path in (*map(suite.folder.joinpath, names), *_workspaces(suite))})
    top = os.path.commonpath([suite.folder, *paths])
    folder, members = suite.folder.relative_to(top), {os.path.relpath(path, top): path for path in map(Path, paths)}
    with tempfile.TemporaryDirectory(prefix="outlay-", ignore_cleanup_errors=True) as scratch:
        if workspace := _repository(suite):
            store_commits(msgspec.convert(workspace, Workspace), suite.folder, Path(scratch))
            for path in Path(scratch).rglob("*"):
                members[str(folder / _REPOSITORY / path.relative_to(scratch))] = path
        if sum(map(os.path.getsize, members.values())) > MAX_BYTES:
            cause = f"the files to send to the cluster are over the limit of {MAX_BYTES >> 20} MiB"
            raise OutlayError(cause, "list fewer under `files`, and put large ones on the workers", suite.path)
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", strict_timestamps=False) as archive:
            for name, path in members.items():
                archive.write(path, name)
    return Bundle(content.getvalue(), folder.as_posix())


def portable(suite: Suite) -> dict[str, Configuration]:
    """The configurations as a worker needs them: a git repository is the bundle's copy of its pinned commits."""
    workspace = _repository(suite)
    moved = {"workspace": workspace | {"source": _REPOSITORY}} if workspace else {}
    # An agent whose `.env` stays behind does not load it, and has the worker's own keys.
    has_env_file = any(map(ENV_FILE.search, suite.files or ()))
    return {
        name: replace(
            each,
            coding=each.coding and each.coding | moved,
            upstream_settings=each.upstream_settings if has_env_file else {},
        )
        for name, each in suite.configurations.items()
    }


def unpack(bundle: Bundle, top: Path) -> Path:
    """Returns the suite's folder."""
    with zipfile.ZipFile(io.BytesIO(bundle.archive)) as archive:
        for member in archive.infolist():
            os.chmod(archive.extract(member, top), member.external_attr >> 16 & 0o777 | 0o600)
    (top / bundle.folder).mkdir(parents=True, exist_ok=True)
    return top / bundle.folder


def _repository(suite: Suite) -> dict[str, Any] | None:
    """The coding agents' workspace, if it is a git repository. A suite has one workspace."""
    workspaces = (each.coding["workspace"] for each in suite.configurations.values() if each.coding)
    return next((workspace for workspace in workspaces if workspace["is_repository"]), None)


def _workspaces(suite: Suite) -> Iterator[Path]:
    """The plain folders that coding agents start from or are checked with. They are pinned, so they go whole."""
    for workspace in (each.coding["workspace"] for each in suite.configurations.values() if each.coding):
        hidden = {part.get("hidden") for part in (workspace, *workspace["tasks"].values())}
        for name in filter(None, (*hidden, "" if workspace["is_repository"] else workspace["source"])):
            root = suite.folder / name
            files = filter(Path.is_file, root.rglob("*"))
            yield from (path for path in files if ".git" not in path.relative_to(root).parts)


def _holds_keys(name: str) -> bool:
    return any(map(Path(name).match, _KEY_FILES)) or not _KEY_FOLDERS.isdisjoint(Path(name).parts)
