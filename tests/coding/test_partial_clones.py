"""Outlay never makes a partial clone fetch what it lacks."""

import pytest

import outlay
from outlay.runner.fingerprint import prepare_round
from outlay.runner.suite import load_suite
from tests.coding.suites import commit, git, suite


def partial_clone(repo, *options):
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(repo.parent, "clone", "--quiet", "--filter=blob:none", *options, repo.as_uri(), "partial")
    return repo.parent / "partial"


def packs(clone):
    return sorted(clone.glob(".git/objects/pack/*"))


def test_a_fingerprint_fetches_nothing(repo, write):
    text = "configurations: {a: {command: cat}}\ncases: [{id: a, input: a, check: 'true'}]"
    commit(repo, {"suite.yaml": text, "src/.gitignore": "*.o\n"})
    clone = partial_clone(repo, "--sparse")
    write("partial/src/new.py", "a = 1\n")  # git needs the folder's .gitignore to say whether this is ignored
    before = packs(clone)

    files = prepare_round(load_suite(clone / "suite.yaml")).plan.files

    assert (packs(clone), "src/new.py" in files) == (before, True)


def test_a_workspace_is_a_commit_that_the_clone_has_whole(repo, attempt):
    commit(repo, {"data.json": "1"})
    commit(repo, {"data.json": "2"})
    before = packs(clone := partial_clone(repo))

    assert attempt(suite(workspace={"repository": "partial"})).checked.passed
    with pytest.raises(outlay.OutlayError, match="partial clone lacks some files"):
        attempt(suite(workspace={"repository": "partial", "commit": "HEAD~"}))
    assert packs(clone) == before
