source: {file: {path: in/}}
incremental: {files: true}
sink: {file: {path: "-", header: false}}
