"""Two testpmds joined by a virtual cable: the rate of their traffic, and whether it came whole."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import capture, testpmd
from .process import Environment, Failure
from .testpmd import Bench, Testpmd
from .traffic import BURSTS, Traffic
from .workspace import scratch_folder


class Damaged(Failure):
    """The port ran, but cut or lost frames."""


@dataclass(frozen=True)
class Cable:
    """The --vdev of each end, in which {dir} is a private folder."""

    first: str
    second: str
    first_sends: bool = True
    # A socket in that folder, on which the second end listens before the first may start.
    awaited: str = ""
    options: Sequence[str] = ()
    environment: Environment = field(default_factory=dict)


def _replay_port(traffic: Traffic, folder: str) -> str:
    path = Path(folder, "frames.pcap")
    capture.write(path, traffic.frame_bytes, traffic.circulating or BURSTS[-1])
    return f"net_pcap0,rx_pcap={path},infinite_rx={int(not traffic.loop)}"


def _start_one_way(sender: Testpmd, receiver: Testpmd, traffic: Traffic) -> None:
    receiver.ask("set fwd rxonly", "start")
    sender.ask(f"set fwd {'io' if traffic.replayed else 'txonly'}", "start")


def _start_loop(sender: Testpmd, receiver: Testpmd, traffic: Traffic) -> None:
    # Without retries, a cable that pushes back for a moment would lose frames from the loop.
    for end in (receiver, sender):
        end.ask("set fwd io retry", "set burst tx delay 1 retry 1000000")
    if traffic.replayed:
        # memif has no room until its receiver has polled once.
        receiver.ask("start", "stop")
        sender.ask("start")
        sender.wait_for("TX-packets", traffic.circulating)
        sender.ask("stop", "set portlist 0", "start")
        receiver.ask("start")
    else:
        receiver.ask("start")
        # Each burst of tx_first costs a time slice, so every queue gets its frames in one.
        sender.ask(f"set burst {traffic.circulating // traffic.queues}", "start tx_first",
                   f"set burst {traffic.burst}")


@contextlib.contextmanager
def running(cable: Cable, traffic: Traffic, bench: Bench) -> Iterator[tuple[Testpmd, Testpmd]]:
    """Yields the sender and the receiver, with no traffic yet."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        environment = {**cable.environment, "RUNTIME_DIRECTORY": folder}
        ends = {}
        for vdev, cpu, sends in zip((cable.first, cable.second), bench.cpus,
                                    (cable.first_sends, not cable.first_sends)):
            vdevs = [vdev.format(dir=folder)]
            if sends and traffic.replayed:
                vdevs.append(_replay_port(traffic, folder))
            ends[sends] = stack.enter_context(
                testpmd.running(vdevs, cpu, traffic, bench, environment, cable.options))
        testpmd.wait_until(Path(folder, cable.awaited).exists)
        for end in ends.values():
            end.start_ports()
        yield ends[True], ends[False]


def start(sender: Testpmd, receiver: Testpmd, traffic: Traffic) -> None:
    (_start_loop if traffic.loop else _start_one_way)(sender, receiver, traffic)


def _empty_loop(receiver: Testpmd, traffic: Traffic) -> None:
    receiver.ask("stop", "set fwd rxonly")
    before = receiver.counters()["RX-packets"]
    receiver.ask("start")
    left = receiver.wait_for("RX-packets", before + traffic.circulating) - before
    if left != traffic.circulating:
        raise Damaged(f"the loop ended with {left} of its {traffic.circulating} frames")


def _stop_and_check(end: Testpmd, traffic: Traffic) -> None:
    end.ask("stop")
    counters = end.counters()
    frames, size = counters["RX-packets"], counters["RX-bytes"]
    if errors := counters["RX-errors"] + counters["TX-errors"]:
        raise Damaged(f"the port counted {errors} bad frames")
    if size != frames * traffic.frame_bytes:
        raise Damaged(f"frames of {traffic.frame_bytes} B arrived as {size / max(frames, 1):g} B")


def measure(cable: Cable, traffic: Traffic, bench: Bench) -> float:
    """Returns millions of frames a second."""
    with running(cable, traffic, bench) as (sender, receiver):
        for end in (sender, receiver):
            end.wait_for_link()
        start(sender, receiver, traffic)
        mpps = receiver.mpps(bench.seconds)
        if traffic.loop:
            _empty_loop(receiver, traffic)
        for end in (sender, receiver):
            _stop_and_check(end, traffic)
    return mpps


def measure_alone(traffic: Traffic, bench: Bench) -> float:
    """The rate at which testpmd can make frames, for a port that only frees them."""
    with scratch_folder() as folder, testpmd.running(
            ["net_null0"], bench.cpus[0], traffic, bench, {"RUNTIME_DIRECTORY": folder}) as sender:
        sender.start_ports()
        sender.ask("set fwd txonly", "start")
        mpps = sender.mpps(bench.seconds, "Tx")
    return mpps
