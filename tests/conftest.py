from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, settings

from fitline.numerics import compiled

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# Jobs then turn to their kernels whatever is in the cache, and repeated ones only between tests.
compiled._COMPILING_SECONDS = 0
PATIENCE_SECONDS, compiled._PATIENCE_SECONDS = compiled._PATIENCE_SECONDS, np.inf

ROOT = Path(__file__).parent.parent
NO_REFERENCE_DATA = "the reference data sets are not in ../shared/data"
SOURCES = """\
They are other people's files, so the repository does not hold them:
  nist/      NIST's Statistical Reference Datasets for linear least squares, with their certified values
  textbook/  James, Witten, Hastie and Tibshirani (2013); Efron, Hastie, Johnstone and Tibshirani (2004)
  untidy/    real files from public repositories, each named in its cases.json
See "Reference data" in CONTRIBUTING.md."""


def pytest_terminal_summary(terminalreporter):
    """From the reports, since under xdist the fixture runs in other processes."""
    skipped = Counter(
        report.nodeid.partition("[")[0]
        for report in terminalreporter.stats.get("skipped", [])
        if NO_REFERENCE_DATA in str(report.longrepr)
    )
    if skipped:
        terminalreporter.section("reference data", yellow=True)
        terminalreporter.line(f"Skipped {skipped.total()} of the tests, because {NO_REFERENCE_DATA}:")
        for test, count in sorted(skipped.items()):
            terminalreporter.line(f"{count:5}  {test}")
        terminalreporter.line(SOURCES)


@pytest.fixture(autouse=True)
def one_route_a_test():
    """Kernels and NumPy differ in their last bits, which would tell where a test makes one fit twice."""
    compiled.in_use.update(job for job, lost in compiled._seconds_lost.items() if lost >= PATIENCE_SECONDS)


@pytest.fixture(scope="session")
def shared_data():
    """Other people's files, which are kept beside the checkout and not in it."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(NO_REFERENCE_DATA)
    return folder


@pytest.fixture
def twelve():
    return pl.read_csv(ROOT / "tests" / "data" / "twelve.csv")


@pytest.fixture(scope="session")
def sales():
    """The first level of g, and so its baseline, appears only in the last rows."""
    random, n = np.random.default_rng(0), 4000
    x, z = np.sort(random.uniform(1, 9, n)), random.normal(size=n)
    g = np.where(np.arange(n) < n - 30, random.choice(list("mno"), n), "a")
    y = 3 + x - 0.1 * x**2 + z + (g == "n") + random.normal(size=n) * np.sqrt(x)
    z[::97] = np.nan
    others = {"w": random.uniform(0.5, 2, n), "firm": random.integers(0, 40, n)}
    return pd.DataFrame({"x": x, "z": z, "g": g, **others, "y": y})


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with cluster.get_client() as connected:
        yield connected
