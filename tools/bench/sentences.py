# SPDX-License-Identifier: MIT
"""A pretrained sentence encoder, and English for it: the sentences of Python's own help."""

import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from tasks import Array

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LENGTH = 32


def encoder() -> Path:
    return Path(hf_hub_download(REPOSITORY, "onnx/model.onnx"))


def word_pieces(word: str, vocabulary: dict[str, int], mark: str = "") -> list[int]:
    for end in range(len(word), 0, -1):
        if (piece := mark + word[:end]) in vocabulary:
            return [vocabulary[piece], *word_pieces(word[end:], vocabulary, "##")]
    return []


def inputs(count: int) -> dict[str, Array]:
    """So many different sentences, each cut or padded to LENGTH tokens."""
    lines = Path(hf_hub_download(REPOSITORY, "vocab.txt")).read_text().splitlines()
    vocabulary = {piece: index for index, piece in enumerate(lines)}
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{30,150}\.", text)))
    ids = np.zeros((count, LENGTH), np.int64)
    for row, index in zip(ids, np.random.default_rng(0).permutation(len(found)), strict=False):
        words = re.findall(r"\w+|\S", found[index].lower())
        pieces = [piece for word in words for piece in word_pieces(word, vocabulary)]
        tokens = [vocabulary["[CLS]"], *pieces[: LENGTH - 2], vocabulary["[SEP]"]]
        row[: len(tokens)] = tokens
    mask = (ids > 0).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def mean_cosine(ours: Array, source: Array, mask: Array) -> float:
    """Between the sentences' embeddings, which are the means over their tokens."""
    a, b = ((states * mask[..., None]).sum(axis=1) for states in (ours, source))
    cosines = (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    return float(cosines.mean())
