//! Queries on enough rows to be divided into parts, against results that are worked out here.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::support::Scratch;

const ROWS: usize = 90_000;

struct Row {
    id: usize,
    /// One of many, which few rows share.
    customer: Option<String>,
    shop: Option<usize>,
    amount: Option<i64>,
}

type Key = fn(&Row) -> String;

/// A few partitions that span batches, and many short ones.
const PARTITIONINGS: [(&str, Key); 2] = [("shop", |row| cell(&row.shop)), ("customer", |row| cell(&row.customer))];

fn rows() -> Vec<Row> {
    let row = |id: usize| Row {
        id,
        customer: (!id.is_multiple_of(101)).then(|| format!("お客様{}", id * 7919 % 70_001)),
        shop: (!id.is_multiple_of(13)).then_some(id * 31 % 3),
        amount: (!id.is_multiple_of(7)).then_some((id * 613 % 999) as i64 - 300),
    };
    (0..ROWS).map(row).collect()
}

fn cell(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

fn grouped<K: Ord>(rows: &[Row], key: impl Fn(&Row) -> K) -> BTreeMap<K, Vec<&Row>> {
    let mut groups = BTreeMap::<K, Vec<&Row>>::new();
    rows.iter().for_each(|row| groups.entry(key(row)).or_default().push(row));
    groups
}

fn sum<'a>(rows: impl IntoIterator<Item = &'a &'a Row>) -> String {
    cell(&rows.into_iter().filter_map(|row| row.amount).reduce(|sum, amount| sum + amount))
}

/// The lines of the result, which must be the same for any number of threads. Each row has a long `note`.
fn answer(rows: &[Row], query: &str, memory: &str) -> Vec<String> {
    let (scratch, note) = (Scratch::new(), "n".repeat(200));
    let line =
        |row: &Row| format!("{},{},{},{},{note}\n", row.id, cell(&row.customer), cell(&row.shop), cell(&row.amount));
    scratch.write("in.csv", format!("id,customer,shop,amount,note\n{}", rows.iter().map(line).collect::<String>()));
    let steps = json!([{"cast": {"columns": ["id", "shop", "amount"], "type": "long"}}, {"sql": query}]);
    let pipeline =
        json!({"source": {"file": {"path": "in.csv"}}, "steps": steps, "sink": {"file": {"path": "out.csv"}}});
    scratch.write("job.yaml", pipeline.to_string());
    let [alone, shared] = ["1", "3"].map(|threads| {
        scratch.hakobu(&["run", "job.yaml", "--threads", threads, "--memory", memory]).succeeds();
        scratch.read("out.csv")
    });
    assert!(alone == shared, "{query}");
    alone.lines().skip(1).map(|line| line.replace(&note, "note")).collect()
}

fn assert_rows(rows: &[Row], query: &str, memory: &str, expected: impl Iterator<Item = String>) {
    let (mut given, mut expected): (_, Vec<_>) = (answer(rows, query, memory), expected.collect());
    given.sort();
    expected.sort();
    assert_eq!(given.len(), expected.len(), "{query}");
    given.iter().zip(&expected).for_each(|(given, expected)| assert_eq!(given, expected, "{query}"));
}

#[test]
fn few_groups_and_many_have_all_their_rows() {
    let rows = rows();
    let query = |keys| {
        format!("SELECT {keys}, count(*), sum(amount), max(id) FILTER (WHERE id < 50000) FROM input GROUP BY {keys}")
    };
    let totals = |group: &[&Row]| {
        format!(
            "{},{},{}",
            group.len(),
            sum(group),
            cell(&group.iter().map(|row| row.id).filter(|id| *id < 50_000).max())
        )
    };
    let few = grouped(&rows, |row| format!("{},{}", cell(&row.shop), cell(&row.amount.map(|amount| amount > 0))));
    assert_rows(
        &rows,
        &query("shop, amount > 0"),
        "1GiB",
        few.iter().map(|(key, group)| format!("{key},{}", totals(group))),
    );
    let many = grouped(&rows, |row| cell(&row.customer));
    assert_rows(&rows, &query("customer"), "1GiB", many.iter().map(|(key, group)| format!("{key},{}", totals(group))));
}

