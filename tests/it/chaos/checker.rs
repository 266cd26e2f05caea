//! Judges a run by what its clients were told and by the ledger's rows. It calls none of the
//! gateway's code: it reads JSON and SQL, and does its own sums.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use rushgate::operations::rehearsal::crowd::{Exchange, Visit, VisitStep};
use serde::de::IgnoredAny;
use serde_json::Value;
use sqlx::{FromRow, PgConnection};
use tokio::time::Instant;

use super::sales::{GO_HOME, HOLD_SECONDS, LIMIT, RARE_LIMIT, Sale};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    Oversold,
    /// Redis granted what the ledger had to refuse.
    BackstopFired,
    OrderLost,
    HoldLost,
    CancelLost,
    /// A row that nobody asked for, or that its buyer was told had been refused.
    Unasked,
    KeyWithTwoHolds,
    TokenSpentTwice,
    LimitPassed,
    PlaceGivenTwice,
    PlaceLost,
    UnitStranded,
    /// The provider's books and the ledger disagree, or a buyer who was refused has an order.
    MoneyAstray,
    AuditFailed,
    /// A 500, or a 503 without Retry-After.
    BadAnswer,
    SecretLogged,
    WrongTime,
    /// Selling did not resume.
    Stuck,
}

#[derive(Default)]
pub struct Verdict {
    pub breaches: Vec<(Breach, String)>,
    pub holds: usize,
    pub orders: usize,
    pub captures: usize,
    pub amendments: usize,
    /// Acknowledged holds that are gone, in a run where that is allowed.
    pub forgotten: usize,
    pub calls: usize,
    pub failed_calls: usize,
}

impl Verdict {
    pub fn require(&mut self, holds: bool, breach: Breach, detail: impl FnOnce() -> String) {
        self.breaches.extend((!holds).then(|| (breach, detail())));
    }
}

#[derive(Debug, FromRow)]
pub struct Row {
    pub id: String,
    pub status: String,
    buyer: String,
    key: String,
    items: Value,
    payment_reference: Option<String>,
    created_ms: i64,
}

impl Row {
    pub async fn all(postgres: &mut PgConnection, sale: &str) -> Vec<Self> {
        let query = "SELECT id::text, status::text, buyer, idempotency_key AS key, items, payment_reference,
                         (extract(epoch FROM created_at) * 1000)::int8 AS created_ms
                     FROM reservations WHERE sale = $1";
        sqlx::query_as(query).bind(sale).fetch_all(postgres).await.unwrap()
    }

    pub fn has_stock(&self) -> bool {
        ["held", "paying", "confirmed"].contains(&self.status.as_str())
    }

    pub fn units(&self, sku: Option<&str>) -> i64 {
        quantities(&self.items)
            .into_iter()
            .filter(|(name, _)| sku.is_none_or(|sku| sku == *name))
            .map(|line| line.1)
            .sum()
    }
}

fn quantities(items: &Value) -> BTreeMap<&str, i64> {
    let lines = items.as_array().unwrap().iter();
    lines.map(|line| (line["sku"].as_str().unwrap(), line["quantity"].as_i64().unwrap())).collect()
}

/// A JWT's claim.
fn claim(token: &str, name: &str) -> String {
    let payload = URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
    serde_json::from_slice::<Value>(&payload).unwrap()[name].as_str().unwrap().to_owned()
}

/// The place on a ticket, and its buyer if it names one. In a released gateway's sale it is a JWT.
fn read_ticket(ticket: &str) -> (i64, Option<String>) {
    if ticket.contains('.') {
        return (claim(ticket, "jti").rsplit_once('.').unwrap().1.parse().unwrap(), Some(claim(ticket, "sub")));
    }
    let (_, _, place, buyer, _, _, _): (IgnoredAny, IgnoredAny, _, _, IgnoredAny, IgnoredAny, IgnoredAny) =
        rmp_serde::from_slice(&URL_SAFE_NO_PAD.decode(ticket).unwrap()).unwrap();
    (place, buyer)
}

fn status(exchange: &Exchange) -> u16 {
    exchange.answer.as_ref().map_or(503, |answer| answer.status)
}

fn told<'a>(exchange: &'a Exchange, member: &str) -> &'a str {
    exchange.answer.as_ref().map_or("", |answer| answer.text(member))
}

/// One sale's side of a run.
pub struct History<'a> {
    pub sale: &'a Sale,
    pub visits: Vec<&'a Visit>,
    pub rows: &'a [Row],
    /// Whether the run's settings and faults allow its newest holds to be lost.
    pub may_forget: bool,
    /// One moment by both clocks.
    pub origin: (Instant, i64),
}

