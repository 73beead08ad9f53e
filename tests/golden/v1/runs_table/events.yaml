# Before the dumps were taken, this ran once, and then `hakobu state events.yaml --set 10` did.
source: {database: {url: "sqlite:source.db", table: events}}
incremental: {column: id}
sink: {database: {url: "${env.TARGET_URL}", table: events, mode: append}}
