"""Write the benchmark inputs: made-up orders and events of a Japanese shop."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

FAMILY = ["佐藤", "鈴木", "髙橋", "田中", "ﾜﾀﾅﾍﾞ", "ｲﾄｳ", "ヤマモト", "Ｎａｋａｍｕｒａ", "Kobayashi", "加藤"]
GIVEN = ["太郎", "花子", "ｼﾞﾛｳ", "ｻｸﾗ", "Ｋｅｎ", "Yui", "陽翔", "美咲", "ダイスケ", "蓮"]
WORDS = ["aoi", "haru", "kaito", "mei", "ren.s", "sora_k", "yuna", "riku.tanaka", "hina", "minato"]
DOMAINS = ["example.com", "example.jp", "mail.example.org", "example.net"]
PREFECTURES = ["北海道", "宮城県", "東京都", "神奈川県", "愛知県", "京都府", "大阪府", "広島県", "福岡県", "沖縄県"]
STATUSES = ["paid", "paid", "paid", "shipped", "shipped", "shipped", "pending", "cancelled"]
NOTES = [
    None,
    None,
    None,
    "置き配希望",
    "leave at the door",
    "fragile, this side up",
    'the "blue" one',
    "午前中に配達\n不在なら宅配ボックスへ",
    "ギフト包装（のし付き）",
    "call first",
]
PLANS = ["free", "basic", "pro", "enterprise"]
CHANNELS = ["web", "ios", "android", "store"]
YEAR_START = 1767225600  # 2026-01-01T00:00:00Z


def tables(rows: int, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    rng = np.random.default_rng(seed)

    def pick(values: list) -> pl.Expr:
        return pl.lit(pl.Series(values).gather(rng.integers(0, len(values), rows)))

    def number(low: int, high: int) -> pl.Expr:
        return pl.lit(pl.Series(rng.integers(low, high, rows)))

    def digits(width: int) -> pl.Expr:
        return number(0, 10**width).cast(pl.String).str.zfill(width)

    def moment() -> pl.Expr:
        return number(YEAR_START * 1000, (YEAR_START + 365 * 86400) * 1000)

    ids = pl.lit(pl.Series(np.arange(1, rows + 1)))
    email = pl.format("{}{}@{}", pick(WORDS), number(0, 100_000), pick(DOMAINS))
    orders = pl.select(
        OrderId=ids,
        CustomerId="C" + digits(8),
        Name=pl.format("{}　{}", pick(FAMILY), pick(GIVEN)),
        Email=email,
        Phone=pl.format("090-{}-{}", digits(4), digits(4)),
        Postal=digits(7),
        Prefecture=pick(PREFECTURES),
        Status=pick(STATUSES),
        Quantity=number(1, 20),
        Amount=pl.format("{}.{}", number(0, 50_000), digits(2)),
        OrderedAt=moment().cast(pl.Datetime("ms")).dt.strftime("%Y/%m/%d %H:%M:%S"),
        ShippedMs=pl.when(number(0, 10) > 0).then(moment()),
        Note=pick(NOTES),
        Payload=pl.struct(
            channel=pick(CHANNELS),
            user=pl.struct(plan=pick(PLANS), age=number(18, 90)),
            coupon="K" + digits(6),
        ).struct.json_encode(),
    )
    events = pl.select(
        id=ids,
        at=moment().cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"),
        kind=pick(["view", "view", "click", "cart", "buy"]),
        url=pl.format("https://shop.example.com/items/{}?ref={}", digits(6), pick(WORDS)),
        user=pl.struct(email=email, plan=pick(PLANS), geo=pl.struct(prefecture=pick(PREFECTURES))),
        tags=pl.concat_list(pick(WORDS), pick(CHANNELS)),
        value=number(0, 1_000_000) / 100,
        note=pick(NOTES),
    )
    return orders, events


def generate(folder: Path, rows: int, seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    orders, events = tables(rows, seed)
    orders.write_csv(folder / "orders.csv")
    (folder / "orders-sjis.csv").write_bytes(orders.write_csv(line_terminator="\r\n").encode("cp932"))
    events.write_ndjson(folder / "events.jsonl")
    orders.with_columns(
        pl.col("Amount").cast(pl.Decimal(12, 2)),
        pl.col("OrderedAt").str.to_datetime("%Y/%m/%d %H:%M:%S", time_unit="us", time_zone="UTC"),
    ).write_parquet(folder / "orders.parquet", compression="snappy", row_group_size=131_072)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    generate(args.folder, args.rows, args.seed)
