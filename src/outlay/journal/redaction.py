"""Replaces known secrets in text, however a program printed them, at a cost that does not grow with their number.

A long secret is looked for by its *letters*: its ASCII letters and digits, with all else left out of both the secret
and the text. Quotes, backslashes, line breaks, indentation and a panel's borders then make no difference. Escapes that
add letters, such as `%2F` and `\\n`, are learned as further spellings. A short secret has too few letters to tell it
from ordinary words, so one of its spellings must stand in the text exactly.
"""

import json
import re
import shlex
from base64 import b64decode, b64encode
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, compress, count, islice
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, quote_plus, unquote

from msgspec import Struct, structs

from outlay.core.round import FieldScore

MARK = "<redacted>"
MIN_LENGTH = 6
"""A shorter value is a placeholder, and redacting it would mangle ordinary text."""

_MIN_LETTERS = 15
"""This many of a secret's letters in a row are taken for the secret, since messages cut long values short."""
_MAX_GAP_LETTERS = 200
"""What may stand between two lines of a wrapped secret, such as a logger's time and source file."""
_SAMPLE_LETTERS, _MIN_SAMPLE_LETTERS = 6, 4
"""How many letters show where a secret goes on after a gap, and how few will do at its end."""
_MAX_PHRASE_LETTERS = 32
"""Fewer letters may be words by chance: "customer support agent" is not the secret `customer_support_agent`."""
_SECRETS_SOUGHT_THROUGHOUT = 100
"""These and multi-line ones are found by any piece, and in hex and base64.

To save memory, later ones are found only by their start, middle or end.
"""

_NOT_LETTERS = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())
_BASIC_LOGIN = rb"""Basic\s+([A-Za-z0-9+/]{8,}(?:\r?\n *[A-Za-z0-9+/]+(?==*["']?\r?$))*)=*"""
"""A header's base64, with any further lines that hold nothing else."""

_Span = tuple[int, int]


class Redactor:
    """The secrets learned so far, and text or JSON values with `MARK` in their place."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: set[str] = set()
        self._short, self._long = _ShortSecrets(), _LongSecrets()
        self.learn(secrets)

    def learn(self, secrets: Iterable[str]) -> None:
        for secret in sorted({each for each in secrets if len(each) >= MIN_LENGTH} - self.secrets):
            self.secrets.add(secret)
            # A URL or a JSON document has ordinary parts, which a piece from its middle would match.
            is_document = re.search(r"^\s*\{|://", secret)
            throughout = not is_document and (len(self.secrets) <= _SECRETS_SOUGHT_THROUGHOUT or "\n" in secret)
            bare = re.sub(rf"^(Bearer|Basic) (?=.{{{MIN_LENGTH}}})", "", secret)
            for spelling in _spellings(bare) + (_encodings(bare) if throughout else []):
                if len(_letters(spelling)) >= _MIN_LETTERS:
                    self._long.add(spelling, throughout)
                    throughout = False
                    if len(_letters(spelling)) * 2 < len(spelling):  # mostly in another script
                        self._short.add(spelling)
                elif len(spelling) >= MIN_LENGTH:
                    self._short.add(spelling)

    def text(self, text: str) -> str:
        if not self.secrets or len(text) < MIN_LENGTH:
            return text
        data = _encode(text)
        if not (spans := [*self._find(data), *self._basic_logins(data)]):
            return text
        kept, done = [], 0
        for start, end in sorted(spans):
            if start >= done:
                kept.append(data[done:start])
            done = max(done, end)
        return MARK.encode().join([*kept, data[done:]]).decode(errors="surrogatepass")

    def value(self, value: Any) -> Any:
        """Any JSON value or score, with each string in it redacted."""
        if not self.secrets:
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
        if not self.secrets:
            return record
        return structs.replace(record, **{name: self.value(getattr(record, name)) for name in names})

    def _find(self, data: bytes) -> list[_Span]:
        return self._short.find(data) + self._long.find(data)

    def _basic_logins(self, data: bytes) -> Iterator[_Span]:
        """The base64 of a Basic header, where it holds a secret. The user's name need not be known."""
        for header in re.finditer(_BASIC_LOGIN, data, re.MULTILINE) if b"Basic" in data else ():
            digits = b"".join(header[1].split())
            if self._find(b64decode(digits + b"A" * (-len(digits) % 4))):
                yield header.start(1), header.end()


