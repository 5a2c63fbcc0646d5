"""Fails if files import each other in a circle, counting imports inside functions and for type checking."""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp

graph = grimp.build_graph("fitline", cache_dir=None)
try:
    TopologicalSorter(
        {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    ).prepare()
except CycleError as error:
    sys.exit(f"These files import each other: {' <- '.join(error.args[1])}")
