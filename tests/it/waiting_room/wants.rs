//! Visitors say what they want, and each item has its own line.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use jiff::ToSpan;

use super::*;
use crate::harness::eventually;

/// A product `runner` in the sizes M and XS, and a cap. Each unit backs one turn.
async fn sizes(m: u32, xs: u32) -> Rig {
    let item = |sku, product, stock| json!({ "sku": sku, "product": product, "price": "10.00", "stock": stock });
    let items = [item("M", Some("runner"), m), item("XS", Some("runner"), xs), item("cap", None, 5)];
    start(0, json!({ "items": items, "admission": { "min_rate": 100, "max_rate": 100, "tokens_per_unit": 1 } })).await
}

async fn join_for(api: &Api, query: &str) -> Value {
    api.post(&format!("{QUEUE}?{query}")).await.expect(200)
}

async fn poll_for(api: &Api, place: &Value, query: &str) -> Value {
    api.get(&format!("{QUEUE}?{query}")).bearer(text(place, "ticket")).await.expect(200)
}

async fn order(api: &Api, place: &Value, line: Value) -> Reply {
    let request = api.post("/v1/sales/drop/reservations").bearer(text(place, "admission_token"));
    request.key("key").json(json!({ "items": [line] })).await
}

fn one(sku: &str) -> Value {
    json!({ "sku": sku, "quantity": 1 })
}

fn claims(place: &Value) -> Value {
    serde_json::from_slice(&BASE64.decode(text(place, "admission_token").split('.').nth(1).unwrap()).unwrap()).unwrap()
}

fn told(place: &Value) -> [&str; 2] {
    [text(place, "status"), text(place, "want_state")]
}

#[tokio::test]
async fn whoever_waits_for_a_size_that_has_gone_is_told_blocks_nobody_and_gets_it_back_first() {
    let rig = sizes(1, 1).await;
    let first = join_for(&rig, "want=M").await;
    let (second, third) = (join_for(rig.on(1), "want=M").await, join_for(&rig, "want=M").await);
    assert_eq!((told(&first), told(&second)), (["admitted", "available"], ["waiting", "available"]));
    let hold = order(&rig, &first, one("M")).await.expect(201);
    let seen = poll_for(rig.on(1), &third, "want=M").await;
    assert_eq!(
        (told(&seen), &seen["position"], &seen["eta_seconds"]),
        (["waiting", "all_held"], &json!(2), &Value::Null)
    );

    let small = join_for(&rig, "want=XS").await;
    assert_eq!(claims(&small)["products"], json!(["XS"]));
    cancel(&rig, &first, &hold).await;
    assert_eq!(poll_for(&rig, &third, "want=M").await["status"], "waiting");
    assert_eq!(order(&rig, &small, one("M")).await.refused(409, "not_admitted_for_item")["sku"], "M");
    let hold = order(&rig, &poll_for(&rig, &second, "want=M").await, one("M")).await.expect(201);
    rig.confirm("drop", text(&hold, "id"), "paid").await.expect(200);
    eventually("it is sold out", async || told(&poll_for(&rig, &third, "want=M").await) == ["waiting", "sold_out"])
        .await;

    // What nobody else wants may be bought with any token, and a retry gets its hold though somebody now does.
    let hold = order(&rig, &small, one("cap")).await.expect(201);
    assert_eq!(poll_for(&rig, &third, "want=cap").await["status"], "admitted");
    assert_eq!(order(&rig, &small, one("cap")).await.expect(201)["id"], hold["id"]);
    rig.finish().await;
}

