//! No network takes the sale, and one that is alone loses nothing.

use rushgate::sandbox::crowds::GATEWAY_SETTINGS;

use super::*;

/// A paused sale whose buyers may have one unit each.
async fn paused(stock: u32) -> Rig {
    let rig = Rig::with().gateways(2).settings(GATEWAY_SETTINGS).start().await;
    rig.clock.stop();
    let admission = json!({ "min_rate": 1000, "max_rate": 1000, "tokens_per_unit": 1 });
    rig.open_sale("drop", stock, json!({ "limit_per_buyer": 1, "admission": admission })).await;
    tune(&rig, json!({ "paused": true })).await;
    rig
}

async fn join_from(api: &Api, address: String) -> Value {
    api.post(QUEUE).header("x-forwarded-for", &address).await.expect(200)
}

async fn from(rig: &Rig, people: usize, address: impl Fn(usize) -> String) -> Vec<Value> {
    let joins = stream::iter(0..people).map(|i| join_from(rig.on(i), address(i)));
    let mut places: Vec<Value> = joins.buffer_unordered(64).collect().await;
    places.sort_by_key(|place| place["arrival"].as_i64());
    places
}

/// How many of the places are admitted, once each has polled.
async fn admitted(rig: &Rig, places: &[Value]) -> usize {
    let polls = stream::iter(places).map(|place| poll(rig, place)).buffer_unordered(64);
    polls.filter(|place| std::future::ready(place["status"] == "admitted")).count().await
}

#[tokio::test]
async fn more_places_than_the_front_of_the_line_holds_get_a_tenth_while_others_wait() {
    let rig = paused(50).await;
    let script = from(&rig, 1300, |i| format!("2001:db8:0:{:x}::{i:x}", 0x100 + i % 256)).await;
    let others = from(&rig, 60, |i| format!("192.0.2.{i}")).await;
    tune(&rig, json!({ "paused": false })).await;
    let mut turns = [0; 2];
    for _ in 0..5 {
        turns = [admitted(&rig, &script).await, admitted(&rig, &others).await];
        rig.advance(2);
    }
    assert_eq!(turns, [5, 45]);
    assert_eq!(poll(&rig, &script[1299]).await["held_back"], true);
    let held_back = &rig.sale("drop").await["queue"]["held_back"];
    assert_eq!((held_back.as_array().unwrap().len(), &held_back[0]["units"]), (1, &json!(5)));
    rig.finish().await;
}

#[tokio::test]
async fn a_place_gets_no_estimate_if_its_network_may_be_held_back_before_its_turn() {
    let rig = paused(50).await;
    tune(&rig, json!({ "paused": false, "min_rate": 1, "max_rate": 1 })).await;
    // One network may have five turns.
    for (address, people, has_estimate) in [("192.0.2.1", 2, true), ("192.0.2.2", 5, true), ("192.0.2.3", 6, false)] {
        let places: Vec<Value> = stream::iter(0..people).then(|_| join_from(&rig, address.to_owned())).collect().await;
        let last = poll(&rig, &places[people - 1]).await;
        assert_eq!((text(&last, "status"), last["eta_seconds"].is_u64()), ("waiting", has_estimate), "{last}");
    }
    assert!(join_from(&rig, "192.0.2.4".to_owned()).await["eta_seconds"].is_u64());
    rig.finish().await;
}

#[tokio::test]
async fn an_office_alone_has_no_cap_and_gets_what_the_others_leave() {
    let rig = paused(20).await;
    let office = from(&rig, 30, |_| "198.51.100.7".to_owned()).await;
    let outsider = join_from(&rig, "192.0.2.1".to_owned()).await;
    tune(&rig, json!({ "paused": false })).await;
    admitted(&rig, &office).await;
    reserve(&rig, &poll(&rig, &outsider).await, 1).await.expect(201);
    assert_eq!(statuses(&rig, &office).await, "a".repeat(19) + &"w".repeat(11));
    rig.finish().await;
}

#[tokio::test]
async fn signed_buyers_are_exempt_and_a_share_of_one_turns_the_cap_off() {
    let rig = paused(10).await;
    let signed = stream::iter(0..5).then(async |i| join_with(&rig, &rig.buyer_token(&format!("buyer-{i}"))).await);
    let signed: Vec<Value> = signed.collect().await;
    let office = from(&rig, 5, |_| "198.51.100.7".to_owned()).await;
    let others = from(&rig, 10, |i| format!("192.0.2.{i}")).await;
    tune(&rig, json!({ "paused": false })).await;
    assert_eq!(
        [admitted(&rig, &signed).await, admitted(&rig, &office).await, admitted(&rig, &others).await],
        [5, 1, 4]
    );

    let more = json!({ "items": [{ "sku": "shoe", "stock": 14 }], "admission": { "max_network_share": 1 } });
    rig.put_sale("drop", more).await.expect(200);
    assert_eq!([admitted(&rig, &others).await, admitted(&rig, &office).await], [4, 5]);
    rig.finish().await;
}

