"""Text that is already HTML."""

from markupsafe import Markup as Markup
