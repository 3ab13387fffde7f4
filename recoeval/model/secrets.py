"""Finding secrets, and hiding them in what is written or shown but never in what is measured.

A secret is the value of a variable or setting with a secret's name, or the password in a URL or
connection string. Each kind of output has one way out: `hide` for messages, `HiddenStream` for a
child's output, `hide_settings` for configs and `hide_record` for results.
"""

import base64
import codecs
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote

import orjson

T = TypeVar("T")
HIDDEN = "[hidden]"


class Reach(IntEnum):
    """Where a known value is hidden. A password such as `postgres` is also an ordinary word."""

    PROSE = 1  # In messages and in stored answers.
    REPLIES = 2  # Also in a cassette's replies, which only a replay that knows it can restore.
    EVERYWHERE = 3  # Also in names and settings, since it cannot stand there by chance.


class _NameKind(IntEnum):
    """How strongly the name of a variable or setting suggests that its value is a secret."""

    PLAIN = 0
    UNLIKELY = 1  # `token_github` or `token_pattern`: a secret if its value looks random.
    AMBIGUOUS = 2  # `search_key` or `boost_key`: a secret unless its value reads as a name.
    SECRET = 3


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_ENDING = re.compile(
    r"(?:password|passwd|passphrase|passcode|secret|credential|creds|authorization|cookie|jwt"
    r"|(?:api|access|secret|private|auth|account|license|licence|subscription|master|admin|app"
    r"|client|service|signing|encryption|redact|refresh|bearer|session|openai|anthropic)"
    r"(?:key|token)|(?:db|pg|ssh|user|smtp|mail|sql|redis|proxy)(?:pass|pwd))s?$"
)
_SECRET_WORDS = _words("token pwd pw pat bearer")
_AMBIGUOUS_WORDS = _words("key keys pass auth oauth sig signature")
# Before `key`, `token` or `pass`, these make the name of a field, a tokenizer's symbol or a stage.
_PLAIN_QUALIFIERS = _words(
    "sort sorting order primary foreign partition group join unique dedupe hash range cache lookup"
    " id item query doc document text content title label score rank time date field column filter"
    " metadata payload vector embedding input output result metric config object prefix public"
    " idempotency routing shard max min num per first second last eos bos pad unk sep cls mask stop"
    " start end special page next"
)
# A name that ends in one of these says where a secret is or how it is used.
_ABOUT_A_SECRET = _words(
    "env var variable file path dir name names sock socket url uri endpoint host type mode method"
    " scheme provider field column limit length count budget pattern prefix enabled user username"
)
# In a config, such a key more often chooses something than unlocks it.
_CHOICE = re.compile(r"(?:model|index|dataset|collection|experiment|variant|feature)_?key$", re.I)
_FREE_FORM = _words("params options headers query body")
_FILTER_KEYS = _words("match value values range op operator")
_PROSE_FIELDS = _words("text texts errors message reasons evidence observations details")

