"""The options `case=catalog`, `synthetic` and the built-in playlist cases."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from recoeval.cases.item_columns import CatalogColumns, with_field_names
from recoeval.cases.playlist.libraries import (
    VERSION,
    built_in_library,
    generated_library,
    generated_requests,
)
from recoeval.cases.playlist.request import (
    PlaylistCaseSettings,
    halved_playlists,
    one_request,
    playlist_case,
)
from recoeval.model.case import Case, Request
from recoeval.model.errors import InputError
from recoeval.model.settings import LocalPath, Texts

# Items and queries are numbered with 32 bits.
Count = Annotated[int, Field(gt=0, lt=2**31)]


class CatalogCaseSettings(PlaylistCaseSettings):
    """`case=catalog`: the user's own catalogue under the playlist rules."""

    path: LocalPath
    columns: CatalogColumns
    seed_items: Texts | None = None

    def load(self, seed: int) -> Case:
        from recoeval.cases.playlist.catalog import read_catalog

        catalog = read_catalog(self.path, self.columns, self.seed_items or ())
        if self.seed_items is not None:
            case = one_request(catalog.corpus, self.seed_items)
        elif catalog.playlists is not None:
            case = halved_playlists(catalog.corpus, catalog.playlists, seed, str(self.path))
        else:
            raise InputError(
                "there is nothing to ask: no seeds are given, and no playlist column was found",
                str(self.path),
                "set case.seed_items=[ID,ID] for one request, or case.columns.playlist=NAME",
            )
        return replace(
            case,
            details={**case.details, "tracks": len(catalog.corpus), "columns": catalog.columns},
            observations=(*catalog.observations, *case.observations),
        )

    def uses_seed(self) -> bool:
        return self.seed_items is None

    def request(self, data: Case) -> Request:
        assert data.corpus is not None
        request = super().request(data)
        rules = with_field_names(request.constraints, data.corpus, data.details["columns"])
        return replace(request, constraints=rules)


class PlaylistFixtureCaseSettings(PlaylistCaseSettings):
    """A built-in playlist case: one request on a small, versioned library."""

    library: Literal["dense", "sparse", "two_eras", "bare", "one_style", "one_artist"]
    seed_items: Texts

    def load(self, seed: int) -> Case:
        case = one_request(built_in_library(self.library, seed), self.seed_items)
        return replace(case, version=VERSION)

    def uses_seed(self) -> bool:
        return self.library == "dense"


class SyntheticCaseSettings(PlaylistCaseSettings):
    """`case=synthetic`: a generated playlist library of any size."""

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
