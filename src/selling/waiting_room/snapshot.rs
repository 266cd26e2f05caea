//! What a gateway last saw of a line, and what it tells someone waiting there: their position, how
//! long it will take, and when to ask again.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Ahead, Draw, HeldBackNetwork, NetworkId, ahead,
    estimate::{self, Trend},
    rivals::Rivals,
    script::{Limit, LineCounts, Near, ParkedFor, SideQueue},
    want::Wanted,
};
use crate::sales::{Mode, Sale, SaleState};

const KEPT_MS: i64 = 500;
const NEAR_POLL_MS: i64 = 1000;
pub const LONGEST_POLL_MS: i64 = 60_000;
/// How late someone far back may return before those behind them are admitted.
const GRACE_MS: i64 = 1500;
/// Polls a second that a crowd is asked for as its sale opens.
const OPENING_POLLS_PER_SECOND: i64 = 20_000;
/// Further back than this in a side queue, people poll half as often.
const FRONT_OF_SIDE_QUEUE: i64 = 200;
/// Someone who has named none of several items may want one that those ahead leave. Their chances are judged as if the
/// whole stock were on sale this many times.
const STOCKS_FOR_UNNAMED: i64 = 5;

#[derive(Clone, Default)]
pub struct LineSnapshot {
    pub counts: LineCounts,
    pub side_queues: Vec<SideQueue>,
    pub draws: Arc<[Draw]>,
    /// Units that are on sale or only held. While any are on sale, it counts only those.
    pub unsold: i64,
    /// The sale's whole stock, in which a room is one unit.
    pub stock: i64,
    pub trend: Trend,
    pub rivals: Rivals,
    /// When it was seen, with the sale's version and phase. `None` if the line is not in Redis.
    pub seen: Option<(Timestamp, i64, SaleState)>,
}

/// What decides where a place waits, apart from its rank.
#[derive(Clone, Default)]
pub struct Visitor {
    pub network: Option<NetworkId>,
    pub wanted: Wanted,
    pub ahead: Option<Arc<Ahead>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wait {
    pub position: Option<i64>,
    pub eta_seconds: Option<u64>,
    pub poll_after_ms: i64,
    /// Whether the stock is unlikely to reach this place.
    pub unlikely: bool,
    /// The side queue that it is in, and how many are known to be ahead there.
    pub parked: Option<(ParkedFor, i64)>,
    /// Whether it may read the line's public state instead of polling.
    pub may_follow: bool,
}

/// How long someone may stay away who is so many ranks `beyond` those who poll often.
pub fn wait_ms(beyond: i64, ranks_per_second: i64) -> i64 {
    (NEAR_POLL_MS + beyond * 1000 / ranks_per_second.max(1)).min(LONGEST_POLL_MS)
}

impl Wait {
    /// The second until which nobody behind the buyer who got this wait may be admitted.
    pub fn due_second(self, now: Timestamp) -> i64 {
        (now.as_millisecond() + self.poll_after_ms + GRACE_MS).div_euclid(1000) + 1
    }
}

impl LineSnapshot {
    /// Whether the snapshot is too old to answer from.
    pub fn is_old(&self, now: Timestamp) -> bool {
        self.seen.is_none_or(|(at, ..)| (now.as_millisecond() - at.as_millisecond()).abs() >= KEPT_MS)
    }

    /// Whether it is fit to answer from.
    pub fn is_current(&self, sale: &Sale, now: Timestamp) -> bool {
        let is_of_sale = |(_, version, phase)| version == sale.versions.latest && phase == sale.phase(now);
        self.seen.is_some_and(is_of_sale) && !self.is_old(now)
    }

    pub fn rank(&self, arrival: i64, visitor: &Visitor) -> Option<i64> {
        ahead::rank(visitor.ahead.as_deref(), &self.draws, arrival)
    }

    pub fn sale_state(&self, sale: &Sale, now: Timestamp) -> SaleState {
        sale.state(now, self.counts.available, self.unsold)
    }

    pub fn waiting(&self) -> i64 {
        let LineCounts { arrived, front, left, behind, offers, present, parked, .. } = self.counts;
        ((arrived - front - left).max(0) + behind).max(present + parked) + offers
    }

