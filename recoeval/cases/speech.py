"""A case of spoken clips with reference transcripts, from a table, LJSpeech or LibriSpeech."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from recoeval.io.audio import AUDIO_SUFFIXES
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import Schema
from recoeval.io.text import read_text
from recoeval.model.case import Case, Judgments, Queries
from recoeval.model.components import CaseSettings
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.model.settings import LocalPath, Settings, Text

_REFERENCES = Schema(
    "reference transcripts",
    {
        "id": ("id", "utterance_id", "utt_id", "clip_id", "audio_id", "file_id", "query_id", "key"),
        "text": (
            *("reference", "reference_text", "ref", "ground_truth", "normalized_text", "text"),
            *("transcript", "transcription", "sentence", "expected"),
        ),
        "audio": (
            *("audio", "audio_filepath", "audio_path", "audio_file", "file_name", "file", "path"),
            *("file_path", "wav", "wav_filename", "wav_path"),
        ),
    },
    required=("id", "text"),
    layouts=(("id", "text"),),
    text="text",
)
_BY_AUDIO = Schema(_REFERENCES.what, _REFERENCES.roles, required=("audio", "text"))
_LISTS = ("metadata.csv", "metadata.jsonl", "references.json", "references.jsonl", "references.csv")
_AUDIO_FOLDERS = ("", "wavs", "audio", "clips")


class ClipColumns(Settings):
    id: Text | None = None
    text: Text | None = None
    audio: Text | None = None


class SpeechCaseSettings(CaseSettings):
    path: LocalPath
    columns: ClipColumns = ClipColumns()

    def load(self, seed: int) -> Case:

        clips = _read_clips(
            self.path, _REFERENCES.naming(self.columns.model_dump(), "case.columns")
        )
        return Case(
            Queries(Ids(clip.id for clip in clips), audio=tuple(clip.audio for clip in clips)),
            judgments=Judgments(transcripts=tuple(clip.text for clip in clips)),
            human_measure="readability",
        )


@dataclass(frozen=True)
class _Clip:
    """One utterance. `audio` is None where there is no such file."""

    id: str
    text: str
    audio: Path | None
    place: str


def _read_clips(path: Path, schema: Schema) -> list[_Clip]:
    clips: dict[str, _Clip] = {}
    for file in _lists_in(path) if path.is_dir() else [path]:
        for clip in _clips(file, schema):
            first = clips.setdefault(clip.id, clip)
            if first is not clip:
                place = f"{first.place} and {clip.place}"
                fix = "name another column with case.columns.id=NAME; or keep or rename one"
                raise InputError(f"two clips have the id {clip.id!r}", place, fix)
    if not clips:
        raise InputError("no reference transcripts", str(path), "check what wrote it")
    return list(clips.values())


def _lists_in(folder: Path) -> list[Path]:
    named = [folder / name for name in _LISTS if (folder / name).is_file()]
    chapters = (file for file in folder.rglob("*.trans.txt") if not file.name.startswith("."))
    found = named[:1] or sorted(chapters)
    if not found:
        fix = "name the file itself, or a folder with metadata.csv, references.json or *.trans.txt"
        raise InputError("this folder holds no reference transcripts", str(folder), fix)
    return found


def _clips(file: Path, schema: Schema) -> Iterator[_Clip]:
    if schema.chosen:
        return _from_table(file, schema)
    if file.name.endswith(".trans.txt"):
        return _from_lines(file, None)
    if file.suffix.lower() in (".csv", ".txt") and (separator := _ljspeech_separator(file)):
        return _from_lines(file, separator)
    return _from_table(file, schema)


def _ljspeech_separator(file: Path) -> str | None:
    """Return the bar or tab after the first id, or None if the file has another layout."""
    found = re.match(r'\s*(?:sep=.\s+)?"?([^,;|\t\n"]+)"?([|\t])', read_text(file))
    if found is None or (found[2] == "\t" and file.name != "metadata.csv"):
        return None
    first_line = found.string[found.start(1) :].partition("\n")[0].replace('"', "")
    return None if _REFERENCES.match(first_line.split(found[2])).keys() - {"text"} else found[2]


def _from_lines(file: Path, separator: str | None) -> Iterator[_Clip]:
    """Read LJSpeech's or LibriSpeech's lines.

    Neither escapes its quotes. LJSpeech's last text has its numbers spelled out.
    """
    for number, line in enumerate(read_text(file).split("\n"), 1):
        cells = [cell.strip() for cell in line.split(separator, -1 if separator else 1)]
        if not any(cells) or line.startswith("sep="):
            continue
        place, name = f"{file}, line {number}", cells[0].strip('"')
        if not name or any(cells[3:]) or (separator and len(cells) == 1):
            raise InputError("this line is not `id|text` or `id|text|normalised text`", place)
        text = next(filter(None, reversed(cells[1:])), "")
        yield _Clip(name, text, _audio(file.parent, name), place)


def _from_table(file: Path, schema: Schema) -> Iterator[_Clip]:
    try:
        table = read_table(file, schema)
    except InputError as error:
        try:
            table = read_table(file, _BY_AUDIO.naming(schema.chosen, schema.setting))
        except InputError as other:
            raise other if error.cause.startswith("no id column") else error from None
    named_by = "id" if table.has("id") else "audio"
    ids = table.ids(named_by).to_list()
    files = table.strings("audio").to_list() if table.has("audio") else ids
    if named_by == "audio":
        ids = _ids_from_files(ids)
    cells = table.raw("text").to_list()
    for row, text in enumerate(table.texts("text")):
        if cells[row] is None:
            fix = 'fill it in; for a clip without speech, write "" in a JSON file'
            raise InputError("the reference transcript is missing", table.place(row), fix)
        yield _Clip(ids[row], text, _audio(file.parent, files[row] or ids[row]), table.place(row))


def _ids_from_files(files: list[str]) -> list[str]:
    """Return the names without folder and suffix, unless only those tell the clips apart."""
    stems = [PurePosixPath(name.replace("\\", "/")).stem for name in files]
    return stems if max(Counter(stems).values()) == 1 else files


def _audio(home: Path, name: str) -> Path | None:
    name = name.replace("\\", "/")
    suffixes = ["", *AUDIO_SUFFIXES, *map(str.upper, AUDIO_SUFFIXES)]
    try:
        places = (home / folder / (name + end) for folder in _AUDIO_FOLDERS for end in suffixes)
        return next((place for place in places if place.is_file()), None)
    except OSError:  # An id need not be a possible file name.
        return None
