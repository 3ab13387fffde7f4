"""What a run stores of an item beside its title, for a person who reviews it."""

import re

# Any of `artist`, `link`, `picture` and `audio`, as the table has them. A protocol's candidate has
# a `title`, a `description` and `facts`.
ItemDetails = dict[str, str]

# SVG is left out, because it can hold a script.
MEDIA_TYPES = {
    **{f".{name}": f"image/{name}" for name in ("avif", "gif", "jpeg", "png", "webp")},
    **{f".{name}": f"audio/{name}" for name in ("aac", "flac", "ogg", "wav")},
    ".jpg": "image/jpeg",
    ".m4a": "audio/mp4",
    ".mp3": "audio/mpeg",
    ".opus": "audio/ogg",
}
_WEB_ADDRESS = re.compile(r"https?://[^\s/\\][^\x00-\x1f]*", re.IGNORECASE)


def is_web_address(text: str) -> bool:
    return _WEB_ADDRESS.fullmatch(text) is not None
