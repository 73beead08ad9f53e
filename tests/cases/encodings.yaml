# The encodings that `copy` and `init` detect.
- name: a statement in half-width kana is Shift_JIS
  files:
    in.csv: {head: "no,payer\r\n", line: "{i},ﾌﾘｺﾐ ｶ)ﾐﾎﾝｼﾖｳｼﾞ\r\n", times: 60, encoding: cp932}
  command: [copy, in.csv, out.jsonl, --where, no = 1]
  rows: '{"no":1,"payer":"ﾌﾘｺﾐ ｶ)ﾐﾎﾝｼﾖｳｼﾞ"}'

- name: a short kanji header is Shift_JIS
  command: [copy, in.csv, out.jsonl]
  runs:
    - {files: {in.csv: {text: "id,住所\n1,a\n", encoding: cp932}}, rows: '{"id":1,"住所":"a"}'}
    - {files: {in.csv: {text: "id,数\n1,a\n", encoding: cp932}}, rows: '{"id":1,"数":"a"}'}
    - {files: {in.csv: {text: "年,月\n1,2\n", encoding: cp932}}, rows: '{"年":1,"月":2}'}
    - {files: {in.csv: {text: "id,単価\n1,2\n", encoding: cp932}}, rows: '{"id":1,"単価":2}'}

- name: other encodings are still detected
  command: [copy, in.csv, out.jsonl]
  runs:
    - {files: {in.csv: {text: "名前,住所\nやまだ,東京都\n", encoding: euc-jp}}, rows: '{"名前":"やまだ","住所":"東京都"}'}
    - {files: {in.csv: {text: "name,city\nJosé,Besançon\n", encoding: windows-1252}}, rows: '{"name":"José","city":"Besançon"}'}
