# Secrets and masked values must reach no output or message. See tests/hakobu/leaks.rs for `env` and `file_excludes`.

- name: a secret in SQL reaches no column name, message or report
  files: {in.csv: "id,email\n1,a@example.com\n"}
  env: {HASH_KEY: k3y-0f-the-test}
  output_excludes: [k3y-0f-the-test]
  file_excludes: {"*.json*": [k3y-0f-the-test]}
  runs:
    - {steps: [{sql: "SELECT id, hash(email, '${env.HASH_KEY}') FROM input"}], count: 1}
    - {steps: [{sql: "SELECT id, hash(email '${env.HASH_KEY}') AS h FROM input"}], exit: 2}
    - {steps: [{sql: "SELECT id, hash(email, 'k3y-0f-the-test') FROM input"}], count: 1}
    - {steps: [{sql: "SELECT id, hash(email 'k3y-0f-the-test') FROM input"}], exit: 2}
    - {steps: [{sql: "SELECT md5(email || ${salt}) FROM input"}], args: [--var, salt=k3y-0f-the-test], count: 1}

- name: a short secret in SQL is redacted too
  files: {in.csv: "id,email\n1,a@example.com\n"}
  env: {K: Qz, OTHER: "x'Qz"}
  output_excludes: [Qz, qz]
  file_excludes: {"*.json*": [Qz, qz], ".hakobu/runs/*": [Qz]}
  runs:
    - steps: [{sql: "SELECT email = ${env.K}, email LIKE '%${env.OTHER}%' FROM input"}]
      count: 1
    - steps: [{sql: "SELECT hash(email, 'salt${env.K}'), hash(email, ${env.OTHER}) FROM input"}]
      count: 1
    - vars: {key: "${env.K}"}
      steps: [{sql: "SELECT * FROM (SELECT max(hash(email, ${key})) FROM input)"}, {rename: {style: lower}}]
      count: 1
    - {steps: [{sql: "SELECT id '${env.K}' FROM input"}], rows: '{"${env.K}":"1"}'}
    - {steps: [{derive: {h: "hash(email '${env.OTHER}')"}}], exit: 2, output_contains: [not valid SQL]}
    - {steps: [{derive: {h: "CAST(${env.K} AS BIGINT)"}}], exit: 2}
    - {steps: [{filter: "date_trunc(${env.K}, now()) > now()"}], exit: 1}
    - {steps: [{sql: "SELECT CAST(id || ${env.K} AS BIGINT) AS n FROM input"}], exit: 1}
    - steps: [{derive: {n: "CAST(id || ${env.K} AS BIGINT)"}}]
      files: {in.csv: "id,email\n1,a@example.com\n,b@example.com\n"}
      bad_rows: {max: 1, path: rejects.jsonl}
      count: 1
    - steps: [{sql: "SELECT id || ${env.K} IS NULL FROM input"}, {rename: {style: lower}}]
      command: [preview, pipeline.yaml]
      output_contains: ["${env.k}"]

- name: a variable that equals a column's name renames no column
  files: {in.csv: "kind,email\nemail,a@example.com\n"}
  env: {KIND: email}
  steps: [{sql: "SELECT email, max(email), kind AS \"by email\" FROM input WHERE kind = ${env.KIND} GROUP BY 1, 3"}]
  rows: '{"email":"a@example.com","max(input.email)":"a@example.com","by email":"email"}'

- name: a column named like a secret option is no secret
  files: {in.csv: "token,password\nvisible-value,1\n"}
  steps:
    - map: {token: session_token}
    - cast: {column: session_token, type: long}
  exit: 1
  output_contains: ["`session_token`", visible-value]

- name: only a call of a masking function hides cell values
  files: {in.csv: "n,mask\nvisible-value,1\n"}
  exit: 1
  runs:
    - steps: [{derive: {hash: "'hash(x)' /* md5(x) */"}}, {cast: {column: n, type: long}}]
      output_contains: [visible-value]
    - steps: [{cast: {column: n, type: long}}, {derive: {h: "MD5 /* of */ (mask)"}}]
      output_excludes: [visible-value]
    - steps: [{cast: {column: n, type: long}}, {sql: 'SELECT "mask_all"(mask) AS m FROM input'}]
      output_excludes: [visible-value]

