"""What every contender shares: the build folder, the CPUs, and the cache of built peers."""

import contextlib
import hashlib
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from . import hugepages
from .process import BUILD_TIMEOUT_S, Command, Environment, Failure, run

SOURCES = Path(__file__).resolve().parent
CHECKOUT = SOURCES.parent.parent
HUGEPAGES_MIB = 512


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def scratch_folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="shfi-compare-")


@dataclass
class Workspace:
    build: Path
    cpus: tuple[int, int]
    seconds: float
    cleanup: contextlib.ExitStack
    versions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    wants_hugepages: bool = True

    @cached_property
    def peers(self) -> Path:
        folder = self.build / "peers"
        folder.mkdir(exist_ok=True)
        return folder

    def built(self, name: str) -> Path:
        """One of SoftHFI's own files in the build folder."""
        path = self.build / name
        if not path.exists():
            raise Failure(f"{path} is missing: run ./run build")
        return path

    def reserve_hugepages(self) -> bool:
        """Says whether there are enough. Those that it adds stay until the comparison ends."""
        return self.wants_hugepages and self.cleanup.enter_context(
            hugepages.reserved(HUGEPAGES_MIB))

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            progress(message)

    def compile(self, name: str, source: str, compiler: Command, extra: Command = (),
                environment: Environment | None = None, versions: Sequence[str] = ()) -> Path:
        """Builds one of this package's C programs, unless nothing that it depends on changed."""
        program = self.peers / name
        command = [*compiler, "-O3", "-o", program, SOURCES / source, *extra]
        texts = [path.read_text() for path in (SOURCES / source, *sorted(SOURCES.glob("*.h")))]
        digest = hashlib.sha256(repr((command, texts, versions)).encode()).hexdigest()
        stamp = self.peers / f"{name}.stamp"
        if not (program.exists() and stamp.exists() and stamp.read_text() == digest):
            progress(f"Building {name}")
            stamp.unlink(missing_ok=True)
            run(command, BUILD_TIMEOUT_S, environment)
            stamp.write_text(digest)
        return program

    def fetch(self, name: str, command: Command) -> Path:
        """Runs a command that fills the folder given as its last word, unless it already has."""
        folder = self.peers / name
        stamp = self.peers / f"{name}.fetched"
        if not (folder.exists() and stamp.exists()):
            progress(f"Fetching {name}")
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            run([*command, folder], BUILD_TIMEOUT_S)
            stamp.touch()
        return folder


def debian_version(package: str) -> str:
    return run(["dpkg-query", "--show", "--showformat=${source:Version}", package])
