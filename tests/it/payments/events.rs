//! What the shop hears, by webhook and by feed.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::future::join_all;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{PAYS, Shop, UNPACED, outcome};
use crate::harness::eventually;

const KEY: &[u8; 32] = b"thirty-two bytes of webhook key.";
const HANGS: u16 = 0;

/// One of the shop's endpoints.
#[derive(Clone)]
pub struct Endpoint {
    url: String,
    status: Arc<AtomicU16>,
    /// The events that came with a good signature, whatever was answered.
    heard: Arc<Mutex<Vec<Value>>>,
}

impl Endpoint {
    pub async fn answering(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let this = Self { url, status: Arc::new(status.into()), heard: Arc::default() };
        let served = this.clone();
        let hear = async move |headers: HeaderMap, body: String| {
            let [id, at, signature] =
                ["id", "timestamp", "signature"].map(|name| headers[format!("webhook-{name}")].to_str().unwrap());
            let mac = Hmac::<sha2::Sha256>::new_from_slice(KEY).unwrap().chain_update(format!("{id}.{at}.{body}"));
            mac.verify_slice(&STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap()).unwrap();
            let event: Value = serde_json::from_str(&body).unwrap();
            assert_eq!(event["id"], id);
            served.heard.lock().push(event);
            match served.status.load(Ordering::Relaxed) {
                HANGS => std::future::pending().await,
                status => StatusCode::from_u16(status).unwrap(),
            }
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(hear))).into_future());
        this
    }

    pub fn settings(&self, name: &str) -> String {
        format!("[webhooks.{name}]\nurl = '{}'\nsecret = 'whsec_{}'\n", self.url, STANDARD.encode(KEY))
    }

    pub fn heard(&self) -> Vec<Value> {
        let mut heard = self.heard.lock().clone();
        heard.sort_by_key(|event| event["seq"].as_i64());
        heard
    }
}

async fn feed(shop: &Shop, query: &str) -> Value {
    shop.get(&format!("/v1/admin/sales/drop/events?{query}")).admin().await.expect(200)
}

#[tokio::test]
async fn each_change_is_sent_signed_and_reads_the_same_in_the_feed() {
    let (all, picky) = (Endpoint::answering(204).await, Endpoint::answering(200).await);
    let settings = format!("{UNPACED}{}{}events = ['sale.sold_out']", all.settings("all"), picky.settings("picky"));
    let shop = Shop::open_with(2, &settings, 1, json!({})).await;
    shop.expire(&shop.shoe().await).await;
    eventually("it is back", async || shop.counts("drop", "shoe").await == [0, 0, 1]).await;
    let (buyer, id) = shop.shoe().await;
    shop.cancel(&buyer, &id).await.expect(200);
    shop.cancel(&buyer, &id).await.expect(200);
    let hold = shop.shoe().await;
    outcome(&shop, &hold, "key", json!({ "payment_method": PAYS, "contact": { "email": "ada@example.com" } })).await;
    shop.settle().await;
    shop.refund(&hold, json!({ "restock": false, "amount": "4" })).await.expect(200);
    shop.settle().await;

    let heard = all.heard();
    let kinds: Vec<_> = heard.iter().map(|event| event["type"].as_str().unwrap().replace("reservation.", "")).collect();
    assert_eq!(kinds, ["expired", "cancelled", "sale.sold_out", "confirmed", "refunded"]);
    assert_eq!(
        (&heard[3]["data"]["contact"]["email"], &heard[4]["data"]["refund_amount"]),
        (&json!("ada@example.com"), &json!("4.00"))
    );
    assert_eq!(picky.heard(), heard[2..3]);

    let page = feed(&shop, "after=3&limit=1").await;
    assert_eq!((&page["events"][0]["id"], &page["next"], &page["more"]), (&heard[3]["id"], &json!(4), &json!(true)));
    assert_eq!(page["events"][0]["deliveries"][0]["status"], "delivered");
    assert_eq!(feed(&shop, "after=5").await, json!({ "events": [], "next": 5, "more": false }));
    assert_eq!(feed(&shop, "type=sale.sold_out").await["events"][0]["seq"], 3);
    shop.get("/v1/admin/sales/other/events").admin().await.refused(404, "not_found");

    shop.number("WITH erased AS (DELETE FROM contacts) SELECT 0::int8").await;
    assert!(!feed(&shop, "").await.to_string().contains("ada@"));
    shop.post("/v1/admin/sales/drop/events/4/resend").admin().await.expect(202);
    shop.post("/v1/admin/sales/drop/events/9/resend").admin().await.refused(404, "not_found");
    shop.idle().await;
    assert_eq!((all.heard().len(), &all.heard()[4]["id"]), (6, &heard[3]["id"]));
    shop.finish().await;
}

