"""The keys of a judge that asks a served model. Each one that is unset is the provider's."""

from collections.abc import Mapping
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from recoeval.core.components import JudgeSettings, ProviderSettings
from recoeval.core.settings import Text, added_key
from recoeval.formats.text.server_settings import BaseUrl, ChatOptions, KeyVariable, Prices

_KEYS = (
    *("model", "base_url", "api_key_env", "prices"),
    *("embedding_model", "temperature", "max_tokens", "options"),
)


class ServedJudgeSettings(JudgeSettings):
    needs = frozenset({"chat"})

    model: Text | None = added_key(None)
    base_url: BaseUrl | None = added_key(None)
    api_key_env: KeyVariable | None = added_key(None)
    prices: Prices | None = added_key(None)
    embedding_model: Text | None = added_key(None)
    temperature: NonNegativeFloat | None = added_key(None)
    max_tokens: PositiveInt | None = added_key(None)
    options: ChatOptions | None = added_key(None)

    def own_model(self) -> Mapping[str, Any]:
        values = {name: getattr(self, name) for name in _KEYS}
        return {name: value for name, value in values.items() if value not in (None, {})}

    def title(self, provider: ProviderSettings) -> str:
        return f"{self.type} {self.model_identity(provider).get('model', '')}".strip()
