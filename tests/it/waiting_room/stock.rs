//! Admission follows the stock.

use super::*;
use crate::harness::{eventually, until};

async fn one_token_a_unit(stock: u32) -> Rig {
    start(stock, json!({ "admission": { "min_rate": 100, "max_rate": 100, "tokens_per_unit": 1 } })).await
}

async fn in_order(rig: &Rig, people: usize) -> Vec<Value> {
    stream::iter(0..people).then(|i| join(rig.on(i))).collect().await
}

#[tokio::test]
async fn the_line_stops_while_all_is_held_and_moves_in_order_as_stock_comes_back() {
    let rig = one_token_a_unit(2).await;
    let places = in_order(&rig, 5).await;
    assert_eq!(statuses(&rig, &places).await, "aawww");
    let first = reserve(&rig, &places[0], 1).await.expect(201);
    let second = reserve(&rig, &places[1], 1).await.expect(201);
    let seen = poll(rig.on(1), &places[2]).await;
    assert_eq!(
        (text(&seen, "sale_state"), &seen["available"], &seen["eta_seconds"]),
        ("all_held", &json!(0), &Value::Null)
    );

    // No time passes on the clock, so it is the return alone that admits the next.
    cancel(&rig, &places[0], &first).await;
    eventually("the next is admitted", async || statuses(&rig, &places).await == "rraww").await;
    let third = reserve(&rig, &poll(&rig, &places[2]).await, 1).await.expect(201);
    for hold in [second, third] {
        rig.confirm("drop", text(&hold, "id"), text(&hold, "id")).await.expect(200);
    }
    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    assert_eq!(poll(rig.on(1), &places[4]).await["sale_state"], "sold_out");
    let listing = rig.get("/v1/sales/drop").await.expect(200);
    assert_eq!((text(&listing, "state"), text(&listing["items"][0], "state")), ("sold_out", "sold_out"));

    rig.put_sale("drop", json!({ "items": [{ "sku": "shoe", "stock": 3 }] })).await.expect(200);
    assert_eq!(statuses(&rig, &places).await, "rrraw");
    rig.finish().await;
}

/// So many people, who have been offered their turns together and have not polled since.
async fn offered_together(rig: &Rig, people: usize) -> Vec<Value> {
    tune(rig, json!({ "paused": true })).await;
    let places = stream::iter(0..people).then(|_| join(rig)).collect().await;
    tune(rig, json!({ "paused": false })).await;
    places
}

#[tokio::test]
async fn shrinking_stock_takes_no_turn_from_those_ahead_of_someone_who_polled_sooner() {
    let rig = one_token_a_unit(5).await;
    let places = offered_together(&rig, 5).await;
    reserve(&rig, &poll(&rig, &places[3]).await, 3).await.expect(201);
    assert_eq!(statuses(&rig, &places).await, "aaarw");
    rig.finish().await;
}

#[tokio::test]
async fn shrinking_stock_takes_no_turn_from_those_ahead_of_someone_admitted_on_arrival() {
    for query in ["", "?want=shoe"] {
        let rig = one_token_a_unit(4).await;
        let places = offered_together(&rig, 3).await;
        let newcomer = rig.post(&format!("{QUEUE}{query}")).await.expect(200);
        reserve(&rig, &newcomer, 2).await.expect(201);
        assert_eq!(statuses(&rig, &places).await, "aaa", "{query}");
        rig.finish().await;
    }
}

#[tokio::test]
async fn nobody_gets_an_offered_turn_once_the_line_is_paused_or_all_is_held() {
    for (paused, units) in [(true, 1), (false, 3)] {
        let rig = one_token_a_unit(3).await;
        let places = offered_together(&rig, 3).await;
        reserve(&rig, &poll(&rig, &places[2]).await, units).await.expect(201);
        tune(&rig, json!({ "paused": paused })).await;
        for place in &places[..2] {
            assert_eq!(poll(&rig, place).await["status"], "waiting", "paused: {paused}");
        }
        rig.finish().await;
    }
}

