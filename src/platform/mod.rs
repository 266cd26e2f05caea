//! What every feature runs on: the two stores, batching, background work and telemetry.

mod batcher;
pub mod config;
mod database;
mod distance;
pub mod http;
mod incarnation;
mod jobs;
mod joined_writes;
mod log_writer;
mod migrations;
pub mod ownership;
mod pacing;
mod pool;
mod pooler;
mod postgres;
mod redis;
mod redis_connector;
mod redis_login;
mod registry;
mod saga;
mod sagas;
mod script;
mod sentinel;
mod sessions;
pub mod shards;
mod shared_batcher;
pub mod telemetry;
#[cfg(feature = "temporal")]
pub mod temporal;
pub mod traces;
mod waiters;
pub mod webhook_signature;
mod worker;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::bail;
use rustc_hash::FxHashSet;
use secrecy::ExposeSecret;

pub use self::{
    batcher::{Batch, Batcher, FollowUp},
    database::{Connection, Database, Transaction, on_primary},
    incarnation::Incarnations,
    jobs::{Backoff, Job, JobPool, Jobs, Next, RunningPool, Work, enqueue, enqueue_with},
    joined_writes::JoinedWrites,
    migrations::{MIGRATOR, breaking_migration},
    ownership::Owner,
    pooler::Pooling,
    postgres::{is_distributed, probe_postgres, read_pool},
    redis::Redis,
    redis_connector::Topology,
    registry::Registry,
    saga::{Saga, SagaProgress, StepFailure},
    sagas::Sagas,
    script::Script,
    shared_batcher::{SharedBatcher, Sharing},
    waiters::Waiters,
    worker::{Pace, Workers},
};
use self::{config::Settings, distance::Distance, ownership::Ownership};
use crate::domain::{Clock, Failure, Result, SaleId};

/// How long a request waits for the stores before it is told to try again.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

/// Connections and the clock. Cheap to clone.
#[derive(Clone)]
pub struct Stores {
    pub postgres: Database,
    pub redis: Redis,
    pub clock: Clock,
    pub incarnations: Incarnations,
    /// The sales that a gateway of an earlier release may have open. It reads no other kind of ticket.
    pub jwt_ticket_sales: Arc<FxHashSet<SaleId>>,
    ownership: Arc<Ownership>,
    distance: Arc<Distance>,
}

impl Stores {
    /// Connects to Postgres and migrates it. Sets the clock by Postgres's. Redis may be down, but must not belong
    /// to another copy of the database.
    pub async fn connect(settings: &Settings, clock: Clock) -> anyhow::Result<Self> {
        install_tls();
        let redis_url = config::required(&settings.redis_url, "redis_url")?;
        let database_url = config::required(&settings.database_url, "database_url")?;
        let postgres = postgres::connect(database_url.expose_secret(), settings.database_connections).await?;
        let query = "SELECT namespace, concat_ws(' ', (SELECT oid FROM pg_database WHERE datname = current_database()),
                         'deployment'::regclass::oid), jwt_ticket_sales FROM deployment";
        let (namespace, database, sales): (String, String, Vec<SaleId>) =
            sqlx::query_as(query).fetch_one(&postgres).await?;
        let jwt_ticket_sales = Arc::new(FxHashSet::from_iter(sales));
        let incarnations = Incarnations::read(&postgres).await?;
        let redis = Redis::new(redis_url.expose_secret(), &namespace)?;
        let ownership = Arc::new(Ownership::new(&redis, database));
        let stores =
            Self { ownership, postgres, redis, clock, incarnations, jwt_ticket_sales, distance: Arc::default() };
        loop {
            match stores.check().await? {
                Ok(Owner::Us) | Err(_) => return Ok(stores),
                Ok(Owner::Undecided) => tokio::time::sleep(Duration::from_millis(100)).await,
                Ok(Owner::AnotherCopy) => bail!(ownership::SHARED_REDIS),
            }
        }
    }

    /// Corrects the clock and renews the claim on Redis. The outer error is Postgres's, and the inner one Redis's.
    pub async fn check(&self) -> Result<Result<Owner>> {
        let mut connection = self.postgres.acquire().await?;
        let query = on_primary("SELECT clock_timestamp(), max(id) FROM incarnations");
        let asked_at = Instant::now();
        let (now, incarnation): (jiff_sqlx::Timestamp, i64) = sqlx::query_as(query).fetch_one(&mut connection).await?;
        self.clock.follow(now.to_jiff(), asked_at, Instant::now());
        drop(connection);
        let owner = self.ownership.claim(incarnation, now.to_jiff()).await;
        if owner.is_ok() {
            self.distance.note(asked_at.elapsed());
        }
        Ok(owner)
    }

    /// How long a trivial call to Postgres and one to Redis take together.
    pub fn distance(&self) -> Duration {
        self.distance.get()
    }
}

/// Must run before the first TLS client is built.
#[expect(deprecated, reason = "the other provider adds minutes of C to every install")]
pub fn install_tls() {
    // Fails only when an earlier call has installed it.
    _ = rustls::crypto::ring::default_provider().install_default();
}

/// Gives `work` up after [`REQUEST_TIMEOUT`]. Its outcome is then unknown. This is for loops and queues:
/// each call to either store already has a limit of its own.
pub fn with_timeout<T>(what: &str, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    with_time_limit(REQUEST_TIMEOUT, what, work)
}

/// Gives `work` up after `limit`.
pub fn with_time_limit<T>(
    limit: Duration,
    what: &str,
    work: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    // Boxed, or each enclosing `async fn` would store another copy of the future, even in an idle sale's tasks.
    let work = Box::pin(work);
    let timed_out = move |_| Err(Failure::transient(anyhow::anyhow!("{what} timed out")));
    async move { tokio::time::timeout(limit, work).await.unwrap_or_else(timed_out) }
}

/// Runs `work` to its end even if the caller goes away, as a client that hangs up does.
pub async fn uninterrupted<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let (span, work) = (traces::Span::current(), Box::pin(work));
    tokio::spawn(async move { span.around(work).await }).await.map_err(Failure::permanent)?
}
