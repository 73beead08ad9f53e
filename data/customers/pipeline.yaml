# Types, filters, masks and hashes a file of made-up customers.
# For Parquet, add: --var out=out/customers.parquet --var format=parquet
timezone: Asia/Tokyo
vars: {out: "-", format: csv}
source:
  file: {path: customers.csv}
steps:
  - cast: {column: Amount, type: "decimal(12,2)"}
  - cast: {column: OrderedAt, type: timestamp}
  - expand_json: {column: Profile, fields: [{name: Plan, path: $.plan}]}
  - rename: {style: snake_case}
  - filter: amount >= 1000 AND status <> 'cancelled'
  - normalize: {column: name}
  - mask: {column: email, type: email}
  - hash: {column: customer_id}
  - columns: [name, email, amount, ordered_at, plan, customer_id]
sink:
  file: {path: "${out}", format: "${format}"}
