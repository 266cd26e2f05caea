//! Calls `lua/stock/reserve.lua`.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use anyhow::anyhow;
use compact_str::{CompactString, ToCompactString};
use indexmap::IndexSet;
use jiff::Timestamp;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::{Stock, buyer_field, cell_field, spent_value};
use crate::{
    domain::{Cart, Cell, Failure, Hold, Result, Sku, random_link},
    platform::{Script, config::HoldSettings},
    sales::{LimitedUnits, Sale},
};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../../../lua/stock/reserve.lua")));

/// The state of a sale that a gateway has checked against the ledger.
#[derive(Clone, Copy, Debug)]
pub struct VerifiedState {
    pub epoch: i64,
    pub version: i64,
    /// The last journal entry seen. A Redis without it has lost writes.
    pub seen: i64,
}

/// A cart that one or more requests of a batch ask for.
pub struct Claim {
    pub cart: Arc<Cart>,
    pub limit: Option<u32>,
    /// They are counted for every buyer, and checked unless the request is exempt.
    pub products: Vec<LimitedUnits>,
    pub is_exempt: bool,
    /// The units that it must leave in each of its cart's cells, in their order. Empty if there are none.
    pub kept: Vec<i64>,
}

impl Claim {
    /// For a cart without a product that has a limit.
    pub fn new(cart: Cart, limit: Option<u32>) -> Self {
        Self { cart: Arc::new(cart), limit, products: Vec::new(), is_exempt: false, kept: Vec::new() }
    }

    /// With the sale's limits. Staff are exempt from them.
    pub fn in_sale(sale: &Sale, cart: Cart, is_exempt: bool) -> Self {
        let limit = sale.settings.limit_per_buyer.filter(|_| !is_exempt);
        Self { products: sale.limited_units(&cart), is_exempt, ..Self::new(cart, limit) }
    }

    /// As the script takes them: each product, its units, and its limit or 0.
    fn product_arguments(&self) -> Vec<(&Sku, i64, u32)> {
        let limit = |limited: &LimitedUnits| if self.is_exempt { 0 } else { limited.limit };
        self.products.iter().map(|limited| (&limited.product, limited.units, limit(limited))).collect()
    }
}

pub struct Attempt<'a> {
    pub known: VerifiedState,
    pub now: Timestamp,
    pub expires_at: Timestamp,
    pub claims: &'a [Claim],
    pub holds: &'a [Hold],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Held,
    Replay,
    KeyReused,
    TokenSpent,
    NothingToReplay,
    LimitReached {
        used: i64,
    },
    /// `product` is an index into its claim's products.
    ProductLimitReached {
        product: usize,
        used: i64,
    },
    Short {
        cell: Cell,
        available: i64,
    },
}

