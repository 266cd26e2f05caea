//! Single faults, staged exactly, where the fault suite leaves the timing to chance.

use std::cell::Cell;

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::{Buyer, Link, Rig, TOKEN_SECRET, eventually, until};

#[tokio::test]
async fn while_postgres_is_away_nobody_is_told_confirmed_and_the_journal_is_bounded() {
    let rig = Rig::with().proxies().settings("[holds]\nacknowledge = 'redis'\njournal_max_holds = 5").start().await;
    rig.open_sale("drop", 100, json!({})).await;
    let (_, first) = rig.hold("drop", "shoe", 1).await;
    let join = async || rig.post("/v1/sales/drop/queue").await.body["status"] == "admitted";
    assert!(join().await);
    eventually("it has its row", async || rig.sale("drop").await["unreconciled"] == 0).await;

    rig.postgres_link().set(Link::Cut);
    let mut held = 0;
    while rig.reserve(&rig.admit("drop"), "shoe", 1).await.status == 201 {
        held += 1;
    }
    assert!((4..=5).contains(&held), "{held}");
    assert!(!join().await, "admission goes on with the journal full");
    rig.confirm("drop", &first, "paid").await.refused(503, "unavailable");

    rig.postgres_link().set(Link::Up);
    let confirmed = until("Postgres is back", async || {
        Some(rig.confirm("drop", &first, "paid").await).filter(|it| it.status != 503)
    });
    assert_eq!(confirmed.await.expect(200)["status"], "confirmed");
    assert_eq!(rig.counts("drop", "shoe").await, [held, 1, 99 - held]);
    rig.finish().await;
}

#[tokio::test]
async fn audit_names_a_wrong_count_and_repair_mends_it() {
    let rig = Rig::start().await;
    rig.open_sale("drop", 10, json!({})).await;
    rig.hold("drop", "shoe", 3).await;
    let cells = rig.app().sales.get(&"drop".parse().unwrap()).await.unwrap().keys.cells.clone();
    rig.redis.ask::<()>(&["HSET", &cells, "shoe", "9"]).await.unwrap();

    let (code, printed) = rig.run(&["audit", "drop"]).await;
    assert!(code == 1 && printed.contains("Redis has 9 available, the ledger 7"), "{printed}");
    let (code, printed) = rig.run(&["audit", "drop", "--repair"]).await;
    assert!(code == 0 && printed.contains("agree"), "{printed}");
    rig.finish().await;
}

#[tokio::test]
async fn audit_raises_no_false_alarm_while_a_sale_is_busy() {
    let rig = Rig::with().gateways(2).settings("holds.acknowledge = 'redis'").start().await;
    rig.open_sale("drop", 10_000, json!({ "limit_per_buyer": 1000 })).await;
    let (done, ended) = (Cell::new(false), Cell::new(0));
    let shop = async |number: usize| {
        while !done.get() {
            let buyer = rig.admit_as("drop", &format!("buyer-{}", number % 3));
            let hold = rig.on(number).reserve(&buyer, "shoe", 1).await.expect(201);
            let id = hold["id"].as_str().unwrap();
            let api = rig.on(number + 1);
            if number < 2 { api.confirm("drop", id, id).await } else { api.cancel(&buyer, id).await }.expect(200);
            ended.set(ended.get() + 1);
        }
    };
    let audit = async {
        for round in 1..=15 {
            eventually("buyers get on", async || ended.get() >= 8 * round).await;
            assert_eq!(rig.gateways[round % 2].app.sales.audit(&"drop".parse().unwrap()).await.unwrap(), [""; 0]);
        }
        done.set(true);
    };
    tokio::join!(join_all((0..8).map(shop)), audit);
    rig.finish().await;
}

