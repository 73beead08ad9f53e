# SQL in filter, derive and sql.
- name: the kernels are functions
  files: {in.csv: "e,t,j\nａb@x.jp,09/03/2026,\"{\"\"k\"\": [1.50]}\"\n"}
  timezone: Asia/Tokyo
  steps:
    - derive:
        a: mask_email(e) || mask_all(e, 2) || mask_substring(e, 1, -2) || mask_regex(e, 'x.*')
        b: left(hash(normalize(e)), 4) || left(hash(e, 'key'), 4) || replace_regex(e, '(.)@', '$1$$')
        t: strptime(t, '%d/%m/%Y')
        u: to_unix_time(t, 'millisecond', '%d/%m/%Y', 'UTC')
        v: strftime(from_unix_time(u, 'millisecond'), '%F %R') || format_unix_time(0, 'second', ' %Y %Z')
        w: convert_to(json_value(j, 'k[0]'), 'decimal(5,3)')
        j: json_query(j, 'k')
        e: matches_regex(e, '\.jp$')
  rows: '{"e":true,"t":"2026-03-09T00:00:00+09:00","j":[1.50],"a":"**@x.jp**ａ****jpａb@*","b":"928f1195ａb$x.jp","u":1773014400000,"v":"2026-03-09 09:00 1970 JST","w":1.500}'

- name: arithmetic is exact, and overflow is a bad row
  files: {in.csv: "n\n7\n9223372036854775807\n0\n"}
  steps:
    - cast: {column: n, type: long}
    - derive: {half: n / 2, tax: n * 1.10, next: n + 1, share: "1 / CAST(n AS DOUBLE) > 0", length: "length('ab')"}
  bad_rows: {max: 2, path: rejects.jsonl}
  rows: '{"n":7,"half":3,"tax":7.70,"next":8,"share":true,"length":2}'
  rejects: [{line: 3, column: next}, {line: 4, column: share}]

- name: AND guards what follows it
  files: {in.csv: {head: "n\n0\n", line: "{i}\n", times: 20}}
  steps: [{cast: {column: n, type: long}}, {filter: n <> 0 AND 10 / n >= 5}]
  count: 2

- name: a CASE takes its first true branch, and only that one can fail
  files: {in.csv: "n,s\n0,a\n5,b\n,d\n9223372036854775807,c\n-1,a\n"}
  steps:
    - cast: {column: n, type: long}
    - derive:
        share: CASE WHEN n = 0 THEN -1 WHEN n < 9 THEN 10 / n END
        word: CASE WHEN n > 0 THEN s WHEN n >= 0 THEN 'neither more nor less' ELSE 'other' END
        inner: CASE WHEN s = 'a' THEN CASE WHEN n < 0 THEN 1 ELSE 2 END ELSE 3 END + 10
        next: CASE WHEN s <> 'b' THEN n + 1 ELSE 0 END
  bad_rows: {max: 1, path: rejects.jsonl}
  rows: |
    {"n":0,"s":"a","share":-1,"word":"neither more nor less","inner":12,"next":1}
    {"n":5,"s":"b","share":2,"word":"b","inner":13,"next":0}
    {"n":null,"s":"d","share":null,"word":"other","inner":13,"next":null}
    {"n":-1,"s":"a","share":-10,"word":"other","inner":11,"next":0}
  rejects: [{line: 5, column: next}]

- name: times without a zone are in the pipeline's
  files: {in.csv: "t\n2026-03-08T20:30:00Z\n9999-12-31T00:00:00Z\n"}
  timezone: Asia/Tokyo
  args: [--now, "2026-03-09T00:00:00Z"]
  steps:
    - cast: {column: t, type: timestamp}
    - filter: t >= '2026-03-09' AND t >= DATE '2026-03-09' AND t > TIMESTAMP '2026-03-09 05:29:00' AND t < now()
    - derive:
        day: CAST(t AS DATE)
        start: date_trunc('day', t)
        hour: extract(hour FROM t)
        text: CAST(t AS VARCHAR)
        epoch: CAST(from_unixtime(0) AS TIMESTAMP)
        parsed: CAST(to_timestamp('2026-03-09 01:00:00') AS TIMESTAMP)
        today: current_date
  rows: '{"t":"2026-03-09T05:30:00+09:00","day":"2026-03-09","start":"2026-03-09T00:00:00+09:00","hour":5,"text":"2026-03-09T05:30:00+09:00","epoch":"1970-01-01T09:00:00+09:00","parsed":"2026-03-09T01:00:00+09:00","today":"2026-03-09"}'

