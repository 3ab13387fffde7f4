"""What exists and what fits together, as a page."""

from collections import defaultdict

from recoeval.evaluation.results import Json
from recoeval.render.blocks import Block, Bullets, Heading, Paragraph, Table

_GROUPS = ("case", "retriever", "strategy", "provider", "judge", "drift", "experiment")


def listing_page(listing: Json) -> list[Block]:
    blocks: list[Block] = []
    for group in _GROUPS:
        rows = [[name, _about(group, entry)] for name, entry in listing[group].items()]
        blocks += [Heading(f"{group}="), Table(["option", "what it is"], rows, 2)] if rows else []
    blocks += [Heading("measures="), Paragraph(", ".join(listing["measures"]))]
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, entry in listing["case"].items():
        if fits := entry.get("fits"):
            alike[", ".join(fits["retriever"]), ", ".join(fits["strategy"])].append(name)
    blocks.append(Heading("What fits together"))
    for (retrievers, strategies), cases in alike.items():
        lines = [f"retriever: {retrievers}", f"strategy: {strategies}"]
        blocks += [Paragraph(f"case: {', '.join(cases)}"), Bullets(lines)]
    hint = "What fits your own files depends on their data: recoeval list case=NAME case.path=FILE"
    return [*blocks, Paragraph(hint, "quiet")]


def _about(group: str, entry: Json) -> str:
    parts = [entry["about"]]
    if entry["requires"]:
        parts.append(f"Set {', '.join(f'{group}.{key}' for key in entry['requires'])}.")
    if entry.get("needs"):
        parts.append(f"Needs {', '.join(entry['needs'])}.")
    return " ".join(filter(None, parts))
