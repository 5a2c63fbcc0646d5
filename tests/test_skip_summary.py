import shutil
import subprocess
import sys
from pathlib import Path


def test_the_summary_says_what_missing_reference_data_skipped(tmp_path):
    (tests := tmp_path / "checkout" / "tests").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("conftest.py"), tests)
    (tests / "test_some.py").write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('case', range(3))\n"
        "def test_needs_data(case, shared_data): pass\n"
        "def test_other(): pytest.skip('another reason')\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-n", "2"]
    summary = subprocess.run(command, cwd=tests.parent, capture_output=True, text=True, check=True).stdout
    assert "3  tests/test_some.py::test_needs_data\n" in summary
    assert "test_other" not in summary
    assert "NIST" in summary
