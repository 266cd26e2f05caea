//! The part of a sale's row that says how far the two stores have got: the cursors and the epoch.

use std::time::Duration;

use sqlx::{FromRow, PgExecutor, Row, postgres::PgRow, types::Json};

use super::Lease;
use crate::{
    domain::{Failure, Head, Result, SaleId, StockRelease, Versions, random_link},
    platform::{Connection, Database, Transaction},
    sales,
};

impl FromRow<'_, PgRow> for Head {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let requires: Vec<String> = row.try_get("requires")?;
        let requires = sales::Requirements(&requires);
        Ok(Self {
            versions: Versions::from_row(row)?,
            loaded: row.try_get("loaded")?,
            epoch: row.try_get("epoch")?,
            seq: row.try_get("journal_seq")?,
            link: row.try_get("journal_entry_id")?,
            release_seq: row.try_get("returns_seq")?,
            unsold: row.try_get("unsold")?,
            is_constrained: requires.is_constrained(),
            has_product_limits: requires.has_product_limits(),
            issues_etickets: requires.issues_etickets(),
            last_archived: row.try_get("last_archived")?,
        })
    }
}

macro_rules! select_head {
    ($more:literal) => {
        concat!("SELECT version, settings_version, stock_version, requires, loaded, epoch, journal_seq, journal_entry_id, returns_seq,
                     unsold, last_archived", $more)
    };
}

/// The sale's row, if the sale exists and this release may work on it.
fn servable(sale: &SaleId, row: Option<PgRow>) -> Result<PgRow> {
    let row = row.ok_or_else(|| sales::not_found(sale))?;
    sales::check_requirements(sale, &row.try_get::<Vec<String>, _>("requires")?)?;
    Ok(row)
}

/// The head, and the oldest stock releases that are kept, by number.
pub type HeadWithReleases = (Head, Vec<(i64, StockRelease)>);

macro_rules! select_with_releases {
    ($sale:literal, $all:literal) => {
        concat!(
            select_head!(", (SELECT json_agg(json_build_array(seq, content) ORDER BY seq)"),
            " FROM (SELECT seq, content FROM returns WHERE sale = ",
            $sale,
            " AND in_shard_of(sale, ",
            $all,
            ") ORDER BY seq LIMIT 16) oldest) AS returns FROM sales WHERE in_shard_of(id, ",
            $all,
            ") AND id = ",
            $sale
        )
    };
}

fn with_releases(sale: &SaleId, row: Option<PgRow>) -> Result<HeadWithReleases> {
    let row = servable(sale, row)?;
    let releases: Option<Json<Vec<(i64, StockRelease)>>> = row.try_get("returns")?;
    Ok((Head::from_row(&row)?, releases.map(|releases| releases.0).unwrap_or_default()))
}

pub async fn read(postgres: impl PgExecutor<'_>, sale: &SaleId) -> Result<HeadWithReleases> {
    let query = select_with_releases!("$1", "ARRAY[$1]");
    with_releases(sale, sqlx::query(query).bind(sale).fetch_optional(postgres).await?)
}

/// [`read`] for each of `sales`, in their order.
pub async fn read_each(postgres: &Database, sales: Vec<SaleId>) -> Result<Vec<Result<HeadWithReleases>>> {
    postgres.each_shard(sales, SaleId::as_str, |sales| read_in_shard(postgres, sales)).await
}

async fn read_in_shard(postgres: &Database, sales: Vec<SaleId>) -> Result<Vec<Result<HeadWithReleases>>> {
    // The inner `SELECT` hides the list from the planner, which would otherwise plan each call anew.
    let query = concat!(
        "SELECT head.* FROM unnest((SELECT $1)) WITH ORDINALITY wanted (sale, n) LEFT JOIN LATERAL (",
        select_with_releases!("wanted.sale", "$1"),
        " LIMIT 1) head ON true ORDER BY n"
    );
    let rows = sqlx::query(query).bind(&sales).fetch_all(postgres).await?;
    let exists = |row: &PgRow| row.try_get::<i64, _>("epoch").is_ok();
    Ok(sales.iter().zip(rows).map(|(sale, row)| with_releases(sale, Some(row).filter(exists))).collect())
}

/// The sum of what is not sold in each cell.
pub async fn unsold(postgres: impl PgExecutor<'_>, sale: &SaleId) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT unsold FROM sales WHERE id = $1").bind(sale).fetch_one(postgres).await?)
}

/// Keeps every other writer of the sale waiting until the transaction ends.
pub async fn lock(transaction: &mut Connection, sale: &SaleId) -> Result<Head> {
    transaction.hold_shard(std::slice::from_ref(sale)).await?;
    let query = select_head!(" FROM sales WHERE id = $1 FOR NO KEY UPDATE");
    Ok(Head::from_row(&servable(sale, sqlx::query(query).bind(sale).fetch_optional(transaction).await?)?)?)
}

/// Which sales a transaction begins by locking.
#[derive(Clone, Copy)]
pub enum Locking<'a> {
    /// Waits for the lock, for at most this long.
    One(&'a SaleId, Duration),
    /// Those, all of one shard, that nobody else has locked. The transaction then fails soon if one of them is slow, so that it delays
    /// the others little. It is allowed more time the more `rows` it will change.
    Free { sales: &'a [SaleId], rows: usize },
}

/// Begins a transaction for changing reservations, and returns the heads of the sales that it has locked.
pub async fn begin(postgres: &Database, locking: Locking<'_>) -> Result<(Transaction, Vec<(SaleId, Head)>)> {
    // Postgres would plan a statement anew for each small batch, which costs more than running it.
    let one_plan = if postgres.is_distributed() { "" } else { "SET LOCAL plan_cache_mode = force_generic_plan" };
    match locking {
        Locking::One(sale, wait) => {
            let settings = format!("{one_plan}; SET LOCAL lock_timeout = {}", wait.as_millis());
            let mut transaction = postgres.begin_setting(&settings).await?;
            let head = lock(&mut transaction, sale).await?;
            Ok((transaction, vec![(sale.clone(), head)]))
        }
        Locking::Free { sales, rows } => {
            // Postgres applies these limits, so the distance to it does not count. The idle one frees many sales'
            // locks soon if this gateway freezes. On Citus, each step of a statement is planned and sent by itself.
            let settings = format!(
                "{one_plan}; SET LOCAL lock_timeout = 50; SET LOCAL statement_timeout = {};
                 SET LOCAL idle_in_transaction_session_timeout = '2s'",
                (100 + rows / 10) * if postgres.is_distributed() { 5 } else { 1 }
            );
            let mut transaction = postgres.begin_setting(&settings).await?;
            transaction.hold_shard(sales).await?;
            let query = select_head!(", id FROM sales WHERE id = ANY($1) FOR NO KEY UPDATE SKIP LOCKED");
            let read = |row: PgRow| {
                let sale = row.try_get("id")?;
                let head = Head::from_row(&servable(&sale, Some(row))?)?;
                Ok((sale, head))
            };
            let locked = sqlx::query(query).bind(sales).fetch_all(&mut *transaction).await?;
            Ok((transaction, locked.into_iter().map(read).collect::<Result<_>>()?))
        }
    }
}

/// Drops each sale's stock releases up to the one that Redis has applied. It waits for no lock.
pub async fn trim_releases(postgres: &Database, applied: &[(SaleId, i64)]) -> Result<()> {
    let query = "DELETE FROM returns r USING unnest($1, $2) AS applied (sale, last), LATERAL (
                     SELECT ctid AS at, seq FROM returns WHERE sale = applied.sale AND seq <= last AND in_shard_of(sale, $1)
                     FOR UPDATE SKIP LOCKED) old
                 WHERE r.ctid = old.at AND (r.sale, r.seq) IS NOT DISTINCT FROM (applied.sale, old.seq)
                     AND in_shard_of(r.sale, $1)";
    for applied in postgres.by_shard(applied.to_vec(), |(sale, _)| sale.as_str()).await? {
        let (sales, last): (Vec<_>, Vec<_>) = applied.into_iter().unzip();
        sqlx::query(query).bind(sales).bind(last).execute(postgres).await?;
    }
    Ok(())
}

/// Starts a new epoch, which invalidates the sale's state in any Redis, and records whether it should be loaded.
pub async fn new_epoch(postgres: &Database, lease: &Lease, loaded: bool) -> Result<()> {
    let mut transaction = postgres.begin().await?;
    lock(&mut transaction, &lease.sale).await?;
    let moved = sqlx::query(
        "WITH dropped AS (DELETE FROM returns WHERE sale = $1)
         UPDATE sales SET epoch = epoch + 1, journal_entry_id = $2, loaded = $3
         WHERE id = $1 AND EXISTS (SELECT FROM leases WHERE sale = $1 AND holder = $4)",
    );
    let moved = moved.bind(&lease.sale).bind(random_link()).bind(loaded).bind(&lease.holder);
    if moved.execute(&mut *transaction).await?.rows_affected() == 0 {
        return Err(Failure::transient(anyhow::anyhow!("another gateway has taken over the sale's lease")));
    }
    Ok(transaction.commit().await?)
}

/// Deletes a sale that took no payment and told the shop nothing, such as a rehearsal's copy.
pub async fn delete(postgres: &Database, sale: &SaleId) -> Result<()> {
    let mut transaction = postgres.for_long_work().begin().await?;
    sqlx::query("DELETE FROM sales WHERE id = $1").bind(sale).execute(&mut *transaction).await?;
    let stock = ["deadlines", "reservations", "returns", "inventory", "items", "stays"];
    for table in
        stock.into_iter().chain(["attention", "alerts", "change_log", "samples", "line_buyers", "eticket_codes"])
    {
        let rows = sqlx::AssertSqlSafe(format!("DELETE FROM {table} WHERE sale = $1"));
        sqlx::query(rows).bind(sale).execute(&mut *transaction).await?;
    }
    Ok(transaction.commit().await?)
}

/// What a sweep needs to know of a sale.
#[derive(Debug, FromRow)]
pub struct SaleSummary {
    pub id: SaleId,
    pub version: i64,
    pub loaded: bool,
    pub has_releases: bool,
}

/// Every loaded sale, and those of `also` that exist.
pub async fn summaries(postgres: &Database, also: &[SaleId]) -> Result<Vec<SaleSummary>> {
    let query = "SELECT id, version, loaded, loaded AND EXISTS (SELECT FROM returns WHERE sale = id) AS has_releases
                 FROM sales WHERE loaded OR id = ANY($1)";
    Ok(sqlx::query_as(query).bind(also).fetch_all(postgres).await?)
}
