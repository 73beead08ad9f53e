# Groups flat rows into records with a sorted table. To try it on a simulated app: cargo run --example kintone
timezone: Asia/Tokyo
source:
  file: {path: cases.csv}
sink:
  kintone:
    url: ${url}
    app: 1
    token: ${token}
    mode: upsert
    key: case_id
    table_key: case_id
    fields:
      - {column: history, type: SUBTABLE, sort_by: day}
