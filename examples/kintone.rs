//! Runs `data/kintone/pipeline.yaml` against a simulated app on loopback, and shows the records that it ends with.
#![allow(clippy::unwrap_used, reason = "the simulator is test code")]

#[path = "../tests/hakobu/support/kintone/mod.rs"]
mod simulator;

use std::path::Path;

use hakobu_engine::Settings;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (folder, state) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("data/kintone"), tempfile::tempdir()?);
    let kintone = simulator::Simulator::start(&serde_json::from_slice(&std::fs::read(folder.join("app.json"))?)?);
    let vars = vec![("url".to_owned(), kintone.url.clone()), ("token".to_owned(), simulator::TOKEN.to_owned())];
    let report = hakobu_engine::run(
        &folder.join("pipeline.yaml"),
        &Settings { vars, state_dir: Some(state.path().into()), ..Settings::default() },
    );
    report.error.map_or(Ok(()), Err)?;
    for record in kintone.app().plain_records() {
        println!("{} {} {}", record["case_id"], record["company"], record["history"]);
    }
    Ok(())
}
