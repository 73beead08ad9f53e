# Before the dumps were taken, this ran for the sites A and B, and then failed once for A.
timezone: Asia/Tokyo
container: /Sites/${site}
source: {database: {url: "sqlite:source.db", table: visits, where: "site = ${site}"}}
incremental: {column: modified}
sink: {database: {url: "${env.TARGET_URL}", table: visits, mode: append}}
