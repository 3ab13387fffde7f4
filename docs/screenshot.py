"""Makes docs/summary.png, the README's picture: python docs/screenshot.py

It needs the test extra, and chromium on PATH.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.browser import find_chromium, launch  # noqa: E402

WIDTH = 1160


def regressed_page(folder: Path) -> Path:
    """The shop's recommender, after two changes of which one did the harm."""
    changes = ["retriever.neighbors=2", "retriever.depth=50", "drift.blame=true"]
    for change in ([], changes):
        command = [sys.executable, "-m", "recoeval", "case=shop", "output.dir=outputs/run", *change]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "outputs" / "run" / "summary.html"


def main() -> None:
    if find_chromium() is None:
        sys.exit("no chromium on PATH")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": WIDTH, "height": 800})
        page.goto(regressed_page(Path(scratch)).as_uri())
        last = page.locator("section").first.bounding_box()
        if last is None or "explains" not in page.inner_text("h1"):
            sys.exit("the change no longer shows as a regression with its cause")
        area = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 16}
        page.screenshot(path=ROOT / "docs" / "summary.png", full_page=True, clip=area)


if __name__ == "__main__":
    main()
