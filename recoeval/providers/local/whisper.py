"""Transcription with faster-whisper, on the CPU and without sampling."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from recoeval.io.audio import unreadable_audio
from recoeval.io.files import temporary_folder
from recoeval.model.arrays import Vectors
from recoeval.model.errors import InputError, RecoevalError, missing_extra
from recoeval.model.hashing import Digest, hash_path
from recoeval.providers.local.model_files import ModelFiles, ModelName, read_weights

_FORMAT = 1

_COPIED = ("tokenizer.json", "preprocessor_config.json")


class Whisper:
    def __init__(self, name: ModelName, cache: Path, threads: int) -> None:
        try:
            from faster_whisper import WhisperModel
        except ImportError:
            raise missing_extra("transcription with provider=local", "speech") from None
        try:
            folder = str(_converted(ModelFiles(name), cache))
            self._model = WhisperModel(folder, "cpu", compute_type="float32", cpu_threads=threads)
        except RecoevalError:
            raise
        except Exception as error:  # A damaged file surfaces as any kind of exception.
            fix = "fetch the model again, and check that provider.cache is writable"
            raise name.unusable(f"cannot load it: {error}", fix) from None

    def transcribe(self, audio: Path, language: str | None) -> str:
        from av import FFmpegError
        from faster_whisper import decode_audio

        if language is not None and language not in self._model.supported_languages:
            fix = "use one of: " + ", ".join(self._model.supported_languages)
            raise InputError(f"the model lacks the language {language!r}", "provider.language", fix)
        try:
            with audio.open("rb") as stream:
                samples = decode_audio(stream)
        except (FFmpegError, OSError, ValueError, IndexError) as error:
            raise unreadable_audio(audio, getattr(error, "strerror", None) or str(error)) from None
        if not len(samples):
            raise unreadable_audio(audio, "the file holds no sound")
        segments, _ = self._model.transcribe(samples, language, beam_size=5, temperature=0.0)
        return "".join(segment.text for segment in segments).strip()


def _converted(files: ModelFiles, cache: Path) -> Path:
    """Return a folder in CTranslate2's format: the model's own, or a cached conversion."""

    files.need("config.json")
    files.need("tokenizer.json")
    weights = files.need("model.bin", "model.safetensors")
    if weights.name == "model.bin":
        files.find("preprocessor_config.json")
        files.need("vocabulary.json", "vocabulary.txt")
        return weights.parent
    if files.json("config.json").get("model_type") != "whisper":
        raise files.name.unusable(
            "it is not a Whisper model", "name one, such as openai/whisper-base"
        )
    sources = [files.find(name) for name in ("config.json", "generation_config.json", *_COPIED)]
    key = Digest("whisper").texts([hash_path(path) for path in [weights, *sources] if path]).hex()
    folder = cache / f"whisper-{_FORMAT}" / key[:32]
    if not folder.exists():
        logging.getLogger(__name__).warning("Converting %s, once, into %s", files.name.text, folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with temporary_folder(folder.parent) as scratch:
            draft = scratch / "model"
            draft.mkdir()
            convert(files, draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # Else another job finished first.
                    raise
    return folder


def convert(files: ModelFiles, folder: Path) -> None:
    """Write Whisper's published weights in CTranslate2's format, without needing PyTorch."""
    from ctranslate2.specs import WhisperSpec
    from tokenizers import Tokenizer

    config = files.json("config.json")
    decoding = config | files.json("generation_config.json")
    weights = read_weights(files.need("model.safetensors"))
    spec = WhisperSpec(
        *(
            config[f"{side}_{size}"]
            for side in ("encoder", "decoder")
            for size in ("layers", "attention_heads")
        )
    )
    _Filler(weights).fill(spec)
    spec.config.suppress_ids = decoding.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = decoding.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted(decoding.get("lang_to_id", {}).values())
    spec.config.alignment_heads = decoding.get("alignment_heads") or []
    tokenizer = Tokenizer.from_file(str(files.need("tokenizer.json")))
    known = [tokenizer.id_to_token(code) for code in range(tokenizer.get_vocab_size())]
    # Older tokenizer files leave out the timestamps, which come last, in steps of 20 ms.
    times = [f"<|{step / 50:.2f}|>" for step in range(config["vocab_size"] - len(known))]
    spec.register_vocabulary(known + times)
    spec.validate()
    spec.optimize()
    spec.save(str(folder))
    for name in _COPIED:
        shutil.copyfile(files.need(name), folder / name)


class _Filler:
    """Copies Whisper's weights into a CTranslate2 model specification."""

    def __init__(self, weights: Mapping[str, Vectors]) -> None:
        self._weights = {name.removeprefix("model."): value for name, value in weights.items()}

    def fill(self, spec: Any) -> None:
        self._linear(spec.encoder.conv1, "encoder.conv1")
        self._linear(spec.encoder.conv2, "encoder.conv2")
        tokens = self._weights["decoder.embed_tokens.weight"]
        spec.decoder.embeddings.weight = tokens
        spec.decoder.projection.weight = self._weights.get("proj_out.weight", tokens)
        for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
            stack.position_encodings.encodings = self._weights[f"{side}.embed_positions.weight"]
            self._norm(stack, f"{side}.layer_norm")
            for index, layer in enumerate(stack.layer):
                name = f"{side}.layers.{index}"
                self._attention(layer.self_attention, f"{name}.self_attn", ["qkv"])
                if side == "decoder":
                    self._attention(layer.attention, f"{name}.encoder_attn", ["q", "kv"])
                self._norm(layer.ffn, f"{name}.final_layer_norm")
                self._linear(layer.ffn.linear_0, f"{name}.fc1")
                self._linear(layer.ffn.linear_1, f"{name}.fc2")

    def _attention(self, spec: Any, name: str, fused: list[str]) -> None:
        """Fill an attention block. `fused` groups the projections that share one matrix."""
        self._norm(spec, f"{name}_layer_norm")
        for linear, parts in zip(spec.linear, [*fused, ["out"]], strict=True):
            self._linear(linear, *(f"{name}.{part}_proj" for part in parts))

    def _linear(self, spec: Any, *names: str) -> None:
        matrices = [self._weights[f"{name}.weight"] for name in names]
        no_bias = np.zeros(len(matrices[0]), np.float32)
        spec.weight = np.concatenate(matrices)
        spec.bias = np.concatenate([self._weights.get(f"{name}.bias", no_bias) for name in names])

    def _norm(self, owner: Any, name: str) -> None:
        owner.layer_norm.gamma = self._weights[f"{name}.weight"]
        owner.layer_norm.beta = self._weights[f"{name}.bias"]
