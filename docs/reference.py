"""Write reference.md from the signatures and docstrings: python docs/reference.py"""

import dataclasses
import inspect
import pkgutil
import textwrap
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import banditlab as bl
from banditlab.cli.presets import SHIPPED, read_yaml

PAGE = Path(__file__).with_suffix(".md")
HEAD = """# Python reference

`import banditlab as bl`. This page has every public name, and `python docs/reference.py` makes it
from the docstrings. The linked pages explain the settings and the methods.

- Bad input raises `bl.InputError`, and settings are checked as soon as they are made.
- `progress=` takes a function that is told the share of the work done.
- Names in square brackets are what the command line calls a class, some with settings of their own.
"""
# Each module, and the pages that explain it.
MODULES = {
    "": "simulate replay evaluate logs studies learning effects sweeps",
    "policies": "policies extending",
    "environments": "environments extending",
    "estimators": "evaluate estimators adaptive settings",
    "learning": "learning",
    "serving": "serving",
    "effects": "effects experiments natural-experiments",
    "effects.simulators": "effects",
    "logs": "logs formats",
}
# Users read these and do not make them, so they are shown by their attributes.
RESULTS = """simulation.Simulation simulation.Replay estimators.Evaluation estimators.TargetResult
estimators.Appraisal experiments.studies.Study experiments.ranking.Ranking learning.Learning
learning.Heterogeneity serving.Decision effects.Effect effects.Contrast effects.Estimate
effects.Check experiments.results.Run experiments.results.Sweep logs.Columns"""
# The methods that users call or write. Others are for banditlab's own modules, and may change.
METHODS = """start probabilities update blocks action_ids feature_names hidden_features for_study
for_warm_start table scores estimate fit predict predict_proba predict_interval average_effect
linear_summary decide reward counterfactual read posterior log where moment take replace
with_actions to_frame text numbers features"""
INNER_ATTRIBUTES = """plan store contest series measures settings page log_warnings table_warnings
exhibits bias_scale has_eligibility recorder"""


def find(path):
    return pkgutil.resolve_name(f"banditlab.{path}".rstrip("."))


def public(module):
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    names = dir(bl) if module is bl else getattr(module, "__all__", own)
    found = [getattr(module, name) for name in sorted(names, key=str.lower) if name[0] != "_"]
    return [value for value in found if not inspect.ismodule(value)]


def meaning(value):
    """Its own docstring. The one that Python writes for a dataclass does not count."""
    text = value.__doc__ or ""
    return "" if text.startswith(f"{value.__name__}(") else " ".join(text.split())


def signature(value):
    if inspect.isclass(value) and not any(map(_makes_itself, value.__mro__)):
        return f"`{value.__name__}`"
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return f"`{value.__name__}{inspect.Signature(parameters)}`"


def _makes_itself(owner):
    is_ours = owner.__module__.startswith("banditlab.") and not vars(owner).get("_is_protocol")
    return is_ours and not inspect.isabstract(owner) and {"__init__", "_fields"} & {*vars(owner)}


def _members(owner):
    return {k: v for base in owner.__mro__[::-1] for k, v in vars(base).items() if k[0] != "_"}


def attributes(owner):
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    names = [*getattr(owner, "_fields", ()), *(field.name for field in fields)]
    names += (k for k, v in _members(owner).items() if isinstance(v, property | cached_property))
    return ", ".join(
        f"`{name}`" for name in names if name[0] != "_" and name not in INNER_ATTRIBUTES.split()
    )


def methods(owner, listed):
    """Those of a base class that is itself on the page are shown there alone."""
    bases = [base for base in owner.__mro__[1:] if base in listed]
    return [
        getattr(owner, name)
        for name in _members(owner)
        if name in METHODS.split() and not any(hasattr(base, name) for base in bases)
        if inspect.isfunction(getattr(owner, name)) or inspect.ismethod(getattr(owner, name))
    ]


def bullet(text, depth=0):
    indent = "  " * depth
    breaks = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(
        text, 100, initial_indent=f"{indent}- ", subsequent_indent=f"{indent}  ", **breaks
    )


def entry(value, listed, results, presets, owners):
    head = f"`{value.__name__}`" if value in results else signature(value)
    returned = getattr(value, "__annotations__", {}).get("return")
    head += f" → `{returned.__name__}`" if returned in listed else ""
    head += f" [{', '.join(presets[value])}]" if value in presets else ""
    has = f" It has {attributes(value)}." if value in results and attributes(value) else ""
    yield bullet(f"{head}: {meaning(value)}{has}")
    again = defaultdict(list)
    for method in methods(value, listed) if inspect.isclass(value) else ():
        if (first := owners.setdefault(method, value)) is value:
            yield bullet(": ".join(filter(None, (signature(method), meaning(method)))), 1)
        else:
            again[first].append(f"`{method.__name__}`")
    for first, names in again.items():
        yield bullet(f"{', '.join(names)}: as for `{first.__name__}`.", 1)


def sections():
    """Each heading, its pages, and the names that no earlier section has."""
    results = list(map(find, RESULTS.split()))
    seen = set(results)
    for path, pages in MODULES.items():
        values = [value for value in public(find(path)) if value not in seen]
        values += [] if path else [find("experiments.studies.StudyOptions")]
        seen.update(values)
        yield f"`bl.{path}`" if path else "`bl`", pages.split(), values
        if not path:
            yield "Results", [], results


def text():
    presets = defaultdict(list)
    for folder in ("policies", "environments", "estimators"):
        for path in sorted((SHIPPED / folder).glob("*.yaml")):
            presets[pkgutil.resolve_name(read_yaml(path)["_target_"])].append(path.stem)
    listed = [value for *_, values in sections() for value in values]
    results, owners, lines = list(map(find, RESULTS.split())), {}, [HEAD]
    for heading, pages, values in sections():
        lines.append(f"## {heading}\n")
        if pages:
            links = ", ".join(f"[{page}]({page}.md)" for page in pages)
            lines.append(textwrap.fill(f"See {links}.", 100, break_on_hyphens=False) + "\n")
        for value in values:
            lines += entry(value, listed, results, presets, owners)
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
