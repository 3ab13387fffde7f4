"""Secrets are hidden in what is written, after all has been measured and hashed."""

from dataclasses import replace

from recoeval.core.canonical import canonical
from recoeval.formats.text.secrets import scrub, scrub_data
from recoeval.records.report import SystemReport
from recoeval.records.results import Responses, Results


def without_secrets(results: Results) -> Results:
    """A service may echo the headers that it was sent, and a model its prompt."""
    report = replace(
        results.report,
        system=_in_report(results.report.system),
        references={name: _in_report(own) for name, own in results.report.references.items()},
        observations=tuple(map(scrub, results.report.observations)),
    )
    systems = {name: _in_responses(own) for name, own in results.systems.items()}
    return replace(results, report=report, systems=systems)


def _in_report(system: SystemReport) -> SystemReport:
    examples = tuple(
        example | {"text": scrub(example["text"])} if example.get("text") else example
        for example in system.examples
    )
    return replace(system, examples=examples, details=scrub_data(system.details))


def _in_responses(responses: Responses) -> Responses:
    texts, evidence = responses.texts, responses.evidence
    return replace(
        responses,
        texts=texts and [text and scrub(text) for text in texts],
        evidence=evidence and [own and scrub_data(canonical(own)) for own in evidence],
    )
