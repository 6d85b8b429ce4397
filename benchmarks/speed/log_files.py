"""Made-up logs in every format, for timing the readers."""

import gzip
import json
import shutil
from dataclasses import dataclass
from functools import wraps

import numpy as np

DISTINCT_ROWS = 20_000  # formats that are slow to make repeat this many events, with new ids


@dataclass(frozen=True)
class Shape:
    features: int = 10
    actions: int = 10
    has_ids: bool = True  # text ids for events, and for users with ten rows each
    has_chances: bool = False  # a logging_ column for each action
    unused: int = 0

    def path(self, folder, suffix):
        return folder / ("-".join(map(str, vars(self).values())) + suffix)

    def frame(self, rows):
        import pandas as pd

        random = np.random.default_rng(0)
        names = np.array([f"item_{action}" for action in range(self.actions)], object)
        columns = {}
        if self.has_ids:
            columns["event_id"] = [f"{n:016x}" for n in random.integers(2**62, size=rows).tolist()]
            columns["user_id"] = [f"user_{n}" for n in random.integers(rows // 10, size=rows)]
        for prefix, count in (("x", self.features), ("unused", self.unused)):
            values = random.normal(size=(count, rows)).round(6)
            columns |= {f"{prefix}{at}": column for at, column in enumerate(values)}
        action = random.integers(self.actions, size=rows)
        chance = random.uniform(0.5, 1.5, rows) / self.actions
        if self.has_chances:
            chances = random.uniform(0.9, 1.1, (self.actions, rows))
            chances = (chances / chances.sum(axis=0)).round(8)
            columns |= {f"logging_{name}": p for name, p in zip(names, chances, strict=True)}
            chance = chances[action, np.arange(rows)]
        columns["action"] = names[action]
        columns["reward"] = (random.random(rows) < 0.1).astype(int)
        return pd.DataFrame(columns | {"propensity": chance.round(8)})

    def events(self, rows):
        """Each row's features, chosen place, reward and propensity."""
        frame = self.frame(min(rows, DISTINCT_ROWS))
        contexts = frame.filter(regex=r"^x\d").to_dict("records")
        chosen = [int(name.removeprefix("item_")) for name in frame["action"]]
        return list(zip(contexts, chosen, frame["reward"], frame["propensity"], strict=True))


def once(suffix):
    """Turn a function that writes a file into one that makes it if it is missing."""

    def decorate(write):
        @wraps(write)
        def path_of(shape, rows, folder):
            if not (path := shape.path(folder, suffix)).exists():
                write(shape, rows, path)
            return path

        return path_of

    return decorate


def save_csv(frame, path):
    import pyarrow as pa
    import pyarrow.csv  # ten times as fast as pandas

    with path.open("wb") as file:
        file.write(",".join(frame).encode() + b"\n")
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame), file, options)


@once(".csv")
def csv(shape, rows, path):
    save_csv(shape.frame(rows), path)


