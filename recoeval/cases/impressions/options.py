"""The option `case=impressions`."""

from pydantic import Field, PositiveFloat

from recoeval.model.case import Case
from recoeval.model.components import CaseSettings
from recoeval.model.settings import DataPlace, Settings, Text, Texts


class ImpressionColumns(Settings):
    request: Text | None = None
    query: Text | None = None
    text: Text | None = None
    user: Text | None = None
    context: Texts | None = None
    item: Text | None = None
    position: Text | None = None
    reward: Text | None = None
    event: Text | None = None
    time: Text | None = None
    propensity: Text | None = None
    arm: Text | None = None


class ImpressionsCaseSettings(CaseSettings):
    """`case=impressions`: a log with a row for each item that was shown."""

    path: DataPlace
    sql: Text | None = None
    columns: ImpressionColumns = ImpressionColumns()
    cutoff: Text | None = None
    position_bias: tuple[PositiveFloat, ...] | None = Field(None, min_length=1)

    def load(self, seed: int) -> Case:
        from recoeval.cases.impressions.reading import load_case
        from recoeval.io.tables.opening import source_at

        columns = self.columns.model_dump(exclude={"context"})
        log = self.path if self.sql is None else source_at(self.path, self.sql)
        assert log is not None
        return load_case(log, columns, self.columns.context, self.cutoff, self.position_bias)
