# Likely mistakes in a pipeline file. Each message must say where, what and how to fix it.
- name: mistakes in the YAML
  files: {in.csv: "a\n1\n"}
  exit: 2
  runs:
    - {pipeline: "source:\n\tfile: {path: in.csv}\n", says: [line 2, tabs]}
    - {pipeline: "source:\n  file: {path: in-${day}.csv}\n", says: [line 2, quotes]}
    - {pipeline: "source:\n  file:\n  path: in.csv\n", says: [line 3, Indent]}
    - {pipeline: "source: in.csv\n", says: [line 1, "`file`"]}
    - {pipeline: "source: {file: {path: in.csv}}\n", says: ["`sink` is missing"]}
    - {pipeline: "source: {file: {path: in.csv}}\nsource: {file: {path: in.csv}}\n", says: [line 2, twice]}
    - {pipeline: "steps:\n  - filter: {column: a, op: !=, value: x}\n", says: [line 2, quotes]}
    - {pipeline: "steps:\n  - cast: {column: a, type: decimal(9,2)}\n", says: [line 2, in quotes]}
    - {pipeline: "steps:\n  - mask: {column: a, type: all}\n    hash: {column: a}\n", says: [line 3, new step]}
    - {pipeline: "steps:\n  - replace: {column: a, pattern: \"\\d\", with: x}\n", says: [line 2, single quotes]}
    - {pipeline: "steps:\n  - casts: {column: a}\n", says: [line 2, "Did you mean `cast`"]}
    - {pipeline: "steps:\n  - hash: {column: a, key:hush-hush}\n", says: [line 2, space], never_says: [hush-hush]}
    - {pipeline: "timezone: Tokyo\n", says: [line 1, Asia/Tokyo]}
    - {pipeline: "a: &a [x, x, x, x, x, x, x, x]\nb: &b [*a, *a, *a, *a, *a, *a, *a, *a]\nc: &c [*b, *b, *b, *b, *b, *b, *b, *b]\nd: &d [*c, *c, *c, *c, *c, *c, *c, *c]\ne: &e [*d, *d, *d, *d, *d, *d, *d, *d]\nf: [*e, *e, *e, *e, *e, *e, *e, *e]\n", says: [too large]}

- name: mistakes in steps
  files: {in.csv: "a,b\n1,2\n"}
  exit: 2
  runs:
    - {steps: [{cast: {column: a, type: int}}], says: ["Did you mean `long`"]}
    - {steps: [{cast: {column: a, type: date, format: yyyy-MM-dd}}], says: [strftime]}
    - {steps: [{cast: {column: a, type: date, format: "%Y-%q"}}], says: ["%q"]}
    - {steps: [{cast: {column: a, type: string, format: "%Y"}}], says: [timestamp]}
    - {steps: [{cast: {column: a, type: long}}, {cast: {column: a, type: timestamp}}], says: [step 2, unix_time]}
    - {steps: [{mask: {type: all}}], says: ["`column`"]}
    - {steps: [{mask: {column: a, type: regex}}], says: [pattern]}
    - {steps: [{mask: {column: a, type: regex, pattern: "("}}], says: [unclosed]}
    - {steps: [{mask: {column: a, type: substring, start: 3, end: 1}}], says: [nothing would be masked]}
    - {steps: [{hash: {column: a, key: ""}}], says: [empty]}
    - {steps: [{hash: {column: a, key: null}}], says: [empty]}
    - {steps: [{replace: {column: a, pattern: x, with: "$100"}}], says: ["$$"]}
    - {steps: [{map: {a: B}}], says: ["`a` and `b`"]}
    - {steps: [{filter: "a = \"x\""}], says: ["no column `x`"]}
    - {steps: [{filter: "a = 'x' AND"}], says: [not valid SQL]}
    - {steps: [{filter: a}], says: [true or false]}
    - {steps: [{derive: {c: uper(a)}}], says: [upper]}
    - {steps: [{derive: {c: "date_trunc(a)"}}], says: [date_trunc]}
    - {steps: [{derive: {c: "mask_regex(a, b)"}}], says: [constant]}
    - {steps: [{filter: "a = '${who}'"}], says: [--var who]}
    - {steps: [{hash: {column: a, key: "${env.HAKOBU_NOT_SET}"}}], says: [HAKOBU_NOT_SET]}

