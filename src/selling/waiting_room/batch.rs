//! Sends a batch of line requests to Redis, first restoring any state that Redis has lost, and caches the resulting
//! snapshot for this gateway's other requests.

use std::{iter, sync::Arc};

use anyhow::anyhow;
use arc_swap::ArcSwap;
use compact_str::CompactString;
use jiff::Timestamp;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{
    Draw, NetworkId, ahead, draw,
    networks::{self, NetworkCap},
    promises::Promises,
    rivals::RivalSamples,
    script::{self, Call, Details, Join, LineAnswer, LineReply, LineRequest, Member, Served},
    signals::Meter,
    snapshot::{LineSnapshot, Visitor},
    store,
    unsold::UnsoldUnits,
};
use crate::{
    domain::{Failure, Place, Result},
    inventory::reconciler::LiveSale,
    platform::{Batch, Stores, config::HoldSettings},
    sales::{Sale, SaleState},
};

/// How many buyers' places, and how many tokens' networks, may wait to be saved to Postgres. Any more are not saved.
const MAX_UNSAVED: usize = 1_000_000;

/// The state that `LineBatch` shares with request handlers.
#[derive(Default)]
pub struct LineCache {
    pub snapshot: ArcSwap<LineSnapshot>,
    /// Those that Redis has yet to hear of.
    pub promises: Mutex<Promises>,
    pub unsaved: Mutex<Vec<(CompactString, Place)>>,
    /// The network of each place that was given a token, until Postgres has it.
    pub token_networks: Mutex<Vec<(Place, NetworkId)>>,
    /// The finished places that Postgres has yet to hear of.
    pub finished: Mutex<FxHashMap<i64, i64>>,
}

pub enum LineCommand {
    Join(Join),
    Request(LineRequest),
    /// Advances the line, if it is in Redis.
    Tick,
    /// As a tick, but puts the line in Redis if need be.
    Wake,
}

pub struct Answered {
    pub answer: LineAnswer,
    /// The place that a join was given.
    pub place: Option<Place>,
}

/// The joins and the other requests of a batch, or their answers.
#[derive(Default)]
struct Sorted<J, R> {
    joins: J,
    requests: R,
}

type Asked = Sorted<Vec<Join>, Vec<LineRequest>>;
type Answers = Sorted<Vec<Answered>, Vec<LineAnswer>>;

pub struct LineBatch {
    stores: Stores,
    holds: HoldSettings,
    live: Arc<LiveSale>,
    cache: Arc<LineCache>,
    meter: Arc<Meter>,
    issuer: Option<i64>,
    /// Whether Redis may have issued places under `issuer` that `floor` does not cover. Their buyers may get them
    /// through another gateway, so Redis must not issue them again after losing data.
    unconfirmed_join: bool,
    /// The last arrival seen, kept here in case Redis loses it.
    floor: i64,
    draws: Arc<[Draw]>,
    /// The sale's version, and whether it had yet to open, when the draws were last settled.
    settled: Option<(i64, bool)>,
    /// Places up to this rank belong to an earlier opening.
    closed: i64,
    unsold: UnsoldUnits,
    /// A version of the sale's stock, and its [`networks::stock_to_share`].
    stock_to_share: (i64, i64),
    samples: RivalSamples,
}

impl Batch for LineBatch {
    type Item = LineCommand;
    type Output = Answered;
    const NAME: &'static str = "line";
    const MAX_ITEMS: usize = 1024;

