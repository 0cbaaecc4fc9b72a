"""net_shfi beside the stock ports of its class, over frame sizes, bursts and queue counts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

from .cables import MEMIF, MEMIF_ZERO_COPY, SHFI, SHFI_ZERO_COPY, VHOST
from .contenders import Frames
from .rows import NOT_BEHIND, Row, Target
from .traffic import Traffic

LABEL = "ports"

SIZES = (14, 60, 65, 128, 256, 511, 512, 1024, 1518, 2024, 2025, 4096, 9000, 9600)
PARTS = {
    "sizes": [Traffic(size) for size in SIZES],
    "bursts": [Traffic(burst=burst) for burst in (1, 2, 8, 32, 256, 512)],
    "queues": [Traffic(queues=queues, multi_flow=multi_flow)
               for multi_flow, queues in product((False, True), (1, 2, 3, 4))],
}


@dataclass(frozen=True)
class Match:
    """One of our two ports, and the peers of which it must match the best."""

    title: str
    ours: str
    peers: tuple[str, ...]
    target: Target

    def row(self, traffic: Traffic) -> Row:
        curve = f"{self.title}, {'io loop' if traffic.loop else 'one way'}"
        is_plotted = self.target.ratio and traffic == Traffic(traffic.frame_bytes, traffic.loop)
        return Row(LABEL, f"{traffic}: {self.title}", "Mpps",
                   Frames(traffic, self.ours, self.peers), self.target,
                   point=(curve, traffic.frame_bytes) if is_plotted else None)


MATCHES = (
    Match("Copying", SHFI, (MEMIF,), NOT_BEHIND),
    # vhost reads the sender's pool, so it too makes one copy where copying memif makes two.
    Match("Zero-copy", SHFI_ZERO_COPY, (MEMIF_ZERO_COPY, VHOST), NOT_BEHIND),
    Match("No target", SHFI, (VHOST,), Target(0)),
)


def points(parts: Iterable[str], loops: Iterable[bool]) -> list[Traffic]:
    return [replace(traffic, loop=loop)
            for part, loop in product(parts, loops) for traffic in PARTS[part]]
