import pytest

from tests import support


@pytest.fixture(scope="session")
def plmarker_settings():
    """They memorize `support.CORPUS`. Tests that train on it with them share compiled programs."""
    return support.get_tiny_settings("plmarker", {"epochs": 80, "evaluate_every": 80})