    async fn run(&mut self, commands: Vec<LineCommand>) -> Result<Vec<Answered>> {
        enum Kind {
            Join,
            Request,
            Advance,
        }
        let wanted = commands.iter().any(|command| !matches!(command, LineCommand::Tick));
        let (mut asked, count) = (Asked::default(), commands.len());
        let sort = |command| match command {
            LineCommand::Join(join) => {
                asked.joins.push(join);
                Kind::Join
            }
            LineCommand::Request(request) => {
                asked.requests.push(request);
                Kind::Request
            }
            LineCommand::Tick | LineCommand::Wake => Kind::Advance,
        };
        let kinds: Vec<Kind> = commands.into_iter().map(sort).collect();
        let only_joins = asked.joins.len() == count;
        let answers = self.serve(&mut asked, wanted, only_joins).await?;
        let (mut joins, mut requests) = (answers.joins.into_iter(), answers.requests.into_iter());
        let answer = |kind| {
            let answered = match kind {
                Kind::Join => joins.next(),
                Kind::Request => requests.next().map(|answer| Answered { answer, place: None }),
                Kind::Advance => None,
            };
            answered.unwrap_or(Answered { answer: LineAnswer::Done, place: None })
        };
        Ok(kinds.into_iter().map(answer).collect())
    }
}

impl LineBatch {
    pub fn new(
        stores: Stores,
        holds: HoldSettings,
        live: Arc<LiveSale>,
        cache: Arc<LineCache>,
        meter: Arc<Meter>,
    ) -> Self {
        Self {
            stores,
            holds,
            live,
            cache,
            meter,
            issuer: None,
            unconfirmed_join: false,
            floor: 0,
            draws: Arc::default(),
            settled: None,
            closed: 0,
            unsold: UnsoldUnits::default(),
            stock_to_share: (0, 0),
            samples: RivalSamples::default(),
        }
    }

    async fn serve(&mut self, asked: &mut Asked, wanted: bool, only_joins: bool) -> Result<Answers> {
        let (mut start, mut finished, mut looked_up, mut synced) = (None, None, false, false);
        let joining = !asked.joins.is_empty();
        // Each reply is either the answer or names one missing thing to fetch before retrying.
        for _ in 0..12 {
            let (sale, now) = (self.live.sale(), self.stores.clock.now());
            let stage = (sale.versions.latest, sale.phase(now) == SaleState::Scheduled);
            // A draw is settled on the last arrival, before any later one is let in.
            let settling = self.settled != Some(stage);
            // Redis must answer a call without requests first, or an outage would use up the issuers.
            let renewing = joining && self.unconfirmed_join;
            if wanted && self.issuer.is_none() {
                self.take_issuer().await?;
            }
            if !looked_up && self.cache.snapshot.load().counts.resumed {
                self.look_up_buyers(&mut asked.joins).await?;
                looked_up = true;
            }
            for request in &mut asked.requests {
                match request {
                    LineRequest::Poll { member: Member(place), rank, ahead, .. } => {
                        *rank = ahead::rank(ahead.as_deref(), &self.draws, place.arrival());
                    }
                    LineRequest::Leave { member: Member(place), rank } => {
                        *rank = draw::rank(&self.draws, place.arrival())
                    }
                    _ => {}
                }
            }
            if self.stock_to_share.0 != sale.versions.stock {
                self.stock_to_share = (sale.versions.stock, networks::stock_to_share(&sale));
            }
            let unsellable = self.unsold.unsellable(&self.stores.postgres, &sale, now).await;
            let is_routine = !(settling || renewing || start.is_some() || finished.is_some());
            let all_far = only_joins && is_routine && self.is_next_far(&sale, now);
            let promises = if all_far { Vec::new() } else { self.cache.promises.lock().list() };
            let (joins, requests) =
                if settling || renewing { Default::default() } else { (&*asked.joins, &*asked.requests) };
            let call = Call {
                issuer: self.issuer.unwrap_or_default(),
                floor: self.floor,
                closed: self.closed,
                unsellable,
                needs_buyers: !looked_up && asked.joins.iter().any(|join| join.buyer.is_some()),
                drawing: self.draws.last().is_some_and(|draw| draw.size.is_none()),
                all_far,
                join_count: joins.len(),
                ..Call::under_rules(&sale, &self.holds, self.stock_to_share.1, now)
            };
            let details = Details {
                finished: finished.as_deref(),
                start,
                promises: &promises,
                requests,
                ..Details::of_joins(joins, all_far)
            };
            // Set before the call, since a call that times out is dropped.
            let unconfirmed_before = self.unconfirmed_join;
            self.unconfirmed_join |= joining;
            let reply = script::run(&self.stores.redis, &self.live.keys, &call, &details).await?;
            self.unconfirmed_join = unconfirmed_before;
            let mut served = match reply {
                LineReply::Served(served) => {
                    let mut unsaved = self.cache.finished.lock();
                    served.finished.iter().for_each(|(field, bits)| *unsaved.entry(*field).or_default() |= bits);
                    served
                }
                LineReply::Outdated => {
                    let mut known = store::finished(&self.stores.postgres, &sale.id).await?;
                    known.extend(self.cache.finished.lock().iter().map(|(field, bits)| (*field, *bits)));
                    finished = Some(known);
                    continue;
                }
                LineReply::Resumed => {
                    self.look_up_buyers(&mut asked.joins).await?;
                    looked_up = true;
                    continue;
                }
                LineReply::Unready if wanted => {
                    self.live.sync().await?;
                    continue;
                }
                LineReply::Unstarted if wanted => {
                    start = Some(store::start(&self.stores.postgres, &sale.id, now).await?);
                    continue;
                }
                LineReply::Unready if !std::mem::replace(&mut synced, true) => {
                    self.live.check().await?;
                    continue;
                }
                LineReply::Unready | LineReply::Unstarted => {
                    *self.cache.promises.lock() = Promises::default();
                    self.cache.snapshot.store(Arc::default());
                    return Ok(Answers::default());
                }
            };
            if renewing {
                self.take_issuer().await?;
            } else if settling {
                let arrived = served.counts.map_or(self.floor, |counts| counts.arrived);
                self.settle_draws(&sale, stage.1, arrived, now).await?;
                self.settled = Some(stage);
            } else {
                self.cache.promises.lock().remove_sent(promises);
                let answers = self.take_answers(&mut served);
                self.note_places(asked, &answers, &call);
                self.post(&sale, now, *served, wanted).await;
                return Ok(answers);
            }
        }
        Err(Failure::transient(anyhow!("the line keeps being reloaded")))
    }

