"""What a job is, and where it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

EVERYTHING = "SELECT * FROM input"


@dataclass
class Job:
    """The same work for each engine. A peer that cannot do it has None."""

    source: str
    out: str = "out.parquet"
    steps: list[Any] = field(default_factory=list)
    # The steps again, written with a SQL function.
    function: list[Any] | None = None
    duckdb: str | None = EVERYTHING
    clickhouse: str | None = EVERYTHING
    polars: Callable[..., pl.LazyFrame] | None = lambda frame: frame
    # A second input: the table `other` in SQL, and a second argument for Polars.
    other: str | None = None
    # The columns of a CSV input that the peers read as "long" or "double". The others are text.
    types: dict[str, str] = field(default_factory=dict)
    # The format in which the rows pass through `cat`.
    through: str | None = None
    partition: str | None = None
    ordered: bool = False
    bad_rows: bool = False
    copy: bool = False
    threads: int | None = None
    # Which of "source" and "out" is on the S3 server.
    s3: str | None = None

    def forms(self, name: str) -> dict[str, list[Any]]:
        """hakobu's steps, by the name of their line in the table."""
        return {f"{name}, step": self.steps, f"{name}, function": self.function} if self.function else {name: self.steps}

    def peers(self) -> list[str]:
        ways = {"DuckDB": self.duckdb, "Polars": self.polars, "ClickHouse": self.clickhouse}
        return [peer for peer, way in ways.items() if way]


@dataclass
class Places:
    """The paths or `s3://` URLs of one job."""

    source: str
    out: str
    data: Path
    scratch: Path
    storage: dict[str, str]

    @property
    def rejects(self) -> Path:
        return self.scratch / "made" / "rejects.jsonl"