- name: the email mask leaves nothing of a JSON object or array
  files:
    in.jsonl: |
      {"c":{"email":"a@x.jp","tel":"090"}}
      {"c":["a@x.jp",90]}
      {"c":"log: {\"to\": \"somebody@example.com\", \"tel\": \"090\"}"}
      {"c":"{a}@x.jp"}
      {"c":"a@[192.0.2.1]"}
  rows: |
    {"c":"***"}
    {"c":"***"}
    {"c":"***"}
    {"c":"***@x.jp"}
    {"c":"***@[192.0.2.1]"}
  runs:
    - steps: [{mask: {column: c, type: email, length: 3}}]
    - steps: [{derive: {c: "mask_email(c, 3)"}}]
    - steps: [{cast: {column: c, type: string}}, {sql: "SELECT mask_email(c, 3) AS c FROM input"}]

- name: the email and substring masks hide structs, lists and JSON text entirely
  files: {in.csv: "e,doc,tag\na@x.jp,\"[1,23]\",[a] bc\n"}
  steps:
    - derive:
        list: mask_email([e, '9'])
        struct: mask_email(named_struct('e', e, 'n', 9))
        part: mask_substring([e], 0, 1)
    - mask: {columns: [doc, tag], type: substring, end: -2}
  rows: '{"e":"a@x.jp","doc":"******","tag":"****bc","list":"**************","struct":"********************","part":"**********"}'

- name: an escape in JSON text does not hide a match from the regex mask
  files: {in.tsv: "doc\n[\"\\u5c71\\u7530\", 1]\n[山田] \\u5c71\n"}
  steps: [{mask: {column: doc, type: regex, pattern: 山田}}]
  rows: |
    {"doc":"[\"*\",1]"}
    {"doc":"[*] \\u5c71"}

- name: a repeated header does not leave a raw copy beside the masked one
  files: {in.csv: "email,q,email\na@example.com,1,a@example.com\n"}
  exit: 2
  output_contains: [email_2]
  runs:
    - steps: [{mask: {column: email, type: email}}]
    - steps: [{hash: {column: email_2}}]
    - steps: [{map: {email: mail, email_2: other}}, {hash: {column: mail}}]
    - steps: [{derive: {email: "hash(lower(email))"}}]
    - steps: [{derive: {email: hash(email), h: hash(email_2)}}]
    - steps: [{sql: "SELECT * REPLACE (mask_email(email) AS email) FROM input"}]
    - steps: [{sql: "SELECT hash(email) AS h, max(upper(email_2)) AS e FROM input GROUP BY 1"}]
    - steps: [{sql: "SELECT hash(email) AS e FROM input UNION ALL SELECT email_2 FROM input"}]
    - steps: [{sql: "SELECT * FROM input ORDER BY q"}, {mask: {column: email, type: all}}]
    - steps: [{exec: {command: [cat], format: jsonl}}, {mask: {column: email, type: all}}]

- name: a repeated header may be masked if its copy is masked or dropped
  files: {in.csv: "email,q,email\na@example.com,1,a@example.com\n"}
  count: 1
  file_excludes: {out.jsonl: [a@example.com]}
  runs:
    - steps: [{mask: {columns: [email, email_2], type: email}}]
    - steps: [{mask: {column: email, type: email}}, {map: {email_2: null}}]
    - steps: [{hash: {column: email}}, {derive: {email_2: mask_all(email_2)}}]
    - steps: [{derive: {same: email = email_2}}, {hash: {column: email}}, {columns: [email, same]}]
    - steps: [{sql: "SELECT hash(email) AS h, count(email_2) AS n FROM input WHERE email_2 > '' GROUP BY 1"}]
    - steps: [{sql: "SELECT a.q, hash(b.email) AS h FROM input a JOIN input b ON a.email_2 = b.email_2"}]
    - steps: [{hash: {column: email}}, {sql: "SELECT * EXCLUDE (email_2), row_number() OVER (ORDER BY email_2) AS n FROM input"}]

- name: columns that only look like copies, or are not masked, are left alone
  count: 1
  steps: [{mask: {column: email, type: email}}]
  runs:
    - files: {in.csv: "email,email_2\na@example.com,b@example.com\n"}
    - files: {in.csv: "email,q,q\na@example.com,1,2\n"}
    - files: {in.csv: "email,email\na@example.com,support@example.com\n"}
      source: {file: {path: in.csv, header: [email, desk], skip_rows: 1}}

