//! A workbook's archive: which sheets it has, and where its parts are.

use std::io::Read;

use hakobu_sql::{Error, Result};
use zip::ZipArchive;

use super::xml::{Part, damaged};
use crate::file::storage::Section;

/// The start of an encrypted workbook, and of an .xls file.
const COMPOUND_FILE: [u8; 4] = [0xD0, 0xCF, 0x11, 0xE0];

#[derive(Clone)]
pub struct Archive(ZipArchive<Section>);

pub struct Workbook {
    pub archive: Archive,
    /// Those with cells, and not charts.
    pub sheets: Vec<Sheet>,
    pub counts_from_1904: bool,
    pub strings_path: Option<String>,
    pub styles_path: Option<String>,
}

pub struct Sheet {
    pub name: String,
    pub is_visible: bool,
    pub path: String,
}

/// From one part to another.
struct Link {
    id: String,
    kind: String,
    path: String,
}

impl Archive {
    fn open(file: Section) -> Result<Self> {
        let mut start = [0; 4];
        if file.clone().read_exact(&mut start).is_ok() && start == COMPOUND_FILE {
            return Err(Error::failed("it has a password, or the old .xls format. Save it as .xlsx with no password"));
        }
        ZipArchive::new(file).map(Self).map_err(|_| {
            Error::failed("it is empty, cut short or not an .xlsx workbook. Save it again as .xlsx, or set `format`")
        })
    }

    /// An empty part counts as none.
    fn find(&mut self, path: &str) -> Option<usize> {
        let is_named = |name: &[u8]| resolve("", &String::from_utf8_lossy(name)).eq_ignore_ascii_case(path);
        let index = self.0.file_names_raw().position(is_named)?;
        self.0.by_index_raw(index).map_or(true, |entry| entry.size() > 0).then_some(index)
    }

    pub fn part(&mut self, path: &str) -> Result<Part<'_>> {
        let index = self.find(path).ok_or_else(|| damaged(format!("it lacks {path}")))?;
        Part::open(self.0.by_index(index).map_err(damaged)?)
    }

    fn links_from(&mut self, path: &str) -> Result<Vec<Link>> {
        let (_, name) = path.rsplit_once('/').unwrap_or(("", path));
        let mut part = self.part(&resolve(path, &format!("_rels/{name}.rels")))?;
        let links = part.all("Relationship")?.into_iter().map(|link| {
            let kind = link.text("Type")?.rsplit('/').next().unwrap_or_default().to_owned();
            Ok(Link { id: link.text("Id")?, kind, path: resolve(path, &link.text("Target")?) })
        });
        part.finish().and_then(|()| links.collect())
    }
}

impl Workbook {
    pub fn open(file: Section) -> Result<Self> {
        let mut archive = Archive::open(file)?;
        let main = archive.links_from("")?.into_iter().find(|link| link.kind == "officeDocument");
        let main = main.ok_or_else(|| damaged("it has no main part"))?.path;
        let links = archive.links_from(&main)?;
        let (mut part, mut tags, mut counts_from_1904) = (archive.part(&main)?, Vec::new(), false);
        while let Some(child) = part.enter()? {
            if child.name() == "workbookPr" {
                counts_from_1904 = matches!(child.text("date1904")?.as_str(), "1" | "true");
            }
            if child.name() == "sheets" { tags = part.all("sheet")? } else { part.leave()? }
        }
        part.finish()?;
        let mut sheets = Vec::new();
        for tag in tags {
            let (id, is_visible) = (tag.text("id")?, matches!(tag.text("state")?.as_str(), "" | "visible"));
            match links.iter().find(|link| link.id == id) {
                Some(link) if link.kind == "worksheet" => {
                    sheets.push(Sheet { name: tag.text("name")?, is_visible, path: link.path.clone() });
                }
                None if is_visible => return Err(damaged("a sheet has no part")),
                _ => {}
            }
        }
        // Some writers leave out these links, or get them wrong.
        let mut path_of = |kind: &str| {
            let linked = links.iter().filter(|link| link.kind == kind).map(|link| link.path.clone());
            linked.chain([resolve(&main, &format!("{kind}.xml"))]).find(|path| archive.find(path).is_some())
        };
        let (strings_path, styles_path) = (path_of("sharedStrings"), path_of("styles"));
        if styles_path.is_none() && links.iter().any(|link| link.kind == "styles") {
            return Err(damaged("it lacks its styles, which tell dates from numbers"));
        }
        Ok(Self { archive, sheets, counts_from_1904, strings_path, styles_path })
    }
}

/// The path in the archive of what the part at `from` calls `target`. Some writers use backslashes.
fn resolve(from: &str, target: &str) -> String {
    let target = percent_encoding::percent_decode_str(target).decode_utf8_lossy();
    let mut steps: Vec<&str> = if target.starts_with(['/', '\\']) { Vec::new() } else { from.split('/').collect() };
    steps.pop();
    for step in target.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            step => steps.push(step),
        }
    }
    steps.join("/")
}
