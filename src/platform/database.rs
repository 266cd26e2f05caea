//! The one handle to Postgres. Every statement sent through it has a time limit, because a connection
//! to a host that has died neither answers nor fails.

use std::{
    io,
    ops::{Deref, DerefMut},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{Poll, ready},
    time::Duration,
};

use async_stream::try_stream;
use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use sqlx::{
    AssertSqlSafe, Connection as _, Either, Execute, Executor, PgConnection, PgPool, Postgres, SqlStr,
    postgres::{PgConnectOptions, PgQueryResult, PgRow, PgStatement, PgTypeInfo},
};

use super::{
    REQUEST_TIMEOUT,
    pool::{Loan, Pool},
    pooler::Pooling,
    sessions::Sessions,
};

/// The limit of [`Database::for_long_work`], and the most that a growing limit reaches.
const LONG_WORK: Duration = Duration::from_secs(600);

/// Makes a `SELECT` fail on a standby as a write would, though it writes nothing.
pub fn on_primary(select: &'static str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!("WITH writable AS (DELETE FROM deployment WHERE false) {select}"))
}

/// A pool of connections. Cheap to clone.
///
/// A statement fails once Postgres has sent nothing for the handle's limit, which by default is
/// [`REQUEST_TIMEOUT`]. A result of any size may therefore take as long as its rows keep coming. After
/// a timeout the statement may or may not have run.
#[derive(Clone, Debug)]
pub struct Database {
    pool: Arc<Pool>,
    limit: Limit,
}

#[derive(Clone, Debug)]
enum Limit {
    Fixed(Duration),
    /// In seconds.
    Growing(Arc<AtomicU64>),
}

impl From<PgPool> for Database {
    /// Opens connections of its own to the same database.
    fn from(pool: PgPool) -> Self {
        let (options, connections) = (pool.connect_options(), pool.options().get_max_connections());
        Self::new((*options).clone(), connections, Sessions::new("", Some(Pooling::Session), false))
    }
}

impl Database {
    pub(super) fn new(options: PgConnectOptions, connections: u32, sessions: Sessions) -> Self {
        Self { pool: Arc::new(Pool::new(options, connections, sessions)), limit: Limit::Fixed(REQUEST_TIMEOUT) }
    }

    /// For a statement that may compute for minutes and keeps no buyer waiting, such as an audit's.
    pub fn for_long_work(&self) -> Self {
        Self { limit: Limit::Fixed(LONG_WORK), ..self.clone() }
    }

    /// For work that grows with its sale, keeps buyers waiting and is retried, such as a load. The limit doubles after
    /// each timeout, so a dead connection is noticed in seconds and a large sale still finishes.
    pub fn with_growing_limit(&self) -> Self {
        Self { limit: Limit::Growing(Arc::new(self.limit().as_secs().into())), ..self.clone() }
    }

    /// How long Postgres may now stay silent.
    pub fn limit(&self) -> Duration {
        self.limit.get()
    }

    /// Whether it is a Citus cluster.
    pub fn is_distributed(&self) -> bool {
        self.pool.sessions.is_distributed
    }

    /// The most connections that it opens.
    pub fn max_connections(&self) -> usize {
        self.pool.max_connections() as usize
    }

    /// One connection, for statements that must all reach the same server.
    pub async fn acquire(&self) -> sqlx::Result<Connection> {
        let begin = self.local_settings().await?.map(|settings| format!("BEGIN; {settings}").into());
        Ok(Connection { raw: Raw { loan: self.pool.lend().await?, begin }, database: self.clone() })
    }

    pub async fn begin(&self) -> sqlx::Result<Transaction> {
        self.begin_with("BEGIN", "").await
    }

    /// A transaction with some `SET LOCAL` statements, which cost no round trip of their own except on Citus.
    pub async fn begin_setting(&self, settings: &str) -> sqlx::Result<Transaction> {
        self.begin_with("BEGIN", settings).await
    }

    /// A read-only transaction in which every statement sees the same moment. It keeps no writer waiting, so it may
    /// stay idle for minutes while its reader works through the rows.
    pub async fn snapshot(&self) -> sqlx::Result<Transaction> {
        let patient = "SET LOCAL idle_in_transaction_session_timeout = '10min'";
        self.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", patient).await
    }

    async fn begin_with(&self, begin: &'static str, settings: &str) -> sqlx::Result<Transaction> {
        // Citus passes on the whole text that has a `SET LOCAL`, so there it must not have the `BEGIN` too.
        let (first, later) = if self.is_distributed() { ("", settings) } else { (settings, "") };
        let statements = format!("{begin}; {}; {first}", self.local_settings().await?.unwrap_or_default());
        let mut loan = self.pool.lend().await?;
        loan.in_transaction = true;
        Limit::Fixed(REQUEST_TIMEOUT).answer(loan.connection().execute(AssertSqlSafe(statements))).await?;
        let mut connection = Connection { raw: Raw { loan, begin: None }, database: self.clone() };
        if !later.is_empty() {
            connection.execute(AssertSqlSafe(later)).await?;
        }
        Ok(Transaction(connection))
    }

    async fn local_settings(&self) -> sqlx::Result<Option<&str>> {
        Limit::Fixed(REQUEST_TIMEOUT).answer(self.pool.local_settings()).await
    }

    async fn answer<T>(self, answer: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        self.limit.answer(answer).await.inspect_err(|error| self.pool.sessions.note_error(error))
    }

    fn rows<'a>(self, rows: Rows<'a>) -> Rows<'a> {
        self.limit.rows(rows).inspect_err(move |error| self.pool.sessions.note_error(error)).boxed()
    }
}

