"""Every reader, and the writer.

A peer of `read_log` makes the same arrays from a table: numbers as floats, ids as codes, and event
ids checked for repeats. A bare read by polars or PyArrow stands beside `read_table`. Vowpal Wabbit
parses and keeps nothing, and vw-estimators reads only the labels.
"""

import json
from functools import partial

import numpy as np

from .. import log_files as files
from ..jobs import Job
from ..log_files import Shape

USUAL = Shape()
MANY_FEATURES = Shape(features=200, has_ids=False)
MANY_CHANCES = Shape(features=3, actions=1000, has_ids=False, has_chances=True)
MANY_UNUSED = Shape(features=3, unused=10_000)
IDS = Shape(features=3, actions=2)
PANDAS = "pyarrow and pandas"  # pandas holds text faster with it


def reading(context, path):
    import banditlab as bl

    return bl.read_log(path, context=context)


def arrays_of(frame):
    import pandas as pd

    assert "event_id" not in frame or frame["event_id"].is_unique
    codes = [pd.factorize(frame[name]) for name in ("action", "user_id") if name in frame]
    families = (r"x\d", "logging_", "reward", "propensity")
    return codes, [frame.filter(regex=f"^{family}").to_numpy(float) for family in families]


def is_used(name):
    return not name.startswith("unused")


def pandas_csv(path, **options):
    import pandas as pd

    return arrays_of(pd.read_csv(path, usecols=is_used, **options))


def pandas_parquet(path):
    import pandas as pd
    import pyarrow.parquet as pq

    return arrays_of(
        pd.read_parquet(path, columns=list(filter(is_used, pq.read_schema(path).names)))
    )


def pandas_json(path):
    import pandas as pd

    return arrays_of(pd.read_json(path, lines=True, engine="pyarrow"))


def pandas_recorder(path):
    import pandas as pd

    records = pd.read_json(path, lines=True, engine="pyarrow")
    rewards = records.dropna(subset="reward").set_index("event_id")["reward"]
    rows = records.dropna(subset="action")
    nested = [pd.DataFrame(rows[name].tolist()) for name in ("context", "probabilities")]
    return arrays_of(rows.assign(reward=rows["event_id"].map(rewards).fillna(0))), nested


def coba_csv(path):
    from coba.pipes import CsvReader

    with path.open() as file:
        rows = [list(row) for row in CsvReader(True).filter(file)]
    return np.array([row[2:-3] + row[-2:] for row in rows], float)


def vowpal_wabbit(flags, path):
    import vowpalwabbit

    vowpalwabbit.Workspace(f"{flags} --noop --quiet -d {path}").finish()


def vw_estimators(path):
    from estimators.utils.ds_parse import json_cooked

    with path.open("rb") as file:
        return [(event["cost"], event["p"], event["a"]) for event in map(json_cooked, file)]


def obp_loader(path):
    from obp.dataset import OpenBanditDataset

    return OpenBanditDataset("random", "all", path.parents[2]).obtain_batch_bandit_feedback()


def json_arrays(path):
    return {key: np.array(values) for key, values in json.loads(path.read_text()).items()}


@files.once(".obp.json")
def obp_json(shape, rows, path):
    path.write_text(json.dumps(feedback(shape.actions, rows), default=np.ndarray.tolist))


def table_numbers(path):
    from banditlab.logs import read_table

    table = read_table(path)
    return table.numbers(list(table.with_prefix("x").values())), table.text("action")


def polars_table(path):
    import polars

    return polars.read_csv(path) if path.suffix == ".csv" else polars.read_parquet(path)


def pyarrow_table(path):
    import pyarrow.csv
    import pyarrow.parquet

    return (pyarrow.csv.read_csv if path.suffix == ".csv" else pyarrow.parquet.read_table)(path)


def evaluating(*words):
    # With the quickest model, most of the command's time is its reading.
    return lambda path: ["evaluate", f"log={path}", "reward_model=action_means", *words]


