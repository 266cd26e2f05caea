//! The ledger's side of reconciles, batched across sales. With a statement each, a few hundred loaded sales would use
//! up the connections to a distant Postgres.

use crate::{
    domain::{Result, SaleId},
    inventory::ledger::{
        Recorder,
        head::{self, HeadWithReleases},
    },
    platform::{Batch, Batcher, Database},
};

pub(super) struct SharedLedger {
    pub heads: Batcher<Heads>,
    pub trims: Batcher<Trims>,
    pub recorder: Recorder,
    /// How long holds waited for their rows.
    pub lags: metrics::Histogram,
}

impl SharedLedger {
    pub fn new(postgres: &Database) -> Self {
        Self {
            heads: Batcher::spawn(Heads(postgres.clone())),
            trims: Batcher::spawn(Trims(postgres.clone())),
            recorder: Recorder::new(postgres),
            lags: metrics::histogram!("rushgate_ledger_lag_seconds"),
        }
    }
}

pub(super) struct Heads(Database);

impl Batch for Heads {
    type Item = SaleId;
    type Output = Result<HeadWithReleases>;
    const NAME: &'static str = "read_heads";
    const MAX_ITEMS: usize = 256;

    async fn run(&mut self, sales: Vec<SaleId>) -> Result<Vec<Self::Output>> {
        head::read_each(&self.0, sales).await
    }
}

pub(super) struct Trims(Database);

impl Batch for Trims {
    type Item = (SaleId, i64);
    type Output = ();
    const NAME: &'static str = "trim_releases";
    const MAX_ITEMS: usize = 256;

    async fn run(&mut self, applied: Vec<(SaleId, i64)>) -> Result<Vec<()>> {
        head::trim_releases(&self.0, &applied).await?;
        Ok(vec![(); applied.len()])
    }
}
