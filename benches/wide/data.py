"""The inputs: made-up visits to a clinic, in every format and shape."""

import bz2
import gzip
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

c = pl.col
STAMP = "%d.%m.%Y %H:%M:%S"
KANA = list("あいうえおかきくけこさしすせそ病院診察予約検査結果報告ｱｲｳｴｵＡＢＣ１２３、。")


def generate(folder: Path, rows: int) -> None:
    """Write the main inputs. `visits.parquet` comes last, and so marks a complete set."""
    rng = np.random.default_rng(7)

    def number(high: int) -> pl.Expr:
        return pl.lit(pl.Series(rng.integers(0, high, rows)))

    def prose(count: int, least: int, most: int) -> pl.Series:
        text = "".join(rng.choice(KANA, 1 << 20))
        spans = zip(rng.integers(0, len(text) - most, count), rng.integers(least, most, count), strict=True)
        return pl.Series([text[start : start + length] for start, length in spans])

    # Daytime, so that no time is skipped or repeated by a change of the clocks.
    epoch = 1_600_041_600 + number(1500) * 86400 + 6 * 3600 + number(12 * 3600)
    visits = pl.select(
        id=number(1 << 40),
        ward=pl.format("w{}", number(40)),
        mail=pl.format("p{}.{}@clinic{}.example", number(1 << 30), number(99), number(9)),
        fee=pl.format("{}.{}", number(9000), number(9) + 1),
        epoch=epoch,
        seen=(epoch * 1000).cast(pl.Datetime("ms")).dt.strftime(STAMP),
        memo=prose(rows, 2, 20),
        extra=pl.struct(
            codes=pl.concat_list(number(999), number(999)), bed=pl.struct(no=number(60), wing=pl.format("wing {}", number(6)))
        ).struct.json_encode(),
    )
    (folder / "small").mkdir(parents=True)
    visits.write_csv(folder / "visits.csv")
    visits.write_csv(folder / "quoted.csv", quote_style="always")
    visits.write_ndjson(folder / "visits.jsonl")
    visits.with_columns(epoch=pl.when(c.id % 100 == 0).then(pl.lit("n/a")).otherwise(c.epoch.cast(pl.String))).write_csv(
        folder / "bad.csv"
    )
    (folder / "visits.csv.gz").write_bytes(gzip.compress((folder / "visits.csv").read_bytes(), 1))
    for index in range(10_000):
        visits.slice(index * 10, 10).write_csv(folder / f"small/{index:05}.csv")
    pl.DataFrame(
        {name: rng.integers(0, 10**9, rows) for name in "abc"}
        | {name: (rng.integers(0, 10**6, rows) * 10 + 1) / 1000 for name in "xyz"}
    ).write_csv(folder / "numbers.csv")
    pl.DataFrame({f"c{index}": rng.integers(0, 10 ** (1 + index % 7), rows // 20) for index in range(500)}).write_csv(
        folder / "columns.csv"
    )
    pl.DataFrame({"id": np.arange(rows // 20), "text": prose(rows // 20, 200, 2000)}).write_csv(folder / "long.csv")
    visits.write_parquet(folder / "visits.parquet", compression="snappy")


def few(visits: pl.DataFrame) -> pl.DataFrame:
    """A fiftieth of the rows, for the formats that are slow everywhere."""
    return visits.head(len(visits) // 50)


def write_arrow(visits: pl.DataFrame, path: Path) -> None:
    table = visits.to_arrow()
    # Plain strings, as most writers give. Views would be Polars' own layout.
    table = table.cast(
        pa.schema((name, pa.string() if kind == pl.String else pa.int64()) for name, kind in visits.schema.items())
    )
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=65_536)


def write_zip(visits: pl.DataFrame, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("visits.csv", visits.write_csv())


def write_patients(visits: pl.DataFrame, path: Path) -> None:
    """A lookup table that has one visit's address in ten."""
    mails = visits.gather_every(10).select("mail").unique(maintain_order=True)
    mails.with_columns(doctor=pl.format("Dr {}", pl.int_range(pl.len()) % 997)).write_parquet(path, compression="snappy")


DERIVED: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "visits.tsv": lambda visits, path: visits.write_csv(path, separator="\t"),
    "visits.json": lambda visits, path: visits.write_json(path),
    "visits.arrow": write_arrow,
    "visits.csv.zst": lambda visits, path: visits.write_csv(path, compression="zstd"),
    "visits.zip": write_zip,
    "few.csv.bz2": lambda visits, path: path.write_bytes(bz2.compress(few(visits).write_csv().encode())),
    "few.xlsx": lambda visits, path: few(visits).write_excel(path),
    "few.parquet": lambda visits, path: few(visits).write_parquet(path, compression="snappy"),
    "times.parquet": lambda visits, path: visits.select("id", at=(c.epoch * 10**6).cast(pl.Datetime("us", "UTC"))).write_parquet(
        path, compression="snappy"
    ),
    "patients.parquet": write_patients,
}


def prepare(folder: Path, rows: int, needed: set[str]) -> None:
    """Write those of the `needed` inputs that an earlier run has not left in `folder`."""
    if not (folder / "visits.parquet").exists():
        shutil.rmtree(folder, ignore_errors=True)
        generate(folder, rows)
    missing = [name for name in DERIVED if name in needed and not (folder / name).exists()]
    if missing:
        visits = pl.read_parquet(folder / "visits.parquet")
        for name in missing:
            DERIVED[name](visits, folder / f"partial-{name}")
            (folder / f"partial-{name}").rename(folder / name)
