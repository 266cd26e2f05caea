//! Webhook endpoints that are added, changed and removed while the gateways run.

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
use rushgate::operations::doctor::examine;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::order;
use crate::harness::{Rig, TOKEN_SECRET, eventually, until};

const SHOP: &str = "/v1/admin/webhooks/shop";
const OTHER_SECRET: &str = "token_secret = 'another secret, also of at least 32 bytes'";

#[derive(Clone)]
struct Receiver {
    url: String,
    status: Arc<AtomicU16>,
    requests: Arc<Mutex<Vec<Delivered>>>,
}

#[derive(Clone)]
struct Delivered(HeaderMap, String);

impl Delivered {
    fn event(&self) -> Value {
        serde_json::from_str(&self.1).unwrap()
    }

    fn is_signed_with(&self, secret: &Value) -> bool {
        let [id, at, signatures] =
            ["id", "timestamp", "signature"].map(|name| self.0[format!("webhook-{name}")].to_str().unwrap());
        let key = STANDARD.decode(secret.as_str().unwrap().strip_prefix("whsec_").unwrap()).unwrap();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(format!("{id}.{at}.{}", self.1));
        let expected = format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()));
        signatures.split(' ').any(|sent| sent == expected)
    }
}

impl Receiver {
    async fn answering(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/?token=hush", listener.local_addr().unwrap());
        let this = Self { url, status: Arc::new(status.into()), requests: Arc::default() };
        let served = this.clone();
        let receive = async move |headers: HeaderMap, body: String| {
            served.requests.lock().push(Delivered(headers, body));
            StatusCode::from_u16(served.status.load(Ordering::Relaxed)).unwrap()
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(receive))).into_future());
        this
    }

    /// Orders a shoe in `drop`, and waits for its event.
    async fn next(&self, rig: &Rig) -> Delivered {
        self.about(&order(rig, "drop").await).await
    }

    async fn about(&self, id: &str) -> Delivered {
        let find = || self.requests.lock().iter().find(|request| request.event()["data"]["id"] == id).cloned();
        until("its event arrives", async || find()).await
    }

    fn count(&self) -> usize {
        self.requests.lock().len()
    }
}

async fn with_a_sale(gateways: usize, settings: &str) -> Rig {
    let rig = Rig::with().gateways(gateways).settings(settings).start().await;
    rig.open_sale("drop", 100, json!({})).await;
    rig
}

#[tokio::test]
async fn an_endpoint_is_added_rotated_and_removed_without_a_restart() {
    let (mut rig, shop) = (with_a_sale(2, "").await, Receiver::answering(200).await);
    rig.open_sale("other", 100, json!({})).await;
    order(&rig, "drop").await;
    rig.app().jobs.settled().await.unwrap();
    let document = json!({ "url": shop.url, "sales": ["drop"], "events": ["reservation.confirmed"] });
    let first = rig.on(1).put(SHOP).admin().json(document.clone()).await.expect(201)["secret"].take();
    assert_eq!(rig.on(1).put(SHOP).admin().json(document).await.expect(200)["secret"], Value::Null);
    rig.stop_gateway(1).await;
    order(&rig, "other").await;
    let (buyer, id) = rig.hold("drop", "shoe", 1).await;
    rig.cancel(&buyer, &id).await.expect(200);
    let sent = shop.next(&rig).await;
    assert!(sent.is_signed_with(&first) && sent.event()["facts"]["status"] == "confirmed");

    let rotate =
        async |body: Value| rig.post(&format!("{SHOP}/rotate")).admin().json(body).await.expect(200)["secret"].take();
    let signers = async |secrets: [&Value; 3]| {
        let sent = shop.next(&rig).await;
        secrets.map(|secret| sent.is_signed_with(secret))
    };
    let second = rotate(json!({ "overlap_seconds": 600 })).await;
    let third = rig.post(&format!("{SHOP}/rotate")).admin().await.expect(200)["secret"].take();
    assert_eq!(signers([&first, &second, &third]).await, [true; 3]);
    rig.advance(601);
    assert_eq!(signers([&first, &second, &third]).await, [false, true, true]);
    assert_eq!(rotate(json!({ "secret": first, "overlap_seconds": 0 })).await, first);
    assert_eq!(signers([&first, &second, &third]).await, [true, false, false]);

    let listed = rig.get("/v1/admin/webhooks").admin().await;
    assert!(listed.body["webhooks"][0]["url"] == shop.url && !listed.text.contains("whsec_"));
    rig.delete(SHOP).admin().await.expect(204);
    rig.delete(SHOP).admin().await.refused(404, "not_found");
    order(&rig, "drop").await;
    rig.app().jobs.settled().await.unwrap();
    assert_eq!(rig.number("SELECT count(DISTINCT seq) FROM deliveries").await, 4);
    assert_eq!(shop.count(), 4);

    let log = rig.get("/v1/admin/changes?subject=shop").admin().await;
    let actions = log.body["changes"].as_array().unwrap().iter().map(|entry| entry["action"].as_str().unwrap());
    let verbs = Vec::from_iter(actions.map(|action| action.split(' ').next().unwrap()));
    assert_eq!(verbs, ["removed", "rotated", "rotated", "rotated", "added"]);
    assert!(!log.text.contains("whsec_") && !log.text.contains("hush"), "{}", log.text);
    rig.finish().await;
}