- name: a variable is read as the type that it meets
  files: {in.csv: "n,s\n9,a\n10,50%\n"}
  vars: {least: "9.5", text: "50%"}
  runs:
    - {steps: [&n {cast: {column: n, type: long}}, {filter: "n > ${least} AND n * '${least}' = 95 AND s IN (${text})"}], count: 1}
    - {steps: [*n, {filter: "n > ${least}"}], args: [--var, "least=0 OR true"], exit: 2}
    - {steps: [{replace: {column: s, pattern: a, with: "${text}$${text}"}}], args: [--var, "text=$0"], exit: 2}
    - {steps: [{replace: {column: s, pattern: (a), with: "$1${text}"}}, {filter: "s = 'a1$0'"}], args: [--var, "text=1$0"], count: 1}

- name: text is not compared with a number in any form
  files: {in.csv: "zip\n007\n"}
  exit: 2
  says: [zip, cast]
  runs:
    - {steps: [{filter: "zip IN (7, 8)"}]}
    - {steps: [{filter: "1 BETWEEN zip AND 9"}]}
    - {steps: [{derive: {n: zip + 1}}]}
    - {steps: [{sql: "SELECT * FROM input WHERE ZIP = 7"}]}
    - {steps: [{filter: {all: [{column: zip, op: ">", value: 1}]}}]}
    - {pipeline: "{source: {file: {path: in.csv}}, sink: {file: {path: out.jsonl}}, steps: [filter: {column: zip, op: '==', value: 007}]}", exit: 0, says: [], count: 1}

- name: a failing expression shows no value when the pipeline masks
  files: {in.csv: "id,mail\nsecret-value,a@x.jp\n"}
  steps: [{derive: {n: CAST(id AS BIGINT), mail: mask_email(mail)}}]
  exit: 1
  says: [line 2]
  never_says: [secret-value]

- name: names with dots and in another case
  files: {in.csv: "Order.Id,my name\n1,a\n"}
  steps: [{derive: {both: "order.id || \"MY NAME\""}}, {sql: "SELECT i.BOTH AS Joined FROM Input i ORDER BY joined"}]
  rows: '{"Joined":"1a"}'

- name: queries join, rank and report their rows
  files: {in.csv: "k,n\nb,1\na,2\nb,3\n"}
  steps:
    - cast: {column: n, type: long}
    - sql: |
        WITH ranked AS (SELECT *, row_number() OVER (PARTITION BY k ORDER BY n DESC) AS place, sum(n) OVER (PARTITION BY k) AS total FROM input)
        SELECT r.k, r.n, total, count(*) AS seen FROM ranked r JOIN input i ON r.k = i.k WHERE place = 1 GROUP BY r.k, r.n, total HAVING sum(i.n) > 0 ORDER BY r.k
    - filter: seen > 1
  rows: '{"k":"b","n":3,"total":4,"seen":2}'
  report: {read: 3, filtered: 1, written: 1, steps: [{step: 2, in: 3, out: 2}]}

- name: a sum does not wrap
  files: {in.csv: "n\n9223372036854775807\n1\n"}
  steps: [{cast: {column: n, type: long}}, {sql: SELECT sum(n) AS total FROM input}]
  exit: 1

- name: a sum of long decimals does not wrap
  files: {in.csv: {head: "d\n", line: "90000000000000000000000000000000000000\n", times: 4}}
  steps: [{cast: {column: d, type: "decimal(38,0)"}}, {sql: SELECT sum(d) AS total FROM input}]
  exit: 1

