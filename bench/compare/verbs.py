"""Debian's perftest under `shfi verbs`, against MPI's messages over TCP on the same wire."""

from dataclasses import dataclass
from functools import partial

from . import hosts
from .contenders import OUR_NAME, Lineup, over_tcp
from .method import TIME_UNIT, Contender
from .process import RUN_TIMEOUT_S, Command, Failure, run, started
from .workspace import Workspace, debian_version, scratch_folder

LISTENING = "until ss -Hltn | grep -q .; do sleep 0.01; done"


@dataclass(frozen=True)
class Perftest:
    name: str  # as in ib_NAME
    size: int
    link: str = "loopback"  # or "veth"
    options: tuple[str, ...] = ()  # of `shfi verbs`
    client_options: tuple[str, ...] = ()

    def run(self, space: Workspace, count: int) -> str:
        """Returns what the client printed."""
        timeout = RUN_TIMEOUT_S + space.seconds
        program = [f"ib_{self.name}", "--CPU-freq", f"--size={self.size}", f"--iters={count}",
                   *(["--noPeak", "--report_gbits"] if self.name.endswith("_bw") else [])]
        with hosts.joined_by_veth() as (near, far), scratch_folder() as folder:
            def end(host: hosts.Host, cpu: int, *options: str) -> Command:
                return [*host.enter, "env", f"SHFI_DIR={folder}/{host.pid}", "taskset", "-c",
                        str(cpu), space.built("app/shfi"), "verbs", *self.options, *options,
                        *program]

            with started(end(near, space.cpus[0]), timeout) as server:
                run([*near.enter, "sh", "-c", LISTENING])
                client = end(far if self.link == "veth" else near, space.cpus[1],
                             *self.client_options)
                output = run([*client, hosts.address(0)], timeout)
                server.finish()
        return output

    def _sample(self, space: Workspace, unit: str) -> float:
        guess_s = self.size / 8e9 + 3e-7 if self.link == "loopback" else self.size / 5e8 + 5e-6
        count = max(int(space.seconds / (guess_s + (1e-5 if unit == TIME_UNIT else 0))), 20)
        output = self.run(space, count)
        for words in map(str.split, output.splitlines()):
            if words[:2] == [str(self.size), str(count)]:
                return float(words[5]) if unit == TIME_UNIT else float(words[3]) / 8
        raise Failure(f"ib_{self.name} gave no result: {output.strip()}")

    def prepare(self, space: Workspace, unit: str) -> Lineup:
        space.versions["perftest"] = debian_version("perftest")
        return Contender(OUR_NAME, partial(self._sample, space, unit)), over_tcp(
            space, unit, self.link, "latency" if unit == TIME_UNIT else "bandwidth", self.size)
