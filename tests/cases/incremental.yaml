# Incremental runs over several nights, and runs whose rows are all rejected. The database is SQLite.

- name: a position is not applied to another tenant
  sql: CREATE TABLE t (id INTEGER, tenant TEXT); INSERT INTO t VALUES (1, 'b'), (2, 'a');
  source: {database: {url: "sqlite:db.sqlite", table: t, where: "tenant = ${tenant}"}}
  incremental: {column: id}
  sink: {database: {url: "sqlite:db.sqlite", table: copied, mode: append}}
  runs:
    - args: [--var, tenant=a]
    - {args: [--var, tenant=b], exit: 1, output_contains: ["`where` differs", "`name`", --reset, --rebind]}
    - {args: [--var, tenant=a], query: {SELECT id FROM copied: [[2]]}}
    - {name: tenant-b, args: [--var, tenant=b], query: {SELECT id FROM copied: [[2], [1]]}}

- name: a position is not applied to another value of a filter's variable, but survives an edit
  sql: CREATE TABLE t (id INTEGER, tenant TEXT); INSERT INTO t VALUES (1, 'b'), (2, 'a');
  source: {database: {url: "sqlite:db.sqlite", table: t}}
  steps: [{filter: "tenant = ${tenant}"}]
  incremental: {column: id}
  sink: {database: {url: "sqlite:db.sqlite", table: copied, mode: append}}
  runs:
    - args: [--var, tenant=a]
    - {args: [--var, tenant=b], exit: 1, output_contains: ["`filter` differs"]}
    - {args: [--var, tenant=a], steps: [{filter: "id > 0 AND tenant = ${tenant}"}], report: {written: 0}}

- name: a position is not applied to another value of a variable in a sql step's condition
  sql: CREATE TABLE t (id INTEGER, tenant TEXT); INSERT INTO t VALUES (1, 'b'), (2, 'a');
  source: {database: {url: "sqlite:db.sqlite", table: t}}
  steps: [{sql: "SELECT id, ${batch} AS batch FROM input WHERE tenant <> 'select' AND tenant = ${tenant}"}]
  incremental: {column: id}
  sink: {database: {url: "sqlite:db.sqlite", table: copied, mode: append}}
  runs:
    - args: [--var, tenant=a, --var, batch=x]
    - {args: [--var, tenant=b, --var, batch=x], exit: 1, output_contains: ["`sql` differs"]}
    - sql: INSERT INTO t VALUES (3, 'a')
      args: [--var, tenant=a, --var, batch=y]
      query: {SELECT id FROM copied: [[2], [3]]}

- name: an edited query keeps its position after a rebind
  sql: CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1), (2);
  incremental: {column: id}
  source: {database: {url: "sqlite:db.sqlite", query: SELECT id FROM t WHERE id > 0}}
  sink: {database: {url: "sqlite:db.sqlite", table: copied, mode: append}}
  runs:
    - {command: [state, pipeline.yaml, --rebind], exit: 2, output_contains: [no position]}
    - source: {database: {url: "sqlite:db.sqlite", query: SELECT id FROM t}}
    - {sql: INSERT INTO t VALUES (3), exit: 1, output_contains: ["`query` differs"]}
    - {command: [state, pipeline.yaml, --rebind], output_contains: [id is at 2]}
    - query: {SELECT id FROM copied: [[1], [2], [3]]}

- name: time variables and the run's number do not make another source
  sql: CREATE TABLE t (id INTEGER, day TEXT); INSERT INTO t VALUES (1, '2026-03-01');
  vars: {today: {format: "%F"}, limit: "${today}"}
  source: {database: {url: "sqlite:db.sqlite", table: t, where: "day <= ${limit} AND ${run.id} > 0"}}
  incremental: {column: id}
  sink: {database: {url: "sqlite:db.sqlite", table: copied, mode: append}}
  runs:
    - args: [--now, "2026-03-01T12:00:00Z"]
    - {sql: "INSERT INTO t VALUES (2, '2026-03-02')", args: [--now, "2026-03-02T12:00:00Z"]}
    - {args: [--var, today=2026-03-03], query: {SELECT id FROM copied: [[1], [2]]}}

- name: a position is not applied to another SQLite file
  files: {east.csv: "id\n100\n", west.csv: "id\n1\n"}
  source: {database: {url: "sqlite:${shop}.db", table: t}}
  incremental: {column: id}
  sink: {file: {path: lake/, mode: append}}
  runs:
    - command: [copy, east.csv, "sqlite:east.db", --into, t]
    - command: [copy, west.csv, "sqlite:west.db", --into, t]
    - args: [--var, shop=east]
    - {args: [--var, shop=west], exit: 1, output_contains: ["`url` differs"]}

- name: a position is not applied to another array of a JSON file
  files: {in.json: '{"a": [{"v": 1}], "b": [{"v": 2}]}'}
  source: {file: {path: in.json, root: "$.${key}"}}
  incremental: {files: true}
  sink: {file: {path: lake/, mode: append}}
  runs:
    - args: [--var, key=a]
    - {args: [--var, key=b], exit: 1, output_contains: ["`root` differs"]}

