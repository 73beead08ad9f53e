# Directories as sinks and sources. `lake/` is on disk in one test and in a bucket in another.

# Modes

- name: copy adds rows, unless --mode says otherwise
  runs:
    - {files: {day1.csv: "id,v\n1,a\n"}, command: [copy, day1.csv, lake/]}
    - {files: {day2.csv: "id,v\n2,b\n"}, command: [copy, day2.csv, lake/]}
    - {command: [copy, lake/, out.jsonl], rows: "{\"id\":1,\"v\":\"a\"}\n{\"id\":2,\"v\":\"b\"}"}
    - {command: [copy, day2.csv, lake/, --key, id], exit: 2, output_contains: [--key]}
    - {command: [copy, day2.csv, lake/, --mode, overwrite], output_contains: [removed 2 earlier file]}
    - {command: [copy, lake/, out.jsonl], rows: '{"id":2,"v":"b"}'}

- name: a late row does not replace its partition unless mode says so
  source: {file: {path: in.csv}}
  sink: {file: {path: lake/, partition_by: day}}
  runs:
    - files: {in.csv: {head: "day,id\n", line: "d1,{i}\n", times: 100}}
    - files: {in.csv: "day,id\nd2,101\n"}
    - {files: {in.csv: "DAY,id\nd1,102\nd3,103\n"}, exit: 1, output_contains: [day=d1, append, replace, overwrite]}
    - {args: [--dry-run], exit: 1, output_contains: [day=d1]}
    - {command: [copy, lake/, out.jsonl], count: 101}
    - sink: {file: {path: lake/, partition_by: day, mode: replace}}
      args: [--dry-run]
      output_contains: [would remove 1 earlier file]
    - sink: {file: {path: lake/, partition_by: day, mode: replace}}
      output_contains: [removed 1 earlier file, day=d1]
      report: {files_removed: 1}
      exists: {"lake/day=*/*.parquet": 3}
    - {command: [copy, lake/, out.csv], text: {out.csv: "id,day\n102,d1\n101,d2\n103,d3\n"}}

- name: overwrite removes every partition, and may change the partition columns
  source: {file: {path: in.csv}}
  sink: {file: {path: lake/, partition_by: status, mode: overwrite}}
  runs:
    - files: {in.csv: "id,status\n1,new\n2,paid\n", lake/notes.txt: mine}
    - {files: {in.csv: "id,status\n1,paid\n2,paid\n"}, text: {lake/notes.txt: mine}, report: {files_removed: 2}}
    - {command: [copy, lake/, out.jsonl], count: 2}
    - {sink: {file: {path: lake/, mode: overwrite}}, exists: {"lake/**/*.parquet": 1}}
    - {command: [copy, lake/, out.csv], text: {out.csv: "id,status\n1,paid\n2,paid\n"}}

- name: an empty input does not empty a directory
  source: {file: {path: in.csv}}
  sink: {file: {path: lake/}}
  runs:
    - files: {in.csv: "id,v\n"}
    - {}
    - files: {in.csv: "id,v\n1,a\n"}
    - {files: {in.csv: "id,v\n"}, exit: 1, output_contains: [allow_empty]}
    - {source: {file: {path: none.csv, allow_empty: true}}, exit: 1, output_contains: [on the sink]}
    - sink: {file: {path: lake/, mode: append}}
    - {command: [copy, lake/, out.jsonl], count: 1}
    - sink: {file: {path: lake/, allow_empty: true}}
    - {command: [copy, lake/, out.csv], text: {out.csv: "id,v\n"}}

- name: an empty input removes partitions only with overwrite and allow_empty
  source: {file: {path: in.csv}}
  sink: {file: {path: lake/, partition_by: p, mode: overwrite}}
  runs:
    - files: {in.csv: "id,p\n1,a\n"}
    - {files: {in.csv: "id,p\n"}, exit: 1, output_contains: [allow_empty]}
    - {sink: {file: {path: lake/, partition_by: p, mode: replace}}, exists: {"lake/*/*.parquet": 1}}
    - {sink: {file: {path: lake/, partition_by: p, mode: overwrite, allow_empty: true}}, exists: {"lake/*/*.parquet": 0}}
    - {source: {file: {path: lake/}}, sink: {file: {path: out.jsonl}}, count: 0}

