"""The results that a study will have, with every row and column but no simulated number.

What a user asks to have shown can be checked against them before anything is simulated.
"""

from analysis.results.frames import Results
from sim.study.settings import Study
from sim.summary import frames


def outline(study: Study) -> Results:
    summary = frames.stacked([frames.labels(cells) for cells in study.cells])
    return Results({}, [study.settings], summary, summary[:0])
