import zipfile

import openpyxl
import pytest

from xaihelpers.data.applicants import InputSchema, read_applicants
from xaihelpers.errors import InputError
from xaihelpers.io.tables import read_table

SCHEMA = InputSchema(features={"amount": {}, "job": {"kind": "categorical"}})
HEADER = ["amount", "job", "other"]
ODS_CONTENT = """<office:document-content
xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"
xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"
xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0"><office:body><office:spreadsheet>
<table:table table:name="Loans">{}</table:table>
</office:spreadsheet></office:body></office:document-content>"""


def write_workbook(path, rows, merged_ranges=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for merged_range in merged_ranges:
        workbook.active.merge_cells(merged_range)
    workbook.save(path)
    return path


def write_workbook_with_cell_xml(path, cell_xml):
    """Write two applicants, with ``cell_xml`` as the cell A3."""
    write_workbook(path, [HEADER, [1, "Sales"], [2, "Sales"]])
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    original_xml = b'<c r="A3" t="n"><v>2</v></c>'
    assert original_xml in members["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(original_xml, cell_xml.encode()))
    return path


def test_merged_ranges_are_filled_except_in_title_and_comment_rows(tmp_path):
    rows = [
        [None, "Loans by job"],
        [None, *HEADER],
        [None, 1, "Sales", "a"],
        [None, 2, None, "b"],
        [None, 3, "Clerk"],
        [None, 4, None, "d"],
        [None, "Source: the branches"],
    ]
    path = write_workbook(tmp_path / "loans.xlsx", rows, ["B1:D1", "C3:C4", "C5:D5", "B7:D7"])
    table = read_table(path).fillna("")
    assert table.job.tolist() == ["Sales", "Sales", "Clerk", "", ""]
    assert table.other.tolist() == ["a", "b", "Clerk", "d", ""]


def test_merged_ranges_are_filled_in_ods_file(tmp_path):
    def format_cell(text, attributes=""):
        start_tag = f'<table:table-cell office:value-type="string" {attributes}>'
        return f"{start_tag}<text:p>{text}</text:p></table:table-cell>"

    rows = [
        format_cell("amount") + format_cell("job"),
        format_cell(1) + format_cell("Sales", 'table:number-rows-spanned="2"'),
        format_cell(2) + "<table:covered-table-cell/>",
        format_cell(3) + "<table:table-cell/>",
    ]
    rows_xml = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "loans.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", ODS_CONTENT.format(rows_xml))
    assert read_table(tmp_path / "loans.ods").job.fillna("").tolist() == ["Sales", "Sales", ""]


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        (["=12*15", "Sales"], "'amount' has a formula with no saved value in cell A3"),
        ([2, "=B2"], "'job' has a formula with no saved value in cell B3"),
        (["=A2", "=B2", "=C2"], "cell A3"),
    ],
)
def test_uncached_formula_error_names_the_cell(tmp_path, last_row, message):
    path = write_workbook(tmp_path / "new.xlsx", [HEADER, [1, "Sales", 1], last_row])
    with pytest.raises(InputError, match=rf"(?s)new\.xlsx.*{message}"):
        read_applicants(path, SCHEMA)


def test_uncached_formula_in_unused_column_or_totals_row_is_ignored(tmp_path):
    rows = [["id", *HEADER], ["a", 1, "Sales", "=B2*2"], ["Total", "=SUM(B2:B2)"]]
    path = write_workbook(tmp_path / "new.xlsx", rows)
    assert read_applicants(path, SCHEMA).X.amount.tolist() == [1]


@pytest.mark.parametrize(
    ("cell_xml", "expected"),
    [
        ('<c r="A3"><f>A2/2</f><v>0.5</v></c>', 0.5),
        ('<c r="A3"><f t="shared" si="0"/><v>7</v></c>', 7),
        ('<c r="A3" t="str"><f>""</f><v></v></c>', -1),
        ('<c r="A3" t="e"><f>1/0</f><v>#DIV/0!</v></c>', -1),
    ],
)
def test_formula_cell_is_read_as_cached_value(tmp_path, cell_xml, expected):
    path = write_workbook_with_cell_xml(tmp_path / "new.xlsx", cell_xml)
    assert read_applicants(path, SCHEMA).X.amount.fillna(-1).tolist() == [1, expected]


@pytest.mark.parametrize(
    "cell_xml", ['<c r="A3"><f>A2*2</f></c>', '<c r="A3"><f>A2*2</f><v>0</v></c>']
)
def test_absent_or_placeholder_formula_value_raises_error(tmp_path, cell_xml):
    path = write_workbook_with_cell_xml(tmp_path / "new.xlsx", cell_xml)
    with pytest.raises(InputError, match="cell A3"):
        read_applicants(path, SCHEMA)
