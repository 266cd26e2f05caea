//! A sale document as a TOML file, which also names the sale.

use serde_json::{Map, Value};

use super::SaleDocument;
use crate::domain::{Code, Refusal, SaleId};

impl SaleDocument {
    pub fn from_toml(text: &str) -> Result<(SaleId, Self), Refusal> {
        let table: toml::Table = text.parse().map_err(|error| Code::MalformedRequest.because(format!("{error}")))?;
        let mut members = members(table);
        let id = members.remove("id");
        let id =
            id.as_ref().and_then(Value::as_str).ok_or("the file must name its sale, as in id = \"spring\"".to_owned());
        Ok((id.and_then(str::parse).map_err(|why| Refusal::invalid("id", why))?, Self::parse(members)?))
    }
}

fn members(table: toml::Table) -> Map<String, Value> {
    table.into_iter().map(|(name, value)| (name, json(value))).collect()
}

/// Dates and times may be written bare or quoted.
fn json(value: toml::Value) -> Value {
    match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(values) => values.into_iter().map(json).collect(),
        toml::Value::Table(table) => members(table).into(),
        // JSON would turn `inf` and `nan` into null, which means "no limit".
        toml::Value::Float(number) if !number.is_finite() => number.to_string().into(),
        scalar => serde_json::json!(scalar),
    }
}
