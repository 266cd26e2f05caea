//! An entry, as its row stores it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sqlx::{PgExecutor, types::Json};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    domain::{BuyerId, Code, Contact, GroupId, Place, Refusal, ReservationId, Result, SaleId},
    outbox::mail,
    platform::Connection,
    sales::{CartRequest, RequestedLine},
    selling::{codes::CodeHash, waiting_room::AHEAD},
};

/// The identity of someone who has only an address. No shop's buyer has such a name.
pub fn identity_by_address(mailbox: &str) -> String {
    format!("{}mail:{mailbox}", BuyerId::GUEST_PREFIX)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[schema(value_type = String)]
#[sqlx(transparent)]
pub struct EntryId(pub Uuid);

impl std::fmt::Display for EntryId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "entry_status", rename_all = "snake_case")]
pub enum EntryStatus {
    Unconfirmed,
    Waiting,
    /// Its hold is being taken. This is stored first, so that any gateway can finish the offer.
    Chosen,
    Offered,
    Left,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub sale: SaleId,
    pub id: EntryId,
    /// Counts the sale's entries. A draw turns it into a rank.
    pub number: i64,
    /// Offers go to the lowest first. `None` until it is confirmed and any draw is over.
    pub turn: Option<i64>,
    pub priority: bool,
    pub status: EntryStatus,
    /// What one entry is allowed for.
    pub identity: String,
    pub buyer: BuyerId,
    pub code: Option<CodeHash>,
    /// Those that its buyer was in when they entered.
    pub groups: Vec<GroupId>,
    pub items: Vec<RequestedLine>,
    pub wish: Uuid,
    pub contact: Contact,
    pub mailbox: Option<String>,
    pub language: Option<String>,
    pub created_at: Timestamp,
    /// How often its link was mailed, and when last.
    pub mails: i32,
    pub mailed_at: Option<Timestamp>,
    pub reservation: Option<ReservationId>,
}

/// The same for equal carts and groups, so that entries which are alike are weighed against the stock once.
pub fn wish_of(order: &CartRequest, groups: &[GroupId]) -> Uuid {
    let names = Vec::from_iter(groups.iter().map(GroupId::as_str)).join(",");
    let hash = Sha256::new().chain_update(names).chain_update(":").chain_update(order.canonical()).finalize();
    Uuid::from_bytes(std::array::from_fn(|i| hash[i]))
}

impl Entry {
    pub fn rank(&self) -> Option<i64> {
        self.turn.map(|turn| turn + i64::from(self.priority) * AHEAD)
    }

    pub fn set_rank(&mut self, rank: Option<i64>) {
        self.turn = rank.map(|rank| rank - i64::from(self.priority) * AHEAD);
    }

    pub fn not_taken() -> Refusal {
        Code::EntriesClosed.because("this sale has no raffle or waiting list")
    }

    pub fn too_late() -> Refusal {
        Code::EntriesClosed.because("the raffle has been drawn, and this sale has no waiting list")
    }

    pub fn not_found() -> Refusal {
        Code::NotFound.because("there is no such entry")
    }
}

/// Runs a query that selects `to_jsonb` of entries.
pub async fn fetch(
    postgres: impl PgExecutor<'_>,
    query: sqlx::query::QueryScalar<'_, sqlx::Postgres, Json<Entry>, sqlx::postgres::PgArguments>,
) -> Result<Vec<Entry>> {
    Ok(query.fetch_all(postgres).await?.into_iter().map(|entry| entry.0).collect())
}

pub async fn by_id(postgres: impl PgExecutor<'_>, sale: &SaleId, ids: &[EntryId]) -> Result<Vec<Entry>> {
    let query = "SELECT to_jsonb(e) FROM unnest($2) AS wanted (id),
                 LATERAL (SELECT * FROM entries WHERE sale = $1 AND id = wanted.id LIMIT 1) e";
    fetch(postgres, sqlx::query_scalar(query).bind(sale).bind(ids)).await
}

pub async fn latest_of(postgres: impl PgExecutor<'_>, sale: &SaleId, identities: &[&str]) -> Result<Vec<Entry>> {
    // `OFFSET 0` keeps the sale out of the lookup, or stale statistics could choose to scan it whole.
    let query = "SELECT to_jsonb(e) FROM unnest($2::text[]) AS wanted (identity), LATERAL (
                     SELECT * FROM (SELECT * FROM entries WHERE identity = wanted.identity
                         AND in_shard_of(sale, ARRAY[$1]) OFFSET 0) own
                     WHERE sale = $1 ORDER BY number DESC LIMIT 1) e";
    fetch(postgres, sqlx::query_scalar(query).bind(sale).bind(identities)).await
}