- name: long decimals add up exactly
  files: {in.csv: "d\n90000000000000000000000000000.01\n90000000000000000000000000000.02\n"}
  steps: [{cast: {column: d, type: "decimal(32,2)"}}, {sql: "SELECT sum(d) AS total, avg(d) AS mean FROM input"}]
  rows: '{"total":180000000000000000000000000000.03,"mean":90000000000000000000000000000.015}'

- name: the filter of an aggregate guards its argument
  files: {in.csv: "n\n0\n5\n20\n"}
  steps: [{cast: {column: n, type: long}}, {sql: SELECT sum(100 / n) FILTER (WHERE n <> 0) AS total FROM input}]
  rows: '{"total":25}'

- name: a query that the planner answers alone
  files: {in.csv: "n\n1\n2\n"}
  steps: [{sql: SELECT count(*) AS n FROM (SELECT max(n) AS most FROM input ORDER BY most LIMIT 5)}]
  rows: '{"n":1}'
  report: {read: 2}

- name: a rollup of sums tells its total by grouping
  files: {in.csv: "g,n\na,1\nb,2\n"}
  steps:
    - cast: {column: n, type: long}
    - sql: |
        SELECT g, sum(n) AS total, grouping(g) AS level, sum(sum(n)) OVER () AS twice
        FROM input GROUP BY ROLLUP (g) HAVING sum(n) > 1 ORDER BY level
  rows: |
    {"g":"b","total":2,"level":0,"twice":5}
    {"g":null,"total":3,"level":1,"twice":5}

- name: the units of a time are those of the pipeline's zone, in any year
  files: {in.csv: "t\n2026-10-25T01:30:00Z\n2025-12-31T23:30:00Z\n9999-12-30T00:00:00Z\n"}
  timezone: Europe/Paris
  steps:
    - cast: {column: t, type: timestamp}
    - derive:
        hour: date_trunc('hour', t)
        week: date_trunc('week', t)
        quarter: date_trunc('QUARTER', t)
        parts: extract(year FROM t) * 100 + date_part('week', t)
    - filter: extract(year FROM t) >= 2026
    - columns: [hour, week, quarter, parts]
  rows: |
    {"hour":"2026-10-25T02:00:00+01:00","week":"2026-10-19T00:00:00+02:00","quarter":"2026-10-01T00:00:00+02:00","parts":202643}
    {"hour":"2026-01-01T00:00:00+01:00","week":"2025-12-29T00:00:00+01:00","quarter":"2026-01-01T00:00:00+01:00","parts":202601}
    {"hour":"9999-12-30T01:00:00+01:00","week":"9999-12-27T00:00:00+01:00","quarter":"9999-10-01T00:00:00+02:00","parts":999952}

- name: a date prints as it is, though its zone skipped that midnight or day
  files: {in.csv: "d\n2011-12-30\n2010-09-26\n"}
  timezone: Pacific/Apia
  steps:
    - cast: {column: d, type: date}
    - derive:
        own: strftime(d, '%F %R')
        common: to_char(d, '%Y年%m月%d日 %T')
        other: to_char(d, '%j %3f')
        start: to_char(CAST(d AS TIMESTAMP), '%F %H')
        zoned: strftime(d, '%R %z')
  rows: |
    {"d":"2011-12-30","own":"2011-12-30 00:00","common":"2011年12月30日 00:00:00","other":"364 000","start":"2011-12-31 00","zoned":"00:00 +1400"}
    {"d":"2010-09-26","own":"2010-09-26 00:00","common":"2010年09月26日 00:00:00","other":"269 000","start":"2010-09-26 01","zoned":"01:00 -1000"}

