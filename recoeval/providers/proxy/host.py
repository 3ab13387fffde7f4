"""The proxy's server, and running the user's code with its address and a token for an API key."""

import gc
import os
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache

from recoeval.hosting.child import ChildHost, current_host
from recoeval.hosting.hosts import child_host
from recoeval.hosting.user_code import split_target
from recoeval.model.errors import IncompleteError, InputError
from recoeval.model.job import Job
from recoeval.model.provider import Provider
from recoeval.model.secrets import Reach, known_secrets, remember
from recoeval.providers.proxy.relay import Relay
from recoeval.providers.served.relayed import (
    ANTHROPIC,
    OPENAI,
    VENDORS,
    replaced_variables,
    variable,
)

_SETTING = "provider.proxy=true"
_CALLERS_MODULES = ("__main__", "recoeval.testing")
_CLIENTS = {
    OPENAI: ("openai", "OpenAI", "AsyncOpenAI"),
    ANTHROPIC: ("anthropic", "Anthropic", "AsyncAnthropic"),
}


class Endpoint:
    """The server on loopback. It outlives a job, as a client made at import time does.

    The last of `relays` serves the requests, and without one no job is running. `token` stands in
    for API keys, and is also in the URL, for a client with a key of its own. Every job with user
    code has an endpoint, so HTTP is imported only when a client connects.
    """

    def __init__(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._socket.settimeout(None)
        self.token, self.owner = f"sk-recoeval-{os.urandom(24).hex()}", os.getpid()
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{self.token}"
        self.relays: list[Relay] = []
        self.real_keys: frozenset[str] = frozenset()
        self.was_called_too_early = self._is_closed = False
        threading.Thread(target=self._accept, name="recoeval-proxy", daemon=True).start()

    def close(self) -> None:
        if os.getpid() == self.owner:
            self._is_closed = True
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._socket.close()

    def _accept(self) -> None:
        while not self._is_closed:
            with suppress(OSError):
                connection = self._socket.accept()
                threading.Thread(target=self._serve, args=connection, daemon=True).start()

    def _serve(self, connection: socket.socket, address: tuple[str, int]) -> None:
        from recoeval.providers.proxy.handler import Handler

        remember(self.token)
        with connection, suppress(OSError):
            Handler(connection, address, self)  # type: ignore[arg-type]


# The endpoint of the current block, and the host that it was set up for.
_current: ContextVar[tuple[Endpoint, ChildHost | None] | None] = ContextVar("proxy", default=None)


@contextmanager
def relayed_to(provider: Provider, job: Job, approval: str) -> Iterator[Relay]:
    """Relay the job's model calls to its provider within the block.

    A failed call that no query has been blamed for fails the whole job.
    """
    relay = Relay(provider, approval, is_declared=bool(job.provider.proxy))
    provider.proxy_faults = relay.faults
    with proxied(job) as endpoint:
        endpoint.relays.append(relay)
        try:
            yield relay
        finally:
            endpoint.relays.remove(relay)
            relay.finish()
    if relay.faults:
        raise IncompleteError(relay.faults[0].message)


@contextmanager
def proxied(job: Job) -> Iterator[Endpoint]:
    """Give all of the user's code the proxy's address and token within the block."""
    if (current := _current.get()) is not None and current[1] is current_host.get():
        yield current[0]
        return
    names = _key_names(job)
    values = set(map(variable, names))
    for value in values:
        remember(value)
    # A placeholder such as `ollama` is no secret, and may well stand in a path.
    keys = frozenset(values & known_secrets(Reach.EVERYWHERE))
    with ExitStack() as stack:
        if job.provider.proxy:
            _refuse_real_keys(job, keys)
        if not job.provider.proxy and (current_host.get() is None or sys.platform == "win32"):
            process = _this_process(os.getpid())
            stack.enter_context(process.redirected(names))
            endpoint = process.endpoint
        else:
            usual = child_host()
            host = usual.companion((names, keys), lambda: ProxiedHost(usual, names, keys))
            assert isinstance(host, ProxiedHost)
            endpoint = stack.enter_context(host.current()).endpoint
        endpoint.real_keys = keys
        if keys:
            remember(endpoint.token)
        stack.callback(_current.reset, _current.set((endpoint, current_host.get())))
        yield endpoint


class ProxiedHost(ChildHost):
    """A separate child process for proxied code.

    In the usual child, a module that another job has imported may hold the real key.
    """

    def __init__(self, usual: ChildHost, key_names: frozenset[str], keys: frozenset[str]) -> None:
        self.endpoint = Endpoint()
        added = _variables(self.endpoint, key_names, usual.launch.variables())
        environment = {**usual.launch.environment, **added}
        stand_ins = dict.fromkeys(keys, self.endpoint.token)
        launch = replace(usual.launch, environment=environment, stand_ins=stand_ins)
        super().__init__(launch, usual.log)

    def load(self, target: str, setting: str, timeout: float) -> None:
        if split_target(target, setting)[0] in _CALLERS_MODULES:
            raise InputError(
                "an object of the calling program runs in its process, which has the real key",
                _SETTING,
                f"leave this key out, or put it in a module, as in {setting}=my_module:name",
            )
        super().load(target, setting, timeout)

    def close(self, *, at_once: bool = False) -> None:
        super().close(at_once=at_once)
        self.endpoint.close()


class _ThisProcess:
    """The proxy for code that runs in the calling program. It restores the environment after."""

    def __init__(self) -> None:
        self.endpoint, self._users, self._lock = Endpoint(), 0, threading.Lock()

    @contextmanager
    def redirected(self, key_names: frozenset[str]) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self.endpoint.was_called_too_early = False
                added = _variables(self.endpoint, key_names, os.environ)
                replaced_variables.update({name: os.environ.get(name) for name in added})
                os.environ.update(added)
                self._point_clients(to_proxy=True)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()

    def _restore(self) -> None:
        for name, value in replaced_variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        replaced_variables.clear()
        self._point_clients(to_proxy=False)

    def _point_clients(self, *, to_proxy: bool) -> None:
        """Point existing clients to the proxy or back, since each reads its address only once."""
        for vendor, (module, *names) in _CLIENTS.items():
            kinds = {getattr(sys.modules.get(module), name, None) for name in names} - {None}
            urls = vendor.own_url(), self.endpoint.url + "/v1".removesuffix(vendor.version)
            old, new = urls if to_proxy else reversed(urls)
            # An instance refers to its class, so this finds every client.
            for client in gc.get_referrers(*kinds) if kinds else ():
                if (
                    type(client) in kinds
                    and str(getattr(client, "base_url", "")).rstrip("/") == old
                ):
                    client.base_url = new
                    for name in () if to_proxy else ("api_key", "auth_token"):
                        if getattr(client, name, None) == self.endpoint.token:
                            setattr(client, name, variable(f"{module}_{name}".upper()))


@cache
def _this_process(process_id: int) -> _ThisProcess:
    return _ThisProcess()


def _variables(
    endpoint: Endpoint, key_names: frozenset[str], inherited: Mapping[str, str]
) -> dict[str, str]:
    added = dict.fromkeys(key_names, endpoint.token)
    for vendor in VENDORS:
        added |= dict.fromkeys(vendor.url_names, endpoint.url + "/v1".removesuffix(vendor.version))
    # A web proxy cannot reach this machine's loopback, and must not see the token.
    direct = inherited.get("no_proxy") or inherited.get("NO_PROXY") or ""
    direct = direct if direct == "*" else f"{direct},127.0.0.1".lstrip(",")
    return added | {"no_proxy": direct, "NO_PROXY": direct}


def _key_names(job: Job) -> frozenset[str]:
    """The variables that get the token.

    Code may choose its model by which key is set, so a missing key stays missing. The exception is
    a replay or a server that needs none, since no client starts without a key.
    """
    own = getattr(job.provider, "api_key_env", None) or OPENAI.key_names[0]
    names = set(filter(variable, (*OPENAI.key_names, *ANTHROPIC.key_names)))
    if job.provider.type in ("live", "replay") or job.provider.proxy:
        named = [vendor for vendor in VENDORS if vendor.has_own_url()]
        names |= {vendor.key_name() for vendor in (named if names else VENDORS)}
    if variable(own) or job.provider.proxy:
        names |= {own, *OPENAI.key_names}
    return frozenset(names)


def _refuse_real_keys(job: Job, keys: frozenset[str]) -> None:
    parts = {"case": job.case, **job.system.parts}
    if sys.platform == "win32" and any(part.type == "python" for part in parts.values()):
        cause = "on Windows, Python code runs in recoeval's own process, which has the real key"
        raise InputError(cause, _SETTING, "leave this key out, or use strategy=command")
    for group, part in parts.items():
        for name in ("params", "argv", "body") if part.type in ("python", "command") else ():
            if any(key in repr(getattr(part, name, None)) for key in keys):
                fix = "remove it, and let the client read its usual variable, which holds a token"
                raise InputError("the real key would reach your code", f"{group}.{name}", fix)
