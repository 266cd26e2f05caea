//! One multiplexed Redis connection, dialled again after any doubt, and the scripts that run on it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ErrorKind, FromRedisValue, IntoConnectionInfo, RedisError, ServerErrorKind,
    aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::domain::{Failure, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(2);
/// After a failed dial, calls fail at once for this long.
const REDIAL_PAUSE: Duration = Duration::from_millis(100);
/// A connection this young is taken to lead to the current primary.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// A file from `lua/`, with `lua/prelude.lua` put in after its first line, which holds its flags.
pub struct Script {
    source: String,
    sha: String,
}

impl Script {
    pub fn new(file: &str) -> Self {
        let (flags, body) = file.split_once('\n').unwrap_or((file, ""));
        let source = format!("{flags}\n{}\n{body}", include_str!("../../lua/prelude.lua"));
        Self { sha: redis::Script::new(&source).get_hash().to_owned(), source }
    }
}

#[derive(Clone)]
pub struct Redis(Arc<Shared>);

struct Shared {
    client: Client,
    namespace: String,
    open: Mutex<Option<(MultiplexedConnection, Instant)>>,
    /// Held while dialling. Keeps the last failure.
    dialling: tokio::sync::Mutex<Option<(Failure, Instant)>>,
    generation: AtomicU64,
}

impl Redis {
    pub fn new(url: &str, namespace: &str) -> anyhow::Result<Self> {
        let info = url.into_connection_info().context("`redis_url` is not a Redis URL")?;
        Ok(Self(Arc::new(Shared {
            client: Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))?,
            namespace: namespace.to_owned(),
            open: Mutex::default(),
            dialling: tokio::sync::Mutex::default(),
            generation: AtomicU64::default(),
        })))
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
        let stale = self.0.open.lock().as_ref().is_some_and(|(_, since)| since.elapsed() > FRESH_FOR);
        if stale {
            self.hang_up(self.generation());
        }
    }

    /// After an error the command may or may not have run.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        Ok(self.send(command).await??)
    }

    /// Runs a script that takes and returns one MessagePack table.
    pub async fn run<T: DeserializeOwned>(&self, script: &Script, keys: &[&str], call: &impl Serialize) -> Result<T> {
        let reply: Vec<u8> = self.run_raw(script, keys, call, None).await?;
        rmp_serde::from_slice(&reply).map_err(Failure::permanent)
    }

    /// Runs a script on a MessagePack table and on bytes that it need not unpack.
    pub async fn run_raw<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[&str],
        call: &impl Serialize,
        payload: Option<&[u8]>,
    ) -> Result<T> {
        let call = rmp_serde::to_vec_named(call).map_err(Failure::permanent)?;
        let command = |verb: &str, script: &str| {
            let mut command = redis::cmd(verb);
            command.arg(script).arg(keys.len()).arg(keys).arg(call.as_slice()).arg(payload);
            command
        };
        match self.send(&command("EVALSHA", &script.sha)).await? {
            // EVAL goes to the key's own shard, where SCRIPT LOAD would need every shard to be up.
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                self.query(&command("EVAL", &script.source)).await
            }
            reply => Ok(reply?),
        }
    }

    async fn send<T: FromRedisValue>(&self, command: &Cmd) -> Result<Result<T, RedisError>> {
        let generation = self.generation();
        let reply = command.query_async(&mut self.connection().await?).await;
        let doubtful = |error: &RedisError| {
            error.is_io_error()
                || error.is_unrecoverable_error()
                || matches!(error.kind(), ErrorKind::Server(ServerErrorKind::ReadOnly | ServerErrorKind::MasterDown))
        };
        if reply.as_ref().is_err_and(doubtful) {
            self.hang_up(generation);
        }
        Ok(reply)
    }

    fn hang_up(&self, generation: u64) {
        let mut open = self.0.open.lock();
        if self.generation() == generation {
            *open = None;
            self.0.generation.fetch_add(1, Ordering::Release);
        }
    }

    async fn connection(&self) -> Result<MultiplexedConnection> {
        let current = || self.0.open.lock().as_ref().map(|(connection, _)| connection.clone());
        if let Some(connection) = current() {
            return Ok(connection);
        }
        let mut last_failure = self.0.dialling.lock().await;
        if let Some(connection) = current() {
            return Ok(connection);
        }
        if let Some((failure, _)) = last_failure.as_ref().filter(|(_, at)| at.elapsed() < REDIAL_PAUSE) {
            return Err(failure.clone());
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let dialled = self.0.client.get_multiplexed_async_connection_with_config(&config).await.map_err(Failure::from);
        match &dialled {
            Ok(connection) => *self.0.open.lock() = Some((connection.clone(), Instant::now())),
            Err(failure) => *last_failure = Some((failure.clone(), Instant::now())),
        }
        dialled
    }
}

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        Self::transient(anyhow!("Redis: {error}"))
    }
}
