# Cases in SQLite's own SQL. Those for every database are in tables.yaml.
- name: two keys that only the target's collation equates are not merged into one
  sql: CREATE TABLE t (k TEXT COLLATE NOCASE PRIMARY KEY, v TEXT)
  files: {in.csv: "k,v\nabc,1\nABC,2\n"}
  sink: {database: {url: "sqlite:db.sqlite", table: t, mode: merge}}
  exit: 1
  output_contains: [line 3, collation]
  query: {SELECT count(*) FROM t: [[0]]}

- name: a key that differs from the table's only in letter case updates its row
  sql: CREATE TABLE t (k TEXT COLLATE NOCASE PRIMARY KEY, v TEXT); INSERT INTO t VALUES ('abc', 'old')
  files: {in.csv: "k,v\nABC,new\n"}
  sink: {database: {url: "sqlite:db.sqlite", table: t, mode: merge}}
  query: {SELECT v FROM t: [[new]]}

- name: a key of several columns is compared column by column
  sql: CREATE TABLE t (site TEXT COLLATE NOCASE, n INTEGER, code TEXT, v TEXT)
  files: {in.csv: "site,n,code,v\na,1,x,first\nA,2,x,second\nA,1,X,third\nA,1,x,conflict\na,01,x,last\n"}
  sink: {database: {url: "sqlite:db.sqlite", table: t, mode: merge, key: [site, n, code]}}
  bad_rows: {max: 1, path: rejects.jsonl}
  rejects: [{line: 5}]
  query: {SELECT v FROM t ORDER BY v: [[last], [second], [third]]}

- name: keys in a DECIMAL column compare by value
  sql: CREATE TABLE t (k DECIMAL, v TEXT)
  files: {in.csv: "k,v\n1.1,first\n1.10,last\n"}
  sink: {database: {url: "sqlite:db.sqlite", table: t, mode: merge, key: k}}
  report: {inserted: 1, superseded: 1}
