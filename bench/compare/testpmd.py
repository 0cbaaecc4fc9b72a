"""One stock testpmd: its command line, its prompt and its counters."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .process import RUN_TIMEOUT_S, Child, Environment, started
from .traffic import Traffic

PROMPT = "testpmd> "
LEAST_MEMORY_MIB = 128
MEMORY_BESIDE_POOL_MIB = 40
MBUF_OVERHEAD_BYTES = 256
MBUF_CACHE = 512
DESCRIPTORS = 1024
WARM_UP_S = 0.05
PATIENCE_S = 3.0
POLL_S = 0.005


@dataclass(frozen=True)
class Bench:
    """Where testpmds run, and for how long each is timed."""

    cpus: tuple[int, int]
    huge: bool
    seconds: float


def wait_until(done: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE_S
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_S)
    return True


class Testpmd:
    """The port under test is port 0."""

    def __init__(self, child: Child) -> None:
        self.child = child

    def start_ports(self) -> None:
        self.child.read_until(PROMPT)
        # A failed probe does not stop testpmd from starting.
        if "Configuring Port 0" not in (said := self.ask("port start all")) or "Fail" in said:
            raise self.child.failure("the port was not created, or did not start")

    def ask(self, *commands: str) -> str:
        self.child.send("\n".join(commands))
        return "".join(self.child.read_until(PROMPT) for _ in commands)

    def counters(self) -> dict[str, int]:
        found = re.findall(r"([\w-]+): +(\d+)", self.ask("show port stats 0"))
        counters = {name: int(count) for name, count in found}
        if "Rx-pps" not in counters:
            raise self.child.failure("the port has no counters")
        return counters

    def wait_for(self, counter: str, least: int) -> int:
        """Returns the counter once it has come that far, or has had time enough to."""
        wait_until(lambda: self.counters()[counter] >= least)
        return self.counters()[counter]

    def wait_for_link(self) -> None:
        if not wait_until(lambda: "Link status: up" in self.ask("show port info 0")):
            raise self.child.failure("the link stayed down")

    def mpps(self, seconds: float, direction: str = "Rx") -> float:
        self.wait_for(f"{direction.upper()}-packets", 1)
        # testpmd times the interval between two requests itself, so pipes add no error.
        for pause in (WARM_UP_S, seconds):
            time.sleep(pause)
            counters = self.counters()
        if not counters[f"{direction}-pps"]:
            raise self.child.failure("moved nothing")
        return counters[f"{direction}-pps"] / 1e6


def _command(vdevs: Sequence[str], cpu: int, traffic: Traffic, huge: bool) -> list[str]:
    memory = ["--in-memory", "--single-file-segments"] if huge else ["--no-huge", "--no-shconf"]
    pool_mib = traffic.mbufs * (traffic.mbuf_bytes + MBUF_OVERHEAD_BYTES) >> 20
    # Logs and events are silenced because other threads would print them in mid-prompt.
    return [
        "stdbuf", "-oL", "dpdk-testpmd", "--lcores", f"0@{cpu},1@{cpu}", *memory,
        "-m", str(max(LEAST_MEMORY_MIB, pool_mib + MEMORY_BESIDE_POOL_MIB)),
        "--no-pci", "--no-telemetry", "--log-level=warning", "--force-max-simd-bitwidth=512",
        *(f"--vdev={vdev}" for vdev in vdevs),
        "--", "-i", "--no-mlockall", "--no-flush-rx", "--disable-link-check", "--no-lsc-interrupt",
        "--disable-device-start", "--mask-event=all",
        f"--total-num-mbufs={traffic.mbufs}", f"--mbuf-size={traffic.mbuf_bytes}",
        f"--mbcache={MBUF_CACHE}", f"--burst={traffic.burst}",
        f"--rxq={traffic.queues}", f"--txq={traffic.queues}",
        f"--rxd={DESCRIPTORS}", f"--txd={DESCRIPTORS}",
        *([] if traffic.replayed else [f"--txpkts={traffic.frame_bytes}"]),
        *(["--txonly-multi-flow"] if traffic.multi_flow else []),
    ]


@contextlib.contextmanager
def running(vdevs: Sequence[str], cpu: int, traffic: Traffic, bench: Bench,
            environment: Environment, options: Sequence[str] = ()) -> Iterator[Testpmd]:
    """Yields at once, so that two can start side by side. Call start_ports() first."""
    command = [*_command(vdevs, cpu, traffic, bench.huge), *options]
    with started(command, RUN_TIMEOUT_S + bench.seconds, environment) as child:
        try:
            yield Testpmd(child)
        finally:
            child.kill()  # Asked to end, one with a memif port can hang.
