# SQL that DataFusion alone would answer wrongly.
- name: an outer join with USING has the key of either side
  files: {in.csv: "id,side\n1,old\n2,old\n2,new\n3,new\n"}
  sink: {file: {path: out.csv}}
  runs:
    - steps:
        - sql: >
            WITH z AS (SELECT id, side AS was FROM input WHERE side = 'old'), a AS (SELECT id, side FROM input WHERE side = 'new')
            SELECT * FROM z LEFT JOIN a USING (id) WHERE a.id IS NULL
        - columns: [id, was, side]
      text: {out.csv: "id,was,side\n1,old,\n"}
    - steps:
        - sql: >
            WITH a AS (SELECT id, side AS was FROM input WHERE side = 'old'), b AS (SELECT id, side FROM input WHERE side = 'new')
            SELECT * FROM a FULL JOIN b USING (id) ORDER BY id DESC
      text: {out.csv: "id,was,side\n3,,new\n2,old,new\n1,old,\n"}
    - steps:
        - sql: >
            WITH a AS (SELECT id FROM input WHERE side = 'old'), b AS (SELECT id FROM input WHERE side = 'new')
            SELECT id, count(a.id) AS n FROM a FULL JOIN b USING (id) WHERE id > '1' GROUP BY id ORDER BY id
      text: {out.csv: "id,n\n2,1\n3,0\n"}
    - steps:
        - sql: >
            WITH a AS (SELECT id FROM input WHERE side = 'old'), b AS (SELECT id FROM input WHERE side = 'new')
            SELECT id || '!' AS key, a.id AS old FROM a RIGHT JOIN b USING (id) ORDER BY id DESC
      text: {out.csv: "key,old\n3!,\n2!,2\n"}
    - steps:
        - sql: >
            WITH a AS (SELECT id FROM input WHERE side = 'old'), b AS (SELECT id FROM input WHERE side = 'new')
            SELECT id FROM a LEFT JOIN b USING (id) LEFT JOIN b AS c USING (id) ORDER BY 1
      text: {out.csv: "id\n1\n2\n"}
    - steps:
        - sql: >
            WITH a AS (SELECT id FROM input WHERE side = 'old'), b AS (SELECT id FROM input WHERE side = 'new')
            SELECT b.id FROM a LEFT JOIN b USING (ID) ORDER BY id
        - derive: {id: "coalesce(id, 'none')"}
      text: {out.csv: "id\n2\nnone\n"}
    - steps:
        - sql: >
            WITH a AS (SELECT id FROM input WHERE side = 'old'), b AS (SELECT id FROM input WHERE side = 'new')
            SELECT * FROM a LEFT JOIN b USING (id) ORDER BY a.id DESC
      text: {out.csv: "id\n2\n1\n"}
    - steps:
        - sql: >
            WITH a AS (SELECT id FROM input WHERE side = 'old'), b AS (SELECT id FROM input WHERE side = 'new')
            SELECT coalesce(a.id, b.id) AS id FROM a FULL JOIN b USING (id) GROUP BY id ORDER BY id
      text: {out.csv: "id\n1\n2\n3\n"}

- name: a subquery's ORDER BY holds for what reads it
  files: {in.csv: "id,g\n1,a\n2,a\n3,b\n4,b\n"}
  sink: {file: {path: out.csv}}
  runs:
    - steps: [{sql: "SELECT id FROM (SELECT * FROM input ORDER BY id DESC) AS q LIMIT 2"}]
      text: {out.csv: "id\n4\n3\n"}
    - steps: [{sql: "WITH q AS (SELECT * FROM input ORDER BY id DESC) SELECT string_agg(id, '') AS ids FROM q"}]
      text: {out.csv: "ids\n4321\n"}
    - steps: [{sql: "WITH q AS (SELECT * FROM input ORDER BY id DESC) SELECT DISTINCT ON (g) id FROM q ORDER BY g"}]
      text: {out.csv: "id\n2\n4\n"}
    - steps: [{sql: "WITH q AS (SELECT * FROM input ORDER BY id DESC) SELECT row_number() OVER () AS n FROM q ORDER BY id"}]
      text: {out.csv: "n\n4\n3\n2\n1\n"}

