"""What the machine allows in a row: the same work with SoftHFI's part left out."""

import contextlib
from collections.abc import Callable
from functools import partial

from . import forwarding
from .method import Contender
from .process import RUN_TIMEOUT_S, Command, run, started
from .testpmd import Bench
from .traffic import Traffic
from .workspace import Workspace

Limit = Callable[[Workspace], Contender]
RING_LINES = 2048


def _handoff_command(space: Workspace) -> Command:
    return [space.compile("handoff", "handoff.c", ["cc", "-pthread"]), *map(str, space.cpus)]


def handoff(space: Workspace) -> Callable[[], float]:
    command = _handoff_command(space)
    return lambda: float(run(command))


def bare_ring(space: Workspace) -> Contender:
    command = [*_handoff_command(space), str(RING_LINES)]
    return Contender("a counter through a bare ring", lambda: float(run(command)))


def null_port(space: Workspace, traffic: Traffic) -> Contender:
    bench = Bench(space.cpus, space.reserve_hugepages(), space.seconds)
    return Contender("testpmd sending to net_null",
                     partial(forwarding.measure_alone, traffic, bench))


def bare_updates(space: Workspace, log2_words: int) -> Contender:
    program = space.compile("bare_updates", "bare_updates.c", ["cc"])

    def sample() -> float:
        with contextlib.ExitStack() as stack:
            cores = [stack.enter_context(started(
                ["taskset", "-c", str(cpu), program, str(log2_words - 1)], RUN_TIMEOUT_S))
                for cpu in space.cpus]
            gups = sum(float(core.read_until("\n")) for core in cores)
        return gups

    return Contender("two cores updating their own halves", sample)
