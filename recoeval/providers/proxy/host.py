"""The host of a job with `provider.proxy`: its processes have a token where the key would be."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from recoeval.core.errors import IncompleteError, InputError
from recoeval.core.job import Job
from recoeval.core.provider import Provider
from recoeval.formats.text.secrets import known_secrets, remember_secret
from recoeval.plugins.child_host import ChildHost, current_host
from recoeval.plugins.hosts import child_host
from recoeval.plugins.imports import split_target
from recoeval.providers.proxy.endpoint import CALL_LATER, TOO_EARLY, Endpoint
from recoeval.providers.proxy.relay import Relay

_SETTING = "provider.proxy=true"
_USUAL_KEY = "OPENAI_API_KEY"
# LlamaIndex and older releases of LangChain read the second.
_URL_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
_CALLERS_MODULES = ("__main__", "recoeval.testing")


class ProxiedHost(ChildHost):
    """A child of its own, since a module that another job has imported may hold the real key."""

    def __init__(self, usual: ChildHost, key_names: frozenset[str], keys: frozenset[str]) -> None:
        self.endpoint, self._owner = Endpoint(keys), os.getpid()
        token, inherited = self.endpoint.token, usual.launch.variables()
        added = dict.fromkeys(key_names, token) | dict.fromkeys(_URL_VARIABLES, self.endpoint.url)
        # A web proxy cannot reach this machine's loopback, and must not see the token.
        direct = inherited.get("no_proxy") or inherited.get("NO_PROXY") or ""
        direct = direct if direct == "*" else f"{direct},127.0.0.1".lstrip(",")
        added |= {"no_proxy": direct, "NO_PROXY": direct}
        environment, stand_ins = {**usual.launch.environment, **added}, dict.fromkeys(keys, token)
        launch = replace(usual.launch, environment=environment, stand_ins=stand_ins)
        super().__init__(launch, usual.log)

    def load(self, target: str, setting: str, timeout: float) -> None:
        if split_target(target, setting)[0] in _CALLERS_MODULES:
            raise InputError(
                "an object of the calling program runs in its process, which has the real key",
                _SETTING,
                f"put it in a module, and name it as in {setting}=my_module:name",
            )
        super().load(target, setting, timeout)

    def close(self, *, at_once: bool = False) -> None:
        super().close(at_once=at_once)
        if os.getpid() == self._owner:
            self.endpoint.close()


@contextmanager
def proxied(job: Job) -> Iterator[None]:
    """Within the block, all of the user's code is started with the proxy's address and token."""
    if isinstance(current_host.get(), ProxiedHost):
        yield
        return
    names = frozenset({_USUAL_KEY, getattr(job.provider, "api_key_env", None) or _USUAL_KEY})
    values = {os.environ.get(name, "").strip() for name in names}
    for value in values:
        remember_secret(value)
    # A placeholder such as `ollama` is no secret, and may well stand in a path.
    keys = frozenset(values & known_secrets())
    _check(job, keys)
    usual = child_host()
    host = usual.companion((names, keys), lambda: ProxiedHost(usual, names, keys))
    with host.current():
        yield


def _check(job: Job, keys: frozenset[str]) -> None:
    parts = {"case": job.case, **job.system.parts}
    if sys.platform == "win32" and any(part.type == "python" for part in parts.values()):
        cause = "on Windows, Python code runs in recoeval's own process, which has the real key"
        raise InputError(cause, _SETTING, "run it as a program, with strategy=command")
    for group, part in parts.items():
        for name in ("params", "argv", "body") if part.type in ("python", "command") else ():
            if any(key in repr(getattr(part, name, None)) for key in keys):
                fix = f"remove it, and let the client read {_USUAL_KEY}, which holds a token"
                raise InputError("the real key would reach your code", f"{group}.{name}", fix)


def refuse_early_calls() -> None:
    """Code that hid the refusal of such a call would go on without its index."""
    endpoint = _endpoint()
    was_called, endpoint.was_called_too_early = endpoint.was_called_too_early, False
    if was_called:
        raise InputError(TOO_EARLY, _SETTING, CALL_LATER)


@contextmanager
def relayed_to(provider: Provider) -> Iterator[Relay]:
    """Within `proxied`. A fault that no query has been blamed for fails the whole job."""
    endpoint, relay = _endpoint(), Relay(provider)
    endpoint.relay, provider.proxy_faults = relay, relay.faults
    try:
        yield relay
    finally:
        endpoint.relay = None
        relay.finish()
    if relay.faults:
        raise IncompleteError(relay.faults[0].message)


def _endpoint() -> Endpoint:
    host = current_host.get()
    assert isinstance(host, ProxiedHost)
    return host.endpoint
