//! The time of day, which tests can move forward.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicI64, Ordering},
};

use jiff::{SignedDuration, Timestamp};

/// The system clock plus an offset that all clones share.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    offset_ms: Arc<AtomicI64>,
    stopped_at: Arc<OnceLock<Timestamp>>,
}

impl Clock {
    /// Whole milliseconds, so that an instant comes back from either store unchanged.
    pub fn now(&self) -> Timestamp {
        let system = self.stopped_at.get().copied().unwrap_or_else(Timestamp::now);
        let ms = system.as_millisecond() + self.offset_ms.load(Ordering::Relaxed);
        Timestamp::from_millisecond(ms).unwrap_or(Timestamp::MAX)
    }

    /// From now on it moves only when it is advanced.
    pub fn stop(&self) {
        self.stopped_at.get_or_init(Timestamp::now);
    }

    pub fn advance(&self, by: SignedDuration) {
        self.offset_ms.fetch_add(by.as_millis() as i64, Ordering::Relaxed);
    }
}
