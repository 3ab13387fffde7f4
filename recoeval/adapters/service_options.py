"""The settings of the adapters that speak JSON: a service and a program."""

import os
import re
import shlex
import shutil
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_serializer, field_validator

from recoeval.adapters.options import AdapterSettings, AsRetriever, AsStrategy
from recoeval.adapters.requests import USER_FIELD, Slot, Templates, UrlTemplate
from recoeval.hosting.hosts import current_launch
from recoeval.io.retries import RetryPolicy
from recoeval.model.case import Queries
from recoeval.model.context import Context
from recoeval.model.errors import InputError
from recoeval.model.secrets import without_login
from recoeval.model.settings import FreeForm, Settings, Text, Texts, as_plain

if TYPE_CHECKING:
    from recoeval.adapters.own_system import OwnSystem
    from recoeval.adapters.reply_mapping import ReplyMapping
    from recoeval.adapters.wire import Wire


_FROM_A_LOG = frozenset({"history", "user_id"})
_ABOUT_ONE_QUERY = _FROM_A_LOG | {*Queries.given_names(), "seed_items", "candidates"}
_Retries = Annotated[int, Field(ge=0, le=100)]
_Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH"],
    BeforeValidator(
        lambda name: name.upper() if str(name).isalpha() and isinstance(name, str) else name
    ),
]


class ReplySettings(Settings):
    """A JMESPath expression for each part of a reply."""

    items: Text | None = None
    scores: Text | None = None
    text: Text | None = None
    passages: Text | None = None
    citations: Text | None = None
    abstained: Text | None = None
    tool_calls: Text | None = None
    cost: Text | None = None
    done: Text | None = None


class WireSettings(AdapterSettings):
    """The request and reply settings that a service and a program share."""

    version: Text | None = None
    body: Annotated[Any, BeforeValidator(as_plain)] = None
    reply: ReplySettings | None = None
    send_history: bool = False
    retries: _Retries | None = 0

    @field_validator("body", "query", check_fields=False)
    @classmethod
    def _empty_as_none(cls, data: Any) -> Any:
        return None if data == {} else data

    def needed(self) -> frozenset[str]:
        self.wire()
        return self.needs

    def ignores_candidates(self) -> bool:
        return not getattr(self, "send_candidates", True) and "$candidates" not in self._templates()

    def named_fields(self) -> list[str]:
        return USER_FIELD.findall(self._templates())

    def _templates(self) -> str:
        return repr([getattr(self, key, None) for key in ("body", "url", "query", "headers")])

    def wire(self) -> "Wire":
        from recoeval.adapters.wire import Wire

        templates, sends_all = Templates(self.role, self.params), self._sends_all_values()
        body, url = templates.read(self.body, "body"), self._url(templates)
        if not sends_all and not templates.used & _ABOUT_ONE_QUERY:
            raise InputError(
                "the request has no placeholder for the query, so each would get the same reply",
                f"{self.role}.{'query' if self.body is None else 'body'}",
                "put $text, $id or $seed_items in it; in a shell, write them in single quotes",
            )
        wants_candidates = bool(getattr(self, "send_candidates", False))
        if wants_candidates and not sends_all and "candidates" not in templates.used:
            cause = "the request has no place for the candidates"
            raise InputError(cause, f"{self.role}.send_candidates", "put $candidates in it")
        if self.send_history and not sends_all and "history" not in templates.used:
            cause = "the request has no place for the history"
            raise InputError(cause, f"{self.role}.send_history", "put $history in it")
        return Wire(
            role=self.role,
            params=self.params,
            sends_candidates=wants_candidates or "candidates" in templates.used,
            sends_id=sends_all or "id" in templates.used,
            sends_history=self.send_history or bool(templates.used & _FROM_A_LOG),
            concurrency=self.concurrency,
            timeout=self.timeout,
            retries=self._retry_policy(),
            dedupe=self.dedupe,
            body=body,
            mapping=self._mapping(),
            url=url,
            header_slots={
                name: Slot(("user_fields", named[1]))
                for name, value in getattr(self, "headers", {}).items()
                if (named := USER_FIELD.fullmatch(value.strip()))
            },
        )

    def _retry_policy(self) -> RetryPolicy:
        return RetryPolicy(self.retries or 0)

    def _mapping(self) -> "ReplyMapping | None":
        if self.reply is None or not (expressions := self.reply.model_dump(exclude_none=True)):
            return None
        from recoeval.adapters.reply_mapping import ReplyMapping

        return ReplyMapping(expressions, self.role)

    def _url(self, templates: Templates) -> UrlTemplate | None:
        return None

    def _sends_all_values(self) -> bool:
        return self.body is None


