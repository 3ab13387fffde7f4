"""The settings that the adapters share between their two roles."""

import re
import shlex
import shutil
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, field_serializer, field_validator

from recoeval.core.capabilities import FROM_JOB
from recoeval.core.components import RetrieverSettings, StrategySettings, SystemPartSettings
from recoeval.core.context import Context, Retriever, Strategy
from recoeval.core.errors import InputError
from recoeval.core.settings import FreeForm, Text, Texts
from recoeval.systems.adapters import addresses

if TYPE_CHECKING:
    from recoeval.systems.adapters.own_system import OwnSystem

# Importing and training take longer than answering, but they too can hang.
_START_FACTOR = 20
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

    @property
    def place(self) -> str:
        return f"{self.role}.target={self.target}"

    @property
    def start_timeout(self) -> float:
        return _START_FACTOR * self.timeout

    def needed(self) -> frozenset[str]:
        from recoeval.plugins.own_code import declared_needs
        from recoeval.systems.adapters.in_process import check_target

        target = self._imported()
        check_target(target, self)
        return declared_needs(target, self.place).difference(FROM_JOB)

    def identity(self) -> dict[str, Any]:
        """Imports the target, for its version."""
        from recoeval.plugins.own_code import declared_version

        return super().identity() | {"version": declared_version(self._imported())}

    def connect(self, context: Context) -> "OwnSystem":
        from recoeval.systems.adapters.in_process import connect

        return connect(self._imported(), self, context)

    def has_batch_form(self) -> bool:
        from recoeval.systems.adapters.in_process import METHODS

        return hasattr(self._imported(), f"{METHODS[self.role][0]}_batch")

    def _imported(self) -> Any:
        from recoeval.plugins.own_code import import_own

        return import_own(self.target, f"{self.role}.target", self.start_timeout)


class WireSettings(AdapterSettings):
    version: Text | None = None

    @property
    def sends_candidates(self) -> bool:
        return bool(getattr(self, "send_candidates", False))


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

        return connect(self, context)


class CommandSettings(WireSettings):
    argv: Annotated[Texts, Field(min_length=1)]

    def command(self) -> list[str]:
        """A lone string that names no program is split as a shell would, with nothing expanded."""
        if len(self.argv) > 1 or shutil.which(self.argv[0]):
            return list(self.argv)
        try:
            return shlex.split(self.argv[0]) or [""]
        except ValueError as error:
            fix = "write a list, as in [node, search.js]"
            raise InputError(f"cannot split it: {error}", f"{self.role}.argv", fix) from None

    def needed(self) -> frozenset[str]:
        if shutil.which(program := self.command()[0]) is None:
            raise InputError(
                f"{program!r} is not a program that can be run",
                f"{self.role}.argv",
                "name one on PATH, or an executable file as in ./search, or [python, search.py]",
            )
        return self.needs

    def connect(self, context: Context) -> "OwnSystem":
        from recoeval.systems.adapters.child import connect

        return connect(self, context)
