"""Time Outlay's features, and print a Markdown table. Every input is generated; nothing of yours is read."""

import argparse
import os
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import SCALES, Bench, Row, Timing

HERE = Path(__file__).parent
FEATURES = [module.name.removeprefix("time_") for module in pkgutil.iter_modules([HERE]) if "time_" in module.name]


def shown(timing: Timing | None) -> str:
    if timing is None:
        return ""
    text = f"{timing.seconds:.2f} s" if timing.seconds >= 1 else f"{timing.seconds * 1000:.3g} ms"
    return text if timing.peak_mb is None else f"{text}, {timing.peak_mb:.0f} MB"


def line(row: Row) -> str:
    ours, peer, ratio = row.command or row.api, "", ""
    if ours and row.peer_timing:
        peer, speed = f"{row.peer}: {shown(row.peer_timing)}", row.peer_timing.seconds / ours.seconds
        ratio = f"{speed:.3g}× as fast" if speed >= 1 else f"{1 / speed:.3g}× as long"
    return f"| {row.job} | {row.input} | {shown(row.command)} | {shown(row.api)} | {peer} | {ratio} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("features", nargs="*", default=FEATURES, metavar="FEATURE", help=", ".join(FEATURES))
    parser.add_argument("--sizes", nargs="+", choices=SCALES, default=list(SCALES))
    parser.add_argument("--seed", type=int, default=int.from_bytes(os.urandom(2)), help="default: a new one")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".venv-peers")
    args = parser.parse_args()
    peers = args.peers.resolve()

    print(f"Seed {args.seed}, median of {args.repeats}, {os.cpu_count()} cores.")
    for feature in args.features:
        print(f"\n### {feature}\n\n| Job | Input | Command | Python API | Beside | Outlay |")
        print("|---|---|--:|--:|---|--:|")
        for size in args.sizes:
            with tempfile.TemporaryDirectory() as folder:
                bench = Bench(Path(folder).resolve(), size, args.seed, peers, args.repeats)
                environment = bench.environment
                os.environ.clear()
                os.environ.update(environment)
                for row in import_module(f"benchmarks.time_{feature}").measure(bench):
                    print(line(row), flush=True)


if __name__ == "__main__":
    main()
