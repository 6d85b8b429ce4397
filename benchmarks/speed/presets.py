"""The shipped YAML files, which name what users can choose."""

from pathlib import Path

ROOT = Path(__file__).parents[2]


def names_in(group):
    return [path.stem for path in sorted((ROOT / group).glob("*.yaml"))]


def made(group, name, **settings):
    from banditlab.cli.building import build
    from banditlab.cli.presets import read_yaml
    from banditlab.core.settings import Settings

    return build(read_yaml(ROOT / group / f"{name}.yaml") | settings, name, Settings)
