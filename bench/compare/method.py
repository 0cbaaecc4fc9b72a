"""Pairs of short runs, kept only when the time for a cache line to change cores held still.

A virtual machine's CPUs can be moved at any moment, which changes every figure severalfold. So only
two runs made side by side, under the same hand-off time, are ever divided by each other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median

from .process import Failure
from .workspace import progress

JUMP_FACTOR = 1.3
SPARE_ATTEMPTS = 5
TIME_UNIT = "us"


class Unsupported(Failure):
    """A peer cannot do this work correctly, so it is no rival here."""


def held_still(before_us: float, after_us: float) -> bool:
    low, high = sorted((before_us, after_us))
    return high <= low * JUMP_FACTOR


@dataclass(frozen=True)
class Contender:
    name: str
    sample: Callable[[], float]


@dataclass(frozen=True)
class Pair:
    ours: float
    theirs: float
    ratio: float
    handoff_before_us: float
    handoff_after_us: float

    @property
    def handoff_us(self) -> float:
        return (self.handoff_before_us + self.handoff_after_us) / 2

    @property
    def steady(self) -> bool:
        return held_still(self.handoff_before_us, self.handoff_after_us)


@dataclass
class Series:
    """The pairs run against one peer. A ratio above 1 is in our favour, whatever the unit."""

    peer: str
    kept: list[Pair] = field(default_factory=list)
    dropped: list[Pair] = field(default_factory=list)
    unsupported: str | None = None

    @property
    def ratio(self) -> float:
        return median(pair.ratio for pair in self.kept)


def _run_pair(ours: Contender, peer: Contender, handoff: Callable[[], float], unit: str,
              ours_first: bool) -> Pair:
    before = handoff()
    if ours_first:
        our_value, their_value = ours.sample(), peer.sample()
    else:
        their_value, our_value = peer.sample(), ours.sample()
    ratio = their_value / our_value if unit == TIME_UNIT else our_value / their_value
    pair = Pair(our_value, their_value, ratio, before, handoff())
    progress(f"  {ours.name} {our_value:.4g}, {peer.name} {their_value:.4g} {unit}: {ratio:.2f}x"
             f" (hand-off {before:.3f} to {pair.handoff_after_us:.3f} us"
             f"{'' if pair.steady else ', dropped'})")
    return pair


def alternate(ours: Contender, peers: Sequence[Contender], handoff: Callable[[], float],
              unit: str, pairs: int) -> list[Series]:
    """Takes the peers in turn, so that a slow drift falls on all of them alike."""
    results = [Series(peer.name) for peer in peers]
    for attempt in range(pairs * 2 + SPARE_ATTEMPTS):
        for peer, series in zip(peers, results):
            if len(series.kept) == pairs or series.unsupported:
                continue
            try:
                pair = _run_pair(ours, peer, handoff, unit, ours_first=attempt % 2 == 0)
                (series.kept if pair.steady else series.dropped).append(pair)
            except Unsupported as reason:
                series.unsupported = str(reason)
    for series in results:
        if not series.kept and not series.unsupported:
            raise Failure(f"the hand-off jumped in every pair with {series.peer}:"
                          " stop other work on this machine and try again")
    return results
