"""Who sells a call, and whose rate a name leads to."""

import re
from datetime import datetime

import pytest

from outlay.pricing import hosts
from outlay.pricing.book import load_prices
from outlay.pricing.catalogue import BUNDLED, Catalogue
from outlay.pricing.hosts import Seller, is_model_host, seller_at

AT = datetime(2026, 11, 2)
SONNET = "anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize(
    ("url", "seller"),
    [
        ("https://api.groq.com/openai/v1/chat/completions", Seller("groq")),
        ("https://API.OpenAI.com.:443/v1/responses", Seller("openai")),
        ("https://eu.api.openai.com/v1/responses", Seller("openai", "eu")),
        ("https://shop.openai.azure.com/openai/v1/responses", Seller("azure")),
        ("https://us-east5-aiplatform.googleapis.com/v1/projects", Seller("vertex", "us-east5")),
        ("https://router.huggingface.co/groq/openai/v1/chat/completions", Seller("huggingface_groq")),
        ("https://api.groq.com.gateway.test/v1", Seller("api.groq.com.gateway.test")),
    ],
)
def test_the_host_names_the_seller_unless_the_configuration_does(url, seller):
    assert seller_at(url) == seller
    assert seller_at(url, "cerebras").provider == "cerebras"


def test_a_host_that_serves_much_else_is_no_model_host():
    assert is_model_host("generativelanguage.googleapis.com")
    assert not any(map(is_model_host, ("storage.googleapis.com", "api.cloudflare.com", "xapi.openai.com")))


def test_every_seller_in_the_book_has_a_host():
    listed = {re.sub("[/_].*", "", name) for name in Catalogue.read(BUNDLED).models()}

    assert listed - {*hosts._MODEL_HOSTS.values(), *hosts._SHARED_HOSTS.values()} == {"openai-decisions"}


@pytest.mark.parametrize(
    ("spelling", "name", "provider"),
    [
        ("z-ai/glm-4.7", "glm-4.7", "zai"),
        ("claude-opus-4-6@default", "claude-opus-4-6", "vertex"),
        (f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.{SONNET}", f"us.{SONNET}", "aws"),
        (f"bedrock/converse/global.{SONNET}", f"global.{SONNET}", "aws"),
        (f"anthropic/bedrock/us.{SONNET}", f"us.{SONNET}", "aws"),
        ("grok/grok-4", "grok-4", "x-ai"),
        ("moonshot/kimi-k2.5", "kimi-k2.5", "moonshotai"),
        ("google/vertex/gemini-2.5-pro", "gemini-2.5-pro", "vertex"),
        ("projects/p/locations/global/publishers/google/models/gemini-2.5-pro", "gemini-2.5-pro", "vertex"),
        ("anthropic/vertex/claude-sonnet-4-5@20250929", "claude-sonnet-4-5", "vertex"),
        ("openai-api/deepseek/deepseek-chat", "deepseek-chat", "deepseek"),
        ("together_ai/openai/gpt-oss-120b", "openai/gpt-oss-120b", "together"),
        ("openrouter/z-ai/glm-4.7", "z-ai/glm-4.7", "openrouter"),
    ],
)
def test_other_programs_spellings_lead_to_the_sellers_own_rates(spelling, name, provider):
    tariff = load_prices().tariff(spelling, AT)

    assert tariff == load_prices().tariff(name, AT, provider=provider)
    assert (tariff.assumed, tariff.source.endswith(provider)) == ("", True)


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("gpt-5.4", {"provider": "gateway.test"}, "gateway.test is not a seller in the price book"),
        ("openai/gpt-5.4", {"provider": "gateway.test"}, "gateway.test is not a seller in the price book"),
        ("openai/gpt-5.4", {"provider": "groq"}, "groq lists no rate"),
        ("deepseek-chat", {"provider": "openai"}, "openai lists no rate"),
        ("anthropic/claude-4.5-sonnet-20250929", {}, "only openrouter lists this name"),
        ("claude-opus-4-6", {"provider": "vertex", "region": "us-east5"}, "a regional Vertex endpoint"),
    ],
)
def test_another_sellers_rate_is_never_used_silently(name, options, reason):
    assert reason in load_prices().tariff(name, AT, **options).assumed


def test_a_peak_rate_is_assumed_when_the_day_may_be_a_holiday():
    book = load_prices()

    assert "holiday" in book.tariff("deepseek-flash", datetime(2026, 10, 1, 7)).assumed
    assert not book.tariff("deepseek-flash", datetime(2026, 11, 2, 7)).assumed


def test_an_application_profile_names_no_model():
    assert load_prices().tariff("arn:aws:bedrock:us-east-1:1:application-inference-profile/a1b2", AT) is None
