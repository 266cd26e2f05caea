//! The batch that takes stock: prices what is asked for, and has the reserve script decide it.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use anyhow::anyhow;
use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{kept, sizing::Sizing};
use crate::{
    domain::{Cart, Cell, Code, Failure, GroupId, Hold, JournalEntry, Refusal, Result},
    inventory::{
        reconciler::LiveSale,
        redis::{Attempt, Claim, ReserveReply, Verdict},
    },
    platform::{
        Batch, FollowUp, Stores,
        config::{Acknowledge, HoldSettings},
    },
    sales::{CartRequest, Sale, SaleState},
};

/// Each attempt after the first follows a reconcile. A burst of edits can spoil many in a row.
const ATTEMPTS: usize = 64;

/// What a request asks for. Equal requests in a batch are priced once.
#[derive(PartialEq, Eq, Hash)]
pub enum StockRequest {
    /// A buyer's order, and the groups that they are in.
    Order(CartRequest, Vec<GroupId>),
    /// What an entry is offered. Its hold lasts this long.
    Offer { order: CartRequest, claim_seconds: u32 },
    /// An order under a token that has expired, which can only be a replay.
    Replay,
    /// A booking by staff: no limit, and also before the sale opens or outside an item's window.
    Booking(CartRequest),
    /// A cart that has its prices: that of a hold which a late payment takes again, or of an amendment.
    Priced { cart: Cart, limited: bool },
}

impl StockRequest {
    fn claim_seconds(&self) -> Option<u32> {
        if let Self::Offer { claim_seconds, .. } = self { Some(*claim_seconds) } else { None }
    }

    /// Whether it must leave stock to a raffle or a waiting list. What staff ask for need not.
    fn is_public(&self) -> bool {
        matches!(self, Self::Order(..) | Self::Priced { limited: true, .. })
    }
}

pub enum Outcome {
    Held { grant: Arc<Grant>, cart: Arc<Cart> },
    Replay,
    Short { cell: Cell, cart: Arc<Cart>, available: i64, available_in_all: i64 },
    Refused(Refusal),
}

/// What the holds of one batch share.
pub struct Grant {
    pub entry: Arc<str>,
    pub sale: Arc<Sale>,
    pub expires_at: Timestamp,
    /// For each cart, the answer of one of its holds. Empty if few holds have the same cart.
    pub answers: Vec<(Arc<Cart>, WrittenOnce)>,
}

type WrittenOnce = OnceLock<Result<Vec<u8>>>;

pub struct ReserveBatch {
    live: Arc<LiveSale>,
    stores: Stores,
    bounds: HoldSettings,
    granted: metrics::Counter,
    /// Whether the last batch wrote a journal entry.
    wrote: bool,
    sizing: Sizing,
}

impl ReserveBatch {
    pub fn new(live: Arc<LiveSale>, stores: Stores, bounds: HoldSettings) -> Self {
        Self {
            live,
            stores,
            bounds,
            granted: metrics::counter!("rushgate_holds_total"),
            wrote: false,
            sizing: Sizing::default(),
        }
    }

