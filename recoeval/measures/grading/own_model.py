"""The keys of a judge that asks a served model. Each one that is unset is the provider's."""

from collections.abc import Mapping
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from recoeval.core.components import JudgeSettings, ProviderSettings
from recoeval.core.settings import Text
from recoeval.formats.text.server_settings import BaseUrl, ChatOptions, KeyVariable, Prices

_KEYS = (
    *("model", "base_url", "api_key_env", "prices"),
    *("embedding_model", "temperature", "max_tokens", "options"),
)


class ServedJudgeSettings(JudgeSettings):
    needs = frozenset({"chat"})

    model: Text | None = None
    base_url: BaseUrl | None = None
    api_key_env: KeyVariable | None = None
    prices: Prices | None = None
    embedding_model: Text | None = None
    temperature: NonNegativeFloat | None = None
    max_tokens: PositiveInt | None = None
    options: ChatOptions | None = None

    def own_model(self) -> Mapping[str, Any]:
        values = {name: getattr(self, name) for name in _KEYS}
        return {name: value for name, value in values.items() if value not in (None, {})}

    def title(self, provider: ProviderSettings) -> str:
        return f"{self.type} {self.model_identity(provider).get('model', '')}".strip()
