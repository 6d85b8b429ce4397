"""Graphs, mistaken tables and the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from banditlab import effects as fx
from banditlab.cli.presets import offered
from banditlab.effects.catalogue import ESTIMATORS
from banditlab.effects.graph import parse_graph

QUICK = {"outcome_model": "linear", "treatment_model": "linear", "refute": False}
BASE = "x0 -> treatment -> outcome; x0 -> outcome"


@pytest.fixture
def table():
    return fx.simulators.confounded(300, nonlinear=False)


@pytest.mark.parametrize(
    ("graph", "covariates", "instruments"),
    [
        ("a -> t -> y\na -> y  # the usual triangle", ["a"], []),
        ("t -> m -> y, t -> c <- y", [], []),
        ("t <-> c <-> y; t -> y", [], []),
        ("z -> t -> y; p -> y", ["p"], []),
        ("digraph { z -> t -> y; t <-> y }", [], ["z"]),
        ("z <- w -> y; z -> t -> y; t <-> y", ["w"], ["z"]),
    ],
)
def test_identification(graph, covariates, instruments):
    assert fx.identify(graph, "t", "y") == (covariates, instruments)


@pytest.mark.parametrize(
    ("graph", "covariates", "message"),
    [
        (f"{BASE}; treatment -> x1 -> outcome", ["x0", "x1"], "'x1' is a mediator"),
        (f"{BASE}; treatment -> x1 <- outcome", ["x0", "x1"], "'x1' is a collider"),
        (f"{BASE}; treatment <-> x1 <-> outcome", ["x0", "x1"], "'x1' is a collider"),
        (f"{BASE}; x1 -> outcome", ["x1"], r"path open.*covariates=\[x0\]"),
        (f"{BASE}; treatment <- mood -> outcome", None, "not identified.*lacks mood"),
        (f"{BASE}; outcome -> x0", None, "cycle"),
        (BASE, ["x0", "x2"], "does not mention 'x2'"),
        (f"{BASE}; x1 ->", None, "not of the form"),
        ("graph.txt", None, "neither a file nor arrows"),
    ],
)
def test_a_graph_refuses(table, graph, covariates, message):
    with pytest.raises(bl.InputError, match=message):
        bl.effect(table, graph=graph, covariates=covariates)


def test_adjustment_is_refused_where_only_an_instrument_identifies(table):
    graph = "x0 -> treatment -> outcome; treatment <-> outcome"
    with pytest.raises(bl.InputError, match=r"not identified by adjustment.*two_stage"):
        bl.effect(table, graph=graph, estimators="aipw")


def spoilt(column, value):
    return lambda t: t.assign(**{column: t[column].astype(object).where(t.index != 4, value)})


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        (spoilt("outcome", None), {}, "'outcome' is blank in 1 row, at row 5.*blank_outcome="),
        (spoilt("treatment", None), {}, "'treatment' is blank.*incomplete=drop"),
        (spoilt("outcome", "lots"), {}, "'outcome' is not a number"),
        (spoilt("treatment", 7), {}, "treatment = 7 has 1 row"),
        (lambda t: t.assign(x1=t["x1"].where(t.index != 4, np.inf)), {}, "'x1' is infinite"),
        (lambda t: t.assign(treatment=1), {}, "is 1 in every row"),
        (lambda t: t.assign(outcome=0), {}, "is 0 in every row"),
        (lambda t: t.assign(x1=t["treatment"]), {}, "no overlap"),
        (lambda t: t.assign(cluster=t["treatment"]), {"covariates": None}, "only one cluster"),
        (lambda t: t.drop(columns="treatment"), {}, "Name the treatment column"),
        (lambda t: t.assign(treatment=t["x4"]), {"estimators": "aipw"}, "read as an amount"),
        (lambda t: t, {"covariates": ["x0", "outcome"]}, "has another role"),
        (lambda t: t, {"covariates": ["x00"]}, "Did you mean 'x0'"),
        (lambda t: t, {"control": "zero"}, "control=zero is not in the table"),
        (lambda t: t, {"estimators": "dr"}, "not an estimator of effects"),
        (lambda t: t, {"shares": [1, 1, 1]}, "one number for each"),
        (lambda t: t, {"estimators": [fx.Matching(replacement=False)]}, "estimand=treated"),
        (lambda t: t, {"past_experiments": pd.DataFrame({"a": [1]})}, "effect and std_error"),
    ],
)
def test_mistakes_are_named(table, change, keywords, message):
    with pytest.raises(bl.InputError, match=message):
        bl.effect(change(table), **{"covariates": "x*"} | QUICK | keywords)


def test_repairs_are_counted_and_collinear_covariates_change_nothing(table):
    settings = {"covariates": "x*", "estimators": ["regression", "matching", "aipw"], **QUICK}
    whole = bl.effect(table.drop(index=4), **settings)
    messy = spoilt("outcome", None)(table).assign(x5=table["x0"] - table["x1"], x6=3.3)
    result = bl.effect(messy, blank_outcome="drop", **settings)
    assert result.estimates.to_numpy() == pytest.approx(whole.estimates.to_numpy())
    assert (result.rows, result.rows_read) == (299, 300)
    assert "Left out 1 row" in result.warnings[0]


@pytest.mark.parametrize(
    ("labels", "control", "sign"),
    [
        (["control", "banner"], None, 1),
        ([False, True], None, 1),
        (["no", "yes"], None, 1),
        (["A", "B"], "B", -1),
        ([0, 1], 1, -1),
        ([False, True], "True", -1),
        (["FALSE", "TRUE"], "TRUE", -1),
        (["FALSE", "TRUE"], True, -1),
    ],
)
def test_the_control_is_found_or_named(table, labels, control, sign):
    expected = table.groupby("treatment")["outcome"].mean().diff().iloc[1]
    renamed = table.assign(treatment=np.array(labels)[table["treatment"]])
    result = bl.effect(renamed, control=control, refute=False)
    assert result.value == pytest.approx(sign * expected)
    assert "Nothing is adjusted for" in result.warnings[0]


def test_the_command_agrees_with_python_and_keeps_users_text_as_text(cli, table):
    names = np.array(["none", "<b>$a$", "=1+1"])
    table["treatment"] = names[table["treatment"] * (1 + table.index % 2)]
    table.to_csv("t.csv", index=False)
    line = "effect data=t.csv estimators=[aipw,matching] estimators.matching.neighbours=2 folds=3"
    ran = cli(f"{line} outcome_model=linear treatment_model=linear out=out", f"graph={BASE}")
    assert ran.failure is None
    found = json.loads(Path("out/result.json").read_text())
    estimators = ["aipw", fx.Matching(neighbours=2)]
    expected = bl.effect("t.csv", covariates="x0", estimators=estimators, folds=3, **QUICK)
    for name, row in expected.estimates.iterrows():
        ours = found["estimates"][name]
        assert [ours["value"], ours["std_error"], *ours["interval"]] == pytest.approx(list(row))
    assert (found["rows"], len(found["contrasts"])) == (300, 2)
    assert "Estimand: the average effect" in ran.stdout
    assert "Assumes: The covariates" in ran.stdout
    assert "<b>" not in Path("out/report.html").read_text()
    assert "'=1+1" in Path("out/summary.csv").read_text()
    assert {"overlap.png", "balance.png", "sensitivity.png"} <= {
        p.name for p in Path("out").iterdir()
    }


def test_a_sweep_over_bandwidths(cli):
    fx.simulators.last_slot(500).to_csv("t.csv", index=False)
    line = "effect -m data=t.csv outcome=sales running=margin cutoff=0 bandwidth=0.2,0.4"
    assert cli(f"{line} n_jobs=1 figures=[] out=out").failure is None
    summary = pd.read_csv("out/summary.csv").set_index(["bandwidth", "estimator"])
    expected = bl.effect("t.csv", outcome="sales", running="margin", cutoff=0, bandwidth=0.4)
    assert summary.loc[(0.4, "discontinuity"), "value"] == pytest.approx(expected.value)


def test_each_command_offers_only_its_own_estimators(cli):
    assert set(offered("estimators", "effect")) == set(ESTIMATORS)
    assert "aipw" in cli("effect --help").stdout
    assert "snips" not in cli("effect --help").stdout
    assert "aipw" not in cli("evaluate --help").stdout + cli("study --help").stdout
    assert "not among the estimators of effect" in cli("effect data=t.csv estimators=[dr]").failure
    assert "matching" not in cli("evaluate log=t.csv estimators=[matchin]").failure


def test_a_missing_graph_file_whose_name_starts_with_a_tilde_is_named():
    with pytest.raises(bl.InputError, match="neither a file nor arrows"):
        parse_graph("~no-such-graph.txt")
