//! The difference between two versions of a sale, for people and for the stores.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use serde_json::{Value, json};

use super::{Item, Sale, Supply};
use crate::domain::{Cell, Currency, Sku};

/// One value that an edit changes. `null` stands for "not there".
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// Such as `admission.rate` or `items.cap.stock`.
    pub path: String,
    pub before: Value,
    pub after: Value,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.before, &self.after) {
            (Value::Null, after) => write!(f, "+ {}: {after}", self.path),
            (before, Value::Null) => write!(f, "- {}: {before}", self.path),
            (before, after) => write!(f, "~ {}: {before} -> {after}", self.path),
        }
    }
}

impl Sale {
    /// Each item that differs from `old`, before and after.
    pub fn changed_items<'a>(
        &'a self,
        old: Option<&'a Sale>,
    ) -> impl Iterator<Item = (&'a Sku, Option<&'a Item>, Option<&'a Item>)> {
        let kept = self.items.iter().map(move |(sku, item)| (sku, old.and_then(|old| old.items.get(sku)), Some(item)));
        let removed = old.into_iter().flat_map(|old| &old.items).filter(|(sku, _)| !self.items.contains_key(*sku));
        kept.chain(removed.map(|(sku, item)| (sku, Some(item), None))).filter(|(_, before, after)| before != after)
    }

    /// By how much the total of each cell differs from `old`.
    pub fn total_changes(&self, old: Option<&Sale>) -> BTreeMap<Cell, i64> {
        let mut changes: BTreeMap<Cell, i64> = BTreeMap::new();
        for (sku, before, after) in self.changed_items(old) {
            for (item, sign) in [(before, -1), (after, 1)] {
                for (night, total) in item.map(Item::totals).unwrap_or_default() {
                    *changes.entry(Cell { sku: sku.clone(), night }).or_default() += sign * i64::from(total);
                }
            }
        }
        changes.retain(|_, by| *by != 0);
        changes
    }

    pub fn changes(&self, old: Option<&Sale>) -> Vec<Change> {
        let mut changes = Vec::new();
        compare("", &json!(old.map(|old| &old.settings)), &json!(self.settings), &mut changes);
        compare("paused", &json!(old.is_some_and(|old| old.paused)), &json!(self.paused), &mut changes);
        for (sku, before, after) in self.changed_items(old) {
            let [before, after] =
                [before, after].map(|item| item.map_or(Value::Null, |item| shown(item, self.settings.currency)));
            compare(&format!("items.{sku}"), &before, &after, &mut changes);
        }
        changes
    }
}

fn shown(item: &Item, currency: Currency) -> Value {
    let mut shown = json!({"name": item.name, "price": currency.format(item.price)});
    match &item.supply {
        Supply::Goods { total } => shown["stock"] = json!(total),
        Supply::Nights(nights) => {
            for (date, night) in nights {
                shown[date.to_string()] = json!({
                    "stock": night.stock(),
                    "price": night.price.map(|price| currency.format(price)),
                    "min_stay": Some(night.min_stay).filter(|nights| *nights > 1),
                    "stop_sell": night.stop_sell.then_some(true),
                    "out_of_service": Some(night.out_of_service).filter(|rooms| *rooms > 0),
                });
            }
        }
    }
    shown
}

fn compare(path: &str, before: &Value, after: &Value, changes: &mut Vec<Change>) {
    if before == after {
        return;
    }
    if !before.is_object() && !after.is_object() {
        return changes.push(Change { path: path.to_owned(), before: before.clone(), after: after.clone() });
    }
    let names: std::collections::BTreeSet<&String> =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|members| members.keys()).collect();
    for name in names {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        compare(&path, &before[name], &after[name], changes);
    }
}
