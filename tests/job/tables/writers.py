"""A DataFrame as the bytes that other programs would save."""

import io
import struct
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import rdata
from rdata.parser import RObjectType


def sas_bytes(frame, deleted=()):
    """An uncompressed, 32-bit, little-endian data set: a page of metadata, and then a page for each 5 rows."""
    page, numeric = 4096, [pd.api.types.is_numeric_dtype(column) for _, column in frame.items()]
    widths = [8 if is_number else 64 for is_number in numeric]
    offsets, count = np.cumsum([0, *widths]), len(widths)
    names = b"".join(name.encode().ljust(32) for name in frame)
    subheaders = [
        struct.pack("<4s16xIII4xII16xI", b"\xf7" * 4, sum(widths), len(frame), len(deleted), count, 0, 5).ljust(
            480, b"\0"
        ),
        struct.pack("<4sI4x", b"\xf6" * 4, count),
        struct.pack("<iH30x", -3, 24 + len(names)) + names,
        struct.pack("<iH6x", -1, 8 + 8 * count)
        + b"".join(struct.pack("<HHH2x", 0, 32 + 32 * j, len(name)) for j, name in enumerate(frame))
        + bytes(8),
        struct.pack("<iH6x", -4, 8 + 12 * count)
        + b"".join(struct.pack("<II2xBx", offsets[j], widths[j], 1 if numeric[j] else 2) for j in range(count))
        + bytes(8),
        *[b"\xfe\xfb\xff\xff" + bytes(48)] * count,
    ]
    starts = 1024 + np.cumsum([0, *map(len, subheaders)])
    pointers = b"".join(struct.pack("<II4x", starts[j], len(part)) for j, part in enumerate(subheaders))
    meta = struct.pack("<16xHHH2x", 0, len(subheaders), len(subheaders)) + pointers
    pages = [meta.ljust(1024, b"\0") + b"".join(subheaders)]
    rows = [
        b"".join(
            struct.pack("<d", cell) if is_number else ("" if pd.isna(cell) else cell).encode().ljust(64)
            for cell, is_number in zip(row, numeric, strict=True)
        )
        for row in frame.itertuples(index=False)
    ]
    for start in range(0, len(rows), 5):
        some = rows[start : start + 5]
        marks = sum(0x80 >> (row - start) for row in deleted if start <= row < start + 5)
        pages.append(struct.pack("<16xHH4x", 0x180 if marks else 0x100, len(some)) + b"".join(some) + bytes([marks]))
    header = bytearray(1024)
    header[12:32] = bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
    header[37], header[70] = 1, 20  # little-endian, UTF-8
    header[216:224] = b"9.0401M6"
    struct.pack_into("<III", header, 196, len(header), page, len(pages))
    return bytes(header) + b"".join(part.ljust(page, b"\0") for part in pages)


def workbook_bytes(*sheets, merged=(), hidden=()):
    """The sheets are Sheet1, Sheet2 and so on, after an empty one. `merged` are ranges of each, such as "A2:A9"."""
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
        for cells in merged:
            sheet.merge_cells(cells)
    for title in hidden:
        workbook[title].sheet_state = "hidden"
    workbook.save(buffer)
    return buffer.getvalue()


def sheet_of(frame):
    return [list(frame), *frame.to_numpy(dtype=object).tolist()]


def readstat_bytes(writer, frame, **options):
    """`writer` is sav, dta or xport."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        getattr(pyreadstat, f"write_{writer}")(frame, path, **options)
        return path.read_bytes()


def rds_bytes(frame, file_type="rds", **attributes):
    """Each keyword gives one column its R attributes, as in `day={"class": "Date"}`."""
    texts = {name: pd.StringDtype("python") for name in frame.select_dtypes("str")}  # what rdata can write
    saved = frame.astype(texts).set_axis(pd.RangeIndex(1, len(frame) + 1))
    data = rdata.conversion.convert_python_to_r_data(
        {"patients": saved} if file_type == "rda" else saved, file_type=file_type
    )
    for name, given in attributes.items():
        _set_attributes(data.object.value[frame.columns.get_loc(name)], given)
    return rdata.unparser.unparse_data(data, file_type=file_type)


def _set_attributes(node, given):
    converter = rdata.conversion.ConverterFromPythonToR()
    plain = {
        name: np.array(list(value.values()) if isinstance(value, dict) else value, ndmin=1)
        for name, value in given.items()
    }
    node.attributes, node.info.attributes = converter.convert_to_r_attributes(plain), True
    pair = node.attributes
    for value in given.values():
        assert pair.info.type == RObjectType.LIST
        if isinstance(value, dict):  # a named vector
            _set_attributes(pair.value[0], {"names": list(value)})
        pair = pair.value[1]


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()
