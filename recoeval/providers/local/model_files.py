"""A model's files, from a folder or the Hugging Face hub. No code of a model is run."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from recoeval.model.arrays import Vectors
from recoeval.model.errors import InputError, missing_extra
from recoeval.model.progress import stage

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MINILM_EXPORT = "Xenova/all-MiniLM-L6-v2"
_WHISPER_SIZE = re.compile(r"(whisper-)?(?P<size>(tiny|base|small|medium)(\.en)?|large(-v\d)?)")

_FLOATS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@dataclass(frozen=True)
class ModelName:
    """A model as the user named it, with the config key that names it."""

    text: str
    setting: str

    @property
    def folder(self) -> Path | None:
        path = Path(self.text)
        path = path.expanduser() if self.text.startswith("~/") else path
        return path if path.is_dir() else None

    @property
    def repository(self) -> str:
        """The model's canonical name on the hub."""
        if size := _WHISPER_SIZE.fullmatch(self.text):
            return f"openai/whisper-{size['size']}"
        name = self.text if "/" in self.text else f"sentence-transformers/{self.text}"
        return MINILM if name.lower() in (MINILM.lower(), _MINILM_EXPORT.lower()) else name

    def service(self) -> str:
        """Tell the model's kind by its `architectures`, or by its name if those are unreadable."""
        is_whisper = self.repository.startswith("openai/whisper-")
        if self.folder is None and (self.repository == MINILM or is_whisper):
            return "embeddings" if self.repository == MINILM else "transcription"
        if self.folder and (self.folder / "model.bin").exists():
            return "transcription"
        try:
            config = ModelFiles(self).json("config.json")
        except InputError:  # The fault is reported when the model is loaded.
            config = {}
        config = config if isinstance(config, dict) else {}
        if "suppress_ids" in config:  # Whisper in CTranslate2's format has no architectures.
            return "transcription"
        stated = config.get("architectures") or ("" if self.folder else self.repository)
        described = str(stated).lower()
        if "whisper" in described:
            return "transcription"
        ranks = re.search("cross-encoder|rerank|forranking|sequenceclassification", described)
        return "reranking" if ranks else "embeddings"

    def unusable(self, cause: str, fix: str = "") -> InputError:
        return InputError(
            f"the model {self.text} is not available: {cause}",
            self.setting,
            fix or "check the name and the network, or name a folder that holds the model",
        )


class ModelFiles:
    def __init__(self, name: ModelName) -> None:
        self.name = name
        self._repository = _MINILM_EXPORT if name.repository == MINILM else name.repository

    def find(self, *candidates: str) -> Path | None:
        """The first of these files that the model has."""
        folder = self.name.folder
        for file in candidates:
            path = self._download(file) if folder is None else folder / file
            if path is not None and path.is_file():
                return path
        return None

    def need(self, *candidates: str) -> Path:
        path = self.find(*candidates)
        if path is None:
            raise self.name.unusable(f"found no {' or '.join(candidates)}")
        return path

    def json(self, file: str) -> Any:
        """Read a JSON file of the model, or return an empty map where it has none."""
        path = self.find(file)
        try:
            return {} if path is None else json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise self.name.unusable(f"cannot read {file}: {error}") from None

    @stage("fetching the model")
    def _download(self, file: str) -> Path | None:
        """Fetch a file from the hub. A cached copy is always used, so it also works offline."""
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self._repository):
            raise self.name.unusable("it is neither a folder nor a hub name")
        try:
            from huggingface_hub import hf_hub_download, try_to_load_from_cache
        except ImportError:
            raise missing_extra("provider=local", "local") from None
        try:
            if isinstance(cached := try_to_load_from_cache(self._repository, file), str):
                return Path(cached)
            if file not in _listing(self._repository):
                return None
            return Path(hf_hub_download(self._repository, file))
        except Exception as error:  # The hub client passes on the errors of its HTTP library.
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            raise self.name.unusable(f"cannot download it: {reason}") from None


@cache
def _listing(repository: str) -> frozenset[str]:
    """List a model's files on the hub. Offline, a cached model has only its cached files."""
    from huggingface_hub import model_info, try_to_load_from_cache

    try:
        return frozenset(file.rfilename for file in model_info(repository, timeout=15).siblings)
    except Exception:
        if isinstance(try_to_load_from_cache(repository, "config.json"), str):
            return frozenset()
        raise


def read_weights(path: Path) -> dict[str, Vectors]:
    """Read the floating-point tensors of a safetensors file as float32.

    The file is a JSON header followed by the tensors' bytes. NumPy has no bfloat16, so that is
    widened here. The tensors may be views of the file, so copy those that are kept.
    """
    content = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    weights = {}
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if entry.get("dtype") in _FLOATS:
            first, last = entry["data_offsets"]
            values = np.frombuffer(content[start + first : start + last], _FLOATS[entry["dtype"]])
            if entry["dtype"] == "BF16":
                values = (values.astype(np.uint32) << 16).view(np.float32)
            weights[name] = values.astype(np.float32, copy=False).reshape(entry["shape"])
    return weights