#[test]
fn groups_that_keep_many_different_values_count_them_all() {
    let rows = rows();
    let query = "SELECT id % 9, count(DISTINCT customer), sum(amount), count(DISTINCT 6 / shop) FILTER (WHERE shop > 0) \
        FROM input GROUP BY 1";
    let groups = grouped(&rows, |row| row.id % 9);
    let line = |(key, group): (&usize, &Vec<&Row>)| {
        let customers = BTreeSet::from_iter(group.iter().filter_map(|row| row.customer.as_ref()));
        let shops = BTreeSet::from_iter(group.iter().filter_map(|row| row.shop).filter(|shop| *shop > 0));
        format!("{key},{},{},{}", customers.len(), sum(group), shops.len())
    };
    assert_rows(&rows, query, "1GiB", groups.iter().map(line));
    assert_rows(&rows, &query.replace("6 / shop", "shop"), "1GiB", groups.iter().map(line));
}

#[test]
fn groups_without_nulls_have_sums_past_a_long_and_both_extremes() {
    let rows = rows();
    let query = "SELECT id % 7, id % 11, sum((id % 2 * 2 - 1) * 9000000000000000000 + id) % 1000000, sum(id * 0.5), \
        min(-id), max(DATE '2026-01-01' + id % 28), max(id < 70), count(id) FROM input WHERE id < 89936 GROUP BY 1, 2";
    let groups = grouped(&rows[..89_936], |row| (row.id % 7, row.id % 11));
    let line = |((one, other), group): (&(usize, usize), &Vec<&Row>)| {
        let ids = || group.iter().map(|row| row.id);
        let (sum, day) = (ids().sum::<usize>(), 1 + ids().map(|id| id % 28).max().unwrap());
        let (half, last, has_early) = (sum as f64 / 2.0, ids().max().unwrap(), ids().any(|id| id < 70));
        format!("{one},{other},{},{half:.1},-{last},2026-01-{day:02},{has_early},{}", sum % 1_000_000, group.len())
    };
    assert_rows(&rows, query, "1GiB", groups.iter().map(line));
}

#[test]
fn a_rollup_has_each_subtotal_and_the_total_of_no_rows() {
    let rows = rows();
    let query = |test: &str| {
        format!(
            "SELECT shop, id % 5, grouping(shop), count(*), sum(amount) FROM input WHERE {test} GROUP BY ROLLUP (shop, id % 5)"
        )
    };
    let keys: [fn(&Row) -> String; 3] = [
        |row| format!("{},{},0", cell(&row.shop), row.id % 5),
        |row| format!("{},,0", cell(&row.shop)),
        |_| ",,1".into(),
    ];
    let groups = keys.into_iter().flat_map(|key| grouped(&rows, key));
    assert_rows(
        &rows,
        &query("id >= 0"),
        "1GiB",
        groups.map(|(key, group)| format!("{key},{},{}", group.len(), sum(&group))),
    );
    assert_eq!(answer(&rows, &query("id < 0"), "1GiB"), [",,1,0,"]);
}

#[test]
fn the_first_row_of_each_key_is_found_on_disk_too() {
    let rows = rows();
    let query =
        "SELECT id, note FROM input QUALIFY row_number() OVER (PARTITION BY customer ORDER BY shop NULLS FIRST) = 1";
    let groups = grouped(&rows, |row| row.customer.clone());
    let first = |group: &Vec<&Row>| format!("{},note", group.iter().min_by_key(|row| row.shop).unwrap().id);
    assert_rows(&rows, query, "72MiB", groups.values().map(first));
}

