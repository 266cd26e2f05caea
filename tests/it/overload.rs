//! Too many connections, slow clients and too much work.

use std::time::Duration;

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    harness::{ADMIN_KEY, Api, Rig, eventually, until},
    payments::stalls::{locking, waiting},
};

const LONG: Duration = Duration::from_secs(25);

async fn connect(rig: &Rig, sends: &str) -> TcpStream {
    let mut stream = TcpStream::connect(rig.gateways[0].address).await.unwrap();
    stream.write_all(sends.as_bytes()).await.unwrap();
    stream
}

async fn is_closed_soon(stream: &mut TcpStream) -> bool {
    timeout(LONG, stream.read_to_end(&mut Vec::new())).await.is_ok()
}

#[tokio::test]
async fn idle_connections_at_the_limit_make_room_for_buyers_and_operators() {
    let rig = Rig::with().settings("[limits]\nmax_connections = 20\nidle_seconds = 600").start().await;
    rig.open_sale("drop", 5, json!({})).await;
    let buyer = rig.admit("drop");
    let body = r#"{"items":[{"sku":"shoe","quantity":1}]}"#;
    let head = format!(
        "POST /v1/sales/drop/reservations HTTP/1.1\r\nauthorization: Bearer {}\r\nidempotency-key: k\r\n\
         expect: 100-continue\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        buyer.token,
        body.len()
    );
    let mut under_way = connect(&rig, &head).await;
    under_way.read_exact(&mut [0; 12]).await.unwrap();

    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(connect(&rig, "GET /healthz HT").await);
    }
    for stream in &mut idle[..80] {
        assert!(is_closed_soon(stream).await);
    }
    let newcomer = Api::new(rig.gateways[0].address);
    newcomer.patch("/v1/admin/sales/drop/admission").admin().json(json!({ "paused": true })).await.expect(200);
    let mut answer = String::new();
    under_way.write_all(body.as_bytes()).await.unwrap();
    under_way.read_to_string(&mut answer).await.unwrap();
    assert!(answer.contains("201 Created"), "{answer}");
    drop(idle);
    rig.finish().await;
}

#[tokio::test]
async fn a_refusal_that_leaves_a_body_unread_says_that_its_connection_closes() {
    let rig = Rig::start().await;
    let head = "PUT /v1/admin/sales/drop HTTP/1.1\r\ncontent-length: 100000\r\n\r\n";
    let mut answer = String::new();
    timeout(LONG, connect(&rig, head).await.read_to_string(&mut answer)).await.unwrap().unwrap();
    assert!(answer.starts_with("HTTP/1.1 401") && answer.contains("connection: close"), "{answer}");
    rig.finish().await;
}

#[tokio::test]
async fn a_request_whose_client_hangs_up_is_dropped() {
    let rig = Rig::start().await;
    let lock = locking(&rig, "LOCK change_log").await;
    let head = format!("GET /v1/admin/changes HTTP/1.1\r\nauthorization: Bearer {ADMIN_KEY}\r\n\r\n");
    let (mut stream, mut answer) = (connect(&rig, &head).await, String::new());
    eventually("it waits for the lock", async || !waiting(&rig, "%change_log%").await.is_empty()).await;
    stream.shutdown().await.unwrap();
    // One that went on would be answered 503 at its time limit.
    timeout(LONG, stream.read_to_string(&mut answer)).await.unwrap().unwrap();
    assert_eq!(answer, "");
    lock.rollback().await.unwrap();
    rig.finish().await;
}

