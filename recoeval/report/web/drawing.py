"""A titled section of a page."""

from typing import NamedTuple

from recoeval.report.blocks import Block


class PagePart(NamedTuple):
    title: str
    body: object


def draw(block: Block) -> Block:
    return block
