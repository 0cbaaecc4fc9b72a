"""Two hosts on this machine: network namespaces joined by one veth pair."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .process import Command, run, started

NAMESPACES = ("--net", "--uts", "--mount")
INTERFACE = "wire"
ADDRESSES = ("192.0.2.1", "192.0.2.2")


@dataclass(frozen=True)
class Host:
    pid: int

    @property
    def enter(self) -> list[str]:
        """The words that run a command on this host."""
        user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        return ["nsenter", "--target", str(self.pid), *user, *NAMESPACES]


def is_real_root() -> bool:
    """Only the first user namespace maps every id, and only its root may load an XDP program."""
    return os.geteuid() == 0 and str(2**32 - 1) in Path("/proc/self/uid_map").read_text().split()


@contextlib.contextmanager
def _host(unshare: Command, name: str) -> Iterator[Host]:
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


@contextlib.contextmanager
def joined_by_veth() -> Iterator[tuple[Host, Host]]:
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    with _host(["unshare", *user], "near") as near, _host([*near.enter, "unshare"], "far") as far:
        run([*near.enter, "ip", "link", "add", INTERFACE, "type", "veth",
             "peer", "name", INTERFACE, "netns", str(far.pid)])
        for host, address in zip((near, far), ADDRESSES):
            for words in (f"address add {address}/24 dev {INTERFACE}",
                          f"link set {INTERFACE} mtu 1500 up", "link set lo up"):
                run([*host.enter, "ip", *words.split()])
        for host in (near, far):
            _wait_for_carrier(host)
        yield near, far
