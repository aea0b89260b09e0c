"""Write a folder's tables, figures and report, from stored results alone."""

import base64
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from analysis.errors import StudyError, blaming, mapping
from analysis.report.description import methods_paragraph
from analysis.report.figures.charts import Chart, read_chart
from analysis.report.figures.standard import standard_figures
from analysis.report.findings.listing import findings_of
from analysis.report.mathml import model_formulas
from analysis.report.overview import overview
from analysis.report.rows import check_labels
from analysis.report.tables.formats import to_latex, to_markdown, to_table_csv
from analysis.report.tables.pivot import Pivot, Table, pivot, read_pivot
from analysis.report.tables.standard import standard_tables
from analysis.results.files import to_csv
from analysis.results.folder import load, read_provenance
from analysis.results.frames import Results
from analysis.results.ledger import Ledger
from analysis.results.settings_file import from_yaml
from estimators.inputs import unknown

PAPER = "paper.yaml"
_TABLE_FILES, _FIGURE_FILES = ("tex", "md", "csv"), ("pdf", "png", "csv", "svg")


@dataclass
class Presentation:
    title: str
    provenance: dict[str, Any]
    studies: dict[str, Results]
    tables: dict[str, Table]
    figures: dict[str, tuple[Results, Chart]]
    gaps: dict[str, Table]
    """For the report alone: each study's split of the gap between simulation and leading term."""

    def files(self, figures: bool = True, svg: bool = True) -> list[str]:
        names = [f"tables/{name}.{end}" for name in self.tables for end in _TABLE_FILES]
        if figures:
            ends = _FIGURE_FILES if svg else _FIGURE_FILES[:-1]
            names += [f"figures/{name}.{end}" for name in self.figures for end in ends]
            names.append("report.html")
        return names

    def complete(self, folder: Path, figures: bool, svg: bool) -> None:
        """Write it, unless all of it is there."""
        written = Ledger(folder).digests
        if not all(n in written and (folder / n).exists() for n in self.files(figures, svg)):
            self.write(folder, figures, svg)

    def write(self, folder: Path, figures: bool, svg: bool) -> None:
        ledger = Ledger(folder)
        files: dict[str, str] = {}
        for name, table in self.tables.items():
            texts = to_latex(table, name), to_markdown(table), to_table_csv(table)
            files |= {f"tables/{name}.{end}": text for end, text in zip(_TABLE_FILES, texts)}
        ledger.retire(set(ledger.exhibits()).difference(self.files()))
        ledger.write(files)
        if figures:
            svg |= any(name.endswith(".svg") for name in ledger.exhibits())
            ledger.write({"report.html": self._report(self._write_figures(ledger, svg))})

    def _write_figures(self, ledger: Ledger, svg: bool) -> list[dict[str, Any]]:
        # Imported here, since a run without figures should not wait for matplotlib.
        from analysis.report.figures.canvas import palette
        from analysis.report.figures.drawing import draw

        looks = palette(
            results.summary.estimator.unique().tolist() for results in self.studies.values()
        )
        shown = []
        for name, (results, chart) in self.figures.items():
            with blaming(f"figures.{name}"):
                drawing = draw(results, chart, looks)
                images = {"png": drawing.figure.render("png")}
            drawing.figure.keep_layout()
            images |= {
                end: drawing.figure.render(end) for end in (["pdf", "svg"] if svg else ["pdf"])
            }
            contents = images | {"csv": to_csv(drawing.data)}
            ledger.write({f"figures/{name}.{end}": data for end, data in contents.items()})
            png, inches = base64.b64encode(images["png"]).decode(), drawing.figure.get_figwidth()
            shown.append({"name": name, "png": png, "inches": inches, "caption": drawing.caption})
        return shown

    def _report(self, figures: list[dict[str, Any]]) -> str:
        import jinja2

        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        template = environment.from_string(
            Path(__file__).with_name("report.html").read_text("utf-8")
        )
        studies = {
            name: {
                "findings": findings_of(results),
                "overview": overview(results),
                "methods": methods_paragraph(results),
                "formulas": model_formulas(results),
                "missing": results.missing,
            }
            for name, results in self.studies.items()
        }
        has_theory = any(r.summary.mse_population.notna().any() for r in self.studies.values())
        return template.render(
            vars(self) | {"figures": figures, "studies": studies, "has_theory": has_theory}
        )


def retire_report(folder: Path, old: dict[str, Any] | None, focus: dict[str, Any]) -> None:
    """Remove the report if it was written for another focus."""
    if old and old.get("focus", {}) != focus:
        Ledger(folder).retire(["report.html"])


def of_results(results: Results) -> Presentation:
    title = results.provenance.get("experiment", "combined runs")
    figures = {name: (results, chart) for name, chart in standard_figures(results).items()}
    return Presentation(
        title, results.provenance, {title: results}, standard_tables(results), figures, {}
    )


def of_paper(folder: Path) -> Presentation:
    provenance = read_provenance(folder)
    try:
        paper = from_yaml((folder / PAPER).read_bytes())
        studies = {name: load(folder / path) for name, path in provenance["studies"].items()}
    except (OSError, KeyError, yaml.YAMLError):
        raise StudyError(
            f"{folder} is unfinished or damaged. To go on: {provenance.get('command')}"
        ) from None
    pivots, charts = read_exhibits(paper)
    for section, exhibits in ("tables", pivots), ("figures", charts):
        for name, (_, exhibit) in exhibits.items():
            with blaming(f"{section}.{name}"):
                check_labels(exhibit.labels, studies.values())
    tables = {}
    for name, (study, spec) in pivots.items():
        with blaming(f"tables.{name}"):
            tables[name] = pivot(studies[study], spec)
    figures = {name: (studies[study], chart) for name, (study, chart) in charts.items()}
    gaps = {
        name: table
        for name, results in studies.items()
        for table in standard_tables(results, 12, ["gaps"]).values()
    }
    return Presentation(
        str(paper.get("title", provenance["paper"])), provenance, studies, tables, figures, gaps
    )


def read_exhibits(paper: Any) -> tuple[dict[str, tuple[str, Pivot]], dict[str, tuple[str, Chart]]]:
    """A paper's tables and figures, each with the name of its study."""
    paper = mapping("the paper", paper, ("title", "studies", "tables", "figures"))
    studies = list(mapping("studies", paper.get("studies")))
    if not studies:
        raise StudyError("studies: a paper needs at least one")
    exhibits: dict[str, dict[str, Any]] = {"studies": {}, "tables": {}, "figures": {}}
    for section, found in exhibits.items():
        entries = mapping(section, paper.get(section, {}))
        for name, value in entries.items():
            key = f"{section}.{name}"
            if (
                not re.fullmatch(r"\w[\w-]{0,59}", name)
                or [n.lower() for n in entries].count(name.lower()) > 1
            ):
                raise StudyError(
                    f"{key}: the name becomes a file's, so use letters, digits, _ and -, and "
                    "keep it distinct"
                )
            if section != "studies":
                settings = mapping(key, value)
                study = str(settings.pop("study", studies[0] if len(studies) == 1 else ""))
                if study not in studies:
                    raise StudyError(f"{key}.study: {unknown(study, studies)}")
                with blaming(key):
                    found[name] = (
                        study,
                        (read_pivot if section == "tables" else read_chart)(settings, key),
                    )
    return exhibits["tables"], exhibits["figures"]
