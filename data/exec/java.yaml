# A transform in Java 17, with JSON Lines and no libraries.
source:
  file: {path: people.csv}
steps:
  - exec: {command: [java, AddDomain.java], format: jsonl}
sink:
  file: {path: "-"}
