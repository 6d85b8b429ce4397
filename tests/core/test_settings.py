import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from banditlab.core import arrays
from banditlab.core.features import MOST_LEVELS, Encoder


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.policies.LinUCB(alpha=-1), "alpha must be a number of at least 0, not -1"),
        (lambda: bl.policies.LinUCB(alpha=float("nan")), "alpha must be"),
        (lambda: bl.policies.EpsilonGreedy(epsilon="high"), "epsilon must be a number"),
        (lambda: bl.policies.Thompson(intercept="no"), "intercept must be true or false"),
        (lambda: bl.environments.Linear(actions=2.5), "actions must be a whole number"),
        (lambda: bl.environments.Linear(features=True), "features must be a whole number"),
        (lambda: bl.environments.Classification(order="any"), "shuffled or independent"),
    ],
)
def test_a_bad_setting_is_refused_at_once_by_name(make, message):
    with pytest.raises(bl.InputError, match=message):
        make()


def test_a_whole_float_serves_as_a_count():
    assert repr(bl.environments.Linear(actions=1e2).actions) == "100"


def test_a_file_backed_array_keeps_its_contents_when_released():
    array = arrays.allocate(arrays.LARGEST_IN_MEMORY // 8 + 1)
    for rows in arrays.chunks(len(array)):
        array[rows] = np.arange(rows.start, rows.stop)
    arrays.release()
    assert np.array_equal(array, np.arange(len(array)))


def test_encoder_standardises_numbers_and_marks_text_and_blanks():
    table = pd.DataFrame(
        {
            "age": [1.0, 3.0, np.nan, np.nan],
            "same": [0.1] * 4,
            "city": pd.Categorical(["a", "a", None, None]),
            "id": pd.Categorical(list("wxyz")),
        }
    )
    encoder = Encoder.fit(table)
    assert encoder.names == ["age", "same", "age is blank", "city=a", "city="]
    expected = [[-1, 0, 0, 1, 0], [1, 0, 0, 1, 0], [0, 0, 1, 0, 1], [0, 0, 1, 0, 1]]
    assert encoder.transform(table) == pytest.approx(np.array(expected))


def test_encoder_keeps_the_commonest_texts_of_a_column_with_many():
    texts = np.repeat(np.arange(300), np.arange(300) + 2).astype(str)
    encoder = Encoder.fit(pd.DataFrame({"page": pd.Categorical(texts)}))
    assert set(encoder.names) == {f"page={text}" for text in range(300 - MOST_LEVELS, 300)}
