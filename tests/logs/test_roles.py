"""Roles, context, actions, repairs and joins."""

import io

import pandas as pd
import pytest

from banditlab.logs import join_columns, read_log, read_table

SHOP = """\
id,customer,item,click,p,geo_x,geo_y,age,purchase,target_tea,TARGET_Cocoa
e1,ann,tea,1,0.5,1,north,30,1,0.1,0.9
e2,bob,cocoa,0,0.25,2,,,0,0.2,0.8
e3,ann,tea,0,0.5,3,NA,41,0,0.3,0.7
"""
ROLES = {"action": "item", "reward": "click", "propensity": "p"}


@pytest.fixture(params=["file", "frame"])
def table(request, save):
    """The same text as a file and as a DataFrame."""

    def table(text, name="log.csv"):
        if request.param == "file":
            return save(text, name)
        return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])

    return table


def test_context_is_only_what_is_named(table):
    log = read_log(table(SHOP), **ROLES, context=["AGE", "geo_*"])
    assert log.context.dtypes.astype(str).to_dict() == {
        "AGE": "float64",
        "geo_x": "float64",
        "geo_y": "category",
    }
    assert list(log.context["geo_y"].isna()) == [False, True, False]
    assert log.left_out == ("id", "customer", "purchase")
    assert "user_id=customer" in log.warnings[0]
    assert read_log(table(SHOP), **ROLES, user_id="customer").warnings == ()


def test_a_wildcard_passes_over_roles_and_targets(table):
    log = read_log(table(SHOP), **ROLES, context=["*c*"])
    assert list(log.context) == ["customer", "purchase"]


@pytest.mark.parametrize(
    ("options", "facts"),
    [
        ({"context": ["click"]}, ["'click'", "reward"]),
        ({"context": ["target_tea"]}, ["target"]),
        ({"context": ["*"]}, ["every other column"]),
        ({"context": ["zip_*"]}, ["zip_*", "matches none"]),
        ({"context": ["aeg"]}, ["'age'"]),
        ({"reward": "clik"}, ["reward=clik", "'click'"]),
        ({"reward": None}, ["no reward column", "reward=", "purchase"]),
        ({"reward": "p"}, ["a column each"]),
        ({"cost": "click"}, ["not both"]),
        ({"propensty": "p"}, ["'propensity'"]),
        ({"blank_reward": "skip"}, ["zero or drop"]),
        ({"encoding": "klingon"}, ["encoding=klingon"]),
        ({"actions": ["tea"]}, ["leaves out cocoa"]),
        ({"actions": 3}, ["actions=3", "List the ids"]),
        ({"duplicates": "keep_first"}, ["event_id="]),
    ],
)
def test_bad_options_are_named(save, refused, options, facts):
    refused(lambda: read_log(save(SHOP), **ROLES | options), *facts)


def test_roles_can_be_switched_off_and_costs_are_negated(table):
    source = table("action,loss,propensity,time\na,1,7,noon\nb,0,7,dusk\n")
    log = read_log(source, cost="loss", propensity=False, time=False)
    assert (log.propensity, log.time, log.left_out) == (None, None, ("propensity", "time"))
    assert (list(log.reward), log.reward_range, log.reward_is_cost) == ([-1, 0], (-1, 0), True)


def test_other_columns_follow_the_rows(table):
    other = read_log(table(SHOP), **ROLES).take([2, 1]).other
    targets = other.with_prefix("target_")
    assert targets == {"tea": "target_tea", "Cocoa": "TARGET_Cocoa"}
    assert other.numbers(list(targets.values())).tolist() == [[0.3, 0.7], [0.2, 0.8]]
    assert list(other.text(other.find(" Geo Y")).categories) == ["NA"]
    assert other.find("nothing") is None


@pytest.mark.parametrize(
    ("actions", "expected"), [(4, "0123"), (3, "123"), (2, "13"), ([3, "x", 1], "3x1")]
)
def test_declared_actions(table, actions, expected):
    log = read_log(table("action,reward\n1,0\n3,1\n"), actions=actions)
    assert (list(log.actions), list(log.action)) == (list(expected), ["1", "3"])


