# Makes a SQLite table of made-up participants, merges it into another under other names, and shows the result.
constants: {sourceVersion: schema1.0}
transfers:
  - name: set-up
    source:
      file: {path: participants.csv}
    steps:
      - cast: {column: ParticipantId, type: long}
      - cast: {column: StartDate, type: date}
    sink:
      database: {url: "sqlite:out/study.db", table: participants, mode: truncate}
  - name: subjects
    source:
      database: {url: "sqlite:out/study.db", table: participants}
    steps:
      - map: {ParticipantId: SubjectId, StartDate: Date, Gender: Sex}
    sink:
      database: {url: "sqlite:out/study.db", table: subjects, mode: merge, key: [SubjectId]}
  - name: show
    source:
      database: {url: "sqlite:out/study.db", table: subjects}
    sink:
      file: {path: "-"}
