//! Shares one reconcile among everyone who is waiting for it, and starts a load when one is due.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::pair::Pair;
use crate::{
    domain::{Head, Result},
    platform::Batch,
    stock::Known,
};

/// While holds stream in, rounds carry the head over from one to the next for this long.
const HEAD_KEPT_FOR: Duration = Duration::from_millis(100);

/// Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    /// The holds that this gateway granted get their rows.
    Own,
    /// So do all others in the journal.
    Rows,
    /// Returns are applied, and the definition is brought up to date.
    Check,
    /// The sale is loaded if it is not.
    Ready,
}

/// How a sale's stock stands as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels {
    /// Units on sale, by Redis.
    pub available: i64,
    /// Units that are on sale or only held.
    pub unsold: i64,
    /// Holds that have no row yet.
    pub unreconciled: i64,
    /// The longest that a hold waited for its row in about the last second.
    pub lag_ms: i64,
}

pub(super) struct Rounds {
    pub pair: Arc<Pair>,
    /// With the moment that it was read from the ledger.
    pub head: Option<(Head, Instant)>,
}

impl Batch for Rounds {
    type Item = Need;
    /// `None` unless the sale was checked and is ready to grant holds.
    type Output = Option<Levels>;
    const NAME: &'static str = "reconcile";
    const MAX_ITEMS: usize = Self::MAX_WAITING;

    async fn run(&mut self, needs: Vec<Need>) -> Result<Vec<Option<Levels>>> {
        let (pair, need) = (&self.pair, needs.iter().copied().max().unwrap_or(Need::Rows));
        // While no other gateway writes in between, our entries need not be read back from Redis.
        let mut kept = self.head.take();
        let own = pair.learnt.lock().take_own(kept.as_ref().map(|(head, _)| head));
        let recorded = match (&mut kept, own) {
            (Some((head, _)), Some(own)) => Some(pair.record(head, own).await?),
            _ => None,
        };
        let fresh = |(_, read_at): &(Head, Instant)| read_at.elapsed() < HEAD_KEPT_FOR;
        let kept = kept.filter(|kept| need <= Need::Rows && recorded != Some(false) && fresh(kept));
        if need == Need::Own && recorded == Some(true) && kept.is_some() {
            self.head = kept;
            return Ok(vec![None; needs.len()]);
        }
        let (known, read_at) = kept.map_or((None, Instant::now()), |(head, read_at)| (Some(head), read_at));
        let generation = pair.stores.redis.generation();
        let caught = pair.catch_up(known).await?;
        let (head, ready) = (&caught.head, caught.ready());
        pair.refresh(head.version).await?;

        let mut learnt = pair.learnt.lock();
        learnt.checked_at = Some(read_at);
        learnt.verified =
            ready.map(|report| (Known { epoch: head.epoch, version: head.version, seen: report.seq }, generation));
        let levels = ready.map(|report| Levels {
            available: report.available,
            unsold: head.unsold,
            unreconciled: report.backlog,
            lag_ms: learnt.lag_ms(),
        });
        drop(learnt);

        let idle = ready.is_some_and(|report| need == Need::Check && pair.is_idle(&report));
        if idle || (ready.is_none() && (head.loaded || need == Need::Ready)) {
            pair.mend_in_background(need == Need::Ready);
        }
        self.head = (ready.is_some() && !caught.contended).then_some((caught.head, read_at));
        Ok(vec![levels; needs.len()])
    }
}
