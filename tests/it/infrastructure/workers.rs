//! Background work outlives a broken log and its own panics, and a worker that is stuck is reported.

use std::{fs::File, process::Stdio, sync::Arc, time::Duration};

use futures_util::future::join_all;
use rushgate::platform::Pace;
use serde_json::json;
use tokio::sync::{Notify, watch};

use super::{metric, serve};
use crate::harness::{Link, Rig, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Log {
    FullDisk,
    ClosedPipe,
    UnreadPipe,
}

async fn holds_expire_with(log: Log) {
    let rig = Rig::with().gateways(0).proxies().start().await;
    let stderr = if log == Log::FullDisk { File::create("/dev/full").unwrap().into() } else { Stdio::piped() };
    // Every statement is logged, which soon fills a pipe.
    let (api, mut gateway) = serve(&rig, |command| command.env("RUSHGATE_LOG__FILTER", "debug").stderr(stderr)).await;
    let _unread = gateway.stderr.take().filter(|_| log == Log::UnreadPipe);
    api.open_sale("drop", 1, json!({ "hold_seconds": 1 })).await;

    rig.postgres_link().set(Link::Cut);
    let failures = r#"rushgate_worker_failures_total{worker="expire"}"#;
    eventually("expiry has a failure to log", async || metric(&api, failures).await > Some(0.0)).await;
    rig.postgres_link().set(Link::Up);

    let buyer = rig.admit("drop");
    eventually("it sells", async || api.reserve(&buyer, "shoe", 1).await.status == 201).await;
    let expired = "SELECT count(*) FROM reservations WHERE status = 'expired'";
    eventually("the hold expires", async || rig.number(expired).await == 1).await;
    assert_eq!(api.get("/healthz").await.status, 200);
    assert!(log == Log::UnreadPipe || metric(&api, "rushgate_log_lines_dropped_total").await > Some(0.0));
    gateway.kill().await.unwrap();
    rig.finish().await;
}

#[tokio::test]
async fn a_log_that_cannot_be_written_stops_nothing() {
    let all = join_all([Log::FullDisk, Log::ClosedPipe, Log::UnreadPipe].map(holds_expire_with));
    tokio::time::timeout(Duration::from_secs(90), all).await.expect("a gateway is blocked");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_logs_thread_ends_when_it_is_quiet_and_the_next_line_is_still_written() {
    use tokio::io::{AsyncBufReadExt, BufReader};

    let rig = Rig::with().gateways(0).start().await;
    let (api, mut gateway) = serve(&rig, |command| command.stderr(Stdio::piped())).await;
    let mut log = BufReader::new(gateway.stderr.take().unwrap()).lines();
    let threads = format!("/proc/{}/task", gateway.id().unwrap());
    let is_log = |thread: std::fs::DirEntry| std::fs::read(thread.path().join("comm")).is_ok_and(|it| it == b"log\n");
    for _ in 0..2 {
        eventually("the thread ends", async || !std::fs::read_dir(&threads).unwrap().flatten().any(is_log)).await;
        api.get("/v1/admin/sales").await.expect(401);
        let logged = async { while !log.next_line().await.unwrap().unwrap().contains("an admin call was refused") {} };
        tokio::time::timeout(Duration::from_secs(25), logged).await.expect("the line is written");
    }
    gateway.kill().await.unwrap();
    rig.finish().await;
}

#[tokio::test]
async fn a_worker_that_panics_is_restarted_and_counted() {
    let rig = Rig::start().await;
    let (runs, mut seen) = watch::channel(0);
    rig.app().workers.tick("fragile", Duration::from_millis(1), move || {
        runs.send_modify(|runs| *runs += 1);
        assert!(*runs.borrow() > 2);
    });
    seen.wait_for(|runs| *runs > 3).await.expect("the worker has died");
    assert_eq!(metric(&rig, r#"rushgate_worker_restarts_total{worker="fragile"}"#).await, Some(2.0));
    rig.finish().await;
}

#[tokio::test]
async fn a_stuck_worker_fails_the_liveness_check_until_it_moves() {
    let rig = Rig::start().await;
    let (workers, signal) = (rig.app().workers.stuck_after(Duration::from_millis(200)), Arc::new(Notify::new()));
    let awaited = signal.clone();
    workers.every("waiting", Duration::from_secs(3600), move || {
        let awaited = awaited.clone();
        async move {
            awaited.notified().await;
            Ok(Pace::Sleep)
        }
    });
    // As one does whose calls to a store keep timing out.
    workers.every("slow", Duration::ZERO, async || {
        loop {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    });
    eventually("it is reported", async || rig.get("/healthz").await.body["detail"] == "workers are stuck: waiting")
        .await;
    signal.notify_one();
    eventually("it has moved", async || rig.get("/healthz").await.status == 200).await;
    rig.finish().await;
}