#[tokio::test]
async fn waiting_events_follow_an_endpoint_to_its_new_address_and_never_reach_the_old_one() {
    let (rig, old, new) = (with_a_sale(1, "").await, Receiver::answering(500).await, Receiver::answering(200).await);
    rig.clock.stop();
    rig.put(SHOP).admin().json(json!({ "url": old.url })).await.expect(201);
    let failed = old.next(&rig).await.event();
    rig.app().jobs.settled().await.unwrap();
    rig.put(SHOP).admin().json(json!({ "url": new.url })).await.expect(200);
    rig.post("/v1/admin/sales/drop/events/resend").admin().await.expect(202);
    eventually("it arrives", async || {
        rig.advance(3);
        new.count() > 0
    })
    .await;
    assert_eq!((&new.requests.lock()[0].event()["id"], old.count()), (&failed["id"], 1));

    new.status.store(500, Ordering::Relaxed);
    new.next(&rig).await;
    rig.app().jobs.settled().await.unwrap();
    let before = new.count();
    rig.delete(SHOP).admin().await.expect(204);
    rig.advance(60);
    rig.app().jobs.settled().await.unwrap();
    assert_eq!(new.count(), before);
    rig.finish().await;
}

#[tokio::test]
async fn a_waiting_event_is_not_sent_to_an_endpoint_that_no_longer_takes_it() {
    let (rig, shop) = (with_a_sale(1, "").await, Receiver::answering(500).await);
    rig.clock.stop();
    rig.put(SHOP).admin().json(json!({ "url": shop.url })).await.expect(201);
    shop.next(&rig).await;
    rig.app().jobs.settled().await.unwrap();
    rig.put(SHOP).admin().json(json!({ "url": shop.url, "sales": ["other"] })).await.expect(200);
    rig.advance(60);
    rig.app().jobs.settled().await.unwrap();
    assert_eq!((shop.count(), rig.number("SELECT count(*) FROM deliveries").await), (1, 0));
    rig.finish().await;
}

/// Needs no admission token, so it works under any `token_secret`. Returns the order's id.
async fn staff_order(rig: &Rig, key: &str) -> String {
    let hold = rig.post("/v1/admin/sales/drop/reservations").admin().key(key);
    let hold = hold.json(json!({ "items": [{ "sku": "shoe", "quantity": 1 }] })).await.expect(201);
    let id = hold["id"].as_str().unwrap();
    rig.confirm("drop", id, "cash").await.expect(200);
    id.to_owned()
}

/// How many warnings `rushgate doctor` has about webhooks, with `more` settings.
async fn warnings(rig: &Rig, more: &str) -> usize {
    examine(&rig.settings(more)).await.iter().filter(|it| it.subject == "Webhooks").count()
}

