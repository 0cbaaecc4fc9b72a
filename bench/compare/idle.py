"""Windows, cables and hubs, brought to a known state and then measured from outside."""

import contextlib
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import cables, forwarding, hosts, usage
from .process import Child, Command, Environment, Failure, run, started
from .testpmd import Bench
from .traffic import Traffic
from .workspace import CHECKOUT, Workspace, scratch_folder

OPENINGS = 9
WINDOWS_PER_ISR = 512
HUB_ISR = 1
LAPPING_S = 0.5


@dataclass(frozen=True)
class HubUsage:
    kib: int
    percent: float


class Window:
    """A running driven_window.c, which lists the orders."""

    def __init__(self, child: Child) -> None:
        self.child = child
        self.answer()

    def answer(self) -> float:
        self.child.read_until("done ")
        return float(self.child.read_until("\n"))

    def tell(self, order: str, argument: int = 0) -> None:
        self.child.send(f"{order} {argument}")

    def ask(self, order: str, argument: int = 0) -> float:
        self.tell(order, argument)
        return self.answer()


def _compile_on_library(space: Workspace, name: str) -> Path:
    library = space.built("lib/libshfi.so")
    headers = CHECKOUT / "lib/include"
    return space.compile(
        name, f"{name}.c", ["cc", f"-I{headers}"], [library, f"-Wl,-rpath,{library.parent}"],
        versions=[str(library.stat().st_mtime_ns)])


class Fabric:
    """A private folder, and the programs that meet in it. They end when the stack does."""

    def __init__(self, space: Workspace, stack: contextlib.ExitStack) -> None:
        self._program = _compile_on_library(space, "driven_window")
        self._stack = stack
        self.folder = Path(stack.enter_context(scratch_folder()))

    def start(self, command: Command, environment: Environment) -> Child:
        private = {"SHFI_DIR": str(self.folder), "RUNTIME_DIRECTORY": str(self.folder),
                   "SHFI_CONFIG": ""}
        return self._stack.enter_context(started(command, environment={**private, **environment}))

    def window(self, enter: Command = (), environment: Environment | None = None) -> Window:
        return Window(self.start([*enter, self._program], environment or {}))


@contextlib.contextmanager
def _fabric(space: Workspace) -> Iterator[Fabric]:
    with contextlib.ExitStack() as stack:
        yield Fabric(space, stack)


def opening_ms(space: Workspace) -> float:
    def sample() -> float:
        with _fabric(space) as fabric:
            return fabric.window().ask("open")

    return median(sample() for _ in range(OPENINGS))


def window_kib(space: Workspace) -> float:
    with _fabric(space) as fabric:
        window = fabric.window()
        before = usage.memory_kib(window.child)
        window.ask("open")
        window.tell("poll")
        time.sleep(usage.SETTLE_S)
        return usage.memory_kib(window.child) - before


def _open_pair(fabric: Fabric) -> list[Window]:
    pair = [fabric.window(), fabric.window()]
    for number, window in enumerate(pair):
        window.ask("open", number)
    return pair


def _lap(pair: list[Window]) -> None:
    for number, window in enumerate(pair):
        window.tell("lap", 1 - number)
    for window in pair:
        window.answer()


def peer_kib(space: Workspace) -> float:
    """Charges one peer with the growth of both ends."""
    with _fabric(space) as fabric:
        pair = _open_pair(fabric)
        children = [window.child for window in pair]
        before = usage.memory_kib(*children)
        _lap(pair)
        return usage.memory_kib(*children) - before


def sleeping_percent(space: Workspace, order: str) -> float:
    """The window has just been busy, and still has its peer."""
    with _fabric(space) as fabric:
        pair = _open_pair(fabric)
        _lap(pair)
        pair[0].tell(order)
        return usage.cpu_percent(pair[0].child)


def busy_target_us(space: Workspace, polling_us: int, computing_us: int, gap_us: int) -> float:
    """The median time of a fetching add on a rank that is computing: see busy_target.c."""
    command: Command = [
        "taskset", "-c", ",".join(map(str, space.cpus)), space.built("app/shfi"), "run", "-n", "2",
        "--bind", _compile_on_library(space, "busy_target"),
        *map(str, (polling_us, computing_us, gap_us))]
    return float(run(command).split()[0])


def cable_kib(space: Workspace) -> float:
    """What two testpmds hold once frames have gone one way, beyond two whose ports have no peer."""
    bench = Bench(space.cpus, huge=False, seconds=LAPPING_S)
    traffic = Traffic()

    def kib(peers: tuple[int, int], linked: bool) -> int:
        cable = cables.shfi(space, traffic, peers=peers)
        with forwarding.running(cable, traffic, bench) as (sender, receiver):
            forwarding.start(sender, receiver, traffic)
            if linked:
                receiver.mpps(LAPPING_S)
            return usage.memory_kib(sender.child, receiver.child)

    return kib((2, 1), linked=True) - kib((3, 4), linked=False)


def _write_fabric_file(folder: Path, host_count: int) -> Path:
    key, path = folder / "key", folder / "fabric.ini"
    key.touch(0o600)
    key.write_text(secrets.token_hex())
    path.write_text(f"[fabric]\nkey = {key.name}\ntransport = udp\n" + "".join(
        f"[host h{index}]\nisr = {HUB_ISR + index}\naddress = {hosts.address(index)}/24\n"
        for index in range(host_count)))
    return path


def measure_hub(space: Workspace, remote_hosts: int) -> HubUsage:
    """A daemon's KiB and its share of a core, after each remote host has called a window there."""
    with hosts.joined_by_bridge(1 + remote_hosts) as places, _fabric(space) as fabric:
        config = str(_write_fabric_file(fabric.folder, len(places)))
        names = [{"SHFI_CONFIG": config, "SHFI_HOST": f"h{index}"} for index in range(len(places))]
        hub = fabric.start([*places[0].enter, space.built("app/shfi"), "hub"], names[0])
        hub.read_until("is ready")
        callee, *callers = [fabric.window(place.enter, name) for place, name in zip(places, names)]
        callee.ask("open")
        callee.tell("poll")
        for caller in callers:
            caller.ask("open")
            caller.ask("call", HUB_ISR * WINDOWS_PER_ISR)
        percent, kib = usage.cpu_percent(hub), usage.memory_kib(hub)
        _check_heartbeats(callers)
        return HubUsage(kib, percent)


def _check_heartbeats(callers: list[Window]) -> None:
    before = [caller.ask("heard") for caller in callers]
    time.sleep(usage.SETTLE_S)
    if any(caller.ask("heard") == frames for caller, frames in zip(callers, before)):
        raise Failure("a link to the idle hub did not stay up")
