"""A job as each engine runs it. Each function sets up, and returns the part to be timed."""

import bz2
import json
import shlex
import subprocess
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from chdb import session
from xlsxwriter import Workbook

from .job import Job, Places
from .steps import NOW

Run = Callable[[], object]
# The peers' levels that give files of about the size of hakobu's.
GZIP_LEVEL, ZSTD_LEVEL = 4, 3


def format_of(path: str) -> str:
    if path.endswith("/"):
        return "parquet"
    return "csv" if path.endswith(".zip") else Path(path).suffixes[0][1:]


def text_columns(job: Job, at: Places) -> dict[str, str]:
    """The names and types of a CSV input, so that no peer spends time on guessing them."""
    plain = job.source if job.source in ("numbers.csv", "columns.csv", "long.csv") else "visits.csv"
    with open(at.data / plain, encoding="utf-8") as file:
        return {name: job.types.get(name, "string") for name in file.readline().strip().split(",")}


def by_hakobu(job: Job, at: Places, steps: list[Any], binary: str, stem: Path) -> Run:
    """Also writes the pipeline to `stem`.yaml and the command line to `stem`.sh."""
    if job.copy:
        command = [binary, "copy", at.source, at.out]
    else:
        files: dict[str, dict[str, Any]] = {"source": {"path": at.source}, "out": {"path": at.out}}
        if format_of(job.out) == "parquet":
            files["out"] |= {"format": "parquet", "compression": "snappy"}
        if job.partition:
            files["out"]["partition_by"] = [job.partition]
        if job.s3:
            files[job.s3]["storage"] = at.storage
        pipeline = {"source": {"file": files["source"]}, "steps": steps, "sink": {"file": files["out"]}}
        if job.bad_rows:
            pipeline["bad_rows"] = {"max": "5%", "path": str(at.rejects)}
        stem.with_suffix(".yaml").write_text(json.dumps(pipeline, indent=2) + "\n")
        command = [binary, "run", str(stem.with_suffix(".yaml")), "--now", NOW]
        command += ["--var", f"other={at.data / job.other}"] if job.other else []
    command += ["--quiet", *(["--threads", str(job.threads)] if job.threads else [])]
    stem.with_suffix(".sh").write_text(f"exec {shlex.join(command)}\n")
    return lambda: subprocess.run(command, check=True, capture_output=True, text=True)


def by_duckdb(job: Job, at: Places) -> Run:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    if job.threads:
        connection.execute(f"SET threads = {job.threads}")
    table = f"'{at.source}'"
    if format_of(job.source) in ("csv", "tsv") and not job.copy:
        columns = text_columns(job, at)
        delimiter = "\t" if format_of(job.source) == "tsv" else ","
        table = (
            f"read_csv({table}, auto_detect=false, header=true, delim='{delimiter}', quote='\"', escape='\"', "
            f"columns={columns}, store_rejects={job.bad_rows})"
        )
    options = {
        "csv": "FORMAT csv",
        "tsv": "FORMAT csv, DELIMITER '\t'",
        "jsonl": "FORMAT json",
        "parquet": "FORMAT parquet, COMPRESSION snappy",
    }[format_of(job.out)]
    options += f", PARTITION_BY {job.partition}" if job.partition else ""
    other = f", other AS (FROM '{at.data / job.other}')" if job.other else ""
    statements = f"COPY (WITH input AS NOT MATERIALIZED (FROM {table}){other} {job.duckdb}) TO '{at.out}' ({options})"
    if job.bad_rows:
        statements += f"; COPY (SELECT line, error_message, csv_line FROM reject_errors) TO '{at.rejects}' (FORMAT json)"
        statements += "; DROP TABLE reject_errors; DROP TABLE reject_scans"
    return lambda: connection.execute(statements)


def by_polars(job: Job, at: Places) -> Run:
    options = {f"aws_{name}": value for name, value in at.storage.items()} | {"aws_allow_http": "true"}
    storage = {"storage_options": options, "credential_provider": None}
    reading: dict[str, Any] = dict(storage) if job.s3 == "source" else {}
    writing: dict[str, Any] = dict(storage) if job.s3 == "out" else {}
    if format_of(job.source) in ("csv", "tsv") and not job.copy:
        types = {"string": pl.String, "long": pl.String if job.bad_rows else pl.Int64, "double": pl.Float64}
        reading["schema"] = {name: types[kind] for name, kind in text_columns(job, at).items()}
    packing = {".gz": ("gzip", GZIP_LEVEL), ".zst": ("zstd", ZSTD_LEVEL)}.get(Path(job.out).suffix)
    if packing:
        writing["compression"], writing["compression_level"] = packing
    target = pl.PartitionBy(at.out, key=job.partition, include_key=False) if job.partition else at.out
    read: Callable[[], pl.LazyFrame] = {
        "csv": lambda: pl.scan_csv(unpacked(at.source), **reading),
        "tsv": lambda: pl.scan_csv(at.source, separator="\t", **reading),
        "jsonl": lambda: pl.scan_ndjson(at.source),
        "json": lambda: pl.read_json(at.source).lazy(),
        "parquet": lambda: pl.scan_parquet(at.source, **reading),
        "arrow": lambda: pl.scan_ipc(at.source),
        "xlsx": lambda: pl.read_excel(at.source, infer_schema_length=0).lazy(),
    }[format_of(job.source)]
    write: Callable[[pl.LazyFrame], object] = {
        "csv": lambda frame: frame.sink_csv(at.out, **writing),
        "tsv": lambda frame: frame.sink_csv(at.out, separator="\t"),
        "jsonl": lambda frame: frame.sink_ndjson(at.out),
        "parquet": lambda frame: frame.sink_parquet(target, compression="snappy", mkdir=bool(job.partition), **writing),
        "arrow": lambda frame: frame.sink_ipc(at.out, compression="uncompressed"),
        "xlsx": lambda frame: write_excel(frame.collect(), at.out),
    }[format_of(job.out)]

    def run() -> None:
        assert job.polars
        write(job.polars(read(), *([pl.scan_parquet(at.data / job.other)] if job.other else [])))

    def run_with_rejects() -> None:
        (name,) = job.types
        frame = read().with_columns(typed=pl.col(name).cast(pl.Int64, strict=False))
        good = frame.filter(pl.col.typed.is_not_null()).with_columns(pl.col.typed.alias(name)).drop("typed")
        bad = frame.filter(pl.col.typed.is_null()).drop("typed")
        pl.collect_all([good.sink_parquet(at.out, compression="snappy", lazy=True), bad.sink_ndjson(at.rejects, lazy=True)])

    return run_with_rejects if job.bad_rows else run


