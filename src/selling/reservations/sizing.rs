//! How many requests a reserve batch takes.
//!
//! Holds with the same cart share their work, so one large batch is best for them. Holds with different carts share
//! little, and each store takes long over a large batch while the other waits. Smaller ones keep both busy.

use std::time::Duration;

/// A smaller batch says nothing about the next.
const SMALLEST_SAMPLE: usize = 16;
/// With fewer requests, the cost of a call outweighs the gain.
const LOWEST_LIMIT: usize = 128;
/// About what Postgres takes for a hold with a cart of its own. A batch's work should outlast its round trips.
const WORK_FOR_A_HOLD: Duration = Duration::from_micros(10);

#[derive(Default)]
pub(super) struct Sizing {
    carts_differ: bool,
}

impl Sizing {
    /// Notes a batch, and how many different carts it had.
    pub fn note(&mut self, requests: usize, carts: usize) {
        if requests >= SMALLEST_SAMPLE {
            self.carts_differ = 2 * carts > requests;
        }
    }

    /// The limit of the next batch, if it needs one. `distance` gives the time of a round trip to both stores.
    pub fn limit(&self, waiting: usize, distance: impl FnOnce() -> Duration) -> Option<usize> {
        let for_distance = || distance().div_duration_f32(WORK_FOR_A_HOLD) as usize;
        self.carts_differ.then(|| LOWEST_LIMIT.max(for_distance()).max(waiting / 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(batches: &[(usize, usize)], waiting: usize, distance_us: u64) -> Option<usize> {
        let mut sizing = Sizing::default();
        batches.iter().for_each(|&(requests, carts)| sizing.note(requests, carts));
        sizing.limit(waiting, || Duration::from_micros(distance_us))
    }

    #[test]
    fn only_a_crowd_with_different_carts_is_split() {
        assert_eq!(limit(&[(200, 198)], 0, 300), Some(128));
        assert_eq!(limit(&[(200, 198), (200, 8)], 0, 300), None);
        assert_eq!(limit(&[(200, 1), (1, 1), (3, 3)], 0, 300), None);
    }

    #[test]
    fn far_stores_or_a_backlog_raise_the_limit() {
        assert!(limit(&[(200, 198)], 0, 20_000) > Some(1000));
        assert_eq!(limit(&[(200, 198)], 900, 300), Some(450));
    }
}
