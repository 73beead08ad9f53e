"""The benchmark's jobs as a skilled user of DuckDB, Polars and ClickHouse would write them.

    peers.py ENGINE WORKLOAD DATA OUT

Prints the seconds the job took. Starting Python and importing the engine are not counted.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

SLASHED, DASHED = "%Y/%m/%d %H:%M:%S", "%Y-%m-%d %H:%M:%S"
ORDER_COLUMNS = (
    "OrderId CustomerId Name Email Phone Postal Prefecture Status Quantity Amount OrderedAt ShippedMs Note Payload"
).split()


def duckdb_job(workload: str, data: str, out: str) -> Callable[[], object]:
    import duckdb

    types = dict.fromkeys(ORDER_COLUMNS, "VARCHAR") | {
        "OrderId": "BIGINT",
        "Quantity": "BIGINT",
        "ShippedMs": "BIGINT",
        "Amount": "DECIMAL(12,2)",
        "OrderedAt": "TIMESTAMP",
    }
    orders = (
        f"read_csv('{data}/orders.csv', header=true, auto_detect=false, quote='\"', escape='\"', "
        f"columns={types}, timestampformat='{SLASHED}')"
    )
    # A fixed offset in place of the much slower ICU zone lookup: this favours the peer.
    ordered = "make_timestamptz(epoch_us(OrderedAt - INTERVAL 9 HOUR))"
    email = "repeat('*', strpos(Email, '@') - 1) || Email[strpos(Email, '@'):]"
    query = {
        "convert": f"SELECT * REPLACE ({ordered} AS OrderedAt) FROM {orders}",
        "template": f"""
            SELECT OrderId order_id, sha256(CustomerId) customer_id, Name "name", {email} email,
                   regexp_replace(Phone, '[-\\s]', '', 'g') phone,
                   Postal[:3] || repeat('*', length(Postal) - 3) postal, Status status, Amount amount,
                   {ordered} ordered_at, strftime(epoch_ms(ShippedMs) + INTERVAL 9 HOUR, '{DASHED}') shipped,
                   coalesce(Note, 'none') note, j[1] plan, j[2]::BIGINT age, j[3] channel
            FROM (SELECT *, json_extract_string(Payload, ['$.user.plan', '$.user.age', '$.channel']) j
                  FROM {orders} WHERE Status <> 'cancelled' AND Amount >= 1000)""",
        "jsonl": f"""
            SELECT id, make_timestamptz(epoch_us("at")) "at", kind, url, value,
                   sha256("user".email) email, "user".geo.prefecture prefecture
            FROM read_ndjson('{data}/events.jsonl', columns={{id: 'BIGINT', "at": 'TIMESTAMP', kind: 'VARCHAR',
                 url: 'VARCHAR', value: 'DOUBLE', "user": 'STRUCT(email VARCHAR, geo STRUCT(prefecture VARCHAR))'}})
            WHERE kind <> 'cart'""",
        "export": f"""
            SELECT OrderId, Name, {email} Email, regexp_replace(Phone, '[0-9]{{4}}$', '*', 'g') Phone, Prefecture, Status,
                   Amount, strftime(make_timestamp(epoch_us(OrderedAt)) + INTERVAL 9 HOUR, '{DASHED}') OrderedAt, Note
            FROM '{data}/orders.parquet' WHERE Status IN ('paid', 'shipped')""",
    }[workload]
    options = "FORMAT csv" if out.endswith(".csv") else "FORMAT parquet, COMPRESSION snappy"
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    return lambda: connection.execute(f"COPY ({query}) TO '{out}' ({options})")


def polars_job(workload: str, data: str, out: str) -> Callable[[], object]:
    import polars as pl
    import polars_hash as plh

    c = pl.col
    schema: dict[str, Any] = dict.fromkeys(ORDER_COLUMNS, pl.String) | {
        "OrderId": pl.Int64,
        "Quantity": pl.Int64,
        "ShippedMs": pl.Int64,
        "Amount": pl.Decimal(12, 2),
    }
    nine_hours = pl.duration(hours=9)
    ordered = (c.OrderedAt.str.to_datetime(SLASHED, time_unit="us", cache=False) - nine_hours).dt.replace_time_zone("UTC")
    email = c.Email.str.slice(c.Email.str.find("@", literal=True)).str.pad_start(c.Email.str.len_chars(), "*")

    def orders() -> pl.LazyFrame:
        return pl.scan_csv(f"{data}/orders.csv", schema=schema)

    def convert() -> pl.LazyFrame:
        return orders().with_columns(OrderedAt=ordered)

    def template() -> pl.LazyFrame:
        payload = pl.Struct({"channel": pl.String, "user": pl.Struct({"plan": pl.String, "age": pl.Int64})})
        return (
            orders()
            .filter((c.Status != "cancelled") & (c.Amount >= 1000))
            .with_columns(j=c.Payload.str.json_decode(payload))
            .select(
                order_id=c.OrderId,
                customer_id=plh.col("CustomerId").chash.sha2_256(),
                name=c.Name,
                email=email,
                phone=c.Phone.str.replace_all(r"[-\s]", ""),
                postal=c.Postal.str.head(3).str.pad_end(c.Postal.str.len_chars(), "*"),
                status=c.Status,
                amount=c.Amount,
                ordered_at=ordered,
                shipped=(c.ShippedMs.cast(pl.Datetime("ms")) + nine_hours).dt.strftime(DASHED),
                note=c.Note.fill_null("none"),
                plan=c.j.struct["user"].struct["plan"],
                age=c.j.struct["user"].struct["age"],
                channel=c.j.struct["channel"],
            )
        )

    def jsonl() -> pl.LazyFrame:
        user = pl.Struct({"email": pl.String, "geo": pl.Struct({"prefecture": pl.String})})
        columns: dict[str, Any] = {
            "id": pl.Int64,
            "at": pl.String,
            "kind": pl.String,
            "url": pl.String,
            "value": pl.Float64,
            "user": user,
        }
        return (
            pl.scan_ndjson(f"{data}/events.jsonl", schema=columns)
            .filter(c.kind != "cart")
            .with_columns(email=c.user.struct["email"])
            .select(
                "id",
                c.at.str.to_datetime("%Y-%m-%dT%H:%M:%S%.3fZ", time_unit="us", time_zone="UTC", cache=False),
                "kind",
                "url",
                "value",
                email=plh.col("email").chash.sha2_256(),
                prefecture=c.user.struct["geo"].struct["prefecture"],
            )
        )

    def export() -> pl.LazyFrame:
        return (
            pl.scan_parquet(f"{data}/orders.parquet")
            .filter(c.Status.is_in(["paid", "shipped"]))
            .select(
                "OrderId",
                "Name",
                email.alias("Email"),
                c.Phone.str.replace_all("[0-9]{4}$", "*"),
                "Prefecture",
                "Status",
                "Amount",
                (c.OrderedAt.dt.replace_time_zone(None) + nine_hours).dt.strftime(DASHED),
                "Note",
            )
        )

    def sjis() -> pl.LazyFrame:
        with open(f"{data}/orders-sjis.csv", "rb") as file:
            text = file.read().decode("cp932").encode()
        return pl.scan_csv(text, schema=schema).select(
            "OrderId", c.Name.str.normalize("NFKC"), "Postal", "Prefecture", "Amount", c.Note.str.normalize("NFKC")
        )

    plan = {"convert": convert, "template": template, "jsonl": jsonl, "export": export, "sjis": sjis}[workload]
    if out.endswith(".csv"):
        return lambda: plan().sink_csv(out)
    return lambda: plan().sink_parquet(out, compression="snappy")


def clickhouse_job(workload: str, data: str, out: str) -> Callable[[], object]:
    from chdb import session

    types = dict.fromkeys(ORDER_COLUMNS, "String") | {
        "OrderId": "Int64",
        "Quantity": "Int64",
        "ShippedMs": "Nullable(Int64)",
        "Amount": "Decimal(12,2)",
        "OrderedAt": "DateTime64(6, \\'Asia/Tokyo\\')",
        "Note": "Nullable(String)",
    }
    structure = ", ".join(f"{name} {kind}" for name, kind in types.items())
    orders = f"file('{data}/orders.csv', CSVWithNames, '{structure}')"
    email = "concat(repeat('*', position(Email, '@') - 1), substring(Email, position(Email, '@')))"
    query = {
        "convert": f"SELECT * FROM {orders}",
        "template": f"""
            SELECT OrderId order_id, lower(hex(SHA256(CustomerId))) customer_id, Name name, {email} email,
                   replaceRegexpAll(Phone, '[-\\\\s]', '') phone, concat(left(Postal, 3), repeat('*', length(Postal) - 3)) postal,
                   Status status, Amount amount, OrderedAt ordered_at,
                   formatDateTime(fromUnixTimestamp64Milli(ShippedMs), '%Y-%m-%d %H:%i:%S', 'Asia/Tokyo') shipped,
                   coalesce(Note, 'none') note,
                   (JSONExtract(Payload, 'Tuple(channel String, user Tuple(plan String, age Int64))') AS j).2.1 plan,
                   j.2.2 age, j.1 channel
            FROM {orders} WHERE Status <> 'cancelled' AND Amount >= 1000""",
        "jsonl": f"""
            SELECT id, `at`, kind, url, value, lower(hex(SHA256(user.email))) email, user.geo.prefecture prefecture
            FROM file('{data}/events.jsonl', JSONEachRow, 'id Int64, at DateTime64(6, \\'UTC\\'), kind String, url String,
                      value Float64, user Tuple(email String, geo Tuple(prefecture String))')
            WHERE kind <> 'cart'""",
        "export": f"""
            SELECT OrderId, Name, {email} Email, replaceRegexpAll(Phone, '[0-9]{{4}}$', '*') Phone, Prefecture, Status, Amount,
                   formatDateTime(OrderedAt, '%Y-%m-%d %H:%i:%S', 'Asia/Tokyo') OrderedAt, Note
            FROM file('{data}/orders.parquet', Parquet) WHERE Status IN ('paid', 'shipped')""",
    }[workload]
    settings = (
        "engine_file_truncate_on_insert=1, output_format_parquet_compression_method='snappy', "
        "output_format_decimal_trailing_zeros=1, format_csv_null_representation='', prefer_column_name_to_alias=1"
    )
    kind = "CSVWithNames" if out.endswith(".csv") else "Parquet"
    connection = session.Session()
    connection.query("SELECT 1")
    return lambda: connection.query(f"INSERT INTO FUNCTION file('{out}', {kind}) {query} SETTINGS {settings}")


ENGINES = {"duckdb": duckdb_job, "polars": polars_job, "clickhouse": clickhouse_job}

if __name__ == "__main__":
    job = ENGINES[sys.argv[1]](*sys.argv[2:5])
    started = time.perf_counter()
    job()
    print(time.perf_counter() - started)
