import pytest

from tests.model_server import ModelServer

PICK = {
    "title": "Run Lola Run",
    "description": "Alex gets a playful, romantic story about chance, and Sam gets a kinetic and "
    "stylish sprint through Berlin, all in a running time that suits an easy evening.",
}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ModelServer(chat=lambda body: PICK) as running:
        yield running


@pytest.fixture
def live(server, tmp_path):
    """Opens a live provider on the server. Those of one test share a budget and a cassette."""
    import yaml

    from recoeval.providers.options import LiveProviderSettings
    from tests.support import ROOT

    defaults = yaml.safe_load((ROOT / "conf/provider/live.yaml").read_text())
    defaults |= {"base_url": server.url, "model": "m", "max_calls": 100}
    opened = []

    def open_provider(**settings):
        chosen = LiveProviderSettings(
            **defaults | {"cassette": tmp_path / "calls.jsonl"} | settings
        )
        chosen.preflight()
        opened.append(chosen.open(tmp_path / "shared"))
        return opened[-1]

    yield open_provider
    for provider in opened:
        provider.close()