#[tokio::test]
async fn a_turn_that_is_given_up_goes_to_the_next_and_its_token_dies() {
    let rig = one_token_a_unit(1).await;
    let places = in_order(&rig, 3).await;
    rig.delete(QUEUE).bearer(text(&places[0], "ticket")).await.expect(204);
    assert_eq!(statuses(&rig, &places).await, "eaw");
    reserve(&rig, &places[0], 1).await.refused(409, "token_spent");
    assert_eq!(join_with(&rig, text(&places[0], "ticket")).await["position"], 2);
    rig.finish().await;
}

#[tokio::test]
async fn an_idle_token_loses_its_time_only_once_others_wait_for_its_unit() {
    let rig = one_token_a_unit(1).await;
    let seconds_left = |place: &Value| {
        text(place, "admitted_until").parse::<jiff::Timestamp>().unwrap().as_second() - rig.clock.now().as_second()
    };
    let idle = join(&rig).await;
    rig.advance(40);
    assert_eq!(seconds_left(&poll(&rig, &idle).await), 80);

    let mut places = in_order(&rig, 2).await;
    assert_eq!(seconds_left(&poll(&rig, &idle).await), 30);
    for _ in 0..10 {
        assert_eq!(statuses(&rig, &places).await, "ww");
        rig.advance(3);
    }
    assert_eq!(seconds_left(&poll(&rig, &places[0]).await), 30);
    // Its first token says that it has 50 seconds more.
    reserve(&rig, &idle, 1).await.refused(409, "token_spent");
    places.insert(0, idle);
    assert_eq!(statuses(&rig, &places).await, "eaw");
    rig.finish().await;
}

#[tokio::test]
async fn a_token_that_runs_out_while_all_is_held_keeps_its_rank() {
    let rig = one_token_a_unit(2).await;
    let places = in_order(&rig, 4).await;
    let hold = reserve(&rig, &places[0], 2).await.expect(201);
    rig.advance(121);
    assert_eq!(statuses(&rig, &places).await, "rwww");
    cancel(&rig, &places[0], &hold).await;
    eventually("two are admitted", async || statuses(&rig, &places).await == "raaw").await;
    reserve(&rig, &poll(&rig, &places[1]).await, 1).await.expect(201);
    rig.finish().await;
}

#[tokio::test]
async fn a_shortened_token_that_runs_out_while_all_is_held_buys_nothing_until_its_next_turn() {
    let rig = one_token_a_unit(2).await;
    let places = in_order(&rig, 3).await;
    assert_eq!(statuses(&rig, &places).await, "aaw");
    let hold = reserve(&rig, &places[0], 2).await.expect(201);
    rig.advance(31);
    assert_eq!(statuses(&rig, &places).await, "rww");
    reserve(&rig, &places[1], 1).await.refused(409, "token_spent");
    cancel(&rig, &places[0], &hold).await;
    eventually("two are admitted", async || statuses(&rig, &places).await == "raa").await;
    reserve(&rig, &poll(&rig, &places[1]).await, 1).await.expect(201);
    rig.finish().await;
}

#[tokio::test]
async fn admission_stops_while_the_ledger_is_too_far_behind() {
    let settings = "[holds]\nacknowledge = 'redis'\njournal_max_holds = 1";
    let rig = Rig::with().proxies().settings(settings).start().await;
    rig.clock.stop();
    rig.open_sale("drop", 10, fixed(100.0)).await;
    let first = join(&rig).await;
    rig.get("/v1/sales/drop").await.expect(200);
    rig.postgres_link().set(crate::harness::Link::Cut);
    reserve(&rig, &first, 1).await.expect(201);
    let second = join(&rig).await;
    assert_eq!(second["status"], "waiting");
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    assert_eq!(rig.get("/v1/sales/drop").await.expect(200)["items"][0]["sku"], "shoe");
    rig.postgres_link().set(crate::harness::Link::Up);
    until("it is admitted", async || poll(&rig, &second).await.get("admission_token").cloned()).await;
    rig.finish().await;
}
