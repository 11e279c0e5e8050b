"""Steps for other tools' pipelines, each of which drops what an index has seen.

`firstseen.integrations.datatrove` needs datatrove. `firstseen.integrations.ray` does not need Ray.
"""
