"""Writes a pcap file of frames of any size, for net_pcap to replay."""

import struct
from pathlib import Path

FILE_HEADER = struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 0xFFFF, 1)
# The destination is the one that testpmd uses, and the type is for local experiments.
ETHERNET_HEADER = bytes.fromhex("020000000000 020000000001 88b6")


def write(path: Path, frame_bytes: int, count: int) -> None:
    record_header = struct.pack("=IIII", 0, 0, frame_bytes, frame_bytes)
    frame = ETHERNET_HEADER.ljust(frame_bytes, b"\0")
    path.write_bytes(FILE_HEADER + (record_header + frame) * count)
