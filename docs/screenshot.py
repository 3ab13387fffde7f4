"""Makes docs/summary.png, the README's picture: python docs/screenshot.py

It needs the test extra and Pillow, and git and chromium on PATH.
"""

import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.browser import find_chromium, launch  # noqa: E402

WIDTH = 1280


def regressed_page(folder: Path) -> Path:
    """Run the README's first example, and return the page of its failed gate."""
    example = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[0]
    script = f'recoeval() {{ "$PYTHON" -m recoeval "$@"; }}\n{example}'
    author = {"NAME": "recoeval", "EMAIL": "recoeval@example.com"}
    git = {f"GIT_{who}_{key}": author[key] for who in ("AUTHOR", "COMMITTER") for key in author}
    environment = os.environ | git | {"PYTHON": sys.executable}
    subprocess.run(["sh", "-c", script], cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    return max(folder.glob("outputs/*/summary.html"))


def main() -> None:
    if find_chromium() is None:
        sys.exit("no chromium on PATH")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": WIDTH, "height": 800})
        page.goto(regressed_page(Path(scratch)).as_uri())
        last = page.locator("section").first.bounding_box()
        if last is None or "Gate failed" not in page.inner_text("h1"):
            sys.exit("the README's first example no longer fails the gate")
        area = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 12}
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True, clip=area)))
    # A palette makes the file less than half as large.
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(ROOT / "docs/summary.png")


if __name__ == "__main__":
    main()
