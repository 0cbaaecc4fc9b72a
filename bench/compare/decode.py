"""`shfi decode` on a long capture of RoCEv2, against tshark on the start of the same file."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .contenders import OUR_NAME, Lineup
from .method import Contender
from .process import BUILD_TIMEOUT_S, Command, run
from .verbs import Perftest
from .workspace import Workspace, debian_version, scratch_folder

PAYLOAD_BYTES = 1024
FRAMES = 1_000_000
FRAMES_FOR_TSHARK = 50_000


def _megaframes_a_second(command: Command, frames: int) -> float:
    start = time.monotonic()
    run(["sh", "-c", 'exec "$@" >/dev/null', "-", *command], BUILD_TIMEOUT_S)
    return frames / (time.monotonic() - start) / 1e6


@dataclass(frozen=True)
class Decode:
    as_json: bool

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        space.versions["tshark"] = debian_version("tshark")
        file = Path(space.cleanup.enter_context(scratch_folder()), "writes.pcap")
        Perftest("write_bw", PAYLOAD_BYTES, client_options=("--pcap", str(file))).run(space, FRAMES)
        frames = int(run(["capinfos", "-Trc", file]).split()[-1])
        ours: Command = [space.built("app/shfi"), "decode", file, *["--json"] * self.as_json]
        tshark: Command = ["tshark", "-nr", file, "-c", str(FRAMES_FOR_TSHARK),
                           *(["-T", "ek"] if self.as_json else ["-V"])]
        return Contender(OUR_NAME, partial(_megaframes_a_second, ours, frames)), [
            Contender("tshark", partial(_megaframes_a_second, tshark, FRAMES_FOR_TSHARK))]
