//! Calls `lua/reserve.lua`.

use std::sync::{Arc, LazyLock};

use anyhow::anyhow;
use compact_str::{CompactString, ToCompactString};
use indexmap::IndexSet;
use jiff::Timestamp;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::{Stock, buyer_field, cell_field, print};
use crate::{
    config::Holds,
    domain::{Cart, Cell, Failure, Hold, Result, random_link},
    platform::Script,
};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../../lua/reserve.lua")));

/// The state of a sale that a gateway has checked against the ledger.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    pub epoch: i64,
    pub version: i64,
    /// The last journal entry seen. A Redis without it has gone back in time.
    pub seen: i64,
}

/// A cart that one or more requests of a batch ask for.
pub struct Claim {
    pub cart: Arc<Cart>,
    pub limit: Option<u32>,
}

pub struct Attempt<'a> {
    pub known: Known,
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
    LimitReached { used: i64 },
    Short { cell: Cell, available: i64 },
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
pub enum Reply<T = Decided> {
    Decided(T),
    /// The sale is sealed, missing, or not as the gateway knows it.
    Stale,
    /// The journal is too long or too old.
    Full,
}

#[derive(Serialize)]
struct Call<'a> {
    epoch: i64,
    version: i64,
    seen: i64,
    id: &'a str,
    now: i64,
    max_holds: u32,
    max_age_ms: u64,
    cells: Vec<CompactString>,
    claims: Vec<Vec<i64>>,
    places: Vec<CompactString>,
    prints: Vec<CompactString>,
    buyers: Vec<Option<CompactString>>,
    first_places: Vec<&'a str>,
    wants: Vec<usize>,
}

#[derive(Deserialize)]
struct Packed {
    link: String,
    seq: i64,
    available: i64,
    verdicts: String,
    facts: Vec<i64>,
}

impl Stock {
    pub async fn reserve<'a>(&self, attempt: Attempt<'a>, bounds: &Holds) -> Result<Reply> {
        let Attempt { known, now, expires_at, claims, holds } = attempt;
        let mut cells = IndexSet::<Cell, FxBuildHasher>::default();
        let mut flatten = |claim: &Claim| {
            let wanted = claim.cart.cells().into_iter();
            let wanted = wanted.flat_map(|(cell, quantity)| [cells.insert_full(cell).0 as i64 + 1, quantity]);
            [claim.cart.units(), claim.limit.unwrap_or(0).into()].into_iter().chain(wanted).collect()
        };
        let mut first_places = Vec::new();
        let request = |hold: &'a Hold| {
            let (place, mut print) = (hold.id.place().text(), print(hold.id.fingerprint(), hold.revival));
            match (hold.buyer.first_place_text(), hold.cart) {
                (Some(first), Some(claim)) if first == place && hold.revival == 0 => {
                    print.push('+');
                    print.push_str(&claims[claim].cart.units().to_compact_string());
                    (place, print, None)
                }
                (first, _) => {
                    first_places.extend(first);
                    (place, print, Some(buyer_field(&hold.buyer)))
                }
            }
        };
        let (places, prints, buyers) = holds.iter().map(request).collect();
        let id = random_link();
        let call = Call {
            epoch: known.epoch,
            version: known.version,
            seen: known.seen,
            id: &id,
            now: now.as_millisecond(),
            max_holds: bounds.journal_max_holds,
            max_age_ms: u64::from(bounds.journal_max_age_seconds) * 1000,
            claims: claims.iter().map(&mut flatten).collect(),
            cells: cells.iter().map(cell_field).collect(),
            places,
            prints,
            buyers,
            first_places,
            wants: holds.iter().map(|hold| hold.cart.map_or(0, |index| index + 1)).collect(),
        };
        let carts: Vec<&Cart> = claims.iter().map(|claim| &*claim.cart).collect();
        let mut requests = Vec::with_capacity(128 * holds.len());
        rmp_serde::encode::write(&mut requests, &(expires_at.as_millisecond(), carts, holds))
            .map_err(Failure::permanent)?;
        let [state, cell_key, buyers, spent, journal] = self.keys.of_stock();
        let keys = [state, cell_key, buyers, spent, journal, &self.keys.tokens];
        let reply: Vec<u8> = self.redis.run_raw(&SCRIPT, &keys, &call, Some(&requests)).await?;
        let packed: Packed = match rmp_serde::from_slice(&reply).map_err(Failure::permanent)? {
            Reply::Decided(packed) => packed,
            Reply::Stale => return Ok(Reply::Stale),
            Reply::Full => return Ok(Reply::Full),
        };

        let mut facts = packed.facts.into_iter();
        let read = |letter: u8| {
            Some(match letter {
                b'h' => Verdict::Held,
                b'r' => Verdict::Replay,
                b'k' => Verdict::KeyReused,
                b's' => Verdict::TokenSpent,
                b'n' => Verdict::NothingToReplay,
                b'l' => Verdict::LimitReached { used: facts.next()? },
                _ => Verdict::Short {
                    cell: cells.get_index(facts.next()? as usize - 1)?.clone(),
                    available: facts.next()?.max(0),
                },
            })
        };
        let verdicts = packed.verdicts.bytes().map(read).collect::<Option<_>>();
        let verdicts = verdicts.ok_or_else(|| Failure::permanent(anyhow!("a verdict came without its facts")))?;
        Ok(Reply::Decided(Decided {
            entry: id.into(),
            link: packed.link,
            seq: packed.seq,
            available: packed.available,
            verdicts,
        }))
    }
}
