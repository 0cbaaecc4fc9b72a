"""Hosts on this machine: network namespaces, joined by one veth pair or by a bridge."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .process import run, started

NAMESPACES = ("--net", "--uts", "--mount")
INTERFACE = "wire"


@dataclass(frozen=True)
class Host:
    pid: int

    @property
    def enter(self) -> list[str]:
        """The words that run a command on this host."""
        user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        return ["nsenter", "--target", str(self.pid), *user, *NAMESPACES]

    def ip(self, words: str) -> None:
        run([*self.enter, "ip", *words.split()])


def address(index: int) -> str:
    return f"192.0.2.{index + 1}"


def is_real_root() -> bool:
    """Only the first user namespace maps every id, and only its root may load an XDP program."""
    return os.geteuid() == 0 and str(2**32 - 1) in Path("/proc/self/uid_map").read_text().split()


@contextlib.contextmanager
def _host(name: str, beside: Host | None = None) -> Iterator[Host]:
    """Hosts that are to be joined must share a user namespace: make the others beside the first."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = [*beside.enter, "unshare"] if beside else ["unshare", *user]
    # The namespaces have no name, so they go with the process that holds them, however it ends.
    # Open MPI needs distinct host names, and UCX looks for the interface in /sys.
    hold = f"hostname {name} && mount -t sysfs sysfs /sys && echo pid=$$ && exec cat"
    with started([*unshare, *NAMESPACES, "sh", "-c", hold]) as holder:
        holder.read_until("pid=")
        yield Host(int(holder.read_until("\n")))


def _wait_for_carrier(host: Host) -> None:
    # The kernel can take a second to report it, and until then UCX ignores the interface.
    wait = f"until grep -qx up /sys/class/net/{INTERFACE}/operstate; do sleep 0.05; done"
    run([*host.enter, "sh", "-c", wait])


def _bring_up(hosts: Sequence[Host]) -> None:
    for index, host in enumerate(hosts):
        host.ip(f"address add {address(index)}/24 dev {INTERFACE}")
        host.ip(f"link set {INTERFACE} mtu 1500 up")
        host.ip("link set lo up")
    for host in hosts:
        _wait_for_carrier(host)


@contextlib.contextmanager
def joined_by_veth() -> Iterator[tuple[Host, Host]]:
    with _host("near") as near, _host("far", near) as far:
        near.ip(f"link add {INTERFACE} type veth peer name {INTERFACE} netns {far.pid}")
        _bring_up((near, far))
        yield near, far


@contextlib.contextmanager
def joined_by_bridge(count: int) -> Iterator[list[Host]]:
    with _host("switch") as switch, contextlib.ExitStack() as stack:
        switch.ip("link add switch up type bridge")
        hosts = [stack.enter_context(_host(f"h{index}", switch)) for index in range(count)]
        for index, host in enumerate(hosts):
            switch.ip(f"link add port{index} up master switch type veth"
                      f" peer name {INTERFACE} netns {host.pid}")
        _bring_up(hosts)
        yield hosts
