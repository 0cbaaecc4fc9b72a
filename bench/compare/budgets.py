"""What SoftHFI may cost while it does little or nothing, and what it was found to cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from . import idle
from .process import Failure
from .workspace import Workspace, progress

LABEL = "idle"
REMOTE_HOSTS = 32
CORE = "% of a core"


@dataclass(frozen=True)
class Budget:
    title: str
    unit: str
    most: float
    measure: Callable[[], float]


@dataclass(frozen=True)
class Cost:
    budget: Budget
    value: float = 0
    failure: str | None = None


def _budgets(space: Workspace) -> list[Budget]:
    hub = cache(partial(idle.measure_hub, space))

    def kib_for_each_host() -> float:
        # Two daemons, so that what is set aside for each host in the fabric file counts too.
        return (hub(1 + REMOTE_HOSTS).kib - hub(1).kib) / REMOTE_HOSTS

    return [
        Budget("Memory of an idle window", "KiB", 2048, partial(idle.window_kib, space)),
        Budget("More for an active local peer", "KiB", 1024, partial(idle.peer_kib, space)),
        Budget("More for a pair of net_shfi queues", "KiB", 1024, partial(idle.cable_kib, space)),
        Budget("Hub memory for each idle remote host", "KiB", 64, kib_for_each_host),
        Budget("Window asleep in shfi_window_poll", CORE, 1,
               partial(idle.sleeping_percent, space, "poll")),
        Budget("Window asleep on its descriptor", CORE, 1,
               partial(idle.sleeping_percent, space, "watch")),
        Budget("Idle hub, 1 link up", CORE, 1, lambda: hub(1).percent),
        Budget(f"Idle hub, {1 + REMOTE_HOSTS} links up", CORE, 1,
               lambda: hub(1 + REMOTE_HOSTS).percent),
        Budget("Opening a process's first window", "ms", 10, partial(idle.opening_ms, space)),
        Budget("Fetching add on a rank that has long been computing", "us", 50,
               partial(idle.busy_target_us, space, 0, 500_000, 200)),
        Budget("The first one, 1.5 ms after that rank last polled", "us", 50,
               partial(idle.busy_target_us, space, 1000, 4000, 1500)),
    ]


def _cost(budget: Budget) -> Cost:
    progress(f"Row {LABEL}: {budget.title}")
    try:
        return Cost(budget, budget.measure())
    except Failure as failure:
        progress(f"  Failed: {failure}")
        return Cost(budget, failure=str(failure))


def measure(space: Workspace) -> list[Cost]:
    return [_cost(budget) for budget in _budgets(space)]
