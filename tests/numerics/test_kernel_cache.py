"""Compiled kernels follow their source, no state of their cache fails a job, and nobody waits for them."""

import errno
import os
import subprocess
import sys
import time
from importlib import import_module, invalidate_caches
from pathlib import Path

import pytest

from fitline.numerics import kernel_cache, kernels

pytestmark = pytest.mark.skipif(not kernels.numba_is_on(), reason="Numba is turned off")

LOOP = """
from fitline.numerics.compiled import kernel
from toy.near import STEP

@kernel
def step(x):
    return x + STEP

@kernel
def doubled(pair):
    if len(pair[0]) > 3:
        raise ValueError("too long")
    return pair[0] * 2, pair[1]
"""


def forget():
    for remembered in (kernel_cache.fingerprint, kernel_cache._source, kernel_cache.folder):
        remembered.cache_clear()
    for name in ("toy", "toy.far", "toy.near", "toy.loop"):
        sys.modules.pop(name, None)
    invalidate_caches()


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A kernel that takes a constant from two imports away."""
    (folder := tmp_path / "toy").mkdir()
    (folder / "__init__.py").touch()
    (folder / "far.py").write_text("STEP = 1\n")
    (folder / "near.py").write_text("from toy import (\n    far,\n)\nSTEP = far.STEP\n")
    (folder / "loop.py").write_text(LOOP)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    yield folder
    forget()


def started_anew():
    """What the kernel gives for 0, and whether it came from the cache."""
    forget()
    step = import_module("toy.loop").step
    return step(0), "target" not in vars(step)


def run(program, folder, **variables):
    own = {"NUMBA_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | own | variables, check=True, stdout=-1, text=True).stdout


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
        patch.setattr(Path, "write_bytes", full)
        assert started_anew() == (2, False)
    assert started_anew() == (2, False)


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-300] + bytes(200) + old[-100:]])
def test_a_damaged_cache_is_replaced(package, damage):
    started_anew()
    [path] = package.parent.rglob("step-*")
    path.write_bytes(damage(path.read_bytes()))
    assert [started_anew(), started_anew()] == [(1, False), (1, True)]


def test_a_cache_that_can_be_neither_read_nor_written(package):
    started_anew()
    [path] = package.parent.rglob("step-*")
    path.unlink()
    path.mkdir()
    assert started_anew() == (1, False)


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_a_cache_that_others_can_write_is_not_used(package):
    started_anew()
    kernel_cache.folder().chmod(0o777)
    assert started_anew() == (1, False)


def test_cached_code_runs_without_numba_and_beside_it(package):
    program = """
import sys, numpy as np
from toy.loop import doubled
values, other = doubled((np.arange(3.0), 7))
try:
    doubled((np.arange(4.0), 7))
except ValueError as error:
    print(values, other, error, doubled((np.arange(4)[::2], 0.5)), "numba" in sys.modules)
import numba
assert numba._helperlib and numba.njit(lambda: np.ones(2))().sum() == 2
del values
"""
    said = "[0. 2. 4.] 7 too long (array([0, 4]), 0.5)"
    assert [run(program, package.parent).strip() for _ in range(2)] == [f"{said} True", f"{said} False"]


FITS = """
import sys, numpy as np, fitline
from fitline.numerics import compiled, preparing
X = np.random.default_rng(0).random((1_200_000, 8))
y = 1 + X[:, 0] + X[::-1, 1]
first = [fitline.ols(X, y).coef for _ in range(3)][0]
[process] = preparing._started.values()
"""


def test_kernels_are_prepared_elsewhere_while_fits_go_on(tmp_path):
    waiting = """
assert not compiled.in_use and process.wait() == 0
np.testing.assert_allclose(fitline.ols(X, y).coef, first, atol=1e-13)
assert compiled.in_use == {"sums"} and "numba" not in sys.modules
"""
    run(FITS + waiting, tmp_path)


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="it looks in /proc")
@pytest.mark.parametrize("ending", ["", "import os; os._exit(0)"])
def test_no_process_is_left_behind(tmp_path, ending):
    process = Path("/proc", run(f"{FITS}print(process.pid, flush=True)\n{ending}", tmp_path).strip())
    for _ in range(200):
        try:
            if (process / "stat").read_text().split()[2] == "Z":
                break
        except OSError:
            break
        time.sleep(0.1)
    else:
        pytest.fail("It is still running.")
    assert not list(tmp_path.rglob("sums-*[0-9]*"))


def test_large_fits_take_the_numpy_path_when_numba_is_off(tmp_path):
    program = """
import numpy as np, fitline
from fitline.numerics import compiled
compiled._LOADING_SECONDS = compiled._COMPILING_SECONDS = 0
X = np.random.default_rng(0).random((200_000, 4))
y = 1 + X @ [2, 3, 4, 5]
assert np.allclose(fitline.ols(X, y).coef, [1, 2, 3, 4, 5])
assert np.allclose(fitline.lasso(X, y).coef, [1, 2, 3, 4, 5], atol=0.1)
"""
    run(program, tmp_path, NUMBA_DISABLE_JIT="1")
