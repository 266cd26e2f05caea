//! Watches over every loaded sale, so that edits, returns and the journal of a gateway that has
//! died are noticed without a request. Sales that are not loaded and not in use cost nothing.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::LiveSales;
use crate::{
    domain::{Result, SaleId},
    ledger::head,
    platform::{Pace, Workers, patiently},
};

const SWEEP_EVERY: Duration = Duration::from_millis(250);
/// A quiet sale is reconciled this often; less often when there are very many.
const CHECK_EVERY: Duration = Duration::from_secs(1);
const CHECK_SPACING: Duration = Duration::from_millis(10);

impl LiveSales {
    pub fn start_sweeping(&self, workers: &Workers) {
        let sales = self.clone();
        workers.every("sweep", SWEEP_EVERY, move || {
            let sales = sales.clone();
            async move { sales.sweep().await }
        });
    }

    async fn sweep(&self) -> Result<Pace> {
        let mut open: FxHashMap<SaleId, _> =
            self.0.open.all().into_iter().map(|live| (live.id.clone(), live)).collect();
        let ids: Vec<SaleId> = open.keys().cloned().collect();
        let glances = patiently("the sweep", head::glance(&self.0.stores.postgres, &ids)).await?;
        let loaded = glances.iter().filter(|glance| glance.loaded).count();
        let check_every = CHECK_EVERY.max(CHECK_SPACING * loaded as u32);
        for glance in glances {
            let Some(live) = open.remove(&glance.id) else {
                let sales = self.clone();
                // The next sweep finds it open, or tries again.
                tokio::spawn(async move { sales.get(&glance.id).await.map(|live| live.nudge()) });
                continue;
            };
            if glance.version != live.sale().version {
                let pair = live.pair.clone();
                // Apart from the reconcile, so that a pause arrives even while Redis is away.
                tokio::spawn(async move { pair.refresh(glance.version).await });
            }
            let unchecked = live.pair.learnt.lock().checked_at.is_none_or(|at| at.elapsed() >= check_every);
            if glance.loaded && (glance.has_returns || unchecked) {
                // Counts as a use, so that it stays open.
                self.nudge(&glance.id);
            }
        }
        open.keys().for_each(|deleted| self.0.open.remove(deleted));
        Ok(Pace::Rest)
    }
}
