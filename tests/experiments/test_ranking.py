import numpy as np
import pytest

import banditlab as bl
from banditlab.experiments.problems import RandomProblem


@pytest.mark.parametrize("number", range(6))
def test_a_problems_true_value_is_what_ips_finds_on_a_long_log(number):
    problem = RandomProblem.draw(0, number, [30_000])
    log, target = problem.log(0)
    scores = target[np.arange(len(log)), log.action.codes] / log.propensity * log.reward
    assert abs(scores.mean() - problem.true_value) < 4 * scores.std() / len(log) ** 0.5


def test_errors_are_relative_to_each_problems_best_yardstick():
    ranking = bl.rank_estimators(3, estimators=["headline"], rows=300, replications=4)
    rmse = ranking.curves.pivot(index="problem", columns="estimator", values="rmse")
    ratios = rmse["headline"] / rmse[["ips", "snips", "dm", "dr", "sndr"]].min(axis=1)
    found = ranking.summary.loc["headline", ["relative_rmse", "worst"]].tolist()
    assert found == pytest.approx([ratios.prod() ** (1 / 3), ratios.max()])


def test_settings_that_a_ranking_would_ignore_are_refused(cli):
    assert "name none" in cli("study problems=2 logger=uniform").failure
    assert "adaptive=" in cli("study problems=2 adaptive=true").failure


def test_a_ranking_can_be_swept(cli):
    line = "study -m problems=2 replications=2 rows=100 estimators=[ips] n_jobs=1 out=run"
    assert cli(line, "reward_model=ridge,action_means").failure is None
    assert len(bl.load("run").summary) == 2 * 2 * 5
