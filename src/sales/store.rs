//! Reads and writes sale definitions in Postgres. It sets totals and never touches what is taken.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use indexmap::IndexMap;
use jiff::civil::{Date, date};
use jiff_sqlx::ToSqlx;
use sqlx::{PgConnection, PgPool, types::Json};

use super::{Item, Night, Sale, SaleSettings, Supply};
use crate::domain::{Cell, Code, Money, Result, SaleId, Sku};

/// Stands in the `night` column of goods, since a primary key cannot hold NULL.
const NO_NIGHT: Date = date(1, 1, 1);

pub fn night_column(night: Option<Date>) -> jiff_sqlx::Date {
    night.unwrap_or(NO_NIGHT).to_sqlx()
}

pub fn cell_from_columns(sku: Sku, night: jiff_sqlx::Date) -> Cell {
    Cell { sku, night: Some(night.to_jiff()).filter(|night| *night != NO_NIGHT) }
}

/// Which of these sales exist.
pub async fn existing(postgres: &PgPool, ids: &[SaleId]) -> Result<Vec<SaleId>> {
    Ok(sqlx::query_scalar("SELECT id FROM sales WHERE id = ANY($1)").bind(ids).fetch_all(postgres).await?)
}

pub async fn load(postgres: &PgPool, id: &SaleId) -> Result<Option<Sale>> {
    let mut snapshot = postgres.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let head: Option<(i64, Json<SaleSettings>, bool, i64)> =
        sqlx::query_as("SELECT version, settings, paused, rate_version FROM sales WHERE id = $1")
            .bind(id)
            .fetch_optional(&mut *snapshot)
            .await?;
    let Some((version, Json(settings), paused, rate_version)) = head else { return Ok(None) };

    let mut items: IndexMap<Sku, Item> = sqlx::query_as::<_, (Sku, Option<String>, Money)>(
        "SELECT sku, name, price FROM items WHERE sale = $1 ORDER BY position",
    )
    .bind(id)
    .fetch(&mut *snapshot)
    .map_ok(|(sku, name, price)| (sku, Item { name, price, supply: Supply::Nights(BTreeMap::new()) }))
    .try_collect()
    .await?;
    let mut cells = sqlx::query_as::<_, (Sku, jiff_sqlx::Date, i32, Option<Money>)>(
        "SELECT sku, night, total, price FROM inventory WHERE sale = $1",
    )
    .bind(id)
    .fetch(&mut *snapshot);
    while let Some((sku, night, total, price)) = cells.try_next().await? {
        let (cell, total) = (cell_from_columns(sku, night), total.cast_unsigned());
        let Some(item) = items.get_mut(&cell.sku) else { continue };
        match (&mut item.supply, cell.night) {
            (Supply::Nights(nights), Some(date)) => drop(nights.insert(date, Night { total, price })),
            (supply, _) => *supply = Supply::Goods { total },
        }
    }
    drop(cells);
    snapshot.commit().await?;
    Ok(Some(Sale { id: id.clone(), version, settings, paused, rate_version, items }))
}

/// Writes what differs between `old` and `new`. Returns false, having written nothing, if the
/// stored sale is no longer `old`.
pub async fn save(transaction: &mut PgConnection, old: Option<&Sale>, new: &Sale) -> Result<bool> {
    let totals = new.total_changes(old);
    let written = sqlx::query(
        "INSERT INTO sales AS s (id, version, settings, paused, rate_version, unsold) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (id) DO UPDATE SET version = $2, settings = $3, paused = $4, rate_version = $5, unsold = s.unsold + $6
         WHERE s.version = $2 - 1",
    )
    .bind(&new.id)
    .bind(new.version)
    .bind(Json(&new.settings))
    .bind(new.paused)
    .bind(new.rate_version)
    .bind(totals.values().sum::<i64>())
    .execute(&mut *transaction)
    .await?;
    if written.rows_affected() == 0 {
        return Ok(false);
    }
    refuse_below_committed(transaction, &new.id, &totals).await?;

    let (mut kept, mut removed) = (Vec::new(), Vec::new());
    for (sku, before, after) in new.changed_items(old) {
        match after {
            Some(item) => kept.push((sku, before, item)),
            None => removed.push(sku),
        }
    }
    if !removed.is_empty() {
        sqlx::query(
            "WITH cells AS (DELETE FROM inventory WHERE sale = $1 AND sku = ANY($2))
             DELETE FROM items WHERE sale = $1 AND sku = ANY($2)",
        )
        .bind(&new.id)
        .bind(removed)
        .execute(&mut *transaction)
        .await?;
    }
    if !kept.is_empty() {
        save_items(transaction, &new.id, &kept).await?;
    }
    Ok(true)
}

