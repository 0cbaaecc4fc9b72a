"""HPC Challenge's RandomAccess, tuned and stock, built from Debian's source package."""

import re
from dataclasses import replace

from . import mpi
from .method import Contender
from .process import Failure
from .workspace import CHECKOUT, Workspace, debian_version

FLAGS = ("-march=native", "-DHPL_NO_MPI_DATATYPE", "-w")
FILES = ("RandomAccess/MPIRandomAccess.c", "RandomAccess/utility.c", "RandomAccess/verification.c",
         "hpl/testing/timer/HPL_timer_cputime.c")
TUNED_FILES = ("RandomAccess/MPIRandomAccess_opt.c",)
STOCK_FILES = tuple(f"RandomAccess/{name}.c" for name in (
    "MPIRandomAccess_vanilla", "buckets", "heap", "pool", "time_bound"))
# Our table is on hugepages, so hpcc's must be too: this makes malloc ask for transparent ones.
HUGE_MALLOC = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def _gups(space: Workspace, output: str, log2_words: int) -> float:
    rate = re.search(r"([\d.]+) Billion\(10\^9\) Updates +per second", output)
    # The tuned code loses updates that collide within its groups of eight, as HPCC's rules allow.
    check = re.search(rf"Found (\d+) errors in {1 << log2_words} locations \(passed\)", output)
    if not rate or not check:
        raise Failure(f"hpcc did not pass its check on 2^{log2_words} words:\n{output}")
    if int(check[1]):
        space.note(f"hpcc left {check[1]} words wrong, within the 1% that its rules allow.")
    return float(rate[1])


def random_access(space: Workspace, log2_words: int, on: mpi.Mpi, tuned: bool) -> Contender:
    version = space.versions["hpcc"] = debian_version("hpcc")
    source = space.fetch(f"hpcc-{version}", [CHECKOUT / "scripts/debian-source", "hpcc", version])
    launcher = replace(on, variables=HUGE_MALLOC)
    program = launcher.install.compile(space, "hpcc" if tuned else "stock-hpcc", "hpcc_main.c", [
        *FLAGS, *["-DRA_SANDIA_OPT2"] * tuned, f"-I{source}/include", f"-I{source}/hpl/include",
        *(source / name for name in FILES + (TUNED_FILES if tuned else STOCK_FILES))])
    return Contender("hpcc, SANDIA_OPT2" if tuned else on.name, lambda: _gups(
        space, launcher.run(space, [program, str(log2_words)]), log2_words))
