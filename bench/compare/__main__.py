"""Times SoftHFI beside its peers, and prints each row's ratio, spread and target."""

import argparse
import contextlib
import json
import math
import os
import signal
import sys
from pathlib import Path

from . import budgets, hosts, limits, method, report
from .process import Failure, run
from .rows import ROWS, Row
from .workspace import Workspace, progress

EXIT_FAILED = 1
EXIT_SHORT = 3
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
LABELS = list(dict.fromkeys([*(str(row.label) for row in ROWS), budgets.LABEL]))


def _labels(text: str) -> list[str]:
    wanted = text.split(",")
    if not set(wanted) <= set(LABELS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(LABELS)}")
    return wanted


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m bench.compare", description=__doc__,
        epilog=f"Exits with {EXIT_FAILED} if a run failed, or else {EXIT_SHORT} if a row is short.")
    parser.add_argument("--build", type=Path, required=True, metavar="DIR",
                        help="the build folder; peers are cached in DIR/peers")
    parser.add_argument("--rows", type=_labels, default=LABELS, metavar="1,2,...",
                        help=f"the rows to run, from {', '.join(LABELS)} (default: all)")
    parser.add_argument("--pairs", type=int, default=5, metavar="N",
                        help="pairs of runs to keep for each peer (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.25, metavar="S",
                        help="the timed part of one run (default: %(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every pair here")
    arguments = parser.parse_args()
    if arguments.pairs < 1 or not 0 < arguments.seconds < math.inf:
        parser.error("--pairs and --seconds must be positive")
    if not arguments.build.is_dir():
        parser.error(f"{arguments.build} is not a folder: run ./run build")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"{arguments.json.parent} is not a folder")
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("the comparison needs two CPUs")
    return arguments


def _possible(row: Row, space: Workspace) -> bool:
    if row.needs_root and not hosts.is_real_root():
        space.note(f"Row {row.label} was left out: af_xdp needs real root.")
        return False
    return True


def _compare(row: Row, space: Workspace, pairs: int) -> report.Outcome:
    progress(f"Row {row.label}: {row.title}")
    try:
        ours, peers = row.work.prepare(space, row.unit)
        handoff = limits.handoff_command(space)
        others = [*peers, row.limit(space)] if row.limit else peers
        series = method.alternate(ours, others, lambda: float(run(handoff)), row.unit, pairs)
    except Failure as failure:
        progress(f"  Failed: {failure}")
        return report.Outcome(row, failure=str(failure))
    return report.Outcome(row, series[:len(peers)], series[-1] if row.limit else None)


def _unwind(number: int, _frame: object) -> None:
    # A second signal must not cut short the clean-up that the first began.
    for ending in ENDING_SIGNALS:
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> int:
    arguments = _arguments()
    for number in ENDING_SIGNALS:
        signal.signal(number, _unwind)
    first, second = sorted(os.sched_getaffinity(0))[:2]
    with contextlib.ExitStack() as cleanup:
        space = Workspace(arguments.build.resolve(), (first, second), arguments.seconds, cleanup)
        outcomes = [_compare(row, space, arguments.pairs) for row in ROWS
                    if str(row.label) in arguments.rows and _possible(row, space)]
        costs = budgets.measure(space) if budgets.LABEL in arguments.rows else []
    print(report.as_table(space, outcomes, costs))
    if arguments.json:
        results = report.as_json(space, outcomes, costs)
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    verdicts = {outcome.verdict for outcome in outcomes} | set(map(report.cost_verdict, costs))
    if report.FAILED in verdicts:
        return EXIT_FAILED
    return EXIT_SHORT if report.SHORT in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