    pub fn held_back(&self) -> impl Iterator<Item = HeldBackNetwork> {
        self.side_queues.iter().filter_map(|queue| {
            Some(HeldBackNetwork { id: queue.network()?.parse().ok()?, places: queue.size, units: queue.units? })
        })
    }

    /// The side queue that someone far back belongs in.
    pub fn side_queue(&self, visitor: &Visitor) -> Option<&SideQueue> {
        let queues = || self.side_queues.iter();
        let of_network = visitor.network.and_then(|id| queues().find(|queue| queue.network() == Some(id.as_str())));
        of_network.or_else(|| visitor.wanted.part().and_then(|want| queues().find(|it| it.want() == Some(&want.id))))
    }

    /// The draw that arrivals are waiting for.
    pub fn pending_draw(&self) -> Option<&Draw> {
        self.draws.last().filter(|draw| draw.size.is_none())
    }

    /// Whether so many wait for a draw that they should follow the line's public state.
    pub fn is_draw_crowded(&self) -> bool {
        self.is_far(self.counts.arrived, None, &Visitor::default())
    }

    /// Whether a place is so far back that nothing in Redis could change its answer.
    pub fn is_far(&self, arrival: i64, rank: Option<i64>, visitor: &Visitor) -> bool {
        let LineCounts { front, horizon, window, .. } = self.counts;
        let Some(rank) = rank else { return self.pending_draw().is_some_and(|draw| arrival >= draw.first + window) };
        let is_beyond = |horizon: Option<i64>, front| horizon.is_some_and(|horizon| rank > horizon.max(front));
        is_beyond(horizon, front) || self.side_queue(visitor).is_some_and(|it| is_beyond(it.horizon, it.front))
    }

    pub fn near(&self, sale: &Sale, Near { position, ahead, supply, parked }: Near, visitor: &Visitor) -> Wait {
        let position = Some(position.max(1));
        if let Some(reason) = parked {
            let poll_after_ms = if ahead < FRONT_OF_SIDE_QUEUE { NEAR_POLL_MS } else { 2 * NEAR_POLL_MS };
            return Wait { position, poll_after_ms, parked: Some((reason, ahead)), ..Wait::default() };
        }
        // Someone whose turn is less than a poll away comes back just after it.
        let by_rate = ((ahead + 1) as f64 / self.counts.rate * 1000.0) as i64 + 100;
        let poll_after_ms = if self.counts.limit == Limit::Rate { by_rate } else { NEAR_POLL_MS };
        let poll_after_ms = poll_after_ms.clamp(NEAR_POLL_MS / 2, NEAR_POLL_MS);
        Wait { position, poll_after_ms, ..self.outlook(sale, ahead as f64 + 1.0, ahead as f64, supply, visitor) }
    }

    /// Added to a rank that is far back, it gives the position.
    pub fn position_offset(&self) -> i64 {
        self.counts.behind - self.counts.front - self.counts.left_near
    }

    /// The window is five seconds of admissions, so people return in a fifth of their wait.
    pub fn far(&self, sale: &Sale, rank: i64, visitor: &Visitor) -> Wait {
        let LineCounts { front, behind, present, horizon, window, .. } = self.counts;
        let side_queue = self.side_queue(visitor);
        let horizon = side_queue.and_then(|queue| queue.horizon).or(horizon).unwrap_or(rank);
        // Those who go ahead have negative ranks, far from everyone else's.
        let beyond = (rank - if horizon < 0 && rank > 0 { front } else { horizon }).max(0);
        let wait =
            Wait { poll_after_ms: wait_ms(beyond, window), may_follow: visitor.ahead.is_none(), ..Wait::default() };
        if let Some(queue) = side_queue {
            let reason = if queue.network().is_some() { ParkedFor::Network } else { ParkedFor::Want };
            let (position, parked) = (Some(queue.size + beyond.max(1)), Some((reason, queue.size)));
            return Wait { position, parked, may_follow: wait.may_follow && reason == ParkedFor::Want, ..wait };
        }
        let position = if rank < 0 { present + beyond } else { rank + self.position_offset() }.max(present + 1);
        // Nobody knows what those ahead want, or how many of them belong in side queues.
        if !self.side_queues.is_empty() || visitor.wanted.part().is_some() {
            return Wait { position: Some(position), ..wait };
        }
        let (unseen, turnout) = ((position - present).min(beyond + 1) as f64, self.trend.turnout());
        let admissions = (present as f64 + unseen * turnout).max(position as f64 * turnout);
        // Of the places that are not recorded, no more are sure to be there than of those that would be.
        let seen_share = (present - behind) as f64 / (horizon - front).max(1) as f64;
        let surely_ahead = present as f64 + (unseen - 1.0) * turnout.min(seen_share);
        let Wait { eta_seconds, unlikely, .. } = self.outlook(sale, admissions, surely_ahead, None, visitor);
        Wait { position: Some(position), eta_seconds, unlikely, ..wait }
    }

