"""Writes 250,002 real vectors of 768 dimensions: the token embeddings of XLM-RoBERTa.

usage: make_vectors.py OUT.parquet
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download
from safetensors import safe_open

weights = hf_hub_download("FacebookAI/xlm-roberta-base", "model.safetensors")
with safe_open(weights, "numpy") as model:
    matrix = model.get_tensor("roberta.embeddings.word_embeddings.weight")
vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
table = pa.table({"id": np.arange(len(matrix)), "embedding": vectors})
pq.write_table(table, sys.argv[1], row_group_size=10_000)
