"""What a caller expects of a table: its columns by role, and the shapes it may have."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from recoeval.model.errors import InputError, suggest

Layout = tuple[str | None, ...]

# In place of a name, it says that the table has no column for a role.
UNUSED = "none"

USER_NAMES = (
    *("user_id", "user", "uid", "userid", "user_idx", "customer_id", "customer", "reviewer_id"),
    *("visitor_id", "member_id", "account_id", "client_id", "session_id", "session", "username"),
)
QUERY_NAMES = (
    *("query_id", "qid", "topic_id", "question_id", "request_id", "playlist_id", "utterance_id"),
    *("utt_id", "query_no", "query_number", "topic_no", "topic_number", "query", "topic"),
    *(*USER_NAMES, "id", "question", "q"),
)
ITEM_NAMES = (
    *("item_id", "doc_id", "docno", "document_id", "corpus_id", "passage_id", "pid", "did", "iid"),
    *("chunk_id", "product_id", "movie_id", "track_id", "song_id", "article_id", "book_id"),
    *("video_id", "business_id", "item_idx", "item", "doc", "document", "passage", "product"),
    *("movie", "track", "song", "article", "book", "sku", "asin", "parent_asin", "isbn"),
)
TIME_NAMES = (
    *("timestamp", "time", "datetime", "date", "ts", "created_at", "event_time", "unix_time"),
    *("unix_review_time", "played_at", "rated_at", "t_dat"),
)

_ID_SUFFIX = re.compile(r"[\s_-](?i:id)$|[a-z]I[dD]$")
_ID_LIKE = re.compile(
    r"(?i:[\s_.-](?:id|idx|no|nr|num|number|code|key|uri)|uuid|guid)$|[a-z](?:I[dD]|No|Code|Key)$"
)
_WORDS = ("paid", "valid", "invalid", "bid", "grid", "void", "android", "hybrid", "acid")
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


@dataclass(frozen=True)
class Schema:
    """The columns and layouts that one kind of table may have.

    what      For messages, such as "interaction log".
    roles     Each role's usual column names, best first. A column serves one role, the earlier.
    required  Roles that must be there. The first is the key of JSON such as `{id: {...}}`.
    numeric   Roles that hold numbers. They tell a header from data, and a good split from a bad.
    layouts   The roles in order, for a file without a header: one layout for each width. None
              marks a column to skip, and as the last entry, any number of them.
    members   `(key, member, value)` roles, where a key's members may also come as a list: in lines
              of `user item item ...`, in `{user: {item: value}}`, `{user: [item]}`, or a list
              cell. The table then has a row for each member, in order.
    text      The role of the text in lines of `id some text` and in `{id: "some text"}`.
              Beside `members`, such lines are lists.
    setting   Where users map roles to columns, such as "case.columns". One that ends in `_`
              starts the key, as "case.columns.corpus_" does.
    lists     Roles that take a whole list, so that a path into one makes no rows.
    extras    Further names that the user gave, which the caller looks up itself.
    key_first The first column of a header is the first required role, whatever its name.
    ids       Roles that hold ids. If none has a usual name, the only candidate is taken.
    trusts_order  Under a header of unknown names, the columns may be read by `layouts`.
    chosen    The user's own names, positions or paths for roles, which `read_table` fills in.
    guessing  Set by `read_table` for its second look, when a role of `ids` was not found.
    """

    what: str
    roles: Mapping[str, Sequence[str]]
    required: tuple[str, ...]
    numeric: tuple[str, ...] = ()
    layouts: tuple[Layout, ...] = ()
    members: tuple[str, str, str] | None = None
    text: str | None = None
    setting: str | None = None
    key_first: bool = False
    ids: tuple[str, ...] = ()
    trusts_order: bool = True
    chosen: Mapping[str, str] = field(default_factory=dict)
    guessing: bool = False
    lists: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()

    def naming(self, columns: Mapping[str, str | None] | None, setting: str | None) -> "Schema":
        """The schema with the user's names for its roles, which stand under `setting`."""
        start = setting.rpartition(".")[2] if setting and setting.endswith("_") else ""
        names = {role: (columns or {}).get(start + role) for role in self.roles}
        return replace(self, chosen={r: name for r, name in names.items() if name}, setting=setting)

    @property
    def given_names(self) -> list[str]:
        return [*self.chosen.values(), *self.extras]

    def enters(self, names: Iterable[object]) -> bool:
        """Whether a path that the user gave starts in one of these columns."""
        starts = tuple(f"{name}{mark}" for name in names for mark in ".[")
        return any(name.startswith(starts) for name in self.given_names)

    def key_of(self, role: str) -> str:
        """The setting that names a role's column."""
        setting = self.setting or "columns"
        return f"{setting}{role}" if setting[-1] in "_ " else f"{setting}.{role}"

    @property
    def positions(self) -> dict[str, int]:
        """The roles that were chosen by position."""
        places = {role: position_in(name) for role, name in self.chosen.items()}
        return {role: at for role, at in places.items() if at is not None}

    def is_usual(self, role: str, name: str) -> bool:
        return name_key(name) in map(name_key, (*self.roles[role], role))

    @property
    def has_text_lines(self) -> bool:
        return self.text is not None and self.members is None

    def match(self, names: Sequence[str]) -> dict[str, int]:
        """The position among `names` of each role that is there."""
        keys = [name_key(name) for name in names]
        found = {self.required[0]: 0} if self.key_first and names else {}
        for role, name in self.chosen.items():
            if name in names:
                found[role] = names.index(name)
            elif name_key(name) in keys:
                found[role] = keys.index(name_key(name))
            elif (at := position_in(name)) is not None and at < len(names):
                found[role] = at
        free = {key: at for at, key in reversed(list(enumerate(keys))) if at not in found.values()}
        for role, usual in self.roles.items():
            if role not in self.chosen and role not in found:
                key = next((key for key in map(name_key, (*usual, role)) if key in free), None)
                if key is not None:
                    found[role] = free.pop(key)
        return self._with_only_candidate(names, found) if self.guessing else found

    def _with_only_candidate(self, names: Sequence[str], found: dict[str, int]) -> dict[str, int]:
        missing = [role for role in self.ids if role not in found and role not in self.chosen]
        if not missing or not all(re.search(r"[^\W\d]|^$", name) for name in names):
            return found
        named = [at for at, name in enumerate(names) if not is_unnamed(name)]
        if self.members and len(named) == 2 and self.members[1] in missing:
            # A competition's file: a key, and its list under any name, such as `prediction`.
            key = found.get(self.members[0], named[0])
            return {self.members[0]: key, self.members[1]: sum(named) - key}
        free = [at for at in named if at not in found.values()]
        candidates = [at for at in free if _ID_SUFFIX.search(names[at])]
        candidates = candidates or [at for at in free if is_id_name(names[at])]
        candidates = candidates or (free if found.keys() & set(self.required) else [])
        if len(missing) == len(candidates) == 1:
            return found | {missing[0]: candidates[0]}
        if self.members and missing == [self.members[1]] and self.members[2] in found:
            # `prediction` may hold the list, and not a score. Its cells must then bear that out.
            return {missing[0] if r == self.members[2] else r: at for r, at in found.items()}
        return found

    def fits(self, names: Sequence[str]) -> bool:
        return self.match(names).keys() >= set(self.required)

    def assign(self, names: Sequence[str], place: str) -> dict[str, int]:
        """As `match`, but a role that is needed and missing, or there twice, is an error."""
        found = self.match(names)
        for role, name in self.chosen.items():
            if role not in found and (name != UNUSED or role in self.required):
                cause = f"there is no column {name!r} ({self.key_of(role)})"
                fix = suggest(name, filter(None, names))
                if name.isdigit():
                    fix = f"positions count from 1 to {len(names)}"
                raise InputError(cause, place, fix)
        twins = [role for role in self.ids if role in self.positions]
        if len({found[role] for role in twins}) < len(twins):
            cause = " and ".join(self.key_of(role) for role in twins)
            raise InputError(f"{cause} name the same column", place, "give each its own")
        for role in self.required:
            if role not in found:
                raise self.lacks(role, names, place)
        for role, at in found.items():
            same = [
                n + 1 for n, name in enumerate(names) if name.casefold() == names[at].casefold()
            ]
            is_settled = role in self.positions or (self.key_first and at == 0)
            is_settled |= names.count(names[at]) == 1 and self.chosen.get(role) == names[at]
            if len(same) > 1 and not is_settled:
                choices = " or ".join(f"{self.key_of(role)}={number}" for number in same)
                fix = f"set {choices}" if self.setting else "rename one"
                raise InputError(f"two columns are named {names[at]!r}", place, fix)
        return found

    def no_rows(self, place: str) -> InputError:
        return InputError(f"no rows in the {self.what}", place, "check what wrote it")

    def lacks(self, role: str, names: Sequence[str], place: str) -> InputError:
        shown = ", ".join(repr(name[:40]) for name in names[:12]) or "nothing"
        fix = f"name a column {' or '.join(self.roles[role][:3]) or role} in a header row"
        return MissingColumnError(
            f"no {role} column in the {self.what}; found {shown}",
            place,
            f"set {self.key_of(role)}=NAME, or a position from 1, or a path such as hits[].id"
            if self.setting
            else fix,
        )


