"""The memory and CPU time of running children, as the kernel counts them."""

import re
import time
from pathlib import Path

from .process import Child

# Pss divides a page among those who map it, so a sum over all of them counts it once. Mapped files
# are left out: they are the libraries' code, which the whole machine shares.
MEMORY_FIELDS = {"smaps_rollup": ("Pss_Anon", "Pss_Shmem"), "status": ("HugetlbPages", "VmPTE")}
SETTLE_S = 1.5
WATCH_S = 2.0


def _read(child: Child, pattern: str) -> list[str]:
    child.check_running()
    try:
        texts = [path.read_text() for path in Path(f"/proc/{child.pid}").glob(pattern)]
    except OSError as error:
        raise child.failure(f"cannot read {error.filename} ({error.strerror})") from None
    if not texts:
        raise child.failure(f"this kernel has no /proc/PID/{pattern}")
    return texts


def _field_kib(child: Child, text: str, name: str) -> int:
    found = re.search(rf"^{name}:\s+(\d+) kB", text, re.MULTILINE)
    if not found:
        raise child.failure(f"this kernel does not give {name}")
    return int(found[1])


def memory_kib(*children: Child) -> int:
    """What they hold between them: private and shared memory, stacks and page tables."""
    return sum(_field_kib(child, text, name)
               for child in children for file, names in MEMORY_FIELDS.items()
               for text in _read(child, file) for name in names)


def _cpu_ns(child: Child) -> int:
    return sum(int(text.split()[0]) for text in _read(child, "task/*/schedstat"))


def cpu_percent(child: Child) -> float:
    """The share of one core that all its threads use, once it has had time to settle."""
    time.sleep(SETTLE_S)
    start, before = time.monotonic_ns(), _cpu_ns(child)
    time.sleep(WATCH_S)
    return 100 * (_cpu_ns(child) - before) / (time.monotonic_ns() - start)
