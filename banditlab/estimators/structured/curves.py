"""The reward model of a continuous action: by default a smooth curve, crossed with the context."""

import numpy as np

from banditlab.core.arrays import Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError
from banditlab.estimators.copies import fit_copy
from banditlab.estimators.folds import CROSS_FITTING, FOLDS, assign_folds
from banditlab.estimators.penalised import Inputs, Sample, by_fold
from banditlab.estimators.reward_models import named_model
from banditlab.estimators.ridge import MOST_FIT_CELLS, MOST_FIT_ROWS
from banditlab.estimators.structured.appraisal import AppraisalOptions
from banditlab.logs import Log
from banditlab.simulation.logged import LogFeatures, spaced_rows

KNOTS = np.array([-1.5, -0.75, 0, 0.75, 1.5])  # of the model's bends, in deviations of the action
MOST_CROSSED = 30  # context columns that get a curve of their own


def predict_rewards(log: Log, action: Floats, wanted: Floats, options: AppraisalOptions) -> Floats:
    """Two rows of cross-fitted rewards: at the logged action, and at the target's."""
    features, folds = LogFeatures(log), assign_folds(log, FOLDS, options.seed)
    centre, scale, given = action.mean(), action.std(), options.reward_model
    is_ridge = isinstance(given, str) and given == "ridge"
    if not (isinstance(given, str) or hasattr(given, "fit")):
        raise InputError("Here reward_model must be a model to fit, not its predictions.")

    def design(contexts: Floats, actions: Floats) -> Floats:
        level = (actions - centre) / scale
        return _crossed(contexts, level) if is_ridge else np.column_stack([contexts, level])

    width = 1 + design(np.zeros((1, features.problem.features)), action[:1]).shape[1]
    sample = spaced_rows(len(log), min(MOST_FIT_ROWS, MOST_FIT_CELLS // width))
    is_whole = len(sample) == len(log)
    contexts = features.contexts(slice(None) if is_whole else sample)
    inputs, rewards, fold = design(contexts, action[sample]), log.reward[sample], folds[sample]
    if fold.min() == fold.max():
        raise InputError("All rows come from one user, so no model can be checked on another.")
    if is_ridge:
        training, parts = CROSS_FITTING.with_row_weights(log), Inputs([inputs], [], width - 1)
        slopes = Sample(parts, rewards, fold, training, sample, 0 * fold).fit_shared()
    else:
        model = named_model(given) if isinstance(given, str) else given
        trains = CROSS_FITTING.sees[:, fold]
        models = [fit_copy(model, inputs[seen], rewards[seen], options.seed) for seen in trains]

    def predict(inputs: Floats, fold: Ints) -> Floats:
        if is_ridge:
            return np.asarray(slopes[:, 0].take(fold) + by_fold(inputs, slopes[:, 1:], fold))
        values = np.empty(len(fold))
        for held_out in np.unique(fold):
            values[fold == held_out] = models[held_out](inputs[fold == held_out])
        return values

    out = allocate((2, len(log)))
    for rows in chunks(len(log), 8 * width if is_ridge and is_whole else width):  # for the cache
        own = contexts[rows] if is_whole else features.contexts(rows)
        out[0, rows] = predict(inputs[rows] if is_whole else design(own, action[rows]), folds[rows])
        out[1, rows] = predict(design(own, wanted[rows]), folds[rows])
    return out


def _crossed(contexts: Floats, level: Floats) -> Floats:
    """The context; the level and tanh(level - knot) for each knot; and their products."""
    columns, terms = contexts.shape[1], 1 + len(KNOTS)
    design = np.empty((columns + terms * (1 + min(columns, MOST_CROSSED)), len(level)))
    curve, products = design[columns : columns + terms], design[columns + terms :]
    design[:columns], curve[0] = contexts.T, level
    # One exponential serves all the knots.
    np.add(np.exp(2 * level.clip(max=300)), turns := np.exp(2 * KNOTS)[:, None], out=curve[1:])
    np.divide(-2 * turns, curve[1:], out=curve[1:])
    curve[1:] += 1
    np.multiply(contexts.T[:MOST_CROSSED, None], curve, out=products.reshape(-1, *curve.shape))
    return design.T