- name: a partition whose rows are all rejected keeps its files
  source: {file: {path: in.csv}}
  sink: {file: {path: lake/, format: csv, encoding: shift_jis, partition_by: p, mode: replace}}
  bad_rows: {max: 1, path: rejects.jsonl}
  runs:
    - files: {in.csv: "v,p\n1,a\n2,b\n"}
    - files: {in.csv: "v,p\n𠮷,a\n3,b\n"}
    - {files: {in.csv: "v,w,p\n𠮷,x,a\n4,y,b\n"}, exit: 1, output_contains: [all rejected]}
    - {command: [copy, lake/, out.csv], text: {out.csv: "v,p\n1,a\n3,b\n"}}

# Schemas

- name: values are cast to the stored type, or fail the run
  source: {file: {path: in.jsonl}}
  bad_rows: {max: 10, path: rejects.jsonl}
  sink: {file: {path: lake/, mode: append}}
  runs:
    - files: {in.jsonl: '{"n":10,"price":1.25,"note":null,"any":[1]}'}
    - files: {in.jsonl: '{"n":11.0,"price":2,"note":5,"any":"x"}'}
    - files: {in.jsonl: '{"n":null,"price":null,"note":true,"any":null}'}
    - files: {in.jsonl: '{"n":10.5,"price":1,"note":"","any":1}'}
      exit: 1
      output_contains: [in.jsonl line 1, "`n`", long, "10.5"]
    - {files: {in.jsonl: '{"n":1,"price":1.255,"note":"","any":1}'}, args: [--dry-run], exit: 1, output_contains: ["`price`"]}
    - {files: {in.jsonl: '{"n":"007","price":1,"note":"","any":1}'}, exit: 1, output_contains: ["`n`"]}
    - command: [copy, lake/, out.jsonl]
      rows: |
        {"n":10,"price":1.25,"note":null,"any":[1]}
        {"n":11,"price":2.00,"note":"5","any":"x"}
        {"n":null,"price":null,"note":"true","any":null}

- name: a type is widened in place, and the position stays
  source: {file: {path: in/}}
  sink: {file: {path: lake/, mode: append}}
  runs:
    - {files: {in/a.jsonl: '{"n":10}'}, incremental: {files: true}}
    - {files: {in/b.jsonl: '{"n":10.5}'}, incremental: {files: true}, exit: 1, output_contains: [temporary]}
    - {source: {file: {path: lake/}}, steps: [{cast: {column: n, type: "decimal(18,2)"}}], sink: {file: {path: widened/}}}
    - command: [copy, widened/, lake/, --mode, overwrite]
    - incremental: {files: true}
    - {command: [copy, lake/, out.csv], text: {out.csv: "n\n10.00\n10.50\n"}}

- name: the error for a corrupt manifest does not suggest removing it alone
  files: {in.csv: "id\n1\n", lake/_hakobu_manifest: x}
  sink: {file: {path: lake/}}
  exit: 1
  output_contains: [move the whole directory]

- name: copy keeps the text of a column that the directory stores as strings
  runs:
    - {files: {day1.csv: "code,day\n007,unknown\n"}, command: [copy, day1.csv, lake/]}
    - {files: {day2.csv: "code,day\n1.1,2026/3/9\n1.10,2026/3/10\n"}, command: [copy, day2.csv, lake/]}
    - {command: [copy, lake/, out.csv], text: {out.csv: "code,day\n007,unknown\n1.1,2026/3/9\n1.10,2026/3/10\n"}}

- name: an Arrow directory keeps its types too
  source: {file: {path: in.jsonl}}
  sink: {file: {path: lake/, format: arrow, mode: append, max_rows_per_file: 5}}
  runs:
    - files: {in.jsonl: '{"n":10}'}
    - {files: {in.jsonl: '{"n":10.5}'}, exit: 1, output_contains: ["`n`"], exists: {"lake/*.arrow": 1}}

- name: types with no name of their own are stored exactly
  files: {in.csv: "n\n1\n"}
  sink: {file: {path: lake/, mode: append}}
  runs:
    - steps: [{sql: "SELECT CAST(1 AS INT) AS i, named_struct('a', 1, 'b', 'x') AS s, [1.5] AS l, NULL AS z FROM input"}]
    - steps: [{sql: "SELECT 2 AS i, named_struct('b', 'y') AS s, [2] AS l, 7 AS z FROM input"}]
    - {steps: [{sql: "SELECT named_struct('c', 1) AS s FROM input"}], exit: 1, output_contains: ["`s`", "struct(c "]}
    - command: [copy, lake/, out.jsonl]
      rows: |
        {"i":1,"s":{"a":1,"b":"x"},"l":[1.5],"z":null}
        {"i":2,"s":{"a":null,"b":"y"},"l":[2.0],"z":"7"}

