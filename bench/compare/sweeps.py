"""What no row names. A sweep runs only when it is asked for, and must nowhere be behind."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from .cables import MEMIF
from .contenders import (Burdened, Frames, Messages, Narrowed, OnProvider, OnSmallPages,
                         RandomAccess, Rdma, WholeRun, Work)
from .decode import Decode
from .rows import MALLOC, MIB, NOT_BEHIND, Row
from .traffic import Traffic
from .verbs import Perftest

# Some sizes lie on each side of a change of method.
MESSAGE_SIZES = (1, 64, 256, 1024, 2024, 2025, 4095, 4096, 16384, 65536, 262144, MIB, 8 * MIB,
                 64 * MIB)
COLLECTIVE_SIZES = (8, 64, 72, 512, 2048, 8192, 8200, 32768, 262144, MIB, 8 * MIB, 64 * MIB)
PROVIDER_SIZES = (1, 16, 256, 1024, 2048, 4096, 16384, 65536, 262144, MIB, 4 * MIB, 16 * MIB)
ODD_SIZES = (13, 1001, 30011, 1000003)
FEW_SIZES = (8, 4096, 262144)
RANKS = (4, 16, 64)
UNITS = {"latency": "us", "bandwidth": "GB/s"}
COLLECTIVES = ("allreduce", "bcast", "alltoall")

# Each is the same work through shfi.h, and through MPI on our provider.
INTERFACES: dict[str, Callable[..., Work]] = {
    "shfi.h": lambda name, size, options=(), ranks=2: Messages(
        name, size, options=(*MALLOC, *options), ranks=ranks, api="job"),
    "MPI": OnProvider,
}


def _row(label: str, title: str, unit: str, work: Work) -> Row:
    return Row(label, title, unit, work, NOT_BEHIND)


def _curve(label: str, title: str, unit: str, sizes: Iterable[int],
           work: Callable[[int], Work]) -> list[Row]:
    return [replace(_row(label, f"{title}, {size} B", unit, work(size)), point=(title, size))
            for size in sizes]


def _messages() -> Iterable[Row]:
    for name, unit in UNITS.items():
        yield from _curve("messages", name.capitalize(), unit, MESSAGE_SIZES,
                          partial(Messages, name))
        yield from _curve("messages", f"{name.capitalize()} from malloc", unit,
                          [size for size in MESSAGE_SIZES if size >= 4096],
                          partial(Messages, name, options=MALLOC))
    yield from _curve("messages", "Rate", "Mops", (8, 32, 64, 128, 512, 2048),
                      partial(Messages, "rate"))


def _collectives() -> Iterable[Row]:
    for name in COLLECTIVES:
        yield from _curve("collectives", name.capitalize(), "us", COLLECTIVE_SIZES,
                          partial(Messages, name, options=MALLOC))


def _provider() -> Iterable[Row]:
    for name, unit in UNITS.items():
        yield from _curve("provider", f"MPI {name}", unit, PROVIDER_SIZES,
                          partial(OnProvider, name))


def _shapes() -> Iterable[Row]:
    for interface, work in INTERFACES.items():
        for title, name, options, ranks in (
                ("misaligned, one at a time", "latency", ("--offset", "3"), 2),
                ("misaligned", "bandwidth", ("--offset", "3"), 2),
                ("cold", "bandwidth", ("--cold",), 2),
                ("both ways", "duplex", (), 2),
                ("seven to one", "incast", (), 8)):
            yield from _curve("shapes", f"{interface}, {title}", UNITS.get(name, "GB/s"),
                              ODD_SIZES, partial(work, name, options=options, ranks=ranks))
    for name, unit in (("latency", "us"), ("rate", "Mops")):
        yield _row("shapes", f"{name.capitalize()}, 500 idle peers", unit,
                   Burdened(Messages(name), ("--idle", "500")))


def _ranks() -> Iterable[Row]:
    for interface, work in INTERFACES.items():
        for ranks in RANKS:
            barrier = work("barrier", 8, ranks=ranks)
            yield _row("ranks", f"{interface}, launch to exit, {ranks} ranks", "us",
                       WholeRun(barrier))
            yield _row("ranks", f"{interface}, barrier, {ranks} ranks", "us", barrier)
            for name in COLLECTIVES:
                for size in (8, 65536):
                    yield _row("ranks", f"{interface}, {name}, {ranks} ranks, {size} B", "us",
                               work(name, size, ranks=ranks))


def _links() -> Iterable[Row]:
    yield _row("links", "Launch to exit on udp", "us", WholeRun(Messages("barrier", link="udp")))
    for name, unit in (*UNITS.items(), ("allreduce", "us")):
        for link in ("memif", "veth", "udp"):
            yield from _curve("links", f"{name.capitalize()} on {link}", unit, FEW_SIZES,
                              partial(Messages, name, link=link, options=MALLOC))
        yield from _curve("links", f"MPI {name} on udp", unit, FEW_SIZES,
                          partial(OnProvider, name, link="veth"))


def _verbs() -> Iterable[Row]:
    for where, link, options in (("one host", "loopback", ()), ("two hosts", "veth", ()),
                                 ("two hosts, offload", "veth", ("--offload",))):
        for name in ("send_lat", "write_bw", "read_bw"):
            yield from _curve("verbs", f"ib_{name}, {where}", "us" if "lat" in name else "GB/s",
                              (64, 4096, 262144),
                              partial(Perftest, name, link=link, options=options))


def _tables() -> Iterable[Row]:
    for log2_words in (16, 18, 20, 22, 26, 29):
        yield _row("tables", f"RandomAccess, 2^{log2_words} words", "GUPS",
                   RandomAccess(log2_words))


def _plain() -> Iterable[Row]:
    allreduce = Messages("allreduce", MIB, options=MALLOC)
    works: tuple[tuple[str, str, Work], ...] = (
        ("testpmd io loop, 64 B", "Mpps", Frames(Traffic(64, loop=True), peers=(MEMIF,))),
        ("Messages, 1 MiB", "GB/s", Messages("bandwidth", MIB)),
        ("RDMA write, 1 MiB", "GB/s", Rdma("put", MIB)),
        ("RandomAccess, 2^24 words", "GUPS", RandomAccess(24)),
        ("Allreduce, 1 MiB", "us", allreduce))
    for title, unit, work in works:
        yield _row("plain", f"{title}, no hugepages", unit, OnSmallPages(work))
    for vector in ("avx2", "portable"):
        for size in (4096, MIB):
            yield _row("plain", f"Allreduce, {size} B, {vector}", "us",
                       Narrowed(replace(allreduce, size=size), vector))


SWEEPS = (
    *_messages(), *_collectives(), *_provider(), *_shapes(), *_ranks(), *_links(), *_verbs(),
    *_tables(), *_plain(),
    _row("decode", "shfi decode, 1 GB", "Mpps", Decode(as_json=False)),
    _row("decode", "shfi decode --json, 1 GB", "Mpps", Decode(as_json=True)),
)