- name: CAST of text rounds and fails as SQL's does, whatever the other rows hold
  files: {in.csv: "s\n12\n1.255\n+7\n3000000000\nx\n"}
  runs:
    - steps:
        - derive: {whole: TRY_CAST(s AS INT), amount: "CAST(s AS DECIMAL(12,2))"}
      bad_rows: {max: 1, path: rejects.jsonl}
      rows: |
        {"s":"12","whole":12,"amount":12.00}
        {"s":"1.255","whole":null,"amount":1.26}
        {"s":"+7","whole":7,"amount":7.00}
        {"s":"3000000000","whole":null,"amount":3000000000.00}
      rejects: [{line: 6, column: amount}]
    - steps:
        - sql: >
            SELECT sum(TRY_CAST(s AS BIGINT)) AS long, max(TRY_CAST(s AS INT)) AS int, min(TRY_CAST(s AS DOUBLE)) AS least
            FROM input GROUP BY TRY_CAST(s AS DOUBLE) > 10 HAVING min(TRY_CAST(s AS DOUBLE)) > 0 ORDER BY least
      rows: |
        {"long":7,"int":7,"least":1.255}
        {"long":3000000012,"int":12,"least":12}

- name: casts and formats work in a correlated subquery, a rollup and a recursion
  files: {in.csv: "id,code\n1,1\n2,1\n3,2\n"}
  runs:
    - steps:
        - sql: SELECT (SELECT count(*) FROM input b WHERE CAST(b.code AS BIGINT) = CAST(a.id AS BIGINT)) AS n FROM input a ORDER BY id
      rows: |
        {"n":2}
        {"n":1}
        {"n":0}
    - steps:
        - derive: {day: "CAST('2026-01-0' || code AS DATE)"}
        - sql: >
            SELECT to_char(day, '%d') AS shown, grouping(to_char(day, '%d'), CAST(code AS INT) + 1) AS level, count(*) AS n
            FROM input GROUP BY ROLLUP(to_char(day, '%d'), CAST(code AS INT) + 1) HAVING count(*) > 1 ORDER BY level
      rows: |
        {"shown":"01","level":0,"n":2}
        {"shown":"01","level":1,"n":2}
        {"shown":null,"level":3,"n":3}
    - steps:
        - sql: >
            WITH RECURSIVE days AS (SELECT DATE '2026-01-01' AS day, 'none' AS before
            UNION ALL SELECT day + INTERVAL '1 day', to_char(day, '%F') FROM days WHERE day < DATE '2026-01-02')
            SELECT before FROM days ORDER BY day
      rows: |
        {"before":"none"}
        {"before":"2026-01-01"}

- name: an interval's months and days follow the clock, and its hours pass
  files: {in.csv: "t\n2026-03-28T02:30:00+01:00\n2026-01-31T12:00:00+01:00\n"}
  timezone: Europe/Paris
  steps:
    - cast: {column: t, type: timestamp}
    - derive:
        day: t + INTERVAL '1 day'
        hours: t + INTERVAL '24 hours'
        before: t - INTERVAL '1 second'
        month: CAST(t AS DATE) + INTERVAL '1 month'
        days: date_part('doy', t) * 10 + date_part('dow', t)
    - columns: [day, hours, before, month, days]
  rows: |
    {"day":"2026-03-29T03:30:00+02:00","hours":"2026-03-29T03:30:00+02:00","before":"2026-03-28T02:29:59+01:00","month":"2026-04-28","days":876}
    {"day":"2026-02-01T12:00:00+01:00","hours":"2026-02-01T12:00:00+01:00","before":"2026-01-31T11:59:59+01:00","month":"2026-02-28","days":316}

- name: a running sum of long decimals does not wrap
  files: {in.csv: {head: "d\n", line: "90000000000000000000000000000000000000\n", times: 4}}
  steps: [{cast: {column: d, type: "decimal(38,0)"}}, {sql: "SELECT sum(d) OVER (ORDER BY d) AS total FROM input"}]
  exit: 1

- name: sorting and joining spill past the memory limit
  files: {in.csv: {head: "n,s\n", line: "{i},some text that takes up a good deal of room {i}\n", times: 120000}}
  args: [--memory, 16MiB]
  steps: [{cast: {column: n, type: long}}, {sql: "SELECT a.n, b.s FROM input a JOIN input b ON a.s = b.s ORDER BY a.n"}]
  sink: {file: {path: out.csv}}
  text: {out.csv: {head: "n,s\n", line: "{i},some text that takes up a good deal of room {i}\n", times: 120000}}

