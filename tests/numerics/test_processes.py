import multiprocessing
import os
import threading

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fitline
from fitline.moments import summarise


@pytest.fixture(scope="module")
def tall():
    X = np.random.default_rng(0).random((400_000, 6))
    return X[:, 1:], X[:, 0]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_fits_after_its_parent(tall, monkeypatch):
    monkeypatch.setattr(summarise, "worth_compiling", lambda *_: True)
    expected = fitline.ols(*tall).coef
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fitline.ols, tall).get(60).coef.tolist() == expected.tolist()


def test_joblib_workers(tall):
    for fit in joblib.Parallel(2)(joblib.delayed(fitline.ols)(*tall) for _ in range(2)):
        assert fit.coef == pytest.approx(fitline.ols(*tall).coef, abs=1e-14)


def test_thread_limits_are_respected_and_left_as_found(tall, monkeypatch):
    seen, original = set(), summarise.Summariser.__call__
    monkeypatch.setattr(
        summarise.Summariser, "__call__", lambda *args: (seen.add(threading.get_ident()), original(*args))[1]
    )
    with threadpool_limits(1):
        fitline.ols(*tall)
    assert seen == {threading.get_ident()}
    before = threadpool_info()
    fitline.ols(*tall)
    assert threadpool_info() == before
