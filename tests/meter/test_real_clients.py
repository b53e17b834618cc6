"""Whole rounds of the clients that agents really use. `make test-clients` installs them."""

import json
import os
import shutil
from pathlib import Path

import pytest

from outlay import Tokens, run
from tests.meter.clients.ask import CLIENTS
from tests.mock_vendor import Reply
from tests.runner.rig import write_suite
from tests.vendors import test_bedrock as bedrock

pytestmark = pytest.mark.clients

INSTALLED = Path(os.environ.get("OUTLAY_TEST_CLIENTS", ".venv-clients")).absolute()
NODES = {"on the path": "node", "newest": str(INSTALLED / "node_modules/node/bin/node")}
KEYS = ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE_GENERATIVE_AI", "GROQ", "DEEPSEEK")
QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION", "DO_NOT_TRACK": "1"}
TOKENS = Tokens(700, 200, 0, 0, 90)
GOAL = {"ok": {"mode": "equals", "value": True}}


def endpoints(url):
    with_version = ("OPENAI_BASE_URL", "DEEPSEEK_API_BASE")
    without = (
        "ANTHROPIC_BASE_URL",
        "GOOGLE_GEMINI_BASE_URL",
        "GEMINI_API_BASE",
        "AZURE_OPENAI_ENDPOINT",
        "GROQ_API_BASE",
    )
    return dict.fromkeys(with_version, f"{url}/v1") | dict.fromkeys(without, url)


@pytest.fixture
def vendors(network, home, monkeypatch):
    shutil.copytree(Path(__file__).parent / "clients", home / "agent")
    for name, value in (network.environment() | QUIET | {f"{key}_API_KEY": "none" for key in KEYS}).items():
        monkeypatch.setenv(name, value)
    return [
        network.vendor(f"https://{name}.test", script=lambda _: Reply(tokens=TOKENS)) for name in ("usual", "other")
    ]


def check_round(home, agent, tasks, vendors, **settings):
    cases = [{"id": task["client"], "input": task, "goal_state": GOAL} for task in tasks]
    report = run(write_suite(home / "agent", *cases, agent=agent, repeats=1, concurrency=1, timeout=300, **settings))

    assert {each.case: each.error for each in report.round.attempts if each.outcome != "passed"} == {}
    bills = [bill for vendor in vendors for bill in vendor.bills]
    assert len(bills) == sum(len(task["urls"]) for task in tasks)
    counted = {each.case: each.spend.tokens for each in report.round.attempts}
    assert counted == {task["client"]: Tokens.sum([TOKENS] * len(task["urls"])) for task in tasks}


@pytest.mark.parametrize("where", ["code and environment", "dotenv", "dotenv that overrides"])
def test_pythons_clients(home, write, monkeypatch, vendors, where):
    agent = {"python": "ask:answer", "interpreter": str(INSTALLED / "bin/python")}
    for name, url in endpoints("https://usual.test").items():
        monkeypatch.delenv(name, raising=False) if where == "dotenv" else monkeypatch.setenv(name, url)
    if where == "code and environment":
        task, settings = {"dotenv": "", "urls": [None, "https://other.test"]}, {"model_hosts": ["other.test"]}
    else:
        write("agent/.env", "".join(f"{name}={url}\n" for name, url in endpoints("https://other.test").items()))
        task, settings = {"dotenv": "load" if where == "dotenv" else "override", "urls": [None]}, {}

    check_round(home, agent, [task | {"client": each.__name__} for each in CLIENTS], vendors, **settings)
    assert len(vendors[1].bills) == len(CLIENTS)


BEDROCK_AGENT = """
import anthropic, boto3
def answer(model):
    login = {"aws_access_key_id": "none", "aws_secret_access_key": "none", "region_name": "us-east-1"}
    client = boto3.client("bedrock-runtime", endpoint_url="https://bedrock.test", **login)
    ask = {"modelId": model, "messages": [{"role": "user", "content": [{"text": "hello"}]}]}
    client.converse(**ask)
    *_, last = client.converse_stream(**ask)["stream"]
    login = {"aws_access_key": "none", "aws_secret_key": "none", "aws_region": "us-east-1"}
    messages = anthropic.AnthropicBedrock(base_url="https://bedrock.test", **login).messages
    ask = {"model": model, "max_tokens": 64, "messages": [{"role": "user", "content": "hello"}]}
    messages.create(**ask)
    return {"ok": "metadata" in last and len(list(messages.create(**ask, stream=True))) == 3}
"""


def test_bedrocks_clients(home, write, network, vendors):
    bodies = {
        "converse": json.dumps(bedrock.WHOLE).encode(),
        "converse-stream": bedrock.event_stream(bedrock.EVENTS),
        "invoke": json.dumps(bedrock.MESSAGE).encode(),
        "invoke-with-response-stream": bedrock.event_stream(bedrock.CHUNKS),
    }
    network.vendor("https://bedrock.test", script=lambda request: Reply(raw=[bodies[request.path.split("/")[-1]]]))
    write("agent/agent.py", BEDROCK_AGENT)
    agent = {"python": "agent:answer", "interpreter": str(INSTALLED / "bin/python"), "provider": "aws"}
    agent["env"] = {"AWS_EC2_METADATA_DISABLED": "true"}
    case = {"id": "a", "input": bedrock.MODEL, "goal_state": GOAL}
    report = run(write_suite(home / "agent", case, agent=agent, repeats=1, model_hosts=["bedrock.test"]))

    [attempt] = report.round.attempts
    assert (attempt.error, attempt.outcome, attempt.spend.cost.unknown) == ("", "passed", 0)
    assert attempt.spend.tokens == Tokens.sum([bedrock.TOKENS, Tokens(input=10, output=5)] * 2)


@pytest.mark.parametrize("uses_proxies", ["", "1"])
@pytest.mark.parametrize("node", NODES)
def test_nodes_clients(home, monkeypatch, vendors, node, uses_proxies):
    monkeypatch.setenv("NODE_USE_ENV_PROXY", uses_proxies)
    agent = {"command": [NODES[node], "ask.cjs"], "env": {"NODE_PATH": str(INSTALLED / "node_modules")}}
    for name, url in endpoints("https://usual.test").items():
        monkeypatch.setenv(name, url)
    monkeypatch.setattr("outlay.meter.route._ANTHROPIC", "https://usual.test")
    both = ("ai_sdk_openai", "ai_sdk_anthropic", "openai_sdk")
    tasks = [{"client": name, "urls": [None, "https://other.test"]} for name in both]
    tasks.append({"client": "ai_sdk_google", "urls": ["https://other.test"]})

    check_round(home, agent, tasks, vendors, model_hosts=["other.test"])
    assert [each.path for each in vendors[0].requests if each.api == "messages"] == ["/v1/messages"]


@pytest.mark.parametrize("node", NODES)
def test_nodes_clients_with_a_dotenv_file(home, write, monkeypatch, vendors, node):
    command = [NODES[node], "--env-file=.env", "ask.cjs"]
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name)
    write("agent/.env", "OPENAI_BASE_URL=https://other.test/v1\nANTHROPIC_BASE_URL=https://other.test/v1\n")
    tasks = [{"client": name, "urls": [None]} for name in ("ai_sdk_openai", "ai_sdk_anthropic", "openai_sdk")]

    check_round(home, {"command": command, "env": {"NODE_PATH": str(INSTALLED / "node_modules")}}, tasks, vendors)
    assert len(vendors[1].bills) == len(tasks)
