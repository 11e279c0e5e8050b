"""From a record's columns to the one text that is compared.

`values` states the rules for Python values. `columnar` applies them to whole Arrow arrays, and
hands `values` the chats that are not ordinary. The two must agree.
"""

from firstseen.corpus.texts.form import LIST_END, LIST_START, NEXT_FIELD, NEXT_ITEM

__all__ = ["LIST_END", "LIST_START", "NEXT_FIELD", "NEXT_ITEM"]
