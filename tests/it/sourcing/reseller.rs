//! Gateways that sell the stand-in supplier's live stock and take cards, and the comparison of all three sets of books.

use std::{collections::HashMap, ops::Deref};

use jiff::{SignedDuration, ToSpan, civil::Date, tz::Offset};
use rushgate::sandbox::{
    stripe::StripeStandIn,
    supplier::{Operation, Room, SupplierStandIn},
};
use serde_json::{Value, json};

use super::{DAY, Market, WEBHOOK_SECRET};
use crate::{
    harness::{Api, Buyer, Request, Rig, eventually},
    payments::books,
};

pub(super) struct Reseller {
    pub market: Market,
    pub provider: StripeStandIn,
    pub check_in: Date,
}

impl Deref for Reseller {
    type Target = Market;

    fn deref(&self) -> &Market {
        &self.market
    }
}

pub fn checkout(api: &Api, buyer: &Buyer, id: &str, card: &str) -> Request {
    let request = api.post(&format!("/v1/sales/{}/reservations/{id}/checkout", buyer.sale)).bearer(&buyer.ticket);
    request.key("pay").json(json!({ "payment_method": card, "contact": { "name": "Ada Lovelace" } }))
}

impl Reseller {
    /// The property `inn` has `stock` rooms `double` at 100.00 EUR a night. `more` goes on in the supplier's table.
    pub async fn without_gateway(stock: u32, more: &str) -> Self {
        let rig = Rig::with().gateways(0).start().await;
        let supplier = SupplierStandIn::start(rig.clock.clone(), None).await.unwrap();
        let provider = StripeStandIn::start(rig.clock.clone()).await.unwrap();
        let settings = format!(
            "public_url = 'http://127.0.0.1'\n{}requests_per_second = 0\nrequests_per_second_per_endpoint = 0\n\
             {}webhook_secret = '{WEBHOOK_SECRET}'\nrecheck_seconds = 100_000_000\n{more}",
            provider.settings(),
            supplier.settings("main")
        );
        let check_in = Offset::UTC.to_datetime(rig.clock.now()).date() + 20.days();
        let market = Market { rig, supplier, settings };
        let free_cancellation_until = Some(market.clock.now() + SignedDuration::from_secs(15 * DAY));
        market.offer("inn", "double", Room { free_cancellation_until, ..market.room(stock) });
        market.supplier.books(|books| books.priced_by_night.insert("inn".to_owned()));
        Self { market, provider, check_in }
    }

    /// With the sale `live`.
    pub async fn start(stock: u32, more: &str) -> Self {
        let mut this = Self::without_gateway(stock, more).await;
        this.market.add_gateway().await;
        this.open(&this.market).await;
        this
    }

    pub async fn open(&self, api: &Api) {
        let supplier =
            json!({ "name": "main", "property": "inn", "markup_percent": 20, "nights_ahead": 30, "poll_seconds": DAY });
        let sale = json!({
            "name": "Seaview Inn", "currency": "EUR", "timezone": "UTC", "payment": "stripe", "supplier": supplier, "items": [],
        });
        api.put_sale("live", sale).await.expect(201);
        let polled = "SELECT count(polled_at) FROM supplied_sales";
        eventually("the stock is copied", async || self.number(polled).await == 1).await;
    }

    /// So many doubles, for two nights.
    pub fn rooms(&self, quantity: u32) -> Value {
        json!([{ "sku": "double", "quantity": quantity, "check_in": self.check_in, "check_out": self.check_in + 2.days() }])
    }

    /// Runs `work`, and meanwhile skips the waits between retries.
    pub async fn hurrying<T>(&self, work: impl Future<Output = T>) -> T {
        let hurry = async {
            loop {
                let waiting = self.number("SELECT count(*) FROM jobs WHERE failures > 0 AND lease IS NULL").await;
                self.advance(waiting.min(1));
                tokio::time::sleep(std::time::Duration::from_millis(25)).await;
            }
        };
        tokio::select! { done = work => done, never = hurry => never }
    }

    /// Lets everything that is under way end, and the holds that are left expire.
    pub async fn settle(&self) {
        let holds = "SELECT count(*) FROM reservations WHERE status IN ('held', 'paying')";
        let busy = "SELECT (SELECT count(*) FROM jobs WHERE failures > 0)
                        + (SELECT count(*) FROM payments WHERE step NOT IN ('done', 'await'))";
        let bookings = "SELECT count(*) FROM bookings WHERE status = 'booking'";
        eventually("everything ends", async || {
            self.pass(0).await;
            let (holds, busy) = (self.number(holds).await, self.number(busy).await);
            let open = holds + busy + books::unfinished(&self.postgres).await + self.number(bookings).await;
            // A job that has failed often waits for minutes, which steps of 2 s might not reach in time.
            let step = if self.number("SELECT count(*) FROM jobs WHERE failures >= 6").await > 0 { 8 } else { 2 };
            self.advance(if holds > 0 && busy == 0 { 1000 } else { step * open.min(1) });
            open == 0
        })
        .await;
        self.pass(0).await;
    }

    /// Where the supplier's books, the provider's books and the ledger disagree, once everything has ended.
    pub async fn disagreements(&self) -> Vec<String> {
        self.settle().await;
        let mut wrong = books::discrepancies(&self.provider, &self.postgres, 1).await;
        let mut missing = HashMap::<String, i64>::new();
        for sale in
            sqlx::query_scalar::<_, String>("SELECT sale FROM supplied_sales").fetch_all(&self.postgres).await.unwrap()
        {
            let orders = self.get(&format!("/v1/admin/sales/{sale}/reservations?status=confirmed&limit=1000")).admin();
            for order in orders.await.expect(200)["reservations"].as_array().unwrap() {
                let standing =
                    |line: &Value| line["quantity"].as_i64().unwrap() - line["refunded_quantity"].as_i64().unwrap_or(0);
                missing.insert(
                    super::text(order, "id").to_owned(),
                    order["items"].as_array().unwrap().iter().map(standing).sum(),
                );
            }
        }
        let references = sqlx::query_as("SELECT id::text, reservation::text FROM bookings").fetch_all(&self.postgres);
        let reservation_of: HashMap<String, String> = references.await.unwrap().into_iter().collect();
        for (id, application) in self.supplier.books(|books| books.applications.clone()) {
            match application.status.as_str() {
                "complete" => *missing.entry(reservation_of[&application.reference].clone()).or_default() -= 1,
                // A hold that merely ran out at the supplier was not released.
                "cancelled" if self.supplier.calls(&id).contains(&Operation::Cancel) => {}
                status => wrong.push(format!("{id} was left {status}")),
            }
        }
        let unequal = missing.into_iter().filter(|(_, units)| *units != 0);
        wrong.extend(unequal.map(|(id, units)| format!("{id} has paid for {units} more units than are booked")));
        wrong
    }

    pub async fn finish(self) {
        assert_eq!(self.disagreements().await, [""; 0]);
        self.market.rig.finish().await;
    }
}
