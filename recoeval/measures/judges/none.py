"""No judge."""

from recoeval.core.components import JudgeSettings
from recoeval.core.provider import Provider


class Settings(JudgeSettings):
    def build(self, provider: Provider) -> None:
        return None