- name: windows build on named ones, number in longs, and forget what has left the frame
  files: {in.csv: "n,g\n1000000000000,a\n1,a\n3,a\n7,b\n"}
  steps:
    - cast: {column: n, type: long}
    - sql: >
        SELECT row_number() OVER (w ORDER BY n) AS turn, count(*) OVER V AS size, -rank() OVER (ORDER BY n) AS below,
          (row_number() OVER (ORDER BY n) - 2) / 2 AS pair,
          stddev_pop(n) OVER (ORDER BY n DESC ROWS 1 PRECEDING) AS spread, stddev_pop(0.7e0) OVER (ORDER BY n DESC ROWS 3 PRECEDING) AS flat
        FROM input WINDOW w AS (PARTITION BY g), v AS (w) ORDER BY n LIMIT 2
  rows: |
    {"turn":1,"size":3,"below":-1,"pair":0,"spread":1,"flat":0}
    {"turn":2,"size":3,"below":-2,"pair":0,"spread":2,"flat":0}

- name: a percentile lies exactly between two values
  files: {in.csv: "n\n1\n2\n3\n4\n4\n"}
  steps:
    - cast: {column: n, type: long}
    - sql: >
        SELECT percentile_cont(0.7) WITHIN GROUP (ORDER BY n * 1000000) AS up, percentile_cont(0.625) WITHIN GROUP (ORDER BY n DESC) AS down,
          percentile_cont(DISTINCT n, 0.5) AS different FROM input
  rows: '{"up":3800000,"down":2.5,"different":2.5}'

- name: operators and numbers mean what they do elsewhere
  files: {in.csv: "n,f,b\n5,1234567.005,false\n"}
  steps:
    - cast: {column: n, type: long}
    - cast: {column: f, type: double}
    - cast: {column: b, type: boolean}
    - derive:
        other: b IS DISTINCT FROM true AND n > 9
        same: n > 9 AND b IS NOT DISTINCT FROM true OR n = 5
        bits: (n << 40) + (n >> 65)
        float: CAST(f AS FLOAT)
        cents: CAST(f AS DECIMAL(12, 2))
        digits: log(n * 200)
        share: n / 1.0e6
        tiny: CAST(f * 1e-200 AS DECIMAL(4, 2))
        listed: n IN (4, 5) AND n NOT IN (4, NULL)
        small: TRY_CAST(n * 1000000000 AS INT) > 5
        half: cardinality([n, n, n]) / 2
    - columns: [other, same, bits, float, cents, digits, share, tiny, listed, small, half]
  rows: '{"other":false,"same":true,"bits":5497558138880,"float":1234567.005,"cents":1234567.01,"digits":3,"share":0.000005,"tiny":0.00,"listed":null,"small":null,"half":1}'

- name: patterns keep backslashes and dollar signs
  files: {in.csv: "s,none,unit\nC:\\12,,$US\n"}
  steps:
    - derive:
        found: s ~ '\\'
        any: none ~ '.*'
        price: regexp_replace(s, '(\d+)', '\100 $USD \\1')
        given: regexp_replace(s, '\d+', unit)
        packed: encode('a', 'base64')
    - columns: [found, any, price, given, packed]
  rows: '{"found":true,"any":null,"price":"C:\\1200 $USD \\1","given":"C:\\$US","packed":"YQ=="}'

- name: times keep their fractions, hours and named zones
  files: {in.csv: "a,b,f\n2026-03-09 05:06:07.25,09-Mar-2026 05 PM,1700000000.123\n"}
  timezone: Asia/Tokyo
  steps:
    - derive:
        a: to_timestamp(a, '%Y-%m-%d %H:%M:%S.%f')
        b: to_timestamp(b, '%d-%b-%Y %I %p')
        f: to_timestamp(CAST(f AS DOUBLE))
    - derive: {hour: "strftime(b AT TIME ZONE 'UTC', '%H')"}
  rows: '{"a":"2026-03-09T05:06:07.250+09:00","b":"2026-03-09T17:00:00+09:00","f":"2023-11-15T07:13:20.123+09:00","hour":"08"}'

