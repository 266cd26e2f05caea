//! Which share of the places in a line compete for its stock. The many places of one network do not, since they are held
//! back for everyone else. Redis learns that only once the network has had its share, so a gateway samples the places.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::NetworkId;

const SAMPLED: usize = 128;

#[derive(Clone, Debug)]
pub struct Rivals {
    /// Of the places sampled, those of signed buyers and of networks that came up once.
    share: f64,
    /// The network of all of them, if there is only one. Its places compete with each other.
    only: Option<NetworkId>,
    /// The networks that seem to have more places than they may have turns.
    over_share: Vec<NetworkId>,
}

impl Default for Rivals {
    fn default() -> Self {
        Self { share: 1.0, only: None, over_share: Vec::new() }
    }
}

impl Rivals {
    /// The share that competes with a place of this network.
    pub fn of(&self, network: Option<NetworkId>) -> f64 {
        if network.is_some() && network == self.only { 1.0 } else { self.share }
    }

    /// Whether a place of this network may be held back before its turn comes.
    pub fn may_hold_back(&self, network: Option<NetworkId>) -> bool {
        network.is_some_and(|network| self.over_share.contains(&network))
    }
}

/// A place's network in each slot that is filled. A signed buyer has none.
#[derive(Default)]
struct Sample {
    slots: FxHashMap<usize, Option<NetworkId>>,
    counts: FxHashMap<NetworkId, usize>,
    /// The slots whose network fills another one too.
    shared: usize,
}

impl Sample {
    fn put(&mut self, slot: usize, network: Option<NetworkId>) {
        let before = self.slots.insert(slot, network).flatten();
        if before != network {
            before.into_iter().for_each(|network| self.count(network, -1));
            network.into_iter().for_each(|network| self.count(network, 1));
        }
    }

    fn count(&mut self, network: NetworkId, by: isize) {
        let shared = |count| if count > 1 { count } else { 0 };
        let before = self.counts.remove(&network).unwrap_or(0);
        let after = before.saturating_add_signed(by);
        self.shared = self.shared + shared(after) - shared(before);
        self.counts.extend((after > 0).then_some((network, after)));
    }

    fn share(&self) -> f64 {
        1.0 - self.shared as f64 / self.slots.len().max(1) as f64
    }

    /// The networks that came up more than once, and are expected to have more than `most` of so many `places`.
    fn exceeding(&self, most: i64, places: i64) -> impl Iterator<Item = NetworkId> {
        let expected = move |count: i64| count.max(count * places / self.slots.len() as i64);
        let counts = (self.shared > 0).then_some(&self.counts).into_iter().flatten();
        counts.filter(move |(_, count)| **count > 1 && expected(**count as i64) > most).map(|(network, _)| *network)
    }

    fn is_all_of(&self, network: NetworkId) -> bool {
        self.counts.get(&network).copied().unwrap_or(0) == self.slots.len()
    }
}

/// Samples the places that poll near the front, and evenly all those that have joined here.
#[derive(Default)]
pub struct RivalSamples {
    near: Sample,
    joined: Sample,
    joins: u64,
}

impl RivalSamples {
    pub fn saw_poll(&mut self, arrival: i64, network: Option<NetworkId>) {
        self.near.put(arrival as usize % SAMPLED, network);
    }

    pub fn saw_join(&mut self, network: Option<NetworkId>) {
        // Reservoir sampling.
        let slot =
            if self.joins < SAMPLED as u64 { self.joins } else { FxBuildHasher.hash_one(self.joins) % self.joins };
        self.joins += 1;
        if slot < SAMPLED as u64 {
            self.joined.put(slot as usize, network);
        }
    }

    /// One network may have `most_turns`, and about so many `places` will get a turn.
    pub fn rivals(&self, most_turns: i64, places: i64) -> Rivals {
        let Self { near, joined, .. } = self;
        let any = near.counts.keys().chain(joined.counts.keys()).next().copied();
        let only = any.filter(|network| near.is_all_of(*network) && joined.is_all_of(*network));
        let over_share = near.exceeding(most_turns, places).chain(joined.exceeding(most_turns, places));
        let over_share = over_share.filter(|network| Some(*network) != only).collect();
        Rivals { share: near.share().min(joined.share()), only, over_share }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn network(number: i64) -> Option<NetworkId> {
        format!("{number:012x}").parse().ok()
    }

    #[test]
    fn a_network_counts_only_against_itself_wherever_in_the_line_its_places_are() {
        let mut samples = RivalSamples::default();
        (0..50_000).for_each(|_| samples.saw_join(network(0)));
        assert_eq!([network(0), network(1), None].map(|it| samples.rivals(10, 100).of(it)), [1.0, 0.0, 0.0]);
        assert!(!samples.rivals(10, 100).may_hold_back(network(0)));
        for arrival in 50_000..100_000 {
            samples.saw_join(network(arrival));
            samples.saw_poll(arrival, network(arrival));
        }
        let rivals = samples.rivals(1000, 10_000);
        assert!((0.35..0.65).contains(&rivals.of(network(0))), "{rivals:?}");
        assert_eq!([network(0), network(99_999), None].map(|it| rivals.may_hold_back(it)), [true, false, false]);
    }
}
