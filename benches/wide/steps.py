"""Every step alone, from Parquet to Parquet so that reading and writing weigh little."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl
import polars_hash as plh

from .data import STAMP
from .job import Job

c = pl.col
NOW = "2026-03-09T05:00:00Z"
KEY = "not-a-real-key"
PARIS = {"format": STAMP, "timezone": "Europe/Paris"}
# ClickHouse has MySQL's %i for minutes.
CLICKHOUSE_PARIS = f"'{STAMP.replace('%M', '%i')}', 'Europe/Paris'"
VISITS = "visits.parquet"
NAMES = ["id", "ward", "mail", "fee", "epoch", "seen", "memo", "extra"]


def column(name: str, step: Any, function: str, duckdb: str | None, clickhouse: str, polars: pl.Expr) -> Job:
    """One change to the column `name`, as a step and as a SQL function."""
    return Job(
        "times.parquet" if name == "at" else VISITS,
        steps=[{"columns": ["id", name]}, step],
        function=[{"columns": ["id", name]}, {"derive": {name: function}}],
        duckdb=duckdb and f'SELECT id, {duckdb} AS "{name}" FROM input',
        clickhouse=f'SELECT id, {clickhouse} AS "{name}" FROM input',
        polars=lambda frame: frame.select("id", polars.alias(name)),
    )


def query(steps: list[Any], sql: str, polars: Callable[..., pl.LazyFrame], **more: Any) -> Job:
    """Steps that are the same query in DuckDB and ClickHouse."""
    return Job(VISITS, steps=steps, duckdb=sql, clickhouse=sql, polars=polars, **more)


def padded_key(pad: int) -> str:
    """One of HMAC's two key blocks, as a constant for DuckDB, which has only the plain hash."""
    return f"unhex('{bytes(byte ^ pad for byte in KEY.encode().ljust(64, bytes(1))).hex()}')"


def text_jobs() -> dict[str, Job]:
    length = c.mail.str.len_chars()
    return {
        "mask": column(
            "mail",
            {"mask": {"column": "mail", "type": "all"}},
            "mask_all(mail)",
            "repeat('*', length(mail))",
            "repeat('*', lengthUTF8(mail))",
            pl.lit("").str.pad_end(length, "*"),
        ),
        "mask email": column(
            "mail",
            {"mask": {"column": "mail", "type": "email"}},
            "mask_email(mail)",
            "repeat('*', strpos(mail, '@') - 1) || mail[strpos(mail, '@'):]",
            "concat(repeat('*', position(mail, '@') - 1), substring(mail, position(mail, '@')))",
            c.mail.str.slice(c.mail.str.find("@", literal=True)).str.pad_start(length, "*"),
        ),
        "mask substring": column(
            "mail",
            {"mask": {"column": "mail", "type": "substring", "start": 3}},
            "mask_substring(mail, 3)",
            "left(mail, 3) || repeat('*', length(mail) - 3)",
            "concat(leftUTF8(mail, 3), repeat('*', lengthUTF8(mail) - 3))",
            c.mail.str.head(3).str.pad_end(length, "*"),
        ),
        "mask regex": column(
            "mail",
            {"mask": {"column": "mail", "type": "regex", "pattern": "[0-9]+"}},
            "mask_regex(mail, '[0-9]+')",
            "regexp_replace(mail, '[0-9]+', '*', 'g')",
            "replaceRegexpAll(mail, '[0-9]+', '*')",
            c.mail.str.replace_all("[0-9]+", "*"),
        ),
        "hash": column(
            "mail",
            {"hash": {"column": "mail"}},
            "hash(mail)",
            "sha256(mail)",
            "lower(hex(SHA256(mail)))",
            plh.col("mail").chash.sha2_256(),
        ),
        "hash with a key": column(
            "mail",
            {"hash": {"column": "mail", "key": KEY}},
            f"hash(mail, '{KEY}')",
            f"sha256({padded_key(0x5C)} || unhex(sha256({padded_key(0x36)} || encode(mail))))",
            f"lower(hex(HMAC('sha256', mail, '{KEY}')))",
            plh.col("mail").chash.hmac_sha256(key=KEY),
        ),
        "replace": column(
            "mail",
            {"replace": {"column": "mail", "pattern": "@[a-z]+", "with": "@x"}},
            "replace_regex(mail, '@[a-z]+', '@x')",
            "regexp_replace(mail, '@[a-z]+', '@x', 'g')",
            "replaceRegexpAll(mail, '@[a-z]+', '@x')",
            c.mail.str.replace_all("@[a-z]+", "@x"),
        ),
        # DuckDB has NFC only.
        "normalize": column(
            "memo",
            {"normalize": {"column": "memo"}},
            "normalize(memo)",
            None,
            "normalizeUTF8NFKC(memo)",
            c.memo.str.normalize("NFKC"),
        ),
        "expand_json": column(
            "extra",
            {"expand_json": {"column": "extra", "fields": [{"name": "extra", "path": "$.bed.wing"}]}},
            "json_value(extra, '$.bed.wing')",
            "extra->>'$.bed.wing'",
            "JSONExtractString(extra, 'bed', 'wing')",
            c.extra.str.json_decode(pl.Struct({"bed": pl.Struct({"wing": pl.String})})).struct["bed"].struct["wing"],
        ),
        "expand_json to json": column(
            "extra",
            {"expand_json": {"column": "extra", "fields": [{"name": "extra", "path": "$.codes", "type": "json"}]}},
            "json_query(extra, '$.codes')",
            "extra->'$.codes'",
            "JSONExtractRaw(extra, 'codes')",
            c.extra.str.json_path_match("$.codes"),
        ),
    }


