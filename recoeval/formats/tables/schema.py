"""What a caller expects of a table: its columns by role, and the shapes it may have."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from recoeval.core.errors import InputError, suggest

Layout = tuple[str | None, ...]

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
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """`Query ID`, `query-id`, `queryId` and RecBole's `query_id:token` are one name."""
    plain = unicodedata.normalize("NFKC", plain_name(name)).casefold()
    return re.sub(r"[\s_.#-]+", "", plain)


def plain_name(name: str) -> str:
    return _RECBOLE_TYPE.sub("", name.strip())


@dataclass(frozen=True)
class Schema:
    """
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
    setting   Where users map roles to columns, such as "case.columns".
    key_first The first column of a header is the first required role, whatever its name.
    chosen    The user's own names for roles, which `read_table` fills in.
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
    chosen: Mapping[str, str] = field(default_factory=dict)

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
        free = {key: at for at, key in reversed(list(enumerate(keys))) if at not in found.values()}
        for role, usual in self.roles.items():
            if role not in self.chosen and role not in found:
                key = next((key for key in map(name_key, (*usual, role)) if key in free), None)
                if key is not None:
                    found[role] = free.pop(key)
        # Without a setting to name it, a lone `recipe_id` beside the user is the item.
        if self.members and not self.setting and self.members[0] in found:
            ids = [at for at in free.values() if _ID_SUFFIX.search(names[at])]
            if len(ids) == 1 and self.members[1] in self.required:
                found.setdefault(self.members[1], ids[0])
        return found

    def fits(self, names: Sequence[str]) -> bool:
        return self.match(names).keys() >= set(self.required)

    def assign(self, names: Sequence[str], place: str) -> dict[str, int]:
        """As `match`, but a role that is needed and missing, or there twice, is an error."""
        found = self.match(names)
        for role, name in self.chosen.items():
            if role not in found:
                cause = f"there is no column {name!r} ({self.setting}.{role})"
                raise InputError(cause, place, suggest(name, filter(None, names)))
        for role in self.required:
            if role not in found:
                raise self.lacks(role, names, place)
        for at in found.values():
            if [name.casefold() for name in names].count(names[at].casefold()) > 1:
                raise InputError(f"two columns are named {names[at]!r}", place, "rename one")
        return found

    def lacks(self, role: str, names: Sequence[str], place: str) -> InputError:
        shown = ", ".join(repr(name[:40]) for name in names[:12]) or "nothing"
        fix = f"name a column {' or '.join(self.roles[role][:3]) or role} in a header row"
        return InputError(
            f"no {role} column in the {self.what}; found {shown}",
            place,
            f"set {self.setting}.{role}=NAME, or {fix}" if self.setting else fix,
        )
