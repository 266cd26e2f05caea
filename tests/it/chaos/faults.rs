//! What is done to a running sale. Each fault mends what it broke before it returns, unless it says otherwise.

use std::time::Duration;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use rand::{RngExt, rngs::SmallRng, seq::IndexedRandom};
use tokio::time::sleep;

use super::{
    redis::{Layout, until_info},
    sales::SALES,
    stage::{Stage, demote},
};
use crate::harness::{Link, Proxy, until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    KillGateway,
    /// For longer than a lease lasts, while it is reloading a sale.
    FreezeGateway,
    RollingRestart,
    KillPostgres,
    KillRedisWithDisk,
    KillRedisWithoutDisk,
    /// While Postgres is out of reach, so that the journal has holds that the ledger lacks.
    KillRedisAheadOfLedger,
    Flush,
    OlderSnapshot,
    /// While one gateway still writes to the old primary.
    PromoteLaggingReplica,
    SentinelLosesPrimary,
    /// While the old primary still takes writes.
    SentinelPromotes,
    ClusterLosesPrimary,
    ReadOnly,
    OutOfMemory,
    Evict,
    /// As eviction does, but of the key that is named.
    LoseKey(&'static str),
    FlushScripts,
    RedisLink(Link),
    PostgresLink(Link),
    /// `audit --repair`, over a slow link to Postgres.
    Repair,
    /// Redis is 12 ms away and Postgres 20 ms, until another fault uses the link.
    FarStores,
    /// One gateway's clock is wrong for the rest of the run.
    WrongClock,
    ReadOnlyPostgres,
    /// No gateway can write its log for the rest of the run, and each has a failure to log.
    BrokenLog,
}

const SLOW: Link = Link::Slow(Duration::from_millis(60));

impl Fault {
    /// Seeds take these in turn for their first fault.
    pub const ALL: &[Self] = &[
        Self::KillGateway,
        Self::FreezeGateway,
        Self::RollingRestart,
        Self::KillPostgres,
        Self::KillRedisWithDisk,
        Self::KillRedisWithoutDisk,
        Self::KillRedisAheadOfLedger,
        Self::Flush,
        Self::OlderSnapshot,
        Self::PromoteLaggingReplica,
        Self::SentinelLosesPrimary,
        Self::SentinelPromotes,
        Self::ClusterLosesPrimary,
        Self::ReadOnly,
        Self::OutOfMemory,
        Self::Evict,
        Self::LoseKey("*"),
        Self::FlushScripts,
        Self::RedisLink(Link::Cut),
        Self::RedisLink(Link::Stalled),
        Self::RedisLink(Link::Dead),
        Self::RedisLink(SLOW),
        Self::RedisLink(Link::LosingSomeReplies),
        Self::PostgresLink(Link::Cut),
        Self::PostgresLink(Link::Stalled),
        Self::PostgresLink(Link::Dead),
        Self::PostgresLink(SLOW),
        Self::PostgresLink(Link::LosingSomeReplies),
        Self::Repair,
        Self::FarStores,
        Self::WrongClock,
        Self::ReadOnlyPostgres,
        Self::BrokenLog,
    ];

    /// The layout that exists for this fault, if it is one of those.
    pub fn layout(self) -> Option<Layout> {
        match self {
            Self::KillRedisWithDisk => Some(Layout::Disk),
            Self::KillRedisWithoutDisk | Self::KillRedisAheadOfLedger | Self::OlderSnapshot => Some(Layout::NoDisk),
            Self::PromoteLaggingReplica => Some(Layout::Replica),
            Self::SentinelLosesPrimary | Self::SentinelPromotes => Some(Layout::Sentinel),
            Self::ClusterLosesPrimary => Some(Layout::Cluster),
            _ => None,
        }
    }

    /// Whether it can follow a run's first fault. A group has one failover in it.
    pub fn can_follow_on(self, layout: Layout) -> bool {
        match (self, self.layout()) {
            (_, Some(needed)) => needed == layout && matches!(layout, Layout::Disk | Layout::NoDisk),
            (Self::RedisLink(_) | Self::ReadOnly, _) => !layout.is_discovered(),
            _ => true,
        }
    }

    /// Whether Redis may come out of it without writes that it had answered.
    pub fn makes_redis_forget(self) -> bool {
        matches!(self, Self::Flush | Self::Evict | Self::LoseKey(_))
            || self.layout().is_some_and(|layout| layout != Layout::Disk)
    }

    pub async fn inject(self, stage: &mut Stage<'_>, random: &mut SmallRng) {
        let lasts = Duration::from_millis(random.random_range(200..900));
        let one = random.random_range(0..stage.gateways.len());
        let hit = if random.random() { one..one + 1 } else { 0..stage.gateways.len() };
        let node = stage.redis.primaries_in_use().await.choose(random).copied().unwrap_or(0);
        let redis = &mut stage.redis.nodes[node];
        match self {
            Self::KillGateway => {
                stage.gateways[hit.clone()].iter_mut().for_each(|gateway| gateway.kill());
                sleep(lasts).await;
                for gateway in &mut stage.gateways[hit] {
                    gateway.start().await;
                }
            }
            Self::FreezeGateway => {
                // The other is kept away, so that it is this one that finds a stray seal and takes the lease.
                let (frozen, other) = (&stage.gateways[one], &stage.gateways[1 - one]);
                let pid = Pid::from_raw(frozen.process.as_ref().unwrap().pid().cast_signed());
                other.to_postgres.set(Link::Stalled);
                frozen.to_postgres.set(Link::Slow(Duration::from_millis(10)));
                for key in redis.ask::<Vec<String>>(&["KEYS", "*:state"]).await.unwrap() {
                    _ = redis.ask::<()>(&["HSET", &key, "seal", "stray"]).await;
                }
                sleep(lasts / 2).await;
                kill(pid, Signal::SIGSTOP).unwrap();
                [frozen, other].iter().for_each(|gateway| gateway.to_postgres.set(Link::Up));
                sleep(Duration::from_millis(3500)).await;
                kill(pid, Signal::SIGCONT).unwrap();
            }
            Self::RollingRestart => {
                for gateway in &mut stage.gateways {
                    let process = gateway.process.as_mut().unwrap();
                    process.ask_to_stop();
                    let ended = until("the gateway has stopped", async || process.ended()).await;
                    assert!(ended.success(), "asked to stop, a gateway ended with {ended}");
                    gateway.start().await;
                }
            }
            Self::KillPostgres => {
                stage.postgres.kill();
                sleep(lasts).await;
                stage.postgres.restart().await.unwrap();
            }
            Self::KillRedisWithDisk | Self::KillRedisWithoutDisk => {
                redis.kill();
                sleep(lasts).await;
                redis.restart().await.unwrap();
            }
            Self::KillRedisAheadOfLedger => {
                stage.gateways.iter().for_each(|gateway| gateway.to_postgres.set(Link::Cut));
                sleep(lasts).await;
                redis.kill();
                stage.gateways.iter().for_each(|gateway| gateway.to_postgres.set(Link::Up));
                redis.restart().await.unwrap();
            }
            Self::Flush => _ = redis.ask::<()>(&["FLUSHALL"]).await,
            Self::OlderSnapshot => {
                redis.ask::<()>(&["SAVE"]).await.unwrap();
                sleep(lasts).await;
                redis.restart().await.unwrap();
                std::fs::remove_file(redis.folder().join("dump.rdb")).unwrap();
            }
            Self::PromoteLaggingReplica => {
                let replica = &stage.redis.nodes[1];
                stage.redis.replication.as_ref().unwrap().set(Link::Stalled);
                sleep(lasts / 2).await;
                replica.ask::<()>(&["REPLICAOF", "NO", "ONE"]).await.unwrap();
                let (moved, stale) = (&stage.gateways[one].to_redis, &stage.gateways[1 - one].to_redis);
                moved.point_at(replica.address());
                break_links([moved], Link::Cut, Duration::from_millis(10)).await;
                // The other learns the new address late, and keeps its old connection even then.
                sleep(lasts).await;
                stale.point_at(replica.address());
                stage.redis.nodes.swap(0, 1);
            }
            Self::SentinelLosesPrimary | Self::SentinelPromotes | Self::ClusterLosesPrimary => {
                match self {
                    Self::SentinelPromotes => stage.redis.ask_for_failover().await,
                    _ => redis.kill(),
                }
                let replica = node + stage.redis.nodes.len() / 2;
                until_info(&stage.redis.nodes[replica], &["INFO"], "role:master").await;
                stage.redis.nodes.swap(node, replica);
            }
            Self::ReadOnly => {
                let unreachable = Proxy::start(redis.address()).await.unwrap();
                unreachable.set(Link::Cut);
                redis.ask::<()>(&["REPLICAOF", "127.0.0.1", &unreachable.address.port().to_string()]).await.unwrap();
                sleep(lasts).await;
                redis.ask::<()>(&["REPLICAOF", "NO", "ONE"]).await.unwrap();
            }
            Self::OutOfMemory | Self::Evict => {
                let info: redis::InfoDict = redis.ask(&["INFO", "memory"]).await.unwrap();
                let nearly = info.get::<u64>("used_memory").unwrap() - random.random_range(30_000..120_000);
                let (policy, limit) = if self == Self::Evict { ("allkeys-random", nearly) } else { ("noeviction", 1) };
                let limit = limit.to_string();
                redis.ask::<()>(&["CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", &limit]).await.unwrap();
                sleep(lasts).await;
                redis.ask::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await.unwrap();
            }
            Self::LoseKey(name) => {
                for _ in 0..4 {
                    let keys: Vec<String> = redis.ask(&["KEYS", &format!("*:{name}")]).await.unwrap();
                    if let Some(key) = keys.choose(random) {
                        _ = redis.ask::<()>(&["DEL", key]).await;
                    }
                    sleep(lasts / 2).await;
                }
            }
            Self::FlushScripts => redis.ask(&["SCRIPT", "FLUSH"]).await.unwrap(),
            Self::RedisLink(link) | Self::PostgresLink(link) => {
                let to_redis = matches!(self, Self::RedisLink(_));
                let links = stage.gateways[hit].iter().map(|it| if to_redis { &it.to_redis } else { &it.to_postgres });
                // A stall can outlast the gateway's timeouts, so that what it gave up on still arrives.
                break_links(links, link, if link == Link::Stalled { lasts * 5 } else { lasts * 2 }).await;
            }
            Self::Repair => {
                let gateway = &stage.gateways[one];
                gateway.to_postgres.set(Link::Slow(Duration::from_millis(8)));
                for sale in &SALES[..2] {
                    gateway.run(&["audit", sale.id, "--repair"]).await;
                }
                gateway.to_postgres.set(Link::Up);
            }
            Self::FarStores => {
                for gateway in &stage.gateways {
                    gateway.to_redis.set(Link::Far(Duration::from_millis(6)));
                    gateway.to_postgres.set(Link::Far(Duration::from_millis(10)));
                }
                sleep(lasts * 2).await;
            }
            Self::WrongClock => {
                stage.gateways[one].clock_ahead_seconds = *[-360, -6, 6, 360].choose(random).unwrap();
                stage.gateways[one].start().await;
                sleep(lasts).await;
            }
            Self::ReadOnlyPostgres => demote(&stage.postgres.url("postgres"), &stage.database, sleep(lasts * 2)).await,
            Self::BrokenLog => {
                for gateway in &mut stage.gateways {
                    gateway.log_is_full = true;
                    gateway.start().await;
                }
                let links = stage.gateways.iter().map(|gateway| &gateway.to_postgres);
                break_links(links, Link::Cut, lasts).await;
            }
        }
    }
}

async fn break_links<'a>(proxies: impl IntoIterator<Item = &'a Proxy>, link: Link, lasts: Duration) {
    let proxies: Vec<_> = proxies.into_iter().collect();
    proxies.iter().for_each(|proxy| proxy.set(link));
    sleep(lasts).await;
    proxies.iter().for_each(|proxy| proxy.set(Link::Up));
}

