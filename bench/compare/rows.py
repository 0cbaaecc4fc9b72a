"""What is compared, and what each comparison has to reach."""

from dataclasses import dataclass
from functools import partial

from . import limits
from .cables import MEMIF, SHFI_ZERO_COPY
from .contenders import Frames, Lossy, Messages, RandomAccess, Work
from .traffic import Traffic


@dataclass(frozen=True)
class Target:
    """A least ratio to the best peer and, for some latencies, a most time in hand-offs."""

    ratio: float
    handoffs: float | None = None
    either: bool = False

    def met(self, ratio: float, handoffs: float | None) -> bool:
        fast = ratio >= self.ratio
        if self.handoffs is None or handoffs is None:
            return fast
        near_the_limit = handoffs <= self.handoffs
        return fast or near_the_limit if self.either else fast and near_the_limit

    def __str__(self) -> str:
        if self.handoffs is None:
            return f"{self.ratio:g}x"
        return f"{self.ratio:g}x {'or' if self.either else 'and'} {self.handoffs:g} hand-offs"


@dataclass(frozen=True)
class Row:
    label: int | str
    title: str
    unit: str
    work: Work
    target: Target
    limit: limits.Limit | None = None
    needs_root: bool = False


COLLECTIVE = Target(2, handoffs=1.1, either=True)
GUPS_ON_MEMIF = RandomAccess(24, link="memif")

ROWS = (
    Row(1, "testpmd one way, 64 B", "Mpps", Frames(Traffic(64)), Target(2),
        partial(limits.null_port, traffic=Traffic(64))),
    Row(2, "testpmd io loop, 64 B", "Mpps", Frames(Traffic(64, loop=True)), Target(2)),
    Row(3, "testpmd one way, 1500 B", "Mpps", Frames(Traffic(1500), peers=(MEMIF,)), Target(1.3)),
    Row(3, "testpmd io loop, 1500 B", "Mpps",
        Frames(Traffic(1500, loop=True), peers=(MEMIF,)), Target(1.3)),
    Row(3, "testpmd one way, 1500 B, zero-copy", "Mpps",
        Frames(Traffic(1500), SHFI_ZERO_COPY), Target(1.5)),
    Row(3, "testpmd io loop, 1500 B, zero-copy", "Mpps",
        Frames(Traffic(1500, loop=True), SHFI_ZERO_COPY), Target(1.5)),
    Row(4, "Message rate, 8 B", "Mops", Messages("rate"), Target(4)),
    Row(5, "Latency, 8 B", "us", Messages("latency"), Target(1, handoffs=1.25),
        limits.bare_ring),
    Row(8, "RandomAccess, 2^24 words", "GUPS", RandomAccess(24), Target(2),
        partial(limits.bare_updates, log2_words=24)),
    Row(9, "Barrier", "us", Messages("barrier"), COLLECTIVE),
    Row(9, "Allreduce, 8 B", "us", Messages("allreduce"), COLLECTIVE),
    Row(11, "Message rate on veth, 8 B", "Mops", Messages("rate", link="veth"), Target(50)),
    Row(12, "Latency on veth, 8 B", "us", Messages("latency", link="veth"), Target(1.8),
        needs_root=True),
    Row(12, "Allreduce on veth, 8 B", "us", Messages("allreduce", link="veth"), Target(2),
        needs_root=True),
    Row(14, "RandomAccess on memif", "GUPS", GUPS_ON_MEMIF, Target(1)),
    Row(15, "RandomAccess on memif, 1% lost", "GUPS", Lossy(GUPS_ON_MEMIF, 0.01), Target(0.8)),
    Row("udp", "Message rate on UDP, 8 B", "Mops", Messages("rate", link="udp"), Target(50)),
    Row("udp", "Latency on UDP, 8 B", "us", Messages("latency", link="udp"), Target(1)),
)
