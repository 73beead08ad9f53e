# `hakobu import`, and runs of the pipelines that it writes. `sql` and `query` use db.sqlite.
- name: each unit of a TROCCO variable keeps its meaning
  files:
    job.tf: |
      resource "trocco_job_definition" "j" {
        input_option_type = "mysql"
        input_option = { mysql_input_option = {
          query = "SELECT '$a$ $b$ $c$ $d$ $e$ $f$ $g$' AS times"
          custom_variable_settings = [
            { name = "$a$", type = "timestamp", quantity = 30, unit = "minute", direction = "ago", format = "%dT%H:%M", time_zone = "Etc/UTC" },
            { name = "$b$", type = "timestamp", quantity = 2, unit = "hour", direction = "later", format = "%dT%H:%M", time_zone = "Asia/Tokyo" },
            { name = "$c$", type = "timestamp_runtime", quantity = "3", unit = "date", direction = "ago", format = "%F", time_zone = "UTC" },
            { name = "$d$", type = "timestamp", quantity = 1, unit = "month", direction = "ago", format = "%F", time_zone = "UTC" },
            { name = "$e$", type = "timestamp", quantity = 2, unit = "month_start", direction = "ago", format = "%F", time_zone = "UTC" },
            { name = "$f$", type = "timestamp", quantity = 1, unit = "month_end", direction = "later", format = "%F", time_zone = "UTC" },
            { name = "$g$", type = "timestamp", quantity = 0, unit = "prev_month_end", direction = "ago", format = "%F", time_zone = "UTC" },
          ]
        } }
        output_option_type = "mysql"
        output_option = { mysql_output_option = { table = "t" } }
      }
  runs:
    - command: [import, job.tf, -o, job.yaml]
    - command: [run, job.yaml, --var, "source_url=sqlite:db.sqlite", --var, "sink_url=sqlite:db.sqlite", --now, "2026-03-16T02:00:00Z"]
      sql: CREATE TABLE t (times TEXT)
      query: {SELECT times FROM t: [["16T01:30 16T13:00 2026-03-13 2026-02-16 2026-01-01 2026-04-30 2026-02-28"]]}

- name: a TROCCO variable with no documented value is not imported
  files:
    job.tf: |
      resource "trocco_job_definition" "j" {
        input_option_type = "mysql"
        input_option = { mysql_input_option = {
          query = "SELECT * FROM t WHERE id IN ($ids$)"
          custom_variable_settings = [
            { name = "$ids$", type = "string", value = "1,2" },
            { name = "$week$", type = "timestamp", quantity = 1, unit = "week", direction = "ago", format = "%F" },
            { name = "$clock$", type = "timestamp", quantity = 1, unit = "month_end", direction = "ago", format = "%F %T" },
            { name = "$before$", type = "timestamp", quantity = 2, unit = "prev_month_end", direction = "ago", format = "%F" },
          ]
        } }
        output_option_type = "mysql"
        output_option = { mysql_output_option = { table = "t" } }
      }
  command: [import, job.tf]
  output_contains: [uses $ids$ as syntax, the variable $week$, the variable $clock$, the variable $before$]
  output_excludes: [offset]

- name: the two ends of a TROCCO job keep their own variable of one name
  files:
    job.tf: |
      resource "trocco_job_definition" "j" {
        input_option_type = "mysql"
        input_option = { mysql_input_option = {
          table = "$table$"
          custom_variable_settings = [{ name = "$table$", type = "string", value = "staged" }]
        } }
        output_option_type = "mysql"
        output_option = { mysql_output_option = {
          table = "$table$"
          custom_variable_settings = [{ name = "$table$", type = "string", value = "loaded" }]
        } }
      }
  sql: CREATE TABLE staged (id INTEGER); INSERT INTO staged VALUES (1); CREATE TABLE loaded (id INTEGER)
  runs:
    - command: [import, job.tf, -o, job.yaml]
    - command: [run, job.yaml, --var, "source_url=sqlite:db.sqlite", --var, "sink_url=sqlite:db.sqlite"]
      query: {SELECT id FROM loaded: [[1]], SELECT id FROM staged: [[1]]}

