"""Reserves 2 MiB pages for the length of a comparison."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")
PAGE_MIB = 2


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
