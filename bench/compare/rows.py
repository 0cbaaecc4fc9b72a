"""What is compared, and what each comparison has to reach."""

from dataclasses import dataclass
from functools import partial

from . import limits
from .cables import MEMIF, SHFI_ZERO_COPY
from .contenders import Burdened, Frames, Messages, OnProvider, RandomAccess, Rdma, Work
from .traffic import Traffic
from .verbs import Perftest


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
    point: tuple[str, int] | None = None  # a curve, and a size on it


COLLECTIVE = Target(2, handoffs=1.1, either=True)
MPI_COLLECTIVE = Target(1.5, handoffs=1.25, either=True)
MIB = 1 << 20
WRITE_ON_MEMIF = Rdma("put", MIB, "memif")
GUPS_ON_MEMIF = RandomAccess(24, link="memif")
NOT_BEHIND = Target(0.95)
MALLOC = ("--malloc",)
LOSS = ("--loss", "0.01")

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
    Row(6, "Messages, 1 MiB", "GB/s", Messages("bandwidth", MIB), Target(2)),
    Row(6, "Messages, 1 MiB, from malloc", "GB/s",
        Messages("bandwidth", MIB, options=MALLOC), Target(1.2)),
    Row(7, "RDMA write, 1 MiB", "GB/s", Rdma("put", MIB), Target(0.95)),
    Row(7, "RDMA read, 1 MiB", "GB/s", Rdma("get", MIB), Target(0.95)),
    Row(8, "RandomAccess, 2^24 words", "GUPS", RandomAccess(24), Target(2),
        partial(limits.bare_updates, log2_words=24)),
    Row(9, "Barrier", "us", Messages("barrier"), COLLECTIVE),
    Row(9, "Allreduce, 8 B", "us", Messages("allreduce"), COLLECTIVE),
    Row(10, "Allreduce, 1 MiB", "us", Messages("allreduce", MIB, options=MALLOC), Target(2)),
    Row(11, "Message rate on veth, 8 B", "Mops", Messages("rate", link="veth"), Target(50)),
    Row(12, "Latency on veth, 8 B", "us", Messages("latency", link="veth"), Target(1.8),
        needs_root=True),
    Row(12, "Allreduce on veth, 8 B", "us", Messages("allreduce", link="veth"), Target(2),
        needs_root=True),
    Row(13, "RDMA write on memif, 1 MiB", "GB/s", WRITE_ON_MEMIF, Target(2)),
    Row(14, "RandomAccess on memif", "GUPS", GUPS_ON_MEMIF, Target(1)),
    Row(15, "RDMA write on memif, 1% lost", "GB/s", Burdened(WRITE_ON_MEMIF, LOSS), Target(0.8)),
    Row(15, "RandomAccess on memif, 1% lost", "GUPS", Burdened(GUPS_ON_MEMIF, LOSS), Target(0.8)),
    Row(16, "MPI latency, 8 B", "us", OnProvider("latency"), NOT_BEHIND),
    Row(16, "MPI message rate, 8 B", "Mops", OnProvider("rate"), Target(1.2)),
    Row(16, "MPI bandwidth, 4 KiB", "GB/s", OnProvider("bandwidth", 4096), Target(2)),
    Row(16, "MPI bandwidth, 32 KiB", "GB/s", OnProvider("bandwidth", 32768), Target(2)),
    Row(16, "MPI bandwidth, 1 MiB", "GB/s", OnProvider("bandwidth", MIB), Target(1.2)),
    Row(16, "Stock hpcc RandomAccess, 2^20 words", "GUPS", OnProvider("hpcc", 20), NOT_BEHIND),
    Row(17, "MPI_Barrier", "us", OnProvider("barrier"), MPI_COLLECTIVE),
    Row(17, "MPI_Allreduce, 8 B", "us", OnProvider("allreduce"), MPI_COLLECTIVE),
    Row(17, "MPI_Allreduce, 1 MiB", "us", OnProvider("allreduce", MIB), Target(1.5)),
    Row(18, "ib_write_bw, 64 KiB", "GB/s", Perftest("write_bw", 65536), Target(1)),
    Row(19, "Allreduce, 16 ranks, 8 B", "us", Messages("allreduce", ranks=16), Target(1)),
    Row("udp", "Message rate on UDP, 8 B", "Mops", Messages("rate", link="udp"), Target(50)),
    Row("udp", "Latency on UDP, 8 B", "us", Messages("latency", link="udp"), Target(1)),
)
