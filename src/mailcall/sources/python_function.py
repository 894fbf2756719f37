"""A function of the team's, which is given the period and returns or yields rows."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mailcall.config.report import SourceSettings
from mailcall.model.errors import SourceError
from mailcall.model.period import Period
from mailcall.sources.port import Table
from mailcall.sources.records import Record, table_of_records
from mailcall.sources.user_code import load_function, user_errors
from mailcall.sources.values import as_mapping


@dataclass(frozen=True, slots=True)
class PythonFunction:
    spec: str
    declared: Iterable[str]
    period: Period
    root: Path

    @classmethod
    def from_settings(
        cls, name: str, settings: SourceSettings, period: Period, root: Path
    ) -> Self | None:
        if settings.python is None:
            return None
        return cls(settings.python, settings.columns, period, root)

    @contextmanager
    def peek(self, key: str | None) -> Iterator[None]:
        load_function(self.spec, self.root)
        yield None

    def open(self, key: str | None) -> AbstractContextManager[Table]:
        return table_of_records(self.spec, self._records(), key, self.declared)

    def _records(self) -> Iterator[Record]:
        for position, row in enumerate(self._rows(), 1):
            if (record := as_mapping(row)) is None:
                raise SourceError(
                    f"{self.spec}, row {position}: this is a {type(row).__name__}. "
                    "Give each row as a dict, a dataclass or a named tuple."
                )
            yield position, record

    def _rows(self) -> Iterator[object]:
        function = load_function(self.spec, self.root)
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise SourceError(f"{self.spec} is async. Use a plain def that calls asyncio.run().")
        with user_errors(self.spec, self.root):
            rows = function(self.period)
        if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
            raise SourceError(
                f"{self.spec} returned {type(rows).__name__}. Return a list of rows, or yield them."
            )
        with user_errors(self.spec, self.root):
            yield from rows
