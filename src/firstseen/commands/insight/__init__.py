"""Explain, clusters, report and tune: what an index did, and why. Nothing here changes one."""
