"""The kinds of work that rows compare. Each prepares our side and the peers'."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from . import hpcc, mpi, testpmd
from .cables import PEER_CABLES, shfi_cable
from .method import Contender
from .process import RUN_TIMEOUT_S, Failure, run
from .workspace import Workspace, debian_version

OUR_NAME = "SoftHFI"

Lineup = tuple[Contender, list[Contender]]


class Work(Protocol):
    def prepare(self, space: Workspace, unit: str) -> Lineup: ...


def _built(path: Path) -> Path:
    if not path.exists():
        raise Failure(f"{path} is missing: run ./run build")
    return path


def _value(output: str, unit: str) -> float:
    """Reads the one line of JSON that `shfi bench` or mpi_peer printed."""
    try:
        [result] = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        if result["errors"] == 0 and result["unit"] == unit and result["value"] > 0:
            return float(result["value"])
    except (ValueError, KeyError, TypeError):
        pass
    raise Failure(f"expected one result in {unit} with no errors, but got: {output.strip()}")


def _shfi_bench(space: Workspace, unit: str, *arguments: str) -> Contender:
    command = [str(_built(space.build / "app/shfi")), "bench", *arguments, "--json"]
    return Contender(OUR_NAME, lambda: _value(run(command, RUN_TIMEOUT_S + space.seconds), unit))


@dataclass(frozen=True)
class Frames:
    """Two testpmds, over our driver and over DPDK's own."""

    traffic: testpmd.Traffic

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        our_cable = shfi_cable(_built(space.build / "pmd/librte_net_shfi.so"))
        space.versions["DPDK"] = debian_version("dpdk-dev")
        huge = space.reserve_hugepages()

        def contender(name: str, cable: testpmd.Cable) -> Contender:
            return Contender(name, partial(testpmd.measure, cable, self.traffic, space.cpus, huge,
                                           space.seconds))

        peers = []
        for name, cable in PEER_CABLES.items():
            if huge or not cable.needs_hugepages:
                peers.append(contender(name, cable))
            else:
                space.note(f"No hugepages could be reserved, so {name} was left out.")
        return contender(OUR_NAME, our_cable), peers


@dataclass(frozen=True)
class Messages:
    """A benchmark that both `shfi bench` and mpi_peer have."""

    name: str
    size: int = 8
    link: str = "shm"

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        size, seconds = str(self.size), str(space.seconds)

        def contender(peer: mpi.Mpi) -> Contender:
            program = peer.install.compile(space, "mpi_peer", "mpi_peer.c")
            return Contender(peer.name, lambda: _value(
                peer.run(space, [program, self.name, size, seconds]), unit))

        ours = _shfi_bench(space, unit, self.name, "--size", size, "--seconds", seconds,
                           "--link", self.link)
        return ours, [contender(peer) for peer in mpi.available(space, self.link)]


@dataclass(frozen=True)
class RandomAccess:
    log2_words: int

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        ours = _shfi_bench(space, unit, "gups", "--log2-table", str(self.log2_words))
        return ours, [hpcc.random_access(space, self.log2_words)]
