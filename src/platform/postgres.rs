//! Opens pools of Postgres connections, and says how domain values and errors cross to and from SQL.

use anyhow::Context;
use sqlx::{
    Connection, Decode, Encode, Executor, Postgres, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgConnectOptions, PgHasArrayType, PgTypeInfo, PgValueRef},
};
use uuid::Uuid;

use super::{
    Database, REQUEST_TIMEOUT,
    migrations::migrate,
    pooler::{Pooling, Probed, probe},
    sessions::Sessions,
};
use crate::domain::{
    BuyerId, Failure, GroupId, IdempotencyKey, Money, Place, PoolId, ReservationId, SaleId, Sku, SupplierCode, WatchId,
};

const OLD_CERTIFICATE: &str = "its TLS certificate is of X.509 version 1, such as Citus makes for itself. Give the server \
                               a version 3 certificate or, on a private network, add `?sslmode=disable` to its URL";

pub async fn connect(url: &str, connections: u32) -> anyhow::Result<Database> {
    let Probed { connections: [mut first, mut second], pooling } =
        probe_postgres(url).await.context("cannot connect to Postgres")?;
    if pooling == Pooling::Session {
        first.execute("SET client_min_messages = warning").await?;
    }
    migrate(&mut first, &mut second).await?;
    let is_distributed = is_distributed(&mut first).await?;
    tokio::try_join!(first.close(), second.close())?;
    Ok(Database::new(options(url)?, connections, Sessions::new("", Some(pooling), is_distributed)))
}

/// Connects without migrating, and changes nothing.
pub async fn probe_postgres(url: &str) -> anyhow::Result<Probed> {
    let options = options(url).context("`database_url` is not a Postgres URL")?;
    let probed = tokio::time::timeout(3 * REQUEST_TIMEOUT, probe(&options)).await;
    match probed.context("it does not answer")? {
        Err(error) if error.to_string().contains("UnsupportedCertVersion") => anyhow::bail!(OLD_CERTIFICATE),
        probed => Ok(probed?),
    }
}

/// A pool that cannot write and gives a slow query up. `session` has further `SET` statements.
pub fn read_pool(url: &str, connections: u32, session: &str, primary: &Database) -> anyhow::Result<Database> {
    let options = options(url).context("`reads.replica_url` or `database_url` is not a Postgres URL")?;
    let guards = "SET default_transaction_read_only = on; SET statement_timeout = '2s'";
    Ok(Database::new(
        options,
        connections,
        Sessions::new(&format!("{guards}; {session}"), None, primary.is_distributed()),
    ))
}

/// PgBouncer refuses a client that sets `extra_float_digits`, and Postgres's default already loses no digit.
fn options(url: &str) -> sqlx::Result<PgConnectOptions> {
    Ok(url.parse::<PgConnectOptions>()?.extra_float_digits(None))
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
    Sku: &str, Sku::as_str, Sku::of_cell;
    PoolId: &str, PoolId::as_str, str::parse;
    GroupId: &str, GroupId::as_str, str::parse;
    WatchId: &str, WatchId::as_str, str::parse;
    SupplierCode: &str, SupplierCode::as_str, str::parse;
    BuyerId: &str, BuyerId::as_str, str::parse;
    IdempotencyKey: &str, IdempotencyKey::as_str, str::parse;
    Place: i64, |place: &Place| place.0, |number| Ok(Place(number));
    Money: i64, |money: &Money| money.0, |minor| Ok(Money(minor));
    ReservationId: Uuid, |id: &ReservationId| id.0, |uuid| Ok(ReservationId(uuid));
}

/// Whether `rushgate distribute` has been run on this database.
pub async fn is_distributed(connection: &mut sqlx::PgConnection) -> sqlx::Result<bool> {
    let has_citus = sqlx::query_scalar("SELECT to_regclass('pg_dist_partition') IS NOT NULL");
    let query = "SELECT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = to_regclass('sales'))";
    Ok(has_citus.fetch_one(&mut *connection).await? && sqlx::query_scalar(query).fetch_one(connection).await?)
}