pub struct Decided {
    /// The id of the journal entry, if anything was held.
    pub entry: Arc<str>,
    /// The id of the entry before it.
    pub link: String,
    pub seq: i64,
    /// Units still on sale in the whole sale.
    pub available: i64,
    pub verdicts: Vec<Verdict>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReserveReply<T = Decided> {
    Decided(T),
    /// The sale is sealed, missing, or not as the gateway knows it.
    Stale,
    /// The journal is too long or too old.
    Full,
}

/// The script's arguments, described in its header. They are sent as a list, because field names would add overhead to
/// a batch of one request. Indexes count from 1.
#[derive(Serialize)]
struct Call<'a> {
    /// These two as Redis spells them.
    epoch: CompactString,
    version: CompactString,
    seen: i64,
    /// Of the new entry.
    id: &'a str,
    now: i64,
    max_holds: u32,
    max_age_ms: u64,
    cells: Vec<CompactString>,
    /// Units, the limit or 0, then each cell's index and quantity.
    claims: Vec<Vec<i64>>,
    requests: Requests,
    products_of: BTreeMap<usize, Vec<(&'a Sku, i64, u32)>>,
    kept_of: BTreeMap<usize, &'a [i64]>,
}

/// The lists have an item for each request. The maps, keyed by request, have entries only for unusual requests.
#[derive(Default, Serialize)]
struct Requests {
    /// The index of its claim, or 0 if it may only replay.
    claim_of: Vec<usize>,
    spent_values: Vec<CompactString>,
    /// The requests' places, followed by any other first places of their guests.
    places: Vec<CompactString>,
    /// The buyer, unless that is a guest who takes stock at their first place for the first time.
    buyer_of: BTreeMap<usize, CompactString>,
    /// The first request with the same place.
    same_place: BTreeMap<usize, usize>,
    /// The index of a named guest's first place.
    first_place: BTreeMap<usize, usize>,
}

impl Requests {
    fn new(holds: &[Hold], claims: &[Claim]) -> Self {
        let mut places: Vec<CompactString> = holds.iter().map(|hold| hold.id.place().text()).collect();
        let mut indexes = FxHashMap::with_capacity_and_hasher(holds.len(), FxBuildHasher);
        let repeats = (1..).zip(&places).map(|(i, place)| (i, *indexes.entry(place.as_str()).or_insert(i)));
        let mut this = Self { same_place: repeats.filter(|(i, first)| i != first).collect(), ..Self::default() };
        let mut more_places = Vec::new();
        let request = |(i, hold): (usize, &Hold)| {
            let mut value = spent_value(hold.id.fingerprint(), hold.revival);
            match (hold.buyer.first_place_text(), hold.cart) {
                (Some(first), Some(claim)) if first == places[i - 1] && hold.revival == 0 => {
                    value.push('+');
                    value.push_str(&claims[claim].cart.units().to_compact_string());
                }
                (first, _) => {
                    this.buyer_of.insert(i, buyer_field(&hold.buyer));
                    let index = |first: &str| {
                        indexes.get(first).copied().unwrap_or_else(|| {
                            more_places.push(first.into());
                            places.len() + more_places.len()
                        })
                    };
                    this.first_place.extend(first.map(index).map(|index| (i, index)));
                }
            }
            (hold.cart.map_or(0, |claim| claim + 1), value)
        };
        let (claim_of, spent_values) = (1..).zip(holds).map(request).collect();
        places.extend(more_places);
        Self { claim_of, spent_values, places, ..this }
    }
}

#[derive(Deserialize)]
struct Packed {
    link: String,
    seq: i64,
    available: i64,
    verdicts: String,
    facts: Vec<i64>,
    product_facts: Vec<i64>,
}

impl Stock {
    /// For up to a few thousand holds, which is what Lua can pass to one command.
    pub async fn reserve(&self, attempt: Attempt<'_>, bounds: &HoldSettings) -> Result<ReserveReply> {
        let Attempt { known, now, expires_at, claims, holds } = attempt;
        let mut cells = IndexSet::<Cell, FxBuildHasher>::default();
        let mut flatten = |claim: &Claim| {
            let wanted = claim.cart.cells().into_iter();
            let wanted = wanted.flat_map(|(cell, quantity)| [cells.insert_full(cell).0 as i64 + 1, quantity]);
            [claim.cart.units(), claim.limit.unwrap_or(0).into()].into_iter().chain(wanted).collect()
        };
        let id = random_link();
        let with_products = (1..).zip(claims).filter(|(_, claim)| !claim.products.is_empty());
        let call = Call {
            epoch: known.epoch.to_compact_string(),
            version: known.version.to_compact_string(),
            seen: known.seen,
            id: &id,
            now: now.as_millisecond(),
            max_holds: bounds.journal_max_holds,
            max_age_ms: u64::from(bounds.journal_max_age_seconds) * 1000,
            claims: claims.iter().map(&mut flatten).collect(),
            cells: cells.iter().map(cell_field).collect(),
            requests: Requests::new(holds, claims),
            products_of: with_products.map(|(index, claim)| (index, claim.product_arguments())).collect(),
            kept_of: (1..).zip(claims.iter().map(|claim| &claim.kept[..])).filter(|it| !it.1.is_empty()).collect(),
        };
        let carts: Vec<&Cart> = claims.iter().map(|claim| &*claim.cart).collect();
        let mut requests = Vec::with_capacity(128 * (holds.len() + claims.len()));
        rmp_serde::encode::write(&mut requests, &(expires_at.as_millisecond(), carts, holds))
            .map_err(Failure::permanent)?;
        let [state, cell_key, buyers, spent, journal] = self.keys.of_stock();
        let keys = [state, cell_key, buyers, spent, journal, &self.keys.tokens, &self.keys.outcomes];
        let mut arguments = Vec::with_capacity(128 + 48 * holds.len());
        rmp_serde::encode::write(&mut arguments, &call).map_err(Failure::permanent)?;
        drop(call);
        let reply: Vec<u8> = self.redis.run_raw(&SCRIPT, &keys, &[&arguments, &requests]).await?;
        let packed: Packed = match rmp_serde::from_slice(&reply).map_err(Failure::permanent)? {
            ReserveReply::Decided(packed) => packed,
            ReserveReply::Stale => return Ok(ReserveReply::Stale),
            ReserveReply::Full => return Ok(ReserveReply::Full),
        };

        let (mut facts, mut product_facts) = (packed.facts.into_iter(), packed.product_facts.into_iter());
        let read = |letter: u8| {
            Some(match letter {
                b'h' => Verdict::Held,
                b'r' => Verdict::Replay,
                b'k' => Verdict::KeyReused,
                b's' => Verdict::TokenSpent,
                b'n' => Verdict::NothingToReplay,
                b'l' => Verdict::LimitReached { used: facts.next()? },
                b'p' => Verdict::ProductLimitReached {
                    product: product_facts.next()? as usize - 1,
                    used: product_facts.next()?,
                },
                _ => Verdict::Short {
                    cell: cells.get_index(facts.next()? as usize - 1)?.clone(),
                    available: facts.next()?.max(0),
                },
            })
        };
        let verdicts = packed.verdicts.bytes().map(read).collect::<Option<_>>();
        let verdicts = verdicts.ok_or_else(|| Failure::permanent(anyhow!("a verdict came without its facts")))?;
        Ok(ReserveReply::Decided(Decided {
            entry: id.into(),
            link: packed.link,
            seq: packed.seq,
            available: packed.available,
            verdicts,
        }))
    }
}
