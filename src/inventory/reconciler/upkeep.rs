//! When a sale that has granted holds is next reconciled, though no request waits for that.

use std::time::Duration;

use jiff::Timestamp;

use crate::platform::config::{Acknowledge, HoldSettings};

/// Delays end on multiples of this, so that sales share their statements.
const STEP_MS: u64 = 50;
/// With many busy sales the delay grows, up to a maximum, to limit the gateway's calls to the stores.
const MS_FOR_EACH_SALE: u64 = 2;
const LONGEST_MS: u64 = 500;
/// If answers wait for the ledger, only trimming the journal is left to do. That may take this many times as long, and
/// still stay under the lag at which the controller would ask the ledger.
const IF_ONLY_TRIMMING: u64 = 3;

/// `busy_sales` are the others that are waiting for their delay to end.
pub(super) fn delay(holds: &HoldSettings, busy_sales: u32, now: Timestamp) -> Duration {
    let factor = if holds.acknowledge == Acknowledge::Ledger { IF_ONLY_TRIMMING } else { 1 };
    let wanted_ms = (MS_FOR_EACH_SALE * u64::from(busy_sales)).min(LONGEST_MS) * factor;
    let allowed_ms = u64::from(holds.journal_max_age_seconds) * 1000 / 2;
    let steps = (wanted_ms.min(allowed_ms) / STEP_MS).max(1);
    Duration::from_millis(steps * STEP_MS - now.as_millisecond().unsigned_abs() % STEP_MS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::config::Settings;

    /// When the delay ends that begins at `now_ms`.
    fn end_ms(settings: &str, busy_sales: u32, now_ms: u64) -> u64 {
        let holds = Settings::load(&[settings], None, Default::default()).unwrap().holds;
        now_ms + delay(&holds, busy_sales, Timestamp::from_millisecond(now_ms as i64).unwrap()).as_millis() as u64
    }

    #[test]
    fn sales_that_were_busy_at_about_the_same_time_are_reconciled_together() {
        assert_eq!([1000, 1001, 1049].map(|now_ms| end_ms("", 0, now_ms)), [1050; 3]);
        assert_eq!([(100, 1000), (103, 1020), (108, 1049)].map(|(busy, now_ms)| end_ms("", busy, now_ms)), [1600; 3]);
    }

    #[test]
    fn however_many_sales_are_busy_no_limit_is_reached() {
        let defaults = Settings::load(&[], None, Default::default()).unwrap();
        assert!(end_ms("", u32::MAX, 0) < defaults.controller.max_ledger_lag_ms.into());
        assert_eq!(end_ms("holds.acknowledge = 'redis'", u32::MAX, 0), 500);
        assert_eq!(end_ms("holds.journal_max_age_seconds = 1", u32::MAX, 0), 500);
    }
}
