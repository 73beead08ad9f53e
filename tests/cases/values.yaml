# A value's text and digits do not depend on other rows or on a guessed type.

- name: the hash of a JSON number is the same beside any other value
  steps: [{filter: id = 1}, {hash: {column: k}}, {columns: [k]}]
  rows: '{"k":"4a44dc15364204a80fe80e9039455cc1608281820fe2b24f1e5233ade6af1dd5"}'
  runs:
    - files: {in.jsonl: '{"id":1,"k":10}'}
    - files: {in.jsonl: "{\"id\":1,\"k\":10}\n{\"id\":2,\"k\":10.5}"}
    - files: {in.jsonl: "{\"id\":1,\"k\":10}\n{\"id\":2,\"k\":\"x\"}"}
    - files: {in.jsonl: "{\"id\":1,\"k\":10}\n{\"id\":2,\"k\":1e-60}"}

- name: JSON numbers keep their text wherever text is used
  files: {in.jsonl: "{\"k\":10}\n{\"k\":1.10}\n{\"k\":2.125}\n{\"k\":1e3}\n"}
  runs:
    - rows: "{\"k\":10}\n{\"k\":1.10}\n{\"k\":2.125}\n{\"k\":1e3}"
    - {steps: [{exec: {command: [cat], format: jsonl}}], rows: "{\"k\":10}\n{\"k\":1.10}\n{\"k\":2.125}\n{\"k\":1e3}"}
    - {steps: [{exec: {command: [cat]}}], rows: "{\"k\":10}\n{\"k\":1.1}\n{\"k\":2.125}\n{\"k\":1000}"}
    - {sink: {file: {path: out.csv}}, text: {out.csv: "k\n10\n1.10\n2.125\n1e3\n"}}
    - {sink: {file: {path: out.csv}}, steps: [{mask: {column: k, type: all}}], text: {out.csv: "k\n**\n****\n*****\n***\n"}}
    - sink: {file: {path: out.csv}}
      steps: [{replace: {column: k, pattern: "0", with: x}}]
      text: {out.csv: "k\n1x\n1.1x\n2.125\n1e3\n"}

- name: SQL sees the text of a JSON number as it was written
  files: {in.jsonl: "{\"k\":10}\n{\"k\":1.10}\n{\"k\":2.125}\n"}
  sink: {file: {path: out.csv}}
  text: {out.csv: "k\n10\n1.10\n2.125\n"}
  runs:
    - steps: [{cast: {column: k, type: string}}]
    - steps: [{derive: {k: k}}]
    - steps: [{derive: {k: "k || ''"}}]
    - steps: [{derive: {k: concat(k)}}]
    - steps: [{derive: {k: upper(k)}}]
    - steps: [{derive: {k: CAST(k AS VARCHAR)}}]
    - steps: [{derive: {k: "convert_to(k, 'string')"}}]
    - steps: [{columns: [{name: k, default: 0}]}]
    - steps: [{filter: {column: k, op: ">", value: 1}}]
    - steps: [{sql: SELECT * FROM input WHERE k > 1}]
    - steps: [{sql: "SELECT lower(k) AS k FROM (SELECT k FROM input)"}]

- name: JSON numbers are compared and computed by value
  files: {in.jsonl: "{\"k\":10}\n{\"k\":9.50}\n{\"k\":9.5}\n{\"k\":0.125}\n"}
  sink: {file: {path: out.csv}}
  runs:
    - {steps: [{derive: {k: k * 2}}], text: {out.csv: "k\n20\n19\n19\n0.25\n"}}
    - {steps: [{derive: {k: "CAST(k AS DECIMAL(6,2))"}}], text: {out.csv: "k\n10.00\n9.50\n9.50\n0.13\n"}}
    - {steps: [{cast: {column: k, type: "decimal(8,4)"}}], text: {out.csv: "k\n10.0000\n9.5000\n9.5000\n0.1250\n"}}
    - {steps: [{sql: SELECT k FROM input ORDER BY k}], text: {out.csv: "k\n0.125\n9.50\n9.5\n10\n"}}
    - {steps: [{sql: SELECT DISTINCT k FROM input ORDER BY k}], text: {out.csv: "k\n0.125\n9.5\n10\n"}}
    - {steps: [{sql: SELECT k FROM input UNION SELECT 7 ORDER BY k}], text: {out.csv: "k\n0.125\n7\n9.5\n10\n"}}
    - {steps: [{sql: "SELECT k, sum(k) AS s FROM input GROUP BY k ORDER BY k"}], text: {out.csv: "k,s\n0.125,0.125\n9.5,19\n10,10\n"}}
    - steps: [{sql: "SELECT sum(k) OVER (ORDER BY k RANGE 0.5 PRECEDING) AS s, rank() OVER (ORDER BY k) AS r FROM input ORDER BY r"}]
      text: {out.csv: "s,r\n0.125,1\n19,2\n19,2\n29,4\n"}
    - {steps: [{sql: "SELECT max(k) AS k FROM input"}], text: {out.csv: "k\n10\n"}}
    - {steps: [{sql: "SELECT count(*) AS n FROM input a JOIN input b USING (k)"}], text: {out.csv: "n\n6\n"}}
    - {steps: [{sql: "SELECT k FROM input WHERE k + 0.5 IN (SELECT k FROM input)"}], text: {out.csv: "k\n9.50\n9.5\n"}}
    - steps: [{sql: "SELECT k FROM input a WHERE NOT EXISTS (SELECT 1 FROM input b WHERE b.k > a.k)"}]
      text: {out.csv: "k\n10\n"}