- name: mistakes in sources, sinks and bad rows
  files: {in.csv: "a\n1\n", in.txt: "a\n1\n"}
  exit: 2
  runs:
    - {source: {file: {path: in.txt}}, says: [format]}
    - {source: {file: {path: in.csv, encoding: japanese}}, says: [shift_jis]}
    - {source: {file: {path: in.csv, skip_rows: one}}, says: [whole number]}
    - {sink: {file: {path: out.parquet, partition_by: [a]}}, says: ["End `path` with `/`"]}
    - {sink: {file: {path: out.parquet, delimiter: ";"}}, says: [delimiter]}
    - {sink: {file: {path: out.json}}, says: [jsonl]}
    - {bad_rows: {max: 10}, says: ["`path` is missing"]}
    - {bad_rows: {max: 10, path: "s3://lake/bad.jsonl"}, says: [local]}
    - {bad_rows: {max: 10, path: in.csv}, text: {in.csv: "a\n1\n"}}

- name: a pipeline file as Windows saves it
  files: {in.csv: "名前\n1\n"}
  runs:
    - {pipeline: {text: "\uFEFFsource: {file: {path: in.csv}}\r\nsteps:\r\n  - columns: [名前]\r\nsink: {file: {path: out.jsonl}}\r\n", encoding: utf-16-le}, count: 1}
    - {pipeline: {text: "source: {file: {path: in.csv}}\r\nsteps: [columns: [名前]]\r\n", encoding: cp932}, exit: 2, says: [line 2, UTF-8]}

- name: a remedy fits the mistake
  files: {in.csv: "a,b\n1,2\n"}
  exit: 2
  runs:
    - {pipeline: "steps:\n  - mask: {column: a, type: all}\n - hash: {column: a, key: \"${env.KEY}\"}\n", says: [line 3, indentation]}
    - {pipeline: "```yaml\nsource: {file: {path: in.csv}}\n```\n", says: [line 1, Markdown]}
    - {pipeline: "timezone:\u00A0UTC\nsource:\n  file: {path: in.csv}\n", says: [no-break]}
    - {steps: [{map: {a: c}}, {mask: {column: b, type: all}}], sink: {file: {path: lake/, partition_by: a}}, says: ["partition_by: there is no column `a`", after the last step]}
    - {bad_rows: {path: bad.jsonl}, says: ["max: 100"]}
    - {sink: {database: {url: "sqlite:db.sqlite", table: t, mode: upsert}}, says: ["Did you mean `merge`?"]}
    - {sink: {kintone: {mode: merge}}, says: ["Did you mean `upsert`?"]}
    - {files: {in.csv: "a,b\n1,2\n3\n"}, exit: 1, says: [has 1 cell where]}
    - {files: {in.xlsx: ""}, source: {file: {path: in.xlsx}}, exit: 1, says: [empty], never_says: [Zip]}

- name: a server that cannot be reached is named in plain words
  files: {in.csv: "a\n1\n"}
  exit: 1
  never_says: [os error, retries, Input/output, damaged]
  runs:
    - {sink: {file: {path: "s3://lake/a.csv", storage: {endpoint: "127.0.0.1:1", access_key_id: a, secret_access_key: b}}}, exit: 2, says: ["http:// or https://"]}
    - {sink: {file: {path: "s3://lake/a.csv", storage: {endpoint: "http://127.0.0.1:1", access_key_id: a, secret_access_key: b}}}, says: ["http://127.0.0.1:1 failed: Connection refused"]}
    - {sink: {database: {url: "mysql://u@127.0.0.1:1/d", table: t, mode: append}}, says: [pipeline.yaml line, "sink: cannot connect", Connection refused, host and port]}
    - {source: {database: {url: "postgres://u@127.0.0.1:1/d", table: t}}, says: ["source: cannot connect", Connection refused, host and port]}

