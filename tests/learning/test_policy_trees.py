from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from banditlab import InputError
from banditlab.learning import PolicyTree, tree_search


def masks_of(table):
    for _, column in table.items():
        if column.dtype.kind == "f":
            yield column.isna().to_numpy()
            for value in column.dropna().unique():
                yield (column <= value).to_numpy()
                yield ((column <= value) | column.isna()).to_numpy()
        else:
            levels = column.fillna("").unique()
            for size in range(1, len(levels)):
                for subset in combinations(levels, size):
                    yield column.fillna("").isin(subset).to_numpy()


def brute_force(masks, scores, rows, depth, min_leaf=1, penalty=0.0):
    best = scores[rows].sum(axis=0).max()
    for mask in masks if depth else []:
        sides = rows & mask, rows & ~mask
        if min(side.sum() for side in sides) >= min_leaf:
            values = (brute_force(masks, scores, s, depth - 1, min_leaf, penalty) for s in sides)
            best = max(best, sum(values) - penalty)
    return best


def earned(tree, table, scores, **keywords):
    return scores[np.arange(len(scores)), tree.predict(table, **keywords)].sum()


def awkward_table(rng, rows):
    return pd.DataFrame(
        {
            "smooth": rng.normal(size=rows),
            "tied": rng.integers(0, 3, rows).astype(float),
            "gappy": np.where(rng.random(rows) < 0.3, np.nan, rng.integers(0, 4, rows)),
            "text": rng.choice(np.array(["a", "b", "c", None], object), rows),
        }
    )


@pytest.mark.parametrize("kernel", ["scan", "sweep"])
@pytest.mark.parametrize("seed", range(8))
def test_equal_to_brute_force(seed, kernel, monkeypatch):
    steps = tree_search._steps

    def forced(*arguments):
        swept = steps(*arguments)[1]
        return np.ones_like(swept), np.where(np.isfinite(swept) & (kernel == "sweep"), 0, 2)

    monkeypatch.setattr(tree_search, "_steps", forced)
    rng = np.random.default_rng(seed)
    table, shape = awkward_table(rng, 18), (18, 2 + seed % 3)
    scores = rng.integers(-2, 3, shape).astype(float) if seed % 2 else rng.normal(size=shape)
    min_leaf, penalty = (3 if seed == 6 else 1), (0.1 if seed >= 5 else 0.0)
    masks = np.unique(list(masks_of(table)), axis=0)
    for depth in (0, 1, 2):
        tree = PolicyTree(depth, min_leaf, split_penalty=penalty).fit(table, scores)
        rules = tree.policy_.rules
        best = brute_force(masks, scores, np.ones(18, bool), depth, min_leaf, 18 * penalty)
        assert earned(tree, table, scores) - 18 * penalty * (len(rules) - 1) == pytest.approx(best)
        assert tree.is_exact_ and rules["rows"].min() >= min_leaf


def test_sweep_agrees_with_scan_on_a_larger_table(monkeypatch):
    rng = np.random.default_rng(0)
    table, scores = rng.normal(size=(700, 3)), rng.normal(size=(700, 5))
    swept = PolicyTree().fit(table, scores)
    monkeypatch.setattr(tree_search, "_steps", lambda *_: (np.zeros(3), np.ones(3)))
    assert PolicyTree().fit(table, scores).policy_ == swept.policy_


def test_rules_use_the_users_names_and_no_idle_split():
    table = pd.DataFrame({"age": [18, 25, 31.5, 47], "land": ["DE", "FR", "DE", "FR"]})
    scores = pd.DataFrame({"mail": [1, 1, 0, 0], "call": [0, 0, 1, 1]})
    tree = PolicyTree().fit(table, scores)
    assert str(tree) == "age <= 30 -> mail\nage > 30 -> call"
    assert list(tree.predict(table[["land", "age"]])) == ["mail", "mail", "call", "call"]
    assert str(PolicyTree().fit(table, np.ones((4, 2)))) == "always -> 0"


