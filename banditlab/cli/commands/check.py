"""banditlab check"""

from banditlab.cli.building import build, labelled
from banditlab.cli.presets import load
from banditlab.core.errors import InputError
from banditlab.policies import Policy
from banditlab.simulation import check_policy


def main(arguments: list[str]) -> None:
    if not arguments or any("=" in word for word in arguments):
        raise InputError("Name the policies to check, as in `banditlab check mine`.")
    for name in arguments:
        node = load("policies", name, "policy")
        check_policy(labelled(build(node, f"policies.{name}", Policy), name))
        print(f"{name} passes.")
