name: job
timezone: Asia/Tokyo
source: {file: {path: in.jsonl}}
steps:
  - add_time: {name: loaded_at}
constants: {batch: "${run.id}"}
sink:
  kintone:
    url: ${url}
    app: 1
    token: ${token}
    mode: insert
    table_key: num
    batch_size: 2
    patience: 0.01
    fields: [{column: history, sort_by: step}]
