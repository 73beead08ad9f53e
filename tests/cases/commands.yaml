# The commands around `run`.
- name: copy guesses only what loses nothing
  files: {in.csv: {head: "zip,n,late,price,day\n", line: "0600000,{i},1,1.10,2026-03-09\n", times: 60000, tail: "1000001,0,n/a,2.25,2026-03-10\n"}}
  command: [copy, in.csv, out.jsonl, --where, "n = 0"]
  rows: '{"zip":"1000001","n":0,"late":"n/a","price":2.25,"day":"2026-03-10"}'

- name: copy finds the encoding
  files: {in.csv: {head: "商品名,備考\r\n", line: "東京都の特産品です,よろしくお願いします\r\n", times: 5, encoding: cp932}}
  command: [copy, in.csv, out.csv]
  text: {out.csv: {head: "商品名,備考\n", line: "東京都の特産品です,よろしくお願いします\n", times: 5}}

- name: what init writes passes check and preview
  files: {in.csv: "id;at\n41;2023-12-01T15:30:45Z\n"}
  runs:
    - {command: [init, in.csv, -o, made.yaml]}
    - {command: [check, made.yaml]}
    - {command: [preview, made.yaml], says: ["41", "2023-12-01 15:30:45 UTC", long]}

- name: preview and a dry run write nothing
  kintone: {fields: {email: SINGLE_LINE_TEXT}}
  files: {in.csv: "email\nsomebody@x.jp\n"}
  steps: [{mask: {column: email, type: email}}]
  sink: {kintone: {mode: insert}}
  record_count: 0
  runs:
    - {command: [preview, pipeline.yaml], says: ["********@x.jp"], never_says: [somebody]}
    - {args: [--dry-run], report: {inserted: 1}}

- name: the schema names the steps
  command: [schema]
  says: ["$schema", expand_json, unix_time, table_key]

- name: init --refresh keeps edits and adds the new column
  files:
    in.csv: "id,mail,city\n1,a@example.com,Nara\n"
    made.yaml: |
      # my own remark
      source: {file: {path: in.csv}}
      steps:
        - columns:
            - {name: number, from: id, type: long}
            - mail
        - mask: {column: mail, type: email}
      sink: {file: {path: out.jsonl}}
  runs:
    - {command: [init, --refresh, made.yaml], says: [city]}
    - {command: [run, made.yaml], rows: '{"number":1,"mail":"*@example.com","city":"Nara"}'}

- name: a TROCCO job carries its filters over
  files:
    in.csv: "id,mail,tel\n1,ab@example.com,03-1234\n0,cd@example.com,06-1\n"
    job.json: |
      {"name": "contacts", "input_option_type": "mysql", "output_option_type": "bigquery",
       "input_option": {"mysql_input_option": {"database": "crm", "query": "SELECT * FROM contacts"}},
       "filter_columns": [{"name": "id", "src": "id", "type": "long"}, {"name": "email", "src": "mail", "type": "string"}],
       "filter_masks": [{"name": "email", "mask_type": "email"}],
       "schedules": [{"frequency": "daily"}]}
  runs:
    - {command: [import, job.json], says: ["SELECT * FROM contacts", "from: mail", "type: email", not_imported, bigquery, schedules]}
    - {command: [import, job.json, -o, made.yaml]}
    - {command: [check, made.yaml, --var, "source_url=sqlite:none.sqlite"], exit: 2, says: [bigquery]}

- name: a Terraform job with a variable imports whole
  files:
    job.tf: |
      resource "trocco_job_definition" "orders" {
        name              = "orders"
        input_option_type = "s3"
        input_option = {
          s3_input_option = {
            bucket      = "drop"
            path_prefix = "orders/$day$/"
            csv_parser  = { delimiter = ",", skip_header_lines = 1, columns = [{ name = "id", type = "long" }, { name = "tel", type = "string" }] }
            custom_variable_settings = [
              { name = "$day$", type = "timestamp_runtime", quantity = 1, unit = "date", direction = "ago", format = "%Y%m%d", time_zone = "Asia/Tokyo" },
            ]
          }
        }
        filter_gsub        = [{ column_name = "tel", pattern = "-", to = "" }]
        filter_hashes      = [{ name = "tel" }]
        output_option_type = "kintone"
        output_option = { kintone_output_option = { app_id = "7", mode = "upsert", update_key = "id" } }
      }
  command: [import, job.tf]
  says: ["s3://drop/orders/${day}/", "-1d", "replace:", "hash:", upsert]
  never_says: [not_imported]

- name: a broken import names its line
  files: {etl.xml: "<etl>\n<transforms>\n</etl>\n", job.tf: "resource \"trocco_job_definition\" \"a\" {\n  name = \n}\n"}
  exit: 2
  runs:
    - {command: [import, etl.xml], says: ["etl.xml", "3"]}
    - {command: [import, job.tf], says: ["job.tf"]}