#[tokio::test]
async fn a_failing_endpoint_is_retried_for_three_days_and_can_then_be_sent_everything_again() {
    let endpoint = Endpoint::answering(500).await;
    let shop = Shop::open_with(1, &format!("{UNPACED}{}", endpoint.settings("shop")), 2, json!({})).await;
    shop.order().await;
    for (hours, status, matters) in [(70, "pending", 1), (10, "failed", 2)] {
        for _ in 0..hours / 5 {
            shop.advance(5 * 3600);
            shop.idle().await;
        }
        let delivery = &feed(&shop, "undelivered=true").await["events"][0]["deliveries"][0];
        assert_eq!((&delivery["status"], &delivery["attempts"]), (&json!(status), &json!(endpoint.heard().len())));
        assert_eq!(shop.attention().await, ["webhook_failing", "webhook_dead"][..matters]);
    }
    assert_eq!(endpoint.heard().len(), 16);

    endpoint.status.store(200, Ordering::Relaxed);
    assert_eq!(shop.post("/v1/admin/sales/drop/events/resend").admin().await.expect(202)["queued"], 1);
    shop.idle().await;
    assert_eq!((feed(&shop, "undelivered=true").await["events"].clone(), shop.attention().await), (json!([]), vec![]));
    shop.finish().await;
}

#[tokio::test]
async fn an_endpoint_that_hangs_slows_no_other_and_a_feed_reader_misses_nothing() {
    let (dead, alive) = (Endpoint::answering(HANGS).await, Endpoint::answering(200).await);
    let settings = format!("{UNPACED}{}{}", dead.settings("dead"), alive.settings("alive"));
    let shop = Shop::open_with(2, &settings, 200, json!({})).await;
    let buy = async |i| shop.on(i).confirm("drop", &shop.shoe().await.1, "cash").await.expect(200);
    let mut read = Vec::new();
    let reader = eventually("the feed has them all", async || {
        let page = feed(&shop, &format!("after={}", read.last().unwrap_or(&0))).await;
        read.extend(page["events"].as_array().unwrap().iter().map(|event| event["seq"].as_i64().unwrap()));
        read.last() == Some(&100)
    });
    tokio::join!(join_all((0..100).map(buy)), reader);
    assert_eq!(read, Vec::from_iter(1..=100));
    eventually("the live endpoint has them all", async || alive.heard().len() == 100).await;
    assert!(dead.heard().len() < 100);
    shop.rig.finish().await;
}

#[tokio::test]
async fn an_endpoint_that_was_removed_does_not_hold_up_erasure_for_good() {
    let endpoint = Endpoint::answering(500).await;
    let mut shop = Shop::open_with(1, &format!("{UNPACED}{}", endpoint.settings("shop")), 2, json!({})).await;
    shop.order().await;
    shop.post("/v1/admin/sales/drop/close").admin().await.expect(200);
    shop.rig.stop_gateway(0).await;
    shop.rig.add_gateway("").await;
    shop.advance(71 * 3600);
    let refusal = shop.post("/v1/admin/sales/drop/erase").admin().await.refused(409, "request_in_progress");
    assert!(refusal.to_string().contains("yet to reach the shop"), "{refusal}");
    shop.advance(6 * 3600);
    shop.post("/v1/admin/sales/drop/erase").admin().await.expect(202);
    shop.finish().await;
}
