"""Times every estimator's fit, batch prediction and one-row prediction against the fastest peer.

    python -m benchmarks.sweep [--estimators A,B] [--settings A;B] [--only LIBRARY,LIBRARY] [--write [PAGE]]

Results are kept, so `--only fenlei` compares with the peers' last. `--only ""` times nothing, and prints those.
"""

import argparse
import itertools
from pathlib import Path

from benchmarks.racer import PAGE, replace_table
from benchmarks.sweep import design, tables
from benchmarks.sweep.contenders import LIBRARIES
from benchmarks.sweep.timing import forget, time_apart


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--estimators", type=lambda text: text.split(","), default=list(design.LEARNERS))
    parser.add_argument("--settings", type=lambda text: text.split(";"), help="as the tables spell them")
    parser.add_argument("--only", type=lambda text: text.replace(",", " ").split(), default=list(LIBRARIES))
    parser.add_argument("--passes", type=int, default=1, help="the libraries take turns, and each keeps its best")
    parser.add_argument("--share", type=float, default=1, help="of the rows, for a quick trial")
    parser.add_argument("--below", type=float, default=1, help="list the cells under this ratio")
    parser.add_argument("--write", nargs="?", const=PAGE, type=Path, help="update the tables of docs/benchmarks.md")
    options = parser.parse_args()
    cells = [cell for cell in design.cells(options.share) if cell.name in options.estimators]
    cells = [cell for cell in cells if not options.settings or cell.setting in options.settings]
    for library in options.only:
        forget(library, cells)
    for _, library in itertools.product(range(options.passes), options.only):
        time_apart(library, cells)
    if not (comparisons := tables.compare(cells)):
        raise SystemExit("none of these cells has a result for both fenlei and a peer")
    sections = {"sweep-means": tables.means(comparisons)}
    sections |= {f"sweep-{step.replace(' ', '-')}": tables.matrix(comparisons, cells, step) for step in tables.STEPS}
    sections["sweep-losses"] = tables.below(comparisons, options.below)
    sections["sweep-scores"] = tables.less_accurate(comparisons)
    for name, lines in sections.items():
        print("", *lines, sep="\n")
        if options.write:
            replace_table(options.write, name, lines)


main()
