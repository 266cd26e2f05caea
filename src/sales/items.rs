//! A sale's items, and how one item of a document changes one of them.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::domain::{Currency, Money, Refusal, Sku, Stay, check_text, ensure_field};

const MAX_STOCK: u32 = 1_000_000_000;
/// Ten years of one room type.
const MAX_NIGHTS: usize = 3660;

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub name: Option<String>,
    /// For one unit, or for one night of a room.
    pub price: Money,
    pub supply: Supply,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Supply {
    Goods {
        total: u32,
    },
    /// A night that is not listed is not for sale.
    Nights(BTreeMap<Date, Night>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Night {
    pub total: u32,
    /// Replaces the item's price for this night.
    pub price: Option<Money>,
}

impl Item {
    /// The total of each of its cells, by night.
    pub fn totals(&self) -> Vec<(Option<Date>, u32)> {
        match &self.supply {
            Supply::Goods { total } => vec![(None, *total)],
            Supply::Nights(nights) => nights.iter().map(|(date, night)| (Some(*date), night.total)).collect(),
        }
    }
}

/// A new item needs `price`, and `stock` or `nights`. An update changes only what it names.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ItemDocument {
    pub sku: Sku,
    pub name: Option<String>,
    /// A decimal string.
    pub price: Option<String>,
    /// The total, including what is held or sold.
    pub stock: Option<u32>,
    pub nights: Option<Vec<NightsDocument>>,
    /// Deletes the item. Refused while any of it is held or sold.
    #[serde(default)]
    pub remove: bool,
}

/// The nights from `from` up to, but without, `until`.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NightsDocument {
    pub from: Date,
    pub until: Date,
    pub stock: u32,
    pub price: Option<String>,
}

impl ItemDocument {
    /// `at` is this item's path in its document, for refusals.
    pub(super) fn applied_to(&self, old: Option<&Item>, currency: Currency, at: &str) -> Result<Item, Refusal> {
        let invalid = |field: &str, why: &str| Refusal::invalid(format!("{at}.{field}"), why);
        if let Some(name) = &self.name {
            check_text(name, 500).map_err(|why| invalid("name", &why))?;
        }
        let price = price(self.price.as_deref(), currency, at)?.or(old.map(|old| old.price));
        let price = price.ok_or_else(|| invalid("price", "a new item needs a price"))?;
        let supply = match (self.stock, &self.nights, old.map(|old| &old.supply)) {
            (Some(_), Some(_), _) => return Err(invalid("nights", "an item has stock or nights, not both")),
            (Some(_), None, Some(Supply::Nights(_))) => return Err(invalid("stock", "this item is sold by the night")),
            (None, Some(_), Some(Supply::Goods { .. })) => {
                return Err(invalid("nights", "this item is not sold by the night"));
            }
            (None, None, None) => return Err(invalid("stock", "a new item needs stock or nights")),
            (None, None, Some(supply)) => supply.clone(),
            (Some(stock), None, _) => Supply::Goods { total: total(stock, at)? },
            (None, Some(ranges), Some(Supply::Nights(old))) => Supply::Nights(nights(old, ranges, currency, at)?),
            (None, Some(ranges), None) => Supply::Nights(nights(&BTreeMap::new(), ranges, currency, at)?),
        };
        Ok(Item { name: self.name.clone().or_else(|| old?.name.clone()), price, supply })
    }
}

fn nights(
    old: &BTreeMap<Date, Night>,
    ranges: &[NightsDocument],
    currency: Currency,
    at: &str,
) -> Result<BTreeMap<Date, Night>, Refusal> {
    let too_many = || Refusal::invalid(format!("{at}.nights"), format!("an item may have at most {MAX_NIGHTS} nights"));
    let mut named = BTreeMap::new();
    for (i, range) in ranges.iter().enumerate() {
        let at = format!("{at}.nights[{i}]");
        ensure_field(range.from.year() >= 2000, format_args!("{at}.from"), "must not be before 2000")?;
        ensure_field(range.until > range.from, format_args!("{at}.until"), "must be after `from`")?;
        let (total, price) = (total(range.stock, &at)?, price(range.price.as_deref(), currency, &at)?);
        for date in (Stay { check_in: range.from, check_out: range.until }).nights() {
            let night = Night { total, price: price.or_else(|| old.get(&date)?.price) };
            ensure_field(named.insert(date, night).is_none(), &at, format_args!("{date} is in an earlier range too"))?;
            if named.len() > MAX_NIGHTS {
                return Err(too_many());
            }
        }
    }
    let mut all = old.clone();
    all.append(&mut named);
    if all.len() > MAX_NIGHTS { Err(too_many()) } else { Ok(all) }
}

fn total(stock: u32, at: &str) -> Result<u32, Refusal> {
    ensure_field(stock <= MAX_STOCK, format_args!("{at}.stock"), format_args!("must be at most {MAX_STOCK}"))
        .map(|()| stock)
}

fn price(text: Option<&str>, currency: Currency, at: &str) -> Result<Option<Money>, Refusal> {
    text.map(|text| currency.parse(text)).transpose().map_err(|why| Refusal::invalid(format!("{at}.price"), why))
}
