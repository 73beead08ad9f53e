//! Job definitions as JSON values, from either of their two forms.

use hcl::eval::{Context, Evaluate};
use hcl::{Body, Expression, ObjectKey};
use serde_json::{Map, Value, json};

use crate::import::Misread;
use crate::import::attributes::UNKNOWN;

/// Each with a name to fall back on.
pub fn definitions(text: &str) -> Result<Vec<(String, Value)>, Misread> {
    if text.trim_start().starts_with(['{', '[']) {
        let json: Value = serde_json::from_str(text)
            .map_err(|error| Misread::at(error.line(), format!("this is not valid JSON: {error}")))?;
        let listed = json.get("items").unwrap_or(&json);
        let listed = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
        let jobs: Vec<_> = listed.iter().map(|job| ("job".to_owned(), job.clone())).collect();
        return if jobs.is_empty() { Err(Misread::at(1, "there is no job definition in this JSON")) } else { Ok(jobs) };
    }
    let body = hcl::parse(text).map_err(|error| match error {
        hcl::Error::Parse(error) => {
            Misread::at(error.location().line(), format!("this is not Terraform, JSON or XML: {}", error.message()))
        }
        other => Misread::at(1, other),
    })?;
    let mut context = Context::new();
    let default = |block: &hcl::Block| {
        Some((
            block.labels().first()?.as_str().to_owned(),
            block
                .body()
                .attributes()
                .find(|attribute| attribute.key() == "default")?
                .expr()
                .evaluate(&Context::new())
                .ok()?,
        ))
    };
    context.declare_var(
        "var",
        body.blocks().filter(|block| block.identifier() == "variable").filter_map(default).collect::<hcl::Map<_, _>>(),
    );
    let locals =
        body.blocks().filter(|block| block.identifier() == "locals").flat_map(|block| block.body().attributes());
    let locals: hcl::Map<_, _> =
        locals.filter_map(|local| Some((local.key().to_owned(), local.expr().evaluate(&context).ok()?))).collect();
    context.declare_var("local", locals);
    let is_job = |block: &&hcl::Block| {
        block.identifier() == "resource"
            && block.labels().first().is_some_and(|kind| kind.as_str() == "trocco_job_definition")
    };
    let job = |block: &hcl::Block| {
        (block.labels().last().map_or("job", |name| name.as_str()).to_owned(), of_body(block.body(), &context))
    };
    let jobs: Vec<_> = body.blocks().filter(is_job).map(job).collect();
    if jobs.is_empty() {
        Err(Misread::at(1, "there is no `resource \"trocco_job_definition\"` in this file"))
    } else {
        Ok(jobs)
    }
}

fn of_body(body: &Body, context: &Context) -> Value {
    let attributes =
        body.attributes().map(|attribute| (attribute.key().to_owned(), of_expression(attribute.expr(), context)));
    let mut members: Map<_, _> = attributes.collect();
    for block in body.blocks() {
        let (key, value) = match (block.identifier(), block.labels()) {
            ("dynamic", [key]) => (key.as_str(), json!(format!("{UNKNOWN}dynamic \"{}\"", key.as_str()))),
            (key, _) => (key, of_body(block.body(), context)),
        };
        match members.get_mut(key) {
            Some(Value::Array(earlier)) => earlier.push(value),
            Some(earlier) => *earlier = json!([earlier.take(), value]),
            None => drop(members.insert(key.to_owned(), value)),
        }
    }
    members.into()
}

fn of_expression(expression: &Expression, context: &Context) -> Value {
    let key = |key: &ObjectKey| {
        if let ObjectKey::Expression(Expression::String(text)) = key { text.clone() } else { key.to_string() }
    };
    match expression {
        Expression::Array(items) => items.iter().map(|item| of_expression(item, context)).collect(),
        Expression::Object(members) => {
            members.iter().map(|(name, value)| (key(name), of_expression(value, context))).collect()
        }
        other => other
            .evaluate(context)
            .ok()
            .and_then(|value| serde_json::to_value(value).ok())
            .unwrap_or_else(|| json!(format!("{UNKNOWN}{other}"))),
    }
}
