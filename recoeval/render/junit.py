"""junit.xml: one test for each job. A job that checked nothing is never shown as passed."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from recoeval.core.errors import Exit
from recoeval.drift.redaction import to_post
from recoeval.records.outcome import Outcome, Summary
from recoeval.render.blocks import number, printable
from recoeval.render.page import provenance_facts
from recoeval.render.sentences import job_headline, problems
from recoeval.render.view import measure_label


def junit(summary: Summary) -> bytes:
    summary, root = to_post(summary), Element("testsuites")
    suite = SubElement(root, "testsuite", name="recoeval")
    suite.set("timestamp", summary.provenance.generated_at.removesuffix("Z"))
    properties = SubElement(suite, "properties")
    for name, value in provenance_facts(summary.provenance).items():
        SubElement(properties, "property", name=name, value=printable(value))
    suite.extend(map(_test_case, summary.jobs))
    if reasons := [note.text for note in summary.reasons]:
        case = SubElement(suite, "testcase", classname="recoeval", name="the run as a whole")
        case.set("time", "0.000")
        _fail(case, summary.own_code, reasons[0], reasons)
    totals = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}
    for name, path in totals.items():
        suite.set(name, str(len(suite.findall(f"testcase{path}"))))
    suite.set("time", f"{sum(map(_seconds, summary.jobs)):.3f}")
    # junit-10.xsd allows no `skipped` on the root.
    root.attrib = {name: suite.attrib[name] for name in ("tests", "failures", "errors", "time")}
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _seconds(job: Outcome) -> float:
    return job.results.provenance.seconds if job.results else 0


def _test_case(job: Outcome) -> Element:
    case = Element("testcase", classname="recoeval", name=printable(job.name))
    case.set("time", f"{_seconds(job):.3f}")
    found = problems(job, public=True)
    if job.exit_code != Exit.DONE:
        _fail(case, job.exit_code, job_headline(job), found)
    elif job.results is None or job.results.report.is_dry:
        SubElement(case, "skipped", message=printable(" ".join(found) or job_headline(job)))
    if job.results is not None:
        report = job.results.report
        means = report.system.measures
        values = [f"{measure_label(report, n)} {number(means[n])}" for n in report.measure_names]
        SubElement(case, "system-out").text = "\n".join(
            map(printable, [job_headline(job), *values])
        )
    return case


def _fail(case: Element, code: Exit, message: str, details: list[str]) -> None:
    kind = "failure" if code == Exit.FAILED else "error"
    SubElement(case, kind, message=printable(message)).text = "\n".join(map(printable, details))