- name: a file that has grown sends only its new rows
  source: {file: {path: in/}}
  incremental: {files: true}
  sink: {database: {url: "sqlite:db.sqlite", table: t, mode: append}}
  runs:
    - files: {in/log.csv: "id,v\n"}
    - files: {in/log.csv: "id,v\n1,\"two\nlines\"\n"}
    - {files: {in/log.csv: "id,v\n1,\"two\nlines\"\n2,no line end"}, report: {read: 1}}
    - {files: {in/log.csv: "id,v\n1,\"two\nlines\"\n2,no line end\r"}, report: {read: 0}}
    - files: {in/log.csv: "id,v\n1,\"two\nlines\"\n2,no line end\r\n3,c\r\n", in/new.csv: "id,v\n4,d\n"}
      query: {SELECT id FROM t: [[1], [2], [3], [4]]}

- name: compressed, Shift_JIS, UTF-16 and JSON Lines files may grow too
  source: {file: {path: in/, encoding: shift_jis}}
  incremental: {files: true}
  sink: {database: {url: "sqlite:db.sqlite", table: t, mode: append}}
  runs:
    - files:
        in/a.csv.gz: {text: "v\na1\n", gzip: true}
        in/b.csv: {text: "v\nb表\n", encoding: cp932}
        in/c.csv: {text: "\uFEFFv\r\nc上", encoding: utf-16-le}
        in/d.jsonl: "{\"v\":\"d1\"}\n"
    - files:
        in/a.csv.gz: {text: "v\na1\na2\n", gzip: true}
        in/b.csv: {text: "v\nb表\nb裏\n", encoding: cp932}
        in/c.csv: {text: "\uFEFFv\r\nc上\r\nc下", encoding: utf-16-le}
        in/d.jsonl: "{\"v\":\"d1\"}\n{\"v\":\"d2\"}\n"
      query: {SELECT v FROM t: [[a1], [b表], [c上], [d1], [a2], [b裏], [c下], [d2]]}

- name: a grown file's bad rows are rejected once, with their own line
  source: {file: {path: in/}}
  incremental: {files: true}
  steps: [{cast: {column: n, type: long}}]
  bad_rows: {max: 2, path: rejects.jsonl}
  keep_rejects: true
  sink: {database: {url: "sqlite:db.sqlite", table: t, mode: append}}
  runs:
    - files: {in/a.csv: "n\n1\nx\n2,2\n"}
    - {files: {in/a.csv: "n\n1\nx\n2,2\n3\nx\n"}, rejects: [{line: 3}, {line: 4}, {line: 6, row: {n: x}}]}

- name: a corrected file is not appended a second time
  source: {file: {path: in/}}
  incremental: {files: true}
  sink: {database: {url: "sqlite:db.sqlite", table: t, mode: append}}
  runs:
    - files: {in/a.csv: "id,v\n1,a\n2,b"}
    - {files: {in/a.csv: "id,v\n1,a\n2,c\n3,d\n"}, exit: 1, output_contains: [a.csv, on_change]}
    - {files: {in/a.csv: "id,v\n1,a\n"}, exit: 1}
    - {files: {in/a.csv: "id,v\n1,a\n2,bb\n"}, exit: 1, query: {SELECT count(*) FROM t: [[2]]}}
    - {incremental: {files: true, on_change: append}, query: {SELECT count(*) FROM t: [[4]]}}
    - {report: {read: 0}}

- name: a corrected file is merged again
  source: {file: {path: in/}}
  incremental: {files: true}
  sink: {database: {url: "sqlite:db.sqlite", table: t, mode: merge, key: id}}
  runs:
    - files: {in/a.csv: "id,v\n1,a\n2,typo\n"}
    - {files: {in/a.csv: "id,v\n1,a\n2,b\n"}, query: {SELECT v FROM t ORDER BY id: [[a], [b]]}}

- name: a masked partition value stays out of the position
  source: {file: {path: in/}}
  incremental: {files: true}
  steps: [{hash: {column: email}}]
  sink: {database: {url: "sqlite:db.sqlite", table: t, mode: append}}
  runs:
    - files: {in/email=a@example.com/x.csv: "v\n1\n", in/email=b@example.com/x.csv: "v\n2\n3\n"}
    - files: {in/email=a@example.com/x.csv: "v\n1\n4\n", in/email=b@example.com/x.csv: "v\n2\n3\n5\n"}
      query:
        SELECT v FROM t: [[1], [2], [3], [4], [5]]
        SELECT count(*) FROM hakobu_runs WHERE SavedPosition LIKE '%example%': [[0]]
    - {steps: [], report: {read: 0}}

