"""The rows of a group, from a file, a `csv.DictReader` or dicts."""

import codecs
import csv
import io
import itertools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from .errors import BadInput

Rows: TypeAlias = Iterable[Mapping[str, object]] | str | os.PathLike[str]
_BOM = "\ufeff"


def table_keys(rows: Rows) -> dict[str, object]:
    """The keys of a job file for some rows. What came from a file goes as text, which the master reads."""
    if isinstance(rows, str | os.PathLike):
        return {"csv": _read(Path(rows))}
    if isinstance(rows, csv.DictReader):
        return {"csv": _rewrite(rows)}
    if isinstance(rows, Mapping | bytes) or not isinstance(rows, Iterable):
        raise BadInput("give the rows as a list of dicts, a csv.DictReader, or the path of a CSV or TSV file")
    return {"rows": [_cells(at, row) for at, row in enumerate(rows)]}


def known_values(group: Mapping[str, Any]) -> list[dict[str, str]]:
    """What the lines, rows or grid of a group in a job file give its tasks' placeholders. It is never empty."""
    text, axes = group.get("csv", "").removeprefix(_BOM), group.get("grid", [])
    table = csv.DictReader(io.StringIO(text), delimiter="\t" if "\t" in text.partition("\n")[0] else ",")
    choices = [[(name, value) for value in values] for axis in axes for name, values in axis.items()]
    lines = [{"line": line} for line in group.get("lines", ()) if line]
    return lines or group.get("rows") or list(table) or list(map(dict, itertools.product(*choices))) or [{}]


def _read(path: Path) -> str:
    try:
        saved = path.read_bytes()
        return saved.decode("utf-16" if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except OSError as error:
        raise BadInput(f"cannot read the rows in {path}: {error.strerror}") from error
    except ValueError as error:
        raise BadInput(f"cannot read the rows in {path}: {error}; save it as CSV in UTF-8") from error


def _rewrite(reader: "csv.DictReader[str]") -> str:
    """Its dicts would hide rows of another length, and names that are there twice."""
    text = io.StringIO()
    try:
        names = list(reader.fieldnames or ())
        if names and names[0].startswith(_BOM):
            # The mark has kept the reader from seeing any quotes around the first name.
            start = names[0].removeprefix(_BOM)
            names[0], dialect = start, reader.reader.dialect
            if start.startswith('"'):
                names = next(csv.reader([dialect.delimiter.join(names)], dialect))
        filler = [] if reader.restval is None else [reader.restval]
        rows = (row + filler * (len(names) - len(row)) if row else row for row in reader.reader)
        csv.writer(text).writerows([names, *rows])
    except (csv.Error, ValueError) as error:
        raise BadInput(f"cannot read the rows: {error}") from error
    return text.getvalue()


def _cells(at: int, row: Any) -> dict[str, str]:
    if not isinstance(row, Mapping):
        raise BadInput(f"rows[{at}] is no dict; give each row as names and values")
    if None in row:
        raise BadInput(f"rows[{at}] has more values than there are names")
    if missing := [name for name, cell in row.items() if cell is None]:
        raise BadInput(f'rows[{at}] has no value for {missing[0]!r}; give "" for an empty one')
    return {str(name).removeprefix(_BOM): str(cell) for name, cell in row.items()}