#[test]
fn totals_of_a_window_run_across_batches() {
    let rows = rows();
    let query = "SELECT id, count(amount) OVER (PARTITION BY shop), sum(amount) OVER (PARTITION BY shop ORDER BY id / 10), \
        count(*) OVER (PARTITION BY shop ORDER BY id / 10 ROWS UNBOUNDED PRECEDING), \
        count(*) FILTER (WHERE amount > 0) OVER (PARTITION BY shop, id / 10) FROM input";
    let mut expected = Vec::new();
    for group in grouped(&rows, |row| row.shop).values() {
        let (counted, mut running, mut number) = (group.iter().filter_map(|row| row.amount).count(), None, 0);
        for peers in group.chunk_by(|one, other| one.id / 10 == other.id / 10) {
            running = peers.iter().filter_map(|row| row.amount).chain(running).reduce(|sum, amount| sum + amount);
            let positive = peers.iter().filter(|row| row.amount > Some(0)).count();
            for row in peers {
                number += 1;
                expected.push(format!("{},{counted},{},{number},{positive}", row.id, cell(&running)));
            }
        }
    }
    assert_rows(&rows, query, "1GiB", expected.into_iter());
}

#[test]
fn running_sums_and_earlier_values_cross_batches_but_not_partitions() {
    let rows = rows();
    for (keys, key) in PARTITIONINGS {
        let query = format!(
            "SELECT id, sum(amount) OVER w, lag(customer) OVER w, lag(amount, 3, -1) OVER w, first_value(amount) OVER w \
            FROM input WINDOW w AS (PARTITION BY {keys} ORDER BY id)"
        );
        let mut expected = Vec::new();
        for group in grouped(&rows, key).values() {
            let mut running = None;
            for (at, row) in group.iter().enumerate() {
                running = row.amount.into_iter().chain(running).reduce(|sum, amount| sum + amount);
                let customer = at.checked_sub(1).and_then(|at| group[at].customer.as_ref());
                let amount = at.checked_sub(3).map_or(Some(-1), |at| group[at].amount);
                let first = cell(&group[0].amount);
                expected.push(format!("{},{},{},{},{first}", row.id, cell(&running), cell(&customer), cell(&amount)));
            }
        }
        assert_rows(&rows, &query, "1GiB", expected.into_iter());
    }
}

#[test]
fn later_values_cross_batches_but_not_partitions() {
    let rows = rows();
    for (keys, key) in PARTITIONINGS {
        let query = format!(
            "SELECT id, lead(customer) OVER w, lead(amount, 700, -1) OVER w, row_number() OVER w \
            FROM input WINDOW w AS (PARTITION BY {keys} ORDER BY id)"
        );
        let mut expected = Vec::new();
        for group in grouped(&rows, key).values() {
            for (at, row) in group.iter().enumerate() {
                let customer = group.get(at + 1).and_then(|next| next.customer.as_ref());
                let amount = group.get(at + 700).map_or(Some(-1), |later| later.amount);
                expected.push(format!("{},{},{},{}", row.id, cell(&customer), cell(&amount), at + 1));
            }
        }
        assert_rows(&rows, &query, "1GiB", expected.into_iter());
    }
}

#[test]
fn doubles_are_added_in_the_order_of_their_rows() {
    let rows = rows();
    let value = |row: &Row| row.amount.map(|amount| amount as f64 / 7.0);
    let total = |group: &[&Row]| group.iter().filter_map(|row| value(row)).reduce(|sum, value| sum + value);
    // The last groups have two rows at most, so that a spill changes no sum.
    for (keys, memory, key) in [
        ("shop", "1GiB", (|row| cell(&row.shop)) as Key),
        ("customer", "1GiB", |row| cell(&row.customer)),
        ("id % 70000", "4MiB", |row| (row.id % 70_000).to_string()),
    ] {
        let query = format!(
            "SELECT {keys}, sum(x), avg(x), sum(x) FILTER (WHERE shop = 1), max(x) \
            FROM (SELECT *, amount / 7e0 AS x FROM input) GROUP BY 1"
        );
        let (groups, lines) = (grouped(&rows, key), answer(&rows, &query, memory));
        assert_eq!(lines.len(), groups.len());
        for line in lines {
            let (key, cells) = line.split_once(',').unwrap();
            let (group, given) = (&groups[key], cells.split(',').map(|cell| cell.parse().ok()).collect::<Vec<_>>());
            let values = || group.iter().filter_map(|row| value(row));
            let chosen: Vec<_> = group.iter().copied().filter(|row| row.shop == Some(1)).collect();
            let mean = total(group).map(|sum| sum / values().count() as f64);
            assert_eq!(given, [total(group), mean, total(&chosen), values().reduce(f64::max)], "{keys}: {key}");
        }
    }
}

