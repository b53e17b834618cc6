import json
import threading
from datetime import UTC, datetime
from decimal import Decimal, localcontext
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlay import OutlayError, Tokens
from outlay.core.usage import ModelUsage
from outlay.pricing.book import load_prices
from outlay.pricing.corrections import PEAK_MODELS

HUNDRED_K = Tokens(input=100_000)


def price(model, tokens=HUNDRED_K, on="2026-11-01", **options):
    return (
        load_prices().price(ModelUsage(model, tokens, **options), datetime.fromisoformat(on).replace(tzinfo=UTC)).total
    )


@pytest.mark.parametrize(
    ("model", "tokens", "options", "dollars"),
    [
        ("gpt-5.4-mini", Tokens(100_000, output=10_000), {}, "0.12"),
        ("GPT-5.4-mini-2026-03-17", HUNDRED_K, {}, "0.075"),
        ("openai/gpt-5.4-mini", HUNDRED_K, {}, "0.075"),
        ("gpt-5.4-mini", HUNDRED_K, {"provider": "my-gateway"}, "0.075"),
        ("gpt-5.6-sol", HUNDRED_K, {"on": "2026-08-20T23:59"}, "0.50"),
        ("gpt-5.6-sol", HUNDRED_K, {"on": "2026-08-21"}, "0.40"),
        ("gpt-5.5", Tokens(270_540, 7_936, output=630), {}, "2.741686"),
        ("claude-sonnet-4-5", Tokens(200_000), {}, "0.60"),
        ("claude-sonnet-4-5", Tokens(200_001), {}, "1.200006"),
        ("claude-sonnet-4-5", Tokens(300_000), {"summed": True}, "0.90"),
        ("claude-opus-4-6[1m]", Tokens(cache_write_1h=100_000), {}, "1.00"),
        ("claude-opus-4-6", Tokens(), {"searches": 3}, "0.03"),
        ("claude-opus-4-6", HUNDRED_K, {"tier": "fast"}, "3.00"),
        ("claude-opus-4-8", HUNDRED_K, {"tier": "fast"}, "1.00"),
        ("claude-opus-4-6", HUNDRED_K, {"region": "us", "searches": 1}, "0.56"),
        ("gpt-5.4", HUNDRED_K, {"tier": "priority"}, "0.50"),
        ("gpt-5.4", HUNDRED_K, {"tier": "priority", "on": "2026-06-01"}, "0.50"),
        ("gpt-6.1-sol", HUNDRED_K, {"tier": "priority"}, "0.40"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", HUNDRED_K, {}, "0.33"),
        ("claude-sonnet-4-5@20250929", HUNDRED_K, {}, "0.30"),
        ("gemini-2.5-pro", HUNDRED_K, {"on": "2026-12-02"}, "0.075"),
        ("gemini-2.5-pro", HUNDRED_K, {"on": "2026-12-02", "provider": "google-vertex"}, "0.125"),
        ("gpt-oss-120b", Tokens(20_000, 80_000, output=5000), {"provider": "cerebras"}, "0.03875"),
        ("gemini-3.1-pro-preview-customtools", Tokens(100_000, output=10_000), {}, "0.32"),
        ("text-embedding-3-small", Tokens(100_000, output=16_000), {}, "0.002"),
        ("gpt-5.4", HUNDRED_K, {"provider": "openai", "region": "eu"}, "0.275"),
        ("gpt-5.2", HUNDRED_K, {"provider": "openai", "region": "eu"}, "0.175"),
        ("deepseek-v4-pro", HUNDRED_K, {"on": "2026-11-06T07:00"}, "0.132"),
        ("deepseek-v4-pro", HUNDRED_K, {"on": "2026-11-06T05:00"}, "0.066"),
        ("deepseek-v4-pro", HUNDRED_K, {"on": "2026-11-07T07:00"}, "0.066"),
        ("deepseek-v4-pro", HUNDRED_K, {"on": "2026-08-22T07:00"}, "0.132"),
        ("deepseek-v4-pro", HUNDRED_K, {"on": "2026-08-14T07:00"}, "0.0435"),
        ("deepseek-v4-pro", HUNDRED_K, {"on": "2026-08-16T16:00"}, "0.066"),
        ("deepseek-v4-flash", HUNDRED_K, {"on": "2026-09-01T07:00"}, "0.044"),
        ("deepseek-v4-flash", HUNDRED_K, {"on": "2026-11-02T07:00"}, "0.03"),
    ],
)
def test_list_prices(model, tokens, options, dollars):
    with localcontext(prec=2):
        assert price(model, tokens, **options) == Decimal(dollars)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("gpt-5.4-banana", {}),
        ("gpt-5.4-2099-01-01", {}),
        ("claude-opus-4-6-fast", {}),
        ("claude-sonnet-4-5-9", {}),
        ("opus", {}),
        ("codex-auto-review", {}),
        ("", {}),
        ("a|b\t\n", {}),
        ("claude-haiku-4-5", {"tier": "fast"}),
        ("gpt-5.4", {"tier": "scale"}),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", {"searches": 1}),
    ],
)
def test_what_has_no_rate_is_unpriced_and_never_free(model, options):
    assert price(model, **options) is None