_SHORTEST_SECRET = 6  # Hiding "1" or "true" would garble every message and protect nothing.
_SMALLEST_NUMBER = 100_000
_BLOCK = 4096
# Servers that need no key are given one made of such words: `ollama`, `sk-no-key-required`.
_PLACEHOLDER = re.compile(
    r"(?=.{,32}$)(?:(?:sk|api|key|no|not|none|null|empty|needed|required|used|unused|ignored|dummy"
    r"|fake|test|any|anything|whatever|placeholder|local|ai|ollama|lm|studio|vllm|llama|cpp|x"
    r"|bearer|default|enabled|disabled|optional)[-_. ]?)+",
    re.IGNORECASE,
)
_FILE = re.compile(
    r"(?:~|\.{,2})/[a-z]+/[\w./-]*|[\w.~-]*/[\w./-]*\.[a-z]{2,7}|[\w.-]+\.(?:json|pem)"
)
_FIELD_NAME = re.compile(
    r"(?![sp]k_|.*(?:secret|token|passw))_?[A-Za-z][a-z]{,13}"
    r"(?:[_.][a-z]{1,14}|[_.]v?\d{1,2}|[A-Z][a-z]{1,13}){,3}|.{,5}"
)
# A reference to a variable, or a request's placeholder for a part of the query.
_REFERENCE = re.compile(
    r"(?:\w+ )?\$\{[^,]*\}|\$(?:id|text|user_id|user_fields|params|depth|limit|history|seed_items"
    r"|profiles|audio|candidates)(?:\.[\w.-]+)?"
)
_DEFAULTED = re.compile(r"((?:\w+ )?\$\{oc\.env:\w+)\s*,.*\}")
_SCHEME = r"(?:Bearer|Basic|Token|ApiKey) "
# A password may hold an unescaped @, / or #, and `host:8000/a@b` holds none. Each repeat is
# bounded, so that no text takes a time that grows with the square of its length.
_URL_PASSWORD = re.compile(
    r"://(?P<user>(?:\$\{[^{}]{,99}\}|[^\s:/?#\"<>\[{]){,200}+):"
    r"(?!\d+[/?#,')\];]|\$\{[^{}]{,99}\}[/?#])"
    r"(?P<value>[^\s/?#\"<>]{1,2000}|[^\s@\"<>]{1,200}+)@"
)
_URL_TOKEN = re.compile(r"://(?:(?<=http://)|(?<=https://))(?P<value>[\w.~%-]++):?@")
_BARE_PASSWORD = re.compile(r"^(?P<user>[\w.-]+)[:/](?!/)(?P<value>\S+)@")
_URL_PARAMETER = re.compile(r"[?&](?P<name>[\w.\[\]%-]{2,60}+)=(?P<value>[^\s&#\"'<>]+)")
_VALUE = (
    r"""(?P<quote>["'])?(?P<value>(?(quote).{1,2000}?(?=(?P=quote))"""
    r"""|(?:\$?\{[^{}]{,200}+\}|[^\s;"']){1,2000}+))"""
)
_CONNECTION_PASSWORD = re.compile(
    rf"=(?i:(?<=password=)|(?<=passwd=)|(?<=pwd=)(?!/)|(?<=accountkey=)|(?<=accesskey=))"
    rf"(?!=|{re.escape(HIDDEN)}){_VALUE}"
)
_ASSIGNMENT = re.compile(rf"(?<![^\s;+=])(?P<name>[\w.-]{{2,100}}+)=(?={_VALUE})")
_FLAG = re.compile(rf"(?<!\S)(?P<name>--?[\w-]{{2,60}}+) +(?!-){_VALUE}")
_HEADER = re.compile(
    rf"""(?:^|["'{{,]) *(?P<name>[\w-]{{2,60}}+)["']?: *["']?"""
    rf"""(?P<value>(?:{_SCHEME})?(?:\$\{{[^{{}}]*\}}|[^\s"',{{}}])++)(?=$|["',}}])"""
)
_AUTHORIZATION = re.compile(r"^Bearer (?P<value>[\w.~+/=-]{8,})$")

_known: dict[str, Reach] = {}


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> _NameKind:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[-1] in _ABOUT_A_SECRET:
        return _NameKind.PLAIN
    if _SECRET_ENDING.search(words[-1]) or _SECRET_ENDING.fullmatch("".join(words[-2:])):
        return _NameKind.SECRET
    if words[-1] in _SECRET_WORDS | _AMBIGUOUS_WORDS:
        if _PLAIN_QUALIFIERS.intersection(words[-2:-1]):
            # Azure calls the two keys of an account the primary and the secondary one.
            return _NameKind.UNLIKELY if words[-2] == "primary" else _NameKind.PLAIN
        return _NameKind.SECRET if words[-1] in _SECRET_WORDS else _NameKind.AMBIGUOUS
    if _SECRET_ENDING.search("".join(words[:-1])):
        return _NameKind.AMBIGUOUS
    return _NameKind.UNLIKELY if _kind_of("_".join(words[-8:-1])) else _NameKind.PLAIN


@lru_cache(maxsize=4096)
def _kind_in(parent: str, name: str) -> _NameKind:
    """Classify a key by its name and its parent's.

    A request's headers and parameters carry credentials under vaguer names than code does.
    """
    kind = _kind_of(name)
    if parent == "headers" and re.search(r"session(-?id)?$", name, re.IGNORECASE):
        return _NameKind.SECRET
    if _CHOICE.search(name):
        return _NameKind.UNLIKELY
    is_credential = parent == "headers" or name.lower() in ("key", "auth", "sig", "signature")
    is_sent = parent in ("headers", "query", "body")
    return _NameKind.SECRET if kind is _NameKind.AMBIGUOUS and is_sent and is_credential else kind