async fn refuse_below_committed(
    transaction: &mut PgConnection,
    id: &SaleId,
    totals: &BTreeMap<Cell, i64>,
) -> Result<()> {
    let (skus, nights, changes): (Vec<_>, Vec<_>, Vec<_>) =
        totals.iter().filter(|(_, by)| **by < 0).map(|(cell, by)| (&cell.sku, night_column(cell.night), *by)).collect();
    let short: Option<(Sku, jiff_sqlx::Date, i32)> = sqlx::query_as(
        "SELECT sku, night, reserved FROM inventory JOIN unnest($2, $3, $4) AS lowered (sku, night, change) USING (sku, night)
         WHERE sale = $1 AND total + change < reserved ORDER BY reserved DESC LIMIT 1",
    )
    .bind(id)
    .bind(skus)
    .bind(nights)
    .bind(changes)
    .fetch_optional(transaction)
    .await?;
    let Some((sku, night, reserved)) = short else { return Ok(()) };
    let cell = cell_from_columns(sku, night);
    let detail = format!("{reserved} of `{cell}` are held or sold, so the lowest possible total is {reserved}");
    Err(Code::StockBelowCommitted
        .because(detail)
        .with("sku", cell.sku)
        .with("night", cell.night)
        .with("lowest_total", reserved)
        .into())
}

async fn save_items(transaction: &mut PgConnection, id: &SaleId, items: &[(&Sku, Option<&Item>, &Item)]) -> Result<()> {
    let (skus, names, prices): (Vec<_>, Vec<_>, Vec<_>) =
        items.iter().map(|(sku, _, item)| (*sku, item.name.as_deref(), item.price)).collect();
    sqlx::query(
        "INSERT INTO items (sale, sku, name, price, position)
         SELECT $1, sku, name, price, n + (SELECT coalesce(max(position), 0) FROM items WHERE sale = $1)
         FROM unnest($2, $3, $4) WITH ORDINALITY AS item (sku, name, price, n)
         ON CONFLICT (sale, sku) DO UPDATE SET name = excluded.name, price = excluded.price",
    )
    .bind(id)
    .bind(skus)
    .bind(names)
    .bind(prices)
    .execute(&mut *transaction)
    .await?;

    let mut cells = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (sku, before, item) in items {
        match (&item.supply, before.map(|before| &before.supply)) {
            (Supply::Goods { total }, _) => cells.extend([(*sku, night_column(None), total.cast_signed(), None)]),
            (Supply::Nights(nights), before) => {
                let same = |date: &Date, night: &Night| matches!(before, Some(Supply::Nights(old)) if old.get(date) == Some(night));
                let changed = nights.iter().filter(|(date, night)| !same(date, night));
                cells.extend(
                    changed.map(|(date, night)| (*sku, date.to_sqlx(), night.total.cast_signed(), night.price)),
                );
            }
        }
    }
    sqlx::query(
        "INSERT INTO inventory (sale, sku, night, total, price) SELECT $1, * FROM unnest($2, $3, $4, $5)
         ON CONFLICT (sale, sku, night) DO UPDATE SET total = excluded.total, price = excluded.price",
    )
    .bind(id)
    .bind(cells.0)
    .bind(cells.1)
    .bind(cells.2)
    .bind(cells.3)
    .execute(transaction)
    .await?;
    Ok(())
}
