"""Reads a log of impressions, and makes a case with a query for each query, user or context."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from recoeval.cases.logs.further import further_of
from recoeval.cases.logs.parts import Parts
from recoeval.cases.logs.periods import daily_rows, described, extent, last_date, moment_of
from recoeval.cases.logs.rows import Log
from recoeval.io.layouts import IMPRESSIONS, MIND_IMPRESSIONS, OPEN_BANDIT
from recoeval.io.tables.cells import encoded
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import ITEM_NAMES, TIME_NAMES, UNUSED, USER_NAMES, Schema
from recoeval.io.tables.sources import Source
from recoeval.io.tables.table import Table, announce
from recoeval.model.arrays import Floats, Ints, Mask, Ragged, offsets_from, stable_order
from recoeval.model.case import Case, Judgments, Queries
from recoeval.model.corpus import Corpus, Interactions
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.model.impressions import REQUEST_NAMES, Impressions
from recoeval.model.places import Place

_TEXT_NAMES = ("query", "query_text", "user_query", "search_query", "search_term", "keyword")
_SCHEMA = Schema(
    IMPRESSIONS,
    {
        "item": (*ITEM_NAMES, "news_id", "ad_id", "listing_id", "object_id", "result_id"),
        "request": REQUEST_NAMES,
        "query": ("query_id", "qid", *_TEXT_NAMES),
        "text": _TEXT_NAMES,
        "user": USER_NAMES,
        "position": ("position", "pos", "rank", "slot", "ordinal", "display_position"),
        "reward": (
            *("click", "clicked", "is_click", "is_clicked", "was_clicked", "click_bool"),
            *("reward", "label", "rating"),
        ),
        "event": ("action_name", "event_type", "event_name", "action"),
        "time": TIME_NAMES,
        "propensity": ("propensity", "propensity_score", "pscore", "action_prob"),
        "arm": ("arm", "variant", "ab_group", "test_group"),
    },
    required=("item",),
    numeric=("position", "propensity"),
    setting="case.columns",
    trusts_order=False,
)
_DEEPEST = 1_000_000


def load_case(
    path: Place | Source,
    columns: Mapping[str, str | None],
    context: Sequence[str] | None,
    cutoff: str | None,
    position_bias: tuple[float, ...] | None,
) -> Case:
    table = _read(path, columns, context)
    notes = announce(table)
    items, item_ids = table.codes("item")
    rewards = table.numbers("reward", required=True)
    if rewards.min() == rewards.max() != 0:
        cause = f"every row has the reward {rewards[0]:g}, so what was shown in vain is missing"
        raise InputError(cause, table.origin, "log every shown item, or use case=interactions")
    first_position = _first_position(table)
    contexts = _context_columns(table, context)
    training = None
    if cutoff is not None:
        times, is_earlier, note = _before_cutoff(table, cutoff)
        clicks = np.flatnonzero(is_earlier & (rewards > 0))
        training = _training(table.take(clicks), contexts, items[clicks], times[clicks])
        later = np.flatnonzero(~is_earlier)
        table, items, rewards = table.take(later), items[later], rewards[later]
        notes.append(note)
    owners, ids = _askers(table, contexts)
    order, requests = _by_request(table, owners, first_position)
    rows = Ragged(offsets_from(np.bincount(owners)), items[order], rewards[order])
    positions = None
    if first_position is not None:
        positions = (table.numbers("position") - first_position).astype(np.int32)[order]
        _refuse_shared_positions(table, order, requests, positions)
    log = Impressions(
        rows,
        requests,
        positions,
        _propensities(table)[order] if table.has("propensity") else None,
        table.labels("arm").take(order) if table.has("arm") else None,
        _checked_curve(position_bias, positions),
    )
    if table.has("request"):
        hashes = table.take(order[log.starts_request]).ids("request").hash().to_numpy()
        log = replace(log, request_hashes=hashes, request_column=table.name_of("request"))
    queries = _queries(table.take(order[rows.offsets[:-1]]), ids, contexts, training)
    count = int(log.request_counts.sum())
    asked = next((role for role in ("query", "user") if table.has(role)), "request")
    notes.append(
        f"The log has {len(order):,} shown items in {count:,} requests, with the reward in column "
        f"{table.name_of('reward')!r}. The system is asked once for each "
        f"{'context' if contexts else asked if table.has(asked) else 'log'}."
    )
    if count == len(order):
        notes.append(
            "No request id joins the rows (case.columns.request), so each row counts as a "
            "request, and values are for one shown item."
        )
    return Case(
        replace(queries, shown=_logged_ranking(log, len(item_ids))),
        Corpus(item_ids),
        training,
        Judgments(impressions=log),
        details={"impressions": len(order), "requests": count},
        observations=notes,
        date=last_date(dated := _readable_times(table)),
        daily_rows={} if dated is None else daily_rows(Parts.of(dated)),
    )


def _readable_times(table: Table) -> Floats | None:
    # Without a cutoff nothing else needs the times, so unreadable ones stop no job.
    with suppress(InputError):
        return table.times("time") if table.has("time") else None
    return None


def _read(
    path: Place | Source, columns: Mapping[str, str | None], context: Sequence[str] | None
) -> Table:
    """Read the file as a row for each shown item."""
    schema = replace(_SCHEMA, extras=tuple(context or ()))
    table = read_table(path, schema, columns)
    if table.known is MIND_IMPRESSIONS:
        return _from_mind(table)
    if table.has("event") and not table.has("reward"):
        return _from_events(table)
    if not table.has("reward"):
        raise schema.lacks("reward", list(table.columns), table.origin)
    return table


def _from_mind(table: Table) -> Table:
    """Spread cells such as `N4-0 N8-1` over rows."""
    cells = table.strings("item").fill_null("").str.extract_all(r"\S+")
    lengths = cells.list.len().to_numpy().astype(np.int64)
    marked = cells.filter(lengths > 0).explode()
    kept = {name: table.columns[name] for name in table.roles.values()}
    spread = replace(table, columns=kept).take(np.arange(len(table)).repeat(lengths))
    return _with_columns(
        spread,
        item=marked.str.head(-2),
        click=marked.str.tail(1),
        position=pl.Series(np.arange(len(marked)) - offsets_from(lengths)[:-1].repeat(lengths)),
    ).with_role("reward", "click")


def _from_events(table: Table) -> Table:
    """Keep the impression events, and reward those whose item was clicked in the same request."""
    if not table.has("request"):
        raise _SCHEMA.lacks("request", list(table.columns), table.origin)
    events = pl.DataFrame({role: table.strings(role) for role in ("request", "item", "event")})
    kind, pair = pl.col("event").str.to_lowercase(), ("request", "item")
    is_shown, is_click = kind == "impression", kind.is_in(["click", "click_through"])
    marks = events.select(
        keep=is_shown & pl.struct(*pair, is_shown).is_first_distinct(),
        click=is_click.any().over(pair),
        stray=is_click & ~is_shown.any().over(pair),
    ).fill_null(False)
    if not marks["keep"].any():
        cause = "no event is an impression, so the log does not say what was shown"
        raise InputError(cause, table.origin, "log an event `impression` for each shown item")
    if stray := marks["stray"].sum():
        table = table.assuming(f"{stray:,} clicks have no impression event, and were left out.")
    table = _with_columns(table, click=marks["click"]).with_role("reward", "click")
    return table.take(marks["keep"].arg_true().to_numpy())


def _with_columns(table: Table, **columns: pl.Series) -> Table:
    roles = {name: name for name in columns if name in _SCHEMA.roles}
    return replace(table, columns={**table.columns, **columns}, roles={**table.roles, **roles})


def _refuse(table: Table, role: str, is_bad: Mask, cause: str, fix: str) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        cause = f"the {role} {table.numbers(role)[row]:g} {cause}"
        raise InputError(cause, table.place(row), table.fix(role, fix))


def _first_position(table: Table) -> int | None:
    """Return the number of the top position, 0 or 1, or None if the log has no positions."""
    if not table.has("position"):
        return None
    given = table.numbers("position", required=True)
    is_bad = (given < 0) | (given > _DEEPEST) | (given != np.floor(given))
    _refuse(table, "position", is_bad, "is no place in a list", "count from 0 or from 1")
    return min(1, int(given.min()))


def _propensities(table: Table) -> Floats:
    given = table.numbers("propensity", required=True)
    fix = "give the chance that this item stood at this position"
    _refuse(table, "propensity", (given <= 0) | (given > 1), "is not above 0 and at most 1", fix)
    return given


def _checked_curve(
    curve: tuple[float, ...] | None, positions: Ints | None
) -> tuple[float, ...] | None:
    if curve is not None and positions is not None and len(curve) <= positions.max():
        cause = f"the curve has {len(curve)} positions, and the log has {positions.max() + 1}"
        raise InputError(cause, "case.position_bias", "give a number for each position")
    return curve


def _context_columns(table: Table, context: Sequence[str] | None) -> list[str]:
    if context is not None:
        return [table.name_of(name) for name in context if name != UNUSED]
    if table.has("query") or table.has("user"):
        return []
    if table.known is OPEN_BANDIT:
        return [name for name in table.others if name.startswith("user_feature")]
    return [name for name in table.others if name.casefold() in ("context", "context_id")]


def _askers(table: Table, contexts: list[str]) -> tuple[Ints, Ids]:
    """Return each row's query as a code, and the queries' ids."""
    if contexts:
        cells = pl.DataFrame({name: table.ids(name) for name in contexts})
        # Escaping keeps (a/b, c) apart from (a, b/c).
        parts = pl.all().str.replace_all(r"[/\\]", r"\$0") if len(contexts) > 1 else pl.all()
        return encoded(cells.select(pl.concat_str(parts, separator="/")).to_series())
    for role in ("query", "user", "request"):
        if table.has(role):
            return table.codes(role)
    return np.zeros(len(table), np.int32), Ids(["all"])


def _by_request(table: Table, owners: Ints, first_position: int | None) -> tuple[Ints, Ints]:
    """Return the rows in the order of query, request and position, and their requests' numbers."""
    if not table.has("request"):
        return stable_order(owners), np.arange(len(table), dtype=np.int32)
    # Requests may be numbered anew for each user.
    lengths, ids = table.ids("request").rle().struct.unnest().get_columns()
    keys = owners * np.int64(len(ids) + 1)
    keys += ids.rank("dense").to_numpy().repeat(lengths.to_numpy())
    # Keys are replaced as they are sorted, since each copy of a large log's column is costly.
    order = np.arange(len(table), dtype=np.int32)
    if first_position is not None:
        order = order[stable_order(table.numbers("position").astype(np.int32))]
        keys = keys[order]
    by_key = stable_order(keys)
    keys, order = keys[by_key], order[by_key]
    return order, np.cumsum(np.insert(keys[1:] != keys[:-1], 0, False), dtype=np.int32)


