//! One multiplexed Redis connection, reopened whenever its state is uncertain, and the scripts that run on it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, ServerErrorKind};
use serde::{Serialize, de::DeserializeOwned};

use super::Script;
use super::redis_connector::{Connection, Connector, Topology};
use crate::domain::{Failure, Result};

/// After a failed attempt to connect, calls fail at once for this long.
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// A connection this young is taken to lead to the current primary.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// The second member is what every call fails with, if calls are being refused. Cheap to clone.
#[derive(Clone)]
pub struct Redis(Arc<Shared>, Arc<ArcSwapOption<Failure>>);

struct Shared {
    connector: Connector,
    namespace: String,
    open: Mutex<Option<(Connection, Instant)>>,
    /// Held while connecting.
    connecting: tokio::sync::Mutex<Connecting>,
    generation: AtomicU64,
}

#[derive(Default)]
struct Connecting {
    last_failure: Option<(Failure, Instant)>,
}

impl Shared {
    fn new(connector: Connector, namespace: &str) -> Arc<Self> {
        let (open, connecting, generation) = Default::default();
        Arc::new(Self { connector, namespace: namespace.to_owned(), open, connecting, generation })
    }
}

impl Redis {
    pub fn new(url: &str, namespace: &str) -> anyhow::Result<Self> {
        let connector = Connector::new(url).context("`redis_url` is not a Redis URL")?;
        Ok(Self(Shared::new(connector, namespace), Arc::default()))
    }

    /// A connection of its own for one piece of bulk work, so that holds do not queue behind it. It is opened on first
    /// use and closed when dropped: one that was kept might lead to a former primary.
    pub fn for_bulk_work(&self) -> Self {
        Self(Shared::new(self.0.connector.clone(), self.namespace()), self.1.clone())
    }

    /// Makes every call fail with `refusal`, until this is called with `None`.
    pub(super) fn refuse_calls(&self, refusal: Option<Failure>) {
        self.1.store(refusal.map(Arc::new));
    }

    /// The same connection, unaffected by [`Self::refuse_calls`].
    pub(super) fn unguarded(&self) -> Self {
        Self(self.0.clone(), Arc::default())
    }

    pub fn topology(&self) -> Topology {
        self.0.connector.topology()
    }

    /// Starts every key, so that deployments with separate databases can share a Redis.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// Changes whenever the connection is lost. What was checked before then may no longer hold.
    pub fn generation(&self) -> u64 {
        self.0.generation.load(Ordering::Acquire)
    }

    /// Makes the next call find the primary afresh.
    pub fn look_up_primary(&self) {
        if self.is_stale() {
            self.disconnect(self.generation());
        }
    }

    fn is_stale(&self) -> bool {
        self.0.open.lock().as_ref().is_some_and(|(_, since)| since.elapsed() > FRESH_FOR)
    }

    /// After an error the command may or may not have run.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        Ok(self.send(command).await??)
    }

    /// Each primary's reply to a command without keys, after its address if this is a Cluster.
    pub async fn query_primaries<T: FromRedisValue>(&self, command: &Cmd) -> Result<Vec<(Option<String>, T)>> {
        let generation = self.generation();
        let replies = self.connection().await?.query_primaries(command).await;
        let replies = replies.inspect_err(|error| self.after_error(error, generation))?;
        let read = |(node, reply): (_, redis::Value)| Ok((node, T::from_redis_value(reply.extract_error()?)?));
        Ok(replies.into_iter().map(read).collect::<Result<_, RedisError>>()?)
    }

    /// Runs a script that takes and returns one MessagePack table.
    pub async fn run<T: DeserializeOwned>(&self, script: &Script, keys: &[&str], call: &impl Serialize) -> Result<T> {
        let call = rmp_serde::to_vec_named(call).map_err(Failure::permanent)?;
        let reply: Vec<u8> = self.run_raw(script, keys, &[&call]).await?;
        rmp_serde::from_slice(&reply).map_err(Failure::permanent)
    }

    /// The first argument is a MessagePack table.
    pub async fn run_raw<T: FromRedisValue>(&self, script: &Script, keys: &[&str], arguments: &[&[u8]]) -> Result<T> {
        let command = |verb: &str, script: &str| {
            let bytes = keys.iter().map(|key| key.len()).chain(arguments.iter().map(|it| it.len())).sum::<usize>();
            let mut command = Cmd::with_capacity(3 + keys.len() + arguments.len(), 16 + script.len() + bytes);
            command.arg(verb).arg(script).arg(keys.len()).arg(keys).arg(arguments);
            command
        };
        match self.send(&command("EVALSHA", &script.sha)).await? {
            // EVAL goes to the key's own shard, where SCRIPT LOAD would need every shard to be up.
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                Box::pin(self.query(&command("EVAL", &script.source))).await
            }
            reply => Ok(reply?),
        }
    }

    async fn send<T: FromRedisValue>(&self, command: &Cmd) -> Result<Result<T, RedisError>> {
        let generation = self.generation();
        let reply = self.connection().await?.query(command).await;
        Ok(reply.inspect_err(|error| self.after_error(error, generation)))
    }

    fn after_error(&self, error: &RedisError, generation: u64) {
        use ServerErrorKind::{ClusterDown, MasterDown, Moved, ReadOnly};
        let doubtful = error.is_io_error()
            || error.is_unrecoverable_error()
            || matches!(error.kind(), ErrorKind::Server(ReadOnly | MasterDown | Moved | ClusterDown));
        if !doubtful {
            return;
        }
        if self.topology() != Topology::Cluster {
            return self.disconnect(generation);
        }
        // The other shards go on selling over the old connection while a new one learns the slots.
        self.0.generation.fetch_add(1, Ordering::Release);
        let redis = self.clone();
        tokio::spawn(async move {
            if let Ok(mut connecting) = redis.0.connecting.try_lock()
                && redis.is_stale()
                && redis.connect(&mut connecting).await.is_ok()
            {
                redis.0.generation.fetch_add(1, Ordering::Release);
            }
        });
    }

    fn disconnect(&self, generation: u64) {
        let mut open = self.0.open.lock();
        if self.generation() == generation {
            *open = None;
            self.0.generation.fetch_add(1, Ordering::Release);
        }
    }

    async fn connection(&self) -> Result<Connection> {
        if let Some(refusal) = &*self.1.load() {
            return Err(Failure::clone(refusal));
        }
        match self.current() {
            Some(connection) => Ok(connection),
            // Boxed, so that no call allocates and copies room for this.
            None => Box::pin(self.connect_once()).await,
        }
    }

    fn current(&self) -> Option<Connection> {
        self.0.open.lock().as_ref().map(|(connection, _)| connection.clone())
    }

    /// Concurrent callers share one attempt.
    async fn connect_once(&self) -> Result<Connection> {
        let mut connecting = self.0.connecting.lock().await;
        match self.current() {
            Some(connection) => Ok(connection),
            None => self.connect(&mut connecting).await,
        }
    }

    async fn connect(&self, connecting: &mut Connecting) -> Result<Connection> {
        if let Some((failure, _)) = connecting.last_failure.as_ref().filter(|(_, at)| at.elapsed() < RECONNECT_PAUSE) {
            return Err(failure.clone());
        }
        let connected = self.0.connector.connect().await.map_err(Failure::from);
        match &connected {
            Ok(connection) => *self.0.open.lock() = Some((connection.clone(), Instant::now())),
            Err(failure) => connecting.last_failure = Some((failure.clone(), Instant::now())),
        }
        connected
    }
}

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        Self::transient(anyhow!("Redis: {error}"))
    }
}
