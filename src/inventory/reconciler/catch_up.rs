//! One reconcile. Any gateway may run it for any sale at any time: if two try to record the same entries, one loses the
//! compare-and-set on the ledger's cursor.

use std::{sync::Arc, time::Instant};

use super::sale_sync::SaleSync;
use crate::{
    domain::{Head, JournalEntry, Result},
    inventory::{
        ledger::{self, Lease, Recorded, Unrecorded},
        redis::{Divergence, ExchangeReport},
    },
};

/// Well above the lag at which the controller cuts the rate, since that cut clears most lags.
const ALERT_LAG_MS: i64 = 5000;

#[derive(Clone, Copy)]
pub(super) enum Caller<'a> {
    /// Reads the head in a statement of its own, which is quickest when Postgres is far away.
    Urgent,
    /// Reads the head together with other sales'.
    Routine,
    LeaseHolder(&'a Lease),
}

pub(super) struct SyncOutcome {
    pub head: Head,
    /// `None` if the sale is not loaded.
    pub report: Option<ExchangeReport>,
    /// Whether another gateway was seen reconciling.
    pub contended: bool,
}

impl SyncOutcome {
    /// The report, if holds may be granted.
    pub fn ready(&self) -> Option<ExchangeReport> {
        self.report.filter(|report| report.fault.is_none() && !report.sealed)
    }
}

impl SaleSync {
    /// [`Self::catch_up`], for the holder of the lease.
    pub(super) async fn drain(&self, lease: &Lease) -> Result<SyncOutcome> {
        self.catch_up(None, Caller::LeaseHolder(lease)).await
    }

    /// Records every entry that was in the journal when it began, and applies every stock release that was in the
    /// ledger. Given a `known` head, it skips reading the head and the stock releases unless that head proves stale.
    pub(super) async fn catch_up(&self, mut known: Option<Head>, caller: Caller<'_>) -> Result<SyncOutcome> {
        let postgres = &self.stores.postgres;
        let (mut goal, mut doubted, mut contended) = (None::<(i64, i64, i64)>, None, false);
        loop {
            if let Caller::LeaseHolder(lease) = caller {
                lease.note_progress();
            }
            // Postgres is read first, so Redis must have at least what it says.
            let (mut head, releases) = match known.take() {
                Some(head) => (head, None),
                None => {
                    let (head, releases) = match caller {
                        Caller::Routine => self.shared.heads.call(self.id.clone()).await??,
                        _ => ledger::head::read(postgres, &self.id).await?,
                    };
                    (head, Some(releases))
                }
            };
            if !head.loaded {
                return Ok(SyncOutcome { head, report: None, contended });
            }
            let (mut report, entries) = self.stock.exchange(&head, releases.as_deref()).await?;
            if report.fault.is_none() && releases.as_ref().is_some_and(|releases| !releases.is_empty()) {
                self.shared.trims.call((self.id.clone(), report.returned)).await?;
            }
            // After a reload or a failover the old numbers mean nothing.
            let (_, goal_seq, goal_released) = match goal {
                Some(goal @ (epoch, ..)) if epoch == head.epoch => goal,
                _ => *goal.insert((head.epoch, report.seq, if releases.is_some() { head.release_seq } else { 0 })),
            };

            // Stop at the goal: under load there are always more entries, and a gateway may lose every race for them.
            let entries =
                if contended && head.seq >= goal_seq && report.fault.is_none() { Vec::new() } else { entries };
            let took = !entries.is_empty();
            report.backlog -= entries.iter().map(|entry| entry.holds.len() as i64).sum::<i64>();
            if !self.record(&mut head, entries).await? {
                contended = true;
                continue;
            }

            // A sale that has lost its state hash has no last number, so it is drained to the end.
            let drained = !took || (head.seq >= goal_seq && report.fault != Some(Divergence::Missing));
            let done = match report.fault {
                None => drained && report.returned >= goal_released,
                // Trusted only if the ledger's head is unchanged: another gateway may have advanced it and trimmed the
                // journal.
                Some(Divergence::Ahead) => {
                    contended = true;
                    releases.is_some() && doubted.replace(head.clone()).as_ref() == Some(&head)
                }
                Some(_) => drained && releases.is_some(),
            };
            if done {
                return Ok(SyncOutcome { head, report: Some(report), contended });
            }
        }
    }

    /// Moves the ledger, and `head` with it, past `entries`. False if the head must be read again.
    pub(super) async fn record(&self, head: &mut Head, entries: Vec<JournalEntry>) -> Result<bool> {
        let Some(cursor) = entries.last().map(|last| (last.seq, last.id.clone())) else {
            self.state.lock().cursor = head.seq;
            return Ok(true);
        };
        let clock = &self.stores.clock;
        let unrecorded = Arc::new(Unrecorded { sale: self.id.clone(), head: head.clone(), entries, now: clock.now() });
        let (recorded, entries) = (self.shared.recorder.record(&unrecorded).await?, &unrecorded.entries);
        if let Recorded::Refused(holds) = recorded {
            metrics::counter!("rushgate_holds_rejected_total").increment(holds as u64);
            tracing::error!(sale = %self.id, holds, "the ledger refused holds that Redis had granted");
        }
        if recorded != Recorded::All {
            return Ok(false);
        }
        let (now, lags) = (clock.now(), &self.shared.lags);
        let lag = |entry: &JournalEntry| now.duration_since(entry.created_at);
        entries.iter().for_each(|entry| lags.record_many(lag(entry).as_secs_f64(), entry.holds.len()));
        (head.seq, head.link) = cursor;
        let mut state = self.state.lock();
        state.cursor = head.seq;
        let longest = entries.first().map_or(0, |entry| lag(entry).as_millis() as i64);
        if longest >= ALERT_LAG_MS && state.lag_ms() < ALERT_LAG_MS {
            self.alert("ledger_lag", format!("Holds waited {} seconds for Postgres.", longest / 1000));
        }
        if longest >= state.lag_ms() {
            state.lag = Some((longest, Instant::now()));
        }
        state.note_recorded(entries);
        Ok(true)
    }
}
