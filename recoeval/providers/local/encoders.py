"""Text encoders: a sentence embedder, a cross-encoder and an entailment model.

No input is padded or split between threads, so its result does not depend on the other inputs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from recoeval.model.arrays import Vectors
from recoeval.model.errors import RecoevalError, missing_extra
from recoeval.model.hashing import Digest, hash_path
from recoeval.model.provider import Role
from recoeval.providers.local.conventions import (
    POOLINGS,
    network_settings,
    read_conventions,
    unit_rows,
)
from recoeval.providers.local.model_files import MINILM, ModelFiles, ModelName, read_weights
from recoeval.providers.local.networks import (
    REVISION,
    SENTENCE_OUTPUT,
    TOKEN_OUTPUTS,
    Bert,
    Network,
    OnnxNetwork,
    external_files,
    first_position,
    is_plain_bert,
)

T = TypeVar("T")

Inputs = Mapping[bytes, tuple[str, str]]
Task = Callable[[], dict[bytes, Vectors]]
_WEIGHTS = ("onnx/model.onnx", "model.onnx", "model.safetensors")
_USUAL_LENGTH = 512
# A tokenizer without a limit states a huge one.
_NO_LIMIT = 10**9

_ENTAILED = ("entailment", "entailed", "entails", "supported", "supports", "consistent")
# Enough to repay fetching the weights from memory. A longer text runs alone.
BATCH_TOKENS = 256
_TRIED_SHAPES = ((3, 3), (2, 9))


class _Tokenized(NamedTuple):
    key: bytes
    prefix: str
    ids: list[int]
    segments: list[int]


class Encoder:
    """A tokenizer with its network. `key` is a hash of everything that decides its outputs."""

    service: str
    # What `ModelName.service` may call a model of this kind, where that is not `service`.
    also_known_as = ""

    def __init__(self, name: ModelName) -> None:
        try:
            from tokenizers import Tokenizer
        except ImportError:
            raise missing_extra("provider=local", "local") from None
        self.name, files = name, ModelFiles(name)
        files.need("config.json")
        if (kind := name.service()) not in (self.service, self.also_known_as, "embeddings"):
            cause = f"it serves {kind}, not {self.service}"
            raise name.unusable(cause, "name a model of that kind")
        weights, vocabulary = files.need(*_WEIGHTS), files.need("tokenizer.json")
        try:
            config, used = files.json("config.json"), [weights, vocabulary]
            self._network: Network
            if weights.suffix == ".onnx":
                folder = PurePosixPath("onnx" if weights == files.find(_WEIGHTS[0]) else "")
                used += [files.need(str(folder / file)) for file in external_files(weights)]
                self._network = OnnxNetwork(weights)
            else:
                self._network = _bert(files, weights)
            self._length = length = _length(files, config)
            self._tokenizer = Tokenizer.from_file(str(vocabulary))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(length)
            choices = self._prepare(files)
        except RecoevalError:
            raise
        except Exception as error:  # Both libraries raise plain exceptions for a damaged file.
            raise name.unusable(f"cannot load it: {error}", "fetch the model again") from None
        parts = [[hash_path(path) for path in used], config, length, self.service, choices]
        if isinstance(self._network, Bert):
            parts.append(REVISION)
        self.stopping = self._network.stopping
        self.key = Digest("encoder").data(parts).hex()

    def tasks(self, inputs: Inputs) -> Iterator[Task]:
        """Yield tasks, each of which returns the results of some inputs by their keys."""
        for key, texts in inputs.items():
            yield partial(self._alone, key, texts)

    def __call__(self, texts: tuple[str, str]) -> Vectors:
        raise NotImplementedError

    def _alone(self, key: bytes, texts: tuple[str, str]) -> dict[bytes, Vectors]:
        return {key: self(texts)}

    def _prepare(self, files: ModelFiles) -> list[Any]:
        """Choose how the network's output is read, and return those choices for the key."""
        raise NotImplementedError

    def _run(self, first: str, second: str | None = None) -> Vectors:
        encoded = self._tokenizer.encode(first, second)
        return self._outputs([encoded.ids], [encoded.type_ids])[0]

    def _outputs(self, ids: list[list[int]], segments: list[list[int]]) -> Sequence[Vectors]:
        return self._network(np.array(ids, np.int64), np.array(segments, np.int64))