- name: copy does not take a point that may separate thousands for a decimal point
  command: [copy, in.csv, out.jsonl]
  runs:
    - {files: {in.csv: "n\n1.200\n3\n"}, rows: "{\"n\":\"1.200\"}\n{\"n\":\"3\"}", says: ["`n` stays text"]}
    - {files: {in.csv: "n;p\n1.200;19,99\n"}, rows: '{"n":"1.200","p":"19,99"}'}
    - {files: {in.csv: "n;p\n1.200;19.99\n"}, rows: '{"n":1.200,"p":19.99}'}
    - {files: {in.csv: "n\n1.200\n3\n0.125\n"}, rows: "{\"n\":1.200}\n{\"n\":3}\n{\"n\":0.125}"}

- name: copy leaves codes and spans of time as they are
  files: {in.csv: "slot,part,day,at\n2026/3/9 09:00-10:00,1234-1-2,2026-3-9,2026-03-09 09:00:00-10:00\n"}
  command: [copy, in.csv, out.jsonl]
  rows: '{"slot":"2026/3/9 09:00-10:00","part":"1234-1-2","day":"2026-03-09","at":"2026-03-09T19:00:00Z"}'

- name: copy types columns whose names differ only in case
  files: {in.csv: "ID,id\n1,2\n"}
  command: [copy, in.csv, out.jsonl]
  rows: '{"ID":1,"id_2":2}'

- name: copy does not read UTF-8 by the guess for another file
  files: {in/a.csv: {text: "name\n佐藤です\n", encoding: shift_jis}, in/b.csv: "name\n山田\n"}
  runs:
    - {command: [copy, in/, out.csv], exit: 1, says: [b.csv, seems to be UTF-8]}
    - files: {in/b.csv: "\uFEFFname\n山田\n"}
      command: [copy, in/, out.csv]
      text: {out.csv: "name\n佐藤です\n山田\n"}

- name: a Terraform setting that cannot be worked out is not dropped
  files:
    job.tf: |
      resource "trocco_job_definition" "orders" {
        input_option_type  = "postgresql"
        input_option       = { postgresql_input_option = { postgresql_connection_id = var.id, query = "SELECT 1" } }
        filter_rows        = { condition = var.joined, filter_row_conditions = concat(var.a, var.b) }
        filter_hashes { name = "first" }
        filter_hashes { name = "second" }
        dynamic "filter_masks" { for_each = var.masked }
        output_option_type = "kintone"
        output_option      = { kintone_output_option = { app_id = "7", mode = "insert" } }
      }
  command: [import, job.tf]
  says: [var.joined, concat(, filter_masks, "column: first", "column: second"]
  output_excludes: [connection_id]

- name: a blank item in a LabKey list stands for null
  files:
    etl.xml: |
      <transform id="t"><source schemaName="a" queryName="b">
      <sourceFilters><sourceFilter column="c" operator="in" value="x;"/></sourceFilters>
      </source><destination schemaName="a" queryName="d"/></transform>
  command: [import, etl.xml]
  says: [is_null]

- name: a map takes in the entries of others, and keeps its own
  files: {in.csv: "a\n1\n"}
  runs:
    - pipeline: |
        source: {file: {path: in.csv}}
        steps:
          - derive: &first {b: "'x'", c: "'y'"}
          - derive: {<<: [{b: "'z'"}, *first], c: "'w'"}
          - derive: {"<<": a}
        sink: {file: {path: out.jsonl}}
      rows: '{"a":"1","b":"z","c":"w","<<":"1"}'
    - {pipeline: "source: {<<: in.csv}", exit: 2, says: [a map or a list of maps]}

- name: init --refresh leaves a list alone that aliases make or share
  command: [init, --refresh, made.yaml]
  exit: 1
  says: [by hand]
  runs:
    - files:
        in.csv: "a,b,c\n1,2,3\n"
        made.yaml: |
          source: {file: {path: in.csv}}
          steps:
            - columns:
                - &first {name: a, type: long}
                - name: b
                  <<: *first
          sink: {file: {path: out.csv}}
    - files:
        other.csv: "a\n1\n"
        made.yaml: |
          transfers:
            - {name: one, source: {file: {path: in.csv}}, steps: &shared [{columns: [a]}], sink: {file: {path: one.csv}}}
            - {name: two, source: {file: {path: other.csv}}, steps: *shared, sink: {file: {path: two.csv}}}

- name: each command's help starts with its own purpose
  runs:
    - {command: [run, --help], says: [Run a pipeline]}
    - {command: [init, --help], says: [Read all of an input]}
    - {command: [copy, --help], says: [Guess and run]}
    - {command: [preview, --help], says: [Show the first rows]}
    - {command: [check, --help], says: [Check the file]}
    - {command: [import, --help], says: [Print the pipeline]}
    - {command: [runs, --help], says: [past runs]}
    - {command: [state, --help], says: [where an incremental transfer has got to]}
    - {command: [scheduler, --help], says: [Hand out the work]}
    - {command: [executor, --help], says: [Read and transform]}