- name: reordered, removed and added columns line up in a CSV directory
  source: {file: {path: in.csv}}
  sink: {file: {path: lake/, format: csv, mode: append}}
  runs:
    - files: {in.csv: "id,v,w\n1,a,b\n"}
    - {files: {in.csv: "extra,W,ID\ne,c,2\n"}, output_contains: ["older files: `extra`", "null in its rows: `v`"]}
    - {command: [copy, "lake/part-000002-*", out.csv], text: {out.csv: "id,v,w,extra\n2,,c,e\n"}}
    - {command: [copy, lake/, out.csv], text: {out.csv: "id,v,w,extra\n1,a,b,\n2,,c,e\n"}}
    - {sink: {file: {path: lake/, mode: append}}, exit: 2, output_contains: ["`format`", overwrite]}
    - {sink: {file: {path: lake/, format: csv, mode: append, header: false}}, exit: 2, output_contains: ["`header`"]}
    - {sink: {file: {path: lake/, format: csv, mode: append, encoding: shift_jis}}, exit: 2, output_contains: ["`encoding`"]}

- name: files with no header take no new column
  source: {file: {path: in.csv}}
  sink: {file: {path: lake/, format: csv, header: false, mode: append}}
  runs:
    - files: {in.csv: "id,v\n1,a\n"}
    - files: {in.csv: "v,id\nb,2\n"}
    - {files: {in.csv: "id,v,w\n3,c,d\n"}, exit: 1, output_contains: ["`w`", no header]}
    - {source: {file: {path: lake/, header: [x, y]}}, sink: {file: {path: out.csv}}, text: {out.csv: "x,y\n1,a\n2,b\n"}}

- name: a CSV directory is read with the options that it was written with
  files: {in.jsonl: "{\"id\":\"a,b\",\"v\":null}\n{\"id\":\"表\",\"v\":\"NA\"}\n"}
  runs:
    - sink: {file: {path: lake/, format: csv, header: false, delimiter: "^", quote: "'", null_value: NA, encoding: shift_jis}}
    - {source: {file: {path: lake/}}, rows: "{\"id\":\"a,b\",\"v\":null}\n{\"id\":\"表\",\"v\":\"NA\"}"}

- name: an Excel directory with no header keeps its first row
  files: {in.csv: "id,v\nx,a\ny,b\n"}
  runs:
    - sink: {file: {path: lake/, format: xlsx, header: false}}
    - {source: {file: {path: lake/}}, rows: "{\"id\":\"x\",\"v\":\"a\"}\n{\"id\":\"y\",\"v\":\"b\"}"}

- name: a CSV directory with one column keeps a null in its last row
  files: {in.jsonl: "{\"v\":\"a\"}\n{\"v\":null}\n"}
  runs:
    - sink: {file: {path: lake/, format: csv}}
    - {source: {file: {path: lake/}}, rows: "{\"v\":\"a\"}\n{\"v\":null}"}

- name: an added column is null in older files, even if only they are read
  source: {file: {path: in.jsonl}}
  sink: {file: {path: lake/, partition_by: day}}
  runs:
    - files: {in.jsonl: '{"day":"d1","id":1}'}
    - {files: {in.jsonl: '{"day":"d2","id":2,"clicks":5}'}, output_contains: ["`clicks`"]}
    - {command: [copy, lake/, out.csv], text: {out.csv: "id,clicks,day\n1,,d1\n2,5,d2\n"}}
    - {source: {file: {path: lake/day=d1/}}, sink: {file: {path: out.csv}}, text: {out.csv: "id,clicks,day\n1,,d1\n"}}

- name: the schema may change when no older file stays
  source: {file: {path: in.jsonl}}
  sink: {file: {path: lake/, partition_by: p, mode: replace}}
  runs:
    - files: {in.jsonl: "{\"p\":1,\"n\":1,\"old\":1}\n{\"p\":2,\"n\":2,\"old\":2}"}
    - {files: {in.jsonl: '{"p":1,"n":1.5}'}, exit: 1, output_contains: ["`n`"]}
    - files: {in.jsonl: "{\"p\":1,\"n\":1.5}\n{\"p\":2,\"n\":2.5}"}
    - {command: [copy, lake/, out.csv], text: {out.csv: "n,p\n1.5,1\n2.5,2\n"}}