- name: a time is read by the first of several formats that it fits
  files: {in.csv: "a\n2026/03/09 05:06:07\n26/03/10 05:06:07.25\n"}
  timezone: Asia/Tokyo
  sink: {file: {path: out.csv}}
  runs:
    - steps: [{derive: {a: "to_timestamp_millis(a, '%Y/%m/%d %T%.f', '%y/%m/%d %T%.f')"}}]
      text: {out.csv: "a\n2026-03-09T05:06:07+09:00\n2026-03-10T05:06:07.250+09:00\n"}
    - steps: [{derive: {a: "to_date(split_part(a, ' ', 1), '%Y/%m/%d', '%y/%m/%d')"}}]
      text: {out.csv: "a\n2026-03-09\n2026-03-10\n"}
    - steps: [{derive: {a: "to_unixtime(split_part(a, ':', 1), '%Y/%m/%d %H', '%y/%m/%d %H')"}}]
      text: {out.csv: "a\n1773000000\n1773086400\n"}
    - steps: [{derive: {a: "CAST(to_time(split_part(a, ' ', 2), '%T', '%T.%f') AS VARCHAR)"}}]
      text: {out.csv: "a\n05:06:07\n05:06:07.250\n"}
    - steps: [{derive: {a: "to_timestamp(a, '%Y/%m/%d %T%.f', '%F')"}}]
      exit: 1
      says: [line 3, format]

- name: a RANGE that passes the limit of a long takes no rows with a null
  files: {in.csv: "id,n\n1,9223372036854775807\n2,\n3,9223372036854775806\n"}
  sink: {file: {path: out.csv}}
  steps:
    - sql: >
        SELECT id, count(*) OVER (ORDER BY CAST(n AS BIGINT) RANGE BETWEEN 3 PRECEDING AND 3 FOLLOWING) AS near
        FROM input ORDER BY id
  text: {out.csv: "id,near\n1,2\n2,1\n3,2\n"}

- name: a name in ORDER BY that is a column's and a result's is never guessed at
  files: {in.csv: "g,n\na,1\nb,7\na,2\n"}
  sink: {file: {path: out.csv}}
  runs:
    - steps: [{cast: {column: n, type: long}}, {sql: "SELECT g, sum(n) AS n FROM input GROUP BY g ORDER BY sum(n) DESC"}]
      text: {out.csv: "g,n\nb,7\na,3\n"}
    - steps: [{cast: {column: n, type: long}}, {sql: "SELECT g, -sum(n) AS n FROM input GROUP BY g ORDER BY n + 1"}]
      text: {out.csv: "g,n\nb,-7\na,-3\n"}
    - steps: [{cast: {column: n, type: long}}, {sql: "SELECT -n AS m FROM input ORDER BY m + 1"}]
      text: {out.csv: "m\n-7\n-2\n-1\n"}
    - steps: [{cast: {column: n, type: long}}, {sql: "SELECT -n AS n FROM input ORDER BY n + 1"}]
      exit: 2
      says: [another name]
    - steps: [{cast: {column: n, type: long}}, {sql: "SELECT g, -sum(n) AS n FROM input GROUP BY g ORDER BY max(n)"}]
      text: {out.csv: "g,n\na,-3\nb,-7\n"}
    - steps: [{cast: {column: n, type: long}}, {sql: "SELECT * REPLACE (-n AS n) FROM input ORDER BY n + 1"}]
      exit: 2
      says: [another name]

