"""Opens the `Source` at a place."""

from pathlib import Path

from recoeval.io.folders import STORES, is_many
from recoeval.io.tables.partitions import Files
from recoeval.io.tables.sources import Source
from recoeval.model.errors import InputError
from recoeval.model.places import Place, is_address


def source_at(place: Place, sql: str | None = None) -> Source | None:
    """Return the source, or None for a file that can only be read whole."""
    if is_address(place):
        if (scheme := str(place).partition("://")[0]) not in STORES:
            fix = "download the file, or name a store such as s3://, gs:// or az://"
            raise InputError("this kind of address is not read", f"{scheme}://", fix)
        return Files(place)
    return Files(place) if is_many(place) or _starts_with(Path(place), b"PAR1\x15") else None


def _starts_with(path: Path, magic: bytes) -> bool:
    try:
        if not path.is_file():
            return False  # A pipe can be read only once.
        with path.open("rb") as stream:
            return stream.read(len(magic)) == magic
    except OSError:
        return False
