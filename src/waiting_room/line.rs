//! One sale's line on this gateway: joining, polling and leaving.

use std::sync::Arc;

use anyhow::anyhow;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use compact_str::CompactString;
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{
    Holder,
    desk::{Board, Desk, Errand},
    draw,
    listing::Listing,
    outlook::{Outlook, Wait},
    script::{Answer, Join, Visit},
    signals::Meter,
    store,
};
use crate::{
    config::Holds,
    domain::{BuyerId, Failure, Fingerprint, Place, ReservationId, Result},
    platform::{Batcher, Pace, Stores},
    reconciler::LiveSale,
    sales::{Sale, SaleState},
};

const BUYERS_SAVED_AT_ONCE: usize = 10_000;

/// How a place stands.
pub struct Standing {
    pub turn: Turn,
    /// Its number in the order of admission, once any draw is over.
    pub rank: Option<i64>,
    pub sale_state: SaleState,
    pub available: i64,
}

pub enum Turn {
    Waiting(Wait),
    Admitted { issued: Timestamp, expires: Timestamp },
    Reserved(ReservationId),
    Expired,
}

/// What a joiner has shown.
#[derive(Default)]
pub struct Joiner {
    pub buyer: Option<BuyerId>,
    /// The place on their earlier ticket.
    pub place: Option<Place>,
    pub proof: Option<(CompactString, i64)>,
}

pub struct Line {
    pub live: Arc<LiveSale>,
    pub listing: tokio::sync::RwLock<Option<Listing>>,
    stores: Stores,
    board: Arc<Board>,
    desk: Batcher<Desk>,
    /// The arrival and the front that Postgres has, and since when.
    saved: Mutex<(i64, i64, Timestamp)>,
}

impl Line {
    pub fn new(stores: Stores, holds: Holds, live: Arc<LiveSale>, meter: Arc<Meter>) -> Self {
        let board = Arc::<Board>::default();
        let desk = Batcher::spawn(Desk::new(stores.clone(), holds, live.clone(), board.clone(), meter));
        Self { live, listing: Default::default(), stores, board, desk, saved: Mutex::default() }
    }

    /// The buyer's place if it is still worth something, or else a new one. `None` if that needs a proof of work.
    pub async fn join(&self, Joiner { buyer, mut place, proof }: Joiner) -> Result<Option<(Holder, Standing)>> {
        let key = buyer.as_ref().map(|buyer| BASE64.encode(&Sha256::digest(buyer.as_str())[..12]).into());
        let mut join = Join { buyer: key, proof, ..Join::default() };
        let holder = |place| Holder { buyer: buyer.clone().unwrap_or_else(|| BuyerId::guest(place)), place };
        // Their ticket's place, then their latest, then one that another tab took meanwhile.
        for _ in 0..4 {
            if let Some(place) = place {
                let standing = self.ask(place).await?;
                let finished = match standing.turn {
                    Turn::Reserved(_) => self.live.row(place).await?.is_some_and(|row| !row.status.is_live()),
                    ref turn => matches!(turn, Turn::Expired),
                };
                if !finished {
                    return Ok(Some((holder(place), standing)));
                }
                join.replacing = Some(place);
            }
            match self.desk.call(Errand::Visit(Visit::Join(join.clone()))).await? {
                Answer::Known(known) => place = Some(known),
                answer @ (Answer::Near(place, ..) | Answer::Far(place) | Answer::Admitted(place, ..)) => {
                    return Ok(Some((holder(place), self.standing(place, answer)?)));
                }
                _ => return Ok(None),
            }
        }
        Err(Failure::transient(anyhow!("the buyer's place keeps changing")))
    }

    pub async fn poll(&self, sale: &Sale, place: Place, now: Timestamp) -> Result<Standing> {
        {
            let outlook = self.board.outlook.load();
            let current =
                outlook.seen.is_some_and(|(_, version, phase)| version == sale.version && phase == sale.phase(now));
            let rank = draw::rank(&outlook.draws, place.arrival());
            if current && !outlook.is_old(now) && outlook.is_far(place.arrival(), rank) {
                return Ok(standing(self.send_away(&outlook, sale, rank, now), rank, &outlook, sale, now));
            }
        }
        self.ask(place).await
    }

    pub async fn leave(&self, place: Place) -> Result<()> {
        self.desk.call(Errand::Visit(Visit::Leave { place, rank: None })).await.map(drop)
    }

    /// Whether a place's token still counts, or has bought a hold.
    pub async fn has_turn(&self, place: Place) -> Result<bool> {
        Ok(!matches!(self.ask(place).await?.turn, Turn::Expired))
    }

