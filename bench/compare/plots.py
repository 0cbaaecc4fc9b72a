"""Each sweep's curves against size, beside each peer, as SVG files."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from .contenders import OUR_NAME
from .process import started
from .report import Outcome

COLUMNS = 2
FAR_HANDOFF_US = 0.12

# For each contender, its (size, value, hand-off) points.
Panel = dict[str, list[tuple[int, float, float]]]


def _panels(outcomes: Iterable[Outcome]) -> dict[str, dict[str, Panel]]:
    files: dict[str, dict[str, Panel]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for outcome in outcomes:
        if outcome.failure or not outcome.row.point:
            continue
        curve, size = outcome.row.point
        panel = files[str(outcome.row.label)][f"{curve}, {outcome.row.unit}"]
        panel[OUR_NAME].append((size, outcome.summary.ours, outcome.summary.handoff_us))
        for series in outcome.series:
            panel[series.peer].append((size, median(pair.theirs for pair in series.kept),
                                       median(pair.handoff_us for pair in series.kept)))
    return files


def _plot(title: str, panel: Panel) -> list[str]:
    """Figures at the longer hand-off are not on the same curve, so they stand apart as rings."""
    styles, data = [], []
    for colour, (name, points) in enumerate(panel.items(), 1):
        key = f"title '{name}'"
        for is_far in (False, True):
            chosen = sorted(point for point in points if (point[2] > FAR_HANDOFF_US) == is_far)
            if chosen:
                style = "points pointtype 6" if is_far else "linespoints pointtype 7 pointsize 0.4"
                styles.append(f"'-' with {style} linecolor {colour} {key}")
                data += [*(f"{size} {value}" for size, value, _ in chosen), "e"]
                key = "notitle"
    return [f"set title '{title}'", f"plot {', '.join(styles)}", *data]


def write(folder: Path, outcomes: Iterable[Outcome]) -> None:
    for name, panels in _panels(outcomes).items():
        rows = -(-len(panels) // COLUMNS)
        script = [f"set terminal svg size 1000,{380 * rows} noenhanced background 'white'",
                  f"set output '{name}.svg'", "set logscale x 2", "set logscale y",
                  "set format x '%.0b %BB'", "unset mytics", "set key below",
                  f"set multiplot layout {rows},{COLUMNS}",
                  *(line for title, panel in panels.items() for line in _plot(title, panel))]
        with started(["env", "--chdir", folder, "gnuplot", "/dev/stdin"]) as gnuplot:
            gnuplot.send("\n".join([*script, "unset multiplot", "quit"]))
            gnuplot.finish()
