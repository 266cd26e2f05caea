//! The Postgres pool, migrations, and how domain values and errors cross to and from SQL.

use std::time::Duration;

use anyhow::Context;
use sqlx::{
    Connection, Decode, Encode, Executor, PgConnection, PgPool, Postgres, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgConnectOptions, PgHasArrayType, PgPoolOptions, PgTypeInfo, PgValueRef},
};
use uuid::Uuid;

use super::PATIENCE;
use crate::domain::{BuyerId, Failure, IdempotencyKey, Money, Place, ReservationId, SaleId, Sku};

/// A gateway that freezes inside a transaction must not keep a sale's row locked. Compiling a
/// query to machine code costs more than any of ours takes. A plan that scans a whole table, made
/// while the table was small, would still be in use when a sale had filled it.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '10s'; SET jit = off; SET enable_seqscan = off";

pub static MIGRATOR: sqlx::migrate::Migrator = sqlx::migrate!();

pub async fn connect(url: &str, connections: u32) -> anyhow::Result<PgPool> {
    let options: PgConnectOptions = url.parse().context("`database_url` is not a Postgres URL")?;
    let mut first = tokio::time::timeout(3 * PATIENCE, PgConnection::connect_with(&options))
        .await
        .context("Postgres does not answer")?
        .context("cannot connect to Postgres")?;
    first.execute("SET client_min_messages = warning").await?;
    MIGRATOR.run(&mut first).await.context("cannot migrate the database")?;
    first.close().await?;
    Ok(pool(options, connections, SESSION.to_owned()))
}

/// A pool that cannot write and gives a slow query up. `session` has further `SET` statements.
pub fn read_pool(url: &str, connections: u32, session: &str) -> anyhow::Result<PgPool> {
    let options = url.parse().context("`reads.replica_url` or `database_url` is not a Postgres URL")?;
    let guards = "SET default_transaction_read_only = on; SET statement_timeout = '2s'";
    Ok(pool(options, connections, format!("{SESSION}; {guards}; {session}")))
}

fn pool(options: PgConnectOptions, connections: u32, session: String) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(PATIENCE / 2)
        .after_connect(move |connection, _| {
            let session = sqlx::AssertSqlSafe(session.clone());
            Box::pin(async move { connection.execute(session).await.map(drop) })
        })
        // A ping before every use would add a round trip to each batch.
        .test_before_acquire(false)
        .before_acquire(|connection, usage| {
            Box::pin(async move {
                if usage.idle_for > Duration::from_millis(500) {
                    connection.ping().await?;
                }
                Ok(true)
            })
        })
        .connect_lazy_with(options)
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{ColumnDecode, ColumnNotFound, Database, Decode, Encode, RowNotFound};
        let ours = match &error {
            // The SQLSTATE classes for bad data, broken constraints and bad SQL.
            Database(error) => {
                error.code().is_some_and(|code| ["22", "23", "42"].iter().any(|class| code.starts_with(class)))
            }
            other => matches!(other, ColumnDecode { .. } | ColumnNotFound(_) | Decode(_) | Encode(_) | RowNotFound),
        };
        let cause = anyhow::anyhow!("Postgres: {error}");
        if ours { Self::permanent(cause) } else { Self::transient(cause) }
    }
}

macro_rules! stored_as {
    ($($name:ty: $sql:ty, $write:expr, $read:expr;)*) => {$(
        impl Type<Postgres> for $name {
            fn type_info() -> PgTypeInfo {
                <$sql as Type<Postgres>>::type_info()
            }
        }

        impl PgHasArrayType for $name {
            fn array_type_info() -> PgTypeInfo {
                <$sql>::array_type_info()
            }
        }

        impl Encode<'_, Postgres> for $name {
            fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
                <$sql as Encode<Postgres>>::encode($write(self), buffer)
            }
        }

        impl Decode<'_, Postgres> for $name {
            fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
                let read: Result<Self, String> = $read(<$sql as Decode<Postgres>>::decode(value)?);
                Ok(read?)
            }
        }
    )*};
}

stored_as! {
    SaleId: &str, SaleId::as_str, str::parse;
    Sku: &str, Sku::as_str, str::parse;
    BuyerId: &str, BuyerId::as_str, str::parse;
    IdempotencyKey: &str, IdempotencyKey::as_str, str::parse;
    Place: i64, |place: &Place| place.0, |number| Ok(Place(number));
    Money: i64, |money: &Money| money.0, |minor| Ok(Money(minor));
    ReservationId: Uuid, |id: &ReservationId| id.0, |uuid| Ok(ReservationId(uuid));
}
