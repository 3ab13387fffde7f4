"""A case of spoken clips with reference transcripts. It has no corpus."""

from recoeval.core.case import Case, Judgments, Queries
from recoeval.core.components import CaseSettings
from recoeval.core.ids import Ids
from recoeval.core.settings import LocalPath


class Settings(CaseSettings):
    path: LocalPath

    def load(self, seed: int) -> Case:
        from recoeval.formats.documents.transcripts import read_clips

        clips = read_clips(self.path)
        return Case(
            Queries(Ids(clip.id for clip in clips), audio=tuple(clip.audio for clip in clips)),
            judgments=Judgments(transcripts=tuple(clip.text for clip in clips)),
            human_measure="readability",
        )
