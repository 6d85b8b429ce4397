"""Policy learners by name, and the choice among them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.errors import InputError, suggestion
from banditlab.core.parallel import Progress
from banditlab.estimators.reward_models import SCIKIT_LEARN_MODELS, named_model
from banditlab.learning.base import deal
from banditlab.learning.linear_policies import RidgePolicy, SoftmaxPolicy
from banditlab.learning.models import BART, ScikitLearnPolicy
from banditlab.learning.policy_learners import Lesson, PolicyLearner
from banditlab.learning.policy_tree import PolicyTree
from banditlab.learning.summaries import Scores

NAMES: dict[type, str] = {PolicyTree: "tree", RidgePolicy: "linear", SoftmaxPolicy: "softmax"}
VALIDATION_FOLDS = 3


def named_learner(name: str, seed: int = 0, n_jobs: int | None = None, /, **settings: Any) -> Any:
    """One of our learners, or a scikit-learn model by a short name of ours or by its full one."""
    ours: dict[str, Any] = {
        "tree": PolicyTree(split_penalty="cv", n_jobs=n_jobs, seed=seed),
        "linear": RidgePolicy(),
        "softmax": SoftmaxPolicy(),
        "bart": BART(seed=seed),
    }
    try:
        learner = ours.get(name) or named_model(name)
    except InputError:
        raise InputError(
            f"learner={name} is neither a known name nor the full name of a scikit-learn class. "
            + suggestion(name, [*ours, *SCIKIT_LEARN_MODELS])
        ) from None
    for key in settings.keys() - (known := list(learner.get_params())):
        raise InputError(f"learner.{key} is not a setting of {name}. {suggestion(key, known)}")
    return learner.set_params(**settings)


def as_learners(given: Any, seed: int, n_jobs: int | None) -> dict[str, PolicyLearner]:
    """Fresh copies, by name."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        items = given if isinstance(given, list | tuple) else [given]
        names = [i if isinstance(i, str) else NAMES.get(type(i), type(i).__name__) for i in items]
        pairs = list(zip(names, items, strict=True))
    learners: dict[str, PolicyLearner] = {}
    for name, item in pairs:
        item = named_learner(item, seed, n_jobs) if isinstance(item, str) else item
        is_ours = isinstance(item, PolicyLearner)
        learners[str(name)] = replace(item) if is_ours else ScikitLearnPolicy(item, seed)
    if not learners or len(learners) < len(pairs):
        raise InputError("Give at least one learner, and if two are alike, name them in a dict.")
    return learners


def choose(
    learners: dict[str, PolicyLearner], lesson: Lesson, seed: int, progress: Progress | None
) -> tuple[str, pd.DataFrame | None]:
    """The learner whose policies earn most on rows that they did not see, and each one's value."""
    if len(learners) == 1:
        return next(iter(learners)), None
    if lesson.clusters.max() + 1 < VALIDATION_FOLDS:
        raise InputError(f"Choosing a learner needs at least {VALIDATION_FOLDS} training users.")
    folds = deal(lesson.clusters, VALIDATION_FOLDS, seed)
    earned = np.empty((len(learners), len(folds)))
    for fold in range(VALIDATION_FOLDS):
        train, test = (lesson.take(np.flatnonzero(m)) for m in (folds != fold, folds == fold))
        for into, learner in zip(earned, learners.values(), strict=True):
            into[folds == fold] = test.earnings(learner.policy_for(train))
        if progress:
            progress((fold + 1) / VALIDATION_FOLDS)
    table = pd.DataFrame(
        [Scores(values, lesson.clusters).mean()[:2] for values in earned],
        pd.Index(list(learners), name="learner"),
        ["value", "value_std_error"],
    )
    return str(table["value"].idxmax()), table