#[tokio::test]
async fn connections_to_a_postgres_host_that_died_are_replaced() {
    let rig = Rig::with().proxies().settings("database_connections = 4").start().await;
    rig.open_sale("drop", 10, json!({})).await;
    rig.hold("drop", "shoe", 1).await;
    let buyer = rig.admit("drop");
    rig.postgres_link().set(Link::Dead);
    rig.reserve(&buyer, "shoe", 1).await.refused(503, "unavailable");
    rig.postgres_link().set(Link::Up);
    eventually("selling resumes", async || rig.reserve(&buyer, "shoe", 1).await.status == 201).await;
    rig.finish().await;
}

#[tokio::test]
async fn places_survive_the_loss_of_redis_and_newcomers_stand_behind_them() {
    let rig = Rig::with().gateways(2).start().await;
    rig.open_sale("drop", 100, json!({})).await;
    rig.patch("/v1/admin/sales/drop/admission").admin().json(json!({ "paused": true })).await.expect(200);
    let (queue, mut tickets) = ("/v1/sales/drop/queue", Vec::new());
    for number in 0..20 {
        if number % 15 == 14 {
            // Those of the last second may tie with newcomers at another gateway.
            eventually("the line is saved", async || rig.number("SELECT arrived FROM lines").await == number as i64)
                .await;
            rig.redis.ask::<()>(&["FLUSHALL"]).await.unwrap();
        }
        tickets.push(rig.on(number).post(queue).await.expect(200)["ticket"].as_str().unwrap().to_owned());
    }
    let mut places = Vec::new();
    for ticket in &tickets {
        let place = rig.get(queue).bearer(ticket).await.expect(200);
        assert!(place["status"] == "waiting" || place["status"] == "admitted", "{place}");
        let ticket = place["ticket"].as_str().unwrap();
        places.push(rig.tokens.check_ticket(ticket, &"drop".parse().unwrap()).unwrap().place.arrival());
    }
    assert!(places.is_sorted_by(|earlier, later| earlier < later), "{places:?}");
    rig.finish().await;
}

/// Each step is rolled out while gateways of the step before still serve.
#[tokio::test]
async fn the_token_secret_is_rotated_during_a_sale() {
    const NEXT: &str = "the-next-token-secret-of-the-tests-0123456789";
    let mut rig = Rig::start().await;
    rig.open_sale("drop", 10, json!({})).await;
    let accepts = rig.add_gateway(&format!("previous_token_secrets = ['{NEXT}']")).await;
    let signs = rig.add_gateway(&format!("token_secret = '{NEXT}'\nprevious_token_secrets = ['{TOKEN_SECRET}']")).await;
    let finished = rig.add_gateway(&format!("token_secret = '{NEXT}'")).await;

    let old = rig.admit("drop");
    let id = signs.reserve(&old, "shoe", 1).await.expect(201)["id"].as_str().unwrap().to_owned();
    signs.reservation(&old, &id).await.expect(200);
    finished.reservation(&old, &id).await.refused(401, "invalid_token");

    let place = signs.post("/v1/sales/drop/queue").await.expect(200);
    for api in [&accepts, &finished] {
        api.get("/v1/sales/drop/queue").bearer(place["ticket"].as_str().unwrap()).await.expect(200);
    }
    let new = Buyer { token: place["admission_token"].as_str().unwrap().to_owned(), ..old };
    accepts.reserve(&new, "shoe", 1).await.expect(201);
    rig.finish().await;
}

#[tokio::test]
async fn a_gateway_gives_up_a_first_reading_of_a_sale_that_stalls() {
    let mut rig = Rig::start().await;
    rig.open_sale("drop", 5, json!({})).await;
    let mut stall = rig.postgres.begin().await.unwrap();
    sqlx::query("LOCK items").execute(&mut *stall).await.unwrap();
    let fresh = rig.add_gateway("").await;
    let join = tokio::time::timeout(std::time::Duration::from_secs(60), fresh.post("/v1/sales/drop/queue"));
    join.await.expect("it waits for good").refused(503, "unavailable");
    stall.rollback().await.unwrap();
    fresh.post("/v1/sales/drop/queue").await.expect(200);
    rig.finish().await;
}
