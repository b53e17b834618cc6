"""What Outlay adds to genai-prices' data, each with its source. Change `REVISION` with any rule of pricing."""

import re

REVISION = 1

MAKERS = (
    "anthropic",
    "openai",
    "google",
    "deepseek",
    "mistral",
    "x-ai",
    "moonshotai",
    "zai",
    "minimax",
    "cohere",
    "meta",
)
"""Whose list price applies when no provider is named, or the one named does not list the model."""

PROVIDER_ALIASES = {
    "amazon-bedrock": "aws",
    "bedrock": "aws",
    "gemini": "google",
    "google-vertex": "vertex",
    "google-vertex-anthropic": "vertex",
    "vertex_ai": "vertex",
    "xai": "x-ai",
    "togetherai": "together",
    "fireworks-ai": "fireworks",
}

BEDROCK_NAME = re.compile(r"([a-z-]+\.)?(anthropic|amazon)\.")
VERTEX_NAME = re.compile(r"claude-.*@\d{8}$")

FAST_MULTIPLES = {"claude-opus-4-6": 6, "claude-opus-4-7": 6}
FAST_SOURCE = (
    "fast mode at 6 times standard, from openrouter.ai/anthropic/claude-opus-4.6-fast and claude-opus-4.7-fast"
)

US_ONLY_TENTHS = 11
US_ONLY_SOURCE = "US-only inference at 1.1 times, from platform.claude.com/docs/en/about-claude/pricing"

VERTEX_UNCHANGED_AFTER = {"gemini-2.5-pro": "2026-11-30", "gemini-2.5-flash": "2026-11-30"}
VERTEX_SOURCE = "Vertex kept its rates when the Gemini API rerouted this model, as genai-prices' own note says"

SAME_OPENAI_TIER = {"priority": "fast", "fast": "priority"}
"""OpenAI has two names for one tier, and newer models are listed under only one."""


def bare_name(model: str) -> str:
    """Less Gemini's resource prefix and Claude Code's mark for a 1M-token window. Neither changes the rates."""
    return model.strip().lower().removeprefix("models/").removesuffix("[1m]")