/// On Citus, every run ends its faults with these: a worker is killed, and the shard of a sale moves to the other one.
pub async fn strike_citus(stage: &mut Stage<'_>, random: &mut SmallRng) {
    let worker = &mut stage.postgres.workers[random.random_range(0..2)];
    worker.kill();
    sleep(Duration::from_millis(random.random_range(200..900))).await;
    worker.restart().await.unwrap();
    move_shard(&stage.database_url(), super::sales::SALES.choose(random).unwrap().id, "auto").await;
}

/// Moves a sale's shard to the other worker, as docs/citus.md says to.
pub async fn move_shard(database_url: &str, sale: &str, mode: &str) {
    use sqlx::{Connection, Executor};
    let mut coordinator = sqlx::PgConnection::connect(database_url).await.unwrap();
    coordinator.execute("SET deadlock_timeout = '30s'").await.unwrap();
    let query = "SELECT citus_move_shard_placement(shardid, source.nodeid, target.nodeid, $2::citus.shard_transfer_mode)
                 FROM pg_dist_placement p JOIN pg_dist_node source USING (groupid), pg_dist_node target
                 WHERE shardid = get_shard_id_for_distribution_column('sales', $1::text) AND target.groupid NOT IN (0, p.groupid)";
    assert_eq!(sqlx::query(query).bind(sale).bind(mode).fetch_all(&mut coordinator).await.unwrap().len(), 1);
}
