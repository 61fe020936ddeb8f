"""Runs a real deployment under load and seeded faults, and checks what its clients saw."""

import argparse
import secrets
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import msgspec

from testbed.databases import postgresql_programs
from tests.chaos import checker
from tests.chaos.faults import FAULTS
from tests.chaos.records import Verb
from tests.chaos.round import Round

_SHOWN_OF_A_KIND = 5


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    kinds = {"nargs": "+", "choices": FAULTS, "metavar": "KIND"}
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--faults", type=int, default=200, help="how many (200)")
    parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
    parser.add_argument("--only", **kinds, default=FAULTS, help=f"of {', '.join(FAULTS)}")
    parser.add_argument("--without", **kinds, default=[])
    parser.add_argument("--no-fencing", action="store_true", help="the checker must then fail")
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first violation")
    parser.add_argument("--keep", action="store_true", help="keep the logs of a round that passes")
    options = parser.parse_args()
    if options.faults < 0:
        parser.error("--faults cannot be negative.")
    if options.database == "postgresql" and not postgresql_programs():
        parser.error("PostgreSQL is not installed. Install it, or pass --database sqlite.")
    return options


def _tally(title, things):
    counts = Counter(things)
    parts = ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
    print(f"{counts.total()} {title}" + (f": {parts}" if parts else ""))


def _report(played):
    tenants = played.records
    cases = [case for one in tenants for case in one.cases.values()]
    _tally("faults", played.injected)
    _tally("commands", (command.outcome for one in tenants for command in one.commands))
    _tally("cases", (case.model for case in cases))
    _tally("deliveries", (delivery.destination for one in tenants for delivery in one.deliveries))
    noise = (c.outcome for one in tenants for c in one.commands if c.verb is Verb.NOISE)
    _tally("noisy launches", noise)
    moves = (c.outcome for one in tenants for c in one.commands if c.verb is Verb.MOVE)
    _tally("moves", moves)
    sent = (c.outcome for one in tenants for c in one.commands if c.verb is Verb.MESSAGE)
    _tally("messages", sent)
    print(f"{sum(len(one.reads) for one in tenants)} reads")
    print(f"{sum(bool(case.data.get('met')) for case in cases)} cases met another")
    for one in tenants:
        if one.quota:
            print(f"{checker.most_open(one)} cases open at most, under a quota of {one.quota}")
    violations = played.violations()
    shown = Counter()
    for tenant, kind, detail in violations:
        shown[kind] += 1
        if shown[kind] <= _SHOWN_OF_A_KIND:
            print(f"  {kind}, at {tenant}: {detail[:400]}")
    _tally("violations", shown)
    return violations


def main():
    options = _options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="marina-chaos-"))
    print(f"Seed {options.seed}, on {options.database}, with logs in {folder}", flush=True)
    names = [name for name in options.only if name not in options.without]
    played = Round(options.seed, folder, options.fail_fast)
    try:
        played.play(options.database, names, options.faults, not options.no_fencing)
    finally:
        (folder / "records.json").write_bytes(msgspec.json.encode(played.records))
    if _report(played):
        return 1
    if not options.keep:
        shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