def test_a_rate_from_before_its_record_is_marked_assumed():
    book = load_prices()

    assert "only recorded from 2026-10-12" in book.tariff("gpt-5.4", datetime(2026, 6, 1), tier="priority").assumed
    assert book.tariff("gpt-5.4", datetime(2026, 11, 1), tier="priority").assumed == ""


@pytest.fixture(scope="module")
def oracle():
    from genai_prices import Usage, calc_price, data

    makers = [each for each in data.providers if each.id in ("anthropic", "openai", "deepseek")]
    models = [(each.id, model.id) for each in makers for model in each.models if model.is_match(model.id)]
    return Usage, calc_price, [each for each in models if not each[1].startswith(PEAK_MODELS)]


@settings(max_examples=300)
@given(st.data(), st.tuples(*[st.integers(0, 150_000)] * 4), st.datetimes(datetime(2025, 1, 1), datetime(2027, 6, 1)))
def test_the_book_agrees_with_genai_prices(oracle, data, counts, at):
    usage_of, calc_price, models = oracle
    (provider, model), at = data.draw(st.sampled_from(models)), at.replace(tzinfo=UTC)
    tokens = Tokens(*counts[:3], 0, counts[3])
    usage = usage_of(
        input_tokens=tokens.prompt, cache_read_tokens=counts[1], cache_write_tokens=counts[2], output_tokens=counts[3]
    )
    theirs = calc_price(usage, model, provider_id=provider, genai_request_timestamp=at)

    ours = load_prices().price(ModelUsage(model, tokens, provider=provider), at).total

    if ours is None:
        assert None in (theirs.model_price.input_mtok, theirs.model_price.output_mtok)
    else:
        assert ours == theirs.total_price


OWN = """
[aliases]
"codex-auto-review" = "gpt-5.4"

[[rates]]
model = "gpt-5.4"
since = 2026-10-01
input = 0.1
output = 1

[[rates]]
model = "local"
input = 0
output = 0

[[rates]]
model = "local"
above = 1000
input = 1.5
output = 2
"""


def test_own_rates_win_from_their_date_and_change_the_version(write, monkeypatch):
    before = load_prices().version
    monkeypatch.setenv("OUTLAY_PRICES", str(write("mine.toml", OWN)))

    assert price("codex-auto-review") == price("gpt-5.4-2026-03-05") == Decimal("0.01")
    assert price("gpt-5.4", on="2026-09-30") == Decimal("0.25")
    assert (price("local", Tokens(1000)), price("local")) == (0, Decimal("0.15"))
    assert load_prices().version != before