    /// Whether whoever joins next is far back, whatever they want.
    fn is_next_far(&self, sale: &Sale, now: Timestamp) -> bool {
        let (snapshot, arrival) = (self.cache.snapshot.load(), self.floor + 1);
        snapshot.is_current(sale, now)
            && snapshot.is_far(arrival, draw::rank(&self.draws, arrival), &Visitor::default())
    }

    async fn take_issuer(&mut self) -> Result<()> {
        let (issuer, arrived) = store::take_issuer(&self.stores, &self.live.id).await?;
        (self.issuer, self.unconfirmed_join, self.floor) = (Some(issuer), false, self.floor.max(arrived));
        Ok(())
    }

    async fn settle_draws(&mut self, sale: &Sale, scheduled: bool, arrived: i64, now: Timestamp) -> Result<()> {
        let postgres = &self.stores.postgres;
        let mut draws = store::draws(postgres, &sale.id).await?;
        if !sale.settings.draft && scheduled != draws.last().is_some_and(|draw| draw.size.is_none()) {
            if scheduled {
                store::announce_draw(postgres, sale, arrived).await?;
            } else {
                store::hold_draw(postgres, sale, arrived).await?;
            }
            draws = store::draws(postgres, &sale.id).await?;
        }
        let pending = draws.last().filter(|draw| draw.size.is_none());
        self.closed = store::close_earlier_opening(postgres, sale, pending, now).await?;
        self.draws = draws.into();
        Ok(())
    }

