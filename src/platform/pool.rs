//! Lends Postgres connections, the most recently used first.
//!
//! sqlx's pool lends them in turn, and pings each one that comes back. A statement then always meets a server process
//! whose memory has left the CPU's caches, which adds a fifth to Postgres's time for a hold.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use sqlx::{
    Connection, Executor, PgConnection, PgPool, Postgres,
    pool::PoolConnection,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use super::{REQUEST_TIMEOUT, sessions::Sessions};

/// A connection that takes this long over a trivial reply is replaced.
const PING_TIMEOUT: Duration = Duration::from_secs(1);
/// A connection that has been idle for longer is pinged before it is used. A ping before every use would add a round
/// trip to each batch.
const TRUSTED_FOR: Duration = Duration::from_millis(500);
/// Even a busy connection goes back to sqlx's pool this often, since that replaces old ones.
const KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Pool {
    pub sessions: Arc<Sessions>,
    /// Opens the connections, limits their number, and has those that are not in `recent`.
    all: PgPool,
    /// Idle connections and the end of their last use, the latest last.
    recent: Mutex<Vec<(Taken, Instant)>>,
}

/// A connection that is out of sqlx's pool.
#[derive(Debug)]
struct Taken {
    connection: PoolConnection<Postgres>,
    since: Instant,
}

impl Pool {
    pub fn new(options: PgConnectOptions, connections: u32, sessions: Sessions) -> Self {
        let sessions = Arc::new(sessions);
        let (connecting, acquiring) = (sessions.clone(), sessions.clone());
        let all = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(REQUEST_TIMEOUT / 2)
            .after_connect(move |connection, _| {
                let sessions = connecting.clone();
                Box::pin(async move { sessions.set_up(connection).await })
            })
            .test_before_acquire(false)
            .before_acquire(move |connection, usage| {
                let discarded = acquiring.has_discarded(usage.age);
                Box::pin(async move {
                    if !discarded && usage.idle_for > TRUSTED_FOR {
                        unless_silent(connection.ping()).await?;
                    }
                    Ok(!discarded)
                })
            })
            .connect_lazy_with(options);
        Self { sessions, all, recent: Mutex::default() }
    }

    pub fn max_connections(&self) -> u32 {
        self.all.options().get_max_connections()
    }

    /// See [`Sessions::local_settings`].
    pub async fn local_settings(&self) -> sqlx::Result<Option<&str>> {
        self.sessions.local_settings(&self.all).await
    }

    pub async fn lend(self: &Arc<Self>) -> sqlx::Result<Loan> {
        let taken = match self.take_recent() {
            Some(taken) => taken,
            None => Taken { connection: Box::pin(self.all.acquire()).await?, since: Instant::now() },
        };
        Ok(Loan { taken: Some(taken), pool: self.clone(), in_transaction: false })
    }

    fn take_recent(&self) -> Option<Taken> {
        let (mut recent, now) = (self.recent.lock(), Instant::now());
        let is_doubtful = |(taken, used_at): &mut (Taken, Instant)| {
            let out_for = now.duration_since(taken.since);
            now.duration_since(*used_at) > TRUSTED_FOR || out_for > KEPT_FOR || self.sessions.has_discarded(out_for)
        };
        recent.extract_if(.., is_doubtful).for_each(|(taken, _)| taken.give_back(false));
        recent.pop().map(|(taken, _)| taken)
    }

    /// Whoever waits for a connection waits in sqlx's pool, and would not notice one that is added to `recent`.
    fn may_have_waiters(&self) -> bool {
        self.all.num_idle() == 0 && self.all.size() == self.max_connections()
    }
}

impl Drop for Pool {
    /// Closes the recent connections, which needs no runtime.
    fn drop(&mut self) {
        self.recent.get_mut().drain(..).for_each(|(taken, _)| drop(taken.connection.detach()));
    }
}

impl Taken {
    /// sqlx's pool would wait forever for an abandoned query to end, or for its own ping. If the host has died, that soon
    /// uses up every connection. So it gets only those that have just answered.
    fn give_back(self, in_transaction: bool) {
        let mut connection = self.connection;
        tokio::spawn(async move {
            let answer = async {
                if in_transaction { connection.execute("ROLLBACK").await.map(drop) } else { connection.ping().await }
            };
            if unless_silent(answer).await.is_err() {
                drop(connection.detach());
            }
        });
    }
}

async fn unless_silent(answer: impl Future<Output = sqlx::Result<()>>) -> sqlx::Result<()> {
    tokio::time::timeout(PING_TIMEOUT, answer).await.map_err(std::io::Error::from)?
}

/// The use of a connection, until this is dropped.
#[derive(Debug)]
pub(super) struct Loan {
    taken: Option<Taken>,
    pool: Arc<Pool>,
    /// Whether a transaction may be open, which dropping this then rolls back.
    pub in_transaction: bool,
}

impl Loan {
    pub fn connection(&mut self) -> &mut PgConnection {
        &mut self.taken.as_mut().expect("only dropping takes it").connection
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(mut taken) = self.taken.take() else { return };
        // A flush ends at once only if Postgres has answered everything that was sent.
        let is_idle = !self.in_transaction && matches!(taken.connection.flush().now_or_never(), Some(Ok(())));
        if !is_idle {
            taken.give_back(self.in_transaction);
        } else if !self.pool.may_have_waiters() {
            self.pool.recent.lock().push((taken, Instant::now()));
        }
    }
}
