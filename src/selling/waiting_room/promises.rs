//! What this gateway has promised to people far back, until Redis has heard of it: that nobody behind them is admitted
//! before they are due to come back. `lua/line/promises.lua` keeps the promises.

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::NetworkId;

/// A second; the id of a side queue, or ""; the lowest rank there that need not call until then; some of the networks
/// that need not; and whether it was made to everyone who reads the line's public state.
pub type Promise = (i64, CompactString, i64, Networks, bool);

/// Up to two networks, where "" stands for signed buyers, each with its furthest rank. Two are enough to tell any
/// network whether another one waits.
type Networks = SmallVec<[(CompactString, i64); 2]>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    second: i64,
    side_queue: Option<CompactString>,
    is_public: bool,
}

#[derive(Default)]
pub struct Promises(FxHashMap<Key, (i64, Networks)>);

impl Promises {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, second: i64, side_queue: Option<&CompactString>, rank: i64, network: Option<&NetworkId>) {
        let networks = self.lower(Key { second, side_queue: side_queue.cloned(), is_public: false }, rank);
        if side_queue.is_some() {
            return;
        }
        // Not a `&str`: comparing with an empty one, whose pointer is not valid, is slow with AVX-512.
        let network = network.map_or_else(CompactString::default, |network| network.as_str().into());
        if let Some((_, furthest)) = networks.iter_mut().find(|(known, _)| *known == network) {
            *furthest = rank.max(*furthest);
        } else {
            networks.push((network, rank));
            networks.sort_unstable_by_key(|(_, rank)| -rank);
            networks.truncate(2);
        }
    }

    /// To everyone from `rank` on.
    pub fn add_public(&mut self, second: i64, side_queue: Option<&CompactString>, rank: i64) {
        self.lower(Key { second, side_queue: side_queue.cloned(), is_public: true }, rank);
    }

    fn lower(&mut self, key: Key, rank: i64) -> &mut Networks {
        let (lowest, networks) = self.0.entry(key).or_insert_with(|| (rank, Networks::new()));
        *lowest = rank.min(*lowest);
        networks
    }

    pub fn list(&self) -> Vec<Promise> {
        let promise = |(key, (rank, networks)): (&Key, &(i64, Networks))| {
            (key.second, key.side_queue.clone().unwrap_or_default(), *rank, networks.clone(), key.is_public)
        };
        self.0.iter().map(promise).collect()
    }

    /// Those that have changed since they were sent are kept.
    pub fn remove_sent(&mut self, sent: Vec<Promise>) {
        for (second, queue, rank, networks, is_public) in sent {
            let key = Key { second, side_queue: Some(queue).filter(|queue| !queue.is_empty()), is_public };
            if self.0.get(&key) == Some(&(rank, networks)) {
                self.0.remove(&key);
            }
        }
    }
}