- name: a Terraform value that is not in the file gets one placeholder
  files:
    job.tf: |
      resource "trocco_job_definition" "j" {
        count              = 2
        input_option_type  = "mysql"
        input_option       = { mysql_input_option = { table = var.table, incremental_loading_enabled = var.flag, fetch_rows = var.rows } }
        output_option_type = "mysql"
        output_option      = var.output
      }
  command: [import, job.tf]
  output_contains: ["`count = 2`", table = var.table, incremental_loading_enabled = var.flag, output_option = var.output]
  output_excludes: [var.rows, "`input_option.mysql_input_option.table"]

- name: an imported LabKey job needs its container before it reads or writes a table with that column
  files:
    write.xml: |
      <transform id="visits">
        <source schemaName="main" queryName="staged"/>
        <destination schemaName="main" queryName="visits" targetOption="truncate"/>
      </transform>
    read.xml: |
      <transform id="visits">
        <source schemaName="main" queryName="visits"><sourceColumns><column>id</column></sourceColumns></source>
        <destination schemaName="main" queryName="staged"/>
      </transform>
  sql: |
    CREATE TABLE staged (id INTEGER); INSERT INTO staged VALUES (1);
    CREATE TABLE visits (id INTEGER, Container TEXT); INSERT INTO visits VALUES (9, '/B');
  query: {SELECT id FROM visits: [[9]], SELECT id FROM staged: [[1]]}
  runs:
    - command: [import, write.xml, -o, write.yaml]
    - command: [import, read.xml, -o, read.yaml]
    - command: [run, write.yaml, --var, "source_url=sqlite:db.sqlite", --var, "sink_url=sqlite:db.sqlite"]
      exit: 2
      output_contains: ["container: VALUE"]
    - command: [run, read.yaml, --var, "source_url=sqlite:db.sqlite", --var, "sink_url=sqlite:db.sqlite"]
      exit: 2
      output_contains: ["container: VALUE"]

- name: a LabKey attribute or element that is not translated is not imported
  files:
    etl.xml: |
      <etl xmlns="http://labkey.org/etl/xml" standalone="false">
        <parameters><parameter name="min" value="1"/></parameters>
        <transforms>
          <transform id="a">
            <description>Copies rows</description>
            <source schemaName="s" queryName="q" sourceOption="deleteRowsAfterSelect" containerFilter="AllFolders"/>
            <destination schemaName="s" queryName="d" novel="1"><extra/></destination>
          </transform>
          <transform id="b" type="RemoteQueryTransformStep">
            <source schemaName="s" queryName="q" remoteSource="lab"/>
            <destination schemaName="s" queryName="d"/>
          </transform>
        </transforms>
        <incrementalFilter className="ModifiedSinceFilterStrategy"><deletedRowsSource schemaName="s" queryName="gone"/></incrementalFilter>
      </etl>
  command: [import, etl.xml]
  output_contains:
    [parameters, sourceOption = deleteRowsAfterSelect, containerFilter = AllFolders, novel = 1, extra, deletedRowsSource, "${source_url_2}"]
  output_excludes: [description, "@standalone", "#line"]

- name: a missing attribute is named with its line
  files:
    etl.xml: "<transform>\n<source schemaName=\"s\" queryName=\"q\"/>\n<destination schemaName=\"s\"/>\n</transform>"
    job.json: "{\"input_option_type\": \"s3\", \"output_option_type\": \"s3\",\n\"input_option\":\n{\"s3_input_option\": {}}}"
  exit: 2
  runs:
    - {command: [import, etl.xml], output_contains: [etl.xml line 3, queryName]}
    - {command: [import, job.json], output_contains: [job.json line 3, bucket]}
