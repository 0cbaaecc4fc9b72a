"""The MPIs that serve as peers: finding them, their settings, and starting pinned ranks."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path

from . import hosts
from .process import RUN_TIMEOUT_S, Command, Failure, run
from .workspace import SOURCES, Workspace, scratch_folder

UCX = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
TCP = {"pml": "ob1", "btl": "self,tcp"}
INTERFACES = {"veth": hosts.INTERFACE, "loopback": "lo"}


@dataclass(frozen=True)
class Install:
    name: str
    version: str
    mpicc: Path
    mpirun: Path

    def compile(self, space: Workspace, name: str, source: str, extra: Command = ()) -> Path:
        # conda-forge's wrapper would otherwise look for conda's own compiler.
        return space.compile(f"{name}-{self.name}", source, [self.mpicc], extra,
                             {"OMPI_CC": "cc"}, [self.version])


@dataclass(frozen=True)
class Mpi:
    """An installation, with the MCA parameters and variables that choose one transport."""

    name: str
    install: Install
    link: str
    parameters: Mapping[str, str]
    variables: Mapping[str, str] = field(default_factory=dict)
    launcher: Command = ()  # in place of the installation's mpirun
    ranks: int = 2  # more than two share the CPUs, and yield when idle

    def run(self, space: Workspace, program: Command) -> str:
        timeout = RUN_TIMEOUT_S + space.seconds
        if self.link != "veth":
            places = (f"localhost:{self.ranks}",) * self.ranks
            return run(self._mpirun(space, program, places), timeout)
        # With no fabric file, our ranks meet over UDP sockets. In a user namespace we pass for
        # root, whose default folder may be the real root's.
        with hosts.joined_by_veth() as (near, far), scratch_folder() as folder:
            remote = replace(self, parameters={**self.parameters,
                                               "plm_rsh_agent": str(SOURCES / "enter-host")})
            program = ["env", "-u", "SHFI_CONFIG", f"SHFI_DIR={folder}", *program]
            command = remote._mpirun(space, program, (hosts.address(0), hosts.address(1)))
            return run([*near.enter, *command], timeout, {"FAR_HOST_PID": str(far.pid)})

    def _mpirun(self, space: Workspace, program: Command, places: tuple[str, ...]) -> Command:
        words: list[str | Path] = [*(self.launcher or [self.install.mpirun]),
                                   "--allow-run-as-root", "--bind-to", "none"]
        yields = str(int(self.ranks > 2))
        for name, value in {"mpi_yield_when_idle": yields, **self.parameters}.items():
            words += ["--mca", name, value]
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        for place, cpu in zip(places, cycle(space.cpus)):
            words += ["-n", "1", "-H", place, "env", *variables, "taskset", "-c", str(cpu),
                      *program, ":"]
        return words[:-1]


def _version(space: Workspace, label: str, command: Command) -> str:
    found = re.search(r"\d+\.\d+\.\d+", run(command))
    if not found:
        raise Failure(f"{command[0]} did not give its version")
    space.versions[label] = found[0]
    return found[0]


def debian(space: Workspace, link: str) -> Mpi:
    mpirun = Path("mpirun.openmpi")
    version = _version(space, "Open MPI (Debian)", [mpirun, "--version"])
    install = Install("debian", version, Path("mpicc.openmpi"), mpirun)
    return _on_own_transport(install, link)


def on_provider(space: Workspace, name: str, link: str) -> Mpi:
    """Debian's, with only the settings that `shfi mpirun` gives it."""
    return replace(debian(space, link), name=name, parameters={},
                   launcher=(space.built("app/shfi"), "mpirun"))


def _on_own_transport(install: Install, link: str) -> Mpi:
    major = install.version.split(".")[0]
    shared_memory = {"pml": "ob1", "btl": "self,vader" if major == "4" else "self,sm"}
    if link == "shm":
        return Mpi(f"Open MPI {major}", install, link, shared_memory)
    return Mpi(f"Open MPI {major}, TCP", install, link,
               {**TCP, "btl_tcp_if_include": INTERFACES[link]})


def _conda_forge(space: Workspace, link: str) -> list[Mpi]:
    if not shutil.which("micromamba"):
        space.note("Open MPI 5 and UCX were left out: micromamba is not on PATH.")
        return []
    programs = space.fetch("ompi5", ["micromamba", "create", "-y", "-c", "conda-forge",
                                     "openmpi>=5", "ucx", "-p"]) / "bin"
    version = _version(space, "Open MPI (conda-forge)", [programs / "mpirun", "--version"])
    _version(space, "UCX", [programs / "ucx_info", "-v"])
    install = Install("conda-forge", version, programs / "mpicc", programs / "mpirun")
    own = _on_own_transport(install, link)
    transports = ({"UCX_TLS": "sm,self"} if link == "shm" else
                  {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": INTERFACES[link]})
    return [own, Mpi(f"{own.name}, UCX", install, link, UCX, transports)]


def available(space: Workspace, link: str) -> list[Mpi]:
    """Every MPI, on shared memory for the link "shm" and on TCP for "veth" and "loopback"."""
    return [debian(space, link), *_conda_forge(space, link)]
