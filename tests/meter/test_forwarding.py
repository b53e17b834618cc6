"""What reaches the upstream, what comes back, and where a call can go."""

import gzip
import json
import ssl
import subprocess
from base64 import b64encode
from shutil import which

import pytest
from yarl import URL

from outlay import OutlayError
from outlay.meter.calls import CallResult
from outlay.meter.route import Route, connection_options
from outlay.meter.upstreams import Upstreams
from tests.mock_vendor import KEY, TOKENS, MockVendor


def test_bytes_and_headers_pass_unchanged(rig):
    content = b'{ "model" : "m",\n"seed": 1.50 }'
    answer = b'{"usage": {"prompt_tokens": 1000, "completion_tokens": 100}} '
    rig.reply(raw=[answer], gzip=True, headers={"X-Request-Id": "r1", "Set-Cookie": "a=b"})
    url = rig.address.url("OPENAI_BASE_URL") + "/chat/completions?a=%2F+b"

    for _ in range(2):
        response = rig.send(url, content, {"OpenAI-Beta": "x", "Accept-Encoding": "gzip"}).getresponse()
        assert (gzip.decompress(response.read()), response.headers["X-Request-Id"]) == (answer, "r1")

    seen = rig.vendor.requests[1]
    assert (seen.path, seen.content) == ("/v1/chat/completions?a=%2F+b", content)
    assert dict(seen.headers) == {
        "Host": rig.vendor.url.removeprefix("http://"),
        "Content-Length": str(len(content)),
        "Authorization": f"Bearer {KEY}",
        "OpenAI-Beta": "x",
        "Accept-Encoding": "gzip",
    }


def test_a_request_of_many_megabytes_passes(rig):
    assert rig.call(image="A" * 30_000_000).status == 200
    assert len(rig.vendor.requests[0].body["image"]) == 30_000_000


@pytest.mark.parametrize("options", [None, {}, {"include_usage": False, "include_obfuscation": False}])
def test_a_streamed_chat_is_asked_for_usage_that_the_agent_never_sees(rig, options):
    response = rig.call(stream=True, stream_options=options, seed=2**70)

    asked = (options or {}) | {"include_usage": True}
    assert rig.vendor.requests[0].body == {"model": "m", "stream": True, "stream_options": asked, "seed": 2**70}
    assert b"prompt_tokens" not in response.content
    assert response.content.endswith(b"data: [DONE]\n\n")
    assert rig.reading.usage[0].tokens == TOKENS


def test_an_agent_that_asks_for_usage_gets_it(rig):
    assert b"prompt_tokens" in rig.call(stream=True, stream_options={"include_usage": True}).content


def test_a_compressed_request_is_read(rig):
    content = gzip.compress(json.dumps({"model": "packed", "stream": True}).encode())
    for path in ("/responses", "/chat/completions"):
        rig.send(rig.address.url("OPENAI_BASE_URL") + path, content, {"Content-Encoding": "gzip"}).getresponse().read()

    assert rig.vendor.requests[0].content == content
    assert [call.model for call in rig.books.calls] == ["packed"] * 2
    assert [reading.unknown for reading in rig.books.readings] == [""] * 2


def test_the_upstream_is_offered_only_encodings_that_the_meter_reads(rig):
    rig.call(headers={"Accept-Encoding": "br, gzip;q=0.8, zstd"})

    assert rig.vendor.requests[0].headers["Accept-Encoding"] == "gzip;q=0.8, zstd"


def test_a_base_urls_path_query_and_login_are_kept_from_the_agent_and_sent_upstream(rig):
    rig.open(OPENAI_BASE_URL=rig.vendor.url.replace("//", "//me:p%40ss@") + "/team/a/v1/?api-version=1")

    rig.call()

    [seen] = rig.vendor.requests
    assert seen.path == "/team/a/v1/chat/completions?api-version=1"
    assert seen.headers["Authorization"] == "Basic " + b64encode(b"me:p@ss").decode()
    assert rig.address.url("OPENAI_BASE_URL").endswith("/OPENAI_BASE_URL/v1")
    assert "p@ss" in rig.meter.secrets


def test_credentials_are_noted_for_redaction_and_kept_out_of_records(rig):
    url = rig.address.url("GOOGLE_GEMINI_BASE_URL") + "/v1beta/models/m:generateContent?key=in-query"

    rig.send(url, "{}", {"X-Goog-Api-Key": "in-header", "Idempotency-Key": "public"}).getresponse().read()

    assert rig.meter.secrets == {KEY, f"Bearer {KEY}", "in-query", "in-header"}
    assert not any(secret in repr((rig.books.calls, rig.books.readings)) for secret in rig.meter.secrets)


@pytest.mark.parametrize(
    "path", ["/", "/wrong/OPENAI_BASE_URL/v1/models", "/{}/OTHER/v1", "/{}/OPENAI_BASE_URL/%2e%2e/models"]
)
def test_only_a_runs_own_address_is_forwarded(rig, path):
    response = rig.send(rig.meter.origin + path.format(rig.address.token), "{}").getresponse()

    assert (response.status, rig.vendor.requests) == (404, [])


def test_a_websocket_is_turned_back_to_http(rig):
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}

    response = rig.send(rig.address.url("OPENAI_BASE_URL") + "/responses", None, upgrade, "GET").getresponse()

    assert (response.status, rig.vendor.requests) == (426, [])


def test_a_redirect_under_the_upstream_leads_back_through_the_meter(rig):
    rig.reply(status=307, headers={"Location": "/v2/chat/completions"})

    location = rig.call().headers["Location"]

    assert location == rig.address.root("OPENAI_BASE_URL") + "/v2/chat/completions"
    assert rig.reading == CallResult(status=307)


