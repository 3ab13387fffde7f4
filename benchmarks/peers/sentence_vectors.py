"""sentence-transformers with its defaults, on the CPU.

Its arguments are a model and JSON files of texts; without any, each line of input names one. It
saves their vectors beside each file, and prints the seconds that encoding took.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import numpy as np
from sentence_transformers import SentenceTransformer

model = SentenceTransformer(sys.argv[1], device="cpu")
for line in sys.argv[2:] or sys.stdin:
    path = Path(line.rstrip("\n"))
    texts = json.loads(path.read_bytes())
    started = time.perf_counter()
    vectors = model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
    seconds = time.perf_counter() - started
    np.save(path.with_suffix(".npy"), vectors)
    print(seconds, flush=True)
