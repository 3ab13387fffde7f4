"""Transcription with faster-whisper, on the CPU and without sampling."""

import logging
from pathlib import Path

from recoeval.core.errors import InputError, RecoevalError, missing_extra
from recoeval.core.hashing import Digest, hash_path
from recoeval.core.temporary import temporary_folder
from recoeval.formats.documents.audio import unreadable_audio
from recoeval.providers.local.model_files import ModelFiles, ModelName

_FORMAT = 1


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
    """A folder in CTranslate2's format: the model's own, or one that is written once."""
    from recoeval.providers.local.whisper_conversion import COPIED, convert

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
    sources = [files.find(name) for name in ("config.json", "generation_config.json", *COPIED)]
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
