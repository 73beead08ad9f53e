source: {database: {url: "sqlite:shop.db", table: orders}}
incremental: {column: id}
steps: [{columns: [id]}]
constants: {run: "${run.id}"}
sink: {file: {path: "-", header: false}}