- name: letter case makes no other name, and a result has the spelling that the query gave it
  files: {in.csv: "n\n1\n2\n"}
  sink: {file: {path: out.csv}}
  runs:
    - steps: [{sql: "SELECT * REPLACE (n || '!' AS N) FROM INPUT"}]
      text: {out.csv: "n\n1!\n2!\n"}
    - steps: [{sql: "WITH Input AS (SELECT * FROM input WHERE n < '2') SELECT A.N FROM input AS a"}]
      text: {out.csv: "n\n1\n"}
    - steps: [{sql: "SELECT count(N) N FROM input NATURAL JOIN (SELECT n AS N FROM input) AS b"}]
      text: {out.csv: "N\n2\n"}
    - steps: [{sql: "SELECT -CAST(n AS BIGINT) AS N FROM input ORDER BY n"}]
      text: {out.csv: "N\n-2\n-1\n"}
    - steps: [{sql: "SELECT total, t.* EXCLUDE (TOTAL) FROM (SELECT max(n) AS N, count(*) AS Total FROM input) AS t"}]
      text: {out.csv: "Total,N\n2,2\n"}
    - steps: [{sql: "SELECT a.n FROM input AS a JOIN (SELECT min(n) AS N FROM input) AS b ON a.n = b.n"}]
      text: {out.csv: "n\n1\n"}
    - steps: [{sql: "SELECT n AS N FROM input ORDER BY input.n DESC"}]
      text: {out.csv: "N\n2\n1\n"}
    - steps: [{sql: "SELECT * FROM (SELECT n AS N FROM input)"}]
      text: {out.csv: "N\n1\n2\n"}
    - steps: [{sql: "SELECT * FROM GENERATE_SERIES(1, 1) AS t(N)"}]
      text: {out.csv: "N\n1\n"}

- name: ALL and ANY tell the outer row's column from the subquery's
  files: {in.csv: "n\n1\n2\n3\n"}
  sink: {file: {path: out.csv}}
  runs:
    - steps: [{sql: "SELECT n FROM input WHERE n >= ALL (SELECT n FROM input)"}]
      text: {out.csv: "n\n3\n"}
    - steps: [{sql: "SELECT n FROM input WHERE n < ANY (SELECT n FROM input WHERE n < '3')"}]
      text: {out.csv: "n\n1\n"}
    - steps: [{sql: "SELECT n > '1' AS k FROM input GROUP BY 1 HAVING count(n) >= ALL (SELECT count(n) FROM input GROUP BY n > '1')"}]
      text: {out.csv: "k\ntrue\n"}

- name: a window keeps its direction beside one that is sorted the other way
  files: {in.csv: "n\n1\n2\n3\n"}
  sink: {file: {path: out.csv}}
  runs:
    - steps: [{sql: "SELECT array_to_string(array_agg(n) OVER (ORDER BY n), '') AS up, row_number() OVER (ORDER BY n DESC) AS down FROM input ORDER BY n"}]
      text: {out.csv: "up,down\n1,3\n12,2\n123,1\n"}
    - steps: [{sql: "SELECT string_agg(n, '') OVER (ORDER BY n) AS up FROM (SELECT * FROM input ORDER BY n DESC) ORDER BY n"}]
      text: {out.csv: "up\n1\n12\n123\n"}

- name: tuples and ASOF joins follow the rules for types and nulls
  files: {in.csv: "id,d,t,none\n1,2026-03-09,2026-03-09 00:00:00,\n"}
  timezone: Asia/Tokyo
  runs:
    - steps:
        - &typed {columns: [{name: id, type: long}, {name: d, type: date}, {name: t, type: timestamp}, {name: none, type: long}]}
        - sql: >
            SELECT (id, d) = (id, t) AS same, (id, none) NOT IN ((1, 1)) AS unknown, (id, none) <> (2, 1) AS other,
              (id, d) >= (1, t) AS later, (id, none) < (2, 0) AS earlier, (id, d) IN (SELECT id, t FROM input) AS found
            FROM input
      rows: '{"same":true,"unknown":null,"other":true,"later":true,"earlier":true,"found":true}'
    - steps: [*typed, {sql: "SELECT count(*) AS n FROM input WHERE NOT ((id, none) IN (SELECT id, 5 FROM input))"}]
      rows: '{"n":0}'
    - steps: [*typed, {sql: "SELECT count(*) AS n FROM input WHERE (none, id) NOT IN (SELECT none, id + 1 FROM input) OR id = 9"}]
      rows: '{"n":1}'
    - steps: [*typed, {sql: "SELECT b.id FROM input AS a ASOF JOIN input AS b MATCH_CONDITION (a.d <= b.t)"}]
      rows: '{"id":1}'
    - steps: [*typed, {sql: "SELECT id FROM input AS a JOIN input AS b USING (id) WHERE id > 0"}]
      rows: '{"id":1}'