def _is_secret(kind: _NameKind, value: str) -> bool:
    if not kind or not value or _REFERENCE.fullmatch(value) or _FILE.fullmatch(value):
        return False
    if kind is _NameKind.UNLIKELY:
        return any(map(_is_distinctive, re.findall(r"[A-Za-z0-9]{12,}", value)))
    return kind is _NameKind.SECRET or not _FIELD_NAME.fullmatch(value)


def spellings(secret: str) -> set[str]:
    """Return the secret as it is, and as URLs, JSON and Python write it."""
    in_urls = (spell(secret, safe="", errors="replace") for spell in (quote, quote_plus))
    quoted = json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)
    return {secret, *in_urls, *(text[1:-1] for text in quoted)}


def _is_distinctive(value: str) -> bool:
    is_mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return len(value) >= (8 if is_mixed else 16)


def remember(value: str, reach: Reach = Reach.EVERYWHERE) -> None:
    """Hide this value from now on. One that could be a word or a number is left in names."""
    value = value.strip()
    if len(value) < _SHORTEST_SECRET or HIDDEN in value or _PLACEHOLDER.fullmatch(value):
        return
    reach = reach if _is_distinctive(value) else min(reach, Reach.REPLIES)
    for form in spellings(value):
        _known[form] = max(reach, _known.get(form, reach))
    # A server may echo a token without the word `Bearer`, and a log one line of a private key.
    if match := re.match(_SCHEME, value, re.IGNORECASE):
        remember(value[match.end() :], reach)
    elif "\n" in value:
        for line in filter(_is_distinctive, value.splitlines()):
            remember(line, reach)


def secrets_of_variable(name: str, value: str) -> dict[str, Reach]:
    """Return the secrets in an environment variable: its value, or passwords within it."""
    value, kind = value.strip(), _kind_of(name)
    found = _passwords_in(value)
    if name.upper().endswith("DSN") or (kind and "://" in value):
        # A config may name the same host, which must stay readable there.
        return {value: Reach.REPLIES} | {own: _reach_of(own) for own in found}
    if name != "PWD" and _is_secret(
        _NameKind.SECRET if kind is _NameKind.AMBIGUOUS else kind, value
    ):
        found.append(value)
    return {own: _reach_of(own) for own in found}


def _reach_of(value: str) -> Reach:
    is_word = (value.isalpha() or value.isdigit()) and not _is_distinctive(value)
    return Reach.PROSE if is_word else Reach.EVERYWHERE


def remember_all(found: Mapping[str, int]) -> None:
    for value, reach in found.items():
        remember(value, Reach(reach))


@lru_cache(maxsize=1)
def _remember_environment(environment: tuple[tuple[str, str], ...]) -> None:
    for name, value in environment:
        remember_all(secrets_of_variable(name, value))


def known_secrets(reach: Reach = Reach.PROSE) -> frozenset[str]:
    """Return the spellings of the secrets of this reach, with those now in the environment."""
    _remember_environment(tuple(os.environ.copy().items()))
    return frozenset(form for form, own in _known.copy().items() if own >= reach)


def pooled_secrets(theirs: Mapping[str, Reach]) -> dict[str, Reach]:
    """Take in the secrets that another process knows, and return all, to be passed on."""
    _known.update({form: max(reach, _known.get(form, reach)) for form, reach in theirs.items()})
    return _known.copy()


def forget_secrets() -> None:
    _known.clear()
    _remember_environment.cache_clear()


@lru_cache(maxsize=16)
def _pattern_of(secrets: frozenset[str]) -> re.Pattern[str]:
    """Compile a pattern for the secrets, longest first. A plain word or number must stand alone."""

    def one(secret: str) -> str:
        text = re.escape(secret)
        if _is_distinctive(secret) or not (secret.isalpha() or secret.isdigit()):
            return text
        if secret.isdigit():
            return rf"(?<![0-9a-f])(?<!\d\.){text}(?![0-9a-f]|\.\d)"
        return rf"(?<![A-Za-z]){text}(?![A-Za-z])"

    choices = "|".join(map(one, sorted(secrets, key=len, reverse=True))) or "(?!)"
    return re.compile(f"(?P<value>{choices})")


