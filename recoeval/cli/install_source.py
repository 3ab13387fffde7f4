"""Where this copy of recoeval was installed from, if CI could install it from there too."""

import json
import re
from importlib import metadata

# No credentials, port or address, and nothing that has a meaning in YAML or in a shell.
_PUBLIC_URL = re.compile(r"https://(?:[a-z0-9-]+\.)+([a-z]{2,})/[\w./~-]+", re.ASCII)
_PRIVATE_DOMAINS = ("local", "localhost", "localdomain", "internal", "lan", "home", "corp", "arpa")


def git_source() -> str | None:
    """A pip requirement that pins the installed commit, from the record of PEP 610."""
    try:
        record = json.loads(metadata.distribution("recoeval").read_text("direct_url.json") or "")
        url, origin = record["url"], record["vcs_info"]
        kind, commit = origin["vcs"], origin["commit_id"]
    except (metadata.PackageNotFoundError, ValueError, KeyError, TypeError):
        return None
    match = _PUBLIC_URL.fullmatch(str(url))
    if not match or match[1] in _PRIVATE_DOMAINS or "subdirectory" in record:
        return None
    is_pinned = kind == "git" and re.fullmatch(r"[0-9a-f]{40,64}", str(commit))
    return f"git+{url}@{commit}" if is_pinned else None
