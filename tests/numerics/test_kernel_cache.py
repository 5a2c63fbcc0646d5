"""Compiled kernels follow their source, and no state of their cache fails a job."""

import errno
import os
import subprocess
import sys
from importlib import import_module, invalidate_caches

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from fitline.numerics import kernel_cache

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="Numba is turned off")


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A kernel that takes a constant from two imports away."""
    (folder := tmp_path / "toy").mkdir()
    (folder / "__init__.py").touch()
    (folder / "far.py").write_text("STEP = 1\n")
    (folder / "near.py").write_text("from toy import (\n    far,\n)\nSTEP = far.STEP\n")
    (folder / "loop.py").write_text(
        "from fitline.numerics.compiled import kernel\nfrom toy.near import STEP\n"
        "@kernel\ndef step(x):\n    return x + STEP\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return folder


def started_anew():
    """What the kernel gives for 0, and whether it came from the cache."""
    invalidate_caches()
    kernel_cache._fingerprint.cache_clear()
    step = import_module("toy.loop").step
    result = step(0)
    for name in ("toy", "toy.far", "toy.near", "toy.loop"):
        del sys.modules[name]
    return result, bool(step.stats.cache_hits)


def test_a_change_to_an_imported_file_compiles_again(package):
    assert [started_anew(), started_anew()] == [(1, False), (1, True)]
    (package / "far.py").write_text("STEP = 2\n")
    assert [started_anew(), started_anew()] == [(2, False), (2, True)]


def test_a_disk_that_fills_neither_fails_nor_revives_old_code(package, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    started_anew()
    (package / "far.py").write_text("STEP = 2\n")
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", full)
        assert started_anew() == (2, False)
    assert started_anew() == (2, False)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-300] + bytes(200) + old[-100:]])
def test_a_damaged_cache_is_replaced(package, suffix, damage):
    started_anew()
    [path] = package.parent.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [started_anew(), started_anew()] == [(1, False), (1, True)]


def test_a_cache_that_can_be_neither_read_nor_written(package):
    started_anew()
    [path] = package.parent.rglob("*.nbi")
    path.unlink()
    path.mkdir()
    assert started_anew() == (1, False)


def test_large_fits_take_the_numpy_path_when_numba_is_off():
    program = """
import numpy as np, fitline
from fitline.numerics import compiled
compiled._LOADING_SECONDS = 0
X = np.random.default_rng(0).random((200_000, 4))
y = 1 + X @ [2, 3, 4, 5]
assert np.allclose(fitline.ols(X, y).coef, [1, 2, 3, 4, 5])
assert np.allclose(fitline.lasso(X, y).coef, [1, 2, 3, 4, 5], atol=0.1)
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
