"""The stages that take a release from text to decisions. Each runs a list of tasks."""