- name: only a query is a query
  files: {in.csv: "a\n1\n"}
  exit: 2
  exists: {"leak*": 0}
  runs:
    - {steps: [{sql: "COPY input TO 'leak.csv'"}]}
    - {steps: [{sql: "SELECT 1; DROP TABLE input"}]}
    - {steps: [{sql: "SELECT * INTO leak FROM input"}]}
    - {steps: [{sql: "SELECT * FROM 'in.csv'"}]}
    - {steps: [{derive: {n: count(a)}}], says: [sql]}

- name: lag and lead refuse what is not a constant
  files: {in.csv: "a,b\n1,2\n"}
  exit: 2
  says: [constant, coalesce]
  runs:
    - {steps: [{sql: "SELECT lag(a, NULL) OVER (ORDER BY a) FROM input"}]}
    - {steps: [{sql: "SELECT lead(a, 1, b) OVER (ORDER BY a) FROM input"}]}

- name: DISTINCT ON keeps the first row of each key
  files: {in.csv: "id,day,note\n2,01,a\n1,03,b\n,05,c\n2,04,d\n1,03,e\n,02,f\n"}
  runs:
    - steps: [{sql: "SELECT DISTINCT ON (id) note AS n FROM input ORDER BY id DESC NULLS LAST, day DESC"}]
      rows: |
        {"n":"d"}
        {"n":"b"}
        {"n":"c"}
    - steps: [{sql: "SELECT * FROM (SELECT DISTINCT ON (id IS NULL) * FROM input) AS firsts WHERE day <> '01'"}]
      rows: '{"id":null,"day":"05","note":"c"}'
    - steps: [{sql: "SELECT DISTINCT ON (day) day FROM (SELECT DISTINCT ON (id) id, day FROM input ORDER BY id, note) ORDER BY day LIMIT 1"}]
      rows: '{"day":"01"}'

- name: DISTINCT ON refuses a column's number
  files: {in.csv: "a\n1\n"}
  steps: [{sql: "SELECT DISTINCT ON (1) a FROM input"}]
  exit: 2
  says: [names]

- name: a window takes both zeros for one value
  files: {in.csv: "id,d\n1,0.0\n2,-0.0\n"}
  runs:
    - steps: [{cast: {column: d, type: double}}, {sql: "SELECT DISTINCT ON (d) id FROM input ORDER BY d, id"}]
      rows: '{"id":"1"}'
    - steps: [{cast: {column: d, type: double}}, {sql: "SELECT DISTINCT count(*) OVER (PARTITION BY d) AS n, rank() OVER (ORDER BY d) AS r FROM input"}]
      rows: '{"n":2,"r":1}'

- name: each way to or from UNIX time minds the zone
  files: {in.csv: "s,n\n2026-03-09 01:00:00,1772985600\n"}
  timezone: Asia/Tokyo
  steps:
    - cast: {column: n, type: long}
    - sql: |
        SELECT to_timestamp(s) AS read, extract(hour FROM to_timestamp_millis(s, '%F %T%.f')) AS hour,
          to_timestamp(n) = to_timestamp(s) AND to_timestamp(CAST(n AS DOUBLE)) = TRY_CAST(n AS TIMESTAMP) AS same,
          n - to_unixtime(to_date(s)) AS since, extract(epoch FROM to_date(s)) = n - 3600 AS alike,
          date_bin(INTERVAL '1 day', to_timestamp(n)) AS day
        FROM input
  rows: '{"read":"2026-03-09T01:00:00+09:00","hour":1,"same":true,"since":3600,"alike":true,"day":"2026-03-09T00:00:00+09:00"}'