def test_looking_ahead_finds_what_a_greedy_split_cannot():
    table = np.random.default_rng(0).integers(0, 2, (400, 5))
    best = np.where(table[:, 0], table[:, 1] ^ table[:, 2], 2)
    assert (PolicyTree(3).fit(table, np.eye(3)[best]).predict(table) == best).all()


@pytest.mark.parametrize("with_text", [False, True])
def test_shortlists_keep_columns_and_actions_that_matter_only_together(with_text):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 40))).add_prefix("x")
    best = np.where((table["x17"] > 0) ^ (table["x31"] > 0), 7, 33)
    if with_text:
        texts = np.array([["a", "c"], ["b", "d"]])
        table["x17"] = texts[1 * (table["x17"] > 0), rng.integers(2, size=1500)]
    scores = np.eye(40)[best] + rng.normal(size=(1500, 40))
    tree = PolicyTree(split_penalty="cv").fit(table, scores)
    assert np.mean(tree.predict(table) == best) > 0.97 and not tree.is_exact_


def test_many_texts_split_by_which_action_wins():
    codes = np.random.default_rng(0).integers(0, 30, 600)
    table = pd.DataFrame({"town": [f"t{code}" for code in codes]})
    tree = PolicyTree(1).fit(table, np.eye(2)[codes % 2])
    assert (tree.predict(table) == codes % 2).all() and not tree.is_exact_


def test_the_cap_on_split_points_is_kept_and_reported():
    x = np.arange(1000.0)[:, None]
    tree = PolicyTree(max_splits=3).fit(x, np.eye(2)[(x[:, 0] >= 520).astype(int)])
    assert (tree.predict(x) == (x[:, 0] >= 500)).all() and not tree.is_exact_


def test_eligibility_is_part_of_the_search():
    rng = np.random.default_rng(1)
    table, scores = awkward_table(rng, 16), rng.normal(size=(16, 3))
    eligible = rng.random((16, 3)) < 0.5
    eligible[np.arange(16), rng.integers(0, 3, 16)] = True
    tree = PolicyTree().fit(table, np.where(eligible, scores, np.nan), eligible=eligible)
    assert eligible[np.arange(16), tree.predict(table, eligible)].all()
    filled = scores.copy()
    for row, offered in enumerate(eligible):
        instead = next(int(a) for a in tree.policy_.fallback if offered[int(a)])
        filled[row, ~offered] = scores[row, instead]
    best = brute_force(list(masks_of(table)), filled, np.ones(16, bool), 2)
    assert earned(tree, table, scores, eligible=eligible) == pytest.approx(best)


def test_cross_validation_keeps_real_splits_and_drops_chance_ones():
    sizes = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table = rng.normal(size=(1000, 3))
        scores = np.eye(2)[(table[:, 1] > 0).astype(int)] + rng.normal(size=(1000, 2))
        sizes.append(len(PolicyTree(split_penalty="cv").fit(table, scores).policy_.rules))
    assert min(sizes) == 2 and sizes.count(2) >= 8


@pytest.mark.parametrize(
    ("scores", "message"),
    [(np.ones(3), "shape is"), (np.ones((2, 2)), "3 rows"), ([[1, np.nan]] * 3, "first at row 1")],
)
def test_bad_scores(scores, message):
    with pytest.raises(InputError, match=message):
        PolicyTree().fit(np.eye(3), scores)


def test_hillstrom(case):
    data, expected = case("hillstrom_policy_tree")
    table = data[["recency", "mens", "womens", "newbie"]].assign(
        history=data["history_segment"].str[0].astype(int), rural=data["zip_code"] == "Rural"
    )
    net = data["spend"] - 0.5 * (data["segment"] != "No E-Mail")
    scores = 3 * pd.get_dummies(data["segment"]).to_numpy() * net.to_numpy()[:, None]
    for depth in (1, 2):
        value = earned(PolicyTree(depth).fit(table, scores), table, scores) / len(data)
        assert value == pytest.approx(expected[f"depth{depth}"], rel=1e-8)
