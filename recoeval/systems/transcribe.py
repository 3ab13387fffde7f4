"""Speech to text through the provider."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recoeval.io.audio import audio_seconds
from recoeval.model.arrays import Ragged
from recoeval.model.case import Queries, Run
from recoeval.model.components import StrategySettings
from recoeval.model.context import Candidates, Context, Strategy
from recoeval.model.errors import IncompleteError, InputError
from recoeval.model.progress import Advance, progress
from recoeval.model.provider import Provider

_NO_AUDIO = "No audio was found, so nothing was transcribed."


class TranscribeStrategySettings(StrategySettings):
    needs = frozenset({"transcripts", "transcription"})
    reads_candidates = "never"
    writes_text = True

    def build(self, context: Context) -> Strategy:
        return Transcriber(context.provider)

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        return {"transcription": len(_checked_audio(queries))}


@dataclass(frozen=True)
class Transcriber:
    provider: Provider

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        audio = _checked_audio(queries)
        if not audio:
            logging.getLogger(__name__).warning(
                "%s Put the clips beside the references, or score saved transcripts with "
                "strategy=file strategy.path=FILE.",
                _NO_AUDIO,
            )
            return Run(Ragged.empty(len(queries)), observations=[_NO_AUDIO])
        errors: dict[int, str] = {}
        latency = np.full(len(audio), np.nan)

        def transcribe(row: int, advance: Advance) -> str | None:
            started = time.perf_counter()
            try:
                text = self.provider.transcribe(audio[row])
            except IncompleteError as error:
                errors[row] = "; ".join(filter(None, [error.cause, error.fix]))
                return None
            finally:
                advance(1)
            latency[row] = 1000 * (time.perf_counter() - started)
            return text

        with progress("transcribing", len(audio)) as advance:
            texts = self.provider.map(lambda row: transcribe(row, advance), range(len(audio)))
        return Run(Ragged.empty(len(audio)), texts=texts, errors=errors, latency_ms=latency)


def _checked_audio(queries: Queries) -> list[Path]:
    """Return all clips or none, since a rate over some of them would pass for the whole."""
    audio = list(queries.audio or ())
    found = [path for path in audio if path is not None]
    if found and len(found) < len(audio):
        raise InputError(
            f"{len(audio) - len(found)} of {len(audio)} clips have no audio file, "
            f"such as {queries.ids[audio.index(None)]!r}",
            "case.path",
            "add the files or drop those references; a path starts at the references' folder",
        )
    for path in found:
        audio_seconds(path)
    return found