- name: lists and structs do not pad the JSON numbers in them
  files: {in.jsonl: "{\"k\":10}\n{\"k\":0.125}\n"}
  runs:
    - steps: [{filter: k > 1}, {derive: {k: "[k, 1]", s: "named_struct('k', k, 'fixed', 1.50)"}}]
      rows: '{"k":[10,1],"s":{"k":10,"fixed":1.50}}'
    - {steps: [{sql: SELECT array_agg(k ORDER BY k) AS k FROM input}], rows: '{"k":[0.125,10]}'}
    - {steps: [{sql: "SELECT unnest([k]) AS k FROM input"}], rows: "{\"k\":10}\n{\"k\":0.125}"}

- name: a partition is named by the text of a JSON number, and the files are typed
  files: {in.jsonl: "{\"k\":10,\"v\":1}\n{\"k\":10.5,\"v\":2.5}\n"}
  runs:
    - {sink: {file: {path: lake/, partition_by: k}}, exists: {"lake/k=10/*.parquet": 1, "lake/k=10.5/*.parquet": 1}}
    - {command: [copy, lake/, out.jsonl, --select, v, --where, v > 2], rows: '{"v":2.5}'}

- name: a directory's text and JSON columns get the text of a later input
  runs:
    - {files: {1.csv: "k,day\n007,n/a\n"}, command: [copy, 1.csv, lake/]}
    - {files: {2.csv: "k,day\n1.10,2026/3/9\n2.125,2026/3/10\n"}, command: [copy, 2.csv, lake/]}
    - {command: [copy, lake/, out.csv], text: {out.csv: "k,day\n007,n/a\n1.10,2026/3/9\n2.125,2026/3/10\n"}}
    - {files: {1.jsonl: '{"j":[]}'}, command: [copy, 1.jsonl, documents/]}
    - {files: {2.jsonl: "{\"j\":10}\n{\"j\":1.50}\n"}, command: [copy, 2.jsonl, documents/]}
    - {command: [copy, documents/, out.jsonl], rows: "{\"j\":[]}\n{\"j\":10}\n{\"j\":1.50}"}

- name: JSON numbers keep their text beside a typed file
  runs:
    - {files: {whole.csv: "k\n7\n", in/b.jsonl: "{\"k\":10}\n{\"k\":1.50}\n"}, command: [copy, whole.csv, in/a.parquet]}
    - {source: {file: {path: [in/a.parquet, in/b.jsonl]}}, rows: "{\"k\":7}\n{\"k\":10}\n{\"k\":1.50}"}

- name: a declared decimal keeps its padding, so its hash does not change
  files: {in.jsonl: '{"k":10.5}'}
  steps:
    - cast: {column: k, type: "decimal(10,2)"}
    - derive: {same_hash: "hash(k) = hash('10.50')", doubled: k * 2, text: "k::numeric || ''"}
  rows: '{"k":10.50,"same_hash":true,"doubled":21.00,"text":"10.50"}'

