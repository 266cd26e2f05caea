//! Events as documents, for the feed and for webhooks alike.

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{FromRow, types::Json};
use utoipa::{IntoParams, ToSchema};

use super::{EventKey, Webhooks};
use crate::{
    domain::{Code, EventType, Money, Place, Refusal, ReservationId, Result, SaleId, ensure_field},
    inventory::ledger::{Facts, rows},
    platform::Batch,
    selling::reservations::FactsView,
};

pub const MAX_PAGE: u16 = 1000;

/// Whether an event's `data` has the buyer's details, and the links that lead to them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Buyers {
    Shown,
    LeftOut,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Event {
    /// The same on every retry and resend. It is also the `webhook-id` header.
    pub id: String,
    pub r#type: EventType,
    pub timestamp: Timestamp,
    pub sale: SaleId,
    /// Counts the sale's events from 1, in the order in which they happened.
    pub seq: i64,
    /// The reservation as the admin API shows it now, with `sale`. Refunds and disputes add members of their own.
    #[schema(value_type = Object)]
    pub data: Value,
    /// The reservation as this event left it. `null` for an event about a sale, and for one from an earlier release.
    #[schema(value_type = Option<FactsView>)]
    pub facts: Option<Value>,
}

/// The status of an event's delivery to one endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    /// rushgate has stopped trying.
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub endpoint: String,
    pub status: DeliveryStatus,
    pub attempts: u32,
    pub tried_at: Option<Timestamp>,
    pub last_error: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = ListedEvent)]
