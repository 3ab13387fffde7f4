"""Columns of any stored type as text or numbers, so that the format leaves no trace."""

import polars as pl

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "null", "NULL", "\\N")
# Such as EU, or several in one cell.
CODE = r"^[A-Z]{2,5}( ?[;,] ?[A-Z]{2,5})*$"
_MISSING_NUMBER = sorted({word.lower() for word in MISSING} | {"none", "-", "?", "n.a."})
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_LARGEST_EXACT = {"Float64": 2**53, "Float32": 2**24}
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_COMMA_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_POINT_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"
_SPACE_THOUSANDS = r"^[+-]?\d{1,3}([ '’]\d{3})+([.,]\d*)?$"
_DECIMAL_COMMA = r"^[+-]?\d*,\d+(e[+-]?\d+)?$"


class CellError(Exception):
    """A bad value. The table adds the file, the line and the column."""

    def __init__(self, row: int, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.row, self.cause, self.fix = row, cause, fix


def refuse(bad: pl.Series, values: pl.Series, cause: str, fix: str) -> None:
    """Raise for the first value that is marked as bad."""
    if bad.any():
        row = int(bad.arg_true()[0])
        raise CellError(row, f"{str(values[row])[:60]!r} {cause}", fix)


def choose(mask: pl.Series, chosen: pl.Series, otherwise: pl.Series) -> pl.Series:
    return chosen.zip_with(mask.fill_null(False), otherwise)


def blank_where(mask: pl.Series, values: pl.Series) -> pl.Series:
    return values.set(mask.fill_null(False), None) if mask.any() else values


def is_nested(column: pl.Series) -> bool:
    return column.dtype.is_nested() or column.dtype == pl.Object


def as_text(column: pl.Series) -> pl.Series:
    """Trimmed, composed (NFC) text, and null for an empty cell. The number 7.0 is `7`."""
    if is_nested(column):
        first = next((row for row, cell in enumerate(column) if cell is not None), None)
        if first is None:
            return pl.Series([None] * len(column), dtype=pl.String)
        raise CellError(
            first, "a list or an object was found where a single value is needed", "give one value"
        )
    if column.dtype.is_float() or column.dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0+$", "").replace({"NaN": None, "-0": "0"})
    if column.dtype == pl.Datetime:
        text = column.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
        return text.str.strip_suffix(" 00:00:00")
    try:
        text = column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise CellError(0, f"values of type {column.dtype} are not text", "store text") from None
    if column.dtype.is_integer():
        return text
    text = text.str.strip_chars()
    if text.str.len_bytes().sum() != text.str.len_chars().sum():
        text = text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    return blank_where(text == "", text)


def as_ids(column: pl.Series) -> pl.Series:
    if largest := _LARGEST_EXACT.get(str(column.dtype)):
        rounded = column.is_not_nan() & (column.abs() > largest)
        refuse(rounded, column, "is too large for a float to hold exactly", "store ids as text")
    return as_text(column)


def as_labels(column: pl.Series) -> pl.Series:
    """Text in which `NA` and its kin are null, except for `NA` among codes such as `EU`."""
    text = as_text(column)
    is_missing = text.is_in(MISSING)
    if not is_missing.any():
        return text
    rest = text.filter(~is_missing)
    if len(rest) and rest.str.contains(CODE).all():
        is_missing &= text != "NA"
    return blank_where(is_missing, text)


def as_numbers(column: pl.Series, decimal_comma: bool = False) -> pl.Series:
    """Float64, and null for a missing value. `decimal_comma` settles what `1,234` means."""
    if column.dtype == pl.Float32:
        # Widening would turn 0.1 into 0.10000000149, which the same data as CSV does not hold.
        return column.cast(pl.String).cast(pl.Float64)
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64)
    if column.dtype == pl.String:
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() == column.null_count():
            return numbers
    original = as_text(column)
    text = original.str.normalize("NFKC").str.to_lowercase().str.replace("−", "-", literal=True)
    text = blank_where(text.is_in(_MISSING_NUMBER) & (text != "nan"), text).replace(_TRUTH)
    text = choose(text.str.contains(_SPACE_THOUSANDS), text.str.replace_all("[ '’]", ""), text)
    numbers = _with_decimal_points(text, decimal_comma).cast(pl.Float64, strict=False)
    bad = numbers.is_null() & text.is_not_null()
    refuse(bad, original, "is not a number", "write a plain number such as 4.5")
    return numbers


def _with_decimal_points(text: pl.Series, decimal_comma: bool) -> pl.Series:
    """The values that can be read only one way tell how to read the rest of the column."""
    has_comma = text.str.contains(",", literal=True)
    if not has_comma.any():
        return text
    either = text.str.contains(_EITHER)
    european = text.str.contains(_DECIMAL_COMMA) | text.str.contains(_POINT_THOUSANDS)
    english = text.str.contains(_COMMA_THOUSANDS) | (text.str.contains(r"\.") & ~european)
    says_comma, says_point = (european & ~either).any(), (english & ~either).any()
    if says_comma == says_point and (says_comma or not decimal_comma):
        fix = "write numbers with a decimal point and no thousands separator"
        refuse(either & has_comma, text, "could have a decimal or a thousands comma", fix)
        refuse(either, text, "could have a decimal or a thousands point", fix)
    if says_point and not says_comma:
        european &= ~either
    swapped = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    plain = choose(text.str.contains(_COMMA_THOUSANDS), text.str.replace_all(",", ""), text)
    return choose(european, swapped, plain)


def is_number(cell: str) -> bool:
    """A loose test of one cell, to tell data from a header."""
    try:
        float(cell.replace(",", "").replace("−", "-"))
    except ValueError:
        return False
    return "_" not in cell