def classifying(path):
    table = [f"environments.{word}" for word in (f"data={path}", "label=action", "context=[x*]")]
    briefly = ["policies=[uniform]", "rounds=100", "replications=1"]
    return ["simulate", "environments=classification", *table, *briefly]


def file_job(name, usual, make, shape, ours, peers, words):
    def setup(read):
        return lambda rows, folder: partial(read, make(shape, rows, folder))

    return Job(
        name,
        usual,
        setup(ours),
        lambda rows, folder: words(make(shape, rows, folder)),
        {peer: setup(read) for peer, read in peers.items()},
        partial(make, shape),
    )


def log_job(name, usual, make, shape, peers, context="x*"):
    words = evaluating("target=uniform", *[f"context=[{context}]"] * bool(context))
    return file_job(
        f"read_log, {name}", usual, make, shape, partial(reading, context), peers, words
    )


def table_jobs():
    on_csv, on_parquet = {PANDAS: pandas_csv}, {PANDAS: pandas_parquet}
    yield log_job("CSV", 100_000, files.csv, USUAL, on_csv | {"coba": coba_csv})
    yield log_job("gzipped CSV", 30_000, files.gzipped_csv, USUAL, on_csv)
    on_semicolons = {PANDAS: partial(pandas_csv, sep=";", decimal=",")}
    yield log_job("semicolon CSV", 100_000, files.semicolon_csv, USUAL, on_semicolons)
    yield log_job("Parquet", 100_000, files.parquet, USUAL, on_parquet)
    yield log_job("JSON Lines", 30_000, files.json_lines, USUAL, {PANDAS: pandas_json})
    yield log_job("stored CSV", 100_000, files.stored_csv, USUAL, on_csv, None)
    yield log_job("stored Parquet", 100_000, files.stored_parquet, USUAL, on_parquet, None)
    for name, usual, shape in (
        ("text ids, 2 actions", 300_000, IDS),
        ("200 features", 5_000, MANY_FEATURES),
        ("1000 logging columns", 1_000, MANY_CHANCES),
        ("10000 unused columns", 100, MANY_UNUSED),
    ):
        yield log_job(f"CSV, {name}", usual, files.csv, shape, on_csv)
        yield log_job(f"Parquet, {name}", usual, files.parquet, shape, on_parquet)
    bare = {"polars": polars_table, "pyarrow": pyarrow_table}
    for name, make in (("CSV", files.csv), ("Parquet", files.parquet)):
        yield file_job(
            f"read_table, {name}", 100_000, make, USUAL, table_numbers, bare, classifying
        )


def format_jobs():
    def vw(flags):
        return {"vowpalwabbit": partial(vowpal_wabbit, flags)}

    job = partial(log_job, context=None)
    yield job("vw_cb", 50_000, files.vw_cb, USUAL, vw("--cb 10 --cb_force_legacy"))
    yield job("vw_adf", 20_000, files.vw_adf, USUAL, vw("--cb_adf"))
    many = Shape(features=3, actions=1000)
    yield job("vw_adf, 1000 actions", 200, files.vw_adf, many, vw("--cb_adf"))
    on_dsjson = vw("--cb_adf --dsjson") | {"estimators.utils (vw-estimators)": vw_estimators}
    yield job("dsjson", 10_000, files.dsjson, USUAL, on_dsjson)
    yield job("yahoo_r6", 10_000, files.yahoo_r6, Shape(features=5, actions=20), {})
    yield job("recorder", 20_000, files.recorder, USUAL, {PANDAS: pandas_recorder})
    yield job("open_bandit", 30_000, files.open_bandit, Shape(actions=80), {"obp": obp_loader})
    yield job("obp_dict as JSON", 10_000, obp_json, USUAL, {"json and NumPy": json_arrays})


def frame_of(rows, folder):
    import pandas as pd

    return pd.read_parquet(files.parquet(USUAL, rows, folder))


