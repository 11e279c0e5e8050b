"""The operations on an index: the only place that joins sketch, store, corpus and engine."""