- name: a run with no rows does not fix the types
  source: {file: {path: in.csv}}
  sink: {file: {path: lake/, mode: append}}
  runs:
    - files: {in.csv: "n\n"}
    - {files: {in.csv: "n\n1\n"}, steps: [{cast: {column: n, type: long}}], exists: {"lake/*.parquet": 1}}
    - {command: [copy, lake/, out.jsonl], rows: '{"n":1}'}

- name: a partition keeps its name when its column's type changes
  source: {file: {path: in.csv}}
  sink: {file: {path: lake/, format: csv, partition_by: p, mode: replace}}
  runs:
    - {files: {in.csv: "v,p\na,2026-03-09\n"}, steps: [{cast: {column: p, type: date}}]}
    - {files: {in.csv: "v,p\nb,2026-03-09\n"}, steps: [{cast: {column: p, type: timestamp}}]}
    - {files: {in.csv: "v,p\nc,2026-03-09 08:00\n"}, steps: [{cast: {column: p, type: timestamp}}], exit: 1, output_contains: ["`p`"]}
    - {command: [copy, lake/, out.csv], text: {out.csv: "v,p\nb,2026-03-09\n"}}

- name: a new column does not reach a masked directory until it is accepted
  source: {file: {path: in.csv}}
  steps: [{mask: {column: email, type: email}}]
  sink: {file: {path: lake/, mode: append}}
  runs:
    - files: {in.csv: "id,email\n1,a@example.com\n"}
    - files: {in.csv: "id,email,tax_id\n2,b@example.com,123456789\n"}
      exit: 1
      output_contains: [tax_id, --accept-schema-change]
      exists: {"lake/*.parquet": 1}
    - {sink: {file: {path: lake/, mode: overwrite}}, exit: 1, output_contains: [tax_id]}
    - args: [--dry-run, --accept-schema-change]
    - {args: [--dry-run], exit: 1}
    - {args: [--accept-schema-change], exists: {"lake/*.parquet": 2}}
    - exists: {"lake/*.parquet": 3}

- name: a new struct member stops a pipeline that masks
  files: {in.csv: "email,phone\na@example.com,0900000\n"}
  sink: {file: {path: lake/}}
  runs:
    - steps: [{hash: {column: email}}, {sql: "SELECT named_struct('email', email) AS contact FROM input"}]
    - steps: [{hash: {column: email}}, {sql: "SELECT named_struct('email', email, 'phone', phone) AS contact FROM input"}]
      exit: 1
      output_contains: [contact.phone]

# Reading

- name: a Delta table is neither read nor written
  files: {lake/day=1/a.csv: "v\n1\n", lake/b.csv: "v\n1\n", lake/_delta_log/00000000000000000000.json: "{}\n", in.csv: "v\n1\n"}
  exit: 1
  output_contains: [Delta Lake]
  runs:
    - source: {file: {path: lake/}}
    - source: {file: {path: "lake/*.csv"}}
    - source: {file: {path: "lake/**/*.csv"}}
    - source: {file: {path: lake/day=1/}}
    - {source: {file: {path: in.csv}}, sink: {file: {path: lake/}}}

- name: Iceberg and Hudi tables are not read
  files:
    lake/i/data/a.csv: "v\n1\n"
    lake/i/metadata/00001-1c9a.metadata.json: "{}"
    lake/h/2026/03/a.csv: "v\n1\n"
    lake/h/.hoodie/hoodie.properties: "x"
    lake/plain/data/a.csv: "v\n1\n"
    lake/plain/metadata/a.csv.metadata.json: "{}"
  runs:
    - {source: {file: {path: lake/i/}}, exit: 1, output_contains: [Iceberg]}
    - {source: {file: {path: "lake/i/data/*.csv"}}, exit: 1, output_contains: [Iceberg]}
    - {source: {file: {path: lake/h/}}, exit: 1, output_contains: [Hudi]}
    - {source: {file: {path: lake/h/2026/03/}}, exit: 1, output_contains: [Hudi]}
    - {source: {file: {path: "lake/*/data/*.csv"}}, exit: 1, output_contains: [Iceberg]}
    - {source: {file: {path: "lake/p*/data/*.csv"}}, count: 1}
    - {source: {file: {path: lake/plain/data/}}, count: 1}

