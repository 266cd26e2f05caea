//! What follows the selling: final numbers, matters that need a person, erasure and pruning.

mod erasure;
mod finality;
mod pruning;
mod routes;

use std::time::Duration;

use utoipa_axum::router::OpenApiRouter;

pub use self::{erasure::Erasure, finality::Finality};
use crate::{
    catalog::Catalog,
    config::Retention,
    domain::{Code, Result},
    notify::attention,
    operators::{Actor, log::Deed},
    platform::{Backoff, Jobs, Lane, Stores, Workers},
    reconciler::LiveSales,
};

const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(300) };

#[derive(Clone)]
pub struct Aftercare {
    stores: Stores,
    sales: LiveSales,
    catalog: Catalog,
    pub retention: Retention,
}

impl Aftercare {
    pub fn start(
        stores: &Stores,
        sales: &LiveSales,
        catalog: &Catalog,
        retention: Retention,
        jobs: &Jobs,
        workers: &Workers,
    ) -> Self {
        let this = Self { stores: stores.clone(), sales: sales.clone(), catalog: catalog.clone(), retention };
        let lane = |kind: &str| Lane { kind: kind.to_owned(), slots: 1, backoff: BACKOFF };
        jobs.work(lane(erasure::JOB), erasure::Eraser(this.clone()));
        jobs.work(lane(pruning::JOB), pruning::Pruner(this.clone()));
        this.plan_pruning(workers);
        this
    }

    pub fn routes(&self) -> OpenApiRouter {
        routes::routes().with_state(self.clone())
    }

    /// Takes a matter off the list of what needs a person.
    pub async fn resolve(&self, by: &Actor, id: i64) -> Result<attention::Entry> {
        let (mut transaction, now) = (self.stores.postgres.begin().await?, self.stores.clock.now());
        let entry = attention::resolve(&mut *transaction, id, by.name(), now).await?;
        let entry = entry.ok_or_else(|| Code::NotFound.because("that matter is no longer open"))?;
        let deed = Deed::new("dealt with a matter").to(&entry.subject).changed(&entry.kind, "open", "resolved");
        entry.sale.iter().fold(deed, Deed::in_sale).record(&mut *transaction, by, now).await?;
        transaction.commit().await?;
        Ok(entry)
    }
}
