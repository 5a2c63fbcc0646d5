"""The side-by-side benchmark: python benchmarks/run.py [SUITE ...] [--only TEXT]

Each suite is a module in this folder whose `races(folder)` yields `harness.Race` objects, or finished
lines of text. `folder` is a temporary one for its files. The output is Markdown.
"""

import argparse
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

from harness import table_rows

SUITES = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - {"run", "harness"})
HEADER = "| job | fitline | peer | its time | ratio | goal |\n| --- | --: | --- | --: | --: | --: |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--only", default="", help="run only the jobs whose name holds this text")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.suites or SUITES:
        suite = import_module(name)
        print(f"\n### {suite.__doc__.splitlines()[0].rstrip('.')}\n")
        print(getattr(suite, "HEADER", HEADER))
        with tempfile.TemporaryDirectory() as folder:
            for race in suite.races(Path(folder)):
                if isinstance(race, str):
                    print(race, flush=True)
                elif arguments.only in race.job:
                    print(*table_rows(race), sep="\n", flush=True)


if __name__ == "__main__":
    main()
