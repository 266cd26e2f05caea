//! Estimates how far away the stores are. Load only adds to a round trip, so the quickest recent one counts.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;

/// Five minutes of checks.
const KEPT: usize = 300;

#[derive(Default)]
pub(super) struct Distance(Mutex<RoundTrips>);

#[derive(Default)]
struct RoundTrips {
    latest: VecDeque<Duration>,
    quickest: Duration,
}

impl Distance {
    pub fn note(&self, round_trip: Duration) {
        let RoundTrips { latest, quickest } = &mut *self.0.lock();
        latest.truncate(KEPT - 1);
        latest.push_front(round_trip);
        *quickest = latest.iter().copied().min().unwrap_or(round_trip);
    }

    pub fn get(&self) -> Duration {
        self.0.lock().quickest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_round_trips_count_only_once_no_quick_one_is_recent() {
        let (distance, quick, slow) = (Distance::default(), Duration::from_micros(300), Duration::from_millis(20));
        distance.note(quick);
        (1..KEPT).for_each(|_| distance.note(slow));
        assert_eq!(distance.get(), quick);
        distance.note(slow);
        assert_eq!(distance.get(), slow);
    }
}
