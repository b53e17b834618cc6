"""The meter as an agent's HTTP and HTTPS proxy."""

import asyncio
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import urllib.request
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from outlay.meter.calls import Tunnel
from outlay.meter.upstreams import Upstreams
from tests.meter.rig import eventually
from tests.mock_vendor import MockVendor, Reply

BODY = json.dumps({"model": "m"}).encode()
REJECTED = "a client rejected the meter's certificate for models.test"


@pytest.fixture
def become(rig, network, monkeypatch):
    """Give this process an agent's environment."""

    def become(*model_hosts, **own):
        for name, value in rig.open_proxy(network.environment() | own, model_hosts).items():
            monkeypatch.setenv(name, value)

    return become


def post(origin, context=None, path="/v1/chat/completions"):
    context = context or ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=context))
    with opener.open(origin + path, BODY, timeout=60) as response:
        return json.load(response)


def proxy_address():
    parts = urlsplit(os.environ["https_proxy"])
    return parts.hostname, parts.port


def tunnel_to(host, context):
    connection = HTTPSConnection(*proxy_address(), context=context, timeout=60)
    connection.set_tunnel(host)
    return closing(connection)


def tokens(books):
    return [used.tokens for reading in books.readings for used in reading.usage]


@pytest.mark.parametrize("origin", ["https://models.test", "http://models.test"])
@pytest.mark.parametrize("variable", ["", "AZURE_OPENAI_ENDPOINT", "GEMINI_API_BASE", "my_llm_base_url"])
def test_a_model_host_is_metered_and_reached_through_the_callers_proxy(rig, network, become, origin, variable):
    vendor = network.vendor(origin)
    become(**{variable: f"{origin}/v1"}) if variable else become("models.test")

    assert post(origin)["model"] == "m"
    books = rig.next_run()
    assert (tokens(books), books.tunnels, books.calls[0].provider) == ([vendor.tokens], [], "models.test")
    assert vendor.requests[0].headers["host"] == "models.test"


def test_which_hosts_serve_models():
    named = {"GROQ_BASE_URL": "https://a.test/v1", "STRIPE_API_BASE": "https://b.test", "LLM_URL": "http://[::1]:81"}
    upstreams = Upstreams.of(named, ["c.test", "d.test:8000"])

    for host, port in [("api.groq.com", 443), ("a.test", 443), ("c.test.", 9), ("d.test", 8000), ("::1", 81)]:
        assert upstreams.is_model_host(host, port)
    for host, port in [("storage.googleapis.com", 443), ("b.test", 443), ("d.test", 443), ("::1", 82)]:
        assert not upstreams.is_model_host(host, port)


@pytest.mark.parametrize("origin", ["https://search.test", "http://search.test"])
def test_any_other_host_is_untouched_and_named_once(rig, network, become, origin):
    vendor = network.vendor(origin)
    become(STRIPE_API_BASE=origin)

    for context in (None, network.trust()):  # the second accepts only the host's own certificate
        post(origin, context, "/messages")
    books = rig.next_run()
    assert (books.calls, books.tunnels) == ([], [Tunnel("search.test")])
    assert [(each.content, each.headers["transfer-encoding"]) for each in vendor.requests] == [(BODY, None)] * 2


@pytest.mark.parametrize("origin", ["https://absent.test", "http://127.0.0.1:1"])
def test_a_host_that_is_down_is_an_error_and_not_a_reply(become, origin):
    become()

    with pytest.raises(OSError) as raised:
        post(origin)
    assert not isinstance(raised.value, urllib.error.HTTPError)


def test_a_local_service_works_and_a_local_model_server_is_metered(rig, become):
    become()
    with MockVendor() as service:
        (
            post(service.url, path="/messages"),
            post(rig.vendor.url),
            post(rig.vendor.url.replace("127.0.0.1", "localhost")),
        )

    books = rig.next_run()
    assert (len(tokens(books)), len(service.requests)) == (2, 1)
    assert books.tunnels == [Tunnel(f"localhost:{urlsplit(service.url).port}")]


def test_a_model_call_in_plain_http_to_a_host_that_is_not_listed_is_unknown(rig, network, become):
    network.vendor("http://other.test")
    become()

    post("http://other.test")
    assert [each.unread for each in rig.next_run().tunnels] == [
        "other.test:80 serves models; list it under `model_hosts`"
    ]


def test_a_connection_to_ollamas_port_is_unknown(rig, become):
    become()
    with socket.create_connection(proxy_address()) as told:
        told.sendall(b"DIRECT localhost:11434 HTTP/1.1\r\n\r\n")
        told.recv(1)

    assert rig.next_run().tunnels == [
        Tunnel("localhost:11434", "localhost:11434 serves models; list it under `model_hosts`")
    ]


def test_the_agents_own_host_header_is_kept(rig):
    rig.call(), rig.call(headers={"Host": "ingress.test"})

    assert [each.headers["host"] for each in rig.vendor.requests] == [urlsplit(rig.vendor.url).netloc, "ingress.test"]


