"""The user's own catalogue under the playlist rules."""

from dataclasses import replace

from recoeval.cases.items.columns import ColumnSettings, with_field_names
from recoeval.cases.playlist.halves import halved_playlists
from recoeval.cases.playlist.settings import PlaylistCaseSettings, one_request
from recoeval.core.case import Case
from recoeval.core.errors import InputError
from recoeval.core.request import Request
from recoeval.core.settings import LocalPath, Texts


class Settings(PlaylistCaseSettings):
    path: LocalPath
    columns: ColumnSettings
    seed_items: Texts | None = None

    def load(self, seed: int) -> Case:
        from recoeval.cases.playlist.reading import read_catalog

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
