"""Where the samples came from, in words: formulas, a data file, or a user's generator."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

from analysis.report.labels import brackets, level_text, listed
from analysis.results.frames import Results

Config = dict[str, Any]

NO_MODEL = (
    "A generator gets no theory or refined values, which need the design and noise as formulas."
)
_SAMPLING = {
    "random": "drawn afresh in each replication",
    "fixed": "fixed at the quantiles (i - 1/2)/n",
    "once": "drawn once and then kept",
}


def in_brief(results: Results) -> tuple[str, list[str]]:
    """What the samples are of, and phrases that describe them. Those too long are left out."""
    phrases = {
        "drawn by {}": setting(results, "generator"),
        "calibrated to {}": _each(results, _data),
        "m(x) = {}": _formula(results, "regression", "formula"),
        "X {}": _design(results).removeprefix("distributed "),
        "noise sd {}": _formula(results, "noise", "sd"),
        "errors {}": _dependence(results),
        "truth {}": setting(results, "truth"),
    }
    parts = [phrase.format(text) for phrase, text in phrases.items() if 0 < len(text) < 160]
    if outcomes := _outcomes(results):
        return f" of a {outcomes} Y with mean m(X)", parts
    return "" if "generator" in results.configs[0] else " of Y = m(X) + noise", parts


def in_full(results: Results) -> Iterator[str]:
    """Sentences for a methods section."""
    m, known = _formula(results, "regression", "formula"), _having_models(results)
    if known:
        yield from _calibration(results)
        mean, sd = f"m(x) = {m}" if m else "the calibrated m", _formula(results, "noise", "sd")
        if outcomes := _outcomes(results):
            yield f"We drew Y as a {outcomes} variable whose mean is {mean}."
        if any("outcome" not in config for config in known):
            spread = f"σ(x) = {sd}" if sd else "the calibrated σ"
            yield f"We simulated Y = m(X) + σ(X) ε, with {mean} and {spread}."
            shape = (
                _distribution(_formula(results, "noise", "density")) or "drawn from the residuals"
            )
            if dependence := _dependence(results):
                shape = f"made from innovations that were {shape}"
            yield (
                f"The errors ε were {dependence or 'independent'}, {shape}, and standardised to "
                "mean 0 and variance 1."
            )
        samplings = (config.get("design", {}).get("sampling", "random") for config in known)
        design = _design(results) or _each(results, _calibrated_design)
        yield f"X was {design}, and {listed(map(_SAMPLING.__getitem__, samplings), 'or')}."
    if generators := setting(results, "generator"):
        regression = f", and took the regression function to be m(x) = {m}" if m else ""
        yield f"We drew samples with the function {generators}{regression}."
    yield from limits_of_theory(results)


def limits_of_theory(results: Results) -> Iterator[str]:
    """Why some columns are empty throughout."""
    known = _having_models(results)
    noises = [config.get("noise", {}) for config in known]
    if len(known) < len(results.configs):
        yield NO_MODEL
    if any("values" in config.get("design", {}) for config in known):
        yield "A discrete design has no leading terms."
    elif any(_calibrated_design(config).endswith("observed x") for config in known):
        yield "Drawing X from the observed x gives no leading terms; data.design=smooth does."
    if any(noise.get("ar1") for noise in noises):
        yield "With AR(1) errors, the variance and MSE have no theory past their leading terms."
    clusters = [noise["clusters"] for noise in noises if "clusters" in noise]
    if any(one["correlation"] and one["size"] > 1 and not one["share_x"] for one in clusters):
        yield "With clusters spread over x, the variance and MSE have no finite or refined values."


def data_cautions(results: Results) -> Iterator[str]:
    """What the user should know of their file."""
    found = []
    for config, facts in zip(results.configs, results.data_facts):
        if count := facts.get("left_out"):
            name, (x, y) = _file_name(config), (config["data"][key] for key in "xy")
            rows = "1 row" if count == 1 else f"{count:,} rows"
            found.append(f"{rows} of {name} had no {x} or no {y}, and did not count.")
        if facts.get("is_binary") and "outcome" not in config:
            found.append(f"{config['data']['y']} is 0 or 1; outcome=bernoulli draws such values.")
    yield from list(dict.fromkeys(found))[:2]


def setting(results: Results, key: str) -> str:
    """The values of a setting that is a formula or a function. Empty if no study has it."""
    return _each(results, lambda config: formula_or_function(config[key]) if key in config else "")


def formula_or_function(value: Any) -> str:
    if not isinstance(value, dict):
        return level_text(value, 12).replace("**", "^")
    params = ", ".join(f"{name} = {entry}" for name, entry in (value.get("params") or {}).items())
    return value["_target_"] + (f" ({params})" if params else "")


def _each(results: Results, describe: Callable[[Config], str]) -> str:
    """What the studies have, of those that have any."""
    texts = list(filter(None, map(describe, results.configs)))
    return listed(texts, "or") if texts else ""


def _having_models(results: Results) -> list[Config]:
    return [config for config in results.configs if "generator" not in config]


def _outcomes(results: Results) -> str:
    return _each(results, lambda config: config.get("outcome", "").capitalize())


def _file_name(config: Config) -> str:
    name = config["data"]["file"]
    return "a DataFrame" if name.startswith("<DataFrame") else PurePath(name).name


def _data(config: Config) -> str:
    data = config.get("data")
    return f"{data['y']} against {data['x']} in {_file_name(config)}" if data else ""


def _calibration(results: Results) -> Iterator[str]:
    sentences = []
    for config, facts in zip(results.configs, results.data_facts):
        if data := config.get("data"):
            fit = "a penalised cubic spline, with its penalty chosen by REML"
            if "degree" in data:
                fit = f"a least-squares polynomial of degree {data['degree']}"
            if data.get("breaks"):
                fit += f", on each side of x = {listed(map(level_text, data['breaks']))}"
            sentences.append(
                f"We calibrated a model to {facts['rows']:,} rows of {_data(config)}. Its m was "
                f"{fit}. Its σ² was a kernel mean of the squared residuals over the ranks of x."
            )
    yield from dict.fromkeys(sentences)


def _calibrated_design(config: Config) -> str:
    if "data" not in config or config.get("design", {}).keys() & {"density", "values"}:
        return ""
    is_smooth = config["data"]["design"] == "smooth"
    return f"distributed as {'a density estimate of x' if is_smooth else 'the observed x'}"


def _design(results: Results) -> str:
    def discrete(config: Config) -> str:
        design = config.get("design", {})
        if (values := design.get("values")) is None:
            return ""
        if isinstance(values, dict):
            count, first, last = values["count"], values["start"], values["stop"]
        else:
            count, first, last = len(values), values[0], values[-1]
        how = "discrete, with given probabilities," if "probabilities" in design else "uniform"
        return f"{how} on {count} values from {level_text(first)} to {level_text(last)}"

    texts = [_distribution(_formula(results, "design", "density")), _each(results, discrete)]
    return " or ".join(filter(None, texts))


def _dependence(results: Results) -> str:
    """Values that were swept are left to the columns that hold them."""

    def value(key: str, number: Any) -> str:
        return "as swept" if f"noise.{key}" in results.factors else level_text(number)

    def describe(config: Config) -> str:
        noise = config.get("noise", {})
        if "ar1" in noise:
            return f"AR(1) along x with correlation {value('ar1', noise['ar1'])}"
        if not (clusters := noise.get("clusters")):
            return ""
        size, correlation = (value(f"clusters.{k}", clusters[k]) for k in ("size", "correlation"))
        sharing = " that share x" if clusters["share_x"] else ""
        return f"in clusters of size {size}{sharing}, with correlation {correlation}"

    dependent = _each(results, describe)
    is_mixed = dependent and not all(map(describe, _having_models(results)))
    return f"independent or {dependent}" if is_mixed else dependent


def _distribution(density: str) -> str:
    if density in ("", "exp(-x^2/2) on (-inf, inf)"):
        return density and "normal"
    return re.sub(
        r"^distributed with density proportional to 1 (?=on [^ ]+ [^ ]+$)",
        "uniform ",
        f"distributed with density proportional to {density}",
    )


def _formula(results: Results, group: str, key: str) -> str:
    """With its params and support. Those that were swept go by their names."""

    def describe(config: Config) -> str:
        if key not in (model := config.get(group, {})):
            return ""
        text = level_text(model[key], 12).replace("**", "^")
        params = [
            f"{name} = {level_text(value, 12)}"
            for name, value in model.get("params", {}).items()
            if re.search(rf"\b{re.escape(name)}\b", text)
            and f"{group}.params.{name}" not in results.factors
        ]
        if key == "density":
            lower, upper = model["support"]
            left, right = brackets(lower, upper)
            text += f" on {left}{lower:g}, {upper:g}{right}"
        return text + (f" ({', '.join(params)})" if params else "")

    return _each(results, describe)