- name: the rounds of a recursive query need only agree in kind
  files: {in.csv: "id,fee\n1,1.25\n2,2.50\n"}
  timezone: America/New_York
  sink: {file: {path: out.csv}}
  runs:
    - steps:
        - columns: [{name: id, type: long}, {name: fee, type: "decimal(10,2)"}]
        - sql: >
            WITH RECURSIVE r(n, m, path, total) AS (SELECT 0, 0, 'a' || 'b', 0.00
              UNION ALL SELECT id, m, path || CAST(id AS VARCHAR), total + fee FROM r JOIN input ON id = n + 1)
            SELECT path, total FROM r WHERE n = 2
      text: {out.csv: "path,total\nab12,3.75\n"}
    - steps:
        - sql: >
            WITH RECURSIVE r(t, n) AS (SELECT TIMESTAMP '2026-11-01 00:00:00', 1 UNION ALL SELECT t + INTERVAL '1 hour', n + 1 FROM r WHERE n < 4)
            SELECT t FROM r WHERE n > 1
      text: {out.csv: "t\n2026-11-01T01:00:00-04:00\n2026-11-01T01:00:00-05:00\n2026-11-01T02:00:00-05:00\n"}

- name: AT TIME ZONE reads a clock in a zone that exists
  files: {in.csv: "s\n2026-03-09 00:00:00\n"}
  timezone: Asia/Tokyo
  runs:
    - steps: [{derive: {s: "TRY_CAST(s AS TIMESTAMP) AT TIME ZONE 'utc'"}}]
      rows: '{"s":"2026-03-09T09:00:00+09:00"}'
    - {steps: [{derive: {s: "now() AT TIME ZONE 'Asia/Tokio'"}}], exit: 2, says: [Asia/Tokio]}
    - {steps: [{derive: {s: "date_bin(INTERVAL '1 day', now() AT TIME ZONE 'UTC')"}}], exit: 2, says: [origin]}

- name: AT TIME ZONE refuses a clock that has already been read in another zone
  files: {in.csv: "s\n2026-03-09 00:00:00\n"}
  timezone: Asia/Tokyo
  runs:
    - steps: [{sql: "SELECT t AT TIME ZONE 'UTC' AS t FROM (SELECT CAST(s AS TIMESTAMP) AS t FROM input)"}]
      exit: 2
      says: [right after its CAST]
    - steps: [{sql: "SELECT CAST(s AS TIMESTAMP) AT TIME ZONE 'UTC' AS t FROM input GROUP BY CAST(s AS TIMESTAMP)"}]
      exit: 2
      says: [right after its CAST]
    - steps: [{derive: {s: "(CAST(s AS TIMESTAMP) + INTERVAL '1 hour') AT TIME ZONE 'UTC'"}}]
      exit: 2
      says: [right after its CAST]
    - steps: [{sql: "SELECT t AT TIME ZONE 'UTC' AS t FROM (SELECT CAST(s AS TIMESTAMPTZ) AS t FROM input)"}]
      rows: '{"t":"2026-03-09T00:00:00+09:00"}'
    - steps: [{sql: "SELECT t FROM (SELECT CAST(s AS TIMESTAMP) AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Paris' AS t FROM input)"}]
      rows: '{"t":"2026-03-09T09:00:00+09:00"}'