- name: bad rows are told of even in a quiet run, without the values of one that masks
  files: {in.csv: "a,b\n1,x\nhush,y\n"}
  bad_rows: {max: 1, path: rejects.jsonl}
  args: [--quiet]
  runs:
    - {steps: [{cast: {column: a, type: long}}], says: ["warning: ", "1 bad row(s) were set aside in rejects.jsonl", in.csv line 3, hush]}
    - {steps: [{cast: {column: a, type: long}}, {mask: {column: b, type: all}}], says: [in.csv line 3], never_says: [hush]}

- name: files of which no row was good are read again by the mended pipeline
  files: {in/a.csv: "a\n1.5\n2.5\n"}
  source: {file: {path: in/}}
  incremental: {files: true}
  bad_rows: {max: 10, path: rejects.jsonl}
  sink: {file: {path: lake/, mode: append}}
  runs:
    - {steps: [{cast: {column: a, type: long}}], report: {rejected: 2}, says: [the position stays]}
    - {steps: [{cast: {column: a, type: double}}], report: {written: 2}}
    - {report: {read: 0}}

- name: another transfer does not replace the bad rows of an incremental one
  files: {in/a.csv: "a\n1\nx\n", all.csv: "a\n1\n"}
  bad_rows: {max: 10, path: rejects.jsonl}
  transfers:
    - {name: all, source: {file: {path: all.csv}}, sink: {file: {path: all.jsonl}}}
    - {name: new, source: {file: {path: in/}}, incremental: {files: true}, steps: [{cast: {column: a, type: long}}], sink: {file: {path: lake/, mode: append}}}
  keep_rejects: true
  rejects: [{line: 3}]
  runs: [{}, {}]

- name: slips that would leave personal data open are refused
  files: {in.csv: "tel\n090-1234\n"}
  exit: 2
  runs:
    - {steps: [{mask: {column: tel, type: regex, pattern: "[0-9]+\n"}}], says: [line break]}
    - {steps: [{mask: {column: tel, type: regex, pattern: "\b[0-9]+"}}], says: [single quotes]}
    - {steps: [{derive: {tel: CAST(tel AS BYTEA)}}, {mask: {column: tel, type: regex, pattern: "-"}}], says: [hex]}
    - {steps: [{hash: {column: tel, key: $HASH_KEY}}], says: [looks like a variable]}
    - {steps: [{hash: {column: tel, key: "${{ env.HASH_KEY }}"}}], says: [looks like a variable]}

- name: minutes that are written as %m do not replace the month
  files: {in.csv: "at\n2026-03-09 10:05\n"}
  steps: [{cast: {column: at, type: timestamp, format: "%Y-%m-%d %H:%m"}}]
  exit: 1
  says: [does not match]

- name: what SQL or Parquet cannot take comes with a remedy
  files: {in.csv: "n\n1\n"}
  exit: 2
  runs:
    - {steps: [{sql: "SELECT sum(CAST(n AS INT)) AS a, sum(CAST(n AS DOUBLE)) AS b FROM input"}], says: [convert_to]}
    - {steps: [{derive: {n: "INTERVAL '1 day'"}}], sink: {file: {path: out.parquet}}, says: [Cast it to string]}

- name: bad rows are kept out of the sink's folder
  files: {in.csv: "a\n1\n"}
  sink: {file: {path: lake/}}
  runs:
    - {bad_rows: {max: 1, path: lake/bad/rejects.jsonl}, exit: 2, says: [unmasked, outside]}
    - {bad_rows: {max: 1, path: lake-rejects.jsonl}}
    - pipeline: |
        transfers:
          - {name: one, source: {file: {path: in.csv}}, sink: {file: {path: lake/}}}
          - {name: two, source: {file: {path: in.csv}}, sink: {file: {path: out.csv}}, bad_rows: {max: 1, path: lake/bad.jsonl}}
      exit: 2
      says: [unmasked, outside]
