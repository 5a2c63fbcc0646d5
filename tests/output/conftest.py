import shutil

import numpy as np
import polars as pl
import pytest

from fitline.document.model import Illustration, Omitted


@pytest.fixture
def undrawn(monkeypatch):
    """Plots take most of a report's time, so the tests that do not look at them skip them."""
    monkeypatch.setattr(Illustration, "rendered", lambda *_: Omitted("Not drawn."))


@pytest.fixture
def program():
    def find(*names):
        return next(filter(None, map(shutil.which, names)), None) or pytest.skip(
            f"{names[0]} is not installed"
        )

    return find


@pytest.fixture(scope="session")
def houses():
    random, n = np.random.default_rng(1), 300
    area, age, days = (
        np.exp(random.normal(4.4, 0.4, n)).round(),
        random.integers(0, 90, n),
        random.integers(0, 2000, n),
    )
    city, garden = random.choice(["Bergen", "Oslo", "Tromsø"], n), random.random(n) < 0.5
    level = (
        9
        + (0.8 + 0.1 * (city == "Oslo")) * np.log(area)
        + 1e-4 * (age - 50) ** 2
        + 1e-4 * days
        + 0.1 * garden
    )
    return pl.DataFrame(
        {
            "price": np.exp(level + random.normal(0, 0.1, n)).round(),
            "area": area,
            "age": age,
            "city": city,
            "garden": garden,
            "sold": np.datetime64("2019-01-01") + days,
            "rooms": random.integers(1, 5, n),
            "street": [f"s{code}" for code in np.arange(n) % 100],
            "w": random.uniform(0.5, 3, n),
            "stamp": 1.8e12 + 1000.0 * days,
            "year": 2000 + days / 100,
            "owner": [f"PRIVATE{row}" for row in range(n)],
        }
    )
