"""A table or a query in PostgreSQL, DuckDB or SQLite, as a source.

The database applies the window. All reads of one source are in one read-only
transaction, which ends when the source is dropped.
"""

import math
import os
import re
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import polars as pl
from polars.io.plugins import register_io_source

from recoeval.io.tables.cells import column_of
from recoeval.io.tables.schema import choose_part
from recoeval.io.tables.sources import Rows
from recoeval.model.errors import InputError, missing_extra
from recoeval.model.secrets import hide, remember

Fits = Callable[[Sequence[str]], bool]
# Takes a value, and returns the SQL that stands for it.
Bind = Callable[[int | str], str]

# A password may hold an unescaped @, / or #, and a table's name any character.
_URL = re.compile(
    r"[^:]+://(?:(?P<user>[^:/?#]*)(?::(?!\d+[/?#])(?P<password>[^/?#]*|[^@]*))?@)?"
    r"(?P<address>[^?#]*)(?:\?(?P<options>[^#]*))?(?:#(?P<part>.*))?",
    re.DOTALL,
)
_SQL_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)|\b[eE]'(?:\\.|''|[^'\\])*'|'[^']*'|"[^"]*"|\w[\w$]*"""
    r"|(?P<tag>\$\w*\$).*?(?P=tag)|\S",
    re.DOTALL,
)
_INTEGER = r"u?(tiny|small|big)?int(eger)?"
_FLOAT = r"real|float|double( precision)?"
_DECIMAL = r"numeric|decimal.*|u?hugeint"
_NUMBER = f"{_INTEGER}|{_FLOAT}|{_DECIMAL}"
_MOMENT = r"date|timestamp[\w ]*"
# Each unit of epoch times with its span, as `as_seconds` tells them apart. Smaller numbers may be
# a counter or a date such as 20240131.
_EPOCHS = (
    (1, 10**8, 10**11),
    (10**3, 10**11, 10**14),
    (10**6, 10**14, 10**17),
    (10**9, 10**17, 2**63 - 1),
)
_BATCH_ROWS = 100_000
_DAY, _YEAR_1000, _YEAR_9999 = 86_400, -30_610_224_000, 253_370_764_800


