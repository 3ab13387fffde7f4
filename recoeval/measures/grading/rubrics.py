"""A user's own criterion for the judge: a text file, or YAML that also sets a scale."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from recoeval.core.errors import InputError
from recoeval.core.settings import Settings, Text
from recoeval.formats.text.decoding import read_text
from recoeval.formats.text.yaml_models import read_model

_GUIDE = "docs/judges.md"
Shown = Literal["question", "contexts", "references"]


class Rubric(Settings):
    """`shows` is what the judge sees beside the answer."""

    name: Text = ""
    criteria: Annotated[Text, Field(pattern=r"\S")]
    scale: tuple[int, int] = (0, 1)
    direction: Literal["higher", "lower"] = "higher"
    shows: tuple[Shown, ...] = ("question", "contexts", "references")

    @model_validator(mode="after")
    def _has_a_scale(self) -> Self:
        if not 0 < self.scale[1] - self.scale[0] <= 100:
            raise ValueError("scale is the lowest and the highest score, at most 100 apart")
        return self

    @property
    def worst(self) -> int:
        return self.scale[self.direction == "lower"]


def read_rubric(path: Path) -> Rubric:
    """Its measure is named after the file, unless it has a `name`."""
    if path.suffix.lower() in (".yaml", ".yml"):
        rubric = read_model(path, Rubric, _GUIDE)
    elif text := read_text(path).strip():
        rubric = Rubric(criteria=text)
    else:
        raise InputError("the rubric is empty", str(path), "say in it what a good answer does")
    name = re.sub(r"\W+", "_", rubric.name or path.stem).strip("_").lower()
    if not name:
        raise InputError("the rubric's name has no letter", str(path), "rename it")
    # Line ends differ between checkouts, and must not change the measure's definition.
    criteria = "\n".join(line.rstrip() for line in rubric.criteria.strip().splitlines())
    return rubric.model_copy(update={"name": name, "criteria": criteria})