def _replaced(text: str, matches: Iterable[re.Match[str]]) -> tuple[str, list[str]]:
    """Hide the group `value` of each match, and return what was hidden. Matches may overlap."""
    spans: list[list[int]] = []
    for start, stop in sorted(match.span("value") for match in matches):
        if text.startswith(HIDDEN, start) or _REFERENCE.fullmatch(text, start, stop):
            continue
        if spans and start < spans[-1][1]:
            spans[-1][1] = max(stop, spans[-1][1])
        else:
            spans.append([start, stop])
    edges = [0, *chain.from_iterable(spans), len(text)]
    parts = [text[start:stop] for start, stop in pairwise(edges)]
    return HIDDEN.join(parts[::2]), parts[1::2]


def _password_matches(text: str) -> list[re.Match[str]]:
    matches: list[re.Match[str]] = []
    if "://" in text:
        matches += [*_URL_PASSWORD.finditer(text), *_URL_TOKEN.finditer(text)]
    if "=" in text:
        # In a URL, a parameter ends at the next one.
        matches += [
            match
            for match in _URL_PARAMETER.finditer(text)
            if _is_secret(_kind_in("query", match["name"]), match["value"])
        ]
        starts = {match.start("value") for match in matches}
        matches += [
            m for m in _CONNECTION_PASSWORD.finditer(text) if m.start("value") not in starts
        ]
    return matches


def _passwords_in(text: str) -> list[str]:
    """Return a text's passwords as written, decoded, and as basic authentication sends them."""
    found = []
    for match in _password_matches(text):
        if not _REFERENCE.fullmatch(value := match["value"]):
            found += [value, unquote(value)]
            if match.re in (_URL_PASSWORD, _URL_TOKEN):
                pair = f"{match['user']}:{value}" if match.re is _URL_PASSWORD else f"{value}:"
                found.append(base64.b64encode(unquote(pair).encode(errors="replace")).decode())
    return found


class Hider:
    """Hides the secrets that are known when it is made, so that many texts share one look-up."""

    def __init__(self, secrets: Iterable[str], *, is_prose: bool = True) -> None:
        self._secrets, self._is_prose = frozenset(secrets), is_prose

    @property
    def pattern(self) -> re.Pattern[str]:
        return _pattern_of(self._secrets)

    def __call__(self, text: str) -> str:
        matches = _password_matches(text) if self._is_prose else [*_URL_PASSWORD.finditer(text)]
        if any(secret in text for secret in self._secrets):
            matches += self.pattern.finditer(text)
        return _replaced(text, matches)[0] if matches else text

    def may_change(self, data: list[Any] | dict[Any, Any]) -> bool:
        """Search all of the data at once, which is far quicker than visiting each string."""
        try:
            text = orjson.dumps(data, option=orjson.OPT_NON_STR_KEYS).decode()
        except TypeError:
            return True
        forms = (json.dumps(secret, ensure_ascii=False)[1:-1] for secret in self._secrets)
        if any(form in text for form in forms):
            return True
        return bool(_password_matches(text) if self._is_prose else _URL_PASSWORD.search(text))


def hide(text: str) -> str:
    """Return a message without secrets. Call it before cutting a text, which could split one."""
    return Hider(known_secrets())(text)


def hide_in_name(name: str) -> str:
    return Hider(known_secrets(Reach.EVERYWHERE), is_prose=False)(name)