def type_jobs() -> dict[str, Job]:
    seen = c.seen.str.to_datetime(STAMP, time_unit="us", time_zone="Europe/Paris", cache=False)
    return {
        "cast": column(
            "fee",
            {"cast": {"column": "fee", "type": "double"}},
            "CAST(fee AS DOUBLE)",
            "fee::DOUBLE",
            "toFloat64(fee)",
            c.fee.cast(pl.Float64),
        ),
        "cast to decimal": column(
            "fee",
            {"cast": {"column": "fee", "type": "decimal(12,2)"}},
            "convert_to(fee, 'decimal(12,2)')",
            "fee::DECIMAL(12,2)",
            "CAST(fee AS Decimal(12,2))",
            c.fee.cast(pl.Decimal(12, 2)),
        ),
        "summer time": column(
            "seen",
            {"cast": {"column": "seen", "type": "timestamp", **PARIS}},
            f"strptime(seen, '{STAMP}', 'Europe/Paris')",
            f"timezone('Europe/Paris', strptime(seen, '{STAMP}'))",
            f"parseDateTime(seen, {CLICKHOUSE_PARIS})",
            seen,
        ),
        "time to text": column(
            "at",
            {"cast": {"column": "at", "type": "string", **PARIS}},
            f"strftime(\"at\", '{STAMP}', 'Europe/Paris')",
            f"strftime(timezone('Europe/Paris', \"at\"), '{STAMP}')",
            f'formatDateTime("at", {CLICKHOUSE_PARIS})',
            c.at.dt.convert_time_zone("Europe/Paris").dt.strftime(STAMP),
        ),
        "unix_time": column(
            "epoch",
            {"unix_time": {"column": "epoch", "to": "string", **PARIS}},
            f"format_unix_time(epoch, 'second', '{STAMP}', 'Europe/Paris')",
            f"strftime(timezone('Europe/Paris', to_timestamp(epoch)), '{STAMP}')",
            f"fromUnixTimestamp(epoch, {CLICKHOUSE_PARIS})",
            (c.epoch * 1000).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone("Europe/Paris").dt.strftime(STAMP),
        ),
        "unix_time to timestamp": column(
            "epoch",
            {"unix_time": {"column": "epoch", "to": "timestamp"}},
            "from_unix_time(epoch)",
            "make_timestamptz(epoch * 1000000)",
            "fromUnixTimestamp64Micro(epoch * 1000000, 'UTC')",
            (c.epoch * 10**6).cast(pl.Datetime("us", "UTC")),
        ),
        "unix_time from text": column(
            "seen",
            {"unix_time": {"column": "seen", "to": "unix", **PARIS}},
            f"to_unix_time(seen, 'second', '{STAMP}', 'Europe/Paris')",
            f"epoch_us(timezone('Europe/Paris', strptime(seen, '{STAMP}'))) // 1000000",
            f"toInt64(parseDateTime(seen, {CLICKHOUSE_PARIS}))",
            seen.dt.epoch("s"),
        ),
    }


