"""A generated playlist library of any size."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from recoeval.cases.playlist.generated import VERSION, generated_library, generated_requests
from recoeval.cases.playlist.settings import PlaylistCaseSettings, playlist_case
from recoeval.core.case import Case

# Items and queries are numbered with 32 bits.
Count = Annotated[int, Field(gt=0, lt=2**31)]


class Settings(PlaylistCaseSettings):
    tracks: Count
    requests: Count
    seeds_per_request: Count

    def load(self, seed: int) -> Case:
        case = playlist_case(
            generated_library(self.tracks, seed),
            generated_requests(self.tracks, self.requests, self.seeds_per_request, seed),
        )
        return replace(case, version=VERSION, details={"tracks": self.tracks})

    def uses_seed(self) -> bool:
        return True