#[tokio::test]
async fn shutdown_closes_idle_connections_while_it_waits_for_an_answer() {
    let mut rig = Rig::start().await;
    let mut idle = connect(&rig, "GET /healthz HTTP/1.1\r\n\r\n").await;
    idle.read_exact(&mut [0; 12]).await.unwrap();
    let lock = locking(&rig, "LOCK change_log").await;
    let head = format!("GET /v1/admin/changes HTTP/1.1\r\nauthorization: Bearer {ADMIN_KEY}\r\n\r\n");
    let (mut busy, mut answer) = (connect(&rig, &head).await, String::new());
    eventually("it waits for the lock", async || !waiting(&rig, "%change_log%").await.is_empty()).await;

    tokio::join!(rig.stop_gateway(0), async {
        assert!(is_closed_soon(&mut idle).await);
        lock.rollback().await.unwrap();
        timeout(LONG, busy.read_to_string(&mut answer)).await.unwrap().unwrap();
    });
    assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("connection: close"), "{answer}");
    rig.add_gateway("").await;
    rig.finish().await;
}

#[tokio::test]
async fn idle_slow_and_deaf_clients_are_cut_off() {
    let rig = Rig::with().settings("[limits]\nidle_seconds = 1").start().await;
    let mut deaf = connect(&rig, &"GET /openapi.json HTTP/1.1\r\n\r\n".repeat(2000)).await;
    let mut streams = Vec::new();
    for sends in ["", "GET /healthz HTTP/1.1\r\nhost: ", "GET /healthz HTTP/1.1\r\n\r\n"] {
        streams.push(connect(&rig, sends).await);
    }
    for stream in &mut streams {
        assert!(is_closed_soon(stream).await);
    }
    if cfg!(target_os = "linux") {
        eventually("the client that never reads is cut off", async || deaf.write_all(b"\r\n").await.is_err()).await;
    }
    drop(deaf);
    rig.finish().await;
}

#[tokio::test]
async fn joins_then_polls_are_shed_while_reserve_confirm_and_pause_work() {
    let mut rig = Rig::start().await;
    rig.open_sale("drop", 5, json!({})).await;
    let queue = "/v1/sales/drop/queue";
    let ticket = rig.post(queue).await.expect(200)["ticket"].as_str().unwrap().to_owned();
    let api = rig.add_gateway("[limits]\nshed_after_ms = 1").await;
    api.sale("drop").await;
    // The gateway shares this test's one thread.
    let hog = AbortOnDropHandle::new(tokio::spawn(async {
        loop {
            std::thread::sleep(Duration::from_millis(15));
            tokio::task::yield_now().await;
        }
    }));

    for poll in [false, true] {
        let call = || if poll { api.get(queue).bearer(&ticket) } else { api.post(queue).bearer(&ticket) };
        let shed = until("it is shed", async || Some(call().await).filter(|it| it.text.contains("overloaded"))).await;
        assert!(shed.header("retry-after").parse::<u32>().is_ok());
        shed.refused(503, "unavailable");
    }
    let reservation = api.reserve(&rig.admit("drop"), "shoe", 1).await.expect(201);
    api.confirm("drop", reservation["id"].as_str().unwrap(), "paid").await.expect(200);
    api.patch("/v1/admin/sales/drop/admission").admin().json(json!({ "paused": true })).await.expect(200);
    drop(hog);
    rig.finish().await;
}

#[tokio::test]
async fn a_long_answer_is_not_cut_to_make_room_for_another_connection() {
    let rig = Rig::with().settings("limits.max_connections = 4").start().await;
    let item = |n| json!({"sku": format!("item-{n}"), "name": "n".repeat(500), "price": "1", "stock": 1});
    rig.put_sale("drop", json!({"currency": "EUR", "items": Vec::from_iter((0..20_000).map(item))})).await.expect(201);

    // One is streamed, and one is made whole before it is sent.
    for path in ["/v1/admin/sales/drop/export/stock", "/v1/admin/sales/drop"] {
        let download = Api::new(rig.gateways[0].address).get(path).admin().0.send().await.unwrap();
        let mut others = Vec::new();
        for _ in 0..12 {
            let mut other = connect(&rig, "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n").await;
            assert!(other.read(&mut [0; 512]).await.unwrap() > 0);
            others.push(other);
        }
        assert!(download.bytes().await.expect("the answer arrives whole").len() > 10_000_000);
    }
    rig.finish().await;
}