#[tokio::test]
async fn naming_something_else_or_nothing_is_no_way_to_a_popular_size() {
    let rig = sizes(1, 3).await;
    let (first, second) = (join_for(&rig, "want=M").await, join_for(&rig, "want=M").await);
    for query in ["want=runner", "want=M&want=XS"] {
        let either = join_for(&rig, query).await;
        assert_eq!(claims(&either)["products"], json!(["XS"]), "{query}");
        order(&rig, &either, one("M")).await.refused(409, "not_admitted_for_item");
        let changed = poll_for(&rig, &either, "want=M").await;
        assert_eq!((text(&changed, "status"), &changed["position"]), ("waiting", &json!(2)));
        rig.delete(QUEUE).bearer(text(&either, "ticket")).await.expect(204);
    }
    assert_eq!(join_for(&rig, "want=M&want=cap&want_all=true").await["status"], "waiting");

    let silent = join(&rig).await;
    assert_eq!(claims(&silent).get("products"), None);
    order(&rig, &silent, one("M")).await.refused(409, "all_held");
    order(&rig, &silent, one("XS")).await.expect(201);

    // The first one's turn is short, since somebody waits for its unit.
    for _ in 0..11 {
        assert_eq!(poll_for(&rig, &second, "want=M").await["status"], "waiting");
        rig.advance(2 + i64::from(poll_for(&rig, &first, "want=M").await["status"] == "admitted"));
        if poll_for(&rig, &first, "want=M").await["status"] == "expired" {
            break;
        }
    }
    order(&rig, &poll_for(&rig, &second, "want=M").await, one("M")).await.expect(201);
    rig.finish().await;
}

#[tokio::test]
async fn a_token_whose_turn_was_taken_back_buys_nothing_until_the_next_turn() {
    let rig = sizes(1, 1).await;
    let (fickle, small) = (join_for(&rig, "want=M").await, join_for(&rig, "want=XS").await);
    assert_eq!([told(&fickle), told(&small)], [["admitted", "available"]; 2]);
    assert_eq!(poll_for(&rig, &fickle, "want=XS").await["status"], "waiting");
    order(&rig, &fickle, one("M")).await.refused(409, "token_spent");
    order(&rig, &fickle, one("XS")).await.refused(409, "not_admitted_for_item");
    assert_eq!(poll_for(&rig, &fickle, "want=XS").await["status"], "waiting");

    order(&rig, &poll_for(&rig, &fickle, "want=M").await, one("M")).await.expect(201);
    rig.finish().await;
}

#[tokio::test]
async fn an_earlier_token_ends_with_the_shorter_turn_that_follows_it() {
    let rig = sizes(1, 1).await;
    let (fickle, small) = (join_for(&rig, "want=M").await, join_for(&rig, "want=XS").await);
    assert_eq!(poll_for(&rig, &fickle, "want=XS").await["status"], "waiting");
    assert_eq!(join_for(&rig, "want=XS").await["status"], "waiting");
    rig.delete(QUEUE).bearer(text(&small, "ticket")).await.expect(204);
    assert_eq!(poll_for(&rig, &fickle, "want=XS").await["status"], "admitted");
    rig.advance(31);
    assert_eq!(poll_for(&rig, &fickle, "want=XS").await["status"], "expired");
    order(&rig, &fickle, one("M")).await.refused(409, "token_spent");
    rig.finish().await;
}

#[tokio::test]
async fn thousands_who_wait_for_what_has_gone_keep_their_order_cost_redis_nothing_and_block_nobody() {
    let rig = sizes(0, 1).await;
    let joins = stream::iter(0..1200).map(|_| join_for(&rig, "want=M"));
    let mut places: Vec<Value> = joins.buffer_unordered(64).collect().await;
    places.sort_by_key(|place| place["arrival"].as_i64());
    rig.redis.ask::<()>(&["CONFIG", "RESETSTAT"]).await.unwrap();
    assert_eq!(told(&poll_for(&rig, &places[1199], "want=M").await), ["waiting", "sold_out"]);
    let stats: String = rig.redis.ask(&["INFO", "commandstats"]).await.unwrap();
    assert!(!stats.contains("cmdstat_zlexcount"), "{stats}");
    assert_eq!(join_for(&rig, "want=XS").await["status"], "admitted");

    rig.put_sale("drop", json!({ "items": [{ "sku": "M", "stock": 2 }] })).await.expect(200);
    rig.advance(1);
    for (place, status) in [(1199, "waiting"), (2, "waiting"), (1, "admitted"), (0, "admitted")] {
        assert_eq!(poll_for(&rig, &places[place], "want=M").await["status"], status, "place {place}");
    }
    rig.finish().await;
}

