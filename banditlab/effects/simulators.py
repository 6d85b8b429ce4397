"""Tables from a product's logs, made up so that the true effect is known.

Each has that effect in `table.attrs["effect"]`.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from banditlab.core.parallel import stream


def _table(effect: float, **columns: Any) -> pd.DataFrame:
    table = pd.DataFrame(columns)
    table.attrs["effect"] = float(effect)
    return table


def recommenders(rows: int = 20_000, seed: int = 0) -> pd.DataFrame:
    """The new recommender adds 3 points of click rate, but mostly served users who seldom click."""
    rng = stream(seed)
    activity, mobile = rng.beta(2, 2, rows), rng.random(rows) < 0.5
    is_new = rng.random(rows) < 0.1 + 0.8 * expit(8 * (0.5 - activity) + mobile)
    click = rng.random(rows) < 0.05 + 0.6 * activity**2 + 0.05 * ~mobile + 0.03 * is_new
    return _table(
        0.03,
        activity=activity,
        device=np.where(mobile, "mobile", "desktop"),
        recommender=np.where(is_new, "new", "old"),
        click=click * 1,
    )


def confounded(
    rows: int = 2_000, covariates: int = 5, nonlinear: bool = True, seed: int = 0
) -> pd.DataFrame:
    """The first four covariates drive both the treatment and the outcome, and the effect varies."""
    rng = stream(seed)
    x = rng.normal(size=(covariates, rows))
    if nonlinear:
        pull = np.sin(2 * x[0]) + 0.7 * x[1] * x[2] + 0.8 * (np.abs(x[3]) - 0.8)
        level = 2 * np.sin(2 * x[0]) + x[1] * x[2] + x[3] ** 2 + np.exp(x[1] / 2)
    else:
        pull, level = 0.6 * x[0] - 0.4 * x[1] + 0.3 * x[2], 2 * x[0] - x[1] + x[2] + x[3]
    treated = rng.random(rows) < (0.05 + 0.9 * expit(pull) if nonlinear else expit(pull))
    outcome = level + treated * (1 + 0.5 * x[0]) + rng.normal(size=rows)
    columns = {f"x{at}": column for at, column in enumerate(x)}
    return _table(1.0, **columns, treatment=treated * 1, outcome=outcome)


def ab_test(
    users: int = 4_000, visits: int = 1, effect: float = 0.5, seed: int = 0
) -> pd.DataFrame:
    """Users are split evenly at random, and their spending before the test predicts it during."""
    rng = stream(seed)
    habit, variant = rng.gamma(2, 2, users), rng.permutation(users) % 2
    before, country = habit + rng.normal(0, 0.7, users), rng.choice(["DE", "FR", "UK"], users)
    user = np.repeat(np.arange(users), visits)
    spend = (habit + 0.25 * habit**2 + effect * variant)[user] + rng.normal(0, 2, len(user))
    return _table(
        effect,
        user=user,
        country=country[user],
        spend_before=before[user],
        variant=np.array(["A", "B"])[variant[user]],
        spend=spend,
    )


def past_experiments(
    count: int = 200, chance_of_no_effect: float = 0.7, spread: float = 0.4, seed: int = 0
) -> pd.DataFrame:
    """Estimates of earlier tests, with each one's `true_effect`."""
    rng = stream(seed)
    truth = rng.normal(0, spread, count) * (rng.random(count) > chance_of_no_effect)
    std_error = rng.uniform(0.08, 0.25, count)
    return pd.DataFrame(
        {"effect": rng.normal(truth, std_error), "std_error": std_error, "true_effect": truth}
    )


def positions(
    rows: int = 5_000, strength: float = 1.0, tests: int = 3, clusters: int = 0, seed: int = 0
) -> pd.DataFrame:
    """Each place further down costs 0.5 seconds of attention, and the ranker puts good items first.

    Each `test_` column is a past A/B test that pushed the item down by `strength` places.
    """
    rng = stream(seed)
    count = clusters or rows
    market, appeal = np.arange(rows) % count, rng.normal(size=rows)
    appeal = (appeal + rng.normal(size=count)[market]) / 2**0.5
    arms = np.array([rng.permutation(count) % 2 for _ in range(tests)])[:, market]
    position = np.round(10 - 2 * appeal + strength * arms.sum(axis=0) + rng.normal(size=rows))
    seconds = 20 - 0.5 * position + 3 * appeal + rng.normal(size=rows) * (1 + arms[0])
    columns = {f"test_{at + 1}": arm for at, arm in enumerate(arms)}
    return _table(-0.5, market=market, **columns, position=position, seconds=seconds)


