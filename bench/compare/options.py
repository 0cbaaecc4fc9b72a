"""The command line, and the rows and testpmd traffic that it asks for."""

import argparse
import math
import os
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

from . import budgets, ports
from .cables import PORTS
from .rows import ROWS
from .sweeps import SWEEPS
from .traffic import Traffic

DEFAULT_LABELS = list(dict.fromkeys([*(str(row.label) for row in ROWS), budgets.LABEL]))
SWEEP_LABELS = list(dict.fromkeys(str(row.label) for row in SWEEPS))
LABELS = [*DEFAULT_LABELS, *SWEEP_LABELS, ports.LABEL, *ports.PARTS]
WAYS = ("one", "loop")
FLOWS = ("one", "many")


def _some_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        wanted = text.split(",")
        if not set(wanted) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
        return wanted

    return parse


def _numbers(text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("give whole numbers, with commas between") from None


def _add_general(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--build", type=Path, required=True, metavar="DIR",
                        help="the build folder; peers are cached in DIR/peers")
    parser.add_argument("--rows", type=_some_of(LABELS), default=[], metavar="1,2,...",
                        help=f"the rows to run (default: {', '.join(DEFAULT_LABELS)}); also"
                        f" the sweeps {', '.join(SWEEP_LABELS)}; and"
                        f" {ports.LABEL}, the sweep of net_shfi, or its parts:"
                        f" {', '.join(ports.PARTS)}")
    parser.add_argument("--pairs", type=int, default=5, metavar="N",
                        help="pairs of runs to keep for each peer (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.25, metavar="S",
                        help="the timed part of one run (default: %(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every pair here")
    parser.add_argument("--plots", type=Path, metavar="FOLDER",
                        help="also draw each sweep there, as SVG")


def _add_points(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "points of your own", "Every combination of these lists is compared as in the sweep.")
    for name, what, default in (("size", "bytes in a frame", Traffic.frame_bytes),
                                ("burst", "frames in a burst", Traffic.burst),
                                ("queues", "queues each way", Traffic.queues)):
        group.add_argument(f"--{name}", type=_numbers, metavar="N,...",
                           help=f"{what} (default: {default})")
    group.add_argument("--flows", type=_some_of(FLOWS), metavar=",".join(FLOWS),
                       help="one flow, or testpmd's --txonly-multi-flow (default: one)")
    group.add_argument("--way", type=_some_of(WAYS), default=WAYS, metavar=",".join(WAYS),
                       help="one way, or the io loop; also narrows the sweep (default: both)")
    group.add_argument("--time", type=_some_of(PORTS), metavar="PORT,...",
                       help="compare nothing, but print each of --pairs runs of these ports with"
                       f" its hand-off: {', '.join(PORTS)}")


def _points(arguments: argparse.Namespace) -> list[Traffic]:
    loops = [way == "loop" for way in arguments.way]
    points = ports.points(
        [part for part in ports.PARTS if {part, ports.LABEL} & set(arguments.rows)], loops)
    if (arguments.size or arguments.burst or arguments.queues or arguments.flows
            or arguments.time and not points):
        points += [Traffic(size, loop, burst, queues, flows == "many")
                   for loop, size, burst, flows, queues in product(
                       loops, arguments.size or [Traffic.frame_bytes],
                       arguments.burst or [Traffic.burst], arguments.flows or ["one"],
                       arguments.queues or [Traffic.queues])]
    return points


def _check(arguments: argparse.Namespace) -> None:
    if arguments.pairs < 1 or not 0 < arguments.seconds < math.inf:
        raise ValueError("--pairs and --seconds must be positive")
    if not arguments.build.is_dir():
        raise ValueError(f"{arguments.build} is not a folder: run ./run build")
    if arguments.json and not arguments.json.parent.is_dir():
        raise ValueError(f"{arguments.json.parent} is not a folder")
    if arguments.plots and not arguments.plots.is_dir():
        raise ValueError(f"{arguments.plots} is not a folder")
    if arguments.time and (arguments.json or set(arguments.rows) - {ports.LABEL, *ports.PARTS}):
        raise ValueError("--time takes no --json, and no rows but the sweep's")
    if len(os.sched_getaffinity(0)) < 2:
        raise ValueError("the comparison needs two CPUs")


def parse(description: str, epilog: str) -> argparse.Namespace:
    """Adds `points`: the traffic for the sweep's table, or for --time."""
    parser = argparse.ArgumentParser(prog="python3 -m bench.compare", description=description,
                                     epilog=epilog)
    _add_general(parser)
    _add_points(parser)
    arguments = parser.parse_args()
    try:
        _check(arguments)
        arguments.points = _points(arguments)
    except ValueError as error:
        parser.error(str(error))
    if not arguments.rows and not arguments.points:
        arguments.rows = DEFAULT_LABELS
    return arguments
