"""A lab for contextual bandits and off-policy evaluation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from banditlab import effects as effects
    from banditlab import environments as environments
    from banditlab import estimators as estimators
    from banditlab import learning as learning
    from banditlab import logs as logs
    from banditlab import policies as policies
    from banditlab import serving as serving
    from banditlab.core.errors import InputError as InputError
    from banditlab.effects import effect as effect
    from banditlab.estimators import estimate as estimate
    from banditlab.estimators import evaluate as evaluate
    from banditlab.estimators import evaluate_continuous as evaluate_continuous
    from banditlab.estimators import evaluate_slates as evaluate_slates
    from banditlab.experiments.ranking import rank_estimators as rank_estimators
    from banditlab.experiments.results import load as load
    from banditlab.experiments.studies import study as study
    from banditlab.learning import learn as learn
    from banditlab.logs import Log as Log
    from banditlab.logs import read_log as read_log
    from banditlab.logs import write_log as write_log
    from banditlab.reports.saving import save as save
    from banditlab.simulation import check_policy as check_policy
    from banditlab.simulation import draw_log as draw_log
    from banditlab.simulation import replay as replay
    from banditlab.simulation import simulate as simulate

# Names load on first use, so that `banditlab --help` pays for no numerical library.
_MODULES = ("effects", "environments", "estimators", "learning", "logs", "policies", "serving")
_HOMES = {
    "InputError": "core.errors",
    "Log": "logs",
    "read_log": "logs",
    "write_log": "logs",
    "simulate": "simulation",
    "draw_log": "simulation",
    "replay": "simulation",
    "check_policy": "simulation",
    "estimate": "estimators",
    "evaluate": "estimators",
    "learn": "learning",
    "effect": "effects",
    "evaluate_continuous": "estimators",
    "evaluate_slates": "estimators",
    "rank_estimators": "experiments.ranking",
    "study": "experiments.studies",
    "load": "experiments.results",
    "save": "reports.saving",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"banditlab.{name}")
    if name in _HOMES:
        return getattr(import_module(f"banditlab.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'banditlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_MODULES, *_HOMES])