- name: copy writes the text of its input to a text file
  files: {in.csv: "n,flag,day,at\n1.5,TRUE,2026/3/9,2026/3/9 8:05\n2.25,false,2026-03-10,2026-03-10 09:00:00\n"}
  runs:
    - command: [copy, in.csv, out.csv]
      text: {out.csv: "n,flag,day,at\n1.5,TRUE,2026/3/9,2026/3/9 8:05\n2.25,false,2026-03-10,2026-03-10 09:00:00\n"}
    - command: [copy, in.csv, out.csv, --where, "flag AND n < 2 AND day < '2026-03-10' AND at > '2026-03-09 08:00'"]
      text: {out.csv: "n,flag,day,at\n1.5,TRUE,2026/3/9,2026/3/9 8:05\n"}
    - command: [copy, in.csv, out.jsonl, --where, flag]
      rows: '{"n":1.5,"flag":true,"day":"2026-03-09","at":"2026-03-09T08:05:00Z"}'

- name: copy and init do not type a column in which two texts are one number
  files: {in.csv: "section,price\n1.1,19.90\n1.2,4.5\n1.10,3\n"}
  runs:
    - {command: [copy, in.csv, typed.parquet], output_contains: ["`section` stays text"]}
    - {command: [copy, typed.parquet, out.jsonl, --where, price = 3], rows: '{"section":"1.10","price":3.00}'}
    - {command: [init, in.csv], output_contains: ["{name: section, type: string}"]}

- name: lookup compares by value if either key is a number
  files:
    in.csv: "k\n2\n"
    codes.csv: "code,city\n02.00,Naha\nn/a,Sendai\n"
    codes.jsonl: "{\"code\":2.0,\"city\":\"Naha\"}\n{\"code\":2.25,\"city\":\"Sendai\"}\n"
  rows: '{"city":"Naha"}'
  runs:
    - steps:
        - cast: {column: k, type: long}
        - &text_table {lookup: {source: {file: {path: codes.csv}}, match: {k: code}, take: {city: city}}}
        - columns: [city]
    - steps: [{cast: {column: k, type: double}}, *text_table, {columns: [city]}]
    - steps: [{cast: {column: k, type: "decimal(9,4)"}}, *text_table, {columns: [city]}]
    - steps:
        - &number_table {lookup: {source: {file: {path: codes.jsonl}}, match: {k: code}, take: {city: city}}}
        - columns: [city]
    - steps: [{cast: {column: k, type: "decimal(9,4)"}}, *number_table, {columns: [city]}]

- name: lookup keeps text keys apart
  files: {in.csv: "k\n1.10\n7\n", codes.csv: "code,title\n1.1,first\n1.10,tenth\n007,agent\n7,seven\n"}
  runs:
    - steps: [&codes {lookup: {source: {file: {path: codes.csv}}, match: {k: code}, take: {title: title}}}]
      rows: "{\"k\":\"1.10\",\"title\":\"tenth\"}\n{\"k\":\"7\",\"title\":\"seven\"}"
    - steps: [{cast: {column: k, type: double}}, *codes]
      sink: {file: {path: other.jsonl}}
      exit: 1
      output_contains: [line 3, cast that key to string]

- name: decimal division keeps its digits and rounds the last
  files: {in.csv: "n,price\n7,19.99\n"}
  steps:
    - columns: [{name: n, type: long}, {name: price, type: "decimal(38,2)"}]
    - derive:
        third: -2 / 3.0
        rounded: round(2 / 3.0, 4)
        scaled: CAST(round(n / 365.0 * 1000000, 2) AS DECIMAL(12,2))
        small: CAST(n / 1000000.0 AS DECIMAL(9,6))
        each: price * n / 3
        cubed: (n * 1000 / 2.0) * (n * 1000 / 2.0) * (n * 1000 / 2.0)
        text: "coalesce(n / 2.0, 0) || '%'"
        as_double: convert_to(n * 100000 / 3.0, 'double')
    - map: {n: null, price: null}
  rows: '{"third":-0.6666666666666667,"rounded":0.6667,"scaled":19178.08,"small":0.000007,"each":46.6433333333333333,"cubed":42875000000,"text":"3.5%","as_double":233333.33333333334}'

- name: a quotient of large decimals has all of its digits
  files: {in.csv: "d\n100000000000000000000000000000000\n"}
  runs:
    - steps: [{cast: {column: d, type: "decimal(38,0)"}}, {derive: {d: d / 3}}]
      rows: '{"d":33333333333333333333333333333333.3333333333333333}'
    - steps: [{cast: {column: d, type: "decimal(38,0)"}}, {sql: "SELECT round(avg(d), 1) AS a, round(sum(d) / 3, 2) AS b FROM input"}]
      rows: '{"a":100000000000000000000000000000000.0,"b":33333333333333333333333333333333.33}'
    - steps: [{cast: {column: d, type: "decimal(38,0)"}}, {derive: {d: d / 0}}]
      sink: {file: {path: other.jsonl}}
      exit: 1
      output_contains: [division by zero]

