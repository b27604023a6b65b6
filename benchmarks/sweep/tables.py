"""The sweep's results as ratios to the fastest peer, in Markdown."""

import dataclasses
import statistics

from benchmarks.racer import OURS, duration, markdown
from benchmarks.sweep.contenders import LIBRARIES
from benchmarks.sweep.design import Cell
from benchmarks.sweep.timing import STEPS, stored

NOTABLE_SCORE_GAP = 0.03


@dataclasses.dataclass
class Comparison:
    cell: Cell
    step: str
    ours: dict
    peer: str
    theirs: dict

    @property
    def ratio(self):
        return self.theirs[self.step] / self.ours[self.step]


def compare(cells):
    """Each step of each cell that has a peer, the worst first."""
    libraries, comparisons = [stored(library) for library in LIBRARIES], []
    for cell in cells:
        results = {name: result for library in libraries for name, result in library.get(cell.key, {}).items()}
        if cell.name == "KNeighborsClassifier":  # a search may do its work in either step; FAISS's fit is a copy
            results = {name: own | {"fit": own["fit"] + own["predict"]} for name, own in results.items()}
        if (ours := results.pop(OURS, None)) and results:
            for step in STEPS:
                peer = min(results, key=lambda name: results[name][step])
                comparisons.append(Comparison(cell, step, ours, peer, results[peer]))
    return sorted(comparisons, key=lambda comparison: comparison.ratio)


def ratio_text(value):
    return f"**{value:.2f}**" if value < 1 else f"{float(f'{value:.2g}'):g}"


def means(comparisons):
    def row(step):
        ratios = [comparison.ratio for comparison in comparisons if comparison.step == step]
        slower = sum(ratio < 1 for ratio in ratios)
        return (
            step,
            len(ratios),
            f"{statistics.geometric_mean(ratios):.1f}x",
            f"{statistics.median(ratios):.1f}x",
            slower,
        )

    return markdown(("Step", "Cells", "Geometric mean", "Median", "Cells that lose"), map(row, STEPS))


def matrix(comparisons, cells, step):
    ratios = {(own.cell.name, own.cell.setting): ratio_text(own.ratio) for own in comparisons if own.step == step}
    names, settings = dict.fromkeys(cell.name for cell in cells), dict.fromkeys(cell.setting for cell in cells)
    rows = ([name, *(ratios.get((name, setting), "") for setting in settings)] for name in names)
    return markdown([step.capitalize(), *settings], [row for row in rows if any(row[1:])])


def below(comparisons, ratio):
    def row(own):
        seconds = (duration(result[own.step]) for result in (own.ours, own.theirs))
        return ratio_text(own.ratio), own.cell.name, own.cell.setting, own.cell.rows, own.step, *seconds, own.peer

    header = "Ratio", "Estimator", "Setting", "Rows", "Step", "fenlei", "Peer", "Which"
    return markdown(header, [row(own) for own in comparisons if own.ratio < ratio])


def less_accurate(comparisons):
    """Than the peer with the fastest fit."""
    rows = [
        (own.cell.name, own.cell.setting, f"{own.ours['score']:.3f}", f"{own.theirs['score']:.3f}", own.peer)
        for own in comparisons
        if own.step == "fit" and own.ours["score"] is not None
        if own.ours["score"] < own.theirs["score"] - NOTABLE_SCORE_GAP
    ]
    return markdown(("Estimator", "Setting", "fenlei", "Peer", "Which"), sorted(rows))