def from_frame(read, rows, folder):
    return partial(read, frame_of(rows, folder))


def joining(rows, folder):
    from banditlab.logs import join_columns

    log, picks = reading(None, frame_of(rows, folder)), picks_of(rows, folder)
    return lambda: join_columns(log, picks).text("action")


def picks_of(rows, folder):
    return frame_of(rows, folder)[["event_id", "action"]].sample(frac=1, random_state=0)


def joining_command(rows, folder):
    picks = picks_of(rows, folder).rename(columns={"action": "target_action"})
    picks.to_parquet(path := folder / "picks.parquet", index=False)
    return evaluating(f"target.file={path}")(files.parquet(USUAL, rows, folder))


def pandas_joining(rows, folder):
    ids, picks = frame_of(rows, folder)[["event_id"]], picks_of(rows, folder)
    return lambda: ids.merge(picks, "left", "event_id", validate="m:1")["action"].factorize()


def writing(suffix, rows, folder):
    import banditlab as bl

    log = reading("x*", files.parquet(USUAL, rows, folder))
    return partial(bl.write_log, log, folder / f"written{suffix}")


def writing_command(suffix, rows, _folder):
    """Only `simulate` writes logs from the shell, and it does not gzip them."""
    log = "csv" if suffix == ".csv" else "true"
    return ["simulate", "policies=[uniform]", f"rounds={rows}", "replications=1", f"log={log}"]


def pandas_writing(suffix, rows, folder):
    frame = frame_of(rows, folder)
    write = frame.to_parquet if suffix == ".parquet" else frame.to_csv
    return partial(write, folder / f"written{suffix}", index=False)


def feedback(actions, rows):
    random = np.random.default_rng(0)
    return {
        "n_rounds": rows,
        "n_actions": actions,
        "action": random.integers(actions, size=rows),
        "reward": random.integers(2, size=rows),
        "pscore": np.full(rows, 1 / actions),
        "context": random.random((rows, 10)),
        "pi_b": np.full((rows, actions, 1), 1 / actions),
    }


def from_arrays(actions, rows, _folder):
    import banditlab as bl

    given = feedback(actions, rows)
    roles = {name: given[name] for name in ("action", "reward", "context")}
    return partial(bl.Log, **roles, propensity=given["pscore"], logging_probabilities=given["pi_b"])


def obp_checks(actions, rows, _folder):
    from obp.utils import check_bandit_feedback_inputs, check_ope_inputs

    given = feedback(actions, rows)
    roles = {name: given[name] for name in ("action", "reward", "pscore")}
    return lambda: (
        check_bandit_feedback_inputs(given["context"], **roles),
        check_ope_inputs(given["pi_b"], **roles),
    )


def memory_jobs():
    job = partial(Job, write=partial(files.parquet, USUAL))
    ours, theirs = partial(from_frame, partial(reading, "x*")), partial(from_frame, arrays_of)
    yield job("read_log, DataFrame", 100_000, ours, peers={PANDAS: theirs})
    yield job("join_columns", 100_000, joining, joining_command, peers={PANDAS: pandas_joining})
    for suffix, usual in ((".parquet", 100_000), (".csv", 30_000), (".csv.gz", 10_000)):
        peers = {PANDAS: partial(pandas_writing, suffix)}
        command = None if suffix == ".csv.gz" else partial(writing_command, suffix)
        yield job(f"write_log, {suffix}", usual, partial(writing, suffix), command, peers)
    yield Job("read_log, obp_dict", 100_000, lambda n, _: partial(reading, None, feedback(10, n)))
    for actions, usual in ((2, 300_000), (10, 300_000), (1000, 3_000)):
        peers = {"obp": partial(obp_checks, actions)}
        yield Job(f"Log, {actions} actions", usual, partial(from_arrays, actions), peers=peers)


JOBS = [*table_jobs(), *format_jobs(), *memory_jobs()]
