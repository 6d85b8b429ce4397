from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data and reference values, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("needs the outside data in ../shared")
    return SHARED
