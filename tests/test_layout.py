"""The shape of the source, beyond the contracts that `lint-imports` checks."""

from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import firstseen


def test_no_folder_has_more_than_15_modules():
    counts = Counter(path.parent for path in Path(firstseen.__file__).parent.rglob("*.py"))
    assert {folder: count for folder, count in counts.items() if count > 15} == {}


def test_no_circle_of_imports_goes_through_a_package():
    """`lint-imports` compares siblings, so it misses a module that imports its own `__init__`."""
    graph = grimp.build_graph("firstseen", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()  # Raises CycleError, which names the circle.
