//! Names the variables that stand for connections, which job files refer to but do not define.

use std::collections::HashMap;

#[derive(Default)]
pub struct ConnectionNames {
    /// For each base name, the connections that use it, in order of first use.
    connections: HashMap<&'static str, Vec<String>>,
}

impl ConnectionNames {
    /// Returns `base_name` for the first distinct `connection`, then `base_name_2` and so on.
    pub fn assign_name(&mut self, base_name: &'static str, connection: &str) -> String {
        let known = self.connections.entry(base_name).or_default();
        let index = known.iter().position(|other| other == connection).unwrap_or_else(|| {
            known.push(connection.to_owned());
            known.len() - 1
        });

        if index == 0 { base_name.to_owned() } else { format!("{base_name}_{}", index + 1) }
    }
}
