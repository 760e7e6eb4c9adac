"""The properties of workbook cells that Calamine does not expose, read from the file's XML."""

import re
import zipfile
from xml.etree import ElementTree

BUILT_IN_PERCENTAGE_FORMAT_IDS = {"9", "10"}  # 0% and 0.00%
# A percent sign that is quoted or escaped is a literal, and does not scale the number.
LITERAL_PATTERN = r'"[^"]*"|\\.'
FORMULA_TAG_PATTERN = re.compile(rb"<(?:\w+:)?f[ >/]")
FORMULA_CELL_PATTERN = re.compile(
    rb'<(?:\w+:)?c(?P<attributes>[^>]* r="(?P<letters>[A-Z]+)(?P<row>\d+)"[^>]*)>\s*'
    rb"<(?:\w+:)?f(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)\s*"
    rb"(?P<value_tag><(?:\w+:)?(?:v|is)\b[^>]*>(?P<value>[^<\s]*))?"
)
RECALCULATION_PATTERN = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
ODS_TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

type CellPosition = tuple[int, int]
"""A 0-based row index and column index."""
type CellRange = tuple[CellPosition, CellPosition]
"""The first and the last cell of a range."""


def find_uncached_formulas(archive: zipfile.ZipFile, sheet_name: str) -> dict[CellPosition, str]:
    """Return the formula cells of the sheet ``sheet_name`` that have no cached value.

    The result maps each cell's position to its reference, such as ``C2``.
    """
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    sheet_xml = archive.read(_find_sheet_path(archive, sheet_name))
    if not FORMULA_TAG_PATTERN.search(sheet_xml):
        return {}
    # XlsxWriter saves the placeholder 0 for every formula, and requests a recalculation.
    has_placeholders = RECALCULATION_PATTERN.search(archive.read("xl/workbook.xml")) and all(
        cell["value"] == b"0" for cell in FORMULA_CELL_PATTERN.finditer(sheet_xml)
    )
    references = {}
    for cell in FORMULA_CELL_PATTERN.finditer(sheet_xml):
        # The saved result of a text formula can be empty.
        has_text = cell["value_tag"] and re.search(rb't="(?:str|inlineStr)"', cell["attributes"])
        if has_placeholders or not (cell["value"] or has_text):
            position = (int(cell["row"]) - 1, _parse_column_letters(cell["letters"]))
            references[position] = (cell["letters"] + cell["row"]).decode()
    return references


def find_ods_merged_ranges(archive: zipfile.ZipFile, sheet_name: str) -> list[CellRange]:
    """Return the merged cell ranges of the sheet ``sheet_name`` in the ODS file ``archive``."""
    content = archive.read("content.xml")
    if b"-spanned=" not in content:
        return []
    sheets = ElementTree.fromstring(content).iter(f"{ODS_TABLE_NAMESPACE}table")
    sheet = next(sheet for sheet in sheets if sheet.get(f"{ODS_TABLE_NAMESPACE}name") == sheet_name)
    ranges = []
    row_index = 0
    for row in sheet.iter(f"{ODS_TABLE_NAMESPACE}table-row"):
        column_index = 0
        for cell in row:
            last_row_index = row_index + _get_ods_count(cell, "rows-spanned") - 1
            last_column_index = column_index + _get_ods_count(cell, "columns-spanned") - 1
            if (last_row_index, last_column_index) != (row_index, column_index):
                ranges.append(((row_index, column_index), (last_row_index, last_column_index)))
            column_index += _get_ods_count(cell, "columns-repeated")
        row_index += _get_ods_count(row, "rows-repeated")
    return ranges


def _get_ods_count(element: ElementTree.Element, name: str) -> int:
    return int(element.get(f"{ODS_TABLE_NAMESPACE}number-{name}", 1))


def find_percentage_cells(archive: zipfile.ZipFile, sheet_name: str) -> dict[int, set[int]]:
    """Return the cells of the sheet ``sheet_name`` that have a percentage format.

    The result maps each 0-based column index to a set of 0-based row indices.
    """
    style_indices = _find_percentage_styles(archive)
    if not style_indices:
        return {}
    style_pattern = b"|".join(b"%d" % index for index in style_indices)
    cell_pattern = rb'<(?:\w+:)?c(?=[^>]* s="(?:%s)")[^>]* r="([A-Z]+)(\d+)"' % style_pattern
    sheet_xml = archive.read(_find_sheet_path(archive, sheet_name))
    rows_by_letters: dict[bytes, set[int]] = {}
    for match in re.finditer(cell_pattern, sheet_xml):
        column_letters, row_number = match.groups()
        rows_by_letters.setdefault(column_letters, set()).add(int(row_number) - 1)
    return {_parse_column_letters(letters): rows for letters, rows in rows_by_letters.items()}


def _find_percentage_styles(archive: zipfile.ZipFile) -> list[int]:
    """Return the indices of the cell styles in ``archive`` that have a percentage format."""
    if "xl/styles.xml" not in archive.namelist():
        return []
    stylesheet = ElementTree.fromstring(archive.read("xl/styles.xml"))
    format_ids = BUILT_IN_PERCENTAGE_FORMAT_IDS | {
        number_format.get("numFmtId")
        for number_format in stylesheet.iterfind("{*}numFmts/*")
        if "%" in re.sub(LITERAL_PATTERN, "", number_format.get("formatCode", ""))
    }
    styles = stylesheet.iterfind("{*}cellXfs/*")
    return [index for index, style in enumerate(styles) if style.get("numFmtId") in format_ids]


def _parse_column_letters(letters: bytes) -> int:
    """Convert the column ``letters`` to a 0-based index: ``A`` is 0 and ``AA`` is 26."""
    column_number = 0
    for letter in letters:
        column_number = 26 * column_number + letter - ord("A") + 1
    return column_number - 1


def _find_sheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str:
    """Return the path in ``archive`` of the XML file of the sheet ``sheet_name``."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == sheet_name)
    relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    relationship = next(entry for entry in relationships if entry.get("Id") == relationship_id)
    target = relationship.attrib["Target"]
    return target[1:] if target.startswith("/") else f"xl/{target}"
