"""Every format in and out, and awkward shapes.

DuckDB is left out of Arrow, Excel and S3, for which it would download an extension, and of gzip out, where its level is fixed.
"""

from .job import Job


def file_jobs() -> dict[str, Job]:
    numbers = dict.fromkeys("abc", "long") | dict.fromkeys("xyz", "double")
    casts = [{"cast": {"columns": ["a", "b", "c"], "type": "long"}}, {"cast": {"columns": ["x", "y", "z"], "type": "double"}}]
    return {
        "CSV to CSV": Job("visits.csv", "out.csv"),
        "CSV to JSON Lines": Job("visits.csv", "out.jsonl"),
        "JSON Lines to CSV": Job("visits.jsonl", "out.csv"),
        "Parquet to Parquet": Job("visits.parquet"),
        "Parquet to JSON Lines": Job("visits.parquet", "out.jsonl"),
        "TSV in": Job("visits.tsv"),
        "TSV out": Job("visits.parquet", "out.tsv"),
        "JSON array in": Job("visits.json"),
        "Arrow in": Job("visits.arrow", duckdb=None),
        "Arrow out": Job("visits.parquet", "out.arrow", duckdb=None),
        "Excel in": Job("few.xlsx", duckdb=None, clickhouse=None),
        "Excel out": Job("few.parquet", "out.xlsx", duckdb=None, clickhouse=None),
        "gzip in": Job("visits.csv.gz"),
        "gzip out": Job("visits.parquet", "out.csv.gz", duckdb=None),
        "zstd in": Job("visits.csv.zst"),
        "zstd out": Job("visits.parquet", "out.csv.zst"),
        "bzip2 in": Job("few.csv.bz2", duckdb=None, clickhouse=None),
        "zip in": Job("visits.zip", duckdb=None),
        "numbers only": Job("numbers.csv", steps=casts, types=numbers),
        "500 columns": Job("columns.csv"),
        "long Japanese text": Job("long.csv"),
        "every cell quoted": Job("quoted.csv"),
        "10,000 small files": Job("small/*.csv"),
        "partitioned output": Job("visits.csv", "out/", partition="ward"),
        "1% bad rows": Job(
            "bad.csv", steps=[{"cast": {"column": "epoch", "type": "long"}}], types={"epoch": "long"}, bad_rows=True
        ),
        "copy": Job("numbers.csv", copy=True),
        "S3 in, CSV": Job("visits.csv", s3="source", duckdb=None),
        "S3 in, Parquet": Job("visits.parquet", s3="source", duckdb=None),
        "S3 out": Job("visits.parquet", s3="out", duckdb=None),
        "one thread": Job("visits.csv", threads=1),
    }
