"""An item's link, picture and audio. The page is given web addresses, and never a file's path."""

import hashlib
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from recoeval.records.item_details import MEDIA_TYPES, is_web_address
from recoeval.records.results import Results
from recoeval.review.places import project_of

KINDS = ("link", "picture", "audio")


def route_of(cell: str) -> str:
    """It follows from the table's cell alone, so it is the same for both systems."""
    return f"media/{hashlib.sha256(cell.encode()).hexdigest()[:24]}"


def for_page(kind: str, cell: str | None) -> str | None:
    if cell is None or is_web_address(cell):
        return cell
    return route_of(cell) if kind != "link" and file_type(cell) else None


def file_type(cell: str) -> str | None:
    """None for anything but a picture or audio on this machine."""
    is_remote = cell.replace("\\", "/").startswith("//") or (
        "://" in cell and not cell.startswith("file:///")
    )
    return None if is_remote else MEDIA_TYPES.get(Path(cell).suffix.lower())


def find_file(cell: str, results: Results) -> Path | None:
    """A relative path starts at the table's folder, or else at the folder of the project."""
    named = url2pathname(urlsplit(cell).path) if cell.startswith("file:///") else cell
    project, case = project_of(results.folder), results.config["case"]
    tables = [project / case[key] for key in ("items", "path") if isinstance(case.get(key), str)]
    for folder in [*(table if table.is_dir() else table.parent for table in tables), project]:
        try:
            path = (folder / named).resolve()
            # A link with a picture's name must not serve some other file.
            if path.is_file() and path.suffix.lower() in MEDIA_TYPES:
                return path
        except (OSError, ValueError, RuntimeError):
            return None
    return None
