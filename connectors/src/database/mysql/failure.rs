//! Which of the server's errors are about a row, and which end the run.

use hakobu_sql::Error;

use crate::database::connection::{Failure, refusal};
use crate::network;

const UNTRUSTED: &str = ". For a private certificate, add ssl-ca=FILE to `url`. The one that MySQL makes for itself names no \
    host, so give the server another, or do without TLS by ssl-mode=DISABLED";

impl From<mysql_async::Error> for Failure {
    fn from(error: mysql_async::Error) -> Self {
        let server = match error {
            mysql_async::Error::Server(server) => server,
            mysql_async::Error::Io(error) if !error.to_string().contains("certificate") => {
                return Self::Unreachable(network::root_cause(&error));
            }
            other => {
                let why = network::explain(&other);
                let remedy = if why.contains("certificate") { UNTRUSTED } else { "" };
                return Error::failed(format!("{why}{remedy}")).into();
            }
        };
        let reason = match (server.code, server.state.get(..2).unwrap_or_default()) {
            (1062 | 1586, _) => refusal::DUPLICATE,
            (1048 | 1364, _) => refusal::NULL,
            (1451 | 1452, _) => refusal::FOREIGN_KEY,
            (3819 | 4025 | 1644, _) | (_, "23" | "45") => refusal::CHECK,
            (1265 | 1366 | 1118 | 1526 | 3140 | 3988 | 6136, _) | (_, "22" | "01") => refusal::VALUE,
            (1040 | 1053, _) => return Self::Unreachable(server.message),
            (3159, _) => return Error::failed("the server requires TLS. Add ssl-mode=REQUIRED to `url`").into(),
            (1054 | 1064, _) => {
                return Error::invalid(format!("MySQL does not accept the SQL: {}", server.message)).into();
            }
            _ => return Error::failed(format!("MySQL: {}", server.message)).into(),
        };
        refused(reason, server.message)
    }
}

pub fn refused(reason: &'static str, said: String) -> Failure {
    let named = ["for column ", "Column ", "Field "]
        .iter()
        .find_map(|lead| said.rsplit_once(lead)?.1.split(" at row").next()?.rsplit(['\'', '`']).nth(1));
    Failure::Refused {
        reason: reason.into(),
        column: named.filter(|_| reason != refusal::DUPLICATE).map(str::to_owned),
        said,
    }
}
