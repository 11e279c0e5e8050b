"""Recipes: a file of datasets and steps, carried out as a plan over the other operations."""
