"""A controlled protocol: can a system pick one of a few fixed items for several people?"""

import logging
from dataclasses import replace
from typing import ClassVar

from recoeval.cases.protocol import hidden, visible
from recoeval.cases.protocol.definition import Definition
from recoeval.core.case import Case, Judgments
from recoeval.core.components import CaseSettings
from recoeval.core.errors import InputError
from recoeval.core.request import Request
from recoeval.core.settings import LocalPath
from recoeval.formats.text.yaml_models import read_model

logger = logging.getLogger(__name__)

_GUIDE = "docs/protocols.md"
# So that a copy of a case option can be read as a protocol file.
_CONFIG_ONLY = ("defaults", "type")


class Settings(CaseSettings, Definition):
    # The constraints are part of the protocol, and one of its own checks reads them.
    request_keys: ClassVar[frozenset[str]] = CaseSettings.request_keys - {"constraints"}
    verbatim: ClassVar[frozenset[str]] = frozenset(
        {"prompt", "occasion", "people", "candidates", "checks", "questions"}
    )

    path: LocalPath | None = None

    def load(self, seed: int) -> Case:
        place = str(self.path or "case")
        protocol = self._protocol(place)
        rules = tuple(rule for entry in protocol.constraints for rule in entry.constraints())
        corpus = visible.corpus_of(protocol.candidates or (), rules, place)
        faults = hidden.faults(protocol, corpus, rules)
        rubric = hidden.rubric(protocol, place)
        if taken := faults.keys() & rubric["checks"].keys():
            cause = f"{min(taken)} is the name of a check of the protocol itself"
            raise InputError(cause, place, "give your check another name")
        for name, found in faults.items():
            if found:
                logger.warning("The protocol fails its check %s: %s.", name, "; ".join(found))
        return Case(
            visible.query_of(protocol, rules),
            corpus,
            judgments=Judgments(rubrics=[rubric]),
            request=Request(len(corpus), rules),
            version=protocol.version,
            observations=list(hidden.caveats(protocol)),
            checks={name: not found for name, found in faults.items()},
            human_measure=protocol.human_measure or "fairness",
            review_questions=protocol.questions or (),
        )

    def request(self, data: Case) -> Request:
        return replace(data.request, limit=self.limit or data.request.limit)

    def _protocol(self, place: str) -> Definition:
        protocol: Definition = self
        if self.path is not None:
            protocol = read_model(self.path, Definition, _GUIDE, _CONFIG_ONLY).under(self)
        for key, given in {"people": protocol.present, "candidates": protocol.candidates}.items():
            if not given:
                fix = f"list them, or name a protocol's file in case.path; see {_GUIDE}"
                raise InputError(f"the protocol has no {key}", place, fix)
        return protocol