- name: an average of decimals is rounded in every kind of aggregate
  files: {in.csv: "id,d\n1,0.01\n2,0.02\n3,0.02\n4,\n"}
  sink: {file: {path: out.csv}}
  runs:
    - steps:
        - &typed {columns: [{name: id, type: long}, {name: d, type: "decimal(6,2)"}]}
        - sql: SELECT avg(d) AS a, avg(DISTINCT d) AS b, avg(d) FILTER (WHERE id > 3) AS c, sum(d) AS s, median(d) FILTER (WHERE id < 3) AS m FROM input
      text: {out.csv: "a,b,c,s,m\n0.0166666666666667,0.015,,0.05,0.015\n"}
    - steps: [*typed, {sql: "SELECT id < 4 AS k, avg(d) AS a FROM input GROUP BY ROLLUP (id < 4) HAVING avg(d) > 0 ORDER BY 1"}]
      text: {out.csv: "k,a\ntrue,0.0166666666666667\n,0.0166666666666667\n"}
    - steps:
        - *typed
        - sql: SELECT avg(d) OVER (ORDER BY id) AS a, avg(d) OVER (ORDER BY id ROWS 1 PRECEDING) AS b, avg(DISTINCT d) OVER () AS c FROM input
      text: {out.csv: "a,b,c\n0.01,0.01,0.015\n0.015,0.015,0.015\n0.0166666666666667,0.02,0.015\n0.0166666666666667,0.02,0.015\n"}
    - steps: [*typed, {sql: "SELECT id FROM input a WHERE d >= (SELECT avg(d) FROM input b WHERE b.id = a.id + 1) ORDER BY id"}]
      text: {out.csv: "id\n2\n"}

- name: quotients keep their digits in VALUES and in a recursive query
  files: {in.csv: "id\n1\n"}
  sink: {file: {path: out.csv}}
  runs:
    - steps: [{sql: "SELECT * FROM (VALUES (1 / 3.0), (0.5)) t (x)"}]
      text: {out.csv: "x\n0.3333333333333333\n0.5\n"}
    - steps: [{sql: "WITH RECURSIVE r(x) AS (SELECT 1 / 64.0 UNION ALL SELECT x / 2 FROM r WHERE x > 0.005) SELECT * FROM r"}]
      text: {out.csv: "x\n0.015625\n0.0078125\n0.00390625\n"}

- name: a cast to a decimal with no precision drops no digits
  files: {in.csv: "long_text,short_text\n0.10000000000000000000001,1.000000000000001\n"}
  runs:
    - steps:
        - sql: |
            SELECT long_text::numeric AS a, CAST(short_text AS DECIMAL) + 1 AS b, round(long_text::numeric, 2) AS c,
              7::numeric / 2 AS d, 1.5e-30::numeric AS e, TRY_CAST('x' AS NUMERIC) AS f,
              100::numeric * 100::numeric * 100::numeric AS g, (1e0 / 700)::numeric + 0 AS h
            FROM input
      rows: '{"a":0.10000000000000000000001,"b":2.000000000000001,"c":0.10,"d":3.5,"e":0.0000000000000000000000000000015,"f":null,"g":1000000,"h":0.001428571428571429}'
    - steps: [{derive: {a: "long_text::numeric + 1"}}]
      sink: {file: {path: other.jsonl}}
      exit: 1
      output_contains: [more than 18 decimals]

- name: a nested coalesce evaluates a fallback only for the rows that need it
  files: {in.csv: "id,a,n\n1,5,0\n2,,2\n3,,\n"}
  sink: {file: {path: out.csv}}
  text: {out.csv: "r\n5\n5\n-1\n"}
  runs:
    - steps: [&longs {cast: {columns: "*", type: long}}, {derive: {r: "coalesce(abs(nvl(nvl(nvl(a, a), a), a)), 10 / n, -1)"}}, {columns: [r]}]
    - steps: [*longs, {sql: "SELECT coalesce(nvl(nvl(nvl(a, a), a), a), 10 / n, (SELECT min(n) - 1 FROM input)) AS r FROM input"}]
