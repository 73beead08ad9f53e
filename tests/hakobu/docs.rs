//! Runs the examples in the README and `docs/`. A page's blocks share one folder, which has a copy of `data/`.
//!
//! The word after a block's language says what to do with it:
//!
//! - `file=NAME`: save it
//! - `input`, `steps`, `output`: run the steps on the input, and expect the output
//! - `pipeline`, `source`, `sink`: it must be a valid pipeline or that part of one
//! - a `console` block: run each `$` line, and expect the text below it on standard output

#[path = "../../examples/library.rs"]
mod library;

use hakobu_engine::{Document, Pipeline, Settings};

use crate::support::{Scratch, files_below, repository};

#[test]
fn examples() {
    let pages = files_below(&repository().join("docs"))
        .into_iter()
        .filter(|name| name.ends_with(".md"))
        .map(|name| format!("docs/{name}"));
    let checked: usize = pages.chain(["README.md".to_owned()]).map(|page| run_page(&page)).sum();
    assert!(checked >= 115, "only {checked} examples were found");
}

#[test]
fn the_library_example() {
    library::main().unwrap();
    let page = std::fs::read_to_string(repository().join("docs/library.md")).unwrap();
    let example = std::fs::read_to_string(repository().join("examples/library.rs")).unwrap();
    for block in page.split("```rust\n").skip(1) {
        for line in block.lines().take_while(|line| *line != "```") {
            assert!(example.contains(line.trim()), "docs/library.md shows a line that the example lacks: {line}");
        }
    }
}

fn run_page(page: &str) -> usize {
    let scratch = Scratch::new();
    for name in files_below(&repository().join("data"))
        .iter()
        .filter(|name| !name.contains(".hakobu") && !name.contains("/out/"))
    {
        scratch.write(&format!("data/{name}"), std::fs::read(repository().join("data").join(name)).unwrap());
    }
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let (mut input, mut steps, mut checked) = (String::new(), "", 0);
    for block in text.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        let (language, role) = info.split_once(' ').unwrap_or((info, ""));
        eprintln!("{page}: {info}: {}", body.lines().next().unwrap_or_default());
        match (language, role) {
            (_, "input") => {
                input = format!("in.{language}");
                scratch.write(&input, body);
            }
            (_, "steps") => steps = body,
            (_, "output") => {
                scratch.write("job.yaml", format!("source: {{file: {{path: {input}}}}}\nsink: {{file: {{path: '-', format: {language}}}}}\nsteps:\n{steps}"));
                assert_eq!(
                    scratch.hakobu(&["run", "job.yaml", "--now", "2026-03-09T02:00:00+09:00"]).succeeds().stdout,
                    body
                );
            }
            (_, "pipeline") => assert_valid(body),
            (_, "source") => assert_valid(&format!("{body}sink: {{file: {{path: out.csv}}}}")),
            (_, "sink") => assert_valid(&format!("{body}source: {{file: {{path: in.csv}}}}")),
            ("console", _) => run_console(&scratch, body),
            _ if role.starts_with("file=") => scratch.write(&role[5..], body),
            ("yaml" | "csv" | "jsonl", _) => panic!("{page}: this block does not say how it is tested"),
            _ => continue,
        }
        checked += 1;
    }
    checked
}

fn assert_valid(pipeline: &str) {
    let document = Document::parse(&pipeline.replace("${env.", "${env_"), "example.yaml".as_ref()).unwrap();
    let names = document.text.split("${env_").skip(1).map(|rest| format!("env_{}", rest.split('}').next().unwrap()));
    let settings = Settings { vars: names.map(|name| (name, "value".to_owned())).collect(), ..Settings::default() };
    for transfer in Pipeline::new(&document, &settings, 1).unwrap().transfers {
        transfer.sink.check().unwrap();
    }
}

fn run_console(scratch: &Scratch, block: &str) {
    for entry in format!("\n{block}").split("\n$ ").skip(1) {
        let (command, expected) = entry.split_once('\n').unwrap_or((entry, ""));
        let command = command.replace("cargo run --", "hakobu");
        let fails = expected.starts_with("error: ");
        let outcome = scratch.shell(&command);
        assert_eq!(outcome.status != 0, fails, "{command}: {}", outcome.said);
        assert_eq!(if fails { &outcome.said } else { &outcome.stdout }.trim_end(), expected.trim_end(), "{command}");
    }
}