class MissingColumnError(InputError):
    """No column has a name that is known for a required role."""


def choose_part(
    names: Sequence[str], wanted: str | None, fits: Callable[[str], bool], kind: str, origin: str
) -> str:
    """Choose the table or sheet named after `#`, or else the only one with the right columns."""
    if wanted is not None:
        for name in sorted(names, key=lambda name: name != wanted):
            if name.casefold() == wanted.casefold():
                return name
        raise InputError(f"there is no {kind} {wanted!r}", origin, suggest(wanted, names))
    if not names:
        raise InputError(f"there is no {kind}", origin, "check what wrote it")
    fitting = names if len(names) == 1 else [name for name in names if fits(name)]
    if len(fitting) == 1:
        return fitting[0]
    raise (InputError if fitting else MissingColumnError)(
        f"there are several {kind}s: {', '.join(names[:20])}",
        origin,
        f"name one after the path, as in '{origin}#{(fitting or names)[0]}'",
    )


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Normalise a name, so that `Query ID`, `queryId` and RecBole's `query_id:token` are equal."""
    plain = unicodedata.normalize("NFKC", plain_name(name)).casefold()
    return re.sub(r"[\s_.#-]+", "", plain)


def plain_name(name: str) -> str:
    return _RECBOLE_TYPE.sub("", name.strip())


def is_unnamed(name: str) -> bool:
    """Whether a column has no real name, like the index that pandas writes."""
    return not name or name.startswith(("Unnamed: ", "__index_level_"))


def is_id_name(name: str) -> bool:
    """Whether a name is that of an id, such as `wine_id`, `StockCode` or `productid`."""
    return bool(_ID_LIKE.search(name)) or (
        name_key(name).endswith("id") and name.lower() not in _WORDS
    )


def position_in(name: str) -> int | None:
    """The place, from 0, of a column that the user named by its position, from 1."""
    return int(name) - 1 if re.fullmatch(r"[1-9][0-9]{0,5}", name) else None
