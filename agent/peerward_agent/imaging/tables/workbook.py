"""The visible sheets of a workbook, as text."""

import zipfile
from io import BytesIO

from peerward_agent.imaging import limits
from peerward_agent.imaging.disk import Unreadable

FAILED_FORMULA = "#N/A"
"""Stands for any of a spreadsheet's errors. It says nothing, and a blank may mean "no"."""
_UNPACKED_BYTES = 4 * limits.TABLE_BYTES


def read_workbook(data: bytes) -> list[tuple[str, list[list[str]]]]:
    from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

    sheets = []
    try:
        parts = zipfile.ZipFile(BytesIO(data)).infolist() if data.startswith(b"PK") else []
        if sum(part.file_size for part in parts) > _UNPACKED_BYTES:
            raise Unreadable("too large", lasting=False)
        book = CalamineWorkbook.from_filelike(BytesIO(data))
        for about in book.sheets_metadata:
            if about.visible != SheetVisibleEnum.Visible:
                continue
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
            last_row, last_column = sheet.end or (0, 0)
            if (last_row + 1) * (last_column + 1) > limits.TABLE_CELLS:
                raise Unreadable("too large", lasting=False)
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            rows = [
                [FAILED_FORMULA if isinstance(cell, CellError) else _as_typed(cell) for cell in row]
                for row in cells
            ]
            # A cell merged over several rows, such as a patient's id, is stored in the first only.
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                for row in rows[top + 1 : bottom + 1] if left <= last_column else ():
                    row[left] = rows[top][left]
            sheets.append((about.name, rows))
    except (CalamineError, zipfile.BadZipFile) as error:
        if "limit exceeded" in str(error):
            raise Unreadable("too large", lasting=False) from None
        raise Unreadable(
            "it is damaged, has a password, or is not a workbook. Save it again as xlsx"
        ) from None
    return sheets


def _as_typed(cell: object) -> str:
    """A workbook holds every number as a float, ids too."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
