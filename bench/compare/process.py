"""Child processes that have a timeout and never outlive the comparison."""

import contextlib
import ctypes
import os
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

Command = Sequence[str | Path]
Environment = Mapping[str, str]

RUN_TIMEOUT_S = 60.0
BUILD_TIMEOUT_S = 900.0
GRACE_S = 3.0
LINES_SHOWN = 15
PR_SET_PDEATHSIG = 1


class Failure(Exception):
    """A program could not be built or run, or gave a wrong result."""


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


class Child:
    """A running program, with its stdout and stderr read as one stream."""

    def __init__(self, process: "subprocess.Popen[bytes]", label: str, timeout: float) -> None:
        assert process.stdin and process.stdout
        self.pid = process.pid
        self._process = process
        self._input = process.stdin.fileno()
        self._output = process.stdout.fileno()
        self._label = label
        self._deadline = time.monotonic() + timeout
        self._text = ""
        self._consumed = 0

    def failure(self, what: str) -> Failure:
        last_lines = self._text.splitlines()[-LINES_SHOWN:]
        return Failure("\n    ".join([f"{what}: {self._label}", *last_lines]))

    def check_running(self) -> None:
        if self._process.poll() is not None:
            self.finish()
            raise self.failure("ended early")

    def kill(self) -> None:
        self._process.kill()

    def send(self, line: str) -> None:
        try:
            os.write(self._input, f"{line}\n".encode())
        except BrokenPipeError:
            raise self.failure("ended early") from None

    def read_until(self, marker: str) -> str:
        while (found := self._text.find(marker, self._consumed)) < 0:
            if not self._read_more():
                raise self.failure("ended early")
        start, self._consumed = self._consumed, found + len(marker)
        return self._text[start:found]

    def finish(self) -> str:
        """Waits for a successful exit, and returns all the output."""
        while self._read_more():
            pass
        try:
            status = self._process.wait(self._seconds_left())
        except subprocess.TimeoutExpired:
            raise self.failure("timed out") from None
        if status != 0:
            raise self.failure(f"exit status {status}")
        return self._text

    def _seconds_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise self.failure("timed out")
        return left

    def _read_more(self) -> bool:
        while not select.select([self._output], [], [], self._seconds_left())[0]:
            pass
        data = os.read(self._output, 1 << 16)
        self._text += data.decode(errors="replace")
        return bool(data)


def _end(process: "subprocess.Popen[bytes]") -> None:
    # SIGTERM comes first because a launcher's ranks have process groups of their own.
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_S)


@contextlib.contextmanager
def started(command: Command, timeout: float = RUN_TIMEOUT_S,
            environment: Environment | None = None) -> Iterator[Child]:
    words = [str(word) for word in command]
    try:
        process = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            env={**os.environ, **(environment or {})}, start_new_session=True,
            preexec_fn=_end_with_parent)
    except OSError as error:
        raise Failure(f"cannot run {words[0]}: {error.strerror}") from None
    with process:
        try:
            yield Child(process, shlex.join(words), timeout)
        finally:
            _end(process)


def run(command: Command, timeout: float = RUN_TIMEOUT_S,
        environment: Environment | None = None) -> str:
    with started(command, timeout, environment) as child:
        return child.finish()
