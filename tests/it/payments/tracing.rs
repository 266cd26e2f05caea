//! Request ids, logs and spans of a real process. The spans are read with OpenTelemetry's own schema.

use std::{net::SocketAddr, sync::Arc};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use futures_util::future::join_all;
use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span};
use parking_lot::Mutex;
use prost::Message;
use rushgate::sandbox::{free_port, stripe::StripeStandIn};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{DECLINES, PAYS, Shop, UNPACED, checkout, outcome, stripe_variables};
use crate::harness::{ADMIN_KEY, Api, Link, Rig, eventually, has_ticket, until};

const EMAIL: &str = "zoe@example.com";

/// Takes the exports of spans, and the shop's webhooks.
#[derive(Clone, Default)]
struct Receiver {
    exports: Arc<Mutex<Vec<Bytes>>>,
    webhook_traceparents: Arc<Mutex<Vec<String>>>,
}

impl Receiver {
    async fn serve(&self) -> String {
        let (listener, Self { exports, webhook_traceparents }) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), self.clone());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let hear = async move |headers: HeaderMap| {
            webhook_traceparents.lock().extend(headers.get("traceparent").map(|it| it.to_str().unwrap().to_owned()));
        };
        let routes = Router::new().route("/v1/traces", post(async move |body: Bytes| exports.lock().push(body)));
        tokio::spawn(axum::serve(listener, routes.route("/shop", post(hear))).into_future());
        url
    }

    fn spans(&self) -> Vec<Span> {
        let exports =
            self.exports.lock().clone().into_iter().map(|body| ExportTraceServiceRequest::decode(body).unwrap());
        exports.flat_map(|it| it.resource_spans).flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect()
    }

    /// Waits for a span of this name whose ancestors have all arrived. Returns their names, from the top.
    async fn path_to(&self, trace: u8, name: &str) -> String {
        until(name, async || {
            let spans = Vec::from_iter(self.spans().into_iter().filter(|span| span.trace_id == [trace; 16]));
            let mut path =
                vec![spans.iter().filter(|span| span.name == name).max_by_key(|it| it.start_time_unix_nano)?];
            while path[0].parent_span_id != [7; 8] {
                path.insert(0, spans.iter().find(|span| span.span_id == path[0].parent_span_id)?);
            }
            Some(Vec::from_iter(path.iter().map(|span| span.name.as_str())).join(" > "))
        })
        .await
    }
}

fn traceparent(trace: u8, flags: &str) -> String {
    format!("00-{}-{}-{flags}", hex::encode([trace; 16]), hex::encode([7; 8]))
}

struct Served {
    shop: Shop,
    api: Api,
    _process: tokio::process::Child,
}

impl Served {
    /// The process is the only gateway, so it runs every job.
    async fn start(settings: &str) -> Self {
        let rig = Rig::with().gateways(0).proxies().settings(settings).start().await;
        let shop = Shop { provider: StripeStandIn::start(rig.clock.clone()).await.unwrap(), rig };
        let address = SocketAddr::from(([127, 0, 0, 1], free_port().unwrap()));
        let mut command = shop.command(&["serve"]);
        command
            .envs(stripe_variables(&(shop.provider.settings() + UNPACED)))
            .env("RUSHGATE_LISTEN", address.to_string());
        command.stderr(std::fs::File::create(shop.scratch.path().join("log")).unwrap());
        let (_process, api) = (command.env("OTEL_BSP_SCHEDULE_DELAY", "50").spawn().unwrap(), Api::new(address));
        eventually("it serves", async || api.get("/healthz").0.send().await.is_ok()).await;
        api.open_sale("drop", 50, json!({ "payment": "stripe" })).await;
        Self { shop, api, _process }
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.shop.scratch.path().join("log")).unwrap()
    }

    fn lines(&self, message: &str) -> Vec<Value> {
        let lines = Vec::from_iter(self.log().lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
        lines.into_iter().filter(|line| line["message"] == message).collect()
    }

    async fn line(&self, message: &str, request_id: &str) -> Value {
        until(message, async || self.lines(message).into_iter().find(|line| line["request_id"] == request_id)).await
    }

    async fn hold(&self, traceparent: &str) -> super::Hold {
        let (buyer, cart) = (self.shop.admit("drop"), json!({ "items": super::units("shoe", 1) }));
        let request = self.api.post("/v1/sales/drop/reservations").bearer(&buyer.token).key("first").json(cart);
        let hold = request.header("traceparent", traceparent).await.expect(201);
        (buyer, hold["id"].as_str().unwrap().to_owned())
    }
}