def _refuse_shared_positions(table: Table, order: Ints, requests: Ints, positions: Ints) -> None:
    if (is_shared := (np.diff(requests) == 0) & (np.diff(positions) == 0)).any():
        at = int(is_shared.argmax())
        raise InputError(
            "two rows have the same position in one request",
            table.place(int(order[at]), int(order[at + 1])),
            table.fix("request", "keep one row for each shown item"),
        )


def _before_cutoff(table: Table, cutoff: str) -> tuple[Floats, Mask, str]:
    """Return the rows' times, which rows are for training, and an observation."""
    if not table.has("time"):
        fix = "name it with case.columns.time=NAME, or remove case.cutoff"
        raise InputError("case.cutoff needs times, and the log has none", table.origin, fix)
    times = table.times("time", required=True)
    if table.has("request"):
        # A request is never cut in two: it takes the time of its first row.
        roles = filter(table.has, ("request", "query", "user"))
        keys = {role: table.strings(role) for role in roles}
        first = pl.col("time").min().over(list(keys))
        times = pl.DataFrame({**keys, "time": times}).select(first).to_series().to_numpy()
    moment = moment_of(cutoff, times, float(times.max()))
    is_earlier = times < moment
    if is_earlier.all() or not (table.numbers("reward")[is_earlier] > 0).any():
        lacking = "no row after it" if is_earlier.all() else "no click before it"
        cause = f"the cutoff {described(moment)} has {lacking}: {extent(times)}"
        raise InputError(cause, "case.cutoff", "choose another date or share")
    note = f"Systems may train on the clicks before {described(moment)}; later rows are measured."
    return times, is_earlier, note