def table_jobs() -> dict[str, Job]:
    pattern = "[0-4]@clinic[2-5]"
    unit = {"name": "unit", "from": "ward", "default": "none"}
    due = "CASE WHEN id % 2 = 0 THEN epoch + 60 ELSE 0 END"
    lookup = {"source": {"file": {"path": "${other}"}}, "match": {"mail": "mail"}, "take": {"doctor": "doctor"}, "missing": None}
    upper = ", ".join(f"{name} AS {name.upper()}" for name in NAMES)
    return {
        "columns": Job(
            VISITS,
            steps=[{"columns": ["id", unit, {"name": "fee", "type": "double"}, {"name": "site", "value": "north"}]}],
            function=[
                {"derive": {"unit": "coalesce(ward, 'none')", "fee": "convert_to(fee, 'double')", "site": "'north'"}},
                {"columns": ["id", "unit", "fee", "site"]},
            ],
            duckdb="SELECT id, coalesce(ward, 'none') AS unit, fee::DOUBLE AS fee, 'north' AS site FROM input",
            clickhouse="SELECT id, coalesce(ward, 'none') AS unit, toFloat64(fee) AS fee, 'north' AS site FROM input",
            polars=lambda frame: frame.select(
                "id", unit=c.ward.fill_null("none"), fee=c.fee.cast(pl.Float64), site=pl.lit("north")
            ),
        ),
        "rename": query([{"rename": {"style": "upper"}}], f"SELECT {upper} FROM input", lambda frame: frame.rename(str.upper)),
        "map": query(
            [{"map": {"id": ["id", "old_id"], "ward": "unit", "memo": None, "extra": None}}],
            "SELECT id, id AS old_id, ward AS unit, mail, fee, epoch, seen FROM input",
            lambda frame: frame.select("id", c.id.alias("old_id"), c.ward.alias("unit"), "mail", "fee", "epoch", "seen"),
        ),
        "add_time": Job(
            VISITS,
            steps=[{"columns": ["id"]}, {"add_time": {"name": "loaded"}}],
            function=[{"columns": ["id"]}, {"derive": {"loaded": "now()"}}],
            duckdb=f"SELECT id, TIMESTAMPTZ '{NOW}' AS loaded FROM input",
            clickhouse=f"SELECT id, parseDateTime64BestEffort('{NOW}', 6, 'UTC') AS loaded FROM input",
            polars=lambda frame: frame.select("id", loaded=pl.lit(datetime.fromisoformat(NOW))),
        ),
        "derive": query(
            [{"columns": ["id", "ward", "epoch"]}, {"derive": {"ward": "upper(ward)", "due": due}}],
            f"SELECT id, upper(ward) AS ward, epoch, {due} AS due FROM input",
            lambda frame: frame.select(
                "id", c.ward.str.to_uppercase(), "epoch", due=pl.when(c.id % 2 == 0).then(c.epoch + 60).otherwise(0)
            ),
        ),
        "filter": query(
            [{"filter": "ward = 'w7' OR id % 3 = 0"}],
            "SELECT * FROM input WHERE ward = 'w7' OR id % 3 = 0",
            lambda frame: frame.filter((c.ward == "w7") | (c.id % 3 == 0)),
        ),
        "filter by pattern": Job(
            VISITS,
            steps=[{"columns": ["id", "mail"]}, {"filter": {"column": "mail", "op": "regexp", "value": pattern}}],
            function=[{"columns": ["id", "mail"]}, {"filter": f"matches_regex(mail, '{pattern}')"}],
            duckdb=f"SELECT id, mail FROM input WHERE regexp_matches(mail, '{pattern}')",
            clickhouse=f"SELECT id, mail FROM input WHERE match(mail, '{pattern}')",
            polars=lambda frame: frame.select("id", "mail").filter(c.mail.str.contains(pattern)),
        ),
        "lookup": query(
            [{"columns": ["id", "mail"]}, {"lookup": lookup}],
            "SELECT id, mail, doctor FROM input LEFT JOIN other USING (mail)",
            lambda frame, other: frame.select("id", "mail").join(other, on="mail", how="left"),
            other="patients.parquet",
        ),
    }