@pytest.mark.parametrize("cell", ["b;a", "a | b", '"a,b"', "\"['a', 'b']\"", '"[""b"",""a""]"'])
def test_spellings_of_eligible(save, cell):
    log = read_log(save(f"action,reward,eligible\na,1,{cell}\nc,0,c\n"))
    assert log.eligible.toarray().tolist() == [[True, True, False], [False, False, True]]


def test_logging_columns(table, refused):
    text = "action,reward,logging_policy,LOGGING_B,logging_a,logging_c\n"
    source = table(text + "a,1,v1,0.25,0.5,0.25\nb,0,v1,0.2,0.8,\n")
    log = read_log(source)
    assert (list(log.actions), log.left_out) == (["a", "b", "c"], ("logging_policy",))
    assert log.logging_probabilities.tolist() == [[0.5, 0.25, 0.25], [0.8, 0.2, 0]]
    assert list(log.propensity) == [0.5, 0.2]
    assert read_log(source, logging_probabilities=False).propensity is None
    refused(lambda: read_log(table(text + "a,1,v,0,1,0\nz,1,v,0,1,0\n")), "no column", ": z")


def test_item_features(table, refused):
    log = table("action,reward\nb,1\na,0\n")
    items = table("action,price,kind\nc,3,x\na,1,y\nb,2,x\n", "items.csv")
    for source in (items, pd.DataFrame({"price": [3, 1, 2]}, index=list("cab"))):
        assert list(read_log(log, action_features=source).action_features["price"]) == [1, 2, 3]
    short = table("action,price\na,1\n", "short.csv")
    refused(lambda: read_log(log, action_features=short), "no row for 1 logged action: b")


FAULTY = """\
event_id,action,reward,propensity,target_a
e1,a,,50,
e2,b,1,0,oops
e3,a,1,0.5,1
e3,a,1,0.5,1
e4,b,0,25,0
"""


def test_each_error_offers_a_repair_that_works(table, refused):
    source, options = table(FAULTY), {}
    for name, value in [
        ("duplicates", "keep_first"),
        ("blank_reward", "drop"),
        ("propensity_unit", "percent"),
        ("bad_propensity", "drop"),
    ]:
        refused(lambda: read_log(source, **options), f"{name}={value}")
        options[name] = value
    log = read_log(source, **options)
    assert (len(log), log.rows_read, list(log.propensity)) == (2, 5, [0.005, 0.25])
    assert log.other.numbers(["target_a"]).tolist() == [[1], [0]]
    assert log.where(1) in ("line 6", "row 5")
    for (name, value), note in zip(options.items(), log.notes, strict=True):
        assert f"{name}={value}" in note


def test_percent_signs_are_not_divided_twice(save):
    path = save("action,reward,propensity\na,1,25%\n")
    assert read_log(path, propensity_unit="percent").propensity[0] == 0.25


def test_dropping_every_row_is_an_error(save, refused):
    refused(lambda: read_log(save("action,reward,x\na,,1\n"), blank_reward="drop"), "No row")


def test_likely_slips_are_pointed_out(save):
    rows = "".join(f"tea,1,{age}\n" for age in range(9))
    log = read_log(save(f"action,reward,age\n{rows}Tea,0,n/a\n"), context="age")
    assert "line 11 ('n/a')" in log.warnings[0]
    assert "'Tea' and 'tea'" in log.warnings[1]


def test_join_follows_event_ids(table, save, refused):
    log = read_log(save(SHOP), **ROLES, event_id="id").take([2, 0])
    joined = join_columns(log, table("ID,pick\ne1,x\nmore,y\ne3,z\n", "target.csv"))
    assert list(joined.text("pick")) == ["z", "x"]
    assert joined.where(0) in ("line 4", "row 3")
    for text, facts in [
        ("event_id,pick\ne3,x\n", ["lacks", "1 row", "line 2", "'e1'"]),
        ("id,pick\ne1,x\ne3,y\ne1,z\n", ["1 extra row", "'e1'"]),
        ("key,pick\ne1,x\n", ["no column 'id'"]),
    ]:
        refused(lambda text=text: join_columns(log, table(text, "target.csv")), *facts)
    refused(lambda: join_columns(read_log(save(SHOP), **ROLES), table(SHOP)), "event_id=")


def test_read_table_types_features(table):
    features = read_table(table("a,b,c\n1,t,true\n,f,false\n")).features(["a", "b", "c"])
    assert list(features.dtypes.astype(str)) == ["float64", "category", "float64"]