def unpacked(path: str) -> str | bytes:
    """Polars unpacks gzip and zstd itself, and leaves the others to Python."""
    if path.endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            return archive.read(archive.namelist()[0])
    return bz2.decompress(Path(path).read_bytes()) if path.endswith(".bz2") else path


def write_excel(frame: pl.DataFrame, path: str) -> None:
    """Without the search of each text for a formula or a link, which hakobu does not make either."""
    with Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as workbook:
        frame.write_excel(workbook, autofilter=False)


@cache
def clickhouse() -> session.Session:
    connection = session.Session()
    connection.query("SELECT 1")
    return connection


def by_clickhouse(job: Job, at: Places) -> Run:
    def table(path: str, structure: str = "auto") -> str:
        formats = {"jsonl": "JSONEachRow", "json": "JSONEachRow", "parquet": "Parquet", "arrow": "Arrow"}
        layout = f"'{formats.get(format_of(path), 'CSVWithNames')}', '{structure}'"
        if path.startswith("s3://"):
            url = path.replace("s3:/", at.storage["endpoint"])
            return f"s3('{url}', '{at.storage['access_key_id']}', '{at.storage['secret_access_key']}', {layout})"
        if path.endswith("/"):
            path += f"{job.partition}={{_partition_id}}/0.parquet"
        return f"file('{path}{' :: *.csv' if path.endswith('.zip') else ''}', {layout})"

    settings: dict[str, object] = {
        "output_format_parquet_compression_method": "snappy",
        "output_format_parquet_write_bloom_filter": 0,
        "output_format_arrow_compression_method": "none",
        "output_format_compression_level": GZIP_LEVEL if job.out.endswith(".gz") else ZSTD_LEVEL,
        "output_format_json_quote_64bit_integers": 0,
        "schema_inference_make_columns_nullable": 0,
        "schema_inference_use_cache_for_file": 0,
        "input_format_try_infer_datetimes": 0,
        "input_format_try_infer_dates": 0,
        "prefer_column_name_to_alias": 1,
        "precise_float_parsing": 1,
        "join_use_nulls": 1,
    }
    # ClickHouse's own TSV escapes with backslashes, where the others quote.
    if "tsv" in (format_of(job.source), format_of(job.out)):
        settings |= {"format_csv_delimiter": "\t", "input_format_csv_allow_whitespace_or_tab_as_delimiter": 1}
    if job.threads:
        settings |= {"max_threads": job.threads, "max_parsing_threads": job.threads}
        settings |= {"input_format_parallel_parsing": 0, "output_format_parquet_parallel_encoding": 0}
    if job.bad_rows:
        settings |= {"input_format_allow_errors_num": 1000, "input_format_allow_errors_ratio": 0.05}
        settings |= {"input_format_record_errors_file_path": str(at.rejects), "errors_output_format": "JSONEachRow"}
    structure = "auto"
    if format_of(job.source) in ("csv", "tsv") and not job.copy:
        types = {"string": "String", "long": "Int64", "double": "Float64"}
        structure = ", ".join(f"{name} {types[kind]}" for name, kind in text_columns(job, at).items())
    query = str(job.clickhouse).replace("FROM input", f"FROM {table(at.source, structure)} AS input")
    if job.other:
        query = query.replace("JOIN other", f"JOIN {table(str(at.data / job.other))} AS other")
    partition = f"PARTITION BY {job.partition}" if job.partition else ""
    options = ", ".join(f"{name} = {value!r}" for name, value in settings.items())
    connection = clickhouse()
    return lambda: connection.query(f"INSERT INTO FUNCTION {table(at.out)} {partition} SETTINGS {options} {query}")


def through_cat(peer: Callable[[Job, Places], Run], job: Job, at: Places) -> Run:
    sent, received = (at.scratch / "made" / f"{name}.{job.through}" for name in ("sent", "received"))
    before = peer(replace(job, out=sent.name), replace(at, out=str(sent)))
    after = peer(Job(received.name), replace(at, source=str(received)))

    def run() -> None:
        before()
        with open(sent, "rb") as stdin, open(received, "wb") as stdout:
            subprocess.run(["cat"], stdin=stdin, stdout=stdout, check=True)
        after()

    return run


def by_peer(name: str, job: Job, at: Places) -> Run:
    peer = {"DuckDB": by_duckdb, "Polars": by_polars, "ClickHouse": by_clickhouse}[name]
    return through_cat(peer, job, at) if job.through else peer(job, at)
