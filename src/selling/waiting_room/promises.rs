//! What this gateway has promised to people far back, until Redis has heard of it: that nobody behind them is admitted
//! before they are due to come back. `lua/line/promises.lua` keeps the promises.

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use smallvec::SmallVec;

use super::NetworkId;

/// A second; the id of a side queue, or ""; the lowest rank there that need not call until then; some of the networks
/// that need not; and whether it was made to everyone who reads the line's public state.
pub type Promise = (i64, CompactString, i64, Networks, bool);

/// Two are enough to tell any network whether another one waits.
const MAX_NETWORKS: usize = 2;

/// Some networks, each with its furthest rank.
type Networks = SmallVec<[(Origin, i64); MAX_NETWORKS]>;

/// A network, or `None` for signed buyers, whom the script knows as "".
#[derive(Clone, Copy, PartialEq)]
pub struct Origin(Option<NetworkId>);

impl Serialize for Origin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.as_ref().map_or("", NetworkId::as_str))
    }
}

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

    pub fn add(&mut self, second: i64, side_queue: Option<&CompactString>, rank: i64, network: Option<NetworkId>) {
        let networks = self.lower(Key { second, side_queue: side_queue.cloned(), is_public: false }, rank);
        if side_queue.is_some() {
            return;
        }
        let network = Origin(network);
        if let Some((_, furthest)) = networks.iter_mut().find(|(known, _)| *known == network) {
            *furthest = rank.max(*furthest);
        } else if networks.len() < MAX_NETWORKS {
            networks.push((network, rank));
        } else if let Some(nearest) = networks.iter_mut().min_by_key(|(_, rank)| *rank).filter(|it| it.1 < rank) {
            *nearest = (network, rank);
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
