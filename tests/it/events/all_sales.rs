//! `GET /v1/admin/events`.

use std::cell::Cell;

use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{Reader, execute, order};
use crate::{
    harness::{Rig, eventually},
    infrastructure::copies::{back_up, restore},
};

const NOTHING: [&str; 0] = [];

/// How the first release stores an event, here of the sale `a`.
const AS_RELEASED: &str = "WITH feed AS (
        INSERT INTO feeds AS f (sale, last_seq) VALUES ('a', 1)
        ON CONFLICT (sale) DO UPDATE SET last_seq = f.last_seq + 1 RETURNING last_seq)
    INSERT INTO events (sale, seq, at, type, place, amount) SELECT 'a', last_seq, now(), 'sold_out', NULL, NULL FROM feed";

async fn two_sales(gateways: usize) -> Rig {
    let rig = Rig::with().gateways(gateways).settings("retention.history_days = 30").start().await;
    for sale in ["a", "b"] {
        rig.open_sale(sale, 1000, json!({})).await;
    }
    rig
}

async fn prune_after(rig: &Rig, days: i64) {
    rig.advance(days * 86_400);
    rig.post("/v1/admin/prune").admin().await.expect(202);
    rig.app().jobs.settled().await.unwrap();
}

#[tokio::test]
async fn an_event_that_commits_late_is_read_and_holds_nobody_up() {
    let (rig, mut reader) = (two_sales(2).await, Reader::default());
    assert_eq!(reader.read(&rig).await, NOTHING);
    order(&rig, "a").await;
    let mut late = rig.postgres.begin().await.unwrap();
    sqlx::query(AS_RELEASED).execute(&mut *late).await.unwrap();
    order(&rig, "b").await;
    assert_eq!(reader.read(rig.on(1)).await, ["a1", "b1"]);
    late.commit().await.unwrap();
    assert_eq!(reader.read(&rig).await, ["a2"]);
    assert_eq!(reader.read(rig.on(1)).await, NOTHING);
    rig.finish().await;
}

#[tokio::test]
async fn selling_touches_nothing_of_the_feed() {
    let rig = two_sales(1).await;
    let mut locks = rig.postgres.begin().await.unwrap();
    sqlx::query("LOCK event_log, event_runs, event_log_sales").execute(&mut *locks).await.unwrap();
    tokio::join!(order(&rig, "a"), order(&rig, "b"));
    rig.app().jobs.settled().await.unwrap();
    locks.rollback().await.unwrap();
    assert_eq!(Reader::default().read(&rig).await.len(), 2);
    rig.finish().await;
}

#[tokio::test]
async fn two_gateways_that_find_the_same_events_number_them_once() {
    let (rig, mut first) = (two_sales(2).await, Reader::default());
    first.read(&rig).await;
    let mut second = first.clone();
    order(&rig, "a").await;
    let mut lock = rig.postgres.begin().await.unwrap();
    sqlx::query("SELECT FROM event_log FOR UPDATE").execute(&mut *lock).await.unwrap();
    let release = async {
        let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                       AND wait_event_type = 'Lock' AND query LIKE '%event_log%'";
        eventually("both wait", async || rig.number(waiting).await == 2).await;
        lock.rollback().await.unwrap();
    };
    let (one, other, ()) = tokio::join!(first.read(rig.on(0)), second.read(rig.on(1)), release);
    assert_eq!([one, other], [["a1"], ["a1"]]);
    rig.finish().await;
}

#[tokio::test]
async fn readers_on_any_gateway_get_the_same_whole_feed_while_sales_run() {
    let (rig, mut random) = (two_sales(2).await, StdRng::seed_from_u64(4));
    let sales = ["a", "b", "c", "d", "e"];
    for sale in &sales[2..] {
        rig.open_sale(sale, 1000, json!({})).await;
    }
    let plans: Vec<Vec<&str>> = (0..10).map(|_| (0..15).map(|_| sales[random.random_range(0..5)]).collect()).collect();
    let is_over = Cell::new(false);
    let sell = async {
        let buy = async |(gateway, plan): (usize, &Vec<&str>)| {
            for sale in plan {
                rig.on(gateway).confirm(sale, &rig.hold(sale, "shoe", 1).await.1, "cash").await.expect(200);
            }
        };
        join_all(plans.iter().enumerate().map(buy)).await;
        is_over.set(true);
    };
    let follow = async |query| {
        let (mut reader, mut read) = (Reader { query, ..Reader::default() }, Vec::new());
        for gateway in 0.. {
            let is_last = is_over.get();
            read.extend(reader.read(rig.on(gateway)).await);
            if is_last {
                break;
            }
        }
        read
    };
    let ((), all, slowly, some) = tokio::join!(sell, follow(""), follow("limit=3"), follow("sale=b&sale=e&limit=7"));
    for sale in sales {
        let count = plans.iter().flatten().filter(|planned| **planned == sale).count();
        let read = Vec::from_iter(all.iter().filter(|event| event.starts_with(sale)).cloned());
        assert_eq!(read, Vec::from_iter((1..=count).map(|seq| format!("{sale}{seq}"))));
    }
    assert_eq!(slowly, all);
    assert_eq!(some, Vec::from_iter(all.into_iter().filter(|event| event.starts_with(['b', 'e']))));
    rig.finish().await;
}