#[tokio::test]
async fn a_staging_copy_does_not_call_the_originals_endpoint_until_it_is_saved_there() {
    let (mut rig, shop) = (with_a_sale(1, "").await, Receiver::answering(200).await);
    let secret = rig.put(SHOP).admin().json(json!({ "url": shop.url })).await.expect(201)["secret"].take();
    rig.stop_gateway(0).await;
    rig.add_gateway(OTHER_SECRET).await;
    // A rotation must not start it, since the earlier secret would sign too.
    rig.post(&format!("{SHOP}/rotate")).admin().await.expect(200);
    let id = staff_order(&rig, "staged").await;
    let delivery = until("its delivery is tried", async || {
        let mut page = rig.get("/v1/admin/sales/drop/events").admin().await.expect(200);
        page.pointer_mut("/events/0/deliveries/0").map(Value::take).filter(|it| it["attempts"] != 0)
    })
    .await;
    assert_eq!((shop.count(), &delivery["status"]), (0, &json!("pending")));
    assert!(delivery["last_error"].as_str().unwrap().contains("another token_secret"));
    assert_eq!([warnings(&rig, "").await, warnings(&rig, OTHER_SECRET).await], [0, 1]);

    rig.put(SHOP).admin().json(json!({ "url": shop.url })).await.expect(200);
    rig.post("/v1/admin/sales/drop/events/resend").admin().await.expect(202);
    assert!(shop.about(&id).await.is_signed_with(&secret));
    assert_eq!(warnings(&rig, OTHER_SECRET).await, 0);
    rig.finish().await;
}

#[tokio::test]
async fn an_endpoint_is_still_called_after_the_token_secret_is_rotated() {
    let (mut rig, shop) = (with_a_sale(1, "").await, Receiver::answering(200).await);
    rig.put(SHOP).admin().json(json!({ "url": shop.url })).await.expect(201);
    for (step, previous) in [("second", format!("['{TOKEN_SECRET}']")), ("third", "[]".to_owned())] {
        rig.stop_gateway(0).await;
        rig.add_gateway(&format!("{OTHER_SECRET}\nprevious_token_secrets = {previous}")).await;
        shop.about(&staff_order(&rig, step).await).await;
    }
    rig.finish().await;
}

#[tokio::test]
async fn endpoints_in_the_settings_work_beside_added_ones_and_are_changed_only_there() {
    let (configured, added) = (Receiver::answering(200).await, Receiver::answering(200).await);
    let secret = json!(format!("whsec_{}", STANDARD.encode([7; 32])));
    let settings = |name| format!("[webhooks.{name}]\nurl = '{}'\nsecret = {secret}", configured.url);
    let rig = with_a_sale(1, &settings("erp")).await;
    rig.put(SHOP).admin().json(json!({ "url": added.url, "secret": secret })).await.expect(201);
    let id = order(&rig, "drop").await;
    assert!(configured.about(&id).await.is_signed_with(&secret) && added.about(&id).await.is_signed_with(&secret));
    let listed = rig.get("/v1/admin/webhooks").admin().await.expect(200);
    assert_eq!((&listed["webhooks"][0]["in_settings"], &listed["webhooks"][0]["url"]), (&json!(true), &Value::Null));
    let erp = "/v1/admin/webhooks/erp";
    for request in [rig.put(erp).json(json!({ "url": added.url })), rig.post(&format!("{erp}/rotate")), rig.delete(erp)]
    {
        assert_eq!(request.admin().await.refused(422, "invalid_request")["field"], "name");
    }
    assert_eq!([warnings(&rig, "").await, warnings(&rig, &settings("shop")).await], [0, 1]);
    rig.finish().await;
}

#[tokio::test]
async fn endpoints_and_their_secrets_have_limits() {
    let (rig, url) = (Rig::with().gateways(2).start().await, Receiver::answering(200).await.url);
    rig.put(SHOP).admin().json(json!({ "url": url })).await.expect(201);
    for (document, field) in [
        (json!({ "url": url.replace("http", "ftp") }), "url"),
        (json!({ "url": format!("{url}{}", "x".repeat(2000)) }), "url"),
        (json!({ "url": url, "sales": vec!["drop"; 1001] }), "sales"),
        (json!({ "url": url, "secret": "short" }), "secret"),
        (json!({ "url": url, "secret": format!("whsec_{}", STANDARD.encode([7; 32])) }), "secret"),
    ] {
        assert_eq!(rig.put(SHOP).admin().json(document).await.refused(422, "invalid_request")["field"], field);
    }
    let rotate = |seconds: u32| rig.post(&format!("{SHOP}/rotate")).admin().json(json!({ "overlap_seconds": seconds }));
    for (seconds, status) in [(31 * 86_400, 422), (60, 200), (60, 200), (60, 200), (60, 200), (60, 422), (0, 200)] {
        rotate(seconds).await.expect(status);
    }
    let add = |i| rig.on(i).put(&format!("{SHOP}-{i}")).admin().json(json!({ "url": url })).into_future();
    assert_eq!(join_all((0..40).map(add)).await.iter().filter(|reply| reply.status == 201).count(), 19);
    rig.finish().await;
}