impl History<'_> {
    pub fn judge(&self, verdict: &mut Verdict) {
        self.answers(verdict);
        self.promises(verdict);
        self.keys_and_tokens(verdict);
        self.stock_and_limits(verdict);
        self.places(verdict);
        self.times(verdict);
    }

    /// Whatever a gateway's own clock says, a hold is dated between its first request and any 201.
    fn times(&self, verdict: &mut Verdict) {
        const SLACK_MS: i64 = 500;
        for row in self.rows {
            let asked = self.attempts_at(row).map(|exchange| self.ms(exchange.sent_at)).min().unwrap_or(0);
            // A hold that Redis forgot may be granted again.
            let granted = self.attempts_at(row).filter(|exchange| status(exchange) == 201 && !self.may_forget);
            let answered = granted.map(|exchange| self.ms(exchange.sent_at + exchange.took) + SLACK_MS).min();
            let in_time = (asked - SLACK_MS..=answered.unwrap_or(i64::MAX)).contains(&row.created_ms);
            verdict.require(in_time, Breach::WrongTime, || format!("asked for at {asked}: {row:?}"));
        }
    }

    fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.visits.iter().flat_map(|visit| &visit.exchanges).filter(|exchange| status(exchange) != GO_HOME)
    }

    fn of(&self, step: VisitStep) -> impl Iterator<Item = &Exchange> {
        self.exchanges().filter(move |exchange| exchange.call.step == step)
    }

    fn attempts_at<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a Exchange> {
        self.of(VisitStep::Reserve).filter(|exchange| exchange.call.idempotency_key.as_ref() == Some(&row.key))
    }

    fn row(&self, id: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.id == id && row.status != "rejected")
    }

    fn ms(&self, at: Instant) -> i64 {
        self.origin.1 + at.duration_since(self.origin.0).as_millis() as i64
    }

    fn answers(&self, verdict: &mut Verdict) {
        for exchange in self.exchanges() {
            verdict.calls += 1;
            verdict.failed_calls += usize::from(status(exchange) >= 500);
            let good = exchange.answer.as_ref().is_none_or(|answer| match answer.status {
                503 => answer.retry_after.is_some(),
                status => status < 500,
            });
            verdict.require(good, Breach::BadAnswer, || format!("{exchange:?}"));
        }
    }

    /// Whatever a client was told had happened, has.
    fn promises(&self, verdict: &mut Verdict) {
        let granted = self.of(VisitStep::Reserve).filter(|exchange| status(exchange) == 201);
        for (id, exchange) in granted.map(|exchange| (told(exchange, "id"), exchange)).collect::<HashMap<_, _>>() {
            let wanted = quantities(&exchange.call.body.as_ref().unwrap()["items"]);
            let kept = self.row(id).is_some_and(|row| quantities(&row.items) == wanted);
            verdict.holds += 1;
            verdict.forgotten += usize::from(!kept);
            verdict.require(kept || self.may_forget, Breach::HoldLost, || id.to_owned());
        }
        for exchange in self.exchanges().filter(|exchange| status(exchange) < 300) {
            let (id, paid) = (told(exchange, "id"), exchange.call.step == VisitStep::Confirm);
            let row = self.row(id);
            if told(exchange, "status") == "confirmed" {
                let reference = exchange.call.body.as_ref().and_then(|body| body["payment_reference"].as_str());
                let kept =
                    |row: &Row| row.status == "confirmed" && (!paid || row.payment_reference.as_deref() == reference);
                verdict.orders += usize::from(paid);
                verdict.require(row.is_some_and(kept), Breach::OrderLost, || format!("{id}: {row:?}"));
            }
            if exchange.call.step == VisitStep::Cancel {
                let ended = row.is_some_and(|row| row.status == "cancelled");
                verdict.require(ended, Breach::CancelLost, || format!("{id}: {row:?}"));
            }
        }
        for row in self.rows {
            verdict.require(row.status != "rejected", Breach::BackstopFired, || format!("{row:?}"));
            let asked = self.attempts_at(row).any(|exchange| !(400..500).contains(&status(exchange)));
            let paid =
                row.status != "confirmed" || self.of(VisitStep::Confirm).any(|sent| sent.call.path.contains(&row.id));
            verdict.require(asked && paid, Breach::Unasked, || format!("{row:?}"));
        }
    }

    fn keys_and_tokens(&self, verdict: &mut Verdict) {
        let (mut keys, mut tokens) = (HashMap::<_, BTreeSet<_>>::new(), HashMap::<_, BTreeSet<_>>::new());
        let granted = self.of(VisitStep::Reserve).filter(|exchange| status(exchange) == 201);
        // Once a hold may be forgotten, so may the spending of its token.
        let granted =
            granted.map(|sent| (sent, told(sent, "id"))).filter(|(_, id)| !self.may_forget || self.row(id).is_some());
        let stored = self.rows.iter().flat_map(|row| self.attempts_at(row).map(|sent| (sent, row.id.as_str())));
        for (sent, id) in granted.chain(stored) {
            keys.entry(sent.call.idempotency_key.as_ref()).or_default().insert(id);
            tokens.entry(claim(sent.call.bearer.as_ref().unwrap(), "jti")).or_default().insert(id);
        }
        for (key, ids) in keys {
            let rows = self.rows.iter().filter(|row| Some(&row.key) == key).count();
            verdict.require(ids.len() == 1 && rows <= 1, Breach::KeyWithTwoHolds, || format!("{key:?}: {ids:?}"));
        }
        for (token, ids) in tokens {
            verdict.require(ids.len() == 1, Breach::TokenSpentTwice, || format!("{token}: {ids:?}"));
        }
    }

    /// Not only at the end: at no moment did the holds that were certainly alive add up to too much.
    fn stock_and_limits(&self, verdict: &mut Verdict) {
        let mut spans = Vec::new();
        for row in self.rows.iter().filter(|row| row.status != "rejected") {
            let about = |step| self.of(step).filter(|exchange| exchange.call.path.contains(&row.id));
            let answered_ms = |exchange: &Exchange| self.ms(exchange.sent_at + exchange.took) + 2;
            let granted = self.attempts_at(row).filter(|exchange| status(exchange) == 201).map(answered_ms).max();
            let cancels = about(VisitStep::Cancel).map(|exchange| self.ms(exchange.sent_at));
            let until = cancels.fold(row.created_ms + HOLD_SECONDS * 1000, i64::min) - 2;
            let bought = about(VisitStep::Confirm).filter(|exchange| status(exchange) == 200).map(answered_ms).min();
            let to_the_end = bought.or(row.has_stock().then_some(i64::MAX - 1));
            spans.extend(granted.map(|from| (from..until.min(to_the_end.unwrap_or(i64::MAX)), row)));
            spans.extend(to_the_end.map(|from| (from..i64::MAX, row)));
        }
        for (span, row) in spans.iter().filter(|(span, _)| !span.is_empty()) {
            let alive = || spans.iter().filter(|(other, _)| other.contains(&span.start)).map(|(_, row)| row);
            for (sku, stock) in self.sale.stock {
                let taken: i64 = alive().map(|row| row.units(Some(sku))).sum();
                verdict.require(taken <= stock, Breach::Oversold, || format!("{taken} of {stock} {sku} with {row:?}"));
            }
            for (sku, limit) in
                [(None, LIMIT)].into_iter().chain(self.sale.pooled.then_some((Some("rare"), RARE_LIMIT)))
            {
                let units: i64 = alive().filter(|other| other.buyer == row.buyer).map(|row| row.units(sku)).sum();
                verdict
                    .require(units <= limit, Breach::LimitPassed, || format!("{units} of {limit} units with {row:?}"));
            }
        }
    }

    /// A place has one owner, and a ticket leads to its own place whatever Redis has forgotten.
    fn places(&self, verdict: &mut Verdict) {
        let mut owners = HashMap::new();
        for (visitor, visit) in self.visits.iter().enumerate() {
            for exchange in visit
                .exchanges
                .iter()
                .filter(|exchange| matches!(exchange.call.step, VisitStep::Join | VisitStep::Poll))
            {
                let ticket = told(exchange, "ticket");
                let place = (status(exchange) == 200).then(|| read_ticket(ticket).0);
                if let Some(place) = place {
                    let owner = if self.sale.signed { read_ticket(ticket).1.unwrap() } else { visitor.to_string() };
                    let first = owners.entry(place).or_insert(owner.clone());
                    verdict.require(*first == owner, Breach::PlaceGivenTwice, || format!("{place}: {first}, {owner}"));
                }
                if exchange.call.step == VisitStep::Poll && status(exchange) < GO_HOME {
                    let kept = place == Some(read_ticket(exchange.call.bearer.as_ref().unwrap()).0);
                    verdict.require(kept, Breach::PlaceLost, || format!("{exchange:?}"));
                }
            }
        }
    }
}