#[tokio::test]
async fn a_network_that_is_held_back_gets_only_the_items_that_nobody_else_has_named() {
    let rig = paused(100).await;
    let rare =
        json!({ "items": [{ "sku": "rare", "price": "1.00", "stock": 1 }], "admission": { "max_network_share": 0 } });
    rig.put_sale("drop", rare).await.expect(200);
    let script = from(&rig, 2, |_| "203.0.113.7".to_owned()).await;
    let buyer = rig.post(&format!("{QUEUE}?want=rare")).header("x-forwarded-for", "192.0.2.1").await.expect(200);
    tune(&rig, json!({ "paused": false })).await;
    assert_eq!(rig.get(&format!("{QUEUE}?want=rare")).bearer(text(&buyer, "ticket")).await.body["status"], "admitted");

    let second = poll(&rig, &script[1]).await;
    let order = rig.post("/v1/sales/drop/reservations").bearer(text(&second, "admission_token")).key("rare");
    order.json(json!({ "items": [{ "sku": "rare", "quantity": 1 }] })).await.refused(409, "all_held");
    reserve(&rig, &second, 1).await.expect(201);
    rig.finish().await;
}

async fn poll_for(api: &Api, place: &Value, sku: &str) -> Value {
    api.get(&format!("{QUEUE}?want={sku}")).bearer(text(place, "ticket")).await.expect(200)
}

async fn order(api: &Api, place: &Value, sku: &str) -> Reply {
    let request = api.post("/v1/sales/drop/reservations").bearer(text(place, "admission_token"));
    request.key("key").json(json!({ "items": [{ "sku": sku, "quantity": 1 }] })).await
}

/// Three places of a network whose share is one turn want `rare`, and so does an outsider. The first of the three and
/// the outsider have the turns for its two units. `gone` has no stock.
async fn competing_for_two_units() -> (Rig, Vec<Value>) {
    let rig = paused(100).await;
    let items = [("rare", 2), ("gone", 0)].map(|(sku, stock)| json!({ "sku": sku, "price": "1.00", "stock": stock }));
    rig.put_sale("drop", json!({ "items": items, "admission": { "max_network_share": 0 } })).await.expect(200);
    let mut script = from(&rig, 3, |_| "203.0.113.7".to_owned()).await;
    let outsider = join_from(&rig, "192.0.2.1".to_owned()).await;
    for place in script.iter().chain([&outsider]) {
        poll_for(&rig, place, "rare").await;
    }
    tune(&rig, json!({ "paused": false })).await;
    assert_eq!(poll_for(&rig, &outsider, "rare").await["status"], "admitted");
    script[0] = poll_for(&rig, &script[0], "rare").await;
    assert_eq!(script[0]["status"], "admitted");
    (rig, script)
}

#[tokio::test]
async fn a_token_that_was_refused_for_stock_still_counts_against_its_network() {
    let (rig, script) = competing_for_two_units().await;
    assert_eq!(order(&rig, &script[0], "gone").await.status, 409);
    assert_eq!(poll_for(&rig, &script[1], "rare").await["status"], "waiting");

    // Once that token has bought, only its unit counts, and what nobody else wants is still spare.
    order(&rig, &script[0], "rare").await.expect(201);
    assert_eq!(poll_for(&rig, &script[1], "shoe").await["status"], "admitted");
    rig.finish().await;
}

#[tokio::test]
async fn the_gate_gives_no_turn_to_a_place_whose_turn_was_taken_back() {
    let (rig, script) = competing_for_two_units().await;
    assert_eq!(poll_for(&rig, &script[0], "gone").await["status"], "waiting");
    assert_eq!(rig.get("/v1/sales/drop/gate").bearer(text(&script[0], "admission_token")).await.status, 401);
    order(&rig, &script[0], "rare").await.refused(409, "token_spent");
    rig.finish().await;
}

#[tokio::test]
async fn a_turn_for_spare_stock_does_not_bring_back_a_token_for_what_others_want() {
    let (rig, script) = competing_for_two_units().await;
    assert_eq!(poll_for(&rig, &script[0], "gone").await["status"], "waiting");
    assert_eq!(poll_for(&rig, &script[1], "rare").await["status"], "admitted");
    poll_for(&rig, &script[0], "shoe").await;
    order(&rig, &script[0], "rare").await.refused(409, "token_spent");
    assert_eq!(poll_for(&rig, &script[2], "shoe").await["status"], "admitted", "it holds nobody up");
    rig.finish().await;
}
