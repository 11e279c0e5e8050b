"""CSV and TSV files, plain or compressed.

PyArrow's reader does not tell where a row lies in the file. Kept rows could then only be written
anew, with other quoting and line ends, and a file could not be cut into pieces. The `csv` module
takes a Python call for each row. So a kernel finds the rows, and the tests hold it to that module.
"""

from firstseen.corpus.csv.reading import pieces_at, plan, read
from firstseen.corpus.csv.writing import rewrite

__all__ = ["pieces_at", "plan", "read", "rewrite"]
