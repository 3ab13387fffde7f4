"""A model of natural language inference: how probable it is that a premise entails a claim."""

from typing import Any

import numpy as np

from recoeval.core.arrays import Vectors
from recoeval.providers.local.encoders import Encoder
from recoeval.providers.local.model_files import ModelFiles
from recoeval.providers.local.onnx_network import OnnxNetwork

_ENTAILED = ("entailment", "entailed", "entails", "supported", "supports", "consistent")


class EntailmentModel(Encoder):
    service = "entailment"
    also_known_as = "reranking"

    def __call__(self, texts: tuple[str, str]) -> Vectors:
        return np.array([self._probability(*texts)], np.float32)

    def _probability(self, premise: str, claim: str) -> float:
        """A pair that is too long for the model is read in parts, so that no text is cut off."""
        if len(self._tokenizer.encode(premise, claim).ids) <= self._length:
            logits = self._run(premise, claim).astype(np.float64)
            odds = np.exp(logits - logits.max())
            return float(odds[self._entailed] / odds.sum())
        if len(claim) > len(premise):
            middle = _near_a_space(claim, len(claim) // 2)
            return min(self._probability(premise, c) for c in (claim[:middle], claim[middle:]))
        third = len(premise) // 3
        overlapping = premise[: len(premise) - third], premise[third:]
        return max(self._probability(part, claim) for part in overlapping)

    def _prepare(self, files: ModelFiles) -> list[Any]:
        self._tokenizer.no_truncation()
        if isinstance(self._network, OnnxNetwork):
            self._network.prefer("logits")
        labels = files.json("config.json").get("id2label") or {}
        entailed = [int(at) for at, label in labels.items() if str(label).lower() in _ENTAILED]
        if len(entailed) != 1 or len(labels) < 2 or self._run("a", "a").shape != (len(labels),):
            raise self.name.unusable(
                "it has no class named entailment",
                "name a model of natural language inference, with its classes under id2label in "
                "config.json",
            )
        self._entailed = entailed[0]
        return [self._entailed]


def _near_a_space(text: str, at: int) -> int:
    space = text.rfind(" ", at // 2 + 1, at + 1)
    return at if space < 0 else space