/// Those of these identities that have made at least `most` entries in the sale, counting those that have ended.
pub async fn frequent_identities(
    transaction: &mut Connection,
    sale: &SaleId,
    identities: &[&str],
    most: i64,
) -> Result<Vec<String>> {
    if identities.is_empty() {
        return Ok(Vec::new());
    }
    let query = "SELECT identity FROM unnest($2::text[]) AS wanted (identity) WHERE $3 <= (
                     SELECT count(*) FROM (SELECT sale FROM entries WHERE identity = wanted.identity
                         AND in_shard_of(sale, ARRAY[$1]) OFFSET 0) own
                     WHERE sale = $1)";
    Ok(sqlx::query_scalar(query).bind(sale).bind(identities).bind(most).fetch_all(transaction).await?)
}

/// Writes new and changed entries. Their list must be locked.
pub async fn save(transaction: &mut Connection, entries: &[&Entry]) -> Result<()> {
    let query = "INSERT INTO entries SELECT * FROM jsonb_populate_recordset(NULL::entries, $1)
                 ON CONFLICT (sale, id) DO UPDATE SET
                     (number, turn, priority, status, code, items, wish, contact, mailbox, language, mails, mailed_at,
                      reservation, groups)
                     = (excluded.number, excluded.turn, excluded.priority, excluded.status, excluded.code, excluded.items,
                        excluded.wish, excluded.contact, excluded.mailbox, excluded.language, excluded.mails,
                        excluded.mailed_at, excluded.reservation, excluded.groups)";
    Ok(sqlx::query(query).bind(Json(entries)).execute(transaction).await.map(drop)?)
}

/// The entries of a signed buyer or of an address, in every sale.
pub async fn entries_of(
    postgres: impl PgExecutor<'_>,
    buyer: Option<&BuyerId>,
    email: Option<&str>,
) -> Result<Vec<Entry>> {
    let query = "SELECT to_jsonb(e) FROM entries e WHERE identity = $1 OR mailbox = $2";
    fetch(postgres, sqlx::query_scalar(query).bind(buyer).bind(email.map(Contact::mailbox))).await
}

/// The address that was confirmed for the entry whose hold is at `place`, if there is one.
pub async fn confirmed_address(postgres: impl PgExecutor<'_>, sale: &SaleId, place: Place) -> Result<Option<String>> {
    let query = "SELECT mailbox FROM entries
                 WHERE sale = $1 AND number = $2 AND status = 'offered' AND starts_with(identity, $3)";
    let query = sqlx::query_scalar(query).bind(sale).bind(place.0.wrapping_neg()).bind(identity_by_address(""));
    Ok(query.fetch_optional(postgres).await?)
}

/// Deletes these entries, and the mail to their addresses. Refuses while one is being made an offer.
pub async fn erase_entries(transaction: &mut Connection, sale: &SaleId, ids: &[EntryId]) -> Result<()> {
    transaction.hold_shard(std::slice::from_ref(sale)).await?;
    sqlx::query("SELECT FROM entry_lists WHERE sale = $1 FOR UPDATE").bind(sale).execute(&mut *transaction).await?;
    let erase = sqlx::query_as("DELETE FROM entries WHERE sale = $1 AND id = ANY($2) RETURNING status, mailbox");
    let erased: Vec<(EntryStatus, Option<String>)> = erase.bind(sale).bind(ids).fetch_all(&mut *transaction).await?;
    if erased.iter().any(|(status, _)| *status == EntryStatus::Chosen) {
        let why = format!("nothing was erased: this buyer is being made an offer in `{sale}`");
        return Err(Code::RequestInProgress.because(why).into());
    }
    mail::erase_to(transaction, &Vec::from_iter(erased.into_iter().filter_map(|(_, mailbox)| mailbox))).await
}

/// Deletes the entries that were offered the holds at these places, and the sale's mail to their addresses. Nothing
/// writes to such an entry again.
pub async fn erase_entries_of_holds(transaction: &mut Connection, sale: &SaleId, places: &[Place]) -> Result<()> {
    let numbers = Vec::from_iter(places.iter().map(|place| place.0.wrapping_neg()));
    let query = "WITH erased AS (
                     DELETE FROM entries WHERE sale = $1 AND number = ANY($2) AND status = 'offered' RETURNING mailbox)
                 DELETE FROM messages WHERE sale = $1 AND place IS NULL AND mailbox = ANY(ARRAY(SELECT mailbox FROM erased))";
    Ok(sqlx::query(query).bind(sale).bind(numbers).execute(transaction).await.map(drop)?)
}

/// Deletes a batch of a closed sale's entries, and says whether there were any.
pub async fn erase_all_entries(transaction: &mut Connection, sale: &SaleId) -> Result<bool> {
    let query = "DELETE FROM entries WHERE sale = $1 AND number <= (
                     SELECT max(number) FROM (SELECT number FROM entries WHERE sale = $1 ORDER BY number LIMIT 5000) first)";
    Ok(sqlx::query(query).bind(sale).execute(transaction).await?.rows_affected() > 0)
}
