"""Our driver and DPDK's own, each with the settings that were fastest for it."""

from .forwarding import Cable
from .traffic import LINE_BYTES, Traffic, round_up
from .workspace import Workspace

SHFI, SHFI_ZERO_COPY = "shfi", "shfi-zero-copy"
MEMIF, MEMIF_ZERO_COPY, VHOST = "memif", "memif-zero-copy", "vhost"
PEERS = (MEMIF, MEMIF_ZERO_COPY, VHOST)
PORTS = (SHFI, SHFI_ZERO_COPY, *PEERS)
NEED_HUGEPAGES = (MEMIF_ZERO_COPY,)

STANDARD_FRAME_BYTES = 1514
CRC_BYTES = 4
LEAST_LOG2_RING = 7


def shfi(space: Workspace, traffic: Traffic, zero_copy: bool = False,
         peers: tuple[int, int] = (2, 1)) -> Cable:
    """Its ends are windows 1 and 2, so any other peers leave it unplugged."""
    first, second = (
        f"net_shfi0,win={window},peer={peer},dir={{dir}}{',zero-copy=1' if zero_copy else ''}"
        for window, peer in enumerate(peers, 1))
    # The peers carry long frames at the standard MTU, and memif refuses any other.
    raise_mtu = [f"--max-pkt-len={traffic.frame_bytes + CRC_BYTES}"]
    # testpmd's -d refuses a driver below a world-writable folder, where a checkout may well be.
    return Cable(first, second,
                 options=raise_mtu if traffic.frame_bytes > STANDARD_FRAME_BYTES else (),
                 environment={"LD_PRELOAD": str(space.built("pmd/librte_net_shfi.so"))})


def _memif_log2_ring(traffic: Traffic, zero_copy: bool) -> int:
    """Long rings are fastest until the buffers of all the queues outgrow the cache."""
    if traffic.jumbo:
        log2_slots = 8 if zero_copy else 9
    else:
        log2_slots = 11 if traffic.frame_bytes <= 1024 else 10
    return max(log2_slots - (traffic.queues - 1).bit_length(), LEAST_LOG2_RING)


def _memif(traffic: Traffic, zero_copy: bool) -> Cable:
    """A frame takes one buffer, since memif corrupts some that span several."""
    end = "net_memif0,socket={dir}/memif,socket-abstract=no"
    # An odd number of lines spreads the buffers over all the sets of the cache.
    buffer_bytes = round_up(traffic.frame_bytes, LINE_BYTES) | LINE_BYTES
    buffers = "zero-copy=yes" if zero_copy else f"bsize={buffer_bytes}"
    return Cable(f"{end},role=server",
                 f"{end},role=client,rsize={_memif_log2_ring(traffic, zero_copy)},{buffers}")


def _vhost(traffic: Traffic) -> Cable:
    """Frames fit in one mbuf, so buffers need not merge, which would rule out the vector code."""
    # As the server, vhost would take a second to notice its client.
    return Cable(
        f"net_vhost0,iface={{dir}}/vhost,client=1,queues={traffic.queues}",
        f"net_virtio_user0,path={{dir}}/vhost,server=1,queues={traffic.queues},"
        f"queue_size={256 if traffic.jumbo else 512},"
        "packed_vq=1,in_order=1,mrg_rxbuf=0,vectorized=1",
        first_sends=False, awaited="vhost")


def for_port(port: str, space: Workspace, traffic: Traffic) -> Cable:
    if port in (SHFI, SHFI_ZERO_COPY):
        return shfi(space, traffic, port == SHFI_ZERO_COPY)
    return _vhost(traffic) if port == VHOST else _memif(traffic, port == MEMIF_ZERO_COPY)
