"""Which values are secrets, and the ways that programs print them."""

import base64
import io
import json
import pprint
import random
import shlex
import string
import textwrap
from urllib.parse import quote, quote_plus, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.panel import Panel

from outlay.journal.redaction import MARK, Redactor
from outlay.journal.secrets import secrets_in


def token(length, seed=0, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def pieces_left(secret, text, length=6):
    return [secret[at : at + length] for at in range(len(secret) - length + 1) if secret[at : at + length] in text]


def by_rich(show, **options):
    console = Console(file=io.StringIO(), width=60, **options)
    show(console)
    return console.file.getvalue()


KEY = "sk-proj-" + token(150, alphabet=string.ascii_letters + string.digits + "-_")
BODY = token(1604, seed=1, alphabet=string.ascii_letters + string.digits + "+/")
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *textwrap.wrap(BODY, 64), "-----END PRIVATE KEY-----", ""])
ACCOUNT = {"type": "service_account", "private_key": PEM, "token_uri": "https://oauth2.example.test/token"}
OTHERS = [token(length, seed) for seed in range(100, 220) for length in (8, 40)]
"""Enough secrets to need the search that does not look for each in turn."""

ESCAPES = {
    "plain": str,
    "repr": repr,
    "ascii": ascii,
    "bytes": lambda text: repr(text.encode()),
    "json": json.dumps,
    "json, not ascii": lambda text: json.dumps(text, ensure_ascii=False),
    "json with escaped slashes": lambda text: json.dumps(text).replace("/", "\\/"),
}
ENCODINGS = {
    "plain": str,
    "path": quote,
    "component": lambda text: quote(text, safe=""),
    "form": quote_plus,
    "shell": shlex.quote,
}
WRAPPINGS = {
    "textwrap": lambda text: textwrap.fill(text, 50, subsequent_indent="    "),
    "indented": lambda text: textwrap.indent(text, "  > "),
    "logger": lambda text: "\n".join(f"2026-09-01 10:00:00 INFO app.db {line}" for line in textwrap.wrap(text, 70)),
    "pprint": lambda text: pprint.pformat({"key": text, "raw": text.encode()}, width=60),
    "panel": lambda text: by_rich(lambda console: console.print(Panel(text))),
    "rich log": lambda text: by_rich(lambda console: console.log("key", text)),
    "rich in colour": lambda text: by_rich(lambda console: console.print({"key": text}), force_terminal=True),
    "wrapped, then json": lambda text: json.dumps(textwrap.fill(text, 40)),
}

marks = st.text(string.punctuation + " \t\né密🔑", max_size=3)
redactors = st.sampled_from([(), OTHERS]).map(Redactor)


@given(
    redactor=redactors,
    marks=st.tuples(marks, marks, marks),
    length=st.sampled_from([4, 7, 30]),
    steps=st.tuples(*(st.sampled_from(sorted(ways)) for ways in (ENCODINGS, ESCAPES, ESCAPES))),
)
def test_a_secret_is_redacted_when_encoded_and_then_escaped_twice(redactor, marks, length, steps):
    first, second = token(length, 1), token(length, 2)
    redactor.learn([secret := marks[0] + first + marks[1] + second + marks[2]])
    printed = ESCAPES[steps[2]](ESCAPES[steps[1]](f"before {ENCODINGS[steps[0]](secret)} after"))

    redacted = redactor.text(printed)

    assert first not in redacted and second not in redacted
    assert "before " in redacted and " after" in redacted


@given(redactors, st.text(min_size=6, max_size=60), st.text(), st.text())
def test_any_secret_is_redacted_wherever_it_stands(redactor, secret, before, after):
    redactor.learn([secret])

    assert secret not in redactor.text(before + secret + after)


@given(redactors, st.text())
def test_text_without_a_secret_is_unchanged(redactor, text):
    redactor.learn([KEY, PEM, "p@ss/word'1"])

    assert redactor.text(text) == text


@pytest.mark.parametrize("others", [(), OTHERS], ids=["alone", "among many"])
@pytest.mark.parametrize("show", [*WRAPPINGS, *ESCAPES])
@pytest.mark.parametrize(
    ("value", "sensitive"), [(KEY, KEY), (PEM, BODY), (json.dumps(ACCOUNT), BODY)], ids=["key", "pem", "account"]
)
def test_no_piece_of_a_key_is_left_when_it_is_printed_across_lines(others, show, value, sensitive):
    redactor = Redactor(others)
    redactor.learn(secrets_in({"APP_CREDENTIALS": value}))

    assert pieces_left(sensitive, redactor.text((WRAPPINGS | ESCAPES)[show](value))) == []


def test_a_service_accounts_key_is_redacted_alone_and_line_by_line():
    redactor = Redactor(secrets_in({"FIREBASE_CONFIG": json.dumps(ACCOUNT, indent=2)}))

    assert redactor.text(f"key: {PEM}!") == f"key: {MARK}\n!"
    assert pieces_left(BODY, str(redactor.value(PEM.splitlines()[:-2]))) == []
    assert redactor.text(ACCOUNT["token_uri"]) == ACCOUNT["token_uri"]


def test_a_key_saved_with_backslash_n_is_redacted_once_a_program_has_made_lines_of_it():
    assert Redactor([PEM.replace("\n", "\\n")]).text(PEM) == MARK


