"""Copies JSON Lines, adding to each an `embedding` of one field by all-MiniLM-L6-v2.

usage: embed.py FIELD < IN.jsonl > OUT.jsonl
"""

import json
import sys

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"

tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(256)
session = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
for line in sys.stdin:
    document = json.loads(line)
    ids = np.array([tokenizer.encode(document[sys.argv[1]]).ids])
    inputs = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    embedding = session.run(None, inputs)[0][0].mean(axis=0)
    print(json.dumps({**document, "embedding": embedding.tolist()}))
