//! A priced cart, and the stock cells that it takes.

use std::{collections::BTreeMap, fmt};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Money, Sku};

/// The unit of stock: goods have one cell, a room type has one for each night.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cell {
    pub sku: Sku,
    pub night: Option<Date>,
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.night {
            Some(night) => write!(f, "{} on {night}", self.sku),
            None => self.sku.fmt(f),
        }
    }
}

/// The nights from `check_in` up to, but without, `check_out`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stay {
    pub check_in: Date,
    pub check_out: Date,
}

impl Stay {
    pub fn nights(self) -> impl Iterator<Item = Date> {
        std::iter::successors(Some(self.check_in), |night| night.tomorrow().ok())
            .take_while(move |night| *night < self.check_out)
    }

    pub fn night_count(self) -> i32 {
        (self.check_out.duration_since(self.check_in).as_hours() / 24) as i32
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CartLine {
    pub sku: Sku,
    pub quantity: u32,
    /// The price of one unit, for its whole stay if it has one.
    pub price: Money,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stay: Option<Stay>,
}

impl CartLine {
    pub fn total(&self) -> Money {
        Money(self.price.0 * i64::from(self.quantity))
    }
}

/// Lines at the prices that applied when the hold was taken. The journal and the ledger store it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cart(pub Vec<CartLine>);

impl Cart {
    /// What counts against the buyer's limit.
    pub fn units(&self) -> i64 {
        self.0.iter().map(|line| i64::from(line.quantity)).sum()
    }

    /// Pricing has already refused a cart whose total is past `Money::MAX`.
    pub fn total(&self) -> Money {
        Money(self.0.iter().map(|line| line.total().0).sum())
    }

    /// The quantity taken from each cell, summed over the lines.
    pub fn cells(&self) -> BTreeMap<Cell, i64> {
        let mut cells = BTreeMap::new();
        self.add_cells(1, &mut cells);
        cells
    }

    /// Adds `times` this cart to a running sum.
    pub fn add_cells(&self, times: i64, cells: &mut BTreeMap<Cell, i64>) {
        for line in &self.0 {
            let mut add = |night: Option<Date>| {
                *cells.entry(Cell { sku: line.sku.clone(), night }).or_default() += times * i64::from(line.quantity);
            };
            match line.stay {
                Some(stay) => stay.nights().map(Some).for_each(add),
                None => add(None),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn overlapping_stays_are_summed_per_night_without_the_check_out_night() {
        let line = |from, until, quantity| CartLine {
            sku: "double".parse().unwrap(),
            quantity,
            price: Money(100),
            stay: Some(Stay { check_in: date(2027, 3, from), check_out: date(2027, 3, until) }),
        };
        let cells = Cart(vec![line(27, 29, 1), line(28, 30, 2)]).cells();
        let taken: Vec<_> = cells.iter().map(|(cell, quantity)| (cell.night.unwrap().day(), *quantity)).collect();
        assert_eq!(taken, [(27, 1), (28, 3), (29, 2)]);
    }
}
