"""The kinds of work that rows compare. Each prepares our side and the peers'."""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from . import cables, forwarding, hpcc, mpi
from .method import Contender, Unsupported
from .process import RUN_TIMEOUT_S, Command, Failure, run
from .testpmd import Bench
from .traffic import Traffic
from .workspace import Workspace, debian_version, scratch_folder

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


def _launch_on_two_hosts(space: Workspace, launcher: mpi.Mpi, command: Command) -> str:
    """With no fabric file, the ranks meet over UDP sockets."""
    # In a user namespace we pass for root, whose default folder may be the real root's.
    with scratch_folder() as folder:
        return launcher.run(space, ["env", "-u", "SHFI_CONFIG", f"SHFI_DIR={folder}", *command])


def _shfi_bench(space: Workspace, unit: str, link: str, *arguments: str) -> Contender:
    command = [str(space.built("app/shfi")), "bench", *arguments, "--json"]
    if link == "udp":
        launch = partial(_launch_on_two_hosts, space, mpi.debian(space, "veth"), command)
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


def _mpi_contender(space: Workspace, unit: str, peer: mpi.Mpi, name: str, size: int,
                   *options: str) -> Contender:
    program = peer.install.compile(space, "mpi_peer", "mpi_peer.c")
    command: Command = [program, name, str(size), str(space.seconds), *options]
    return Contender(peer.name, lambda: _value(peer.run(space, command), unit=unit))


@dataclass(frozen=True)
class Messages:
    """A benchmark that both `shfi bench` and mpi_peer have."""

    name: str
    size: int = 8
    link: str = "shm"
    options: tuple[str, ...] = ()
    ranks: int = 2

    def ours(self, space: Workspace, unit: str, *options: str) -> Contender:
        return _shfi_bench(space, unit, self.link, self.name, "--size", str(self.size),
                           "--seconds", str(space.seconds), "--ranks", str(self.ranks),
                           *self.options, *options)

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        peers = ([mpi.debian(space, "veth")] if self.link == "udp"
                 else mpi.available(space, self.link))
        return self.ours(space, unit), [
            _mpi_contender(space, unit, replace(peer, ranks=self.ranks), self.name, self.size,
                           *self.options)
            for peer in peers]


@dataclass(frozen=True)
class Rdma(Messages):
    """Against memcpy on shared memory, and on a wire against MPI's messages over loopback TCP."""

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        if self.link != "shm":
            return self.ours(space, unit), [
                _mpi_contender(space, unit, peer, "bandwidth", self.size)
                for peer in mpi.available(space, "loopback")]
        command: Command = ["taskset", "-c", str(space.cpus[0]),
                            space.compile("bare_copy", "bare_copy.c", ["cc"]),
                            str(self.size), str(space.seconds)]
        return self.ours(space, unit), [
            Contender("memcpy", lambda: float(run(command, RUN_TIMEOUT_S + space.seconds)))]


@dataclass(frozen=True)
class VerbsWrite:
    """Debian's ib_write_bw under `shfi verbs`, against MPI's messages over loopback TCP."""

    size: int

    def _sample(self, space: Workspace) -> float:
        script = """ip link set lo up
            taskset -c "$1" "${@:3}" >/dev/null &
            until ss -Hltn | grep -q .; do kill -0 $! || exit; sleep 0.01; done
            taskset -c "$2" "${@:3}" 127.0.0.1 && wait $!"""
        count = max(int(space.seconds * 8e9 / self.size), 1000)
        with scratch_folder() as folder:
            output = run(["unshare", "--user", "--map-root-user", "--net", "bash", "-c", script,
                          "-", *map(str, space.cpus), space.built("app/shfi"), "verbs",
                          "ib_write_bw", "--CPU-freq", "--noPeak", "--report_gbits",
                          f"--size={self.size}", f"--iters={count}"],
                         RUN_TIMEOUT_S + space.seconds, {"SHFI_DIR": str(folder)})
        for words in map(str.split, output.splitlines()):
            if words[:2] == [str(self.size), str(count)]:
                return float(words[3]) / 8
        raise Failure(f"ib_write_bw gave no result: {output.strip()}")

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        space.versions["perftest"] = debian_version("perftest")
        return Contender(OUR_NAME, partial(self._sample, space)), [
            _mpi_contender(space, unit, peer, "bandwidth", self.size)
            for peer in mpi.available(space, "loopback")]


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
    """One MPI program, under `shfi mpirun` and on the same Open MPI's own shared memory."""

    name: str
    size: int = 8  # for "hpcc", the log2 of the table's words

    def _on(self, space: Workspace, unit: str, transport: mpi.Mpi) -> Contender:
        if self.name == "hpcc":
            return hpcc.random_access(space, self.size, transport, tuned=False)
        return _mpi_contender(space, unit, transport, self.name, self.size, "--malloc")

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        return self._on(space, unit, mpi.on_provider(space, OUR_NAME)), [
            self._on(space, unit, mpi.debian(space, "shm"))]


@dataclass(frozen=True)
class Lossy:
    """Our own work with a share of its frames dropped, against the same with none."""

    work: RandomAccess | Messages
    loss: float

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        lossless = replace(self.work.ours(space, unit), name=f"{OUR_NAME}, no loss")
        return self.work.ours(space, unit, "--loss", str(self.loss)), [lossless]
