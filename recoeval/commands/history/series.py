"""The versions of each baseline or job, and what changed from one to the next."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from recoeval.model.records.results import BaselineHead
from recoeval.model.records.studies import History, HistoryRow, Origin, config_changes
from recoeval.model.records.verdict import Note, SettingChange
from recoeval.pipeline.gate.comparing import differing_parts
from recoeval.store.redaction import KEYS_WITH_IDS


@dataclass(eq=False)
class Series:
    """One baseline through its renames, or one job. `aliases` also select it.

    `last` is its newest readable version, and `definitions` the newest hash of each measure.
    """

    name: str
    aliases: set[str] = field(default_factory=set)
    last: BaselineHead | None = None
    definitions: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        return {self.name, *self.aliases}


@dataclass
class Findings:
    """The series, rows and notes read so far, oldest first. A note without a series is for all."""

    series: list[Series] = field(default_factory=list)
    notes: list[tuple[Series | None, Note]] = field(default_factory=list)
    _rows: list[tuple[Series, HistoryRow]] = field(default_factory=list)

    def note(self, code: str, text: str, about: Series | None = None) -> None:
        self.notes.append((about, Note(code, text)))

    def add(self, series: Series, head: BaselineHead, origin: Origin) -> None:
        old, parts = series.last or head, head.fingerprint_parts
        knows_code = old.code is not None and head.code is not None
        files = differing_parts(old.code or {}, head.code or {}) if knows_code else []
        files += head.footprint.edited_since(old.footprint) if head.footprint else ()
        row = HistoryRow(
            name=series.name,
            origin=origin,
            data_date=head.data_date,
            is_other_day=head.data_date not in (None, old.data_date),
            queries=head.query_count,
            measures=head.measures,
            references=head.references,
            intervals=head.intervals,
            definitions=head.definitions,
            changes=_changed_settings(old, head),
            changed_files=tuple(sorted(set(files))),
            changed_data=tuple(differing_parts(old.fingerprint_parts.inputs, parts.inputs)),
            redefined=tuple(
                name
                for name, own in parts.measures.items()
                if series.definitions.get(name, own) != own
            ),
        )
        series.last = head
        series.definitions |= parts.measures
        self._rows.append((series, row))

    def history(self, chosen: Sequence[Series]) -> History:
        """Return the history of the chosen series.

        Each row has its series' present name, so that a rename does not split it.
        """
        wanted = set(chosen)
        rows = (replace(row, name=own.name) for own, row in self._rows if own in wanted)
        notes = (note for about, note in self.notes if about is None or about in wanted)
        return History(tuple(rows), tuple(dict.fromkeys(notes)))


def _changed_settings(old: BaselineHead, new: BaselineHead) -> tuple[SettingChange, ...]:
    """List the changed settings, leaving out ids that the two sides hashed differently."""
    unknown = KEYS_WITH_IDS if old.redaction != new.redaction else ()
    changes = config_changes(old.config, new.config)
    return tuple(change for change in changes if not change.key.startswith(("drift", *unknown)))


def utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
