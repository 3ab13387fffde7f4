"""Where the configs that ship with recoeval lie."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def bundled_root() -> Path:
    """The folder that holds `conf/` and `experiments/`: inside a wheel, beside a checkout."""
    installed = _PACKAGE / "bundled"
    return installed if (installed / "conf").is_dir() else _PACKAGE.parent