def test_a_redirect_elsewhere_is_not_followed_and_is_unknown(rig):
    with MockVendor() as other:
        rig.reply(status=307, headers={"Location": f"{other.url}/v1/chat/completions"})

        assert rig.call().headers["Location"] == f"{other.url}/v1/chat/completions"
        assert ("redirected" in rig.reading.unknown, other.requests) == (True, [])


def test_the_users_proxy_carries_the_call_and_the_agent_is_told_to_skip_it(rig):
    rig.open(OPENAI_BASE_URL="http://models.invalid/v1", HTTP_PROXY=rig.vendor.url, NO_PROXY="intranet")

    rig.call()

    assert rig.vendor.requests[0].path == "http://models.invalid/v1/chat/completions"
    assert rig.reading.usage[0].tokens == TOKENS
    assert rig.address.environment()["no_proxy"] == "intranet,127.0.0.1"


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_gives_no_tunnel_is_free_and_keeps_its_password(rig, scheme):
    proxy = rig.vendor.url.replace("http://", f"{scheme}://me:hunter2@")
    rig.open(OPENAI_BASE_URL="https://models.invalid/v1", HTTPS_PROXY=proxy)

    response = rig.call()

    assert (response.status, rig.reading, b"hunter2" in response.content) == (502, CallResult(unreachable=True), False)


@pytest.mark.parametrize(
    ("base", "no_proxy", "proxy"),
    [
        ("https://a.example.com", "", "http://proxy.invalid:3128"),
        ("https://a.example.com", "other, .example.com", None),
        ("https://a.example.com", "*", None),
        ("https://a.example.com", "*.EXAMPLE.com", None),
        ("https://a.example.com", "a.example.com:443", None),
        ("https://a.example.com", "ample.com,a.example.com:8443,", "http://proxy.invalid:3128"),
        ("https://10.1.2.3", "10.0.0.0/8", None),
        ("https://11.1.2.3", "10.0.0.0/8", "http://proxy.invalid:3128"),
        ("https://localhost:8443", "", None),
        ("http://a.example.com", "", None),
    ],
)
def test_which_upstreams_are_reached_through_the_proxy(base, no_proxy, proxy):
    upstreams = Upstreams.of({"OPENAI_BASE_URL": base, "https_proxy": "proxy.invalid:3128", "NO_PROXY": no_proxy})

    assert connection_options(upstreams, URL(base))["proxy"] == proxy


@pytest.mark.skipif(not which("openssl"), reason="needs openssl")
def test_an_upstreams_certificate_is_checked_against_the_agents_authorities(rig, home):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=mock -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")

    with MockVendor(tls=tls) as vendor:
        rig.open(**vendor.environment())
        assert (rig.call().status, rig.reading, vendor.bills) == (502, CallResult(unreachable=True), [])

        rig.open(**vendor.environment(), NODE_EXTRA_CA_CERTS=str(home / "cert.pem"), SSL_CERT_FILE="missing.pem")
        assert (rig.call().status, rig.reading.usage[0].tokens) == (200, TOKENS)


@pytest.mark.parametrize(
    ("base", "path", "reached"),
    [
        ("", "/messages", "https://api.anthropic.com/v1/messages"),
        ("", "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ("", "/api/hello", "https://api.anthropic.com/api/hello"),
        ("https://gateway.test", "/messages", "https://gateway.test/messages"),
    ],
)
def test_a_client_that_adds_the_version_only_for_anthropics_own_address_reaches_it(base, path, reached):
    upstreams = Upstreams.of({"ANTHROPIC_BASE_URL": base})

    assert str(Route(upstreams.routes["ANTHROPIC_BASE_URL"], "http://meter.test", path).url("")) == reached


def test_a_vendors_own_address_is_the_default():
    routes = Upstreams.of({"ANTHROPIC_BASE_URL": " "}).routes

    assert [route.origin + route.root + route.version for route in routes.values()] == [
        "https://api.openai.com/v1",
        "https://api.anthropic.com",
        "https://generativelanguage.googleapis.com",
    ]


def test_an_older_variable_is_metered_and_leads_no_other_client_to_its_host(rig):
    rig.open(OPENAI_BASE_URL="", OPENAI_API_BASE=f"{rig.vendor.url}/old/v1")
    routes = rig.address.upstreams.routes

    assert (routes["OPENAI_API_BASE"].root, routes["OPENAI_BASE_URL"].origin) == ("/old", "https://api.openai.com")
    assert "OPENAI_BASE_URL" not in rig.address.environment()
    assert "OPENAI_BASE_URL" in rig.address.environment(for_vendors_client=True)
    assert rig.address.environment()["OPENAI_API_BASE"].startswith(rig.meter.origin)


@pytest.mark.parametrize("url", ["localhost:8000/hunter2", "ftp://me:hunter2@host", "http://host:hunter2", "http://"])
def test_a_bad_base_url_is_refused_without_being_shown(url):
    with pytest.raises(OutlayError, match="OPENAI_BASE_URL is not an http") as caught:
        Upstreams.of({"OPENAI_BASE_URL": url})

    assert "hunter2" not in str(caught.value)


def test_each_credential_is_handed_over_once(rig):
    taken = []
    for key in ("first-key", "first-key", "second-key"):
        rig.call(headers={"Authorization": key})
        taken.append(rig.meter.take_new_secrets())

    assert taken == [{"first-key"}, set(), {"second-key"}]
