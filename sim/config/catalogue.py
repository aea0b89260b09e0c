"""Find and read the YAML files: the user's under --config-dir first, then those shipped."""

import io
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf._utils import get_yaml_loader

import conf
from analysis.errors import StudyError
from estimators.inputs import unknown

SHIPPED = Path(conf.__file__).parent
TEXT_KEYS = (
    *("name", "baseline", "output", "scheduler", "experiment", "paper", "dir", "source"),
    *("title", "study", "caption", "xlabel", "ylabel", "estimator", "difference", "tex", "file"),
)
"""The keys whose values stay as they were typed, even if they look like numbers."""
_HOLD_NAMES = ("studies", "tables", "figures", "numbers", "values", "bundles")
_SUFFIXES = (".yaml", ".yml")
_MAX_BYTES, _MAX_VALUES = 2**20, 50_000


class Catalogue:
    def __init__(self, config_dir: str | Path | None = None) -> None:
        self.folders = [SHIPPED]
        if config_dir is not None:
            if not Path(config_dir).is_dir():
                raise StudyError(f"--config-dir: {config_dir} is not a folder")
            self.folders.insert(0, Path(config_dir).resolve())

    def files(self, group: str) -> dict[str, Path]:
        return {
            path.relative_to(folder / group).with_suffix("").as_posix(): path
            for folder in self.folders[::-1]
            for path in sorted((folder / group).rglob("*"), key=lambda p: (p.suffix == ".yaml", p))
            if path.suffix.lower() in _SUFFIXES
        }

    def find(self, group: str, name: str) -> Path:
        """A file by its name in the group, or by its own path."""
        if name.lower().endswith(_SUFFIXES) and Path(name).is_file():
            return Path(name)
        files = self.files(group)
        if path := files.get(name) or files.get(name.lower().removesuffix(".yaml")):
            return path
        hint = f". Yours goes in DIR/{group}/, with --config-dir DIR"
        for own in Path(f"{name}.yaml"), Path(group, f"{name}.yaml"):
            if group in ("experiment", "paper") and len(name) < 200 and own.is_file():
                raise StudyError(f"{group}: to run the file {own}, write +{group}={own}")
        raise StudyError(f"{group}: {unknown(name, sorted(files))}{hint}")

    def layers(self, experiment: str | None) -> list[dict[str, Any]]:
        """The files that make up an experiment, in the order in which they apply.

        Hydra resolves the defaults lists. It does not merge the files, since a mapping merged over
        another keeps keys of a model or a grid that the user meant to replace.
        """
        layers = [read(SHIPPED / "config.yaml")]
        if experiment is None:
            return layers
        path = self.find("experiment", experiment)
        if "defaults" not in (content := read(path)):
            return [*layers, content]
        if path.suffix != ".yaml" or path.parent.name != "experiment":
            raise StudyError(
                f"{path}: a file with a defaults list must be DIR/experiment/NAME.yaml"
            )
        search = create_config_search_path(str(SHIPPED))
        for folder in dict.fromkeys([*self.folders[:-1], path.parent.parent.resolve()]):
            search.prepend("user", f"file://{folder}")
        try:
            overrides = [f"+experiment@_global_={path.stem}"]
            listed = ConfigLoaderImpl(search).compute_defaults_list(
                "config", overrides, RunMode.RUN
            )
        except (HydraException, ValueError, yaml.YAMLError) as error:
            raise StudyError(f"{path}: defaults: {str(error).strip().splitlines()[0]}") from None
        for default in listed.defaults:
            group, _, name = str(default.config_path).rpartition("/")
            if group == "experiment":
                layers.append(content if name == path.stem else read(self.find(group, name)))
            elif group == "hydra/launcher" and name != "basic":
                layers.append({"hydra": {"hydra/launcher": name}})
            elif (
                group
                and not group.startswith("hydra")
                and {group: name} not in layers[0]["defaults"]
            ):
                layers.append({group: name})
        return layers


def read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MAX_BYTES:
        raise StudyError(f"{path}: is larger than the limit of {_MAX_BYTES:,} bytes")
    try:
        with path.open("rb") as file:
            if _values_in(tree := yaml.compose(file), {}) > _MAX_VALUES:
                raise StudyError(f"{path}: holds more than the limit of {_MAX_VALUES:,} values")
            file.seek(0)
            source = io.StringIO(yaml.serialize(tree)) if _quote_texts(tree) else file
            # Hydra's dialect, with interpolations left for later: ${ is also common in TeX.
            content = yaml.load(source, get_yaml_loader()) or {}
    except (yaml.YAMLError, OSError, RecursionError) as error:
        raise StudyError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise StudyError(f"{path}: must hold keys and their values, not {str(content)[:60]!r}")
    if not content:
        raise StudyError(f"{path}: is empty")
    return content


def _quote_texts(node: yaml.Node | None, key: str = "") -> int:
    """Put quotes around text that YAML would take for something else. Returns how often."""
    if isinstance(node, yaml.ScalarNode):
        if key not in TEXT_KEYS or node.style or node.tag.endswith(":null"):
            return 0
        mistakable = not node.tag.endswith(":str") or not node.value[0].isalpha()
        node.tag, node.style = "tag:yaml.org,2002:str", '"'
        return mistakable
    if isinstance(node, yaml.SequenceNode):
        return sum(_quote_texts(entry, key) for entry in node.value)
    count = 0
    for name, value in node.value if isinstance(node, yaml.MappingNode) and key != "params" else ():
        if key in _HOLD_NAMES and name.value != "<<":
            count += _quote_texts(name, "name")
        is_bundles = key == "sweep" and isinstance(value, yaml.MappingNode)
        is_name = key == "labels" or (key == "data" and name.value in ("x", "y"))
        inner = "name" if is_name else "bundles" if is_bundles else str(name.value)
        count += _quote_texts(value, inner)
    return count


def _values_in(node: Any, known: dict[int, int]) -> int:
    """With every alias expanded, which a few lines can make into billions."""
    if isinstance(node, tuple):
        return sum(_values_in(part, known) for part in node)
    if id(node) not in known:
        children = node.value if isinstance(node, yaml.CollectionNode) else ()
        known[id(node)] = 1 + _values_in(tuple(children), known)
    return known[id(node)]