@once(".csv.gz")
def gzipped_csv(shape, rows, path):
    with csv(shape, rows, path.parent).open("rb") as plain, gzip.open(path, "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)


@once(".semicolons.csv")
def semicolon_csv(shape, rows, path):
    plain = csv(shape, rows, path.parent).read_bytes()
    path.write_bytes(plain.translate(bytes.maketrans(b",.", b";,")))


@once(".parquet")
def parquet(shape, rows, path):
    shape.frame(rows).to_parquet(path)


@once(".jsonl")
def json_lines(shape, rows, path):
    shape.frame(rows).to_json(path, orient="records", lines=True)


def _store(shape, rows, path):
    import banditlab as bl

    bl.write_log(bl.read_log(parquet(shape, rows, path.parent), context="x*"), path)


stored_csv, stored_parquet = once(".stored.csv")(_store), once(".stored.parquet")(_store)


def save_events(texts, rows, path):
    with path.open("w") as file:
        file.writelines(texts[row % len(texts)].replace("@", f"{row:032x}") for row in range(rows))


def words(features):
    return " ".join(f"{name}:{value}" for name, value in features.items())


def item_features(action):
    return {"price": action % 7 + 0.5, "size": action % 3 + 1, f"kind{action % 5}": 1}


@once(".vw")
def vw_cb(shape, rows, path):
    texts = [f"{a + 1}:{-r}:{p} |user {words(x)}\n" for x, a, r, p in shape.events(rows)]
    save_events(texts, rows, path)


@once(".adf.vw")
def vw_adf(shape, rows, path):
    items = [f"'item_{at}|item {words(item_features(at))}\n" for at in range(shape.actions)]
    texts = [
        "".join([f"shared |user {words(x)}\n", *items[:a], f"0:{-r}:{p} ", *items[a:], "\n"])
        for x, a, r, p in shape.events(rows)
    ]
    save_events(texts, rows, path)


def as_line(record):
    return json.dumps(record, separators=(",", ":")) + "\n"


def spread(shape, chance):
    return round((1 - chance) / (shape.actions - 1), 8)


@once(".dsjson")
def dsjson(shape, rows, path):
    places = range(shape.actions)
    offers = [{"_tag": f"item_{at}", "j": item_features(at)} for at in places]
    records = (
        {
            "_label_cost": -r,
            "_label_probability": p,
            "_label_Action": a + 1,
            "_labelIndex": a,
            "Timestamp": f"2024-01-01T00:00:00.{row:06}0Z",
            "Version": "1",
            "EventId": "@",
            "a": [a + 1, *(at + 1 for at in places if at != a)],
            "c": {"user": x, "_multi": offers},
            "p": [p, *[spread(shape, p)] * (shape.actions - 1)],
        }
        for row, (x, a, r, p) in enumerate(shape.events(rows))
    )
    save_events(list(map(as_line, records)), rows, path)


@once(".r6")
def yahoo_r6(shape, rows, path):
    def section(name, values):
        return f"|{name} {words(dict(enumerate(values, 2)))} 1:1.000000"

    articles = np.random.default_rng(0).random((shape.actions, 5)).round(6)
    pool = " ".join(section(109_000 + at, values) for at, values in enumerate(articles))
    texts = [
        f"{1_241_160_900 + row} {109_000 + a} {r} {section('user', x.values())} {pool}\n"
        for row, (x, a, r, _) in enumerate(shape.events(rows))
    ]
    save_events(texts, rows, path)


@once(".recorder.jsonl")
def recorder(shape, rows, path):
    start, texts = {"banditlab_record": 1, "event_id": "@", "time": 1.7e9}, []
    for x, a, r, p in shape.events(rows):
        chances = {f"item_{at}": p if at == a else spread(shape, p) for at in range(shape.actions)}
        decision = {"context": x, "action": f"item_{a}", "probabilities": chances}
        texts.append(
            as_line(start | decision | {"default_reward": 0}) + as_line(start | {"reward": r}) * r
        )
    save_events(texts, rows, path)


def open_bandit(shape, rows, folder):
    import pandas as pd

    if (path := folder / "random" / "all" / "all.csv").exists():
        return path
    path.parent.mkdir(parents=True)
    random, items = np.random.default_rng(0), range(shape.actions)
    hashes = np.array([random.bytes(16).hex() for _ in range(8)], object)
    features = {f"item_feature_{at}": random.choice(hashes, len(items)) for at in (1, 2, 3)}
    table = pd.DataFrame({"item_id": items, "item_feature_0": random.random(len(items))} | features)
    table.to_csv(path.with_name("item_context.csv"))
    times = pd.Series(pd.date_range("2019-11-24 00:00:00.000001", periods=rows, freq="137ms"))
    columns = {
        "": np.arange(rows),
        "timestamp": times.astype(str) + "+00:00",
        "item_id": random.integers(len(items), size=rows),
        "position": random.integers(1, 4, rows),
        "click": (random.random(rows) < 0.01).astype(int),
        "propensity_score": 1 / len(items),
    }
    columns |= {f"user_feature_{at}": random.choice(hashes, rows) for at in range(4)}
    zeros = pd.Categorical.from_codes(np.zeros(rows, np.int8), ["0.0"])
    save_csv(pd.DataFrame(columns | {f"user-item_affinity_{at}": zeros for at in items}), path)
    return path
