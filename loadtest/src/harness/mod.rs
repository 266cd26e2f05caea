//! What every benchmark runs on: private stores that fsync, servers as real processes, wrk, and CPU accounting.

mod requests;
mod server;
mod usage;
pub mod wrk;

use std::{collections::HashMap, net::SocketAddr, path::Path};

use rushgate::{
    domain::Clock,
    platform::{Stores, config::Settings},
    sandbox::{Disk, PostgresServer, RedisServer, Scratch},
    selling::waiting_room::Tokens,
};
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool};

pub use self::{
    requests::{Requests, raw_request},
    server::Server,
    usage::{Usage, cpu_seconds, own_cpu_seconds, peak_memory_bytes},
};

/// Everything listens on loopback and lives for seconds, so the secrets need not be.
pub const ADMIN_KEY: &str = "the-admin-key-of-the-benchmarks-0123456789";
const TOKEN_SECRET: &str = "the-token-secret-of-the-benchmarks-0123456789";
pub const BUYER_SECRET: &str = "the-buyer-secret-of-the-benchmarks-0123456789";
pub const WEBHOOK_SECRET: &str = "whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

pub const ACKNOWLEDGE_REDIS: &str = "holds.acknowledge = 'redis'";
pub const ACKNOWLEDGE_LEDGER: &str = "holds.acknowledge = 'ledger'";

/// One Redis with `appendfsync always` and one Postgres, otherwise at their defaults.
pub struct Bench {
    /// Straight to the current database.
    pub ledger: PgPool,
    pub tokens: Tokens,
    pub redis: RedisServer,
    pub postgres: PostgresServer,
    pub scratch: Scratch,
    settings: String,
}

impl Bench {
    pub async fn start() -> anyhow::Result<Self> {
        Self::start_on(None).await
    }

    /// With a folder, Postgres's data outlasts the run.
    pub async fn start_on(postgres_folder: Option<&Path>) -> anyhow::Result<Self> {
        let scratch = Scratch::new()?;
        let redis = RedisServer::start(&scratch.path().join("redis"), Disk::Fsync, "").await?;
        let folder = postgres_folder.map_or_else(|| scratch.path().join("postgres"), Path::to_owned);
        let postgres = PostgresServer::start(&folder, Disk::Fsync, &[]).await?;
        Self::on(scratch, redis, postgres).await
    }

    /// With a coordinator and two workers of Citus in place of one Postgres.
    pub async fn start_on_citus() -> anyhow::Result<Self> {
        let scratch = Scratch::new()?;
        let redis = RedisServer::start(&scratch.path().join("redis"), Disk::Fsync, "").await?;
        let postgres = PostgresServer::start_citus(&scratch.path().join("postgres"), Disk::Fsync, &[]).await?;
        Self::on(scratch, redis, postgres).await
    }

    async fn on(scratch: Scratch, redis: RedisServer, postgres: PostgresServer) -> anyhow::Result<Self> {
        let settings = format!(
            "redis_url = {:?}\ndatabase_url = {:?}\nadmin_key = {ADMIN_KEY:?}\ntoken_secret = {TOKEN_SECRET:?}\n\
             buyer_secret = {BUYER_SECRET:?}\nlimits.per_address_per_second = 0\n",
            redis.url(),
            postgres.ledger("bench").await?,
        );
        let loaded = Settings::load(&[&settings], None, HashMap::new())?;
        Stores::connect(&loaded, Clock::default()).await?;
        let ledger = PgPool::connect_lazy(&postgres.url("bench"))?;
        Ok(Self { ledger, tokens: Tokens::new(&loaded)?, redis, postgres, scratch, settings })
    }

    /// Empties both stores and writes out what they have pending, so that no run pays for the one before.
    pub async fn reset(&mut self) -> anyhow::Result<()> {
        self.ledger.close().await;
        self.redis.kill();
        std::fs::remove_dir_all(self.redis.folder().join("appendonlydir"))?;
        self.redis.restart().await?;
        let mut server = PgConnection::connect(&self.postgres.url("postgres")).await?;
        self.postgres.drop_database("bench").await?;
        self.postgres.ledger("bench").await?;
        Stores::connect(&self.settings("")?, Clock::default()).await?;
        self.ledger = PgPool::connect_lazy(&self.postgres.url("bench"))?;
        sqlx::query("CHECKPOINT").execute(&mut server).await?;
        Ok(())
    }

    /// Makes the servers that it starts from now on connect to `to` in place of `from`.
    pub fn reroute(&mut self, from: SocketAddr, to: SocketAddr) {
        self.settings = self.settings.replace(&from.to_string(), &to.to_string());
    }

    /// The settings that its servers get, with `more` TOML on top.
    pub fn settings(&self, more: &str) -> anyhow::Result<Settings> {
        Settings::load(&[&self.settings, more], None, HashMap::new())
    }

    /// The number that a query such as `SELECT count(*) ...` gives.
    pub async fn number(&self, query: &str) -> anyhow::Result<i64> {
        Ok(sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(&self.ledger).await?)
    }

    pub async fn redis_bytes(&self) -> anyhow::Result<f64> {
        let info: redis::InfoDict = self.redis.ask(&["INFO", "memory"]).await?;
        info.get("used_memory").ok_or_else(|| anyhow::anyhow!("Redis does not say how much memory it uses"))
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// Raises the limit on open files, which wrk and the gateway inherit.
pub fn allow_connections(connections: u32) -> anyhow::Result<()> {
    let allowed = rushgate::platform::http::connections_allowed(connections);
    anyhow::ensure!(allowed == connections, "the limit on open files allows only {allowed} connections");
    Ok(())
}
