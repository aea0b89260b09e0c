"""The settings that name measures: `precision`, and the figures in `published`."""

from dataclasses import dataclass
from typing import Any

from analysis.errors import blaming, mapping
from analysis.report.tables.standard import PUBLISHED
from analysis.results.measures import MEASURES, Measure, Scope
from estimators.inputs import unknown
from sim.formulas.parser import number


@dataclass(frozen=True)
class Precision:
    """Stop once the Monte Carlo error of `measure` is under `target` in every cell."""

    measure: str
    target: float


def standard_measures() -> dict[str, Measure]:
    return {name: measure for name, measure in MEASURES.items() if not measure.optional}


def read_precision(value: Any, measures: dict[str, Measure]) -> Precision | None:
    """From 1e-4 (for the bias), {mse: 1e-6} or {measure: mse, target: 1e-6}."""
    if value is None:
        return None
    names = [k for k, m in measures.items() if m.scope is not Scope.CURVES and not m.keeps_values]
    with blaming("precision"):
        given = value if isinstance(value, dict) else {"target": value}
        given = mapping("precision", given, ("measure", "target", *names))
        if len(given) == 1 and (measure := next(iter(given))) in names:
            given = {"measure": measure, "target": given[measure]}
        if "target" not in given or not given.keys() <= {"measure", "target"}:
            raise ValueError("give one measure and its target, such as {mse: 1e-6}")
        target, measure = number(given["target"]), str(given.get("measure", "bias"))
        if target <= 0:
            raise ValueError(f"the target must be positive, not {target:g}")
        measure = measure if measure in names else measure.lower()
        if measure not in names:
            raise ValueError(f"precision.measure: {unknown(measure, names)}")
        return Precision(measure, target)


def read_published(value: Any, names: list[str], points: int) -> dict[str, Any] | None:
    """Figures from a paper, to print beside ours: by estimator and measure, one for each x."""
    if value is None:
        return None
    published = mapping("published", value, ("source", "values"))
    for name, measures in mapping("published.values", published.get("values"), names).items():
        for measure, listed in mapping(f"published.values.{name}", measures, PUBLISHED).items():
            with blaming(f"published.values.{name}.{measure}"):
                if not isinstance(listed, list) or len([number(v) for v in listed]) != points:
                    raise ValueError(f"must list one number for each of the {points} values of x")
    return published
