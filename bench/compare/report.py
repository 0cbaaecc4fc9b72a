"""The verdict on each row and each budget, as tables and as JSON."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain, starmap
from pathlib import Path
from statistics import median

from .budgets import Cost
from .method import Series
from .rows import NOT_BEHIND, Row
from .ports import MATCHES
from .traffic import Traffic
from .workspace import Workspace

MET, SHORT, FAILED = "met", "short", "failed"
HEADINGS = ("#", "Work", "SoftHFI", "Best peer", "Its value", "Ratio", "Spread", "Hand-off",
            "Kept", "Dropped", "Target", "Result")
POINT_HEADINGS = ("Way", "Bytes", "Burst", "Queues", "Flows")
MATCH_HEADINGS = ("Peer", "Ratio", "Hand-off")
COST_HEADINGS = ("Cost", "Measured", "Budget", "Result")


@dataclass(frozen=True)
class Summary:
    """Medians over the pairs with the best peer: the one that gives us the lowest ratio."""

    peer: str
    ours: float
    theirs: float
    ratio: float
    lowest_ratio: float
    highest_ratio: float
    handoff_us: float
    handoffs: float | None
    kept: int
    dropped: int


@dataclass(frozen=True)
class Outcome:
    row: Row
    series: list[Series] = field(default_factory=list)
    limit: Series | None = None
    failure: str | None = None

    @property
    def summary(self) -> Summary:
        best = min(self.series, key=lambda series: series.ratio)
        ratios = [pair.ratio for pair in best.kept]
        handoffs = median(pair.ours / pair.handoff_us for pair in best.kept)
        return Summary(
            peer=best.peer,
            ours=median(pair.ours for pair in best.kept),
            theirs=median(pair.theirs for pair in best.kept),
            ratio=best.ratio, lowest_ratio=min(ratios), highest_ratio=max(ratios),
            handoff_us=median(pair.handoff_us for pair in best.kept),
            handoffs=handoffs if self.row.target.handoffs else None,
            kept=len(best.kept), dropped=sum(len(series.dropped) for series in self.series))

    @property
    def verdict(self) -> str:
        if self.failure:
            return FAILED
        summary = self.summary
        return MET if self.row.target.met(summary.ratio, summary.handoffs) else SHORT


def cost_verdict(cost: Cost) -> str:
    if cost.failure:
        return FAILED
    return MET if cost.value <= cost.budget.most else SHORT


@dataclass(frozen=True)
class Results:
    """Each point of the sweep has an outcome for each of its matches."""

    rows: list[Outcome]
    sweep: dict[Traffic, list[Outcome]]
    costs: list[Cost]

    @property
    def outcomes(self) -> list[Outcome]:
        return [*self.rows, *chain.from_iterable(self.sweep.values())]

    @property
    def verdicts(self) -> set[str]:
        return {outcome.verdict for outcome in self.outcomes} | set(map(cost_verdict, self.costs))


def _machine(space: Workspace) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    first, second = space.cpus
    return (f"{model[1] if model else platform.machine()}, CPUs {first} and {second}"
            f" of {os.cpu_count()}, Linux {platform.release()}")


def _figures(summary: Summary, unit: str) -> list[str]:
    in_handoffs = "" if summary.handoffs is None else f", {summary.handoffs:.2f} hand-offs"
    return [f"{summary.ours:.3g} {unit}", summary.peer, f"{summary.theirs:.3g} {unit}",
            f"{summary.ratio:.2f}x{in_handoffs}",
            f"{summary.lowest_ratio:.2f}-{summary.highest_ratio:.2f}",
            f"{summary.handoff_us:.3f} us", str(summary.kept), str(summary.dropped)]


def _cells(outcome: Outcome) -> list[str]:
    row = outcome.row
    before, after = [str(row.label), row.title], [str(row.target), outcome.verdict]
    if outcome.failure:
        return before + ["-"] * (len(HEADINGS) - len(before + after)) + after
    return before + _figures(outcome.summary, row.unit) + after


def _limit(row: Row, limit: Series) -> str:
    value = median(pair.theirs for pair in limit.kept)
    return (f"Limit of row {row.label}: {limit.peer} gave {value:.3g} {row.unit};"
            f" we reach {limit.ratio:.0%} of that speed.")


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]


def _cost_cells(cost: Cost) -> list[str]:
    budget = cost.budget
    return [budget.title, "-" if cost.failure else f"{round(cost.value, 2):g}",
            f"{budget.most:g} {budget.unit}", cost_verdict(cost)]


def _ratios(outcomes: Sequence[Outcome]) -> list[str]:
    return [
        *_aligned([HEADINGS, *map(_cells, outcomes)]), "",
        "Figures are medians of the pairs kept with the best peer; a ratio above 1 favours us.",
        "Spread is the lowest and highest ratio. Dropped counts the pairs, with any peer, in which",
        "the hand-off jumped.",
        *(_limit(outcome.row, outcome.limit) for outcome in outcomes if outcome.limit)]


def _match_cells(outcome: Outcome) -> list[str]:
    if outcome.failure:
        return [FAILED] + ["-"] * len(MATCH_HEADINGS)
    summary = outcome.summary
    return [f"{summary.ours:.3g}", f"{summary.theirs:.3g} {summary.peer}",
            f"{summary.ratio:.2f}{'*' if outcome.verdict == SHORT else ''}",
            f"{summary.handoff_us:.2f}"]


def _point_cells(traffic: Traffic, outcomes: Sequence[Outcome]) -> list[str]:
    return ["loop" if traffic.loop else "one", str(traffic.frame_bytes), str(traffic.burst),
            str(traffic.queues), "many" if traffic.multi_flow else "one",
            *(cell for outcome in outcomes for cell in ("|", *_match_cells(outcome)))]


def _sweep(points: dict[Traffic, list[Outcome]]) -> list[str]:
    headings = [*POINT_HEADINGS,
                *(cell for match in MATCHES for cell in ("|", match.title, *MATCH_HEADINGS))]
    verdicts = [outcome.verdict for outcomes in points.values() for outcome in outcomes]
    return [
        *_aligned([headings, *starmap(_point_cells, points.items())]), "",
        f"Rates are in Mpps, and hand-offs in us. Behind, at under {NOT_BEHIND} and marked *:"
        f" {verdicts.count(SHORT)}. Failed: {verdicts.count(FAILED)}.",
        "The last columns are the copying port again, beside vhost."]


def as_table(space: Workspace, results: Results) -> str:
    costs = results.costs
    versions = ", ".join(f"{name} {version}" for name, version in space.versions.items())
    parts = [[f"Machine: {_machine(space)}", f"Peers: {versions or 'none'}"],
             _ratios(results.rows) if results.rows else [],
             _sweep(results.sweep) if results.sweep else [],
             _aligned([COST_HEADINGS, *map(_cost_cells, costs)]) if costs else [],
             space.notes]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def as_json(space: Workspace, results: Results) -> dict[str, object]:
    rows = [{
        "row": outcome.row.label, "work": outcome.row.title, "unit": outcome.row.unit,
        "target": asdict(outcome.row.target), "result": outcome.verdict,
        **({"failure": outcome.failure} if outcome.failure else asdict(outcome.summary)),
        "pairs": [asdict(series) for series in outcome.series],
        "limit": asdict(outcome.limit) if outcome.limit else None,
    } for outcome in results.outcomes]
    idle = [{
        "cost": cost.budget.title, "unit": cost.budget.unit, "budget": cost.budget.most,
        "result": cost_verdict(cost),
        "value": None if cost.failure else cost.value, "failure": cost.failure,
    } for cost in results.costs]
    return {"machine": _machine(space), "versions": space.versions, "seconds": space.seconds,
            "notes": space.notes, "rows": rows, "idle": idle}
