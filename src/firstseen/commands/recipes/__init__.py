"""Recipes: a file of datasets and steps, and the run that brings an output in line with it.

A run takes each dataset through its steps (`running`). A step only decides (`screening`,
`indexing`), and the run writes the files that follow from that (`outputs`). Then it traces each raw
row's way (`accounts`), from which come the card (`card`, `tokens`) and the log (`tracing`).
"""