@given(st.text(string.ascii_letters, max_size=9), st.sampled_from(["hunter22", "p@ss/wörd", KEY]))
def test_a_basic_header_is_redacted_whoever_the_user_is(user, password):
    login = base64.b64encode(f"{user}:{password}".encode()).decode()
    redactor = Redactor([password])

    assert redactor.text(f"{{'Authorization': 'Basic {login}'}}") == f"{{'Authorization': 'Basic {MARK}'}}"
    assert redactor.text(f"Basic {textwrap.fill(login, 76)}\nnext line") == f"Basic {MARK}\nnext line"


@pytest.mark.parametrize("others", [(), OTHERS[:40]], ids=["alone", "among many"])
@pytest.mark.parametrize("secret", [KEY, token(20), "p@ss/wörd, and more"])
@pytest.mark.parametrize("before", ["", "k", "k=", "key"])
def test_a_secret_in_hex_or_base64_cannot_be_decoded_again(others, secret, before):
    redactor, data = Redactor([secret, *others]), f"{before}{secret}".encode()

    assert redactor.text(data.hex()) == before.encode().hex() + MARK
    assert redactor.text(data.hex().upper()) == before.encode().hex().upper() + MARK
    for printed in (base64.b64encode(data), base64.encodebytes(data)):
        assert len("".join(redactor.text(printed.decode()).replace(MARK, "").split())) <= 8


def test_the_text_around_a_key_that_was_cut_short_is_kept():
    printed = f"bad key {KEY[:24]}… so we tried {KEY} and {urlencode({'key': KEY, 'page': 2})}"

    assert Redactor([KEY]).text(printed) == f"bad key {MARK}… so we tried {MARK} and key={MARK}&page=2"


@pytest.mark.parametrize(
    "form", ["eyJhbGciOiJIUzI1NiJ9.{}.signed-by-the-same-gateway", "a-long-shared-start-{}", "t-{}"]
)
def test_each_of_many_tokens_that_differ_little_is_redacted_whole(form):
    tokens, redactor = [form.format(f"{number:05}") for number in range(1000)], Redactor()
    for each in tokens:
        redactor.learn([each])

    assert {redactor.text(f"({each})") for each in tokens} == {f"({MARK})"}


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        ("123456", "[1, 2, 3, 4, 5, 6]"),
        ("customer_support_agent", "ask the customer support agent"),
        ("sk-" + "x" * 40, "x" * 100),
        ("hunter22", "Basic understanding of Python"),
    ],
)
def test_text_that_only_resembles_a_secret_is_unchanged(secret, text):
    assert Redactor([secret]).text(text) == text


SECRET = "Zq8" + token(29, seed=5)


@pytest.mark.parametrize(
    "line",
    [
        "openai_api_key={}",
        "dbPass={}",
        "MYSQL_PWD={}",
        "HASH_SALT={}",
        "SECRET_KEY_BASE={}",
        "SECRET_KEY_PREFIX={}",
        "AWS_SECRET_ACCESS_KEY=/{}",
        "API_KEYS=another-key-of-some-length,{}",
        "GROQ=gsk_{}",
        "DATABASE_URL=postgres://app:{}@db.test:5432/app",
        "CELERY_BROKER_URL=redis://:{}@localhost:6379/1",
        "JDBC_URL=jdbc:postgresql://db.test/app?user=app&password={}",
        "REPOSITORY=https://{}@git.test/app.git",
        "SENTRY_DSN=https://{}@o1.ingest.test/42",
        "SLACK_WEBHOOK_URL=https://chat.test/services/T01/B02/{}",
        "ALERTS=https://chat.test/api/webhooks/42/{}?wait=true",
        "ETH_RPC_URL=https://node.test/v2/{}",
        "STORAGE=DefaultEndpointsProtocol=https;AccountName=app;AccountKey={};EndpointSuffix=core.test",
        "ODBC=Server=db.test;Uid=app;Pwd={};",
        "PG=host=db.test password={} dbname=app",
        "OTEL_EXPORTER_OTLP_HEADERS=team=a,Authorization=Bearer {}",
        "ANTHROPIC_CUSTOM_HEADERS=x-gateway-key: {}",
        'SETTINGS={{"db": {{"password": "{}"}}}}',
    ],
)
def test_a_secret_is_found_wherever_a_dotenv_file_keeps_it(line):
    name, _, value = line.format(SECRET).partition("=")

    assert pieces_left(SECRET, Redactor(secrets_in({name: value})).text(SECRET)) == []


@pytest.mark.parametrize(
    "line",
    [
        "PORT=808080",
        "MAX_TOKENS=100000",
        "MAX_TOKEN=100000",
        "TOKEN_LIMIT=100000",
        "ACCESS_TOKEN_EXPIRE_MINUTES=525600",
        "TOKENIZERS_PARALLELISM=false",
        "USE_AUTH=disabled",
        "API_KEY_HEADER=X-API-Key",
        "OPENAI_API_KEY_ENV_VAR=OPENAI_API_KEY",
        "OAUTH_TOKEN_URL=https://login.test/oauth2/token",
        "GOOGLE_APPLICATION_CREDENTIALS=/srv/app/account.json",
        "SSH_KEY_PATH=~/.ssh/id_ed25519",
        "PARTITION_KEY=customer",
        "MODEL=claude-haiku-4-5-20251001",
        "OLDPWD=/srv/app",
        "WEBHOOK_URL=https://app.test/hooks/incoming-payment-events",
        "DATABASE_URL=postgres://localhost:5432/app",
        "OPENAI_BASE_URL=https://gateway.test/v1/0123456789abcdef0123456789abcdef/app/openai",
    ],
)
def test_an_ordinary_setting_is_no_secret(line):
    name, _, value = line.partition("=")

    assert secrets_in({name: value}) == set()
