"""A listing's rates on a day, with what Outlay adds to genai-prices' data. Each correction names its source."""

import re
from datetime import date, timedelta

from outlay.pricing.catalogue import ListedModel, Period
from outlay.pricing.names import Listing
from outlay.pricing.rates import RateSteps, Tariff, tariff_of, with_cache_as_input

REVISION = 2
"""Raise it with any change to a rule of pricing, so that stored requests are priced again."""

_SAME_OPENAI_TIER = {"priority": "fast", "fast": "priority"}
"""OpenAI has two names for one tier, and newer models are listed under only one."""
_FAST = "fast mode at 6 times standard, from openrouter.ai/anthropic/claude-opus-4.6-fast and claude-opus-4.7-fast"
_VERTEX_UNCHANGED_AFTER = {"gemini-2.5-pro": "2026-11-30", "gemini-2.5-flash": "2026-11-30"}

PEAK_MODELS = ("deepseek-v4-", "deepseek-flash")
_PEAK_SINCE, _WEEKENDS_OFF_PEAK_SINCE, _PEAK_LISTED_SINCE = "2026-08-17", "2026-08-23", "2026-09-10"
"""Days in Beijing. Until the last of them, the peak rate was twice that day's off-peak rate."""
_HOLIDAY_SEASONS = (
    ("01-01", "01-03"),
    ("01-20", "02-27"),
    ("04-03", "04-06"),
    ("05-01", "05-05"),
    ("05-27", "06-25"),
    ("09-07", "10-08"),
)
"""When a Chinese public holiday can fall. Most follow the moon, and the days off are announced each year."""


def listed_tariff(listing: Listing, source: str, tier: str, region: str, day: str, minute: int) -> Tariff | None:
    """The rates at a minute of a UTC day. None if the tier has none then."""
    seller, model, assumed = listing.seller, listing.model, listing.assumed
    name, tiers, sources = model["id"], model["tiers"], [f"{source}, {seller}"]
    if seller == "vertex" and day > _VERTEX_UNCHANGED_AFTER.get(name, day):
        day = _VERTEX_UNCHANGED_AFTER[name]
        sources.append("Vertex kept its rates when the Gemini API rerouted this model, as genai-prices' own note says")
    steps = _standard_rates(model, day, minute)
    if seller == "deepseek" and name.startswith(PEAK_MODELS):
        steps, doubt = _deepseek_rates(model, day, minute)
        sources.append("peak hours on weekdays only, and from 2026-08-17, as genai-prices' own notes say")
        assumed = assumed or doubt
    if seller == "openai" and tier not in tiers:
        tier = _SAME_OPENAI_TIER.get(tier, tier)
    if tier == "fast" and tier not in tiers and name in ("claude-opus-4-6", "claude-opus-4-7"):
        steps = _scaled(steps, tenths=60)
        sources.append(_FAST)
        assumed = assumed or "the dates of this fast-mode rate are not known"
    elif tier != "standard":
        periods = tiers.get(tier, [])
        if not _in_force(periods, day, minute):
            # The data starts a tier on the day it was checked. It is likely older if the standard rate is too.
            first = min((period["since"] for period in periods if "since" in period), default=None)
            if first is None or _standard_rates(model, first, minute) != steps:
                return None
            day, assumed = first, assumed or f"{tier} rates are only recorded from {first}"
        for period in reversed(_in_force(periods, day, minute)):
            steps = steps | period["steps"]
    surcharge, doubt = _regional_surcharge(seller, name, region) if region else ("", "")
    if surcharge:
        steps = _scaled(steps, tenths=11)
        sources.append(surcharge)
    if "embed" in name or seller == "voyageai":  # they have no output, so the data gives it no rate
        steps = {"output": [[0, 0]]} | steps
    if "input" not in steps:
        return None
    return tariff_of(name, with_cache_as_input(steps), "; ".join(sources), assumed or doubt)


def _regional_surcharge(seller: str, model: str, region: str) -> tuple[str, str]:
    """The source that says that this region costs a tenth more, or else the reason to think that it may."""
    if seller == "anthropic" and region == "us":
        return "US-only inference at 1.1 times, from platform.claude.com/docs/en/about-claude/pricing", ""
    # OpenAI charges it for the models that it released from 2026-03-05, the day of GPT-5.4.
    if seller == "openai" and not re.match(r"(ft:)?(o\d|text-|gpt-(3|4|oss|5(\.[1-3])?(-|$)))", model):
        if re.match(r"gpt-\d", model):
            return "a regional host at 1.1 times, from developers.openai.com/api/docs/guides/data-residency", ""
        return "", "a regional host may cost a tenth more than the rate that is used"
    if seller == "vertex" and not model.startswith(("gemini-1", "gemini-2")):
        return "", "a regional Vertex endpoint can cost a tenth more than the global rate that is used"
    return "", ""


def _deepseek_rates(model: ListedModel, day: str, minute: int) -> tuple[RateSteps, str]:
    """The rates, and why they may be wrong. The data has the peak hours, but not the days on which they apply."""
    in_beijing = date.fromisoformat(day) + timedelta(days=minute >= 16 * 60 and day < "9999")
    periods = model["tiers"]["standard"]
    since = max(day, _PEAK_SINCE) if str(in_beijing) >= _PEAK_SINCE else day
    off_peak = _in_force([each for each in periods if "minutes" not in each], since, minute)[0]["steps"]
    peaks = _in_force([each for each in periods if "minutes" in each], day, minute)
    is_day_off = in_beijing.weekday() >= 5 and day >= _WEEKENDS_OFF_PEAK_SINCE
    if not peaks or day < _PEAK_SINCE or is_day_off:
        return off_peak, ""
    if day < _PEAK_LISTED_SINCE:
        return _scaled(off_peak, tenths=20), ""
    doubt = "DeepSeek's peak rate is used, which does not apply if the day was a Chinese public holiday"
    return peaks[0]["steps"], doubt if any(first <= day[5:] <= last for first, last in _HOLIDAY_SEASONS) else ""


def _standard_rates(model: ListedModel, day: str, minute: int) -> RateSteps:
    periods = model["tiers"]["standard"]
    return (_in_force(periods, day, minute) or periods[-1:])[0]["steps"]


def _in_force(periods: list[Period], day: str, minute: int) -> list[Period]:
    def covers(start: int, end: int) -> bool:
        return start <= minute < end if start <= end else not end <= minute < start

    return [each for each in periods if each.get("since", "") <= day and covers(*each.get("minutes", (0, 1440)))]


def _scaled(steps: RateSteps, tenths: int) -> RateSteps:
    """Multiply the token rates. Searches cost the same in every tier and region."""
    return {
        unit: each if unit == "search" else [[start, rate * tenths // 10] for start, rate in each]
        for unit, each in steps.items()
    }
