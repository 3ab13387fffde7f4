"""When each item of a log was available: by two columns of the item table, or by a stock table."""

import numpy as np

from recoeval.cases.logs.periods import LEAST_EPOCH, LogColumns
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import ITEM_NAMES, TIME_NAMES, Schema
from recoeval.io.tables.table import Table, announce
from recoeval.model.arrays import Floats, Ints, Ragged
from recoeval.model.corpus import Corpus, Periods
from recoeval.model.errors import InputError
from recoeval.model.places import Place

_DAY = 86_400
_AMOUNTS = (
    *("stock", "in_stock", "quantity", "qty", "available", "is_available", "on_hand", "units"),
    *("inventory", "stock_level", "stock_qty", "quantity_on_hand", "units_in_stock", "count"),
)


def periods_between(table: Table, columns: LogColumns) -> Periods:
    """Read the item table's two dates. An empty one is no bound, and each row is a period."""
    codes, ids = table.codes("id")
    starts, stops = (
        np.full(len(table), np.nan) if name is None else table.times(name)
        for name in (columns.available_from, columns.available_until)
    )
    # The last day counts as a whole, where the column has no times of day.
    is_day = (np.isnan(stops) | ((stops >= LEAST_EPOCH) & (stops % _DAY == 0))).all()
    stops = stops + _DAY if is_day else np.nextafter(stops, np.inf)
    if (is_reversed := stops <= starts).any():
        fix = "check case.columns.available_from and case.columns.available_until"
        place = table.place(int(is_reversed.argmax()))
        raise InputError("an item's last date is before its first", place, fix)
    starts, stops = np.nan_to_num(starts, nan=-np.inf), np.nan_to_num(stops, nan=np.inf)
    return _joined(len(ids), codes, starts, stops)


def read_stock(path: Place, columns: LogColumns, item_column: str) -> tuple[Corpus, list[str]]:
    """Read a table of stock by date as items with their periods, and observations.

    Where some row has no stock, a row holds until the item's next one. Otherwise the table lists
    what was in stock, so an item is out of stock on a date that lacks it.
    """
    roles = {
        "stock_item": (*[item_column] * (not item_column.isdigit()), *ITEM_NAMES, "id"),
        "stock_date": (*TIME_NAMES, "day", "dt", "snapshot_date", "as_of", "updated_at"),
        "stock": _AMOUNTS,
    }
    required = "stock_item", "stock_date"
    schema = Schema("stock table", roles, required, setting="case.columns", trusts_order=False)
    table = read_table(path, schema, columns.model_dump(include=set(roles)))
    if not table.has("stock") and table.others and columns.stock is None:
        cause = f"no column of the stock table is named as an amount: it has {table.others[0]!r}"
        fix = "name it with case.columns.stock=NAME, or set that to none if each row is in stock"
        raise InputError(cause, table.origin, fix)
    (codes, ids), times = table.codes("stock_item"), table.times("stock_date", required=True)
    order = np.lexsort((times, codes))
    codes, times = codes[order], times[order]
    # Several rows of one date are warehouses or sizes, of which one in stock is enough.
    firsts = np.flatnonzero((np.diff(codes, prepend=-1) != 0) | (np.diff(times, prepend=0) != 0))
    has_stock = np.ones(len(table), bool)
    if table.has("stock"):
        has_stock = table.numbers("stock", required=True)[order] > 0
    lists_stock = has_stock.all()
    codes, times, has_stock = codes[firsts], times[firsts], np.maximum.reduceat(has_stock, firsts)
    notes = announce(table)
    if lists_stock:
        dates = np.append(np.unique(times), np.inf)
        stops = dates[np.searchsorted(dates, times, side="right")]
        notes.append(
            "No row of the stock table is out of stock, so an item counts as unavailable on each "
            "of the table's dates that lacks it."
        )
    else:
        stops = np.where(np.diff(codes, append=-1) == 0, np.append(times[1:], np.inf), np.inf)
    periods = _joined(len(ids), codes[has_stock], times[has_stock], stops[has_stock])
    return Corpus(ids, available=periods), notes


def _joined(size: int, codes: Ints, starts: Floats, stops: Floats) -> Periods:
    """Sort the periods by item, and join those that follow each other without a gap."""
    order = np.lexsort((stops, starts, codes))
    codes, starts, stops = codes[order], starts[order], stops[order]
    opens = np.ones(len(codes) + 1, bool)
    opens[1:-1] = (np.diff(codes) != 0) | (starts[1:] != stops[:-1])
    firsts, lasts = np.flatnonzero(opens[:-1]), np.flatnonzero(opens[1:])
    spans = Ragged.from_pairs(size, codes[firsts], np.arange(len(firsts)))
    return Periods(spans, starts[firsts], stops[lasts])
