"""HTML, PDF and Word files for tests."""

import io
import zlib

import docx

_PICTURE = (
    b"<< /Subtype /Image /Width 1 /Height 1 /ColorSpace /DeviceGray /BitsPerComponent 8 "
    b"/Length 1 >>\nstream\n\x80\nendstream"
)


def pdf(*pages, locked=False, padding=b""):
    """A page is a list of `(size, text)` lines, or None for a scan."""
    font = b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
    kids = " ".join(f"{5 + 2 * at} 0 R" for at in range(len(pages)))
    tree = f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>".encode()
    objects = [b"<< /Type /Catalog /Pages 2 0 R >>", tree, font, _PICTURE]
    for lines in pages:
        drawn = "".join(f"/F {size} Tf 0 -{1.2 * size} Td ({t}) Tj " for size, t in lines or ())
        content = f"BT 50 780 Td {drawn}ET" if lines else "q 500 0 0 700 0 0 cm /P Do Q"
        packed = zlib.compress(content.encode("cp1252") + padding)
        objects += [
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents %d 0 R /Resources "
            b"<< /Font << /F 3 0 R >> /XObject << /P 4 0 R >> >> >>" % (len(objects) + 2),
            b"<< /Filter /FlateDecode /Length %d >>\nstream\n%s\nendstream" % (len(packed), packed),
        ]
    data, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    key = "ab" * 32
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{key}> /U <{key}> >>" * locked
    size = len(objects) + 1
    end = f"trailer\n<< /Size {size} /Root 1 0 R {lock} >>\nstartxref\n{len(data)}\n%%EOF\n"
    return data + b"xref\n0 %d\n" % size + table + end.encode()


def word(*blocks):
    """A block is `(level, text)`, with 0 for body text, or a table as a list of rows."""
    document = docx.Document()
    for block in blocks:
        if isinstance(block, list):
            table = document.add_table(len(block), len(block[0]))
            for row, texts in zip(table.rows, block, strict=True):
                for cell, text in zip(row.cells, texts, strict=True):
                    cell.text = text
        else:
            document.add_paragraph(block[1], f"Heading {block[0]}" if block[0] else None)
    document.save(saved := io.BytesIO())
    return saved.getvalue()


PAGE = """<!doctype html><html><head><meta charset="iso-8859-1"><title>Site</title>
<style>p { color: red }</style></head><body><header><a href="/">Intranet</a></header>
<nav><ul><li>Home</li></ul></nav><div class="breadcrumbs">Start</div>
<main><header><h1>Travel</h1></header><script>track("visit")</script><!-- draft -->
<p>Book all <b>train</b>s through the caf\xe9 office in Leeds.<p hidden>Old rule.</p>
<h2>Receipts<a class="headerlink">#</a></h2>
<ul><li><p>Receipts are due within 14 days of the journey.</p></ul>
<table><tr><th>City<th>Rate<tr><td><p>Oslo</p><td>90&nbsp;&euro;</table></main>
<footer>Imprint</footer></body></html>"""


def write_handbook(folder):
    folder.mkdir(exist_ok=True)
    (folder / "travel.html").write_bytes(PAGE.encode("cp1252"))
    lines = (
        "Staff get 28 days of paid leave",
        "in each year. Unused days lapse at the end of March.",
    )
    leave = [(20, "Leave"), (14, "Allowance"), *((10, line) for line in lines)]
    (folder / "leave.pdf").write_bytes(pdf(leave))
    salary = (0, "Salaries are paid on the 25th day of every month.")
    pay = word((1, "Pay"), (2, "Dates"), salary, [["Grade", "Pay"], ["A", "100"]])
    (folder / "pay.docx").write_bytes(pay)
    return folder
