"""What exists and what fits together, as a page."""

from collections import defaultdict

from recoeval.core.stored import Json
from recoeval.render.blocks import Block, Bullets, Heading, Paragraph, Table

_GROUPS = ("case", "retriever", "strategy", "provider", "judge", "drift", "experiment")


def listing_page(listing: Json) -> list[Block]:
    blocks: list[Block] = []
    for group in _GROUPS:
        rows = [[name, _about(group, entry)] for name, entry in listing[group].items()]
        blocks += [Heading(f"{group}="), Table(["option", "what it is"], rows, 2)] if rows else []
    blocks += [Heading("measures="), Paragraph(", ".join(listing["measures"]))]
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, entry in listing["case"].items():
        if pairs := entry.get("retrievers_by_strategy"):
            alike[_pairings(pairs)].append(name)
    blocks.append(Heading("What fits together"))
    for lines, cases in alike.items():
        blocks += [Paragraph(f"case: {', '.join(cases)}"), Bullets(list(lines))]
    hint = "What fits your own files depends on their data: recoeval list case=NAME case.path=FILE"
    return [*blocks, Paragraph(hint, "quiet")]


def _pairings(pairs: dict[str, list[str]]) -> tuple[str, ...]:
    strategies: dict[str, list[str]] = defaultdict(list)
    for strategy, retrievers in pairs.items():
        strategies[", ".join(retrievers)].append(strategy)
    return tuple(
        f"strategy: {', '.join(names)}; with retriever: {retrievers}"
        for retrievers, names in strategies.items()
    )


def _about(group: str, entry: Json) -> str:
    parts = [entry["about"]]
    if entry["requires"]:
        parts.append(f"Set {', '.join(f'{group}.{key}' for key in entry['requires'])}.")
    if entry.get("needs"):
        parts.append(f"Needs {', '.join(entry['needs'])}.")
    return " ".join(filter(None, parts))