@pytest.mark.parametrize("path", ["/v1/traces/ingest", "/api/event_logging/batch", "/api/event_logging/v2/batch"])
def test_what_an_agent_sdk_tells_its_vendor_is_free(rig, path):
    rig.send(rig.address.root("OPENAI_BASE_URL") + path, b"{}").getresponse().read()

    assert (len(rig.vendor.requests), rig.next_run().calls) == (1, [])


def test_local_services_are_reached_directly_where_none_serves_models(rig):
    remote = dict.fromkeys(("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), "https://models.test")

    assert rig.open_proxy(remote)["no_proxy"] == "localhost,127.0.0.1,::1"


def test_a_base_url_that_is_sent_through_the_proxy_is_one_call(rig, become):
    become("127.0.0.1")
    with closing(HTTPConnection(*proxy_address())) as connection:
        connection.request("POST", os.environ["OPENAI_BASE_URL"] + "/chat/completions", BODY)
        connection.getresponse().read()

    assert tokens(rig.next_run()) == [rig.vendor.tokens]


def test_a_client_that_rejects_the_certificate_is_tunnelled_from_then_on(rig, network, become):
    vendor = network.vendor("https://models.test")
    become("models.test")
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
        post("https://models.test", network.trust())
    eventually(lambda: rig.books.tunnels)
    assert rig.next_run().tunnels == [Tunnel("models.test", REJECTED, broke_connection=True)]

    with tunnel_to("models.test", network.trust()) as connection:
        for _ in range(2):  # a connection that outlives its run counts in the next one too
            connection.request("POST", "/v1/chat/completions", BODY)
            connection.getresponse().read()
            assert rig.next_run().tunnels == [Tunnel("models.test", REJECTED)]
        rig.wait(rig.address.release())
        with pytest.raises(OSError):  # and between runs it carries nothing
            connection.request("POST", "/v1/chat/completions", BODY)
            connection.getresponse()
    assert len(vendor.bills) == 2


@pytest.mark.parametrize("earlier_client", ["the same", "another", ""])
def test_hanging_up_after_the_handshake_is_a_rejection_unless_the_connection_was_a_spare(
    rig, network, become, earlier_client
):
    network.vendor("https://models.test")
    become("models.test")
    if earlier_client:
        post("https://models.test")
    with tunnel_to("models.test", ssl.create_default_context()) as connection:
        if earlier_client == "another":
            connection.set_tunnel("models.test", headers={"User-Agent": "Wget"})
        connection.connect()
        connection.sock.unwrap()
    eventually(lambda: all(each.is_closing() for each in list(rig.address.connections)))

    assert bool(rig.next_run().tunnels) is (earlier_client != "the same")


@pytest.mark.parametrize("wants_clients_certificate", [False, True])
def test_a_host_that_only_the_client_can_talk_to_is_tunnelled(rig, network, become, wants_clients_certificate):
    network.vendor("https://models.test")
    if wants_clients_certificate:
        network.authority.server_context("models.test").verify_mode = ssl.CERT_REQUIRED
        become("models.test")
    else:
        become("models.test", SSL_CERT_FILE="", NODE_EXTRA_CA_CERTS="")

    with pytest.raises(OSError, match="502"):
        post("https://models.test", ssl._create_unverified_context())
    network.authority.server_context("models.test").verify_mode = ssl.CERT_NONE
    assert post("https://models.test", ssl._create_unverified_context())["model"] == "m"
    assert [each.broke_connection for each in rig.next_run().tunnels] == [True, False]


def test_grpc_is_tunnelled_at_once(rig, network, become):
    network.vendor("https://models.test")
    become("models.test")
    context = network.trust()
    context.set_alpn_protocols(["h2"])

    post("https://models.test", context)
    assert rig.next_run().tunnels == [Tunnel("models.test", "a client spoke gRPC or only HTTP/2 to models.test")]


def test_a_websocket_to_a_model_host_works_and_is_unread(rig, network, become):
    def echo():
        with tls.wrap_socket(listener.accept()[0], server_side=True) as peer:
            assert peer.recv(1000).startswith(b"GET /v1/realtime?model=m HTTP/1.1\r\n")
            peer.sendall(b"HTTP/1.1 101 Switching Protocols\r\n\r\n")
            peer.sendall(peer.recv(1000).upper())

    become("models.test")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        tls, network.ports["models.test"] = network.authority.server_context("models.test"), listener.getsockname()[1]
        threading.Thread(target=echo, daemon=True).start()
        with tunnel_to("models.test", ssl.create_default_context()) as connection:
            connection.request("GET", "/v1/realtime?model=m", headers={"Connection": "Upgrade", "Upgrade": "websocket"})
            assert connection.sock.recv(1000).startswith(b"HTTP/1.1 101")
            connection.sock.sendall(b"frame")
            assert connection.sock.recv(1000) == b"FRAME"

    assert rig.next_run().tunnels == [Tunnel("models.test", "a client used a WebSocket to models.test")]


def test_the_login_of_the_callers_proxy_is_used_for_the_agent_and_for_no_one_else(rig, network, become):
    network.vendor("https://models.test"), network.vendor("https://search.test")
    become("models.test", https_proxy=network.url.replace("//", "//me:p%40ss@"))

    post("https://models.test"), post("https://search.test")
    with pytest.raises(OSError, match="407"), tunnel_to("search.test", network.trust()) as connection:
        connection.connect()
    assert network.asked == [("models.test", "me:p@ss"), ("search.test", "me:p@ss")]


def test_no_private_key_is_written_or_copied_and_the_files_go_with_the_meter(rig, network, become, write):
    network.vendor("https://models.test")
    own = write(
        "own.pem", network.authority.certificate + b"-----BEGIN PRIVATE KEY-----\nAA\n-----END PRIVATE KEY-----"
    )
    become("models.test", SSL_CERT_FILE=str(own))
    post("https://models.test")

    folder = Path(os.environ["SSL_CERT_FILE"]).parent
    assert {b"PRIVATE" in file.read_bytes() for file in folder.iterdir()} == {False}
    rig.wait(rig.meter.__aexit__())
    assert not folder.exists()


def test_a_signed_request_is_not_changed(rig):
    rig.call(stream=True, headers={"Authorization": "AWS4-HMAC-SHA256 x", "Accept-Encoding": "br, gzip"})

    [request] = rig.vendor.requests
    assert ("stream_options" in request.body, request.headers["accept-encoding"]) == (False, "br, gzip")


@pytest.mark.parametrize("stream", [False, True])
def test_the_vendors_sdks_are_metered_with_a_url_in_the_code(rig, network, become, stream):
    import anthropic
    import openai
    from google import genai

    vendor, url = network.vendor("https://models.test", script=lambda _: Reply(gzip=True)), "https://models.test"
    become("models.test")
    ask = {"model": "m", "messages": [{"role": "user", "content": "hello"}], "stream": stream}

    list(openai.OpenAI(base_url=f"{url}/v1").chat.completions.create(**ask))
    list(openai.AzureOpenAI(azure_endpoint=url, api_key="k", api_version="2024-10-21").chat.completions.create(**ask))
    list(anthropic.Anthropic(base_url=url).messages.create(**ask, max_tokens=64))
    with genai.Client(http_options={"base_url": url}) as client:
        generate = client.models.generate_content_stream if stream else client.models.generate_content
        list(generate(model="m", contents="hello"))

    assert len(vendor.bills) == 4
    assert tokens(rig.next_run()) == [bill.tokens for bill in vendor.bills]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize("login", ["", "me:secret@"])
def test_nodes_fetch_is_metered_and_reaches_other_hosts_as_it_would_alone(rig, network, become, monkeypatch, login):
    origins = ["https://models.test", "http://plain.test", "https://search.test"]
    vendors = [network.vendor(origin) for origin in origins]
    origins[2] += f":{network.ports.pop('search.test')}"  # the caller's proxy, which fetch ignores, does not lead there
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **options: look_up("127.0.0.1", *rest, **options))
    become("models.test", "plain.test", https_proxy=network.url.replace("//", f"//{login}"))
    script = """
    const ask = (url) => fetch(url + "/chat/completions", {method: "POST", body: "{}"}).then((r) => r.json());
    const urls = [...process.argv.slice(1), process.env.OPENAI_BASE_URL];
    for (const round of [1, 2]) await Promise.all(urls.map(ask));
    """

    subprocess.run(["node", "--input-type=module", "-e", script, *origins], check=True, timeout=120)
    books = rig.next_run()
    assert [len(vendor.bills) for vendor in (*vendors, rig.vendor)] == [2, 2, 2, 2]
    assert (len(tokens(books)), books.tunnels) == (6, [Tunnel("search.test")])


def test_rejections_by_an_async_sdk_and_by_node_are_noticed(rig, network, become):
    import openai

    vendors = [network.vendor("https://models.test"), network.vendor("https://node.test")]
    become("models.test", "node.test")

    async def ask():
        http = openai.DefaultAsyncHttpxClient(verify=network.trust())
        async with openai.AsyncOpenAI(base_url="https://models.test/v1", http_client=http) as client:
            await client.chat.completions.create(model="m", messages=[])

    asyncio.run(ask())
    assert len(vendors[0].bills) == 1
    if shutil.which("node"):
        own = os.environ | {"NODE_EXTRA_CA_CERTS": str(network.authority_file)}
        assert subprocess.run(["node", "-e", "fetch('https://node.test')"], env=own, capture_output=True).returncode
        eventually(lambda: "node.test" in rig.address.upstreams.unread_hosts)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("host", ["models.test", "search.test"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_large_bodies_pass_whole_both_ways(rig, network, become, write, scheme, host):
    text = os.urandom(2_000_000).hex()
    vendor = network.vendor(f"{scheme}://{host}", script=lambda _: Reply(text=text))
    become("models.test")
    body = write("body.json", json.dumps({"model": "m", "prompt": text}))

    url = f"{scheme}://{host}/v1/chat/completions"
    reply = subprocess.check_output(["curl", "-sS", "--data-binary", f"@{body}", url], timeout=120)
    assert json.loads(reply)["choices"][0]["message"]["content"] == vendor.requests[0].body["prompt"] == text
    assert len(rig.next_run().calls) == (host == "models.test")