#[test]
fn moving_frames_cross_batches_but_not_partitions() {
    let rows = rows();
    for (keys, key) in PARTITIONINGS {
        for (filter, least) in [("", i64::MIN), ("FILTER (WHERE amount >= 0)", 0)] {
            let query = format!(
                "SELECT id, sum(amount) {filter} OVER w, CAST(avg(amount * 6) {filter} OVER w AS BIGINT) \
                FROM input WINDOW w AS (PARTITION BY {keys} ORDER BY id ROWS 2 PRECEDING)"
            );
            let mut expected = Vec::new();
            for group in grouped(&rows, key).values() {
                for (at, row) in group.iter().enumerate() {
                    let frame = group[at.saturating_sub(2)..=at].iter().filter(|row| row.amount >= Some(least));
                    let mean = (6 * frame.clone().filter_map(|row| row.amount).sum::<i64>())
                        .checked_div(frame.clone().count() as i64);
                    expected.push(format!("{},{},{}", row.id, sum(frame), cell(&mean)));
                }
            }
            assert_rows(&rows, &query, "1GiB", expected.into_iter());
        }
    }
}

#[test]
fn a_sort_on_disk_keeps_ties_in_order() {
    let assert_sorted = |sql: &str, key: fn(&Row) -> Option<i64>| {
        let mut rows = rows();
        let given = answer(&rows, &format!("SELECT id, note FROM input ORDER BY {sql} DESC NULLS LAST"), "32MiB");
        rows.sort_by_key(|row| std::cmp::Reverse(key(row)));
        assert!(given.into_iter().eq(rows.iter().map(|row| format!("{},note", row.id))), "{sql}");
    };
    assert_sorted("amount", |row| row.amount);
    // Too few values to divide by.
    assert_sorted("shop", |row| row.shop.map(|shop| shop as i64));
}

#[test]
fn a_union_and_a_join_with_groups_keep_the_order_of_the_input() {
    let rows = rows();
    let query = "SELECT id FROM input JOIN (SELECT shop FROM input GROUP BY shop) AS shops USING (shop) \
        UNION ALL SELECT id FROM input WHERE shop IS NULL";
    let (with, without): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.shop.is_some());
    assert!(answer(&rows, query, "1GiB").into_iter().eq(with.iter().chain(&without).map(|row| row.id.to_string())));
}

#[test]
fn each_kind_of_join_gives_a_row_once() {
    let rows = rows();
    let held = "(SELECT amount AS held FROM input WHERE amount < 0 GROUP BY amount UNION ALL SELECT 5000) AS other";
    let assert_joined = |kind: &str, shown: &str, expected: &dyn Fn(&Row, bool) -> Option<String>, rest: &[&str]| {
        let query = format!("SELECT {shown} FROM input {kind} JOIN {held} ON amount = held");
        let expected = rows.iter().filter_map(|row| expected(row, row.amount.is_some_and(|amount| amount < 0)));
        assert_rows(&rows, &query, "1GiB", expected.chain(rest.iter().map(ToString::to_string)));
    };
    let both = |row: &Row, is_met: bool| Some(format!("{},{}", row.id, cell(&row.amount.filter(|_| is_met))));
    assert_joined("LEFT", "id, held", &both, &[]);
    assert_joined("FULL", "id, held", &both, &[",5000"]);
    assert_joined("LEFT SEMI", "id", &|row, is_met| is_met.then(|| row.id.to_string()), &[]);
    assert_joined("LEFT ANTI", "id", &|row, is_met| (!is_met).then(|| row.id.to_string()), &[]);
}

