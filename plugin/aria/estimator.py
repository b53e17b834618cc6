#!/usr/bin/env python3
"""Hands the Aria plugin's estimator commands to Outlay.

Copy this over skills/ai-native-estimator/scripts/estimator.py in that plugin. Any Python 3 can run it, since
Outlay itself is found on the PATH.
"""

import shutil
import subprocess
import sys


def main(arguments):
    program = shutil.which("outlay")
    if program:
        # Outlay prints text to a terminal, which some agents' shells are. Through a pipe it prints the original's JSON.
        done = subprocess.run([program, *arguments], stdout=subprocess.PIPE)
        sys.stdout.buffer.write(done.stdout)
        return done.returncode
    print("[estimator] WARN: outlay is not on the PATH; install it", file=sys.stderr)
    # A capture must never block the closing of a cycle. Its requests are left for the next one.
    if "capture" in arguments:
        print('{"skipped": true}')
        return 0
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
