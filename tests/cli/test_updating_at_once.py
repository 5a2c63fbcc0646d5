"""Several `fitline update` commands on one model."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

import fitline
from fitline.atomic import locked
from fitline.cli import main

UPDATE = [sys.executable, "-m", "fitline", "update"]


@pytest.fixture
def model(tmp_path):
    fitline.ols("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}).save(path := tmp_path / "model.json")
    return path


def reading_rows(model):
    """An update that has loaded the model, since it has taken more rows than a pipe holds."""
    process = subprocess.Popen([*UPDATE, model, "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    process.stdin.write(b"x,y\n" + b"1,2\n3,5\n" * 20_000)
    process.stdin.flush()
    return process


def test_the_second_update_waits_and_no_rows_are_lost(model):
    first = reading_rows(model)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with first, subprocess.Popen([*UPDATE, model, "-"], **pipes) as second:
        second.stdin.write(b"x,y\n7,8\n9,9\n")
        second.stdin.close()
        said = second.stderr.readline()
        first.communicate()
        second.wait()
    assert (first.returncode, second.returncode) == (0, 0)
    assert fitline.load(model).n == 4 + 40_000 + 2
    assert b"Waiting" in said
    assert list(model.parent.iterdir()) == [model]


def test_a_crashed_update_does_not_block_the_next(model):
    with reading_rows(model) as crashed:
        crashed.kill()
    assert CliRunner().invoke(main, ["update", str(model), "-"], input="x,y\n7,8\n9,9\n").exit_code == 0
    assert fitline.load(model).n == 6
    assert list(model.parent.iterdir()) == [model]


def test_the_lock_holds_though_its_file_comes_and_goes(tmp_path):
    (counter := tmp_path / "count").write_text("0")

    def add(_):
        with locked(counter, lambda: None):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(200)))
    assert counter.read_text() == "200"
    assert list(tmp_path.iterdir()) == [counter]


def test_a_mistyped_folder_is_not_created(tmp_path):
    result = CliRunner().invoke(main, ["update", str(tmp_path / "no" / "model.json"), "-"])
    assert "No such file" in result.output
    assert list(tmp_path.iterdir()) == []