#[test]
fn a_join_matches_keys_of_several_columns_whether_or_not_they_repeat() {
    let rows = rows();
    let groups = grouped(&rows, |row| (row.customer.clone(), row.shop));
    let size = |row: &Row| row.customer.as_ref().and(row.shop).map(|_| groups[&(row.customer.clone(), row.shop)].len());
    let query = "SELECT id, n FROM input LEFT JOIN (SELECT customer, shop, count(*) AS n FROM input GROUP BY 1, 2) AS sizes \
        USING (customer, shop)";
    assert_rows(&rows, query, "1GiB", rows.iter().map(|row| format!("{},{}", row.id, cell(&size(row)))));
    let query = "SELECT a.id FROM input AS a JOIN input AS b USING (customer, shop)";
    let pairs = rows.iter().flat_map(|row| std::iter::repeat_n(row.id.to_string(), size(row).unwrap_or(0)));
    assert_rows(&rows, query, "1GiB", pairs);
}

#[test]
fn a_row_is_joined_with_each_of_more_rows_than_a_batch_holds() {
    let rows = rows();
    let shops = grouped(&rows, |row| row.shop);
    let query = "SELECT a.id, b.id AS other FROM (SELECT id, shop FROM input WHERE id < 3) AS a LEFT JOIN \
        (SELECT id, shop FROM input WHERE id > 0) AS b USING (shop)";
    let pairs =
        rows[1..3].iter().flat_map(|row| shops[&row.shop].iter().map(|other| format!("{},{}", row.id, other.id)));
    assert!(answer(&rows, query, "1GiB").into_iter().eq(["0,".to_owned()].into_iter().chain(pairs)));
}

#[test]
fn several_joins_share_little_memory() {
    let rows = rows();
    let query = "SELECT a.id, b.note, c.id AS again, c.note AS other FROM input AS a \
        JOIN input AS b ON a.id * 7 % 90000 = b.id JOIN input AS c ON b.id * 11 % 90000 = c.id";
    assert_rows(&rows, query, "8MiB", rows.iter().map(|row| format!("{},note,{},note", row.id, row.id * 77 % ROWS)));
}

#[test]
fn rows_from_before_and_after_the_end_of_the_input_keep_their_order() {
    let rows = rows();
    let kept = rows.iter().filter(|row| row.shop.is_some()).map(|row| format!("{},note", row.id));
    assert!(answer(&rows, "SELECT id, note FROM input WHERE shop IS NOT NULL", "16MiB").into_iter().eq(kept));
}

#[test]
fn a_query_that_goes_row_by_row_reports_its_rows_and_the_earliest_step_that_fails() {
    let scratch = Scratch::new();
    let line =
        |id: usize| format!("{id},{},{}\n", if id == 9 { "x" } else { "1" }, if id == 399_999 { "x" } else { "1" });
    scratch.write("in.csv", format!("id,early,late\n{}", (0..400_000).map(line).collect::<String>()));
    let run = |before: &str, after: &str| {
        let cast = |column: &str| json!({"cast": {"columns": ["id", column], "type": "long"}});
        let steps = json!([cast(before), {"sql": "SELECT *, 1 AS one FROM input WHERE id % 2 = 1"}, cast(after)]);
        let sink = json!({"file": {"path": "out.csv"}});
        scratch.write(
            "job.yaml",
            json!({"source": {"file": {"path": "in.csv"}}, "steps": steps, "sink": sink}).to_string(),
        );
        scratch.hakobu(&["run", "job.yaml", "--report", "report.json"])
    };
    run("late", "early").fails(1, "in.csv line 400001");
    run("id", "early").fails(1, "the output of step 2 (sql) row 5");
    run("id", "late").fails(1, "the output of step 2 (sql) row 200000");
    assert!(!scratch.path("out.csv").exists());
    run("id", "one").succeeds();
    let report: serde_json::Value = serde_json::from_str(&scratch.read("report.json")).unwrap();
    let counts = ["read", "written", "steps"].map(|key| report["transfers"][0][key].clone());
    assert_eq!(counts, [json!(400_000), json!(200_000), json!([{"step": 2, "in": 400_000, "out": 200_000}])]);
}
