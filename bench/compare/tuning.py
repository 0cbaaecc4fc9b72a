"""Times ports alone, with the hand-off beside each figure, for use while changing a driver."""

from collections.abc import Sequence
from itertools import product

from . import limits, method
from .contenders import port_contender
from .traffic import Traffic
from .workspace import Workspace


def time_ports(space: Workspace, ports: Sequence[str], points: Sequence[Traffic],
               runs: int) -> None:
    handoff = limits.handoff(space)
    width = max(map(len, ports))
    for traffic, _, port in product(points, range(runs), ports):
        contender = port_contender(space, port, traffic)
        before, mpps, after = handoff(), contender.sample(), handoff()
        print(f"{port:{width}}  {traffic}: {mpps:6.2f} Mpps, hand-off {before:.3f} to {after:.3f}"
              f" us{'' if method.held_still(before, after) else ' (jumped)'}", flush=True)
