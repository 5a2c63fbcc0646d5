"""The side-by-side benchmark: python benchmarks/run.py [SUITE ...] [--only TEXT | --write]

Each suite is a module in this folder whose `races(folder)` yields `harness.Race` objects, or finished
lines of text. `folder` is a temporary one for its files. The output is Markdown.
"""

import argparse
import os
import re
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from harness import run_process, table_rows

from fitline.atomic import replacing

HERE = Path(__file__).parent
SUITES = sorted({path.stem for path in HERE.glob("*.py")} - {"run", "harness"})
HEADER = "| job | first call | warm | peer | its time | ratio | goal |\n"
HEADER += "| --- | --: | --: | --- | --: | --: | --: |"
PAGE = HERE.parent / "docs" / "performance.md"


def section(suite, only):
    yield f"### {suite.__doc__.splitlines()[0].rstrip('.')}\n"
    yield (header := getattr(suite, "HEADER", HEADER))
    with tempfile.TemporaryDirectory() as folder:
        for race in suite.races(Path(folder)):
            if isinstance(race, str):
                lacks_first_call = header is HEADER and race.partition("\n")[0].count("|") < 8
                yield re.sub(r"(?m)^\|[^|]*\|", r"\g<0> |", race) if lacks_first_call else race
            elif only in race.job:
                yield from table_rows(race, Path(folder))


def write(name, lines):
    """In the place of the suite's last table, or else at the end."""
    mark, page = f"<!-- {name} -->\n", PAGE.read_text("utf-8")
    before, _, rest = page.partition(mark)
    after = rest[rest.index("<!-- ") :] if "<!-- " in rest else ""
    with replacing(PAGE) as scratch:
        scratch.write_text(
            f"{before.rstrip()}\n\n{mark}" + "\n".join([*lines, "", after]).rstrip() + "\n", "utf-8"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", help="run only the jobs whose name holds this text")
    choice.add_argument("--write", action="store_true", help=f"put the tables in {PAGE.name}")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    run_process(sys.executable, "-m", "fitline.rehearsals")
    for name in arguments.suites or SUITES:
        suite, lines = import_module(name), []
        with patch.dict(os.environ):  # No suite's variables may reach the next.
            for line in section(suite, arguments.only):
                print(line, flush=True)
                lines.append(line)
        if arguments.write and name != "nist":  # It needs files that are not in the repository.
            write(name, lines)


if __name__ == "__main__":
    main()