class Database(ABC):
    """What the databases share. Subclasses connect, and give their own dialect of SQL."""

    files: Sequence[tuple[str, str]] = ()
    _errors: tuple[type[Exception], ...]
    _fix: str
    # The schema and name of each table or view, and whether its name alone finds it.
    _TABLES: str
    _alias, _parameter = "AS t", "$"

    def __init__(self, origin: str, part: str | None, sql: str | None, fits: Fits) -> None:
        self.origin, self._lock = origin, threading.Lock()
        if part is not None and sql is not None:
            raise InputError("both a table and case.sql are given", origin, f"remove #{part}")
        with self._reading():
            self._connection = self._connect()
            weakref.finalize(self, self._connection.close)
            if sql is None:
                name, self._relation = self._table(part, fits)
                self.origin = f"{origin}#{name}"
            else:
                self._relation, self.origin = f"(\n{_one_query(sql)}\n)", f"{origin} (case.sql)"
                self._fix = "make case.sql one SELECT that only reads this database"
            self._types = self._types_in(self._relation)
        if not self._types:
            raise InputError("there are no columns", self.origin, "select some")
        self._fix = type(self)._fix

    def head(self, rows: int) -> pl.DataFrame:
        with self._reading():
            return self._fetch(*self._select(list(self._types), Rows(), f"LIMIT {rows:d}"))

    def scan(self, wanted: Rows) -> pl.LazyFrame:
        """Return rows that are fetched at each collect, with only the columns that it uses.

        A database's order is not defined, so it sorts them by all of `wanted.columns`.
        """
        names = [name for name in self._types if wanted.columns is None or name in wanted.columns]
        order = f"ORDER BY {', '.join(map(self._sort_key, names))}"

        def batches(
            columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            columns = columns or names
            limit = "" if rows is None else f"LIMIT {rows:d}"
            for batch in self._batches(*self._select(columns, wanted, f"{order} {limit}")):
                yield batch if predicate is None else batch.filter(predicate)

        types = self.head(0).schema
        return register_io_source(batches, schema=pl.Schema({name: types[name] for name in names}))

    def size(self, wanted: Rows) -> int:
        """Count the rows. A planner's estimate can be far out for a view or a join."""
        query, values = self._select([], Rows(window=wanted.window))
        with self._reading():
            return int(self._fetch(query, values).item())

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        return query.collect(engine="streaming")

    @abstractmethod
    def _connect(self) -> Any:
        """Connect, and begin the transaction."""

    @abstractmethod
    def _fetch(self, query: str, values: Sequence[int | str] = ()) -> pl.DataFrame:
        """Run one statement, and return all of its rows."""

    @abstractmethod
    def _types_in(self, relation: str) -> dict[str, str]:
        """Return each column's type in lower case."""

    def _batches(self, query: str, values: Sequence[int | str]) -> Iterator[pl.DataFrame]:
        with self._reading():
            rows = self._fetch(query, values)
        yield rows

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except self._errors as error:
            # Around the line with the cause, a driver quotes the SQL that wraps the user's own.
            message = re.split(r"(?:ERROR|FATAL):  |Failed to connect: ", hide(str(error)))[-1]
            cause = message.strip().partition("\n")[0]
            raise InputError(f"cannot read the database: {cause}", self.origin, self._fix) from None

    def _table(self, part: str | None, fits: Fits) -> tuple[str, str]:
        """Find a table in the catalog, and return its name and its quoted form."""
        short, full = {}, {}
        for schema, name, is_visible in self._fetch(self._TABLES).sort(pl.all()).rows():
            full[f"{schema}.{name}"] = relation = f"{_quoted(schema)}.{_quoted(name)}"
            short[name if is_visible else f"{schema}.{name}"] = relation
        tables = short if part is None else full | short
        if part is not None:
            spellings = (part, unquote(part), unquote(part).replace('"', ""))
            part = next((own for own in spellings if own in tables), part)

        def has_columns(name: str) -> bool:
            return fits(list(self._types_in(tables[name])))

        name = choose_part(list(tables), part, has_columns, "table", self.origin)
        return name, tables[name]

    def _select(
        self, names: Sequence[str], wanted: Rows, ending: str = ""
    ) -> tuple[str, list[int | str]]:
        """Return the query for these columns, or without any for the count, and its values."""
        values: list[int | str] = []
        where = "true"

        def bind(value: int | str) -> str:
            values.append(value)
            kind = "text" if isinstance(value, str) else "bigint"
            return f"CAST({self._parameter}{len(values)} AS {kind})"

        if wanted.window is not None:
            name, since, until = wanted.window
            first = math.floor(max(_YEAR_1000, -math.inf if since is None else since))
            last = math.ceil(min(_YEAR_9999, math.inf if until is None else until))
            where = f"{_column(name)} IS NULL OR {self._in_window(name, first, last, bind)}"
        cells = ", ".join(f"{self._cell(name)} AS {_quoted(name)}" for name in names)
        rows = f"{self._relation} {self._alias} WHERE {where}"
        return f"SELECT {cells or 'count(*)'} FROM {rows} {ending}", values

    def _sort_key(self, name: str) -> str:
        """Sort text by its bytes, so that no server's locale changes the order."""
        if re.fullmatch(f"{_NUMBER}|{_MOMENT}", self._types[name]):
            return _column(name)
        return f'CAST({_column(name)} AS text) COLLATE "C"'

    def _cell(self, name: str) -> str:
        """Select a column in a type that a Parquet file could have. Any other becomes text."""
        column, kind = _column(name), self._types[name]
        if re.fullmatch(rf"boolean|({_INTEGER}|{_FLOAT})(\[\d*\])?", kind):
            return column
        if re.fullmatch(_MOMENT, kind):
            return f"CASE WHEN isfinite({column}) THEN {column} END"
        if re.fullmatch(rf"({_DECIMAL})\[\d*\]", kind):
            return f"CAST({column} AS double precision[])"
        text = f"CAST({column} AS text{'[]' * kind.endswith(']')})"
        if re.fullmatch(_DECIMAL, kind):
            # Text keeps every digit of a long id. 7.50 becomes 7.5, and 7.00 becomes 7.
            return rf"regexp_replace({text}, '\.0*$|(\.\d*[1-9])0+$', '\1')"
        return text

    def _in_window(self, name: str, first: int, last: int, bind: Bind) -> str:
        column, kind = _column(name), self._types[name]
        if re.fullmatch(_MOMENT, kind):
            ends = (f"CAST({bind(_iso(end))} AS timestamp)" for end in (first, last))
            return f"{column} BETWEEN {' AND '.join(ends)}"
        if re.fullmatch(_NUMBER, kind):
            return _among_epochs(column, first, last, bind)
        return _among_days(f"CAST({column} AS text)", first, last, bind)


class Postgres(Database):
    _fix = "check the URL, the login and the server, and run again"
    _TABLES = """
        SELECT nspname::text, relname::text, pg_table_is_visible(c.oid)
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'
    """
    _BEGIN = """
        BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
        SET LOCAL TimeZone = 'UTC'; SET LOCAL client_encoding = 'UTF8';
        SET LOCAL standard_conforming_strings = on; SET LOCAL cursor_tuple_fraction = 1
    """

    def __init__(self, place: str, sql: str | None) -> None:
        try:
            from adbc_driver_postgresql import dbapi
        except ImportError:
            raise missing_extra("reading PostgreSQL", "postgres") from None
        url = _URL.fullmatch(place)
        # The rest of a password would be taken for the database or the table, and be printed.
        if url is None or re.match(r"[^?#]*@|[^/@]*@[^/]*/", place[url.start("address") :]):
            fix = "write a password's @ / ? and # as %40 %2F %3F and %23, or set PGPASSWORD"
            raise InputError("the database's URL cannot be read", fix=fix)
        # libpq would take a part of an unescaped password for the host, and print it.
        user, password = (unquote(url[key] or "") for key in ("user", "password"))
        remember(password)
        login = f"{quote(user, safe='')}:{quote(password, safe='')}@"
        # Without a timeout, a firewall makes the run hang. The URL's own comes later, and wins.
        timeout = "" if "PGCONNECT_TIMEOUT" in os.environ else "connect_timeout=20"
        options = "&".join(filter(None, (timeout, url["options"])))
        self._driver, self._url = dbapi, f"postgresql://{login}{url['address']}?{options}"
        self._errors, self._cursors = (dbapi.Error, pl.exceptions.PolarsError), count()
        super().__init__(
            f"postgresql://{url['address']}", url["part"] or None, sql, lambda _: False
        )

    def _connect(self) -> Any:
        connection = self._driver.connect(self._url, autocommit=True)
        with connection.cursor() as cursor:
            cursor.executescript(self._BEGIN)
        return connection

    def _fetch(self, query: str, values: Sequence[int | str] = ()) -> pl.DataFrame:
        # The driver's default wraps each statement in COPY, which takes no cursor.
        options = {"adbc.postgresql.use_copy": False}
        with self._connection.cursor(adbc_stmt_kwargs=options) as cursor:
            cursor.execute(query, values or None)
            return pl.DataFrame(cursor.fetch_arrow())

    def _batches(self, query: str, values: Sequence[int | str]) -> Iterator[pl.DataFrame]:
        name = f"recoeval_{next(self._cursors)}"
        with self._reading():
            self._fetch(f"DECLARE {name} NO SCROLL CURSOR FOR {query}", values)
        while True:
            with self._reading():
                batch = self._fetch(f"FETCH {_BATCH_ROWS} FROM {name}")
                if is_last := len(batch) < _BATCH_ROWS:
                    self._fetch(f"CLOSE {name}")
            yield batch
            if is_last:
                return

    def _types_in(self, relation: str) -> dict[str, str]:
        nulls = f"(SELECT e.* FROM (SELECT) o LEFT JOIN {relation} e ON false) t"
        names = self._fetch(f"SELECT json_object_keys(row_to_json(t.*)) FROM {nulls}").to_series()
        _refuse_twins(names.to_list(), self.origin)
        # COALESCE turns a domain into its base type.
        types = ", ".join(f"pg_typeof(COALESCE({_column(name)}, NULL))::text" for name in names)
        found = self._fetch(f"SELECT unnest(ARRAY[{types}]::text[]) FROM {nulls}").to_series()
        return dict(zip(names, found, strict=True))


class DuckDB(Database):
    _fix = "check that the file is complete, that nothing writes to it, and that it reads no other"
    _TABLES = """
        SELECT table_schema, table_name, table_schema = 'main' FROM information_schema.tables
    """

    def __init__(self, path: Path, part: str | None, sql: str | None, fits: Fits) -> None:
        try:
            import duckdb
        except ImportError:
            raise missing_extra("reading a DuckDB file", "duckdb") from None
        self._driver, self._path = duckdb, path
        self._errors = (duckdb.Error, pl.exceptions.PolarsError)
        super().__init__(str(path), part, sql, fits)

    def _connect(self) -> Any:
        off = "enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"
        config: dict[str, Any] = dict.fromkeys((*off, "python_enable_replacements"), False)
        connection = self._driver.connect(self._path.absolute(), read_only=True, config=config)
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; BEGIN")
        return connection

    def _fetch(self, query: str, values: Sequence[int | str] = ()) -> pl.DataFrame:
        return pl.DataFrame(self._result(query, values))

    def _result(self, query: str, values: Sequence[int | str] = ()) -> Any:
        # Unlike the other drivers, this one would run every statement in the text.
        if len(self._connection.extract_statements(query)) > 1:
            raise _several_statements()
        return self._connection.sql(query, params=values or None)

    def _types_in(self, relation: str) -> dict[str, str]:
        rows = self._result(f"DESCRIBE SELECT * FROM {relation} AS t").fetchall()
        return {name: kind.lower() for name, kind, *_ in rows}

    def _cell(self, name: str) -> str:
        if re.match(r"struct|map|.*\]\[", self._types[name]):
            return f"CAST(to_json({_column(name)}) AS text)"
        return super()._cell(name)


class SQLite(Database):
    """Each cell has its own type here. Rows keep the order in the file, as a CSV file's do."""

    _fix, _parameter = "check that the file is complete and not locked", "?"
    _TABLES = """
        SELECT 'main', name, true FROM sqlite_master
        WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_'
    """

    def __init__(self, path: Path, part: str | None, sql: str | None, fits: Fits) -> None:
        import sqlite3

        self._driver, self._path, self._errors = sqlite3, path, (sqlite3.Error, UnicodeError)
        # An index would change the order of the rows.
        self._alias += " NOT INDEXED" * (sql is None)
        super().__init__(str(path), part, sql, fits)

    def _connect(self) -> Any:
        # A database in WAL mode cannot be opened in a read-only folder unless called immutable.
        path = self._path.absolute()
        frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
        address = f"{path.as_uri()}?mode=ro{'&immutable=1' * frozen}"
        connection = self._driver.connect(address, uri=True, check_same_thread=False)
        connection.execute("BEGIN")
        return connection

    def _fetch(self, query: str, values: Sequence[int | str] = ()) -> pl.DataFrame:
        cursor = self._connection.execute(query, values)
        columns: dict[str, list[Any]] = {column[0]: [] for column in cursor.description}
        while rows := cursor.fetchmany(50_000):
            for column, cells in zip(columns.values(), zip(*rows, strict=True), strict=True):
                column += cells
        return pl.DataFrame({name: column_of(cells) for name, cells in columns.items()})

    def _types_in(self, relation: str) -> dict[str, str]:
        return dict.fromkeys(self._fetch(f"SELECT * FROM {relation} LIMIT 0").columns, "")

    def scan(self, wanted: Rows) -> pl.LazyFrame:
        """Fetch the rows now, since only all of a column's cells tell its type."""
        names = list(wanted.columns or self._types)
        [rows] = self._batches(*self._select(names, wanted))
        return rows.lazy()

    def _cell(self, name: str) -> str:
        return _column(name)

    def _in_window(self, name: str, first: int, last: int, bind: Bind) -> str:
        column = _column(name)
        days, epochs = (among(column, first, last, bind) for among in (_among_days, _among_epochs))
        return f"CASE typeof({column}) WHEN 'text' THEN {days} ELSE {epochs} END"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _column(name: str) -> str:
    return f"t.{_quoted(name)}"


def _iso(seconds: int) -> str:
    return f"{datetime.fromtimestamp(min(max(seconds, _YEAR_1000), _YEAR_9999), UTC):%Y-%m-%d %X}"


def _among_epochs(column: str, first: int, last: int, bind: Bind) -> str:
    spans = [(max(first * unit, low), min(last * unit, high)) for unit, low, high in _EPOCHS]
    inside = (
        f"{column} BETWEEN {bind(low)} AND {bind(high)}" for low, high in spans if low <= high
    )
    return " OR ".join((f"{column} < {_EPOCHS[0][1]}", *inside))


def _among_days(text: str, first: int, last: int, bind: Bind) -> str:
    """Filter the times that start with an ISO date. A zone moves one by less than a day."""
    days = " AND ".join(bind(_iso(end)[:10]) for end in (first - _DAY, last + _DAY))
    return f"{text} NOT LIKE '____-__-__%' OR substr({text}, 1, 10) BETWEEN {days}"


def _one_query(sql: str) -> str:
    """Return the text before its closing semicolon, so that it can stand in parentheses."""
    tokens = [token for token in _SQL_TOKEN.finditer(sql) if not token["comment"]]
    end = next((token.start() for token in tokens if token[0] == ";"), len(sql))
    if any(token.start() > end and token[0] != ";" for token in tokens):
        raise _several_statements()
    return sql[:end]


def _several_statements() -> InputError:
    return InputError("there is more than one statement", "case.sql", "write one SELECT")


def _refuse_twins(names: Sequence[str], origin: str) -> None:
    if twins := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two columns are named {twins[0]!r}", origin, "select one, or rename it")
