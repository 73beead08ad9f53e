//! Converts an XML document to the values that [`Attribute`] tracks.
//!
//! An element becomes an object. It has `@name` for each attribute, [`TEXT_KEY`] for its text, and under each
//! child's name the list of those children.

use roxmltree::{Document, Node};
use serde_json::{Value, json};

use crate::import::Misread;
use crate::import::attributes::{Attribute, LINE_KEY};

pub const TEXT_KEY: &str = "#text";
/// An ETL file nests six levels deep.
const MAX_DEPTH: usize = 32;

/// Returns the document as an object whose only member lists the root element.
pub fn parse_document(text: &str) -> Result<Value, Misread> {
    let document = Document::parse(text)
        .map_err(|error| Misread::at(error.pos().row as usize, format!("this is not valid XML: {error}")))?;
    let line_starts: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset + 1).collect();
    convert_element(document.root(), &line_starts, 0)
}

fn convert_element(element: Node, line_starts: &[usize], depth: usize) -> Result<Value, Misread> {
    let line = line_starts.partition_point(|start| *start <= element.range().start) + 1;
    if depth > MAX_DEPTH {
        return Err(Misread::at(line, format!("elements are nested more than {MAX_DEPTH} levels deep")));
    }

    let mut object = json!({LINE_KEY: line});
    for attribute in element.attributes() {
        object[format!("@{}", attribute.name())] = json!(attribute.value());
    }
    let text: String = element.children().filter(Node::is_text).filter_map(|child| child.text()).collect();
    object[TEXT_KEY] = json!(text.trim());

    for child in element.children().filter(Node::is_element) {
        let converted = convert_element(child, line_starts, depth + 1)?;
        match &mut object[child.tag_name().name()] {
            Value::Array(siblings) => siblings.push(converted),
            absent => *absent = Value::Array(vec![converted]),
        }
    }
    Ok(object)
}

/// Returns the first child element called `name`. A second one stays unconsumed.
pub fn find_child<'a>(parent: &Attribute<'a>, name: &str) -> Option<Attribute<'a>> {
    parent.get(name).list_objects().into_iter().next()
}

/// Returns the elements called `item_name` in the children called `list_name`.
pub fn list_grandchildren<'a>(parent: &Attribute<'a>, list_name: &str, item_name: &str) -> Vec<Attribute<'a>> {
    parent.get(list_name).list_objects().iter().flat_map(|list| list.get(item_name).list_objects()).collect()
}
