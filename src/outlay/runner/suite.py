"""Reads a suite file."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import SplitResult, urlsplit

from outlay.core.errors import OutlayError, quoted
from outlay.core.plan import Case, Limits, Plan, Policy, ToolRules
from outlay.core.policy import check_policy
from outlay.core.words import choose_from, some
from outlay.files.node import Node
from outlay.files.text import StrPath
from outlay.files.yaml import load_yaml
from outlay.graders.cases import load_cases, parse_cases, parse_limits, parse_tags
from outlay.graders.registry import can_be_graded
from outlay.graders.tools import parse_tools
from outlay.journal.index import Index
from outlay.runner.agent import Configuration
from outlay.vendors.registry import VENDORS, vendor_of

KEYS = (
    *("cases", "repeats", "max_attempts", "timeout", "concurrency", "recall_floor", "max_blocks"),
    *("configurations", "env", "uses_model", "files", "judge", "workspace", "cpus"),
    *("policy", "limits", "tools", "max_cost", "trace", "model_hosts", "proxy"),
)
KINDS = ("command", "python", "agent", "http")
TRACES = ("calls", "full")
DEFAULT_REPEATS, DEFAULT_TIMEOUT_SECONDS, DEFAULT_CONCURRENCY = 5, 120, 4
MAX_CONCURRENCY = 1000

_CONFIGURATION_KEYS = (*KINDS, "env", "model", "uses_model", "interpreter", "provider", "headers")
_JUDGE_KEYS = ("model", "api", "env", "provider")
_VARIABLE = r"\$\$(?=\{)|\$\{(\w+)(?::-([^}]*))?\}"
_FUNCTION = r".+:[^\W\d][\w.]*"

T = TypeVar("T")
Default = TypeVar("Default")


@dataclass(frozen=True, slots=True)
class Judge:
    """The model that grades `judge` fields."""

    model: str
    api: str
    env: Mapping[str, str] = field(repr=False)
    provider: str = ""


@dataclass(frozen=True, slots=True)
class Suite:
    """A suite file, with its variables filled in and its cases read."""

    path: Path
    """Absolute."""
    plan: Plan
    configurations: Mapping[str, Configuration]
    judge: Judge | None
    timeout_seconds: float
    concurrency: int
    cpus: float | None
    """What one run reserves on a cluster."""
    files: tuple[str, ...] | None
    """The agent's own paths or patterns, if the suite lists them."""
    cases_path: Path | None
    borrowed: frozenset[str] = field(repr=False)
    """The `env` values that came from the caller's environment."""
    max_cost_usd: Decimal | None
    trace: str
    index: Index = field(repr=False, compare=False)
    """The earlier rounds of the suites in its folder."""
    whole: Plan | None = None
    """The suite's own plan, where `plan` is a part of it."""

    @property
    def envs(self) -> list[Mapping[str, str]]:
        return [each.env for each in self.configurations.values()] + ([self.judge.env] if self.judge else [])

    @property
    def grading_functions(self) -> set[str]:
        return {each.argument for case in self.plan.cases for each in case.goal_state if each.mode == "python"}

    @property
    def folder(self) -> Path:
        return self.path.parent


def load_suite(path: StrPath, *, cases: StrPath | None = None, repeats: int | None = None) -> Suite:
    """The suite in a file, or in a folder's `suite.yaml`. `cases` and `repeats` stand in for its own."""
    file = Path(path, "suite.yaml") if os.path.isdir(path) else Path(path)
    given = load_yaml(file).given("a suite", KEYS)
    for key in ("cases", "configurations"):
        if key not in given:
            raise OutlayError(f"the suite has no `{key}`", "add it; `outlay init agent` writes an example", file)
    if "repeats" in given and "max_attempts" in given:
        remedy = "keep `repeats` to gate a release, or `max_attempts` to retry until accepted"
        raise given["max_attempts"].error("the suite has both `repeats` and `max_attempts`", remedy)

    cases_path = Path(cases) if cases is not None else _cases_path(given["cases"], file)
    found = load_cases(cases_path, "utf-8") if cases_path else parse_cases(given["cases"].items("cases"), file)
    found = _with_suite_rules(found, given)
    check_cases(found, "judge" in given, cases_path or file)
    folder = file.parent.resolve()
    reader = _Reader(folder, given, found, cases_path)
    entries = given["configurations"].mapping("configurations")
    if not entries:
        raise given["configurations"].error("there are no configurations", "name at least one agent")
    configurations = {name: reader.configuration(name, node) for name, node in entries.items()}

    max_attempts = _read(given, "max_attempts", _count, None)
    if max_attempts and "policy" in given:
        cause = "a suite with `max_attempts` has no verdict for a policy to decide"
        raise given["policy"].error(cause, "use `repeats`")
    own = _read(given, "repeats", _count, 1 if max_attempts else DEFAULT_REPEATS)
    plan = Plan(
        found,
        tuple(configurations),
        own if repeats is None else repeats,
        max_attempts,
        recall_floor=_read(given, "recall_floor", Node.share, None),
        max_blocks=_read(given, "max_blocks", Node.integer, None),
        policy=_policy(given["policy"], found, own) if "policy" in given else None,
    )
    plan.check_size(str(file))
    return Suite(
        folder / file.name,
        plan,
        configurations,
        judge=reader.judge(given["judge"]) if "judge" in given else None,
        timeout_seconds=_read(given, "timeout", Node.seconds, DEFAULT_TIMEOUT_SECONDS),
        concurrency=_read(given, "concurrency", _concurrency, DEFAULT_CONCURRENCY),
        cpus=_read(given, "cpus", Node.number, None),
        files=_read(given, "files", _paths, None),
        cases_path=cases_path.absolute() if cases_path else None,
        borrowed=frozenset(reader.borrowed),
        max_cost_usd=_read(given, "max_cost", Node.dollars, None),
        trace=reader.trace,
        index=Index(folder),
    )


