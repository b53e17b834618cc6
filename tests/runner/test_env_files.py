"""An agent reaches the host that it would have reached alone, and no key in a `.env` file reaches a round."""

import re
import subprocess

import pytest

from outlay import OutlayError, run
from tests.mock_vendor import MockVendor
from tests.runner.rig import AGENT, PYTHON, case, saved_text, write_suite

LOADS_DOTENV = "import dotenv; dotenv.load_dotenv()\n" + AGENT
CALL = case("a", "call(key=os.environ.get('OPENAI_API_KEY'))")


@pytest.fixture
def gateway(home, write, monkeypatch):
    """A server that no variable names. Calls to the vendor's own address would meet a closed proxy."""
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    subprocess.run(["git", "init", "-q", home / "repo"], check=True)
    write("repo/.gitignore", ".env*"), write("repo/evals/agent.py", LOADS_DOTENV)
    with MockVendor() as gateway:
        yield gateway


@pytest.mark.parametrize("file", ["evals/.env", ".env", "../.env"])
@pytest.mark.parametrize("line", ["OPENAI_BASE_URL={}/v1", 'HOST={}\nexport OPENAI_BASE_URL="${{HOST}}/v1" # ours'])
def test_a_gateway_in_a_dotenv_file_gets_the_calls_and_they_are_metered(gateway, write, home, file, line):
    write(f"repo/{file}", line.format(gateway.url) + "\nOPENAI_API_KEY=gateway-key\n")
    write("repo/.env.example", "OPENAI_BASE_URL=https://other.test/v1")
    report = run(write_suite(home / "repo/evals", CALL, repeats=1))

    assert [each.headers["authorization"] for each in gateway.requests] == ["Bearer gateway-key"]
    assert report.configurations[0].spend.tokens == gateway.tokens


@pytest.mark.parametrize(
    ("files", "callers_key"),
    [
        ({".env": "OPENAI_BASE_URL=URL\nOPENAI_API_KEY=gateway-key"}, "the-vendors-key"),
        ({".env": "OPENAI_BASE_URL=URL", ".env.local": "OPENAI_BASE_URL=https://other.test/v1"}, ""),
        ({".env": "OPENAI_API_KEY=the-vendors-key", "app/.env": "OPENAI_BASE_URL=URL"}, ""),
        ({".env.staging": "openai_base_url=URL"}, ""),
        ({"app/llm.py": "base = os.getenv('OPENAI_BASE_URL', 'URL')"}, ""),
        ({"app/llm.py": 'base = os.environ.get("OPENAI_BASE_URL") or "URL"'}, ""),
        ({"app/llm.ts": "const baseURL = process.env.OPENAI_BASE_URL ?? 'URL'"}, ""),
        ({"app/llm.py": "OURS = 'URL'\nos.environ.setdefault('OPENAI_BASE_URL', OURS)"}, ""),
        ({"app/llm.py": "if 'OPENAI_BASE_URL' not in os.environ:\n    os.environ['OPENAI_BASE_URL'] = 'URL'"}, ""),
        ({"app/settings.py": "class Settings(BaseSettings):\n    openai_base_url: str | None = 'URL'"}, ""),
        ({"app/settings.py": "class Settings(BaseSettings):\n    OPENAI_BASE_URL: str = Field(default='URL')"}, ""),
        ({"app/llm.py": "base = os.getenv(\n    'OPENAI_BASE_URL',\n    'URL',\n)"}, ""),
        ({"app/llm.go": 'base := cmp.Or(os.Getenv("OPENAI_BASE_URL"), "URL")'}, ""),
        ({"app/env.ts": "z.object({OPENAI_BASE_URL: z.string().url().default('URL')})"}, ""),
        ({"app/config.yaml": "base: ${oc.env:OPENAI_BASE_URL,URL}"}, ""),
        ({"start": '#!/bin/sh\nexec agent "${OPENAI_BASE_URL:-URL}"'}, ""),
        ({"evals/local.py": "base = os.getenv('OPENAI_BASE_URL', 'URL')", ".gitignore": "local.py"}, ""),
        ({"app/llm.js": "class Client {\n  #base = process.env.OPENAI_BASE_URL ?? 'URL'\n}"}, ""),
        ({"start.sh": 'export OPENAI_BASE_URL="${OPENAI_BASE_URL:-URL}"'}, ""),
    ],
)
def test_without_the_proxy_a_host_that_cannot_be_told_is_refused_with_what_to_write(
    gateway, write, home, monkeypatch, files, callers_key
):
    url = f"{gateway.url}/v1"
    monkeypatch.setenv("OPENAI_API_KEY", callers_key)
    for name, text in files.items():
        write(f"repo/{name}", re.sub(r"\bURL\b", url, text))

    with pytest.raises(OutlayError, match=f"add `env: .OPENAI_BASE_URL: {url}.` to the suite"):
        run(write_suite(home / "repo/evals", CALL, repeats=1, proxy=False))
    assert not gateway.requests
    run(write_suite(home / "repo/evals", CALL, repeats=1, agent=PYTHON | {"env": {"OPENAI_BASE_URL": url}}))
    assert len(gateway.requests) == 1


