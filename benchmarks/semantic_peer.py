"""`find_duplicates` by meaning beside SemHash, on the same vectors and on all cores.

SemHash needs an older release of tokenizers than the extra `semantic`, so it runs in the Python
that SEMHASH_PYTHON names. Each side times its own call, from vectors in memory to kept rows.
The vectors are made up, unless SEMANTIC_VECTORS names a .npy file of real ones.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa

from benchmarks.harness import Bench, require, timed
from benchmarks.semantic import along_arcs, plain_loop
from firstseen import find_duplicates

THRESHOLD = 0.95
_PEER = """
import json, sys, time, numpy, semhash
vectors = numpy.load(sys.argv[1])
texts = [str(row) for row in range(len(vectors))]
started = time.perf_counter()
index = semhash.SemHash.from_embeddings(vectors, texts, model=None)
kept = index.self_deduplicate(float(sys.argv[2])).selected
print(json.dumps([time.perf_counter() - started, [int(text) for text in kept]]))
"""


def run(bench: Bench) -> None:
    """Time each once, and hold both to a plain loop."""
    count, real = bench.size(20_000, 1_000), os.environ.get("SEMANTIC_VECTORS")
    vectors = np.load(real)[:count] if real else along_arcs(count, count // 2, 384)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    table = pa.table({"text": list(map(str, range(len(vectors)))), "vector": column})
    options = {"method": "semantic", "threshold": THRESHOLD, "embedding_column": "vector"}
    find_duplicates(table[:10], **options)  # Imports are left out on both sides.
    seconds, found = timed(find_duplicates, table, **options)
    results = {"firstseen": (seconds, np.flatnonzero(found.keep).tolist())}
    with bench.scratch() as folder:
        np.save(folder / "vectors.npy", vectors)
        python = os.environ.get("SEMHASH_PYTHON", sys.executable)
        command = [python, "-c", _PEER, folder / "vectors.npy", str(THRESHOLD)]
        peer = subprocess.run(command, stdout=subprocess.PIPE)
        require(peer.returncode == 0, "SEMHASH_PYTHON names a Python that has semhash")
        results["SemHash"] = json.loads(peer.stdout)
    exact = set(plain_loop(vectors, THRESHOLD))
    rows = [
        {
            "Tool": name,
            "Seconds": seconds,
            "Removed": len(vectors) - len(kept),
            "Rows decided otherwise than by a plain loop": len(exact ^ set(kept)),
        }
        for name, (seconds, kept) in results.items()
    ]
    bench.report("semhash", f"{len(vectors):,} vectors of {vectors.shape[1]}, at {THRESHOLD}", rows)
