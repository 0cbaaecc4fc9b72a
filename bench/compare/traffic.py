"""The frames that two testpmds exchange, and what follows from them for every port alike."""

from dataclasses import dataclass

FRAME_BYTES = range(14, 9600 + 1)
BURSTS = range(1, 512 + 1)
QUEUES = range(1, 64 + 1)

LEAST_TXONLY_BYTES = 42
STANDARD_ROOM_BYTES = 2048
HEADROOM_BYTES = 128
LINE_BYTES = 64
MBUFS_PER_QUEUE = 1280
MOST_CIRCULATING = 512
# Seven eighths of a net_shfi FIFO, which is the one cable here whose room is counted in bytes.
MOST_CIRCULATING_BYTES = 896 << 10
FRAMING_BYTES = 128


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


@dataclass(frozen=True)
class Traffic:
    """Either one way, from txonly to rxonly, or a fixed number of frames in an io loop."""

    frame_bytes: int = 64
    loop: bool = False
    burst: int = 64
    queues: int = 1
    multi_flow: bool = False

    def __post_init__(self) -> None:
        for name, value, allowed in (("size", self.frame_bytes, FRAME_BYTES),
                                     ("burst", self.burst, BURSTS),
                                     ("queues", self.queues, QUEUES)):
            if value not in allowed:
                raise ValueError(f"{name} must be from {allowed[0]} to {allowed[-1]}")
        if self.replayed and (self.queues > 1 or self.multi_flow):
            raise ValueError(f"frames under {LEAST_TXONLY_BYTES} B have one queue and one flow")
        if self.loop and not self.circulating:
            raise ValueError("a loop of such large frames has fewer frames than queues")

    def __str__(self) -> str:
        queues = f", {self.queues} queues" if self.queues > 1 else ""
        return (f"{'io loop' if self.loop else 'one way'}, {self.frame_bytes} B,"
                f" bursts of {self.burst}{queues}{', many flows' if self.multi_flow else ''}")

    @property
    def replayed(self) -> bool:
        """testpmd cannot make frames too short for its UDP header, so they come from a capture."""
        return self.frame_bytes < LEAST_TXONLY_BYTES

    @property
    def circulating(self) -> int:
        """All of them fit in one direction of one queue, so a loop cannot fill up and stall."""
        frames = MOST_CIRCULATING
        while frames * (self.frame_bytes + FRAMING_BYTES) > MOST_CIRCULATING_BYTES:
            frames //= 2
        return frames - frames % self.queues if self.loop else 0

    @property
    def jumbo(self) -> bool:
        return self.frame_bytes > STANDARD_ROOM_BYTES

    @property
    def mbuf_bytes(self) -> int:
        """Every frame fits in one mbuf."""
        return HEADROOM_BYTES + max(STANDARD_ROOM_BYTES, round_up(self.frame_bytes, LINE_BYTES))

    @property
    def mbufs(self) -> int:
        return max(8192 if self.jumbo else 16384, MBUFS_PER_QUEUE * self.queues)
