"""Runs mixed load through Squall while faults change, clients abort and nginx restarts."""
import argparse
import random
import sys

from soak.run import soak
from support.squall import SQUALL


def main() -> bool:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("seconds", type=int, nargs="?", default=1800, help="of load under faults")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32),
                        help="fixes the files and the draws, but not their timing")
    parser.add_argument("--connections", type=int, default=10000, help="to hold open at once")
    options = parser.parse_args()
    if options.seconds < 5:
        parser.error("it takes at least 5 seconds")
    if options.connections < 1:
        parser.error("there must be at least one connection")
    print(f"Soaking for {options.seconds} s, with --seed {options.seed}", flush=True)
    findings = soak(SQUALL, options.seconds, options.connections, options.seed)
    print(findings.report())
    return bool(findings.violations)


sys.exit(main())