#[tokio::test]
async fn spans_follow_a_checkout_through_batches_jobs_and_calls_and_hold_nothing_private() {
    let receiver = Receiver::default();
    let url = receiver.serve().await;
    let webhook = format!("[webhooks.shop]\nurl = '{url}/shop?secret=hush'\nsecret = 'whsec_{}'", "QUJD".repeat(8));
    let served =
        Served::start(&format!("log.access = true\n[tracing]\notlp_url = '{url}'\nsample_ratio = 0\n{webhook}")).await;
    let api = &served.api;

    let hold = served.hold(&traceparent(1, "01")).await;
    let path = receiver.path_to(1, "batch reserve").await;
    assert_eq!(path, "POST /v1/sales/{sale}/reservations > wait for reserve > batch reserve");

    let card = json!({ "payment_method": PAYS, "contact": { "email": EMAIL, "name": "Zoe Quist" } });
    let paid = checkout(api, &hold, "key", card.clone()).header("traceparent", &traceparent(2, "01")).await;
    let order = outcome(api, &hold, "key", card).await.expect(200);
    for (span, through) in [("HTTP Stripe", "job payment > step "), ("HTTP webhook", "job webhook")] {
        let path = receiver.path_to(2, span).await;
        assert!(
            path.starts_with("POST /v1/sales/{sale}/reservations/{id}/checkout > ") && path.contains(through),
            "{path}"
        );
    }
    assert!(receiver.webhook_traceparents.lock()[0].starts_with(&traceparent(2, "01")[..36]));
    let line = served.line("answered", paid.header("x-request-id")).await;
    assert_eq!([&line["trace_id"], &line["sale"], &line["reservation"]], [&hex::encode([2; 16]), "drop", &hold.1]);

    // Holds that share a batch keep their own traces, which lead to the batch's.
    served.shop.redis_link().set(Link::Slow(std::time::Duration::from_millis(200)));
    join_all((10..20).map(async |trace| served.hold(&traceparent(trace, "01")).await)).await;
    served.shop.redis_link().set(Link::Up);
    let is_shared = |span: &Span| span.name == "batch reserve" && span.links.len() > 1;
    let batch = until("a shared batch", async || receiver.spans().into_iter().find(is_shared)).await;
    for link in &batch.links {
        let caller =
            until("its caller", async || receiver.spans().into_iter().find(|it| it.span_id == link.span_id)).await;
        assert!(caller.links[0].span_id == batch.span_id && caller.trace_id != batch.trace_id);
    }

    served.hold(&traceparent(3, "00")).await;
    served.hold("not a traceparent").await;
    let order_link = order["order_url"].as_str().unwrap().replace(&api.base, "");
    let search = format!("/v1/admin/sales/drop/reservations?email={EMAIL}&limit={EMAIL}");
    for path in [&order_link, &search, &format!("/v1/admin/{EMAIL}"), &format!("/sales/drop/orders/{EMAIL}")] {
        api.get(path).admin().header("traceparent", &traceparent(4, "01")).header("x-request-id", EMAIL).await;
    }
    let last = api.get("/v1/sales/drop").header("traceparent", &traceparent(5, "01")).await;
    receiver.path_to(5, "GET /v1/sales/{sale}").await;
    served.line("answered", last.header("x-request-id")).await;
    let requests = receiver.spans().into_iter().filter(|span| span.name == "POST /v1/sales/{sale}/reservations");
    assert_eq!(requests.count(), 11, "only sampled holds are traced");
    let all = String::from_utf8_lossy(&receiver.exports.lock().concat()).into_owned() + &served.log();
    let order_key = order_link.split_once("key=").unwrap().1;
    for private in [EMAIL, "Quist", ADMIN_KEY, order_key, "eyJhbGci", "hush", "sk_test_", PAYS] {
        assert!(!all.contains(private), "{private} was recorded");
    }
    assert!(has_ticket(&served.shop.admit("drop").ticket) && !has_ticket(&all));
    assert!(served.shop.run(&["doctor"]).await.1.contains("it takes spans"));
}

#[tokio::test]
async fn every_answer_has_an_id_and_failures_are_logged_under_it_at_a_bounded_rate() {
    let served = Served::start("").await;
    let api = &served.api;
    let paths =
        ["/healthz", "/v1/sales/drop", "/v1/sales/drop/line", "/sales/drop", "/sales/none", "/console", "/v1/no"];
    let replies = join_all(paths.map(|path| api.get(path).into_future())).await;
    let ids = std::collections::BTreeSet::from_iter(replies.iter().map(|reply| reply.header("x-request-id")));
    assert!(ids.len() == paths.len() && !ids.contains(""), "{ids:?}");
    let named = api.post("/v1/sales/drop/reservations").header("x-request-id", "from-the-proxy").await;
    assert_eq!([named.header("x-request-id"), named.body["request_id"].as_str().unwrap()], ["from-the-proxy"; 2]);

    let hold = served.hold("").await;
    let declined = outcome(api, &hold, "key", super::card(DECLINES)).await.refused(402, "payment_declined");
    assert_eq!(served.line("a payment failed", declined["request_id"].as_str().unwrap()).await["reservation"], hold.1);

    let began = std::time::Instant::now();
    join_all((0..300).map(|_| api.get("/v1/admin/sales").bearer("a-guess").into_future())).await;
    let refused = api.get("/v1/admin/sales/none").admin().await.refused(404, "not_found");
    let line = served.line("an admin call was refused", refused["request_id"].as_str().unwrap()).await;
    assert_eq!([&line["key"], &line["route"], &line["code"]], ["admin key", "/v1/admin/sales/{sale}", "not_found"]);
    let guesses = served.lines("an admin call was refused").len() as f64 - 1.0;
    assert!(guesses >= 20.0 && guesses <= 21.0 + 20.0 * began.elapsed().as_secs_f64(), "{guesses} lines");
    eventually("a later line counts those left out", async || {
        api.get("/v1/admin/sales").await;
        served.lines("an admin call was refused").iter().any(|line| line["left_out"].is_number())
    })
    .await;

    sqlx::query("ALTER TABLE change_log RENAME TO broken").execute(&served.shop.postgres).await.unwrap();
    let broken = api.get("/v1/admin/changes").admin().await.refused(500, "internal");
    let line = served.line("a request failed", broken["request_id"].as_str().unwrap()).await;
    assert!(line["error"].as_str().unwrap().contains("change_log"), "{line}");
    served.shop.postgres_link().set(Link::Cut);
    let page = api.get("/sales/unknown").await;
    assert!(served.line("a request was turned away", page.header("x-request-id")).await["error"].is_string());
    assert_eq!(served.lines("answered"), [Value::Null; 0]);
}