- name: a column that is added, renamed, or changed but not sent resends nothing
  sql: |
    CREATE TABLE t (id INTEGER, at TIMESTAMP, name TEXT, visits INTEGER);
    INSERT INTO t VALUES (1, '2026-03-01 00:00:00', 'a', 0), (2, '2026-03-09 00:00:00', 'b', 0);
  source: {database: {url: "sqlite:db.sqlite", table: t}}
  incremental: {column: at}
  steps: [{columns: [id, name]}]
  sink: {file: {path: "night-${run.id}.jsonl"}}
  runs:
    - {report: {written: 2}}
    - {sql: UPDATE t SET visits = 7, report: {written: 0}}
    - {sql: "ALTER TABLE t ADD plan TEXT DEFAULT 'basic'", steps: [], report: {written: 0}}
    - {sql: "ALTER TABLE t ADD rank INTEGER DEFAULT 1", steps: [], report: {written: 0}}
    - sql: ALTER TABLE t RENAME name TO label; INSERT INTO t (id, at) VALUES (3, '2026-03-09 00:00:00');
      steps: [{columns: [id, label]}]
      text: {night-5.jsonl: "{\"id\":3,\"label\":null}\n"}
    - {sql: ALTER TABLE t RENAME at TO changed, incremental: {column: changed}, steps: [], report: {written: 0}}
    - {sql: "UPDATE t SET label = 'c' WHERE id = 2", incremental: {column: changed}, steps: [], report: {written: 1}}

- name: a dropped column resends nothing, even if another takes its index
  sql: |
    CREATE TABLE t (id INTEGER, at TIMESTAMP, a TEXT, b TEXT, c TEXT);
    INSERT INTO t VALUES (1, '2026-03-09 00:00:00', 'a', 'b', 'c'), (2, '2026-03-09 00:00:00', 'a', 'b', 'c');
  source: {database: {url: "sqlite:db.sqlite", table: t}}
  incremental: {column: at}
  sink: {file: {path: "night-${run.id}.jsonl"}}
  runs:
    - {report: {written: 2}}
    - {sql: "ALTER TABLE t DROP c; ALTER TABLE t ADD d TEXT DEFAULT 'd'", report: {written: 0}}
    - {sql: "ALTER TABLE t DROP a; INSERT INTO t (id, at) VALUES (3, '2026-03-08 23:59:00')", report: {written: 1}}
    - sql: ALTER TABLE t DROP b; INSERT INTO t (id, at) VALUES (4, '2026-03-09 00:00:00');
      exit: 1
      output_contains: [dropped, --set 2026-03-08T23:50:00Z]

- name: a run that is repeated from the same position adds no line to the rejects file twice
  source: {file: {path: in/}}
  incremental: {files: true}
  steps: [{cast: {column: n, type: long}}]
  bad_rows: {max: 9, path: rejects.jsonl}
  keep_rejects: true
  sink: {file: {path: lake/, mode: append}}
  runs:
    - {files: {in/a.csv: "n\nx\nx\n"}, rejects: [{line: 2}, {line: 3}]}
    - {rejects: [{line: 2}, {line: 3}]}
    - {files: {in/b.csv: "n\n1\nx\n"}, rejects: [{source: in/a.csv}, {source: in/a.csv}, {source: in/b.csv}]}

- name: a run whose rows are all rejected keeps the earlier file
  source: {file: {path: in.csv}}
  steps: [{cast: {column: n, type: long}}]
  bad_rows: {max: 10, path: rejects.jsonl}
  sink: {file: {path: daily.csv}}
  text: {daily.csv: "id,n\na,1\n"}
  runs:
    - files: {in.csv: "id,n\na,1\n"}
    - {files: {in.csv: "id,n\nb,x\nc,y\n"}, exit: 1, output_contains: [line 2, "`n`"], rejects: [{line: 2}, {line: 3}]}
    - {steps: [{cast: {column: n, type: long}}, {sql: SELECT count(*) AS n FROM input}], exit: 1}

- name: a run whose rows are all rejected keeps a directory's files, even with allow_empty
  source: {file: {path: in.csv}}
  steps: [{cast: {column: n, type: long}}]
  bad_rows: {max: 10, path: rejects.jsonl}
  sink: {file: {path: lake/, allow_empty: true}}
  runs:
    - files: {in.csv: "n\n1\n"}
    - {files: {in.csv: "n\nx\n"}, exit: 1, output_contains: [line 2]}
    - {command: [copy, lake/, out.jsonl], rows: '{"n":1}'}

- name: a run whose rows the database all rejects keeps the table's rows
  sql: CREATE TABLE t (n INTEGER CHECK (n > 0)); INSERT INTO t VALUES (7);
  files: {in.csv: "n\n-1\n-2\n"}
  bad_rows: {max: 10, path: rejects.jsonl}
  exit: 1
  output_contains: [line 2]
  query: {SELECT n FROM t: [[7]]}
  runs:
    - sink: {database: {url: "sqlite:db.sqlite", table: t, mode: truncate}}
    - sink: {database: {url: "sqlite:db.sqlite", table: t, mode: truncate, allow_empty: true}}