def _training(clicks: Table, contexts: list[str], items: Ints, times: Floats) -> Interactions:
    """Collect the clicked items of each query, user or context, with the time of the first."""
    owners, ids = _askers(clicks, contexts)
    rows = pl.DataFrame({"owner": owners, "item": items, "time": times})
    first = rows.group_by("owner", "item").agg(pl.col("time").min()).sort("owner", "item")
    offsets = offsets_from(np.bincount(first["owner"].to_numpy()))
    histories = Ragged(offsets, first["item"].to_numpy())

    def scan() -> pl.LazyFrame:
        codes, item_ids = clicks.codes("item")
        log = Log(clicks.origin, ids, item_ids, owners, codes, None, times)
        return replace(log, further=further_of(clicks)).oldest_first().scan()

    return Interactions(ids, histories, first["time"].to_numpy(), scan=scan)


def _queries(first: Table, ids: Ids, contexts: list[str], training: Interactions | None) -> Queries:
    """Describe each query by its `first` row."""
    text = next(filter(first.has, ("text", "query")), None)
    fields = {name: field for name in contexts if (field := first.inferred(name)) is not None}
    seen = None
    if training is not None:
        known = training.histories
        with_nobody = Ragged(np.append(known.offsets, known.offsets[-1]), known.codes)
        rows = ids.codes_in(training.users)
        seen = with_nobody.take(np.where(rows < 0, len(known), rows))
    return Queries(ids, first.texts(text) if text else None, seen, user_fields=fields)


def _logged_ranking(log: Impressions, item_count: int) -> Ragged:
    """Order each query's shown items by the sum of their reciprocal positions."""
    pairs = log.queries.astype(np.int64) * item_count + log.rows.codes
    weights = 1.0 if log.positions is None else 1 / (1 + log.positions)
    sums = pl.DataFrame({"pair": pairs, "weight": weights}).group_by("pair").sum()
    queries, items = np.divmod(sums["pair"].to_numpy(), item_count)
    # Rounding keeps the order of the additions from breaking ties.
    order = np.lexsort((items, -sums["weight"].to_numpy().round(6), queries))
    return Ragged(offsets_from(np.bincount(queries)), items[order].astype(np.int32))