- name: a date that meets a timestamp is the zone's midnight
  files: {in.csv: "d,t\n2026-03-08,2026-03-08 05:00:00\n"}
  timezone: Asia/Tokyo
  runs:
    - steps:
        - columns: [{name: d, type: date}, {name: t, type: timestamp}]
        - derive:
            either: CASE WHEN d IS NULL THEN d ELSE t END
            other: nvl2(d, t, d) = t
            seconds: extract(epoch FROM t - d)
            hours: extract(hour FROM t - DATE '2026-01-01')
            long: t - DATE '2026-01-01' > INTERVAL '2 months' AND t - d < INTERVAL '1 day'
            last: d + INTERVAL '1 day' - INTERVAL '1 second'
            d: CAST(t AT TIME ZONE 'UTC' AS DATE)
            t: CAST('2026-03-08 01:00:00' AS TIMESTAMP) AT TIME ZONE 'UTC'
      rows: |
        {"d":"2026-03-07","t":"2026-03-08T10:00:00+09:00","either":"2026-03-08T05:00:00+09:00","other":true,"seconds":18000,"hours":5,"long":true,"last":"2026-03-08T23:59:59+09:00"}
    - steps:
        - columns: [{name: d, type: date}, {name: t, type: timestamp}]
        - sql: |
            SELECT d AS t FROM input WHERE d IN (SELECT date_trunc('day', t) FROM input)
            UNION ALL SELECT t FROM input JOIN (SELECT date_trunc('day', t) AS d FROM input) AS days USING (d)
      rows: |
        {"t":"2026-03-08T00:00:00+09:00"}
        {"t":"2026-03-08T05:00:00+09:00"}

- name: bins and parts of a time follow the zone's clock in summer
  files: {in.csv: "s\n2026-07-10T04:30:00Z\n"}
  timezone: America/New_York
  steps:
    - derive: {day: "date_bin(INTERVAL '1 day', s)", month: "date_bin(INTERVAL '1 month', s, '2026-03-01')", s: "date_part('hour', s)"}
  rows: '{"s":0,"day":"2026-07-10T00:00:00-04:00","month":"2026-07-01T00:00:00-04:00"}'

- name: decimals and doubles keep their digits beside each other
  files: {in.csv: "m,f\n123456789012345678.95,1e-18\n"}
  steps:
    - columns: [{name: m, type: "decimal(20,2)"}, {name: f, type: double}]
    - derive:
        whole: CAST(m AS BIGINT) = 123456789012345678 AND CAST(m AS DECIMAL(20,1)) = 123456789012345679.0
        f: f > 0.0 AND coalesce(f, 0.0) = f AND CASE WHEN m < 0 THEN 0.5 ELSE f END = f
        m: ifnull(m, 0)
  rows: '{"m":123456789012345678.95,"f":true,"whole":true}'

- name: what follows a union or a rule knows the new type
  files: {in.csv: "f\n2.5\n"}
  timezone: Asia/Tokyo
  runs:
    - steps: [{cast: {column: f, type: double}}, {sql: "SELECT sum(x / 2) AS half FROM (SELECT 1 AS x UNION ALL SELECT f FROM input)"}]
      rows: '{"half":1.75}'
    - steps: [{sql: "SELECT sum(n) AS n, max(m) AS m FROM (SELECT 1 AS n, 0 AS m UNION ALL SELECT 2, 0.25)"}]
      rows: '{"n":3,"m":0.25}'
    - steps: [{sql: "SELECT k FROM (SELECT 2 AS k UNION ALL SELECT 2.5) AS a WHERE EXISTS (SELECT 1 FROM input WHERE length(f) = a.k + 1)"}]
      rows: '{"k":2.0}'
    - steps: [{sql: "SELECT min(t) AS t FROM (VALUES (DATE '2026-01-01' + INTERVAL '2 hours'), (DATE '2026-01-05')) AS v(t)"}]
      rows: '{"t":"2026-01-01T02:00:00+09:00"}'
    - steps:
        - sql: |
            WITH RECURSIVE r AS (SELECT 1 AS i, TIMESTAMP '2026-01-01' AS t UNION ALL SELECT i + 1, t + INTERVAL '5 hours' FROM r WHERE i < 3)
            SELECT max(t) AS t FROM r
      rows: '{"t":"2026-01-01T10:00:00+09:00"}'

