"""The kinds of work that rows compare. Each prepares our side and the peers'."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol
from unittest.mock import patch

from . import cables, forwarding, hpcc, hugepages, mpi
from .method import Contender, Unsupported
from .process import RUN_TIMEOUT_S, Command, Failure, run
from .testpmd import Bench
from .traffic import Traffic
from .workspace import Workspace, debian_version

OUR_NAME = "SoftHFI"

Lineup = tuple[Contender, list[Contender]]


class Work(Protocol):
    def prepare(self, space: Workspace, unit: str) -> Lineup: ...


def _value(output: str, **expected: object) -> float:
    """Reads the one line of JSON that `shfi bench` or mpi_peer printed."""
    expected["errors"] = 0
    try:
        [result] = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        if all(result[key] == value for key, value in expected.items()) and result["value"] > 0:
            return float(result["value"])
    except (ValueError, KeyError, TypeError):
        pass
    raise Failure(f"expected one result with {json.dumps(expected)}, but got: {output.strip()}")


def _shfi_bench(space: Workspace, unit: str, link: str, *arguments: str) -> Contender:
    command = [str(space.built("app/shfi")), "bench", *arguments, "--json"]
    if link == "udp":
        launch = partial(mpi.debian(space, "veth").run, space, command)
    else:
        launch = partial(run, [*command, "--link", link], RUN_TIMEOUT_S + space.seconds)
    return Contender(OUR_NAME, lambda: _value(launch(), unit=unit, link=link))


def port_contender(space: Workspace, port: str, traffic: Traffic) -> Contender:
    cable = cables.for_port(port, space, traffic)
    bench = Bench(space.cpus, space.reserve_hugepages(), space.seconds)

    def sample() -> float:
        try:
            return forwarding.measure(cable, traffic, bench)
        except forwarding.Damaged as damage:
            if port in cables.PEERS:
                raise Unsupported(str(damage)) from None
            raise

    return Contender(port, sample)


@dataclass(frozen=True)
class Frames:
    """Two testpmds, over our driver and over DPDK's own."""

    traffic: Traffic
    ours: str = cables.SHFI
    peers: tuple[str, ...] = cables.PEERS

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        if "DPDK" not in space.versions:
            space.versions["DPDK"] = debian_version("dpdk-dev")
        peers = []
        for port in self.peers:
            if space.reserve_hugepages() or port not in cables.NEED_HUGEPAGES:
                peers.append(port_contender(space, port, self.traffic))
            else:
                space.note(f"No hugepages could be reserved, so {port} was left out.")
        return port_contender(space, self.ours, self.traffic), peers


def mpi_contender(space: Workspace, unit: str, peer: mpi.Mpi, name: str, size: int,
                  *options: str) -> Contender:
    program = peer.install.compile(space, "mpi_peer", "mpi_peer.c")
    command: Command = [program, name, str(size), str(space.seconds), *options]
    return Contender(peer.name, lambda: _value(peer.run(space, command), unit=unit))


def over_tcp(space: Workspace, unit: str, link: str, name: str, size: int) -> list[Contender]:
    return [mpi_contender(space, unit, peer, name, size) for peer in mpi.available(space, link)]


@dataclass(frozen=True)
class Messages:
    """A benchmark that both `shfi bench` and mpi_peer have."""

    name: str
    size: int = 8
    link: str = "shm"
    options: tuple[str, ...] = ()
    ranks: int = 2
    api: str = "window"

    def ours(self, space: Workspace, unit: str, *options: str) -> Contender:
        return _shfi_bench(space, unit, self.link, self.name, "--size", str(self.size),
                           "--seconds", str(space.seconds), "--ranks", str(self.ranks),
                           "--api", self.api, *self.options, *options)

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        peers = ([mpi.debian(space, "veth")] if self.link == "udp"
                 else mpi.available(space, "loopback" if self.link == "memif" else self.link))
        return self.ours(space, unit), [
            mpi_contender(space, unit, replace(peer, ranks=self.ranks), self.name, self.size,
                          *self.options)
            for peer in peers]


@dataclass(frozen=True)
class Rdma(Messages):
    """Against memcpy on shared memory, and on a wire against MPI's messages over loopback TCP."""

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        if self.link != "shm":
            return self.ours(space, unit), over_tcp(space, unit, "loopback", "bandwidth", self.size)
        command: Command = ["taskset", "-c", str(space.cpus[0]),
                            space.compile("bare_copy", "bare_copy.c", ["cc"]),
                            str(self.size), str(space.seconds)]
        return self.ours(space, unit), [
            Contender("memcpy", lambda: float(run(command, RUN_TIMEOUT_S + space.seconds)))]


@dataclass(frozen=True)
class RandomAccess:
    log2_words: int
    link: str = "shm"

    def ours(self, space: Workspace, unit: str, *options: str) -> Contender:
        return _shfi_bench(space, unit, self.link, "gups", "--log2-table", str(self.log2_words),
                           *options)

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        return self.ours(space, unit), [
            hpcc.random_access(space, self.log2_words, mpi.debian(space, "shm"), tuned=True)]


@dataclass(frozen=True)
class OnProvider:
    """One MPI program, under `shfi mpirun` and on the same Open MPI's own shared memory or TCP."""

    name: str
    size: int = 8  # for "hpcc", the log2 of the table's words
    options: tuple[str, ...] = ()
    ranks: int = 2
    link: str = "shm"

    def _on(self, space: Workspace, unit: str, transport: mpi.Mpi) -> Contender:
        if self.name == "hpcc":
            return hpcc.random_access(space, self.size, transport, tuned=False)
        return mpi_contender(space, unit, replace(transport, ranks=self.ranks), self.name,
                             self.size, "--malloc", *self.options)

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        return self._on(space, unit, mpi.on_provider(space, OUR_NAME, self.link)), [
            self._on(space, unit, mpi.debian(space, self.link))]


@dataclass(frozen=True)
class Burdened:
    """Our own work with more options of `shfi bench`, against the same without them."""

    work: RandomAccess | Messages
    options: tuple[str, ...]

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        plain = replace(self.work.ours(space, unit), name=f"{OUR_NAME}, no {self.options[0]}")
        return self.work.ours(space, unit, *self.options), [plain]


def _each(lineup: Lineup, change: Callable[[Contender], float]) -> Lineup:
    ours, *peers = (replace(one, sample=partial(change, one)) for one in (lineup[0], *lineup[1]))
    return ours, peers


@dataclass(frozen=True)
class Narrowed:
    """The work with our vector code held to AVX2 or portable C. The peers keep theirs."""

    work: Work
    vector: str

    def _sample(self, contender: Contender) -> float:
        with patch.dict(os.environ, SHFI_VECTOR=self.vector):
            return contender.sample()

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        return _each(self.work.prepare(space, unit), self._sample)


@dataclass(frozen=True)
class OnSmallPages:
    """The work where neither side can have hugepages of any kind."""

    work: Work

    @staticmethod
    def _sample(contender: Contender) -> float:
        with hugepages.withheld():
            return contender.sample()

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        return _each(self.work.prepare(replace(space, wants_hugepages=False), unit), self._sample)


@dataclass(frozen=True)
class WholeRun:
    """From launch to exit, of a work in microseconds that is given almost no time of its own."""

    work: Work

    @staticmethod
    def _sample(contender: Contender) -> float:
        start = time.monotonic()
        contender.sample()
        return (time.monotonic() - start) * 1e6

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        return _each(self.work.prepare(replace(space, seconds=0.001), unit), self._sample)