@pytest.mark.parametrize(
    ("files", "finds_url"),
    [
        ({".env.staging": "OPENAI_BASE_URL=URL"}, "dotenv.dotenv_values('../.env.staging')['OPENAI_BASE_URL']"),
        ({".env.staging": "OPENAI_API_BASE=URL"}, "dotenv.dotenv_values('../.env.staging')['OPENAI_API_BASE']"),
        ({".env": "OPENAI_BASE_URL=https://other.test/v1", ".env.local": "OPENAI_BASE_URL=URL"}, "'URL'"),
        ({"app/llm.py": "base = os.getenv('OPENAI_BASE_URL', 'URL')"}, "'URL'"),
    ],
)
def test_a_host_that_cannot_be_told_is_left_to_the_agent_and_metered_by_the_proxy(
    gateway, write, home, files, finds_url
):
    agent = f"""
import dotenv, os, urllib.request
def answer(task):
    base = os.environ.get("OPENAI_BASE_URL") or {finds_url}
    urllib.request.urlopen(base + "/chat/completions", b"{{}}").read()
    return {{"flags": ["right"]}}
"""
    for name, text in (files | {"evals/agent.py": agent}).items():
        write(f"repo/{name}", re.sub(r"\bURL\b", f"{gateway.url}/v1", text))
    report = run(write_suite(home / "repo/evals", CALL, repeats=1))

    assert (len(gateway.bills), report.configurations[0].spend.tokens) == (1, gateway.tokens)


@pytest.mark.parametrize(
    ("code", "is_unclear"),
    [
        ("os.getenv('OPENAI_BASE_URL', settings.gateway)", True),
        ("os.getenv('OPENAI_BASE_URL', f'{HOST}/v1')", True),
        ("os.getenv('OPENAI_BASE_URL', '') or gateway()", True),
        ("os.getenv('OPENAI_BASE_URL') or os.getenv('OUR_GATEWAY') or 'https://api.openai.com/v1'", True),
        ("os.getenv('OPENAI_BASE_URL', 'https://api.openai.com/v1' if LIVE else OURS)", True),
        ("url = os.getenv('OPENAI_BASE_URL')\nif not url:\n    url = OURS", True),
        ("settings = {'OPENAI_BASE_URL': OURS} | dict(os.environ)", True),
        ("os.getenv(f'{vendor}_BASE_URL', GATEWAYS[vendor])", True),
        ("class Settings(BaseSettings, env_prefix='openai_'):\n    base_url: str = OURS", True),
        ("const {OPENAI_BASE_URL = ours} = process.env", True),
        ("os.environ['OPENAI_BASE_URL'] or OURS", True),
        ("try:\n    url = os.environ['OPENAI_BASE_URL']\nexcept KeyError:\n    url = OURS", True),
        (
            "try:\n    url = os.environ['OPENAI_BASE_URL'].strip()\n    log(url)\nexcept Exception:\n    url = OURS",
            True,
        ),
        ("client = OpenAI(base_url=os.environ['OPENAI_BASE_URL'])", False),
        ("fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`)", False),
        ("curl $OPENAI_BASE_URL/chat/completions", False),
        ("os.getenv('OPENAI_BASE_URL') + '/chat/completions'", False),
        ("os.getenv('OPENAI_BASE_URL', 'https://api.openai.com/v1').rstrip('/')", False),
        ("url = process.env.OPENAI_BASE_URL ?? 'https://api.openai.com/v1'\r\n", False),
        ("os.getenv('AZURE_OPENAI_BASE_URL', OURS)", False),
        ("# Set OPENAI_BASE_URL or leave it out.", False),
    ],
)
def test_code_that_may_have_a_default_of_its_own_is_left_to_choose_the_base_url(gateway, write, home, code, is_unclear):
    write("repo/app/llm.py", code)
    write("repo/evals/agent.py", "import os\ndef answer(task): return {'unset': task['do'] not in os.environ}")
    asks = case("a", "OPENAI_BASE_URL", goal_state={"unset": {"mode": "equals", "value": is_unclear}})

    assert run(write_suite(home / "repo/evals", asks, repeats=1)).verdict == "released"


