import gzip

import numpy as np
import pytest

from banditlab.core.errors import InputError


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, gzipped if its name says so."""

    def save(content, name="log.csv"):
        data = content.encode() if isinstance(content, str) else content
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return save


@pytest.fixture
def refused():
    """Check that a call fails with a short message that holds every fact."""

    def refused(call, *facts):
        with pytest.raises(InputError) as caught:
            call()
        message = str(caught.value)
        assert message.count("\n") <= 1
        assert [fact for fact in facts if fact not in message] == [], message

    return refused


@pytest.fixture
def uniform_estimates():
    """The mean reward, IPS and SNIPS of a target that is uniform over each row's own actions."""

    def estimate(log):
        choices = len(log.actions) if log.eligible is None else log.eligible.sum(axis=1)
        weight = 1 / choices / log.propensity
        size = np.ones(len(log)) if log.row_weight is None else log.row_weight
        total = np.sum(size * weight * log.reward)
        return np.average(log.reward, weights=size), total / size.sum(), total / (size @ weight)

    return estimate
