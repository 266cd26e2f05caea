//! A place that is finished stays finished, whatever Redis forgets and however often the sale opens.

use jiff::{ToSpan, tz::TimeZone};

use super::*;
use crate::harness::eventually;

#[tokio::test]
async fn places_that_expired_or_were_given_up_stay_so_when_redis_restarts_empty() {
    let mut rig = start(2, json!({ "admission": { "tokens_per_unit": 1 } })).await;
    let places: Vec<Value> = stream::iter(0..6).then(|_| join(&rig)).collect().await;
    rig.delete(QUEUE).bearer(text(&places[2], "ticket")).await.expect(204);
    tune(&rig, json!({ "paused": true })).await;
    rig.advance(31);
    assert_eq!(statuses(&rig, &places).await, "eeewww");
    let saved = "SELECT coalesce(sum(bit_count(bits::bit(64))), 0)::int8 FROM finished_places";
    eventually("they are saved", async || rig.number(saved).await == 3).await;

    rig.stop_gateway(0).await;
    rig.redis.ask::<()>(&["FLUSHALL"]).await.unwrap();
    assert_eq!(statuses(&rig, &places).await, "eeewww");
    tune(&rig, json!({ "paused": false })).await;
    rig.advance(3);
    assert_eq!(statuses(&rig, &places).await, "eeeaaw");
    rig.finish().await;
}

/// A sale whose one unit has gone to the first of three places.
async fn sold_out(more: Value) -> (Rig, Vec<Value>) {
    let rig = start(1, more).await;
    let places: Vec<Value> = stream::iter(0..3).then(|_| join(&rig)).collect().await;
    let hold = reserve(&rig, &places[0], 1).await.expect(201);
    rig.confirm("drop", text(&hold, "id"), "paid").await.expect(200);
    eventually("the line is saved", async || rig.number("SELECT arrived + front FROM lines").await == 4).await;
    (rig, places)
}

async fn restock_and_open_in(rig: &Rig, seconds: Option<i64>) {
    let opens_at = seconds.map(|seconds| rig.clock.now() + SignedDuration::from_secs(seconds));
    let edit = json!({ "opens_at": opens_at, "closes_at": null, "items": [{ "sku": "shoe", "stock": 2 }] });
    rig.put_sale("drop", edit).await.expect(200);
}

#[tokio::test]
async fn last_weeks_tickets_have_no_place_at_a_new_opening() {
    for opens_in in [Some(10), None] {
        let (rig, old) = sold_out(json!({})).await;
        if opens_in.is_none() {
            // Not the whole week at once, or the gateway's last look at the line would count as a use a week later.
            rig.advance(2 * 3600);
            let keys = async || rig.redis.ask::<Vec<String>>(&["KEYS", "*{drop}*"]).await.unwrap();
            eventually("the sale is unloaded", async || keys().await.is_empty()).await;
        }
        rig.advance(7 * 86_400);
        restock_and_open_in(&rig, opens_in).await;
        let new = join(&rig).await;
        rig.advance(15);
        assert_eq!(statuses(&rig, &[old[1].clone(), old[2].clone(), new]).await, "eea", "{opens_in:?}");
        assert_eq!(join_with(&rig, text(&old[1], "ticket")).await["arrival"], 5);
        rig.finish().await;
    }
}

#[tokio::test]
async fn an_opening_soon_after_keeps_the_line_unless_the_sale_had_closed() {
    for (closes, expected) in [(false, "aw"), (true, "ee")] {
        let (rig, old) = sold_out(json!({})).await;
        if closes {
            rig.put_sale("drop", json!({ "closes_at": rig.clock.now() })).await.expect(200);
            statuses(&rig, &old).await;
        }
        restock_and_open_in(&rig, Some(2)).await;
        statuses(&rig, &old).await;
        rig.advance(3);
        assert_eq!(statuses(&rig, &old[1..]).await, expected);
        rig.finish().await;
    }
}

#[tokio::test]
async fn a_hotel_whose_only_unsold_nights_are_past_is_sold_out_for_the_line() {
    let rig = Rig::start().await;
    rig.clock.stop();
    let night = TimeZone::UTC.to_datetime(rig.clock.now()).date();
    let double = json!({ "sku": "double", "price": "90.00", "nights": [{ "from": night, "until": night + 1.day(), "stock": 3 }] });
    rig.open_sale("drop", 0, json!({ "timezone": "UTC", "items": [double] })).await;
    assert_eq!(rig.sale("drop").await["state"], "open");
    rig.advance(86_400);
    let place = join(&rig).await;
    assert_eq!(
        (text(&place, "status"), text(&place, "sale_state"), &place["available"]),
        ("waiting", "sold_out", &json!(0))
    );
    rig.finish().await;
}
