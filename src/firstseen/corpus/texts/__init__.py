"""From a record's columns to the one text that is compared.

`Values` hides whether records are JSON or Arrow, so `columnar` states the rules just once.
"""

from firstseen.corpus.texts.form import LIST_END, LIST_START, NEXT_FIELD, NEXT_ITEM

__all__ = ["LIST_END", "LIST_START", "NEXT_FIELD", "NEXT_ITEM"]