    /// The holds last for `seconds`, or else as the sale says.
    async fn decide(&mut self, requests: Vec<(Hold, StockRequest)>, seconds: Option<u32>) -> Result<Vec<Outcome>> {
        let (mut holds, stock_requests): (Vec<Hold>, Vec<StockRequest>) = requests.into_iter().unzip();
        let mut full = 0;
        for _ in 0..ATTEMPTS {
            if let Some((known, sale, generation)) = self.live.verified() {
                let now = self.stores.clock.now();
                let expires_at = now + SignedDuration::from_secs(seconds.unwrap_or(sale.settings.hold_seconds).into());
                let (mut claims, refusals) = price(&sale, now, &stock_requests, &mut holds);
                self.sizing.note(holds.len(), claims.len());
                let mut withheld = Vec::new();
                if sale.settings.takes_entries() && seconds.is_none() && sale.phase(now) == SaleState::Open {
                    let is_public = |i: usize| stock_requests[i].is_public();
                    withheld =
                        Box::pin(kept::withhold(&self.stores, &sale.id, &mut claims, &mut holds, is_public)).await?;
                }
                let attempt = Attempt { known, now, expires_at, claims: &claims, holds: &holds };
                match self.live.stock().reserve(attempt, &self.bounds).await? {
                    ReserveReply::Decided(decided) => {
                        let repeated = claims.iter().filter(|_| 2 * claims.len() <= holds.len());
                        let answers = repeated.map(|claim| (claim.cart.clone(), OnceLock::new())).collect();
                        let grant = Arc::new(Grant { entry: decided.entry, sale, expires_at, answers });
                        withheld.retain(|it| decided.verdicts[it.request] == Verdict::NothingToReplay);
                        let mut outcomes =
                            outcomes(decided.verdicts, decided.available, &grant, &claims, &holds, &refusals);
                        for kept::Withheld { request, claim, cell, available } in withheld {
                            let (cart, available_in_all) = (claims[claim].cart.clone(), decided.available);
                            outcomes[request] = Outcome::Short { cell, cart, available, available_in_all };
                        }
                        let mut held = outcomes.iter().map(|outcome| matches!(outcome, Outcome::Held { .. }));
                        holds.retain(|_| held.next() == Some(true));
                        if !holds.is_empty() {
                            self.granted.increment(holds.len() as u64);
                            let (id, carts) =
                                (grant.entry.to_string(), claims.into_iter().map(|claim| claim.cart).collect());
                            let entry =
                                JournalEntry { seq: decided.seq, id, created_at: now, expires_at, carts, holds };
                            self.live.wrote(known.epoch, decided.link, entry);
                            self.wrote = true;
                        }
                        if generation != self.stores.redis.generation() {
                            return Err(Failure::transient(anyhow!("Redis answered before it had been checked")));
                        }
                        return Ok(outcomes);
                    }
                    // One reconcile records the entries, and the next tells Redis that they are recorded.
                    ReserveReply::Full if full == 2 => break,
                    ReserveReply::Full => full += 1,
                    ReserveReply::Stale => {}
                }
            }
            Box::pin(self.live.sync()).await?;
        }
        Err(Code::Unavailable.because("the sale is busy catching up; send the same request again shortly").into())
    }
}

impl Batch for ReserveBatch {
    type Item = (Hold, StockRequest);
    type Output = Outcome;
    const NAME: &'static str = "reserve";
    const MAX_ITEMS: usize = 512;

    async fn run(&mut self, requests: Vec<(Hold, StockRequest)>) -> Result<Vec<Outcome>> {
        if requests.iter().all(|(_, request)| request.claim_seconds().is_none()) {
            return self.decide(requests, None).await;
        }
        // The holds of one journal entry end together, so offers get entries of their own.
        let (mut by_length, mut outcomes) = (BTreeMap::<_, (Vec<usize>, Vec<_>)>::new(), BTreeMap::new());
        for (i, request) in requests.into_iter().enumerate() {
            by_length.entry(request.1.claim_seconds()).or_default().extend([(i, request)]);
        }
        for (seconds, (indexes, requests)) in by_length {
            outcomes.extend(indexes.into_iter().zip(Box::pin(self.decide(requests, seconds)).await?));
        }
        Ok(outcomes.into_values().collect())
    }

    fn next_size(&self, waiting: usize) -> usize {
        self.sizing.limit(waiting, || self.stores.distance()).unwrap_or(Self::MAX_ITEMS)
    }

    /// By default a new hold is not answered until the ledger has had its turn to record it.
    fn follow_up(&mut self) -> Option<FollowUp<Outcome>> {
        (std::mem::take(&mut self.wrote) && self.bounds.acknowledge == Acknowledge::Ledger).then(|| {
            let live = self.live.clone();
            let work = Box::pin(async move { live.record_own().await });
            FollowUp { work, waits: |outcome| matches!(outcome, Outcome::Held { .. }) }
        })
    }
}

