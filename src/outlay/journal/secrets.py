"""Keeps keys out of a round, which is meant to be passed around."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct, structs

from outlay.core.round import FieldScore

MARK = "<redacted>"
MIN_LENGTH = 6
"""A shorter value is a placeholder, and redacting it would mangle ordinary text."""

_HEAD_LENGTH = 20
"""Messages cut long values short, so this much of a secret's start is taken for the secret."""
_SECRET_NAME = (
    r"(?i)(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|AUTHORIZATION)\d*(_|$)"
    r"|(^|_)(PASS|PAT|AUTH|COOKIE|DSN|KEYS|HEADERS)$"
)
_KEY_PREFIX = r"(?:sk-|sk_|AIza|AKIA|gh[pousr]_|hf_|xox.-)"
_LIKE_A_KEY = _KEY_PREFIX + r"[\w-]+|(?=.*\d)(?=.*[A-Za-z])[\w+=.-]{20,}"
_IN_A_URL = r"(?i)://[^/@:\s]*:([^/\s]+)@|[?&][\w-]*(?:key|token|secret|sig|code)=([^&\s]+)"
_NAMED_IN_A_COMMAND = r"""(?<![\w-])(--?[\w-]+ +|[\w-]+=|[\w-]+: +)(?=["']?(?:Bearer |Basic )?([^\s"'$-][^\s"']*))"""
"""`--name value`, `name=value` or `Name: value`, unless the value is a variable or another flag."""


def secrets_in(environment: Mapping[str, str], *, by_shape: bool = False) -> set[str]:
    """Values whose names say they are secret, and credentials inside URLs. `by_shape` adds what looks like a key."""
    found = set()
    for name, value in environment.items():
        shaped = by_shape and "MODEL" not in name.upper() and re.fullmatch(_LIKE_A_KEY, value)
        if shaped or re.search(_SECRET_NAME, name):
            found.add(re.sub(r"^(Bearer|Basic) ", "", value.strip()))
        if "://" in value:
            found.update(password or parameter for password, parameter in re.findall(_IN_A_URL, value))
    return found


def secrets_in_command(line: str) -> set[str]:
    """Values that a flag, an assignment or a header names as secret, vendors' keys, and credentials inside URLs."""
    found = secrets_in({"": line}) | set(re.findall(rf"(?<![\w/.-]){_KEY_PREFIX}[\w-]{{16,}}(?![\w/.-])", line))
    for name, value in re.findall(_NAMED_IN_A_COMMAND, line):
        found |= secrets_in({name.strip("-=: ").replace("-", "_"): value})
    return found


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self.learn(secrets)

    def learn(self, secrets: Iterable[str]) -> None:
        new = {secret for secret in secrets if len(secret) >= MIN_LENGTH} - self.secrets
        if new:
            self.secrets |= new
            longest_first = sorted(self.secrets, key=len, reverse=True)
            heads = [re.escape(each[:_HEAD_LENGTH]) + r"[\w-]*" for each in longest_first if len(each) > _HEAD_LENGTH]
            self._pattern = re.compile("|".join([*map(re.escape, longest_first), *heads]))

    def text(self, text: str) -> str:
        return self._pattern.sub(MARK, text) if self._pattern else text

    def value(self, value: Any) -> Any:
        """Any JSON value or score, with each string in it redacted."""
        if not self._pattern:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.value, value))
        if isinstance(value, FieldScore) and (value.missing or value.unexpected or value.detail):
            missing, unexpected, detail = self.value((value.missing, value.unexpected, value.detail))
            return FieldScore(value.field, value.mode, value.passed, missing, unexpected, value.matched, detail)
        return value

    def fields(self, record: Struct, *names: str) -> Any:
        if not self._pattern:
            return record
        return structs.replace(record, **{name: self.value(getattr(record, name)) for name in names})