class Embedder(Encoder):
    service = "embeddings"

    def tasks(self, inputs: Inputs) -> Iterator[Task]:
        """Yield tasks that embed each text after its prefix, without normalising the vector."""
        members = (self._tokenized(key, texts) for key, texts in inputs.items())
        for batch in _of_equal_length(members, lambda member: len(member.ids)):
            if len(batch) > 1 and self._takes_batches:
                yield partial(self._vectors, batch)
            else:
                yield from (partial(self._vectors, [member]) for member in batch)

    def for_role(self, role: Role) -> Self:
        """The same model, with the length that it states for queries or for passages."""
        if (length := self.conventions.lengths.get(role)) is None:
            return self
        own = copy(self)
        own._tokenizer = deepcopy(self._tokenizer)
        own._tokenizer.enable_truncation(length)
        own.key = Digest("encoder").data([self.key, length]).hex()
        return own

    def window_share(self, prefix: str, text: str) -> float:
        """A passage's tokens over those that the model reads."""
        whole = (prefix + text).lower() if self._lowers else prefix + text
        return len(self._counter.encode(whole)) / self.conventions.lengths.get(
            "passage", self._length
        )

    @cached_property
    def _counter(self) -> Any:
        tokenizer = deepcopy(self._tokenizer)
        tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def _takes_batches(self) -> bool:
        return _keeps_rows_apart(self._network, self._tokenizer.get_vocab_size(False))

    def _tokenized(self, key: bytes, texts: tuple[str, str]) -> _Tokenized:
        prefix, text = (part.lower() if self._lowers else part for part in texts)
        encoded = self._tokenizer.encode(prefix + text)
        return _Tokenized(key, prefix, encoded.ids, encoded.type_ids)

    def _vectors(self, batch: list[_Tokenized]) -> dict[bytes, Vectors]:
        outputs = self._outputs([one.ids for one in batch], [one.segments for one in batch])
        # A copy, because a view would keep every token's state alive.
        return {
            one.key: self._shortened(self._pooled(output, one.prefix)).copy()
            for one, output in zip(batch, outputs, strict=True)
        }

    def _shortened(self, vector: Vectors) -> Vectors:
        stated = self.conventions
        if stated.dimensions and stated.normalizes:
            vector = unit_rows(vector[None])[0]
        return vector[: stated.dimensions]

    def _pooled(self, output: Vectors, prefix: str) -> Vectors:
        if self._pooling is None:
            return output
        if prefix and not self.conventions.pools_prefix and self._pooling != "cls_token":
            is_special = self._tokenizer.encode(prefix).special_tokens_mask
            output = output[min(len(is_special) - is_special[-1], len(output) - 1) :]
        return POOLINGS[self._pooling](output)

    def _prepare(self, files: ModelFiles) -> list[Any]:
        self.conventions = stated = read_conventions(files)
        self._lowers = bool(network_settings(files).get("do_lower_case"))
        if isinstance(self._network, OnnxNetwork):
            # The model's own vector, unless the prefix must be left out of it.
            self._network.prefer(*TOKEN_OUTPUTS)
            if stated.pools_prefix or stated.unknown_steps:
                self._network.prefer(SENTENCE_OUTPUT)
            if self._network.output == "logits":
                fix = "export it with `--task feature-extraction`, or name an embedding model"
                raise self.name.unusable("it gives logits, and no embeddings", fix)
        needs_pooling = self._run("a").ndim == 2
        if needs_pooling and stated.unknown_steps:
            raise self.name.unusable(
                f"it needs steps that provider=local lacks ({', '.join(stated.unknown_steps)})",
                f"export it to ONNX with a {SENTENCE_OUTPUT} output, or serve it to provider=live",
            )
        self._pooling = (stated.pooling or "mean_tokens") if needs_pooling else None
        is_known = stated.pooling is not None or _is_minilm(files.json("config.json"))
        self.guesses_pooling = needs_pooling and not is_known
        shortening = [stated.dimensions, stated.normalizes] if stated.dimensions else []
        return [self._pooling, stated.pools_prefix, self._lowers, *shortening]