- name: an interval that is not a constant is refused with a way to add days
  files: {in.csv: "day,n\n2026-03-09,3\n"}
  runs:
    - {steps: [{derive: {day: "CAST(day AS DATE) + CAST(n AS INT) * INTERVAL '1 day'"}}], exit: 2, says: [day + n]}
    - {steps: [{derive: {day: "CAST(day AS DATE) + INTERVAL (CAST(n AS INT)) DAY"}}], exit: 2, says: [day + n]}
    - {steps: [{derive: {day: "CAST(day AS DATE) + CAST(n AS INT)"}}], rows: '{"day":"2026-03-12","n":"3"}'}

- name: ANY of a list with a null is null unless an item fits
  files: {in.csv: "n,s\n3,b\n"}
  steps:
    - cast: {column: n, type: long}
    - derive:
        unknown: "coalesce(n = ANY([1, NULL]), n <> ANY([3, NULL]), n > ANY([3, NULL]), n < ANY([3, NULL]), n >= ANY([4, NULL]), n <= ANY([2, NULL]), s = ANY(['a', NULL]))"
        all: "n = ANY([3, NULL]) AND n <> ANY([3, 4]) AND n > ANY([2, 5]) AND n < ANY([1, 4]) AND n >= ANY([3, 4]) AND n <= ANY([2, 3]) AND s = ANY(string_to_array('a,b', ','))"
        any: "n = ANY([1, 2]) OR n <> ANY([3, 3]) OR n > ANY([3, 4]) OR n <= ANY([1, 2]) OR n = ANY([]) OR DATE '2026-01-01' = ANY([DATE '2026-01-02'])"
  rows: '{"n":3,"s":"b","unknown":null,"all":true,"any":false}'

- name: a time before 1970 is cut down to its second
  files: {in.csv: "t\n1969-12-31T23:59:59.9995Z\n"}
  steps:
    - derive:
        seconds: to_unixtime(t)
        t: "to_timestamp_seconds(t) = TIMESTAMP '1969-12-31T23:59:59Z' AND to_timestamp_millis(t) = TIMESTAMP '1969-12-31T23:59:59.999Z'"
  rows: '{"t":true,"seconds":-1}'

- name: NaN is above every number, however it was made
  files: {in.csv: "x\n-2\n"}
  steps:
    - cast: {column: x, type: double}
    - derive: {x: "ln(x) > 0 AND -acos(x) > 0 AND CAST('-nan' AS DOUBLE) = power(x, 0.5e0)"}
  rows: '{"x":true}'

- name: IN a subquery is a value, which is null where it is not known
  files: {in.csv: "a,b\n1,1\n2,\n,3\n"}
  sink: {file: {path: out.csv}}
  steps:
    - sql: >
        SELECT a IN (SELECT b FROM input) AS some, a NOT IN (SELECT b FROM input WHERE b > '0') AS known,
          a IN (SELECT b FROM input AS i WHERE i.a = o.a) AS own, a > ALL (SELECT b FROM input WHERE b < '2') AS above
        FROM input AS o ORDER BY a
  text: {out.csv: "some,known,own,above\ntrue,false,true,false\n,true,,true\n,,false,\n"}

- name: a RANGE and a recursive query keep their fractions
  files: {in.csv: "n\n1\n2\n3\n"}
  sink: {file: {path: out.csv}}
  runs:
    - steps: [{sql: "SELECT count(*) OVER (ORDER BY CAST(n AS BIGINT) RANGE 1.5 PRECEDING) AS near FROM input"}]
      text: {out.csv: "near\n1\n2\n2\n"}
    - steps: [{sql: "WITH RECURSIVE r(v) AS (SELECT 100 UNION ALL SELECT v * 1.5 FROM r WHERE v < 200) SELECT * FROM r"}]
      exit: 2
      says: [cast]
    - steps: [{sql: "WITH RECURSIVE r(v) AS (SELECT '' UNION ALL SELECT v || n FROM r JOIN input ON length(v) + 1 = CAST(n AS BIGINT)) SELECT max(v) AS v FROM r"}]
      text: {out.csv: "v\n123\n"}
    - steps:
        - sql: >
            WITH RECURSIVE r(v) AS (SELECT CAST(101 AS DECIMAL(9, 1)) UNION ALL SELECT CAST(v * 1.5 AS DECIMAL(9, 1)) FROM r WHERE v < 200)
            SELECT * FROM r
      text: {out.csv: "v\n101.0\n151.5\n227.3\n"}

