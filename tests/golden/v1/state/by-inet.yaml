source: {database: {url: "sqlite:shop.db", table: visits}}
incremental: {column: id}
sink: {file: {path: "-", header: false}}
