"""Slates and continuous actions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from banditlab.estimators.structured import curves

E, Slates, ContinuousPrices = (
    bl.estimators,
    bl.environments.Slates,
    bl.environments.ContinuousPrices,
)


def biased(study):
    table = study.curves.set_index("estimator")
    return set(table.index[table["bias"].abs() > 3.5 * table["bias_std_error"]])


def test_slate_estimators_match_a_loop_on_shuffled_slates_of_any_length():
    table = (
        Slates().table(40).query("position < 3 or slate_id % 3 > 0").sample(frac=1, random_state=0)
    )
    table["chance"] = [row[f"target_{row['action']:.0f}"] for _, row in table.iterrows()]
    scores, slots = [], []
    for _, slate in table.sort_values("position").groupby("slate_id"):
        w, r = (slate["chance"] / slate["propensity"]).to_numpy(), slate["reward"].to_numpy()
        scores.append(
            [w.prod() * r.sum(), w.cumprod() @ r, (w.sum() - len(w) + 1) * r.sum(), w @ r]
        )
        slots.append([np.append(w, 1)[:3], np.append(r, 0)[:3]])
    names = ["standard_ips", "reward_interaction_ips", "pseudo_inverse", "independent_ips"]
    result = bl.evaluate_slates(
        bl.read_log(table), estimators=[*names, E.IndependentIPS(True, label="scaled")]
    )
    found, (w, r) = result.estimates, np.swapaxes(slots, 0, 1)
    assert found.loc[names, "value"].tolist() == pytest.approx(np.mean(scores, axis=0))
    assert found.loc[names, "std_error"].tolist() == pytest.approx(
        np.std(scores, 0, ddof=1) / 40**0.5
    )
    assert found.loc["scaled", "value"] == pytest.approx(((w * r).sum(0) / w.sum(0)).sum())
    assert found["lift"].tolist() == pytest.approx(found["value"] - table["reward"].sum() / 40)

    bare = table[["slate_id", "position", "action", "reward", "propensity"]].assign(
        target_propensity=table["chance"]
    )
    again = bl.evaluate_slates(bl.read_log(bare), factorised=True).estimates
    pd.testing.assert_frame_equal(again, found.loc[names])


@pytest.mark.parametrize(
    ("world", "expected"),
    [
        (Slates(4, 2, "none", repeats=False), set()),
        (Slates(4, 2, "above", 3), {"independent_ips"}),
        (Slates(4, 2, "all", 3), {"independent_ips", "reward_interaction_ips", "cascade_dr"}),
    ],
)
def test_each_slate_estimator_is_unbiased_where_its_assumption_holds(world, expected):
    study = bl.study(world, rows=1500, replications=30)
    # The pseudo-inverse needs effects that add up, which these do only roughly.
    assert biased(study) - ({"pseudo_inverse"} if world.repeats else set()) == expected


def test_the_pseudo_inverse_finds_an_additive_total_that_no_slot_can_claim():
    world = Slates(4, 2)
    table = world.table(20_000)
    table["reward"] = table.groupby("slate_id")["action"].transform("sum") * (
        table["position"] == 1
    )
    truth = 2 * (table.filter(regex=r"^target_\d") @ np.arange(4)).mean()
    found = bl.evaluate_slates(bl.read_log(table), estimators="pseudo_inverse").estimates.iloc[0]
    assert abs(found["value"] - truth) < 3.5 * found["std_error"] < 0.1 * truth


@pytest.mark.parametrize(
    ("change", "options", "named"),
    [
        (lambda t: t.drop(columns="slate_id"), {}, "slate="),
        (lambda t: t.drop(columns="position"), {}, "position="),
        (lambda t: t.assign(slate_id=t["slate_id"] // 2), {}, "position twice"),
        (lambda t: t.drop(index=3), {}, "slot above is missing"),
        (lambda t: t.assign(user_id=t.index), {}, "user changes"),
        (lambda t: t.assign(marginal_propensity=0), {}, "marginal_propensity"),
        (lambda t: t, {"estimators": "pseudo_inverse"}, "independently"),
        (lambda t: t, {"estimators": "ips"}, "banditlab evaluate"),
        (
            lambda t: t.filter(regex="^(?!marginal)"),
            {"estimators": "independent_ips"},
            "factorised",
        ),
    ],
)
def test_mistaken_slate_logs_are_refused(change, options, named):
    with pytest.raises(bl.InputError, match=named):
        bl.evaluate_slates(bl.read_log(change(Slates(repeats=False).table(20))), **options)


def test_cumulative_propensities_are_noticed():
    table = Slates().table(500)
    assert not any("average" in text for text in bl.evaluate_slates(bl.read_log(table)).warnings)
    table["propensity"] = table.groupby("slate_id")["propensity"].cumprod()
    assert "weights average" in bl.evaluate_slates(bl.read_log(table)).warnings[0]


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "triangular", "cosine"])
def test_each_kernel_finds_a_linear_reward_on_an_even_grid(kernel):
    action = np.linspace(-10, 10, 4001)[:-1]
    table = pd.DataFrame({"action": action, "reward": 3 + 2 * action, "propensity": 1 / 20})
    estimators = [kind(0.7, kernel) for kind in (E.KernelIPS, E.KernelSNIPS, E.KernelDR)]
    result = bl.evaluate_continuous(table, 1.5, estimators=estimators)
    assert result.estimates["value"].tolist() == pytest.approx([6] * 3, abs=1e-3)
    assert result.warnings == []
    assert "edge" in bl.evaluate_continuous(table, 9.99).warnings[0]
    with pytest.raises(bl.InputError, match="outside the logged range"):
        bl.evaluate_continuous(table, 11)


def test_tuned_kernels_cover_and_dr_mends_a_wide_one():
    wide = [E.KernelIPS(4, label="wide_ips"), E.KernelDR(4, label="wide_dr")]
    table = bl.study(
        ContinuousPrices(),
        estimators=["kernel_snips", "kernel_dr", *wide],
        rows=2000,
        replications=60,
    ).curves.set_index("estimator")
    assert table.loc[["kernel_snips", "kernel_dr"], "coverage"].min() >= 0.95 - 3 * 0.028
    assert abs(table.loc["wide_dr", "bias"]) < abs(table.loc["wide_ips", "bias"]) / 3


def test_the_bandwidth_follows_the_actions_units():
    table = ContinuousPrices().table(1000)
    cents = table.assign(
        action=table["action"] * 100,
        target_action=table["target_action"] * 100,
        propensity=table["propensity"] / 100,
    )
    one, other = (bl.evaluate_continuous(t, context=["x*"]).estimates for t in (table, cents))
    pd.testing.assert_frame_equal(one, other)


def test_the_commands_give_pythons_numbers(cli):
    slates, prices = Slates().table(300), ContinuousPrices().table(300)
    slates.to_csv("slates.csv", index=False)
    prices.to_csv("prices.csv", index=False)
    for line, result in {
        "slates log=slates.csv": bl.evaluate_slates(bl.read_log(slates)),
        "continuous log=prices.csv target=9.5 intervals=bootstrap": bl.evaluate_continuous(
            prices, 9.5, intervals="bootstrap"
        ),
    }.items():
        assert cli(f"{line} out=run").failure is None
        found = json.loads(Path("run/result.json").read_text())["estimates"]
        pd.testing.assert_frame_equal(pd.DataFrame(found).T, result.estimates, check_names=False)
    assert "target=" in cli("continuous log=prices.csv target=price").failure
    assert "has no density" in cli("continuous log=slates.csv").failure
    assert "positive density" in cli("continuous log=prices.csv propensity=x0").failure
    assert "of its own" in cli("study environments=slates logger=uniform").failure


@pytest.mark.parametrize("intervals", ["normal", "bootstrap"])
def test_a_kernels_intervals_allow_for_the_peak_that_it_blurs(intervals):
    rng, hits = np.random.default_rng(0), []
    for _ in range(40):
        action = rng.uniform(-2, 2, 600)
        reward = np.cos(2 * action) + rng.normal(0, 0.3, 600)
        table = pd.DataFrame({"action": action, "reward": reward, "propensity": 0.25})
        found = bl.evaluate_continuous(table, 0, estimators=E.KernelSNIPS(0.6), intervals=intervals)
        own, lift = found.estimates.iloc[0], 1 - np.sin(4) / 4
        hits.append(
            [
                abs(own["value"] - 1) < 1.96 * own["std_error"],
                own["value_low"] < 1 < own["value_high"],
                own["lift_low"] < lift < own["lift_high"],
            ]
        )
    plain, *widened = np.mean(hits, axis=0)
    assert plain < 0.2
    assert min(widened) >= 0.95 - 3 * 0.035


def test_the_default_bandwidth_finds_a_peak_that_every_wide_one_flattens():
    rng, values = np.random.default_rng(0), []
    for _ in range(10):
        action = rng.uniform(-3, 3, 5000)
        table = pd.DataFrame({"action": action, "reward": rng.normal(np.cos(8 * action), 0.3)})
        values.append(bl.evaluate_continuous(table.assign(propensity=1 / 6), 0).estimates["value"])
    np.testing.assert_allclose(np.mean(values, axis=0), 1, atol=0.1)


def test_a_value_that_smoothing_has_biased_draws_a_warning():
    rng = np.random.default_rng(0)
    action = rng.uniform(-2, 2, 3000)
    table = pd.DataFrame({"action": action, "reward": rng.normal(np.cos(2 * action), 0.3)})
    estimators = [E.KernelSNIPS(1, label="wide"), E.KernelSNIPS(0.1, label="narrow")]
    result = bl.evaluate_continuous(table.assign(propensity=0.25), 0, estimators=estimators)
    assert [text.partition(".")[0][-13:] for text in result.warnings] == ["value of wide"]


def test_blank_rewards_of_prices_are_refused_or_mended_on_request(cli):
    table = ContinuousPrices().table(300)
    blank = table.assign(reward=table["reward"].mask(table.index % 7 == 2))
    blank.to_csv("prices.csv", index=False)
    assert "43 rows, first at line 4. Count" in cli("continuous log=prices.csv").failure
    for mend, mended in {"zero": blank.fillna(0), "drop": blank.dropna()}.items():
        expected = bl.evaluate_continuous(mended).estimates
        found = bl.evaluate_continuous(blank, table["target_action"], blank_reward=mend)
        pd.testing.assert_frame_equal(found.estimates, expected)
        assert cli(f"continuous log=prices.csv blank_reward={mend} out={mend}").failure is None
        result = json.loads(Path(mend, "result.json").read_text())
        assert result["estimates"]["kernel_dr"] == pytest.approx(dict(expected.loc["kernel_dr"]))
        assert "43 rows" in result["notes"][0]


def test_slates_are_the_same_whatever_their_ids_are():
    table = Slates().table(50)
    ids, expected = table["slate_id"], bl.evaluate_slates(bl.read_log(table)).estimates
    for renamed in (7 * ids - 90, -ids, "page " + ids.astype(str)):
        found = bl.evaluate_slates(bl.read_log(table.assign(slate_id=renamed))).estimates
        pd.testing.assert_frame_equal(found, expected)


def test_the_curve_is_crossed_with_the_context():
    contexts, level = np.array([[2.0, 3.0]] * 4), np.array([-900, -1, 0.3, 900])
    curve = np.c_[level, np.tanh(level[:, None] - curves.KNOTS)]
    expected = np.c_[contexts, curve, 2 * curve, 3 * curve]
    assert curves._crossed(contexts, level) == pytest.approx(expected)