/// Links each hold to its claim. One that cannot be granted gets a refusal instead, by its index in the batch. It still
/// goes to the script, because it may be a retry of a request that was granted.
fn price(
    sale: &Sale,
    now: Timestamp,
    stock_requests: &[StockRequest],
    holds: &mut [Hold],
) -> (Vec<Claim>, FxHashMap<usize, Refusal>) {
    let (mut claims, mut refusals) = (Vec::new(), FxHashMap::default());
    let mut priced: FxHashMap<&StockRequest, Result<usize, Refusal>> =
        FxHashMap::with_capacity_and_hasher(holds.len(), FxBuildHasher);
    for (i, (request, hold)) in stock_requests.iter().zip(holds).enumerate() {
        let index = priced.entry(request).or_insert_with(|| {
            claims.push(claim(sale, now, request)?);
            Ok(claims.len() - 1)
        });
        hold.cart = index.as_ref().inspect_err(|refusal| drop(refusals.insert(i, (*refusal).clone()))).ok().copied();
    }
    (claims, refusals)
}

fn claim(sale: &Sale, now: Timestamp, request: &StockRequest) -> Result<Claim, Refusal> {
    let (cart, limited) = match request {
        StockRequest::Order(order, groups) => {
            sale.check_access(order, groups, now).and_then(|()| Ok((sale.price_for_buyer(order, now)?, true)))?
        }
        StockRequest::Offer { order, .. } => {
            sale.require_open(now).and_then(|()| Ok((sale.price_for_buyer(order, now)?, true)))?
        }
        StockRequest::Replay => {
            return Err(Code::TokenExpired.because("the admission token has expired; join the line again"));
        }
        StockRequest::Booking(order) => {
            if sale.phase(now) == SaleState::Closed {
                sale.require_open(now)?;
            }
            (sale.price(order, now)?, false)
        }
        StockRequest::Priced { cart, limited } if cart.amends.is_some() => (cart.clone(), *limited),
        StockRequest::Priced { cart, limited } => (sale.with_current_pools(cart), *limited),
    };
    Ok(Claim::in_sale(sale, cart, !limited))
}

fn outcomes(
    verdicts: Vec<Verdict>,
    available_in_all: i64,
    grant: &Arc<Grant>,
    claims: &[Claim],
    holds: &[Hold],
    refusals: &FxHashMap<usize, Refusal>,
) -> Vec<Outcome> {
    let outcome = |(i, (verdict, hold)): (usize, (Verdict, &Hold))| match (verdict, hold.cart.map(|at| &claims[at])) {
        (Verdict::Held, Some(claim)) => Outcome::Held { grant: grant.clone(), cart: claim.cart.clone() },
        (Verdict::Replay, _) => Outcome::Replay,
        (Verdict::KeyReused, _) => Outcome::Refused(key_reused()),
        (Verdict::LimitReached { used }, Some(Claim { limit: Some(limit), .. })) => {
            let detail = format!("one buyer may have {limit} units, and this one has {used} already");
            Outcome::Refused(Code::LimitReached.because(detail).with("limit", limit).with("used", used))
        }
        (Verdict::ProductLimitReached { product, used }, Some(claim)) => {
            Outcome::Refused(claim.products[product].refusal("one buyer", used))
        }
        (Verdict::Short { cell, available }, Some(claim)) => {
            Outcome::Short { cell, cart: claim.cart.clone(), available, available_in_all }
        }
        _ => Outcome::Refused(refusals.get(&i).cloned().unwrap_or_else(token_spent)),
    };
    verdicts.into_iter().zip(holds).enumerate().map(outcome).collect()
}

pub fn key_reused() -> Refusal {
    Code::IdempotencyKeyReused.because("this Idempotency-Key was used for a different request")
}

pub fn token_spent() -> Refusal {
    Code::TokenSpent.because("this admission token has been used or given up; join the line again for another")
}