- name: array_sum keeps every digit
  files: {in.csv: "n\n9007199254740993\n"}
  runs:
    - steps: [{derive: {n: "array_sum([CAST(n AS BIGINT), NULL, 2])", d: "list_sum([0.1, 0.2])", e: "array_sum([1e0, 5e-1])"}}]
      rows: '{"n":9007199254740995,"d":0.3,"e":1.5}'
    - steps: [{derive: {n: "array_sum([CAST(n AS BIGINT), 9223372036854775807])"}}]
      exit: 1
      says: [overflow]

- name: a subquery may aggregate each row's group
  files: {in.csv: "id,g\n1,a\n2,a\n"}
  runs:
    - steps: [{sql: "SELECT id FROM input AS a WHERE id IN (SELECT max(id) FROM input AS b WHERE b.g = a.g)"}]
      rows: '{"id":"2"}'
    - steps: [{sql: "SELECT id FROM input AS a WHERE EXISTS (SELECT 1 FROM input AS b WHERE b.g = a.g HAVING count(*) > 1)"}]
      count: 2

- name: what has no one meaning, or would be passed over, is refused
  files: {in.csv: "a\n1\n"}
  exit: 2
  runs:
    - {steps: [{derive: {a: "2 ^ 3"}}], says: [power]}
    - {steps: [{derive: {a: "CAST(a AS BIGINT) << 63"}}], exit: 1, says: [overflow]}
    - {steps: [{derive: {a: "CAST(CAST(a AS DOUBLE) * 100 AS DECIMAL(4, 2))"}}], exit: 1, says: [overflow]}
    - {steps: [{derive: {a: "6 >> 1 & 1"}}], says: [parentheses]}
    - {steps: [{sql: "WITH t AS (SELECT random() AS r FROM input) SELECT 1 FROM t AS a JOIN t AS b USING (r)"}], says: [derive]}
    - {steps: [{filter: "CAST(now() AS DATE) > 20260101"}], says: [quotes]}
    - {steps: [{derive: {a: "CAST(20260309 AS DATE)"}}], says: [to_date]}
    - {steps: [{derive: {a: "CAST(now() AS BIGINT)"}}], says: [to_unix_time]}
    - {steps: [{derive: {a: "regexp_replace(a, '(1)', '$1')"}}], says: [dollar]}
    - {steps: [{derive: {a: "regexp_match(a, '(x)?(1)')"}}], says: [group]}
    - {steps: [{derive: {a: "to_timestamp_millis(a, '%F %c')"}}], says: [directive]}
    - {steps: [{derive: {a: "to_date(a, a)"}}], says: [constant]}
    - {steps: [{sql: "SELECT coalesce(count(*), 0) FILTER (WHERE a > '1') FROM input"}], says: [aggregate]}
    - {steps: [{sql: "SELECT upper(DISTINCT a) FROM input"}], says: [aggregate]}
    - {steps: [{sql: "SELECT row_number() FROM input"}], says: [OVER]}
    - {steps: [{sql: "SELECT TOP 1 a FROM input"}], says: [LIMIT]}
    - {steps: [{derive: {a: "[a, 1]"}}], says: [cast]}
    - {steps: [{derive: {a: "array_has([a], 1)"}}], says: [cast]}
    - {steps: [{sql: "SELECT a FROM input GROUP BY a WITH ROLLUP"}], says: ["ROLLUP (a"]}
    - {steps: [{sql: "SELECT a FROM input TABLESAMPLE (10 PERCENT)"}], says: [random]}
    - {steps: [{sql: "SELECT a FROM input NATURAL LEFT JOIN input AS b"}], says: [USING]}
    - {steps: [{sql: "SELECT 1 FROM input FULL JOIN input AS b USING (a) FULL JOIN input AS c USING (a)"}], says: [subquery]}
    - {steps: [{sql: "SELECT count(*) OVER (w) FROM input"}], says: [WINDOW]}
    - {steps: [{sql: "SELECT count(*) OVER (ORDER BY CAST(a AS DATE) RANGE 29 PRECEDING) FROM input"}], says: [INTERVAL]}
    - {steps: [{sql: "SELECT lag(length(a), 1, 0.5) OVER (ORDER BY a) FROM input"}], says: [coalesce]}
    - {steps: [{sql: "SELECT corr(DISTINCT length(a), length(a)) FROM input"}], says: [subquery]}
    - {steps: [{sql: "SELECT a FROM input AS o WHERE 0 IN (SELECT count(*) FROM input AS i WHERE i.a = o.a)"}], says: [value]}
    - {steps: [{sql: "SELECT a FROM input AS o WHERE EXISTS (SELECT 1 FROM input AS i WHERE i.a = o.a OFFSET 1)"}], says: [OFFSET]}