pub struct Listed {
    #[serde(flatten)]
    pub event: Event,
    pub deliveries: Vec<Delivery>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EventPage {
    pub events: Vec<Listed>,
    /// Pass it as `after`, now if `more` is true and otherwise later.
    pub next: i64,
    pub more: bool,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventFilter {
    /// The `next` of the page before.
    pub after: Option<i64>,
    /// From 1 to 1,000; 100 if left out.
    pub limit: Option<u16>,
    pub r#type: Option<EventType>,
    pub reservation: Option<ReservationId>,
    /// Only events that some endpoint has not accepted yet.
    pub undelivered: Option<bool>,
}

#[derive(FromRow)]
struct Row {
    seq: i64,
    #[sqlx(try_from = "jiff_sqlx::Timestamp")]
    at: Timestamp,
    r#type: EventType,
    place: Option<Place>,
    amount: Option<Money>,
    details: Option<Json<serde_json::Map<String, Value>>>,
    facts: Option<Vec<u8>>,
    #[sqlx(default)]
    deliveries: Option<Json<Vec<Delivery>>>,
}

macro_rules! page_of {
    ($which:literal) => {
        concat!(
            "SELECT seq, at, type, place, amount, details, facts,
                 (SELECT json_agg(d ORDER BY endpoint) FROM deliveries d WHERE sale = $1 AND seq = e.seq) AS deliveries
             FROM all_events e WHERE sale = $1 AND seq > $2 AND ($3 IS NULL OR type = $3) AND ",
            $which,
            " ORDER BY seq LIMIT $5"
        )
    };
}

pub(super) fn page_limit(asked: Option<u16>) -> Result<u16, Refusal> {
    let limit = asked.unwrap_or(100);
    ensure_field((1..=MAX_PAGE).contains(&limit), "limit", format_args!("must be from 1 to {MAX_PAGE}")).map(|()| limit)
}

impl Webhooks {
    /// A page of a sale's events, oldest first. A reader who follows `next` misses none.
    pub async fn events(&self, sale: &SaleId, filter: &EventFilter) -> Result<EventPage> {
        let (after, limit) = (filter.after.unwrap_or(0), page_limit(filter.limit)?);
        let query = match (filter.reservation, filter.undelivered) {
            (_, Some(true)) => page_of!(
                "($4 IS NULL OR place = $4)
                 AND seq IN (SELECT seq FROM deliveries WHERE sale = $1 AND seq > $2 AND status <> 'delivered')"
            ),
            (Some(_), _) => page_of!("seq = ANY(ARRAY(SELECT seq FROM all_events WHERE sale = $1 AND place = $4))"),
            (None, _) => page_of!("$4 IS NULL"),
        };
        let query = sqlx::query_as(query).bind(sale).bind(after).bind(filter.r#type);
        let query = query.bind(filter.reservation.map(ReservationId::place)).bind(i64::from(limit) + 1);
        let mut rows: Vec<Row> = query.fetch_all(&self.0.stores.postgres).await?;
        if rows.is_empty() && after > 0 {
            self.refuse_past_last_event(sale, after).await?;
        }
        let more = rows.len() > limit.into();
        rows.truncate(limit.into());
        let next = rows.last().map_or(after, |last| last.seq);
        let events = self.documents(sale, &rows, Buyers::Shown).await?.into_iter().zip(rows).map(|(event, row)| {
            Listed { event, deliveries: row.deliveries.map(|deliveries| deliveries.0).unwrap_or_default() }
        });
        Ok(EventPage { events: events.collect(), next, more })
    }

    /// Such a reader would skip the sale's next events, up to its cursor.
    async fn refuse_past_last_event(&self, sale: &SaleId, after: i64) -> Result<()> {
        self.0.sales.get(sale).await?;
        let last = sqlx::query_scalar("SELECT last_seq FROM feeds WHERE sale = $1").bind(sale);
        let last: i64 = last.fetch_optional(&self.0.stores.postgres).await?.unwrap_or(0);
        if after <= last {
            return Ok(());
        }
        let why = "`after` is past this sale's last event, so it is from another database, or from after the backup \
                   that this one was restored from; pass the backup's last `seq`";
        Err(Code::CursorExpired.because(why).with("reason", "other_history").with("last_seq", last).into())
    }

    /// Those of these events that have not been pruned.
    pub(super) async fn events_at(&self, sale: &SaleId, seqs: &[i64], buyers: Buyers) -> Result<Vec<Event>> {
        macro_rules! events_in {
            ($table:literal) => {
                concat!(
                    "SELECT e.* FROM unnest($2) AS wanted (seq), LATERAL (SELECT seq, at, type, place, amount, details, facts FROM ",
                    $table,
                    " WHERE sale = $1 AND seq = wanted.seq LIMIT 1) e"
                )
            };
        }
        let read = |query| sqlx::query_as::<_, Row>(query).bind(sale).bind(seqs).fetch_all(&self.0.stores.postgres);
        let mut rows = read(events_in!("events")).await?;
        if rows.len() < seqs.len() {
            rows = read(events_in!("all_events")).await?;
        }
        if rows.is_empty() { Ok(Vec::new()) } else { self.documents(sale, &rows, buyers).await }
    }

    async fn documents(&self, id: &SaleId, events: &[Row], buyers: Buyers) -> Result<Vec<Event>> {
        let sale = self.0.sales.get(id).await?.sale();
        let places: FxHashSet<Place> = events.iter().filter_map(|event| event.place).collect();
        let places = Vec::from_iter(places);
        let rows = rows::at(&mut self.0.stores.postgres.acquire().await?, id, &places).await?;
        let views: Vec<Value> = match buyers {
            Buyers::Shown => {
                self.0.reservations.admin_views(&rows, &sale).await?.iter().map(|view| json!(view)).collect()
            }
            Buyers::LeftOut => rows.iter().map(|row| json!({ "id": row.id, "reference": row.reference })).collect(),
        };
        let views: FxHashMap<Place, _> = rows.iter().map(|row| row.id.place()).zip(views).collect();
        let document = |event: &Row| -> Result<Event> {
            let mut data = event.place.and_then(|place| views.get(&place)).cloned().unwrap_or_else(|| json!({}));
            data["sale"] = json!(id);
            if let Some(amount) = event.amount {
                data["refund_amount"] = sale.settings.currency.format(amount).into();
            }
            for (name, value) in event.details.iter().flat_map(|details| &details.0) {
                data[name] = value.clone();
            }
            if let (Buyers::LeftOut, Some(Value::Object(entry))) = (buyers, data.get_mut("entry")) {
                entry.remove("url");
            }
            // The time keeps ids apart if a sale's name is used again in a new database.
            let name = format!("evt_{id}_{}_{:x}", event.seq, event.at.as_millisecond());
            let facts = event.facts.as_deref().map(Facts::decode).transpose()?;
            let facts = facts.map(|facts| json!(FactsView::new(&facts, sale.settings.currency)));
            let Row { r#type, at, seq, .. } = *event;
            Ok(Event { id: name, r#type, timestamp: at, sale: id.clone(), seq, data, facts })
        };
        events.iter().map(document).collect()
    }
}

/// Reads the events that are about to be sent.
pub(super) struct Documents(pub Webhooks);

impl Batch for Documents {
    type Item = EventKey;
    type Output = Option<Event>;
    const NAME: &'static str = "read_events";
    const MAX_ITEMS: usize = 256;

    async fn run(&mut self, keys: Vec<EventKey>) -> Result<Vec<Option<Event>>> {
        let mut by_sale = FxHashMap::<&SaleId, Vec<i64>>::default();
        keys.iter().for_each(|key| by_sale.entry(&key.sale).or_default().push(key.seq));
        let mut found = FxHashMap::default();
        for (sale, seqs) in by_sale {
            let events = self.0.events_at(sale, &seqs, Buyers::Shown).await?;
            found.extend(events.into_iter().map(|event| ((sale, event.seq), event)));
        }
        Ok(keys.iter().map(|key| found.get(&(&key.sale, key.seq)).cloned()).collect())
    }
}
