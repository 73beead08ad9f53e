//! A window that builds on a named one, as in `OVER (w ORDER BY day)`. DataFusion would leave the named one out.

use datafusion::sql::sqlparser::ast::{
    Expr, Function, Ident, NamedWindowDefinition, NamedWindowExpr, OrderBy, Select, WindowSpec, WindowType,
};
use hakobu_sql::{Error, Result, names};

use super::clauses::{each_own_expression, refuse_if};

pub fn inherit(select: &mut Select, order: &mut Option<OrderBy>) -> Result<()> {
    let mut named = Vec::new();
    for NamedWindowDefinition(name, window) in std::mem::take(&mut select.named_window) {
        let mut whole = match window {
            NamedWindowExpr::WindowSpec(spec) => spec,
            NamedWindowExpr::NamedWindow(base) => same_as(base),
        };
        complete(&mut whole, &named)?;
        refuse_if(named.iter().any(|(other, _)| *other == name.value), "two windows have one name. Rename one")?;
        named.push((name.value, whole));
    }
    let in_call = |expression: &mut Expr| {
        let Expr::Function(Function { over: Some(window), .. }) = expression else { return Ok(()) };
        let mut whole = match window.clone() {
            WindowType::WindowSpec(spec) => spec,
            WindowType::NamedWindow(base) => same_as(base),
        };
        complete(&mut whole, &named).map(|()| *window = WindowType::WindowSpec(whole))
    };
    each_own_expression(select, in_call)?;
    each_own_expression(order, in_call)
}

fn same_as(base: Ident) -> WindowSpec {
    WindowSpec { window_name: Some(base), partition_by: Vec::new(), order_by: Vec::new(), window_frame: None }
}

fn complete(window: &mut WindowSpec, named: &[(String, WindowSpec)]) -> Result<()> {
    let Some(name) = window.window_name.take() else { return Ok(()) };
    let position = names::position(&name.value, named.iter().map(|(name, _)| name.as_str()));
    let base = position.map(|position| named[position].1.clone()).ok_or_else(|| {
        Error::invalid(format!("no window `{}` is defined before its use. Add it with WINDOW … AS (…)", name.value))
    })?;
    if !window.partition_by.is_empty() || !window.order_by.is_empty() && !base.order_by.is_empty() {
        return Err(Error::invalid(format!(
            "a window that builds on `{}` may add an ORDER BY or a frame, but not change its keys",
            name.value
        )));
    }
    window.partition_by = base.partition_by;
    window.order_by.extend(base.order_by);
    window.window_frame = window.window_frame.take().or(base.window_frame);
    Ok(())
}