- name: a JSON string is its text beside other text
  files: {in.jsonl: "{\"zip\": \"060-0001\"}\n{\"zip\": 1000001}\n"}
  runs:
    - {steps: [{filter: "zip = '060-0001' AND zip LIKE '0%' AND zip IN ('060-0001', 'x')"}], rows: '{"zip":"060-0001"}'}
    - steps: [{sql: "SELECT substr(zip, 1, 3) AS a, zip || zip AS b, CAST(zip AS VARCHAR) AS c, coalesce(zip, 'x') AS d, coalesce(zip, zip) AS zip FROM input"}]
      rows: |
        {"a":"060","b":"060-0001060-0001","c":"060-0001","d":"060-0001","zip":"060-0001"}
        {"a":"100","b":"10000011000001","c":"1000001","d":"1000001","zip":1000001}
    - steps: [{derive: {zip: "CASE zip WHEN '060-0001' THEN zip ELSE 'other' END"}}]
      rows: "{\"zip\":\"060-0001\"}\n{\"zip\":\"other\"}"
    - steps: [{sql: "SELECT zip FROM input WHERE zip IN (SELECT '060-0001') UNION ALL SELECT 'x'"}]
      rows: "{\"zip\":\"060-0001\"}\n{\"zip\":\"x\"}"
    - steps: [{sql: "SELECT n FROM input JOIN (SELECT '060-0001' AS zip, 1 AS n) AS known USING (zip)"}]
      rows: '{"n":1}'
    - steps: [{derive: {zip: "concat(json_value(coalesce(zip, '{}'), 'a'), json_value(CASE WHEN true THEN zip END, '$'))"}}]
      rows: "{\"zip\":\"060-0001\"}\n{\"zip\":\"1000001\"}"
    - steps:
        - sql: >
            SELECT zip FROM input WHERE EXISTS (SELECT 1 FROM (SELECT '060-0001' AS known) WHERE known = zip)
            AND '060-0001' = (SELECT zip FROM input LIMIT 1)
      rows: '{"zip":"060-0001"}'

- name: arithmetic has a higher precedence than concatenation
  files: {in.jsonl: '{"id":7}'}
  runs:
    - steps:
        - derive:
            remainder: "'a' || id % 3"
            prefix: "id + 1 || 'a'"
            mixed: "'a' || id - 1 - 2 * 2 || '-' || 1 + id / 2 * 3 || 'z'"
            product: "'a' || id * 2 + 1"
            negated: "'a' || -id + 1"
            is_distinct: "'a8' IS DISTINCT FROM 'a' || id + 1"
      rows: '{"id":7,"remainder":"a1","prefix":"8a","mixed":"a2-10z","product":"a15","negated":"a-6","is_distinct":false}'
    - steps: [{sql: "SELECT 'g' || id % 3 AS bucket, count(*) + 1 || '!' AS total FROM input WHERE 'a' || id + 1 = 'a8' GROUP BY 'g' || id % 3"}]
      rows: '{"bucket":"g1","total":"2!"}'
    - {steps: [{derive: {nested: "('a' || id) % 3"}}], exit: 2}
