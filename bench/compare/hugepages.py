"""Reserves 2 MiB pages for the length of a comparison, or keeps them from a run."""

import contextlib
import ctypes
import mmap
from collections.abc import Iterator
from pathlib import Path

POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")
PAGE_MIB = 2
PR_SET_THP_DISABLE = 41
MAP_HUGETLB = 0x40000


def _count(name: str) -> int:
    return int((POOL / name).read_text())


def _available() -> int:
    return _count("free_hugepages") - _count("resv_hugepages")


@contextlib.contextmanager
def reserved(mib: int) -> Iterator[bool]:
    """Yields whether that much is free, having grown the pool if it had to and was allowed."""
    if not POOL.exists():
        yield False
        return
    pages = mib // PAGE_MIB
    size = POOL / "nr_hugepages"
    with contextlib.ExitStack() as stack:
        if (missing := pages - _available()) > 0:
            before = _count(size.name)
            with contextlib.suppress(OSError):
                size.write_text(str(before + missing))
                stack.callback(size.write_text, str(before))
        yield _available() >= pages


@contextlib.contextmanager
def withheld() -> Iterator[None]:
    """Children inherit the ban on transparent ones, and find the pool spoken for."""
    prctl = ctypes.CDLL(None).prctl
    with contextlib.ExitStack() as stack:
        if POOL.exists() and (pages := _available()):
            stack.enter_context(
                mmap.mmap(-1, pages * PAGE_MIB << 20, mmap.MAP_SHARED | MAP_HUGETLB))
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
        stack.callback(prctl, PR_SET_THP_DISABLE, 0, 0, 0, 0)
        yield
