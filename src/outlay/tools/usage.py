"""Usage that an agent reports itself, for calls that cannot go through the meter."""

from outlay.tools.channel import send


def report_usage(
    model: str,
    *,
    input_tokens: int = 0,
    output_tokens: int = 0,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
    provider: str = "",
    tier: str = "standard",
) -> None:
    """Add one model call to the current run's spend. Outside a run it does nothing.

    Call it after each response, so that a later crash loses nothing. The counts are disjoint:
    `input_tokens` leaves out what was read from or written to the cache.
    """
    tokens = {
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "cache_read_tokens": cache_read_tokens,
        "cache_write_tokens": cache_write_tokens,
    }
    send({"type": "usage", "model": model, **tokens, "provider": provider, "tier": tier})
