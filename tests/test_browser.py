import pytest

from tests.browser import serious_faults

PAGE = """<!doctype html><html lang="en"><title>Page</title>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'"><main>{}</main>"""


@pytest.mark.slow
def test_axe_core_reports_a_serious_fault_under_a_strict_policy(page):
    page.set_content(PAGE.format("<button></button>"))
    assert [fault.partition(":")[0] for fault in serious_faults(page)] == ["button-name"]
    page.set_content(PAGE.format("<button>Next</button>"))
    assert serious_faults(page) == []
