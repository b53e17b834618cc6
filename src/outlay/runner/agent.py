"""What every kind of agent is given, and what it gives back. Jobs and results may cross machines."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from outlay.core.plan import Case
from outlay.core.round import FieldScore

if TYPE_CHECKING:
    from outlay.meter.address import Address
    from outlay.meter.calls import CallResult
    from outlay.runner.processes import Processes
    from outlay.runner.throttle import VendorTrouble


@dataclass(frozen=True, slots=True)
class Configuration:
    """One version of an agent. Exactly one of `command`, `python`, `coding` and `http` is set."""

    name: str
    command: str | tuple[str, ...] | None = None
    """A shell line, or a program and its arguments."""
    python: str = ""
    """`module:function`."""
    coding: dict[str, Any] | None = None
    """A coding agent's settings, as JSON would hold them. They are frozen in the plan and fingerprinted."""
    interpreter: str = ""
    """The Python that runs `python`, if the suite names one."""
    model: str = ""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    uses_model: bool = True
    upstream_settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The base URLs and proxies that the agent would load from a `.env` file. The meter follows them."""
    http: str = field(default="", repr=False)
    """The URL of a service that is already up."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What each request to that service carries."""
    provider: str = ""
    """Who sells its model calls, where their host does not say."""
    model_hosts: tuple[str, ...] = ()
    """Further hosts whose calls the meter reads, in lower case, with a port only if one was given."""
    proxy: bool = True
    """Whether the meter is also the agent's HTTP and HTTPS proxy."""
    keeps_text: bool = False
    """Whether the meter hands over messages and replies, for a full trace."""
    unset_variables: Mapping[str, str] = field(default_factory=dict)
    """Base URL variables that the meter leaves to the agent's own files, each with why and how to set it."""


@dataclass(frozen=True, slots=True)
class Job:
    """One attempt, as an agent's driver sees it."""

    configuration: str
    case: Case
    """Without its goal state."""
    repeat: int
    number: int
    timeout_seconds: float
    """For the agent: the suite's time-out, or the case's limit if that is less."""
    suite_timeout_seconds: float
    """For a set-up or a check, which the case's limit is not about."""


@dataclass(frozen=True, slots=True)
class JobContext:
    """Where a job runs."""

    configuration: Configuration
    folder: Path
    """The suite's folder on this machine."""
    environment: Mapping[str, str]
    """The caller's, under the configuration's `env`."""
    overlay: Mapping[str, str]
    """What the agent gets on top of that: the meter's base URLs, the channel, and which run this is."""
    address: Address
    """Already bound to the attempt. The runner releases it."""
    processes: Processes


@dataclass(frozen=True, slots=True)
class AgentResult:
    """How an agent ended. The runner redacts all of it before saving it."""

    output: Any = None
    stop_reason: str = ""
    """Set if there is nothing to judge. See `StopReason`."""
    error: str = ""
    checked: FieldScore | None = None
    """The verdict of the case's `check`."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Text to keep with the round, by file name, such as `stderr.txt`. Empty ones are not written."""
    readings: tuple[CallResult, ...] = ()
    """Calls that the agent's own logs show. They count only if the meter saw none."""
    waited_seconds: float = 0
    """How long its calls waited for room under the cost cap."""
    refused: bool = False
    """Whether a call was refused while the agent ran. One that was still waiting when it ended changed nothing."""
    trouble: VendorTrouble | None = None
    """Set if a service refused the run itself with a 429."""