class HiddenStream:
    """Relays a child's output, and holds back its end while that may be the start of a secret."""

    _UNFINISHED = re.compile(r"(?<!\S)\S{,2000}?[:=]\S{,2000}\Z|(?<!\S)\w{1,40}\Z")

    def __init__(self) -> None:
        self._decoder, self._held = codecs.getincrementaldecoder("utf-8")("replace"), ""

    def relay(self, data: bytes) -> None:
        """Write what can be shown now to standard error. Empty data ends the stream."""
        known = known_secrets()
        hider, text = Hider(known), self._held + self._decoder.decode(data, not data)
        cut = len(text)
        if data:
            starts = (
                own[:n] for own in known for n in range(1, len(own)) if own[n - 1] == text[-1:]
            )
            cut -= max(map(len, filter(text.endswith, starts)), default=0)
            if match := self._UNFINISHED.search(text, max(0, cut - 4000), cut):
                cut = match.start()
            split = (m.start() for m in hider.pattern.finditer(text) if m.start() < cut < m.end())
            cut = next(split, cut)
        self._held = text[cut:]
        with suppress(OSError, ValueError, AttributeError):
            sys.stderr.write(hider(text[:cut]))
            sys.stderr.flush()


def hide_record(record: T, is_id: Callable[[str], bool] = lambda _: False) -> T:
    """Return a dataclass or JSON data without secrets. Numbers and ids stay as they are."""
    hiders = {
        True: Hider(known_secrets()),
        False: Hider(known_secrets(Reach.EVERYWHERE), is_prose=False),
    }

    def visit(value: Any, is_prose: bool) -> Any:
        if isinstance(value, str):
            hidden = hiders[is_prose](value)
            return value if hidden == value or is_id(value) else hidden
        if is_dataclass(value) and not isinstance(value, type):
            own = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
            # A config has been through `hide_settings`, and jobs are rebuilt from it.
            new = {
                name: visit(own[name], name in _PROSE_FIELDS) for name in own if name != "config"
            }
            return replace(value, **new) if any(new[n] is not own[n] for n in new) else value
        if isinstance(value, list | tuple):
            is_nested = bool(value) and not isinstance(value[0], str)
            changed = None
            for start in range(0, len(value), _BLOCK):
                block = list(value[start : start + _BLOCK])
                if hiders[is_prose or is_nested].may_change(block):
                    changed = changed or list(value)
                    changed[start : start + _BLOCK] = [visit(entry, is_prose) for entry in block]
            if changed is not None:
                return changed if isinstance(value, list) else tuple(changed)
        elif isinstance(value, Mapping) and hiders[True].may_change(dict(value)):
            return {
                visit(key, False): visit(entry, is_prose or key in _PROSE_FIELDS)
                for key, entry in value.items()
            }
        return value

    hidden: T = visit(record, False)
    return hidden


