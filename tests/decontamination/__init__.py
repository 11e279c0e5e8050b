"""Decontamination, held to `plain_rule`."""
