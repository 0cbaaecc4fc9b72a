"""Times SoftHFI beside its peers, and prints each row's ratio, spread and target."""

import argparse
import contextlib
import json
import os
import signal
import sys

from . import budgets, hosts, limits, method, options, plots, ports, report, tuning
from .process import Failure
from .rows import ROWS, Row
from .sweeps import SWEEPS
from .workspace import Workspace, progress

EXIT_FAILED = 1
EXIT_SHORT = 3
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _possible(row: Row, space: Workspace) -> bool:
    if row.needs_root and not hosts.is_real_root():
        space.note(f"Row {row.label} was left out: af_xdp needs real root.")
        return False
    return True


def _supported(row: Row, space: Workspace, series: list[method.Series]) -> list[method.Series]:
    for one in series:
        if one.unsupported:
            space.note(f"{one.peer} was left out of '{row.title}': {one.unsupported}.")
    if all(one.unsupported for one in series):
        raise Failure("no peer can do this work")
    return [one for one in series if not one.unsupported]


def _compare(row: Row, space: Workspace, pairs: int) -> report.Outcome:
    progress(f"Row {row.label}: {row.title}")
    try:
        ours, peers = row.work.prepare(space, row.unit)
        others = [*peers, row.limit(space)] if row.limit else peers
        series = method.alternate(ours, others, limits.handoff(space), row.unit, pairs)
        rivals = _supported(row, space, series[:len(peers)])
    except Failure as failure:
        progress(f"  Failed: {failure}")
        return report.Outcome(row, failure=str(failure))
    return report.Outcome(row, rivals, series[-1] if row.limit else None)


def _compare_all(space: Workspace, arguments: argparse.Namespace) -> report.Results:
    pairs = arguments.pairs
    return report.Results(
        [_compare(row, space, pairs) for row in (*ROWS, *SWEEPS)
         if str(row.label) in arguments.rows and _possible(row, space)],
        {traffic: [_compare(match.row(traffic), space, pairs) for match in ports.MATCHES]
         for traffic in arguments.points},
        budgets.measure(space) if budgets.LABEL in arguments.rows else [])


def _time(space: Workspace, arguments: argparse.Namespace) -> int:
    try:
        tuning.time_ports(space, arguments.time, arguments.points, arguments.pairs)
    except Failure as failure:
        progress(f"Failed: {failure}")
        return EXIT_FAILED
    return 0


def _unwind(number: int, _frame: object) -> None:
    # A second signal must not cut short the clean-up that the first began.
    for ending in ENDING_SIGNALS:
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> int:
    arguments = options.parse(__doc__, f"Exits with {EXIT_FAILED} if a run failed,"
                              f" or else {EXIT_SHORT} if a row is short.")
    for number in ENDING_SIGNALS:
        signal.signal(number, _unwind)
    first, second = sorted(os.sched_getaffinity(0))[:2]
    with contextlib.ExitStack() as cleanup:
        space = Workspace(arguments.build.resolve(), (first, second), arguments.seconds, cleanup)
        if arguments.time:
            return _time(space, arguments)
        results = _compare_all(space, arguments)
    print(report.as_table(space, results))
    if arguments.json:
        arguments.json.write_text(json.dumps(report.as_json(space, results), indent=2) + "\n")
    if arguments.plots:
        plots.write(arguments.plots, results.outcomes)
    verdicts = results.verdicts
    if report.FAILED in verdicts:
        return EXIT_FAILED
    return EXIT_SHORT if report.SHORT in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
