"""Keeps the files that a task's `setup` made in one copy, and gives them to the round's other copies."""

import asyncio
import os
import shutil
import tempfile
import weakref
from collections.abc import Hashable
from pathlib import Path

from outlay.runner.coding.git import Git

MAX_KEPT = 24
"""How many set-ups' files are on the disk at once."""


class SharedSetup:
    """One set-up with one version of the files that it depends on. What it keeps is deleted with this object."""

    def __init__(self) -> None:
        self.lock, self.has_run = asyncio.Lock(), False
        self._kept: str | None = None
        self._first_copy = b""

    def keep(self, copy: Path) -> None:
        """Keep the files that the set-up added to a copy, unless it did more to the copy than add files."""
        git, self.has_run = Git(copy), True
        if git.submodules() or git.paths("status", "--porcelain", "--untracked-files=no"):
            return
        folder = Path(tempfile.mkdtemp(prefix="outlay-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            for name in git.paths("ls-files", "--others", "--directory"):
                if Path(name).name == "__pycache__":  # of this commit's source, which another task must not see
                    continue
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                if name.endswith("/"):
                    shutil.copytree(copy / name, folder / name, symlinks=True)
                else:
                    shutil.copy2(copy / name, folder / name, follow_symlinks=False)
        except OSError:  # a socket, say
            return
        self._kept, self._first_copy = str(folder), os.fsencode(copy)

    def restore(self, copy: Path) -> bool:
        """Give a copy the kept files, and tell whether there were any to give.

        The first copy's path in them is changed to this one's, as a virtual environment needs. The two paths must be
        of one length, so that compiled files stay valid.
        """
        if self._kept:
            _copy_replacing(self._kept, str(copy), self._first_copy, os.fsencode(copy))
        return bool(self._kept)


_SHARED: "weakref.WeakKeyDictionary[object, dict[Hashable, SharedSetup]]" = weakref.WeakKeyDictionary()


def shared_setup(owner: object, key: Hashable) -> SharedSetup:
    """The set-up with this key. It lasts as long as `owner`, or until `MAX_KEPT` others have been used since."""
    known = _SHARED.setdefault(owner, {})
    known[key] = shared = known.pop(key, None) or SharedSetup()
    if len(known) > MAX_KEPT:
        del known[next(iter(known))]
    return shared


def _copy_replacing(source: str, target: str, old: bytes, new: bytes) -> None:
    os.makedirs(target, exist_ok=True)
    for entry in list(os.scandir(source)):
        path = os.path.join(target, entry.name)
        if entry.is_dir(follow_symlinks=False):
            _copy_replacing(entry.path, path, old, new)
        elif os.path.lexists(path):  # this commit has its own
            continue
        elif entry.is_symlink():
            os.symlink(os.fsencode(os.readlink(entry)).replace(old, new), path)
        else:
            with open(entry, "rb") as original, open(path, "wb") as file:
                file.write(original.read().replace(old, new))
            shutil.copystat(entry.path, path)