class HttpSettings(WireSettings):
    """The settings of an HTTP service.

    Values are checked in `needed`, because `diff` validates with `${oc.env:...}` unresolved.
    """

    url: Text
    headers: dict[str, Text]
    method: _Method = "POST"
    query: FreeForm | None = None
    retries: _Retries | None = None

    @field_validator("url")
    @classmethod
    def _stripped(cls, url: str) -> str:
        return url.strip()

    @field_serializer("url")
    def _public_url(self, url: str) -> str:
        return without_login(url)

    def needed(self) -> frozenset[str]:
        try:
            address = urlsplit(self.url)
            is_valid = (
                address.scheme in ("http", "https") and address.hostname and address.port != 0
            )
        except ValueError:
            is_valid = False
        if not is_valid or not self.url.isprintable():
            fix = "write it in full, as in http://localhost:8000/search"
            raise InputError("the url is not an http or https address", f"{self.role}.url", fix)
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+:[\t -~]+", f"{name}:{value.strip()}", re.A):
                cause = f"header {name!r} is empty, or holds what HTTP cannot carry"
                raise InputError(cause, f"{self.role}.headers", "use one line of ASCII")
            if USER_FIELD.search(value) and not USER_FIELD.fullmatch(value.strip()):
                cause = f"header {name!r} has a placeholder inside a longer text"
                raise InputError(cause, f"{self.role}.headers", "make it the whole value")
        return super().needed()

    def _retry_policy(self) -> RetryPolicy:
        """Return the retry policy. By default, a service that is down or hangs still fails soon."""
        if self.retries is None:
            return RetryPolicy(3, patience=60, timeouts=False)
        return super()._retry_policy()

    def _url(self, templates: Templates) -> UrlTemplate:
        return UrlTemplate(self.url, self.query or {}, templates)

    def _sends_all_values(self) -> bool:
        return self.body is None and self.method != "GET"

    def connect(self, context: Context) -> "OwnSystem":
        from recoeval.adapters.service import connect

        return connect(self.url, self.method, self.headers, self.wire(), context)


class CommandSettings(WireSettings):
    argv: Annotated[Texts, Field(min_length=1)]

    def command(self) -> list[str]:
        """Return the arguments.

        A lone string that names no program is split as a shell would, with nothing expanded.
        """
        if len(self.argv) > 1 or _is_program(self.argv[0]):
            return list(self.argv)
        try:
            return shlex.split(self.argv[0]) or [""]
        except ValueError as error:
            fix = "write a list, as in [node, search.js]"
            raise InputError(f"cannot split it: {error}", f"{self.role}.argv", fix) from None

    def needed(self) -> frozenset[str]:
        if not _is_program(program := self.command()[0]):
            raise InputError(
                f"{program!r} is not a program that can be run",
                f"{self.role}.argv",
                "name one on PATH, or an executable file as in ./search, or [python, search.py]",
            )
        return super().needed()

    def connect(self, context: Context) -> "OwnSystem":
        from recoeval.adapters.program import connect

        return connect(self.command(), self.wire(), context)


class HttpRetrieverSettings(HttpSettings, AsRetriever):
    """`retriever=http`: candidates from the user's service."""


class CommandRetrieverSettings(CommandSettings, AsRetriever):
    """`retriever=command`: candidates from the user's program."""


class HttpStrategySettings(HttpSettings, AsStrategy):
    """`strategy=http`: responses from the user's service."""

    send_candidates: bool


class CommandStrategySettings(CommandSettings, AsStrategy):
    """`strategy=command`: responses from the user's program."""

    send_candidates: bool


def _is_program(name: str) -> bool:
    launch = current_launch()
    place = launch.folder / name if launch.folder and os.sep in name else name
    return shutil.which(place, path=launch.environment.get("PATH")) is not None