    async fn look_up_buyers(&self, joins: &mut [Join]) -> Result<()> {
        let buyers: Vec<&str> = joins.iter().filter_map(|join| join.buyer.as_deref()).collect();
        if buyers.is_empty() {
            return Ok(());
        }
        let places = store::places(&self.stores.postgres, &self.live.id, &buyers).await?;
        for Join { buyer, details, .. } in joins {
            if let Some(place) = buyer.as_deref().and_then(|buyer| places.get(buyer)) {
                details.get_or_insert_default().recalled = Some(*place);
            }
        }
        Ok(())
    }

    fn take_answers(&mut self, served: &mut Served) -> Answers {
        let mut joins = Vec::with_capacity(served.joins.iter().map(|(count, _)| count).sum());
        let mut arrivals = served.first_arrival..;
        for answer in served.joins.drain(..).flat_map(|(count, answer)| iter::repeat_n(answer, count)) {
            let is_placed = !matches!(answer, LineAnswer::Known(_) | LineAnswer::Unproven);
            let arrival = is_placed.then(|| arrivals.next()).flatten();
            self.floor = self.floor.max(arrival.unwrap_or(0));
            joins.push(Answered { answer, place: arrival.map(|it| Place::new(it, self.issuer.unwrap_or_default())) });
        }
        Answers { joins, requests: std::mem::take(&mut served.answers) }
    }

    /// Keeps what Postgres must learn of the places in a batch, and samples their networks.
    fn note_places(&mut self, asked: &Asked, answers: &Answers, call: &Call) {
        let (mut buyers, mut networks) = (self.cache.unsaved.lock(), self.cache.token_networks.lock());
        let mut note_token = |place, network: Option<NetworkId>, answer: &LineAnswer| {
            let is_new = matches!(answer, LineAnswer::Admitted(token) if token.issued == call.now.div_euclid(1000));
            let is_kept = is_new && networks.len() < MAX_UNSAVED;
            networks.extend(network.filter(|_| is_kept).map(|network| (place, network)));
        };
        for (join, Answered { answer, place }) in asked.joins.iter().zip(&answers.joins) {
            let Some(place) = *place else { continue };
            self.samples.saw_join(join.network);
            note_token(place, join.network, answer);
            let buyer = join.buyer.clone().filter(|_| buyers.len() < MAX_UNSAVED);
            buyers.extend(buyer.map(|buyer| (buyer, place)));
        }
        for (request, answer) in asked.requests.iter().zip(&answers.requests) {
            if let LineRequest::Poll { member: Member(place), network, .. } = *request {
                note_token(place, network, answer);
                if matches!(answer, LineAnswer::Near(_)) {
                    self.samples.saw_poll(place.arrival(), network);
                }
            }
        }
    }

    /// Keeps what the script said of the line.
    async fn post(&mut self, sale: &Sale, now: Timestamp, served: Served, wanted: bool) {
        let Served { counts: Some(counts), queues, .. } = served else { return };
        self.floor = counts.arrived;
        let unsold = self.unsold.in_all(&self.stores.postgres, sale, counts.available, wanted).await;
        let before = self.cache.snapshot.load();
        let since = before.seen.map(|(at, ..)| now.duration_since(at).as_secs_f64().max(0.0));
        let trend = since.map(|seconds| before.trend.after(seconds, &before.counts, &counts)).unwrap_or_default();
        if counts.present + counts.parked > 0 || counts.released != before.counts.released {
            self.meter.wake();
        }
        let stock = self.stock_to_share.1;
        let rivals = NetworkCap::of(sale, stock).map(|cap| self.samples.rivals(cap.turns(), counts.arrived.min(stock)));
        self.cache.snapshot.store(Arc::new(LineSnapshot {
            counts,
            side_queues: queues.unwrap_or_else(|| before.side_queues.clone()),
            draws: self.draws.clone(),
            unsold,
            stock,
            trend,
            rivals: rivals.unwrap_or_default(),
            seen: Some((now, sale.versions.latest, sale.phase(now))),
        }));
    }
}