- name: an environment variable may have a default
  files: {in.csv: "id\n1\n"}
  env: {EMPTY: "", STAGE: prod}
  runs:
    - constants:
        unset: "${env.HAKOBU_CASE_UNSET:-dev}"
        empty: "${env.EMPTY:-{}}"
        set: "${env.STAGE:-${undefined}}"
        nested: "${env.HAKOBU_CASE_UNSET:-${env.STAGE}-1}/${env.EMPTY:-}"
        text: "$${env.STAGE:-dev} ${SHELL_VARIABLE:-x}"
      rows: '{"id":"1","unset":"dev","empty":"{}","set":"prod","nested":"prod-1/","text":"${env.STAGE:-dev} ${SHELL_VARIABLE:-x}"}'
    - {constants: {a: "${env.HAKOBU_CASE_UNSET:-x}", b: "${env.HAKOBU_CASE_UNSET}"}, exit: 2, output_contains: [is not set]}
    - {constants: {a: "${env.STAGE:=dev}"}, exit: 2, output_contains: [malformed]}
    - {constants: {a: "${stage:-dev}"}, args: [--var, stage=prod], exit: 2, output_contains: [malformed]}

- name: a misspelled --var is an error, and an unrelated one a note
  files: {in.csv: "id\n1\n"}
  vars: {stage: dev, stages: unused}
  constants: {stage: "${stage}"}
  runs:
    - {args: [--var, stgae=prod], exit: 2, output_contains: [stgae, "`stage`"]}
    - {command: [preview, pipeline.yaml, --var, STAGE=prod], exit: 2, output_contains: [STAGE]}
    - {args: [--var, region=eu, --var, stages=x], output_contains: [region], rows: '{"id":"1","stage":"dev"}'}

- name: a URL is never made into a local directory
  files: {in.csv: "id\n1\n"}
  exit: 2
  output_contains: [must be a local path]
  output_excludes: [hunter2]
  exists: {"*:": 0}
  runs:
    - args: [--state-dir, "ftp://me:hunter2@127.0.0.1/state"]
    - command: [runs, pipeline.yaml, --state-dir, "s3://bucket/state"]
    - command: [run, pipeline.yaml, --report, "s3://bucket/report.json"]
    - command: [init, in.csv, -o, "gs://bucket/job.yaml"]
    - bad_rows: {max: 1, path: "s3:/bucket/rejects.jsonl"}
    - sink: {database: {url: "sqlite:s3://bucket/db.sqlite", table: t, mode: append}}

- name: a run that fails early is in the history
  files: {in.csv: "id\n1\n"}
  runs:
    - {pipeline: "source: [", exit: 2}
    - {pipeline: "source: [", command: [runs, pipeline.yaml], output_contains: [failed]}
    - {constants: {a: "${undefined}"}, exit: 2}
    - {constants: {a: "${env.HAKOBU_CASE_UNSET}"}, exit: 2}
    - {constants: {a: "${undefined}"}, args: [--dry-run], exit: 2}
    - {command: [run, missing/job.yaml], exit: 2, exists: {missing: 0}}
    - {constants: {run: "${run.id}"}, rows: '{"id":"1","run":"4"}'}

- name: a killed kintone insert resumes when an option's value is a dash
  kintone: {fields: {n: NUMBER, batch: SINGLE_LINE_TEXT}, faults: {2: kill}}
  files: {in.csv: {head: "n,batch\n", line: "{i},x\n", times: 6500}}
  source: {file: {path: in.csv, null_values: ["-"]}}
  constants: {batch: "${run.id}"}
  sink: {kintone: {mode: insert}}
  runs: [{exit: -9}, {record_count: 6500}]

- name: a killed kintone insert resumes from a pipe
  kintone: {fields: {n: NUMBER, batch: SINGLE_LINE_TEXT}, faults: {2: kill}}
  files: {in.csv: {head: "n,batch\n", line: "{i},x\n", times: 6500}}
  stdin: in.csv
  source: {file: {path: "-", format: csv}}
  constants: {batch: "${run.id}"}
  sink: {kintone: {mode: insert}}
  runs: [{exit: -9}, {record_count: 6500}]

- name: a program that leaves even one row unread fails the run
  files: {in.csv: "id\n1\n2\n"}
  exit: 1
  output_contains: [without reading]
  runs:
    - steps: [{exec: {command: ["true"], format: jsonl}}]
    - steps: [{exec: {command: [sh, -c, 'read row; echo "$row"'], format: jsonl}}]