#[tokio::test]
async fn a_cursor_is_refused_only_if_pruning_took_an_event_that_it_had_not_passed() {
    let rig = two_sales(1).await;
    let [mut at_the_start, mut behind, mut current] = std::array::from_fn(|_| Reader::default());
    at_the_start.read(&rig).await;
    order(&rig, "a").await;
    behind.read(&rig).await;
    order(&rig, "b").await;
    current.read(&rig).await;
    let mut before_the_last = current.clone();
    order(&rig, "a").await;
    current.read(&rig).await;
    let mut of_b = Reader { query: "sale=b", ..current.clone() };
    rig.advance(20 * 86_400);
    order(&rig, "b").await;
    prune_after(&rig, 11).await;
    assert_eq!(rig.number("SELECT count(*) FROM event_runs").await, 1);
    for reader in [&mut at_the_start, &mut behind, &mut before_the_last] {
        assert_eq!(reader.page(&rig).await.refused(410, "cursor_expired")["reason"], "pruned");
    }
    assert_eq!(current.read(&rig).await, ["b2"]);
    assert_eq!(Reader::default().read(&rig).await, ["b2"]);

    prune_after(&rig, 20).await;
    assert_eq!(of_b.page(&rig).await.refused(410, "cursor_expired")["reason"], "pruned");
    of_b = Reader { query: "sale=b", ..current.clone() };
    // This one is pruned before any reader has given it a position.
    order(&rig, "a").await;
    execute(&rig, "DELETE FROM events").await;
    order(&rig, "b").await;
    for _ in 0..2 {
        current.page(&rig).await.refused(410, "cursor_expired");
        assert_eq!(Reader { query: "limit=1", ..Reader::default() }.read(&rig).await, ["b3"]);
    }
    assert_eq!(of_b.read(&rig).await, ["b3"]);
    rig.finish().await;
}

#[tokio::test]
async fn pruning_leaves_no_gap_and_a_gap_stops_only_one_reader() {
    let rig = two_sales(1).await;
    for _ in 0..3 {
        order(&rig, "a").await;
    }
    execute(&rig, "UPDATE events SET at = now() - interval '40 days' WHERE seq <> 2").await;
    prune_after(&rig, 0).await;
    assert_eq!(Reader::default().read(&rig).await, ["a2", "a3"]);
    order(&rig, "a").await;
    execute(&rig, "DELETE FROM events WHERE seq = 3").await;
    Reader::default().page(&rig).await.refused(410, "cursor_expired");
    assert_eq!(Reader::default().read(&rig).await, ["a4"]);
    rig.finish().await;
}

#[tokio::test]
async fn after_a_restore_a_cursor_from_before_the_backup_goes_on_and_a_later_one_is_refused() {
    let (mut rig, mut early) = (two_sales(1).await, Reader::default());
    order(&rig, "a").await;
    early.read(&rig).await;
    rig.advance(60);
    let since = rig.clock.now();
    order(&rig, "b").await;
    let (backup, mut late) = (back_up(&rig).await, early.clone());
    order(&rig, "a").await;
    assert_eq!(late.read(&rig).await, ["b1", "a2"]);

    rig.stop_gateway(0).await;
    rig.redis.ask::<()>(&["FLUSHALL"]).await.unwrap();
    rig.add_gateway(&format!("database_url = '{}'", restore(&backup).await)).await;
    let own_feed = async |after: i64| rig.get(&format!("/v1/admin/sales/b/events?after={after}")).admin().await;
    assert_eq!(own_feed(1).await.expect(200)["next"], 1);
    let refused = own_feed(2).await.refused(410, "cursor_expired");
    assert_eq!((&refused["reason"], &refused["last_seq"]), (&json!("other_history"), &json!(1)));
    for _ in 0..3 {
        assert_eq!(late.page(&rig).await.refused(410, "cursor_expired")["reason"], "other_history");
        order(&rig, "b").await;
    }
    assert_eq!(early.read(&rig).await, ["b1", "b2", "b3", "b4"]);
    let page = rig.get(&format!("/v1/admin/events?since={since}")).admin().await.expect(200);
    assert_eq!((page["events"].as_array().unwrap().len(), &page["events"][0]["sale"]), (4, &json!("b")));
    rig.finish().await;
}

#[tokio::test]
async fn a_page_is_bounded_and_bad_parameters_are_named() {
    let rig = two_sales(1).await;
    let mut reader = Reader::default();
    for _ in 0..103 {
        execute(&rig, AS_RELEASED).await;
        reader.read(&rig).await;
    }
    let page = rig.get("/v1/admin/events?limit=1000").admin().await.expect(200);
    assert_eq!((page["events"].as_array().unwrap().len(), &page["more"]), (100, &json!(true)));
    assert_eq!(Reader::default().read(&rig).await.len(), 103);

    let (both, many) = (format!("after={}&since=2027-01-01T00:00:00Z", reader.after), "sale=a&".repeat(101));
    for (query, field) in [
        ("after=7", "after"),
        ("limit=0", "limit"),
        ("limit=1001", "limit"),
        ("sale=a%20b", "sale"),
        (&many, "sale"),
        (&both, "since"),
    ] {
        let refusal = rig.get(&format!("/v1/admin/events?{query}")).admin().await.refused(422, "invalid_request");
        assert_eq!(refusal["field"], field);
    }
    assert_eq!(rig.get("/v1/admin/events").await.status, 401);
    rig.finish().await;
}