- name: a fraction of a second and a null are kept
  files: {in.csv: "s,n\n90.5,\n"}
  steps:
    - columns: [{name: s, type: double}, {name: n, type: long}]
    - derive:
        millis: extract(millisecond FROM CAST(s AS TIMESTAMP) - TRY_CAST(0.25 AS TIMESTAMP))
        n: NOT (n IN (1, 2, 3, 4) AND n IN (5, 6, 7, 8))
        s: TRY_CAST(s * 1e30 AS TIMESTAMP)
  rows: '{"s":null,"n":null,"millis":30250}'

- name: a moving sum forgets the values that have left its frame
  files: {in.csv: "id,f\n1,1e20\n2,1.5\n3,2.5\n4,\n5,\n6,4\n"}
  steps:
    - cast: {column: f, type: double}
    - sql: SELECT sum(f) OVER w AS s, avg(f) OVER w AS a FROM input WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id OFFSET 2
  rows: |
    {"s":4,"a":2}
    {"s":2.5,"a":2.5}
    {"s":null,"a":null}
    {"s":4,"a":4}

- name: NOT IN minds nulls wherever it stands
  files: {in.csv: "id,k\n1,a\n2,b\n3,\n"}
  runs:
    - steps: [{sql: "SELECT id FROM input WHERE id = '2' OR k NOT IN (SELECT k FROM input WHERE id > '1')"}]
      rows: '{"id":"2"}'
    - steps: [{sql: "SELECT id FROM input WHERE id = '9' OR NOT (k IN (SELECT k FROM input WHERE id = '1'))"}]
      rows: '{"id":"2"}'
    - steps: [{sql: "SELECT id FROM input WHERE NOT (k NOT IN (SELECT k FROM input WHERE id = '1') OR id = '9')"}]
      rows: '{"id":"1"}'
    - steps: [{sql: "SELECT id FROM input WHERE (k IN (SELECT k FROM input WHERE id > '1')) IS NOT NULL"}]
      rows: '{"id":"2"}'
    - steps: [{sql: "SELECT id FROM input AS a WHERE k NOT IN (SELECT k FROM input AS b WHERE b.id > a.id)"}]
      rows: '{"id":"3"}'

- name: what would give a wrong value is refused
  files: {in.csv: "a\n9007199254740993\n"}
  exit: 2
  runs:
    - {steps: [{filter: "a SIMILAR TO '9%'"}], says: [LIKE]}
    - {steps: [{sql: "SELECT a FROM input EXCEPT ALL SELECT a FROM input"}], says: [row_number]}
    - {steps: [{sql: "SELECT a FROM input WHERE a IN (SELECT 7)"}], says: [cast]}
    - {steps: [{derive: {a: "to_char(now(), 'YYYY-MM-DD')"}}], says: ["%Y"]}
    - {steps: [{derive: {a: "to_date(20260309)"}}], says: [VARCHAR]}
    - {steps: [{derive: {a: "floor(CAST(a AS BIGINT))"}}], exit: 1, says: [double]}

- name: too many seconds are no timestamp
  files: {in.csv: "n\n1.7e12\n"}
  steps: [{cast: {column: n, type: double}}, {derive: {t: to_timestamp(n)}}]
  exit: 1
  says: [line 2]

- name: to_date and to_timestamp read a common format as a cast does
  files: {in.csv: "d,t\n20260308,2026/03/08 02:30:00\n20260230,2026/03/08 12:00:00\n"}
  timezone: America/New_York
  bad_rows: {max: 1, path: rejects.jsonl}
  steps: [{derive: {d: "to_date(d, '%Y%m%d')", t: "to_timestamp(t, '%Y/%m/%d %T')"}}]
  rows: '{"d":"2026-03-08","t":"2026-03-08T03:30:00-04:00"}'
  rejects: [{line: 3, column: d}]

