"""Each sweep's curves against size, beside each peer, as SVG files."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from .contenders import OUR_NAME
from .process import run
from .report import Outcome
from .workspace import scratch_folder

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
        for is_far in (False, True):
            chosen = sorted(point for point in points if (point[2] > FAR_HANDOFF_US) == is_far)
            if chosen:
                styles.append(f"'-' linecolor {colour} " + (
                    "with points pointtype 6 notitle" if is_far else
                    f"with linespoints pointtype 7 pointsize 0.4 title '{name}'"))
                data += [*(f"{size} {value}" for size, value, _ in chosen), "e"]
    falls = title.endswith(("Mops", "Mpps"))
    return [f"set title '{title}'", f"set key {'bottom' if falls else 'top'} left Left reverse",
            f"plot {', '.join(styles)}", *data]


def write(folder: Path, outcomes: Iterable[Outcome]) -> None:
    for name, panels in _panels(outcomes).items():
        rows = -(-len(panels) // COLUMNS)
        script = [f"set terminal svg size 1000,{340 * rows} noenhanced background 'white'",
                  "set logscale x 2", "set logscale y", "set format x '%.0b %BB'", "unset mytics",
                  f"set multiplot layout {rows},{COLUMNS}",
                  *(line for title, panel in panels.items() for line in _plot(title, panel))]
        with scratch_folder() as scratch:
            script_file = Path(scratch, "script")
            script_file.write_text("\n".join(script) + "\n")
            drawing = run(["gnuplot", script_file])
        (folder / f"{name}.svg").write_text(drawing)
