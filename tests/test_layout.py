"""The shape of the source, beyond the contracts that `lint-imports` checks."""

from graphlib import TopologicalSorter

import grimp


def test_no_circle_of_imports_goes_through_a_package():
    """`lint-imports` compares siblings, so it misses a module that imports its own `__init__`."""
    graph = grimp.build_graph("firstseen", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()  # Raises CycleError, which names the circle.