- name: a query gets the columns of its subqueries, and a column that it leaves out is still checked
  files: {in.csv: "a,b,c,d\n1,x,x,7\n2,y,z,8\n3,z,q,many\n"}
  bad_rows: {max: 1, path: rejects.jsonl}
  runs:
    - steps: [{cast: {column: d, type: long}}, {sql: "SELECT a FROM input WHERE b IN (SELECT c FROM input)"}]
      rows: '{"a":"1"}'
      rejects: [{line: 4, column: d}]
    - steps: [{sql: "SELECT count(*) AS n FROM input"}]
      rows: '{"n":3}'

- name: a rollup can group by a computed value
  files: {in.csv: "n\n1\n2\n3\n"}
  steps: [{cast: {column: n, type: long}}, {sql: "SELECT n % 2 AS odd, sum(n) AS total FROM input GROUP BY ROLLUP (n % 2) ORDER BY 1"}]
  sink: {file: {path: out.csv}}
  text: {out.csv: "odd,total\n0,2\n1,4\n,6\n"}

- name: the input after the end of a query is still checked and counted
  files: {in.csv: {head: "n\n", line: "{i}\n", times: 60000}}
  steps: [{cast: {column: n, type: long}}, {derive: {share: 1 / (n - 59990)}}, {sql: SELECT n FROM input LIMIT 2}]
  bad_rows: {max: 1, path: rejects.jsonl}
  count: 2
  report: {read: 60000, rejected: 1}

- name: a query that fails after its first rows leaves nothing
  files: {in.csv: {head: "n\n", line: "{i}\n", times: 60000}}
  steps: [{cast: {column: n, type: long}}, {sql: "SELECT 1 / (row_number() OVER (ORDER BY n) - 50000) AS share FROM input"}]
  exit: 1
  says: ["error: step 2 (sql)", division by zero]
  exists: {"out*": 0}

- name: rows that a query gives before its input ends and after it are all kept
  files: {in.csv: {head: "n\n", line: "{i}\n", times: 60000}}
  steps: [{cast: {column: n, type: long}}, {sql: SELECT n FROM input WHERE n % 3 = 0}]
  count: 20000

- name: text equals a constant of any length, and a null equals none
  files: {in.csv: "id,a\n1,twelve bytes\n2,twelve bytes!\n3,\"\"\n4,\n"}
  steps: [{derive: {short: "a = 'twelve bytes'", long: "a = 'twelve bytes!'", filled: "a <> ''"}}, {columns: [short, long, filled]}]
  rows: |
    {"short":true,"long":false,"filled":true}
    {"short":false,"long":true,"filled":true}
    {"short":false,"long":false,"filled":false}
    {"short":null,"long":null,"filled":null}

- name: ranks count ties and nulls, and start again in each partition
  files: {in.csv: "shop,n\na,1\n,5\na,1\nb,2\n,5\na,3\na,\n"}
  steps:
    - sql: >
        SELECT shop, row_number() OVER w AS turn, rank() OVER w AS place, dense_rank() OVER w AS level, rank() OVER () AS first
        FROM input WINDOW w AS (PARTITION BY shop ORDER BY n) ORDER BY shop, turn
  rows: |
    {"shop":"a","turn":1,"place":1,"level":1,"first":1}
    {"shop":"a","turn":2,"place":1,"level":1,"first":1}
    {"shop":"a","turn":3,"place":3,"level":2,"first":1}
    {"shop":"a","turn":4,"place":4,"level":3,"first":1}
    {"shop":"b","turn":1,"place":1,"level":1,"first":1}
    {"shop":null,"turn":1,"place":1,"level":1,"first":1}
    {"shop":null,"turn":2,"place":1,"level":1,"first":1}

- name: ranks go on from one batch to the next
  files: {in.csv: {head: "n\n", line: "{i}\n", times: 30000}}
  steps:
    - cast: {column: n, type: long}
    - sql: >
        SELECT max(turn) AS turn, max(place) AS place, max(level) AS level FROM (
          SELECT row_number() OVER w AS turn, rank() OVER w AS place, dense_rank() OVER w AS level
          FROM input WINDOW w AS (PARTITION BY n % 3 ORDER BY n % 15))
  rows: '{"turn":10000,"place":8001,"level":5}'