type Answer<'a, T> = BoxFuture<'a, sqlx::Result<T>>;
type Rows<'a> = BoxStream<'a, sqlx::Result<Either<PgQueryResult, PgRow>>>;

/// A connection of a [`Database`], under the same limit. A [`Transaction`] dereferences to one.
#[derive(Debug)]
pub struct Connection {
    raw: Raw,
    database: Database,
}

impl Connection {
    pub fn is_distributed(&self) -> bool {
        self.database.is_distributed()
    }
}

#[derive(Debug)]
struct Raw {
    loan: Loan,
    /// Behind a pooler in transaction mode, a statement outside a transaction needs one to carry the settings. This text
    /// begins it.
    begin: Option<Arc<str>>,
}

impl Raw {
    fn parts(&mut self) -> (&mut PgConnection, Option<AssertSqlSafe<Arc<str>>>) {
        (self.loan.connection(), self.begin.clone().map(AssertSqlSafe))
    }

    fn fetch_many<'e, 'q: 'e>(&'e mut self, query: impl Execute<'q, Postgres> + 'q) -> Rows<'e> {
        match self.parts() {
            (connection, None) => connection.fetch_many(query),
            (connection, Some(begin)) => Box::pin(try_stream! {
                let mut transaction = connection.begin_with(begin).await?;
                for await row in transaction.fetch_many(query) {
                    yield row?;
                }
                transaction.commit().await?;
            }),
        }
    }

    async fn fetch_optional<'q>(&mut self, query: impl Execute<'q, Postgres> + 'q) -> sqlx::Result<Option<PgRow>> {
        match self.parts() {
            (connection, None) => connection.fetch_optional(query).await,
            (connection, Some(begin)) => {
                let mut transaction = connection.begin_with(begin).await?;
                let row = transaction.fetch_optional(query).await?;
                transaction.commit().await.map(|()| row)
            }
        }
    }
}

/// Rolls back when it is dropped.
#[derive(Debug)]
pub struct Transaction(Connection);

impl Transaction {
    pub async fn commit(self) -> sqlx::Result<()> {
        self.end("COMMIT").await
    }

    pub async fn rollback(self) -> sqlx::Result<()> {
        self.end("ROLLBACK").await
    }

    async fn end(mut self, statement: &'static str) -> sqlx::Result<()> {
        self.0.execute(statement).await?;
        self.0.raw.loan.in_transaction = false;
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}

impl Limit {
    fn get(&self) -> Duration {
        match self {
            Self::Fixed(limit) => *limit,
            Self::Growing(seconds) => Duration::from_secs(seconds.load(Ordering::Relaxed)),
        }
    }

    fn met(&self) -> sqlx::Error {
        let limit = self.get();
        if let Self::Growing(seconds) = self {
            seconds.store(LONG_WORK.min(limit * 2).as_secs(), Ordering::Relaxed);
        }
        io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {limit:?}")).into()
    }

    async fn answer<T>(&self, answer: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        tokio::time::timeout(self.get(), answer).await.unwrap_or_else(|_| Err(self.met()))
    }

    /// Only time spent waiting for a row counts, so a slow reader does not use the limit up.
    fn rows<'a, T: 'a>(self, mut rows: BoxStream<'a, sqlx::Result<T>>) -> BoxStream<'a, sqlx::Result<T>> {
        let mut silence = None;
        Box::pin(stream::poll_fn(move |context| {
            if let Poll::Ready(row) = rows.poll_next_unpin(context) {
                silence = None;
                return Poll::Ready(row);
            }
            ready!(silence.get_or_insert_with(|| Box::pin(tokio::time::sleep(self.get()))).poll_unpin(context));
            Poll::Ready(Some(Err(self.met())))
        }))
    }
}

impl<'c> Executor<'c> for &'c Database {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, Postgres>>(self, query: E) -> Rows<'e>
    where
        'c: 'e,
    {
        self.clone().rows(Box::pin(try_stream! {
            let mut connection = self.acquire().await?;
            for await row in connection.raw.fetch_many(query) {
                yield row?;
            }
        }))
    }

    fn fetch_optional<'e, 'q: 'e, E: 'q + Execute<'q, Postgres>>(self, query: E) -> Answer<'e, Option<PgRow>>
    where
        'c: 'e,
    {
        self.clone().answer(async move { self.acquire().await?.raw.fetch_optional(query).await }).boxed()
    }

    fn prepare_with<'e>(self, sql: SqlStr, types: &'e [PgTypeInfo]) -> Answer<'e, PgStatement>
    where
        'c: 'e,
    {
        async move { self.acquire().await?.prepare_with(sql, types).await }.boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> Answer<'e, sqlx::Describe<Postgres>>
    where
        'c: 'e,
    {
        async move { self.acquire().await?.describe(sql).await }.boxed()
    }
}

impl<'c> Executor<'c> for &'c mut Connection {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, Postgres>>(self, query: E) -> Rows<'e>
    where
        'c: 'e,
    {
        self.database.clone().rows(self.raw.fetch_many(query))
    }

    fn fetch_optional<'e, 'q: 'e, E: 'q + Execute<'q, Postgres>>(self, query: E) -> Answer<'e, Option<PgRow>>
    where
        'c: 'e,
    {
        self.database.clone().answer(async move { self.raw.fetch_optional(query).await }).boxed()
    }

    fn prepare_with<'e>(self, sql: SqlStr, types: &'e [PgTypeInfo]) -> Answer<'e, PgStatement>
    where
        'c: 'e,
    {
        self.database.clone().answer(self.raw.parts().0.prepare_with(sql, types)).boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> Answer<'e, sqlx::Describe<Postgres>>
    where
        'c: 'e,
    {
        self.database.clone().answer(self.raw.parts().0.describe(sql)).boxed()
    }
}
