"""Everything that is written outside the index, behind one guard."""