    /// Exchanges a place's token for a session. False if its turn is over, or it has done so before.
    pub async fn enter(&self, place: Place, ends: Timestamp) -> Result<bool> {
        let answer = self.desk.call(Errand::Visit(Visit::Enter { place, ends: ends.as_millisecond() })).await?;
        Ok(matches!(answer, Answer::Done))
    }

    /// Keeps a session in the count of active visitors.
    pub fn stay(&self, place: Place, ends: Timestamp) {
        self.desk.nudge(Errand::Visit(Visit::Stay { place, ends: ends.as_millisecond() }));
    }

    /// The line as it stands now. Only a `Wake` puts it in Redis.
    pub async fn look(&self, errand: Errand) -> Result<Arc<Outlook>> {
        self.desk.call(errand).await?;
        Ok(self.board.outlook.load_full())
    }

    /// Moves the line on if anyone is in it. Tokens alone need only be seen to expire.
    pub fn tick(&self) {
        let outlook = self.board.outlook.load();
        let expiring = outlook.counts.tokens > 0 && outlook.is_old(self.stores.clock.now());
        if outlook.counts.present + outlook.counts.offers > 0 || expiring || !self.board.promises.lock().is_empty() {
            self.desk.nudge(Errand::Tick);
        }
    }

    pub fn is_unsaved(&self) -> bool {
        let outlook = self.board.outlook.load();
        let (Outlook { counts, seen, .. }, (arrived, front, at)) = (&**outlook, *self.saved.lock());
        let overdue = seen.is_some_and(|(seen_at, ..)| seen_at.duration_since(at) > store::HEARTBEAT);
        counts.arrived > arrived || counts.front > front || overdue || !self.board.unsaved.lock().is_empty()
    }

    /// Tells Postgres what has changed, for when Redis forgets.
    pub async fn save(&self) -> Result<Pace> {
        let Outlook { counts, seen, .. } = **self.board.outlook.load();
        // When it was seen and not when it is saved, or a late save would make a deserted line look used.
        let seen_at = seen.map_or_else(|| self.stores.clock.now(), |(at, ..)| at);
        let buyers: Vec<_> = self.board.unsaved.lock().iter().take(BUYERS_SAVED_AT_ONCE).cloned().collect();
        store::save(&self.stores.postgres, &self.live.id, &counts, &buyers, seen_at).await?;
        *self.saved.lock() = (counts.arrived, counts.front, seen_at);
        self.board.unsaved.lock().drain(..buyers.len());
        Ok(if buyers.len() == BUYERS_SAVED_AT_ONCE { Pace::Hurry } else { Pace::Rest })
    }

    async fn ask(&self, place: Place) -> Result<Standing> {
        let answer = self.desk.call(Errand::Visit(Visit::Poll { place, rank: None })).await?;
        self.standing(place, answer)
    }

    fn standing(&self, place: Place, answer: Answer) -> Result<Standing> {
        let (outlook, sale, now) = (self.board.outlook.load(), self.live.sale(), self.stores.clock.now());
        let rank = draw::rank(&outlook.draws, place.arrival());
        let at = |second| Timestamp::from_second(second).map_err(Failure::permanent);
        let turn = match answer {
            Answer::Near(_, position, present_ahead) => Turn::Waiting(outlook.near(position, present_ahead)),
            Answer::Far(_) => self.send_away(&outlook, &sale, rank, now),
            Answer::Admitted(_, issued, expires) => Turn::Admitted { issued: at(issued)?, expires: at(expires)? },
            Answer::Reserved(print) => {
                let fingerprint = u64::from_str_radix(&print, 16).map_err(Failure::permanent)?;
                Turn::Reserved(ReservationId::new(place, Fingerprint(fingerprint)))
            }
            Answer::Expired | Answer::Known(_) | Answer::Unproven | Answer::Done => Turn::Expired,
        };
        Ok(standing(turn, rank, &outlook, &sale, now))
    }

    /// Tells someone when to come back, and promises that nobody behind them goes in before then.
    fn send_away(&self, outlook: &Outlook, sale: &Sale, rank: Option<i64>, now: Timestamp) -> Turn {
        let (wait, rank) = match rank {
            Some(rank) => (outlook.far(rank), rank),
            None => (outlook.before_draw(sale, now), outlook.pending_draw().map_or(0, |draw| draw.first)),
        };
        let mut promises = self.board.promises.lock();
        promises.entry(wait.due_second(now)).and_modify(|lowest| *lowest = rank.min(*lowest)).or_insert(rank);
        Turn::Waiting(wait)
    }
}

fn standing(turn: Turn, rank: Option<i64>, outlook: &Outlook, sale: &Sale, now: Timestamp) -> Standing {
    Standing { turn, rank, sale_state: outlook.sale_state(sale, now), available: outlook.counts.available }
}