def last_slot(
    rows: int = 5_000, compliance: float = 1.0, window: float = 0.0, seed: int = 0
) -> pd.DataFrame:
    """Items are shown if their score beats the last slot's, by a `margin` of 0, which adds 2 sales.

    Only a share `compliance` follow that rule. Within `window` of the cut-off a coin decides.
    """
    rng = stream(seed)
    margin, appeal = 2 * rng.beta(2, 3, rows) - 1, rng.normal(size=rows)
    shown = np.where(rng.random(rows) < compliance, margin >= 0, appeal > 0)
    shown = np.where(np.abs(margin) < window, rng.random(rows) < 0.5, shown)
    sales = 10 + 5 * margin + 3 * margin**2 + np.sin(3 * margin) + 2 * shown + appeal
    return _table(2.0, margin=margin, shown=shown * 1, sales=sales + rng.normal(size=rows))


def rollout(
    units: int = 60,
    periods: int = 12,
    starts: tuple[int, ...] = (4, 7, 10),
    treated: float = 0.75,
    seed: int = 0,
) -> pd.DataFrame:
    """A feature reaches a share `treated` of cities in waves, and its effect grows with time."""
    rng = stream(seed)
    first = np.where(np.arange(units) < treated * units, np.resize(starts, units), periods)
    since = np.arange(periods) - first[:, None]
    effect = (since >= 0) * (1 + 0.5 * since)
    wander = rng.normal(0, 0.4, since.shape).cumsum(axis=1) + rng.normal(0, 0.5, since.shape)
    orders = 50 - first[:, None] + rng.normal(0, 3, (units, 1)) + rng.normal(size=periods) + wander
    return _table(
        effect[since >= 0].mean(),
        city=np.repeat(np.arange(units), periods),
        week=np.tile(pd.date_range("2024-01-01", periods=periods, freq="7D"), units),
        launched=(since >= 0).ravel() * 1,
        orders=(orders + effect).ravel(),
    )


def one_market(markets: int = 20, days: int = 84, start: int = 63, seed: int = 0) -> pd.DataFrame:
    """A campaign in one market adds 5 sign-ups a day. All follow a few common trends."""
    rng = stream(seed)
    trends = rng.normal(size=(2, days)).cumsum(axis=1)
    week = np.array([0, 1, 1, 2, 3, -3, -4])[np.arange(days) % 7]
    signups = 100 + rng.normal(0, 3, (markets, 1)) + rng.uniform(0.5, 1.5, (markets, 2)) @ trends
    campaign = (np.arange(markets)[:, None] == 0) & (np.arange(days) >= start)
    return _table(
        5.0,
        market=np.repeat([f"m{at}" for at in range(markets)], days),
        day=np.tile(pd.date_range("2024-01-01", periods=days), markets),
        campaign=campaign.ravel() * 1,
        signups=(signups + week + 5 * campaign + rng.normal(size=signups.shape)).ravel(),
    )


def paired_traffic(pairs: int = 300, days: int = 90, seed: int = 0) -> pd.DataFrame:
    """A page's visit causes 0.04 clicks on its recommendation; as many would have come anyway.

    Demand for the recommended item swings for half of the pairs, and moves the page's visits too.
    """
    rng = stream(seed)
    swings = rng.random((pairs, 1)) < 0.5
    demand = 100 * np.where(swings, rng.gamma(6, 1 / 6, (pairs, days)), 1)
    visits = rng.poisson(2 * demand + rng.gamma(8, 25, (pairs, days)))
    return _table(
        0.04,
        pair=np.repeat(np.arange(pairs), days),
        day=np.tile(np.arange(days), pairs),
        visits=visits.ravel(),
        clicks=(rng.binomial(visits, 0.04) + rng.poisson(0.16 * demand)).ravel(),
        direct=rng.poisson(demand).ravel(),
    )


def shoppers(visits: int = 2_000, nesting: float = 0.5, seed: int = 0) -> pd.DataFrame:
    """Visitors buy one of three plans or none. The effect is a 10% price rise's on revenue."""
    rng = stream(seed)
    price = np.array([5, 10, 15]) * rng.uniform(0.6, 1.4, (visits, 3))
    rating = rng.uniform(3, 5, (visits, 3))

    def chances(prices: Any) -> Any:
        appeal = np.exp((np.array([-1.0, 0.0, 0.6]) - 0.2 * prices + 0.5 * rating) / nesting)
        total = appeal.sum(axis=1, keepdims=True)
        return appeal / total * expit(nesting * np.log(total))

    picked = np.sum(chances(price).cumsum(axis=1) < rng.random((visits, 1)), axis=1)
    return _table(
        np.sum(chances(1.1 * price) * 1.1 * price - chances(price) * price) / visits,
        visit=np.repeat(np.arange(visits), 4),
        item=np.tile(["basic", "plus", "premium", "none"], visits),
        nest=np.tile(["buy", "buy", "buy", "leave"], visits),
        price=np.pad(price, ((0, 0), (0, 1))).ravel(),
        rating=np.pad(rating, ((0, 0), (0, 1))).ravel(),
        chosen=(picked[:, None] == np.arange(4)).ravel() * 1,
    )