def test_a_cache_rate_that_own_rates_leave_out_is_unknown_unless_the_model_is_free(write, monkeypatch):
    monkeypatch.setenv("OUTLAY_PRICES", str(write("mine.toml", OWN + "[[rates]]\nmodel='free'\ninput=0\noutput=0")))

    assert price("gpt-5.4", Tokens(10, cache_read=1000)) is None
    assert price("free", Tokens(1, 2, 3, 4, 5)) == 0


@pytest.mark.parametrize("name", ["Claude-Opus-4-6[1m]", " claude-opus-4-6 ", "models/claude-opus-4-6"])
def test_own_rates_and_aliases_take_a_name_as_a_log_spells_it(write, monkeypatch, name):
    text = f"aliases = {{'mine[1m]' = '{name}'}}\n[[rates]]\nmodel='{name}'\ninput=1\noutput=1"
    monkeypatch.setenv("OUTLAY_PRICES", str(write("mine.toml", text)))

    assert price(name) == price("mine[1m]") == Decimal("0.1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[rates]]\nmodel='m'\ninput=1", "has no `output`"),
        ("[[rates]]\nmodel='m'\ninput=-1\noutput=1", "input of 'm' is '-1'"),
        ("[[rates]]\nmodel='m'\ninput=nan\noutput=1", "input of 'm' is 'nan'"),
        ("[[rates]]\nmodel='m'\ninput=1\noutput=1\ncached=1", "unknown key 'cached'"),
        ("[[rates]]\nmodel='m'\ninput=1\noutput=1\nabove=5", "only long-context"),
        ("[[rates]]\nmodel='m'\ninput=1\noutput=1\n" * 2, "two entries"),
        ("[[rates]]\nmodel=''\ninput=1\noutput=1", "model is empty"),
        ("rates = [", "not valid TOML"),
        ("[[rates]]\nmodel =\xa0'm'", r"mend .model =\\xa0"),
        pytest.param("rates = " + "9" * 5000, "not valid TOML", id="overlong number"),
    ],
)
def test_a_slip_in_own_rates_is_an_error(write, monkeypatch, text, message):
    monkeypatch.setenv("OUTLAY_PRICES", str(write("mine.toml", text)))

    with pytest.raises(OutlayError, match=message):
        load_prices()


def test_the_command_shows_rates_and_their_source(cli):
    standard = cli.json("prices", "claude-opus-4-6", "--on", "2026-03-12")["rates"][1]

    assert (standard["above"], standard["input"], standard["source"]) == (
        200_000,
        "10",
        "genai-prices 0.4.2, anthropic",
    )
    assert "fast mode at 6 times" in " ".join(cli("prices", "claude-opus-4-6").stdout.split())
    assert "is unpriced" in cli.refusal("prices", "gpt-5.4-banana")


def test_an_update_lists_its_changes_and_a_bad_feed_changes_nothing(cli, write, home):
    models = [{"id": name, "match": {"equals": name}, "prices": {"input_mtok": 0.3}} for name in ("gpt-5.4", "gpt-new")]
    write("feed.json", json.dumps({"units": {}, "providers": [{"id": "openai", "models": models}]}))
    write("bad.json", "<html>")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=home)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        update = cli.json("prices", "--update", f"{url}/feed.json")
        assert "not a price feed" in cli.refusal("prices", "--update", f"{url}/bad.json")
        assert "404" in cli.refusal("prices", "--update", f"{url}/absent.json")
        server.shutdown()

    assert (update["added"], update["changed"]) == (["openai/gpt-new"], ["openai/gpt-5.4"])
    assert price("gpt-new") == Decimal("0.03")


def test_a_feed_with_a_bad_pattern_is_refused(cli, write):
    model = {"id": "gpt-5.4", "match": {"regex": "("}, "prices": {"input_mtok": 1}}
    feed = write("feed.json", json.dumps([{"id": "openai", "models": [model]}]))

    assert "not a price feed" in cli.refusal("prices", "--update", feed)