def sql_jobs() -> dict[str, Job]:
    def sql(text: str, polars: Callable[..., pl.LazyFrame], **more: Any) -> Job:
        return query([{"sql": text}], text, polars, **more)

    by_time = ["epoch", "id"]
    return {
        "sql, group": sql(
            "SELECT ward, count(*) AS n, max(epoch) AS latest FROM input GROUP BY ward",
            lambda frame: frame.group_by("ward").agg(n=pl.len(), latest=c.epoch.max()),
        ),
        "sql, many groups": sql(
            "SELECT memo, count(*) AS n, max(epoch) AS latest FROM input GROUP BY memo",
            lambda frame: frame.group_by("memo").agg(n=pl.len(), latest=c.epoch.max()),
        ),
        "sql, sort": sql(
            "SELECT id, epoch, mail FROM input ORDER BY epoch, id",
            lambda frame: frame.select("id", "epoch", "mail").sort(by_time),
            ordered=True,
        ),
        "sql, window": sql(
            "SELECT id, row_number() OVER (PARTITION BY ward ORDER BY epoch, id) AS turn FROM input",
            lambda frame: frame.select("id", turn=pl.int_range(1, pl.len() + 1).over("ward", order_by=by_time)),
        ),
        "sql, running sum": sql(
            "SELECT id, CAST(sum(epoch % 60) OVER (PARTITION BY ward ORDER BY epoch, id) AS BIGINT) AS total FROM input",
            lambda frame: frame.select("id", total=(c.epoch % 60).cum_sum().over("ward", order_by=by_time)),
        ),
        "sql, duplicates": sql(
            "SELECT * FROM input QUALIFY row_number() OVER (PARTITION BY memo ORDER BY epoch, id) = 1",
            lambda frame: frame.sort(by_time).unique("memo", keep="first"),
        ),
        "sql, join": sql(
            "SELECT id, n FROM input JOIN (SELECT fee, count(*) AS n FROM input GROUP BY fee) AS fees USING (fee)",
            lambda frame: frame.join(frame.group_by("fee").agg(n=pl.len()), on="fee").select("id", "n"),
        ),
    }


def exec_job(kind: str) -> Job:
    """Three columns through `cat`. Like hakobu, the peers give it a file and read one back."""
    job = query(
        [{"columns": ["id", "ward", "mail"]}, {"exec": {"command": ["cat"], "format": kind}}],
        "SELECT id, ward, mail FROM input",
        lambda frame: frame.select("id", "ward", "mail"),
    )
    # DuckDB would have to download an extension for Arrow.
    return replace(job, through=kind, duckdb=None if kind == "arrow" else job.duckdb)


def step_jobs() -> dict[str, Job]:
    programs = {"exec, Arrow": exec_job("arrow"), "exec, JSON Lines": exec_job("jsonl")}
    return type_jobs() | text_jobs() | table_jobs() | sql_jobs() | programs