- name: files with no extension are read when format is set
  files: {lake/000000_0: "v\n1\n", lake/000001_0.gz: {text: "v\n2\n", gzip: true}, lake/a.csv: "v\n3\n", lake/done: "", lake/notes.txt: x}
  runs:
    - {source: {file: {path: lake/, format: csv}}, rows: "{\"v\":\"1\"}\n{\"v\":\"2\"}\n{\"v\":\"3\"}"}
    - {source: {file: {path: lake/}}, rows: '{"v":"3"}'}

- name: a glob skips hidden names unless it spells out their prefix
  files:
    lake/a.csv: "v\n1\n"
    lake/_temporary/0/a.csv: "v\n2\n"
    lake/_b.csv: "v\n3\n"
    lake/.c.csv: "v\n4\n"
    lake/~$a.csv: "v\n5\n"
    lake/_raw/_d.csv: "v\n6\n"
    lake/_raw/e.csv: "v\n7\n"
    lake/.x=1.csv: "v\n8\n"
  runs:
    - {source: {file: {path: "lake/**/*.csv"}}, rows: '{"v":"1"}'}
    - {source: {file: {path: "lake/*"}}, rows: '{"v":"1"}'}
    - {source: {file: {path: "lake/_*.csv"}}, rows: '{"v":"3"}'}
    - {source: {file: {path: "lake/**/_raw/*.csv"}}, rows: '{"v":"7"}'}

- name: a partition that the path spells out keeps its column
  files: {lake/dt=d1/a.csv: "id,v\n1,x\n", lake/dt=d2/a.csv: "id,v\n2,y\n", other.csv: "id,v\n3,z\n"}
  sink: {file: {path: out.csv}}
  runs:
    - {source: {file: {path: [lake/dt=d1/, lake/dt=d2/a.csv, other.csv]}}, text: {out.csv: "id,v,dt\n1,x,d1\n2,y,d2\n3,z,\n"}}
    - {source: {file: {path: lake/dt=d1}}, text: {out.csv: "id,v,dt\n1,x,d1\n"}}
    - {source: {file: {path: "lake/dt=d2/*.csv"}}, text: {out.csv: "id,v,dt\n2,y,d2\n"}}

- name: unpublished files are skipped, and other programs' files are read
  source: {file: {path: lake/}}
  sink: {file: {path: out.csv}}
  text: {out.csv: "v,p\n1,a\n4,a\n"}
  files:
    lake/_hakobu_manifest: '{"version":1,"generation":1,"files":["p=a/part-000001-000000-0000000a.csv"],"positions":{}}'
    lake/_hakobu_pending: '{"version":1,"files":["p=a/part-000003-000000-0000000c.csv"]}'
    lake/p=a/part-000001-000000-0000000a.csv: "v\n1\n"
    lake/p=a/part-000002-000000-0000000b.csv: "v\n2\n"
    lake/p=a/part-000003-000000-0000000c.csv: "v\n3\n"
    lake/p=a/theirs.csv: "v\n4\n"
  output_contains: [skipped 1 file, 0000000b]
  runs:
    - {}
    - source: {file: {path: "lake/*/*.csv"}}
    - source: {file: {path: lake/p=a/}}
    - source: {file: {path: "lake/p=a/*.csv"}}

- name: the files of a first run that was killed are skipped
  files:
    lake/_hakobu_pending: '{"version":1,"files":["part-000001-000000-0000000a.csv"]}'
    lake/part-000001-000000-0000000a.csv: "v\n1\n"
  source: {file: {path: lake/}}
  exit: 1
  output_contains: [no file matches]

- name: a masked partition value stays out of messages
  files: {lake/email=a@example.com/a.csv: "n\nx\n"}
  source: {file: {path: lake/}}
  steps: [{cast: {column: n, type: long}}, {mask: {column: email, type: all}}]
  output_contains: ["email=***/"]
  output_excludes: [a@example.com]
  exit: 1
  runs:
    - {}
    - files: {lake/email=a@example.com/b.parquet: corrupt}

- name: a malformed URL is not a local path
  files: {in.csv: "n\n1\n"}
  exit: 2
  output_contains: ["s3://BUCKET"]
  exists: {"*:*": 0, out: 0}
  runs:
    - sink: {file: {path: "s3:/bucket/a/"}}
    - sink: {file: {path: " s3://bucket/a.csv"}}
    - sink: {file: {path: "git+https://host/a.csv"}}
    - sink: {file: {path: "out/s3://bucket/a.csv"}}
    - sink: {file: {path: "file://out/a.csv"}}
    - source: {file: {path: "s3:bucket/a.csv"}}
