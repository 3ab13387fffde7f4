"""A built-in playlist case: one request on a small, versioned library."""

from dataclasses import replace
from typing import Literal

from recoeval.cases.playlist.libraries import VERSION, built_in_library
from recoeval.cases.playlist.settings import PlaylistCaseSettings, one_request
from recoeval.core.case import Case
from recoeval.core.settings import Texts


class Settings(PlaylistCaseSettings):
    library: Literal["dense", "sparse", "two_eras", "bare", "one_style", "one_artist"]
    seed_items: Texts

    def load(self, seed: int) -> Case:
        case = one_request(built_in_library(self.library, seed), self.seed_items)
        return replace(case, version=VERSION)

    def uses_seed(self) -> bool:
        return self.library == "dense"
