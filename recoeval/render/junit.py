"""junit.xml: one test for each job. A job that checked nothing is never shown as passed."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from recoeval.core.errors import Exit
from recoeval.evaluation.report import DRY, in_order
from recoeval.render.blocks import number, printable
from recoeval.render.page import provenance_facts
from recoeval.render.sentences import job_headline, problems
from recoeval.render.summary import JobOutcome, Summary
from recoeval.render.view import measure_label


def junit(summary: Summary) -> bytes:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="recoeval")
    suite.set("timestamp", summary.provenance["generated_at"].removesuffix("Z"))
    properties = SubElement(suite, "properties")
    for name, value in provenance_facts(summary.provenance).items():
        SubElement(properties, "property", name=name, value=printable(value))
    suite.extend(map(_test_case, summary.jobs))
    if summary.reasons:
        case = SubElement(suite, "testcase", classname="recoeval", name="the run as a whole")
        _fail(case, summary.own_code, summary.reasons[0], list(summary.reasons))
    totals = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}
    for name, path in totals.items():
        for element in (root, suite):
            element.set(name, str(len(suite.findall(f"testcase{path}"))))
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _test_case(job: JobOutcome) -> Element:
    case = Element("testcase", classname="recoeval", name=printable(job.name))
    found = problems(job, public=True)
    if job.code != Exit.DONE:
        _fail(case, job.code, job_headline(job), found)
    elif job.results is None or job.results.report["status"] in DRY:
        SubElement(case, "skipped", message=printable(" ".join(found) or job_headline(job)))
    if job.results is not None:
        report = job.results.report
        means = report["system"]["measures"]
        values = [f"{measure_label(report, n)} {number(means[n])}" for n in in_order(report)]
        SubElement(case, "system-out").text = "\n".join(
            map(printable, [job_headline(job), *values])
        )
    return case


def _fail(case: Element, code: Exit, message: str, details: list[str]) -> None:
    kind = "failure" if code == Exit.FAILED else "error"
    SubElement(case, kind, message=printable(message)).text = "\n".join(map(printable, details))
