"""The settings that the adapters share between their two roles."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, field_serializer, field_validator

from recoeval.core.capabilities import FROM_JOB
from recoeval.core.components import RetrieverSettings, StrategySettings, SystemPartSettings
from recoeval.core.context import Context, Retriever, Strategy
from recoeval.core.errors import InputError
from recoeval.core.settings import FreeForm, Text, Texts
from recoeval.plugins.hosts import current_launch
from recoeval.systems.adapters import addresses

if TYPE_CHECKING:
    from recoeval.systems.adapters.hosted_system import Target
    from recoeval.systems.adapters.own_system import OwnSystem
    from recoeval.systems.adapters.wire import Wire

T = TypeVar("T")
_LEAST_CANDIDATES = 100


class AdapterSettings(SystemPartSettings):
    operational: ClassVar[frozenset[str]] = frozenset({"timeout", "concurrency", "batch_size"})
    role: ClassVar[str]

    params: FreeForm
    timeout: Annotated[float, Field(gt=0, le=1e7)]
    concurrency: Annotated[int, Field(ge=1, le=1024)]

    def connect(self, context: Context) -> "OwnSystem":
        raise NotImplementedError


class AsRetriever(AdapterSettings, RetrieverSettings):
    role: ClassVar[str] = "retriever"

    def build(self, context: Context) -> Retriever:
        return self.connect(context)


class AsStrategy(AdapterSettings, StrategySettings):
    role: ClassVar[str] = "strategy"
    reads_candidates: ClassVar[Literal["always", "maybe", "never"]] = "maybe"
    writes_text: ClassVar[bool] = True

    def build(self, context: Context) -> Strategy:
        return self.connect(context)

    def candidate_depth(self, limit: int | None) -> int | None:
        """More than the list holds, or there would be nothing to select."""
        return limit and max(_LEAST_CANDIDATES, 2 * limit)


class PythonSettings(AdapterSettings):
    target: Text
    batch_size: PositiveInt

    def needed(self) -> frozenset[str]:
        from recoeval.systems.adapters.hosted_system import needs_of

        return self._examine(needs_of).difference(FROM_JOB)

    def identity(self) -> dict[str, Any]:
        """Has the target imported, for its version."""
        from recoeval.systems.adapters.hosted_system import version_of

        return super().identity() | {"version": self._examine(version_of)}

    def has_batch_form(self) -> bool:
        from recoeval.systems.adapters.hosted_system import has_batch_form

        return self._examine(has_batch_form)

    def connect(self, context: Context) -> "OwnSystem":
        from recoeval.systems.adapters.python_system import connect

        return connect(self._target(), self.timeout, self.concurrency, context)

    def _target(self) -> "Target":
        from recoeval.systems.adapters.hosted_system import Target

        return Target(self.role, self.target, self.params, self.batch_size)

    def _examine(self, question: "Callable[[Target], T]") -> T:
        from recoeval.systems.adapters.python_system import examine

        return examine(question, self._target(), self.timeout)


class WireSettings(AdapterSettings):
    version: Text | None = None

    def wire(self) -> "Wire":
        from recoeval.systems.adapters.wire import Wire

        sends_candidates = bool(getattr(self, "send_candidates", False))
        return Wire(self.role, self.params, sends_candidates, self.concurrency, self.timeout)


class HttpSettings(WireSettings):
    """Values are checked in `needed`, because `diff` validates with `${oc.env:...}` unresolved."""

    url: Text
    headers: dict[str, Text]

    @field_validator("url")
    @classmethod
    def _remember_url(cls, url: str) -> str:
        addresses.remember_url(url.strip())
        return url.strip()

    @field_validator("headers")
    @classmethod
    def _remember_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            addresses.remember_header(name, value)
        return headers

    @field_serializer("url")
    def _public_url(self, url: str) -> str:
        return addresses.public_url(url)

    @field_serializer("headers")
    def _public_headers(self, headers: dict[str, str]) -> dict[str, str]:
        is_secret = addresses.is_secret_header
        return {name: addresses.HIDDEN if is_secret(name) else v for name, v in headers.items()}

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
        return self.needs

    def connect(self, context: Context) -> "OwnSystem":
        from recoeval.systems.adapters.service import connect

        return connect(self.url, self.headers, self.wire(), context)


def _is_program(name: str) -> bool:
    launch = current_launch()
    place = launch.folder / name if launch.folder and os.sep in name else name
    return shutil.which(place, path=launch.environment.get("PATH")) is not None


class CommandSettings(WireSettings):
    argv: Annotated[Texts, Field(min_length=1)]

    def command(self) -> list[str]:
        """A lone string that names no program is split as a shell would, with nothing expanded."""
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
        return self.needs

    def connect(self, context: Context) -> "OwnSystem":
        from recoeval.systems.adapters.program import connect

        return connect(self.command(), self.wire(), context)