@pytest.mark.parametrize(
    "settings",
    [
        {"agent": {"command": "echo ${OPENAI_BASE_URL:-https://gateway.test/v1}"}},
        {"files": ["prompt.md"]},
    ],
)
def test_a_default_is_found_in_the_command_and_outside_the_suites_files(gateway, write, home, settings):
    write("repo/evals/prompt.md", "Be brief.")
    if "files" in settings:
        write("repo/evals/lib/config.py", "os.getenv('OPENAI_BASE_URL', 'https://gateway.test/v1')")

    with pytest.raises(OutlayError, match="may have its own default"):
        run(write_suite(home / "repo/evals", CALL, proxy=False, **settings))


def test_a_file_of_settings_that_only_passes_the_variable_on_changes_nothing(gateway, write, home):
    write("repo/compose.yaml", "environment: [OPENAI_BASE_URL]")

    assert run(write_suite(home / "repo/evals", case("a"), repeats=1)).verdict == "released"


def test_an_agent_that_needs_a_variable_left_unset_is_told_why_and_not_held(gateway, write, home):
    write(
        "repo/evals/agent.py",
        "import os\ndef answer(task): return {'flags': ['right'], 'at': os.environ['OPENAI_BASE_URL']}",
    )
    write("repo/app/llm.py", "os.getenv('OPENAI_BASE_URL', OURS)")

    with pytest.raises(OutlayError, match=r"OPENAI_BASE_URL is unset: \.\./app/llm\.py may have .* add `env:"):
        run(write_suite(home / "repo/evals", case("a"), repeats=1))


def test_a_grading_function_reaches_its_own_host_too_and_is_metered(gateway, write, home):
    write("repo/.env.staging", f"OPENAI_BASE_URL={gateway.url}/v1")
    write("repo/evals/agent.py", "def answer(task): return {'flags': []}")
    grader = f"""
import os, urllib.request
def grade(value, task):
    base = os.environ.get("OPENAI_BASE_URL") or "{gateway.url}/v1"
    return bool(urllib.request.urlopen(base + "/chat/completions", b"{{}}").read())
"""
    write("repo/evals/grader.py", grader)
    goal = {"flags": {"mode": "python", "function": "grader:grade"}}
    report = run(write_suite(home / "repo/evals", case("a", goal_state=goal), repeats=1))

    assert (len(gateway.bills), report.round.attempts[0].judge_spend.tokens) == (1, gateway.tokens)


def test_paths_and_options_in_a_dotenv_file_still_reach_a_subprocess(gateway, write, home, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False), monkeypatch.delenv("NODE_OPTIONS", raising=False)
    write("repo/.env", "PYTHONPATH=lib\nNODE_OPTIONS=--no-warnings"), write("repo/evals/lib/helper.py", "")
    do = "subprocess.check_call([sys.executable, '-c', 'import helper']); os.environ['NODE_OPTIONS'].index('warnings')"

    assert run(write_suite(home / "repo/evals", case("a", do), repeats=1)).verdict == "released"


def test_keys_in_every_dotenv_file_of_the_repository_are_redacted(gateway, write, home):
    write("repo/.env", 'TOP_SECRET="CANARY one\nof two lines"\n')
    write("repo/app/.env.local", "db_password=CANARY-in-the-app # a comment\n")
    tell = "raise ValueError([dotenv.dotenv_values(name) for name in ('../.env', '../app/.env.local')])"
    run(write_suite(home / "repo/evals", case("a", tell), repeats=1), out="round")

    assert "TOP_SECRET" in saved_text(home / "round")
    assert "CANARY" not in saved_text(home / "round") + saved_text(home / "repo/evals/.outlay")
