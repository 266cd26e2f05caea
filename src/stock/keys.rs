//! Spells every Redis key and field of a sale. The sale's id is the hash tag, so they share a shard.

use compact_str::{CompactString, format_compact};

use crate::domain::{Cell, Fingerprint, SaleId};

#[derive(Clone, Debug)]
pub struct Keys {
    /// A hash. `version` is there only once a load has finished, and `seal` only while sealed.
    /// `epoch`, `seq`, `link` and `returned` are its place in history. `taken - settled` holds
    /// wait in the journal. `available` sums the cells. `used_at` puts off unloading.
    pub state: String,
    /// Units on sale, by [`cell_field`]. This hash and the next two keep the epoch in the field "".
    pub cells: String,
    /// Units held plus bought, by buyer.
    pub buyers: String,
    /// The [`print`] of each place that has bought, or `-` for one that may not any more.
    pub spent: String,
    /// A stream of the holds that the ledger has yet to take.
    pub journal: String,

    pub line: String,
    pub present: String,
    pub leases: String,
    pub offers: String,
    /// A sorted set of the places with an unspent token.
    pub tokens: String,
    pub places: String,
    pub promises: String,
}

impl Keys {
    pub fn new(namespace: &str, sale: &SaleId) -> Self {
        let key = |name: &str| format!("{namespace}:{{{sale}}}:{name}");
        Self {
            state: key("state"),
            cells: key("cells"),
            buyers: key("buyers"),
            spent: key("spent"),
            journal: key("journal"),
            line: key("line"),
            present: key("present"),
            leases: key("leases"),
            offers: key("offers"),
            tokens: key("tokens"),
            places: key("places"),
            promises: key("promises"),
        }
    }

    /// What a load replaces.
    pub fn of_stock(&self) -> [&str; 5] {
        [&self.state, &self.cells, &self.buyers, &self.spent, &self.journal]
    }

    /// What outlives a load, and goes when the sale is unloaded.
    pub fn of_line(&self) -> Vec<&str> {
        vec![&self.line, &self.present, &self.leases, &self.offers, &self.tokens, &self.places, &self.promises]
    }
}

/// A SKU has no control characters, so the tab cannot be part of one.
pub fn cell_field(cell: &Cell) -> CompactString {
    match cell.night {
        Some(night) => format_compact!("{}\t{night}", cell.sku),
        None => cell.sku.as_str().into(),
    }
}

/// What a place was spent on: the request's fingerprint, and how often its stock was taken again.
pub fn print(fingerprint: Fingerprint, revival: i32) -> CompactString {
    match revival {
        0 => format_compact!("{:016x}", fingerprint.0),
        _ => format_compact!("{:016x}.{revival}", fingerprint.0),
    }
}
