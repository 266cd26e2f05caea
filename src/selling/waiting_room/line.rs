//! One sale's line on this gateway: joining, polling and leaving.

pub mod listing;

use std::sync::{Arc, OnceLock};

use anyhow::anyhow;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use compact_str::CompactString;
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{
    Holder, NetworkId, Scope,
    ahead::AHEAD,
    batch::{Answered, LineBatch, LineCache, LineCommand},
    public_state::Published,
    saving::LineSaver,
    script::{Admitted, Join, JoinDetails, LineAnswer, LineRequest, Member, ParkedFor},
    signals::Meter,
    snapshot::{LineSnapshot, Visitor, Wait},
    ticket::Ticket,
    want::Wanted,
    want_stock::{Supply, WantState, WantStock},
};
use crate::{
    domain::{BuyerId, Failure, Fingerprint, Place, ReservationId, Result},
    inventory::reconciler::LiveSale,
    platform::{Batcher, Stores, config::HoldSettings, http::SharedJson},
    sales::{Sale, SaleState},
};

/// How a place stands.
pub struct PlaceState {
    pub turn: PlaceStage,
    /// Its number in the order of admission, once any draw is over.
    pub rank: Option<i64>,
    pub sale_state: SaleState,
    pub available: i64,
    pub want_state: Option<WantState>,
    /// The id of its want's side queue, if it may follow that in the line's public state.
    pub side_queue: Option<String>,
}

pub enum PlaceStage {
    Waiting(Wait),
    Admitted { issued: Timestamp, expires: Timestamp, others_waiting: bool, scope: Option<Scope> },
    Reserved(ReservationId),
    Expired,
}

/// The credentials sent with a request to join.
#[derive(Default)]
pub struct Joiner {
    pub buyer: Option<BuyerId>,
    /// The place and the network on their earlier ticket.
    pub earlier: Option<(Place, Option<NetworkId>)>,
    pub proof: Option<(CompactString, i64)>,
    /// Whether they have yet to pass the sale's challenge.
    pub unverified: bool,
    pub visitor: Visitor,
}

pub struct Line {
    pub live: Arc<LiveSale>,
    pub listing: listing::CachedListing,
    stores: Stores,
    cache: Arc<LineCache>,
    batch: Batcher<LineBatch>,
    pub saver: LineSaver,
    /// Made when someone first names an item.
    want_stock: OnceLock<WantStock>,
    published: Mutex<Option<Published>>,
}

impl Line {
    pub fn new(stores: Stores, holds: HoldSettings, live: Arc<LiveSale>, meter: Arc<Meter>) -> Self {
        let cache = Arc::<LineCache>::default();
        let batch = Batcher::spawn(LineBatch::new(stores.clone(), holds, live.clone(), cache.clone(), meter));
        let saver = LineSaver::new(stores.clone(), live.clone(), cache.clone());
        Self {
            live,
            listing: Default::default(),
            stores,
            cache,
            batch,
            saver,
            want_stock: OnceLock::new(),
            published: Mutex::default(),
        }
    }

    /// The buyer's existing place if it is still usable, or else a new one. `None` if that needs a proof of work or a
    /// challenge.
    pub async fn join(&self, joiner: Joiner) -> Result<Option<(Ticket, PlaceState)>> {
        let Joiner { buyer, earlier, proof, unverified, visitor } = joiner;
        let (network, want, ahead) = (visitor.network, visitor.wanted.part().cloned(), visitor.ahead.is_some());
        let has_details = proof.is_some() || unverified || want.is_some() || ahead;
        let details =
            has_details.then(|| Box::new(JoinDetails { proof, unverified, want, ahead, ..Default::default() }));
        let mut join = Join { buyer: buyer.as_ref().map(buyer_key), network, details };
        let ticket = |place, network| {
            let buyer = buyer.clone().unwrap_or_else(|| BuyerId::guest(place));
            Ticket { holder: Holder { buyer, place }, network }
        };
        // Tries their ticket's place, then their latest, then one that another tab took meanwhile.
        let mut known = earlier;
        for _ in 0..4 {
            if let Some((place, network)) = known {
                // A place stays with the network that took it.
                let standing = Box::pin(self.ask(place, &Visitor { network, ..visitor.clone() })).await?;
                let finished = match standing.turn {
                    PlaceStage::Reserved(_) => {
                        Box::pin(self.live.row(place)).await?.is_some_and(|row| !row.status.is_live())
                    }
                    ref turn => matches!(turn, PlaceStage::Expired),
                };
                if !finished {
                    return Ok(Some((ticket(place, network), standing)));
                }
                join.details.get_or_insert_default().replacing = Some(place);
            }
            let Answered { answer, place } = self.batch.call(LineCommand::Join(join.clone())).await?;
            if let LineAnswer::Known(place) = answer {
                known = Some((place, network));
                continue;
            }
            let Some(place) = place else { return Ok(None) };
            let standing = if ahead {
                Box::pin(self.ask(place, &visitor)).await?
            } else {
                self.standing(place, answer, &visitor).await?
            };
            return Ok(Some((ticket(place, network), standing)));
        }
        Err(Failure::transient(anyhow!("the buyer's place keeps changing")))
    }