class CrossEncoder(Encoder):
    service = "reranking"

    def __call__(self, texts: tuple[str, str]) -> Vectors:
        """The score of a query and a passage."""
        output = self._run(*texts)
        if output.shape not in ((1,), (2,)):
            raise self.name.unusable("it gives no score for a pair", "name a cross-encoder")
        return output if len(output) == 1 else output[1:] - output[:1]

    def _prepare(self, files: ModelFiles) -> list[Any]:
        if isinstance(self._network, OnnxNetwork):
            self._network.prefer("logits")
        return []


class EntailmentModel(Encoder):
    """A natural language inference model: the probability that a premise entails a claim."""

    service = "entailment"
    also_known_as = "reranking"

    def __call__(self, texts: tuple[str, str]) -> Vectors:
        return np.array([self._probability(*texts)], np.float32)

    def _probability(self, premise: str, claim: str) -> float:
        """Score a pair. One that is too long for the model is read in parts, and not cut."""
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


def _is_minilm(config: dict[str, Any]) -> bool:
    """Recognise MiniLM, whose ONNX export states neither its length (256) nor its mean pooling."""
    return config.get("_name_or_path") == MINILM


def _length(files: ModelFiles, config: dict[str, Any]) -> int:
    """The tokens that a text is cut to, in sentence-transformers' order of precedence."""
    settings = network_settings(files)
    options = settings.get("tokenizer_args") or settings.get("processor_kwargs") or {}
    positions = (config.get("max_position_embeddings") or 0) - first_position(config)
    if stated := options.get("model_max_length") or settings.get("max_seq_length"):
        # BERT has no position past its table, where other networks may compute one.
        return int(min(stated, positions) if is_plain_bert(config) and positions > 0 else stated)
    limits = [
        256 if _is_minilm(config) and not files.find("modules.json") else 0,
        files.json("tokenizer_config.json").get("model_max_length") or 0,
        positions,
    ]
    return int(min((limit for limit in limits if 0 < limit < _NO_LIMIT), default=_USUAL_LENGTH))


def _bert(files: ModelFiles, weights: Path) -> Network:
    config = files.json("config.json")
    if not is_plain_bert(config):
        raise files.name.unusable(
            "it has no ONNX file, and only BERT and RoBERTa run without one "
            f"({config.get('model_type')})",
            "export it with `optimum-cli export onnx --model NAME FOLDER`, and name that folder. "
            "Copy the model's sentence_bert_config.json and config_sentence_transformers.json "
            "there, if it has them: they hold its length and its prefixes",
        )
    network = Bert(config, read_weights(weights))
    network(*np.zeros((2, 1, 1), np.int64))  # A missing tensor shows up here.
    return network


def _near_a_space(text: str, at: int) -> int:
    space = text.rfind(" ", at // 2 + 1, at + 1)
    return at if space < 0 else space


def _of_equal_length(members: Iterable[T], length: Callable[[T], int]) -> Iterator[list[T]]:
    """Group members into batches that need no padding, and yield each as soon as it is full."""
    waiting: dict[int, list[T]] = defaultdict(list)
    for member in members:
        waiting[tokens := length(member)].append(member)
        if (len(waiting[tokens]) + 1) * tokens > BATCH_TOKENS:
            yield waiting.pop(tokens)
    yield from waiting.values()


def _keeps_rows_apart(network: Network, vocabulary: int) -> bool:
    """Whether trial batches give each row exactly the output that it gets alone."""
    if network.scales_by_batch:
        return False
    random = np.random.default_rng(0)
    for shape in _TRIED_SHAPES:
        tokens, segments = random.integers(0, vocabulary, shape), np.zeros(shape, np.int64)
        try:
            together = network(tokens, segments)
            alone = [network(row[None], segments[:1])[0] for row in tokens]
        except Exception:  # The runtime raises plain exceptions, as for an export of one row.
            return False
        if not np.array_equal(together, alone):
            return False
    return True