class _SettingsHider:
    """Hides the secrets in one config. `found` has what it hid, in order."""

    def __init__(self) -> None:
        self.found: list[str] = []

    @cached_property
    def _values(self) -> re.Pattern[str]:
        return _pattern_of(known_secrets(Reach.EVERYWHERE))

    def visit(self, value: Any, name: str, kind: _NameKind, is_free: bool) -> Any:
        """Return a value without secrets.

        A key's name counts only in free-form data: recoeval's own keys hold columns and measures.
        """
        if isinstance(value, Mapping):
            is_free = is_free or name in _FREE_FORM
            return {
                key: self.visit(
                    entry, str(key), self._kind(value, key, name, kind, is_free), is_free
                )
                for key, entry in value.items()
            }
        if isinstance(value, list | tuple):
            # `--api-key VALUE`, a header's name and value, or a user and a password.
            is_pair = len(value) == 2 and name == "headers"
            kinds = [kind]
            for before in value[:-1]:
                is_name = isinstance(before, str) and (
                    is_pair or re.fullmatch(r"--?[\w-]+", before)
                )
                kinds.append(max(kind, _kind_in(name, before)) if is_name else kind)
            pairs = zip(value, kinds, strict=False)
            return [
                self.visit(entry, name, own, is_free or name in _FREE_FORM) for entry, own in pairs
            ]
        if type(value) is int:
            is_password = kind is _NameKind.SECRET and "pass" in name.lower()
            is_secret = is_password or (kind >= _NameKind.AMBIGUOUS and value >= _SMALLEST_NUMBER)
            return self._whole(str(value)) if is_secret else value
        return self._text(value, name, kind) if isinstance(value, str) else value

    def _kind(
        self, data: Mapping[Any, Any], key: Any, parent: str, above: _NameKind, is_free: bool
    ) -> _NameKind:
        if not is_free:
            return _NameKind.PLAIN
        if above is _NameKind.SECRET:
            return above
        if key == "value" and parent == "headers":  # As in {name: Authorization, value: ...}.
            return _kind_in(parent, str(data.get("name") or data.get("key")))
        if key == "key" and _FILTER_KEYS & data.keys():
            return _NameKind.PLAIN
        kind = _kind_in(parent, str(key))
        is_login = key == "auth" and isinstance(data[key], list | tuple)
        return _NameKind.SECRET if is_login else kind

    def _whole(self, secret: str) -> str:
        self.found.append(secret)
        remember(secret, _reach_of(secret))
        return HIDDEN

    def _text(self, text: str, name: str, kind: _NameKind) -> str:
        # Most settings are options such as `as_is`, which are too short and plain to hold a secret.
        if not kind and "dsn" not in name.lower() and re.fullmatch(r"[a-z_]{,15}", text):
            return text
        values = self._values
        if kind >= _NameKind.AMBIGUOUS and (match := _DEFAULTED.fullmatch(text)):
            return match[1] + "}"
        is_address = re.search(r"(dsn|url|uri)$", name, re.IGNORECASE) or "@tcp(" in text
        is_opaque_dsn = name.lower().endswith("dsn") and not re.search("[:/=]", text)
        is_known = kind is _NameKind.AMBIGUOUS and text in _known
        if is_known or _is_secret(_NameKind.AMBIGUOUS if is_opaque_dsn else kind, text):
            return self._whole(text)
        matches = [*_password_matches(text), *_AUTHORIZATION.finditer(text)]
        matches += _BARE_PASSWORD.finditer(text) if is_address else ()
        for pattern in (_ASSIGNMENT, _FLAG, _HEADER):
            matches += [
                m for m in pattern.finditer(text) if _is_secret(_kind_of(m["name"]), m["value"])
            ]
        hidden, found = _replaced(text, [*matches, *values.finditer(text)])
        self.found += found
        remember_all({secret: _reach_of(secret) for secret in (*found, *_passwords_in(text))})
        return text if hidden == text else hidden


def hide_settings(settings: T, key: str = "") -> T:
    """Return a config as it may be stored and hashed, and remember the secrets that it held.

    `key` is the dotted key of a part of a config.
    """
    return _hidden_and_found(settings, key)[0]  # type: ignore[no-any-return]


def _hidden_and_found(settings: Any, key: str) -> tuple[Any, list[str]]:
    path = key.split(".") if key else []
    for name in reversed(path):
        settings = {name: settings}
    hider = _SettingsHider()
    settings = hider.visit(settings, "", _NameKind.PLAIN, is_free=False)
    for name in path:
        settings = settings[name]
    return settings, hider.found


def with_secrets_of(today: Any, stored: Any, key: str) -> Any:
    """Return a stored setting with today's secrets in its hidden places, or None if they differ."""
    found = _hidden_and_found(today, key)[1]

    def filled(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: filled(entry) for name, entry in value.items()}
        if isinstance(value, list):
            return list(map(filled, value))
        is_text = isinstance(value, str)
        return re.sub(re.escape(HIDDEN), lambda _: found.pop(0), value) if is_text else value

    with suppress(IndexError):
        whole = filled(stored)
        return None if found else whole
    return None


def holds_a_secret(settings: Any) -> bool:
    """Tell whether stored settings hide a secret or take one from the environment."""
    if not isinstance(settings, Mapping):
        return HIDDEN in str(settings)
    return any(
        holds_a_secret(value) or ("${" in str(value) and _kind_of(str(name)) >= _NameKind.AMBIGUOUS)
        for name, value in settings.items()
    )


def is_same_setting(old: Any, new: Any) -> bool:
    """Compare two stored values. A secret that has moved to the environment is no change."""
    is_moved = HIDDEN in (old, new) and any("${oc.env:" in str(side) for side in (old, new))
    return is_moved or bool(old == new)


def without_login(url: str) -> str:
    """Return a service's address without its user and password, as it has always been stored."""
    return re.sub(r"^((?:\w+://)?)[^/?#]*@", r"\1", url)
