"""Two stock testpmds joined by a virtual cable, and the rate at which one of them receives."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from .process import RUN_TIMEOUT_S, Child, Environment, started
from .workspace import scratch_folder

PROMPT = "testpmd> "
MEMORY_MIB = 128
WARM_UP_S = 0.1
FIRST_FRAME_S = 5.0
POLL_S = 0.02
DESCRIPTORS = 1024


@dataclass(frozen=True)
class Cable:
    """The --vdev of each end, in which {dir} is a private folder. The listener starts first."""

    listener: str
    connector: str
    listener_sends: bool = True
    needs_hugepages: bool = False
    environment: Environment = field(default_factory=dict)


@dataclass(frozen=True)
class Traffic:
    """What both testpmds do, whatever the cable. With no frames circulating, it is one way."""

    frame_bytes: int
    circulating: int = 0
    burst: int = 64
    mbuf_cache: int = 512
    mbufs: int = 16384


class Testpmd:
    def __init__(self, child: Child) -> None:
        self.child = child
        child.read_until(PROMPT)
        self.counters()  # A failed probe does not stop testpmd from starting.

    def ask(self, command: str) -> str:
        self.child.send(command)
        return self.child.read_until(PROMPT)

    def counters(self) -> dict[str, int]:
        found = re.findall(r"([\w-]+): +(\d+)", self.ask("show port stats 0"))
        counters = {name: int(count) for name, count in found}
        if "Rx-pps" not in counters:
            raise self.child.failure("the port was not created")
        return counters

    def mpps(self, seconds: float, direction: str = "Rx") -> float:
        deadline = time.monotonic() + FIRST_FRAME_S
        while not self.counters()[f"{direction.upper()}-packets"] and time.monotonic() < deadline:
            time.sleep(POLL_S)
        # testpmd times the interval between two requests itself, so pipes add no error.
        for pause in (WARM_UP_S, seconds):
            time.sleep(pause)
            counters = self.counters()
        if not counters[f"{direction}-pps"] or counters["RX-errors"]:
            raise self.child.failure("moved nothing, or bad frames")
        return counters[f"{direction}-pps"] / 1e6


def _command(vdev: str, cpu: int, traffic: Traffic, huge: bool) -> list[str]:
    memory = ["--in-memory", "--single-file-segments"] if huge else ["--no-huge", "--no-shconf"]
    return [
        "stdbuf", "-oL", "dpdk-testpmd", "--lcores", f"0@{cpu},1@{cpu}", *memory,
        "-m", str(MEMORY_MIB), "--no-pci", "--no-telemetry", "--force-max-simd-bitwidth=512",
        "--vdev", vdev,
        "--", "-i", "--no-mlockall", "--no-flush-rx", "--disable-link-check", "--no-lsc-interrupt",
        f"--total-num-mbufs={traffic.mbufs}", f"--mbcache={traffic.mbuf_cache}",
        f"--burst={traffic.burst}", f"--txpkts={traffic.frame_bytes}",
        f"--rxd={DESCRIPTORS}", f"--txd={DESCRIPTORS}",
    ]


@contextlib.contextmanager
def _testpmd(command: list[str], environment: Environment, seconds: float) -> Iterator[Testpmd]:
    with started(command, RUN_TIMEOUT_S + seconds, environment) as child:
        yield Testpmd(child)


def _start_traffic(sender: Testpmd, receiver: Testpmd, traffic: Traffic) -> None:
    if traffic.circulating:
        # Without retries, a cable that pushes back at first would keep fewer frames in the loop.
        for end in (receiver, sender):
            end.ask("set fwd io retry")
            end.ask("set burst tx delay 1 retry 1000000")
        receiver.ask("start")
        sender.ask(f"start tx_first {traffic.circulating // traffic.burst}")
    else:
        for end, mode in ((receiver, "rxonly"), (sender, "txonly")):
            end.ask(f"set fwd {mode}")
            end.ask("start")


@contextlib.contextmanager
def running(cable: Cable, traffic: Traffic, cpus: tuple[int, int], huge: bool,
            seconds: float) -> Iterator[tuple[Testpmd, Testpmd]]:
    """Yields the sender and the receiver, with the traffic started."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        environment = {**cable.environment, "RUNTIME_DIRECTORY": folder}
        ends = []
        for vdev, cpu in zip((cable.listener, cable.connector), cpus):
            command = _command(vdev.format(dir=folder), cpu, traffic, huge)
            ends.append(stack.enter_context(_testpmd(command, environment, seconds)))
        sender, receiver = ends if cable.listener_sends else reversed(ends)
        _start_traffic(sender, receiver, traffic)
        yield sender, receiver


def measure(cable: Cable, traffic: Traffic, cpus: tuple[int, int], huge: bool,
            seconds: float) -> float:
    """Returns millions of frames a second."""
    with running(cable, traffic, cpus, huge, seconds) as (_, receiver):
        return receiver.mpps(seconds)


def measure_alone(traffic: Traffic, cpu: int, huge: bool, seconds: float) -> float:
    """The rate at which testpmd can make frames, for a port that only frees them."""
    with scratch_folder() as folder:
        command = _command("net_null0", cpu, traffic, huge)
        with _testpmd(command, {"RUNTIME_DIRECTORY": folder}, seconds) as sender:
            sender.ask("set fwd txonly")
            sender.ask("start")
            mpps = sender.mpps(seconds, "Tx")
    return mpps
