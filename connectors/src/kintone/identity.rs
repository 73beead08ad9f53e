//! What incremental runs need to know of kintone: what distinguishes two sources, and whether a sink appends.

use hakobu_sql::Result;

use super::client::base_url;
use super::options::Mode;
use super::{KintoneSinkOptions, KintoneSourceOptions};

impl KintoneSourceOptions {
    /// Returns the host and the app, in the positions of a database's server and table.
    pub fn get_qualified_name(&self) -> Result<[Option<String>; 3]> {
        let access = self.access();
        let host = base_url(&access)?.host_str().map(str::to_owned);
        Ok([host, None, Some(access.app.to_string())])
    }

    /// Returns the other settings that select the rows, by name.
    pub fn list_selectors(&self) -> Result<Vec<(&'static str, String)>> {
        let port = base_url(&self.access())?.port_or_known_default().unwrap_or_default();
        let query = self.query.as_ref().map_or("", |query| query.text.trim());
        let table = self.table.clone().unwrap_or_default();
        Ok(vec![("url", port.to_string()), ("query", query.to_owned()), ("table", table)])
    }
}

impl KintoneSinkOptions {
    /// Returns whether a row that is sent again becomes a second record.
    pub fn is_insert(&self) -> bool {
        self.mode == Mode::Insert
    }
}
