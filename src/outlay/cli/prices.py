"""Show the rates in force for a model, and where they come from.

examples:
  outlay prices gpt-5.4-mini
  outlay prices claude-opus-4-6 --on 2026-03-01
  outlay prices --update
"""

import argparse

from outlay.cli.output import add_output_flags, emit


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help="an exact name or a declared alias")
    parser.add_argument("--on", metavar="DATE", help="the UTC day whose rates to show (default: now)")
    parser.add_argument("--provider", default="", metavar="NAME", help="who serves it, such as bedrock or openrouter")
    parser.add_argument(
        "--update",
        nargs="?",
        const="",
        metavar="URL|FILE",
        help="fetch genai-prices' latest data, and list the changes",
    )
    add_output_flags(parser, "text", "json", "markdown")


def run(args: argparse.Namespace) -> int:
    if args.update is not None:
        from outlay.pricing.update import FEED_URL, update_prices

        emit(args, update_prices(args.update or FEED_URL))
        return 0
    from outlay.pricing.quote import prices

    emit(args, prices(args.model, on=args.on, provider=args.provider))
    return 0