    pub async fn poll(&self, sale: &Sale, place: Place, visitor: &Visitor, now: Timestamp) -> Result<PlaceState> {
        let from_memory = {
            let snapshot = self.cache.snapshot.load();
            let rank = snapshot.rank(place.arrival(), visitor);
            let is_far = snapshot.is_current(sale, now) && snapshot.is_far(place.arrival(), rank, visitor);
            is_far
                .then(|| standing(self.defer(&snapshot, sale, rank, visitor, now), rank, &snapshot, sale, visitor, now))
        };
        match from_memory {
            Some(standing) if matches!(visitor.wanted, Wanted::Nothing) => Ok(standing),
            Some(standing) => Ok(Box::pin(self.with_want_state(standing, visitor, None)).await),
            None => Box::pin(self.ask(place, visitor)).await,
        }
    }

    pub async fn request(&self, request: LineRequest) -> Result<LineAnswer> {
        Ok(self.batch.call(LineCommand::Request(request)).await?.answer)
    }

    /// The line's public state.
    pub async fn public_state(&self) -> Result<Arc<SharedJson>> {
        let (sale, now) = (self.live.sale(), self.stores.clock.now());
        if let Some(published) = self.published.lock().as_ref().filter(|it| it.is_fresh(&sale, now)) {
            return Ok(published.json.clone());
        }
        let snapshot = self.refresh(LineCommand::Wake).await?;
        let (sale, now, mut kept) = (self.live.sale(), self.stores.clock.now(), self.published.lock());
        let published = match kept.take().filter(|it| it.is_fresh(&sale, now)) {
            Some(published) => published,
            None => Published::new(&snapshot, &sale, now, &mut self.cache.promises.lock())?,
        };
        Ok(kept.insert(published).json.clone())
    }

    pub async fn leave(&self, place: Place) -> Result<()> {
        self.request(LineRequest::Leave { member: Member(place), rank: None }).await.map(drop)
    }

    /// Whether a place's token still counts, or has bought a hold.
    pub async fn has_turn(&self, place: Place) -> Result<bool> {
        Ok(matches!(self.request(LineRequest::HasTurn { member: Member(place) }).await?, LineAnswer::Done))
    }

    /// Exchanges a place's token for a session. False if its turn is over, or it has done so before.
    pub async fn enter(&self, place: Place, ends: Timestamp) -> Result<bool> {
        let answer = self.request(LineRequest::Enter { member: Member(place), ends: ends.as_millisecond() }).await?;
        Ok(matches!(answer, LineAnswer::Done))
    }

    /// Keeps a session in the count of active visitors.
    pub fn stay(&self, place: Place, ends: Timestamp) {
        self.batch.wake(LineCommand::Request(LineRequest::Stay { member: Member(place), ends: ends.as_millisecond() }));
    }

    /// The line as it stands now. Only a `Wake` puts it in Redis.
    pub async fn refresh(&self, command: LineCommand) -> Result<Arc<LineSnapshot>> {
        self.batch.call(command).await?;
        Ok(self.cache.snapshot.load_full())
    }

    /// Advances the line if anyone is waiting. With only tokens outstanding, it just needs to notice them expire.
    pub fn tick(&self) {
        let snapshot = self.cache.snapshot.load();
        let expiring = snapshot.counts.tokens > 0 && snapshot.is_old(self.stores.clock.now());
        let polling = snapshot.counts.present + snapshot.counts.parked + snapshot.counts.offers;
        if polling > 0 || expiring || !self.cache.promises.lock().is_empty() {
            self.batch.wake(LineCommand::Tick);
        }
    }

    async fn ask(&self, place: Place, visitor: &Visitor) -> Result<PlaceState> {
        let (network, want) = (visitor.network, visitor.wanted.part().cloned());
        let poll = LineRequest::Poll { member: Member(place), rank: None, network, want, ahead: visitor.ahead.clone() };
        let answer = self.request(poll).await?;
        self.standing(place, answer, visitor).await
    }

    async fn standing(&self, place: Place, answer: LineAnswer, visitor: &Visitor) -> Result<PlaceState> {
        let mut on_sale = None;
        let standing = {
            let (snapshot, sale, now) = (self.cache.snapshot.load(), self.live.sale(), self.stores.clock.now());
            let rank = snapshot.rank(place.arrival(), visitor);
            let at = |second| Timestamp::from_second(second).map_err(Failure::permanent);
            let turn = match answer {
                LineAnswer::Near(near) => {
                    on_sale = near.supply;
                    PlaceStage::Waiting(snapshot.near(&sale, near, visitor))
                }
                LineAnswer::Far => self.defer(&snapshot, &sale, rank, visitor, now),
                LineAnswer::Admitted(Admitted { issued, expires, others_waiting, mut scope }) => {
                    if let Wanted::Everything(products) = &visitor.wanted {
                        scope = Some(Scope::Named { products: products.clone(), stay: None });
                    }
                    PlaceStage::Admitted { issued: at(issued)?, expires: at(expires)?, others_waiting, scope }
                }
                LineAnswer::Reserved(fingerprint) => {
                    let fingerprint = u64::from_str_radix(&fingerprint, 16).map_err(Failure::permanent)?;
                    PlaceStage::Reserved(ReservationId::new(place, Fingerprint(fingerprint)))
                }
                _ => PlaceStage::Expired,
            };
            standing(turn, rank, &snapshot, &sale, visitor, now)
        };
        if matches!(visitor.wanted, Wanted::Nothing) {
            return Ok(standing);
        }
        Ok(Box::pin(self.with_want_state(standing, visitor, on_sale)).await)
    }