def _read(given: Mapping[str, Node], key: str, read: Callable[[Node, str], T], default: Default) -> T | Default:
    """The value of a key that may be left out. `read` is given the key, to name in its errors."""
    return read(given[key], key) if key in given else default


def check_cases(cases: tuple[Case, ...], has_judge: bool, file: Path) -> None:
    """Refuse, before anything is spent, cases that could never be judged."""
    if ungraded := [case.id for case in cases if not can_be_graded(case)]:
        remedy = "give each case a `goal_state`, a `check` or `tools`"
        raise OutlayError(f"nothing grades {some(ungraded)}", remedy, file)
    for case in cases:
        if "\0" in case.id:
            raise OutlayError(f"the id {quoted(case.id)} holds a null character", "remove it", file)
        for expected in case.goal_state:
            if expected.mode == "judge" and not has_judge:
                raise OutlayError(f"{case.id} needs a judge", "add `judge: {model: NAME}` to the suite", file)
            if expected.mode == "python" and not re.fullmatch(_FUNCTION, expected.argument):
                raise OutlayError(f"{case.id} names {quoted(expected.argument)}", "write module:function", file)


class _Reader:
    """Reads the parts that inherit from the top of the suite, or borrow from the caller's environment."""

    def __init__(self, folder: Path, suite: dict[str, Node], cases: tuple[Case, ...], cases_path: Path | None) -> None:
        self.folder, self.suite, self.cases, self.cases_path = folder, suite, cases, cases_path
        self.borrowed: set[str] = set()
        self.model_hosts = tuple(map(_host, suite["model_hosts"].one_or_more())) if "model_hosts" in suite else ()
        self.trace = _read(suite, "trace", partial(_choice, TRACES), "calls")

    def configuration(self, name: str, node: Node) -> Configuration:
        what = f"the configuration {quoted(name)}"
        if "\0" in name:
            raise node.error(f"the name of {what} holds a null character", "remove it")
        given = node.given(what, None if "agent" in node.mapping(what) else _CONFIGURATION_KEYS)
        if sum(kind in given for kind in KINDS) != 1:
            cause = f"{what} must have one of `command`, `python`, `agent` and `http`"
            raise node.error(cause, "say how to run the agent")
        if "headers" in given and "http" not in given:
            raise given["headers"].error(f"{what} has `headers` and no `http`", "remove them, or set them in `env`")
        coding = None
        if "agent" in given:
            from outlay.runner.coding.settings import read_settings

            own = replace(node, value={key: part for key, part in node.mapping(what).items() if key != "provider"})
            coding = read_settings(own, self.suite.get("workspace"), self.folder, self.cases, self.cases_path)
        return Configuration(
            name,
            command=_read(given, "command", _command, None),
            python=_read(given, "python", _function, ""),
            coding=coding,
            interpreter=_read(given, "interpreter", Node.string, ""),
            model=_read(given, "model", self._expand, ""),
            env=self._env(given),
            uses_model=_read(self.suite | given, "uses_model", Node.boolean, True),
            http=_read(given, "http", self._url, ""),
            headers=_read(given, "headers", self._headers, dict[str, str]()),
            provider=self._provider(given),
            model_hosts=self.model_hosts,
            proxy=_read(self.suite, "proxy", Node.boolean, True),
            keeps_text=self.trace == "full",
        )

    def judge(self, node: Node) -> Judge:
        given = node.given("the judge", _JUDGE_KEYS) if isinstance(node.value, dict) else {"model": node}
        if "model" not in given:
            raise node.error("the judge has no `model`", "add it")
        model = self._expand(given["model"], "model")
        api = _read(given, "api", partial(_choice, VENDORS), vendor_of(model).name)
        return Judge(model, api, self._env(given), self._provider(given))

    def _provider(self, given: dict[str, Node]) -> str:
        return _read(given, "provider", self._expand, "").strip().lower()

    def _url(self, node: Node, key: str) -> str:
        url = self._expand(node, key).strip()
        parts = _split_url(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[\0- ]", url):
            raise node.error(f"{key} is not a URL", "write it whole, such as http://127.0.0.1:8000/answer")
        return url

    def _headers(self, node: Node, key: str) -> dict[str, str]:
        headers = {}
        for name, part in node.mapping(key).items():
            headers[name] = self._expand(part, f"the header {name}").strip()
            if not (re.fullmatch(r"[A-Za-z0-9_.-]+", name) and re.fullmatch(r"[ -~]*", headers[name])):
                remedy = "write Name: value, in ASCII on one line"
                raise part.error(f"{quoted(name)} cannot be sent as a header", remedy)
        return headers

    def _env(self, given: dict[str, Node]) -> dict[str, str]:
        env = {}
        for scope in (self.suite, given):
            for name, node in (scope["env"].mapping("env") if "env" in scope else {}).items():
                env[name] = self._expand(node, f"the value of {name}")
                if not name or "=" in name or "\0" in name + env[name]:
                    raise node.error(f"{quoted(name)} cannot be set in an environment", "write NAME: value")
        return env

    def _expand(self, node: Node, what: str) -> str:
        def value_of(found: re.Match[str]) -> str:
            name, default = found.groups()
            if name is None:
                return "$"
            if not os.environ.get(name) and default is None:
                raise node.error(f"the variable {name} is not set", f"set it, or write ${{{name}:-DEFAULT}}")
            return os.environ.get(name) or default

        typed = node.string(what)
        expanded = re.sub(_VARIABLE, value_of, typed)
        if expanded != typed:
            self.borrowed.add(expanded)
        return expanded


def _cases_path(node: Node, suite: Path) -> Path | None:
    if isinstance(node.value, list):
        return None
    path = suite.parent / node.string("cases")
    if not path.exists():
        raise node.error(f"there is no {quoted(node.value)} beside the suite", "check the path")
    return path


def _command(node: Node, key: str) -> str | tuple[str, ...]:
    command = node.strings(key) if isinstance(node.value, list) else node.string(key).strip()
    if not command or "\0" in "".join(command):
        raise node.error("the command is empty or holds a null character", "write it as [program, argument]")
    return command


def _function(node: Node, key: str) -> str:
    if not re.fullmatch(_FUNCTION, name := node.string(key)):
        raise node.error(f"{key} is {quoted(name)}", "write module:function, such as agent:answer")
    return name


def _paths(node: Node, key: str) -> tuple[str, ...]:
    return node.strings(key) if isinstance(node.value, list) else (node.string(key),)


def _count(node: Node, key: str) -> int:
    return node.integer(key, 1)


def _concurrency(node: Node, key: str) -> int:
    if (executors := _count(node, key)) > MAX_CONCURRENCY:
        raise node.error(f"{key} is over the limit of {MAX_CONCURRENCY:,}", "lower it, or use --shard")
    return executors


def _choice(choices: Collection[str], node: Node, key: str) -> str:
    if (choice := node.string(key).lower()) not in choices:
        raise node.error(f"{key} is {quoted(choice)}", choose_from(choice, choices))
    return choice


def _host(node: Node) -> str:
    """A host's name, and its port if it has one. A whole URL is taken for those."""
    typed = node.string("each of model_hosts").strip()
    parts = _split_url(typed if "://" in typed else f"//{typed}")
    if not (host := parts.hostname) or not re.fullmatch(r"[\w.:-]+", host):
        raise node.error(f"{quoted(typed)} is not a host", "list each by its whole name, such as llm.example.com")
    host = f"[{host}]" if ":" in host else host.rstrip(".")
    return f"{host}:{parts.port}" if parts.port else host


def _split_url(url: str) -> SplitResult:
    """Its parts, which are all empty if it is not a URL."""
    try:
        parts = urlsplit(url)
        return parts if parts.port != 0 else urlsplit("")
    except ValueError:
        return urlsplit("")


def _with_suite_rules(cases: tuple[Case, ...], suite: dict[str, Node]) -> tuple[Case, ...]:
    """A case must keep the suite's rules on tools as well as its own. Each limit of its own replaces the suite's."""
    tools = parse_tools(suite["tools"]) if "tools" in suite else None
    limits = parse_limits(suite["limits"]) if "limits" in suite else None

    def merged(case: Case) -> Case:
        if tools:
            own = case.tools or ToolRules()
            rules = ToolRules(tools.called + own.called, tools.never + own.never, tools.orders + own.orders)
            case = replace(case, tools=rules)
        if limits:
            set_here = {key: part for key, part in (case.limits or Limits())._asdict().items() if part is not None}
            case = replace(case, limits=limits._replace(**set_here))
        return case

    return tuple(map(merged, cases))


def _policy(node: Node, cases: tuple[Case, ...], repeats: int) -> Policy:
    given = node.given("the policy", ("min_pass_rate", "min_passes", "critical"))
    policy = Policy(
        _read(given, "min_pass_rate", Node.share, None),
        _read(given, "min_passes", _count, None),
        _read(given, "critical", parse_tags, ()),
    )
    check_policy(policy, cases, repeats, str(node.file))
    return policy
