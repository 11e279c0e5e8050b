"""The steps that operations are made of. Each runs a list of tasks on an engine."""
