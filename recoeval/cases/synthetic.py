"""A generated playlist library of any size."""

from dataclasses import replace

from pydantic import PositiveInt

from recoeval.cases.playlist.generated import VERSION, generated_library, generated_requests
from recoeval.cases.playlist.settings import PlaylistCaseSettings, playlist_case
from recoeval.core.case import Case


class Settings(PlaylistCaseSettings):
    tracks: PositiveInt
    requests: PositiveInt
    seeds_per_request: PositiveInt

    def load(self, seed: int) -> Case:
        case = playlist_case(
            generated_library(self.tracks, seed),
            generated_requests(self.tracks, self.requests, self.seeds_per_request, seed),
        )
        return replace(case, version=VERSION, details={"tracks": self.tracks})

    def uses_seed(self) -> bool:
        return True