    /// The estimate and the chances of whoever gets the last of so many `admissions`, and surely has so many people
    /// `ahead`. `wanted` is the supply of what they have named, which those ahead may or may not want too.
    fn outlook(&self, sale: &Sale, admissions: f64, ahead: f64, wanted: Option<i64>, visitor: &Visitor) -> Wait {
        let (counts, has_stock) = (&self.counts, sale.settings.mode == Mode::Stock);
        let supply = has_stock.then(|| wanted.unwrap_or(counts.available));
        let seconds = self.trend.seconds_for(admissions, counts, supply);
        let seconds = seconds.filter(|_| !self.rivals.may_hold_back(visitor.network));
        // Some of those ahead may be about to move to a side queue.
        let want_the_same = has_stock && wanted.is_none() && counts.parked == 0;
        let unsold = self.unsold.max(if sale.items.len() > 1 { STOCKS_FOR_UNNAMED * self.stock } else { 0 });
        Wait {
            eta_seconds: seconds.map(|seconds| seconds.round().max(1.0) as u64),
            unlikely: want_the_same && self.is_unlikely(ahead + counts.turns as f64, unsold, visitor),
            ..Wait::default()
        }
    }

    /// Whether `unsold` units are unlikely to reach a visitor who has so many people `ahead` that want them.
    pub fn is_unlikely(&self, ahead: f64, unsold: i64, visitor: &Visitor) -> bool {
        estimate::is_unlikely(ahead * self.rivals.of(visitor.network), &self.counts, unsold)
    }

    /// Nobody has a rank yet, so everyone polls again within the same interval, and admissions wait for it to pass.
    pub fn before_draw(&self, opens_at: Option<Timestamp>, now: Timestamp) -> Wait {
        let crowd = self.pending_draw().map_or(0, |draw| self.counts.arrived - draw.first);
        let until_ms = opens_at.map_or(0, |opens_at| opens_at.as_millisecond() - now.as_millisecond());
        let poll_after_ms = (crowd * 1000 / OPENING_POLLS_PER_SECOND).max((until_ms / 4).min(10_000));
        Wait { poll_after_ms: poll_after_ms.clamp(NEAR_POLL_MS, LONGEST_POLL_MS), ..Wait::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn far(snapshot: &LineSnapshot, rank: i64) -> Wait {
        let settings = serde_json::from_value(serde_json::json!({ "mode": "gate" })).unwrap();
        snapshot.far(&Sale::new("gate".parse().unwrap(), settings), rank, &Visitor::default())
    }

    fn moving() -> LineSnapshot {
        let counts = LineCounts {
            front: 500,
            present: 1000,
            horizon: Some(1500),
            window: 1000,
            rate: 100.0,
            ..LineCounts::default()
        };
        LineSnapshot { counts, ..LineSnapshot::default() }
    }

    #[test]
    fn people_return_well_before_their_turn_and_within_a_minute() {
        for rank in [1501, 3000, 50_000, 1_000_000] {
            let wait = far(&moving(), rank);
            assert_eq!(wait.position, Some(rank - 500));
            assert!(wait.poll_after_ms * 4 < wait.eta_seconds.unwrap() as i64 * 1000, "{wait:?}");
            assert!((1000..=60_000).contains(&wait.poll_after_ms));
        }
    }

    #[test]
    fn the_estimate_leaves_out_those_who_will_not_turn_up() {
        let later = LineCounts { released: 2000, front: 4000, ..LineCounts::default() };
        let snapshot = LineSnapshot { trend: Trend::default().after(20.0, &LineCounts::default(), &later), ..moving() };
        assert_eq!(far(&moving(), 101_500).eta_seconds, Some(1010));
        assert!((505..515).contains(&far(&snapshot, 101_500).eta_seconds.unwrap()));
    }
}