def _spellings(secret: str) -> list[bytes]:
    """The secret itself, then the ways that programs write it: in a URL, for a shell, and escaped once or twice."""
    if re.fullmatch(r"[\w.-]+", secret, re.ASCII):
        return [secret.encode()]
    data = _encode(secret)
    # Python, Java, JavaScript and a browser's form each leave different marks unencoded.
    in_urls = {encode(data, safe) for encode in (quote, quote_plus) for safe in ("", "/", "*", "!*'()", "/:@=+")}
    in_urls |= {url.replace("~", "%7E") for url in in_urls}
    in_urls |= {re.sub("%..", lambda code: code[0].lower(), url) for url in in_urls}
    in_shells = {shlex.quote(secret).removeprefix("'").removesuffix("'"), secret.replace("'", r"'\''")}
    in_shells |= {re.sub(special, r"\\\g<0>", secret) for special in (r'[$`"\\]', r"[^\w@%+=:,./-]")}
    found = {secret, secret.replace("\\n", "\n"), unquote(secret)} | in_urls | in_shells
    for _ in range(2):
        found |= {escaped for text in found for escaped in _escaped(text)}
    return [data, *sorted(map(_encode, found - {secret}))]


def _encodings(secret: str) -> list[bytes]:
    """The secret in hex, and in base64 at each of the three places where it may start in a group of bytes.

    A short one is left out, since the search for short spellings is the slow one.
    """
    data = _encode(secret)
    whole_groups = (data[skipped:][: (len(data) - skipped) // 3 * 3] for skipped in range(3))
    found = [data.hex().encode(), data.hex().upper().encode(), *map(b64encode, whole_groups)]
    return [each for each in found if len(_letters(each)) >= _MIN_LETTERS]


def _escaped(text: str) -> Iterator[str]:
    """`text` as it stands between the quotes of a JSON string or a Python repr."""
    for ensure_ascii in (True, False):
        yield (escaped := json.dumps(text, ensure_ascii=ensure_ascii)[1:-1])
        yield escaped.replace("/", "\\/")  # PHP
    yield re.sub("[<>&]", lambda mark: f"\\u{ord(mark[0]):04x}", escaped)  # Go
    for whole in (repr(text), ascii(text), repr(_encode(text))[1:]):
        yield whole[1:-1]
        if whole[0] == '"':  # within a longer string that has both kinds of quote
            yield whole[1:-1].replace("'", "\\'")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _letters(data: bytes) -> bytes:
    return data.translate(None, _NOT_LETTERS)


class _MultiSearch:
    """A search for any number of byte strings of one length.

    A few are looked for one by one. For more, the text is read as machine words, one every `stride` bytes, and each
    word is looked up in a set. A string that is `word + stride - 1` bytes long is sure to cover one of those words.
    """

    _FEW = 16

    def __init__(self, length: int, word: Literal["I", "Q"], stride: int) -> None:
        self._length, self._word, self._stride = length, word, stride
        self._word_bytes = {"I": 4, "Q": 8}[word]
        self._sought: set[bytes] = set()
        self._words: set[int] = set()

    def add(self, sought: bytes) -> None:
        self._sought.add(sought)
        self._words.update(self._words_from(sought, offset)[0] for offset in range(self._stride))

    def find(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Each occurrence's position, and the string that occurs there."""
        if len(self._sought) <= self._FEW:
            for sought in self._sought:
                at = -1
                while (at := data.find(sought, at + 1)) >= 0:
                    yield at, sought
            return
        for offset in range(0, self._word_bytes, self._stride):
            words = self._words_from(data, offset)
            if not self._words.isdisjoint(words):
                for word_at in compress(count(offset, self._word_bytes), map(self._words.__contains__, words)):
                    for at in range(max(0, word_at - self._stride + 1), word_at + 1):
                        if (here := data[at : at + self._length]) in self._sought:
                            yield at, here

    def _words_from(self, data: bytes, offset: int) -> "memoryview[int]":
        rest = memoryview(data)[offset:]
        return rest[: len(rest) - len(rest) % self._word_bytes].cast(self._word)


class _ShortSecrets:
    """Spellings that must stand in the text exactly."""

    def __init__(self) -> None:
        self._spellings: set[bytes] = set()
        self._lengths: dict[bytes, set[int]] = {}
        """By their first bytes."""
        self._search = _MultiSearch(MIN_LENGTH, "I", stride=2)

    def add(self, spelling: bytes) -> None:
        self._spellings.add(spelling)
        self._lengths.setdefault(spelling[:MIN_LENGTH], set()).add(len(spelling))
        self._search.add(spelling[:MIN_LENGTH])

    def find(self, data: bytes) -> list[_Span]:
        return [
            (at, at + length)
            for at, start in (self._search.find(data) if self._spellings else ())
            for length in self._lengths[start]
            if data[at : at + length] in self._spellings and at + length <= len(data)
        ]


class _Outline(NamedTuple):
    """What a spelling has besides its letters: `-----` before and after a PEM key, or `==` after base64."""

    before: bytes
    after: bytes
    has_spaces: bool


class _LongSecrets:
    """Spellings that are found by an anchor, which is `_MIN_LETTERS` of their letters, and followed from there."""

    def __init__(self) -> None:
        self._outlines: dict[bytes, list[_Outline]] = {}
        """By the spelling's letters."""
        self._anchors: dict[bytes, list[tuple[bytes, int]]] = {}
        """The letters that each anchor is part of, and where."""
        self._search = _MultiSearch(_MIN_LETTERS, "Q", stride=8)

    def add(self, spelling: bytes, throughout: bool) -> None:
        letters = _letters(spelling)
        if letters not in self._outlines:
            self._anchor(letters, throughout)
        start, end = len(spelling) - len(spelling.lstrip(_NOT_LETTERS)), len(spelling.rstrip(_NOT_LETTERS))
        outline = _Outline(spelling[:start], spelling[end:], b" " in spelling)
        if outline not in (outlines := self._outlines.setdefault(letters, [])):
            outlines.append(outline)

    def _anchor(self, letters: bytes, throughout: bool) -> None:
        """Tokens often share a start or an end. An anchor that is taken is passed over, so few lead to many."""
        last = len(letters) - _MIN_LETTERS

        def is_free(at: int) -> bool:
            anchor = letters[at : at + _MIN_LETTERS]
            return anchor not in self._anchors and anchor != anchor[:1] * _MIN_LETTERS  # as in sk-xxxxxxxx

        wanted = {*range(0, last, _MIN_LETTERS), last} if throughout else {0, last // 2, last}
        for at in [*filter(is_free, wanted)] or [next(filter(is_free, range(last + 1)), 0)]:
            anchor = letters[at : at + _MIN_LETTERS]
            self._anchors.setdefault(anchor, []).append((letters, at))
            self._search.add(anchor)

    def find(self, data: bytes) -> list[_Span]:
        if not self._anchors or len(data) < _MIN_LETTERS:
            return []
        text = _letters(data)
        if not (hits := sorted(self._search.find(text))):
            return []
        spans, positions = [], _Positions(data)
        followed_to: dict[bytes, int] = {}
        for at, anchor in hits:
            for letters, offset in self._anchors[anchor]:
                if at + _MIN_LETTERS <= followed_to.get(letters, 0):
                    continue
                reach = (offset // _MIN_LETTERS + 1) * (_MAX_GAP_LETTERS + _MIN_LETTERS)
                ahead = text[max(0, at - reach) : at + _MIN_LETTERS][::-1]
                first = at + _MIN_LETTERS - _follow(ahead, 0, letters[: offset + _MIN_LETTERS][::-1])
                last = _follow(text, at, letters[offset:])
                start, end = positions.of(first), positions.of(last - 1) + 1
                outlines = self._outlines[letters]
                is_phrase = last - first < _MAX_PHRASE_LETTERS and _is_phrase(data[start:end])
                if is_phrase and not any(each.has_spaces for each in outlines):
                    continue
                followed_to[letters] = last
                before = max(len(each.before) * data.endswith(each.before, 0, start) for each in outlines)
                after = max(len(each.after) * data.startswith(each.after, end) for each in outlines)
                spans.append((start - before, end + after))
        return spans


def _is_phrase(data: bytes) -> bool:
    return b" " in data and b"\n" not in data


def _follow(text: bytes, at: int, letters: bytes) -> int:
    """Where `letters`, which start at `at`, end in `text`. They may be interrupted, or stop early."""
    done = 0
    while not text.startswith(letters[done:], at):
        while at < len(text) and text[at] == letters[done]:
            at, done = at + 1, done + 1
        for skipped in range(0, 3 * _SAMPLE_LETTERS, _SAMPLE_LETTERS):  # a sample may itself be interrupted
            sample = letters[done + skipped : done + skipped + _SAMPLE_LETTERS]
            if len(sample) >= _MIN_SAMPLE_LETTERS and (again := text.find(sample, at, at + _MAX_GAP_LETTERS)) >= 0:
                break
        else:
            return at
        if letters[max(0, done - _MIN_LETTERS) : done] in text[at:again]:  # another copy, and not the rest of this one
            return at
        at, done = again, done + skipped
    return at + len(letters) - done


class _Positions:
    """Where in a text its letters stand."""

    _BLOCK_BYTES = 256

    def __init__(self, data: bytes) -> None:
        self._data = data
        blocks = (data[at : at + self._BLOCK_BYTES] for at in range(0, len(data), self._BLOCK_BYTES))
        self._letters_before = [0, *accumulate(map(len, map(_letters, blocks)))]
        self._each_letter = re.compile(rb"[A-Za-z0-9]").finditer

    def of(self, letter: int) -> int:
        block = bisect_right(self._letters_before, letter) - 1
        letters = self._each_letter(self._data, block * self._BLOCK_BYTES)
        return next(islice(letters, letter - self._letters_before[block], None)).start()
