"""Times faiss on one thread, a query at a time, and prints the queries and its figures as JSON.

usage: faiss_peer.py VECTORS.parquet QUERIES RECALL
"""

import json
import sys
import time
from typing import Any

import faiss
import numpy as np
import pyarrow.parquet as pq

CELL_COUNTS = (512, 2048)

column = pq.read_table(sys.argv[1])["embedding"].combine_chunks()
vectors = np.array(column.flatten(), dtype=np.float32).reshape(len(column), -1)
faiss.normalize_L2(vectors)
picks = np.random.default_rng(1).choice(len(vectors), int(sys.argv[2]), replace=False)
queries = vectors[picks]


def timed(index: Any) -> float:
    """The mean milliseconds of a top-10, in the better of two passes."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    passes = []
    for _ in range(2):
        began = time.perf_counter()
        for query in queries:
            index.search(query[None], 10)
        passes.append(time.perf_counter() - began)
    faiss.omp_set_num_threads(threads)
    return min(passes) * 1e3 / len(queries)


flat = faiss.IndexFlatIP(vectors.shape[1])
flat.add(vectors)
scores, truth = flat.search(queries, 10)


def inverted(cells: int) -> dict[str, float]:
    """With the fewest probes that reach the recall."""
    began = time.process_time()
    quantizer = faiss.IndexFlatIP(flat.d)
    index = faiss.IndexIVFFlat(quantizer, flat.d, cells, faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid = 64
    index.train(vectors)
    index.add(vectors)
    build = time.process_time() - began
    too_few, enough = 0, cells
    while enough - too_few > 1:
        index.nprobe = min((too_few + enough) // 2, 2 * too_few + 1)
        found = index.search(queries, 10)[1]
        recall = np.mean([np.isin(*pair).mean() for pair in zip(found, truth)])
        if recall >= float(sys.argv[3]):
            enough = index.nprobe
        else:
            too_few = index.nprobe
    index.nprobe = enough
    return {"cells": cells, "probes": enough, "ms": timed(index), "build_s": build}


report = {
    "queries": queries.tolist(),
    "truth": truth.tolist(),
    "scores": scores.tolist(),
    "flat_ms": timed(flat),
    "inverted": min(map(inverted, CELL_COUNTS), key=lambda run: run["ms"]),
}
json.dump(report, sys.stdout)