#[tokio::test]
async fn a_stay_is_wanted_for_its_nights_and_a_bad_want_is_refused_by_name() {
    let rig = Rig::start().await;
    rig.clock.stop();
    let night = |number: i64| rig.first_day + (5 + number).days();
    let double =
        json!({ "sku": "double", "price": "90.00", "nights": [{ "from": night(0), "until": night(60), "stock": 1 }] });
    rig.open_sale("drop", 0, json!({ "timezone": "UTC", "items": [double] })).await;
    let stay = |from, until| format!("want=double&check_in={}&check_out={}", night(from), night(until));
    let room =
        |from, until| json!({ "sku": "double", "quantity": 1, "check_in": night(from), "check_out": night(until) });

    let (first, overlapping) = (join_for(&rig, &stay(0, 2)).await, join_for(&rig, &stay(1, 3)).await);
    let later = join_for(&rig, &stay(3, 5)).await;
    assert_eq!([&first, &overlapping, &later].map(|place| text(place, "status")), ["admitted", "waiting", "admitted"]);
    assert_eq!(order(&rig, &later, room(2, 5)).await.refused(409, "not_admitted_for_item")["night"], json!(night(2)));
    order(&rig, &later, room(3, 6)).await.expect(201);
    order(&rig, &first, room(0, 2)).await.expect(201);
    assert_eq!(told(&poll_for(&rig, &overlapping, &stay(1, 3)).await), ["waiting", "all_held"]);
    assert_eq!(told(&poll_for(&rig, &overlapping, &stay(58, 62)).await), ["waiting", "sold_out"]);

    for (query, field) in [
        ("want=suite".to_owned(), "want"),
        ("want=double".to_owned(), "check_in"),
        ("want=double&check_in=soon&check_out=later".to_owned(), "check_in"),
        (stay(2, 2), "check_out"),
        (stay(0, 31), "check_out"),
        ("want=double&".repeat(101), "want"),
    ] {
        let refusal = rig.post(&format!("{QUEUE}?{query}")).await.refused(422, "invalid_request");
        assert_eq!(refusal["field"], field, "{query}");
    }
    assert_eq!(rig.sale("drop").await["queue"]["joined"], 3);
    rig.finish().await;
}

#[tokio::test]
async fn a_lone_guest_is_never_timed_out_while_choosing() {
    let rig = start(1, json!({})).await;
    let guest = join(&rig).await;
    for seconds in [50, 50, 50, 50, 50, 200] {
        rig.advance(seconds);
        let seen = poll(&rig, &guest).await;
        assert_eq!((text(&seen, "status"), &seen["others_waiting"]), ("admitted", &json!(false)));
    }
    reserve(&rig, &poll(&rig, &guest).await, 1).await.expect(201);
    rig.finish().await;
}

#[tokio::test]
async fn someone_who_named_nothing_and_was_refused_keeps_their_rank_for_that_size() {
    let rig = sizes(1, 1).await;
    let (first, second) = (join(&rig).await, join(&rig).await);
    let hold = order(&rig, &first, one("M")).await.expect(201);
    order(&rig, &second, one("M")).await.refused(409, "all_held");
    rig.advance(121);
    assert_eq!(poll(&rig, &second).await["status"], "waiting");
    let later = join_for(&rig, "want=M").await;
    cancel(&rig, &first, &hold).await;
    assert_eq!(poll_for(&rig, &later, "want=M").await["status"], "waiting");
    order(&rig, &poll(&rig, &second).await, one("M")).await.expect(201);
    rig.finish().await;
}

#[tokio::test]
async fn whoever_names_none_of_several_items_is_told_unlikely_only_far_beyond_the_whole_stock() {
    let items = ["M", "XS"].map(|sku| json!({ "sku": sku, "price": "10.00", "stock": 2 }));
    let rig = start(0, json!({ "items": items, "admission": { "max_network_share": 1 } })).await;
    tune(&rig, json!({ "paused": true })).await;
    let places = crowd(&rig, 50).await;
    assert_eq!(poll(&rig, &places[39]).await.get("unlikely"), None);
    assert_eq!(poll(&rig, &places[49]).await["unlikely"], true);
    rig.finish().await;
}