    /// Adds how the stock stands for what was named. `on_sale` is its supply by Redis, if Redis was asked.
    async fn with_want_state(&self, mut standing: PlaceState, visitor: &Visitor, on_sale: Option<i64>) -> PlaceState {
        standing.want_state = match (&visitor.wanted, &mut standing.turn) {
            (Wanted::Nothing, _) | (_, PlaceStage::Reserved(_) | PlaceStage::Expired) => None,
            (Wanted::Everything(_), _) => {
                Some(Supply { available: standing.available, unsold: self.cache.snapshot.load().unsold }.state())
            }
            // A turn is taken back once none of what it is for is on sale.
            (Wanted::Part(_), PlaceStage::Admitted { .. }) => Some(WantState::Available),
            (Wanted::Part(want), PlaceStage::Waiting(wait)) => {
                // The public state and the listing cannot tell whether a stay is still to be had.
                wait.may_follow &= want.stay.is_none();
                standing.side_queue = (wait.may_follow && wait.parked.is_some()).then(|| format!("w{}", want.id));
                let stock = || WantStock::new(self.stores.postgres.clone(), self.live.id.clone());
                let by_ledger = match on_sale {
                    Some(1..) => None,
                    _ => Box::pin(self.want_stock.get_or_init(stock).supply(want, on_sale.is_some())).await,
                };
                // Without the ledger, never say "sold out".
                let supply = on_sale.map_or(by_ledger, |available| {
                    Some(Supply { available, unsold: by_ledger.map_or(available.max(1), |supply| supply.unsold) })
                });
                if let (Some((ParkedFor::Want, ahead)), Some(supply)) = (wait.parked, supply) {
                    wait.unlikely = self.cache.snapshot.load().is_unlikely(ahead as f64, supply.unsold, visitor);
                }
                supply.map(|supply| supply.state_of(want))
            }
        };
        standing
    }

    /// Tells someone when to come back, and promises that nobody behind them goes in before then.
    fn defer(
        &self,
        snapshot: &LineSnapshot,
        sale: &Sale,
        rank: Option<i64>,
        visitor: &Visitor,
        now: Timestamp,
    ) -> PlaceStage {
        let side_queue = snapshot.side_queue(visitor).filter(|_| rank.is_some()).map(|queue| &queue.id);
        let (wait, promised) = match (rank, &visitor.ahead) {
            (Some(rank), _) => (snapshot.far(sale, rank, visitor), Some(rank)),
            // A group that gathers for hours must not hold up another that is open.
            (None, Some(ahead)) => {
                let opens_at = ahead.opens_at.or(sale.settings.opens_at);
                let wait = snapshot.before_draw(opens_at, now);
                (wait, opens_at.is_none_or(|at| wait.due_second(now) > at.as_second()).then_some(1 - AHEAD))
            }
            (None, None) => {
                let wait = snapshot.before_draw(sale.settings.opens_at, now);
                (
                    Wait { may_follow: snapshot.is_draw_crowded(), ..wait },
                    Some(snapshot.pending_draw().map_or(0, |draw| draw.first)),
                )
            }
        };
        if let Some(rank) = promised {
            self.cache.promises.lock().add(wait.due_second(now), side_queue, rank, visitor.network);
        }
        PlaceStage::Waiting(wait)
    }
}

/// What Redis and Postgres know a buyer by.
fn buyer_key(buyer: &BuyerId) -> CompactString {
    let mut key = [0; 16];
    _ = BASE64.encode_slice(&Sha256::digest(buyer.as_str())[..12], &mut key);
    CompactString::from_utf8(key).unwrap_or_default()
}

fn standing(
    turn: PlaceStage,
    rank: Option<i64>,
    snapshot: &LineSnapshot,
    sale: &Sale,
    visitor: &Visitor,
    now: Timestamp,
) -> PlaceState {
    let has_opened = || visitor.ahead.as_ref().is_some_and(|ahead| ahead.opens_at.is_some_and(|at| at <= now));
    let available = snapshot.counts.available;
    let sale_state = match snapshot.sale_state(sale, now) {
        SaleState::Scheduled if has_opened() => sale.presale_state(available, snapshot.unsold),
        state => state,
    };
    PlaceState { turn, rank, sale_state, available, want_state: None, side_queue: None }
}

impl AsRef<LiveSale> for Line {
    fn as_ref(&self) -> &LiveSale {
        &self.live
    }
}
