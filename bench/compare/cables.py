"""Our driver and DPDK's own, each with the settings that were fastest for it."""

from .testpmd import Cable
from .workspace import Workspace

MEMIF = "net_memif0,socket={dir}/memif,socket-abstract=no"
MEMIF_SERVER = f"{MEMIF},role=server"
MEMIF_CLIENT = f"{MEMIF},role=client,rsize=11"

PEER_CABLES = {
    "memif": Cable(MEMIF_SERVER, MEMIF_CLIENT),
    "zero-copy memif": Cable(MEMIF_SERVER, f"{MEMIF_CLIENT},zero-copy=yes", needs_hugepages=True),
    "vhost": Cable(
        "net_vhost0,iface={dir}/vhost",
        "net_virtio_user0,path={dir}/vhost,queue_size=1024,"
        "packed_vq=1,in_order=1,mrg_rxbuf=0,vectorized=1",
        listener_sends=False),
}


def shfi_cable(space: Workspace, peers: tuple[int, int] = (2, 1)) -> Cable:
    """Its ends are windows 1 and 2, so any other peers leave it unplugged."""
    listener, connector = (f"net_shfi0,win={window},peer={peer},dir={{dir}}"
                           for window, peer in enumerate(peers, 1))
    # testpmd's -d refuses a driver below a world-writable folder, where a checkout may well be.
    return Cable(listener, connector,
                 environment={"LD_PRELOAD": str(space.built("pmd/librte_net_shfi.so"))})
