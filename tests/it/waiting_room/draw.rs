//! The shuffle of those who come before the opening.

use sha2::{Digest, Sha256};

use super::*;

async fn open_in(rig: &Rig, seconds: i64) {
    let opens_at = rig.clock.now() + SignedDuration::from_secs(seconds);
    rig.put_sale("drop", json!({ "opens_at": opens_at })).await.expect(200);
}

async fn ranks(rig: &Rig, places: &[Value]) -> Vec<i64> {
    stream::iter(places.iter().enumerate())
        .then(async |(i, place)| poll(rig.on(i), place).await["rank"].as_i64().unwrap())
        .collect()
        .await
}

#[tokio::test]
async fn early_arrivals_are_shuffled_once_as_anyone_can_check_and_postponing_loses_nobody() {
    let rig = start(100, fixed(1.0)).await;
    open_in(&rig, 60).await;
    let promised = rig.get("/v1/sales/drop").await.expect(200)["draw"].clone();
    assert_eq!(promised["seed"], Value::Null);
    let mut places = crowd(&rig, 15).await;
    assert_eq!((text(&places[0], "sale_state"), &places[0]["position"]), ("scheduled", &Value::Null));

    open_in(&rig, 120).await;
    rig.advance(119);
    places.extend(crowd(&rig, 15).await);
    assert_eq!(statuses(&rig, &places).await, "w".repeat(30));
    tune(&rig, json!({ "paused": true })).await;
    rig.advance(1);
    assert_eq!(join(rig.on(1)).await["position"], 31);

    let drawn = ranks(&rig, &places).await;
    assert!(!drawn.is_sorted());
    let draw = rig.get("/v1/sales/drop").await.expect(200)["draw"].clone();
    assert_eq!(hex::encode(Sha256::digest(text(&draw, "seed"))), text(&promised, "seed_hash"));
    let size = draw["size"].to_string();
    let (code, printed) = rig.run(&["draw", "--seed", text(&draw, "seed"), "--size", &size, "1", "30", "31"]).await;
    let expected =
        format!("arrival 1 has rank {}\narrival 30 has rank {}\narrival 31 has rank 31\n", drawn[0], drawn[29]);
    assert!(code == 0 && printed.ends_with(&expected) && printed.contains(text(&promised, "seed_hash")), "{printed}");

    rig.redis.ask::<()>(&["FLUSHALL"]).await.unwrap();
    assert_eq!(ranks(&rig, &places).await, drawn);
    tune(&rig, json!({ "paused": false })).await;
    let mut by_rank: Vec<_> = places.into_iter().zip(drawn).collect();
    by_rank.sort_by_key(|(_, rank)| *rank);
    let places: Vec<Value> = by_rank.into_iter().map(|(place, _)| place).collect();
    for admitted in 1..4 {
        assert_eq!(statuses(&rig, &places).await, "a".repeat(admitted) + &"w".repeat(30 - admitted));
        rig.advance(1);
    }
    rig.finish().await;
}

#[tokio::test]
async fn the_quickest_poll_after_the_opening_does_not_get_in_first() {
    let rig = start(100, fixed(100.0)).await;
    open_in(&rig, 1).await;
    let places = crowd(&rig, 10).await;
    // Each gateway passes on what it promised with its next call.
    statuses(&rig, &places[..2]).await;
    rig.advance(1);
    let late = join(&rig).await;
    assert_eq!(late["status"], "waiting");
    rig.advance(3);
    assert_eq!(poll(&rig, &late).await["status"], "admitted");
    rig.finish().await;
}

#[tokio::test]
async fn a_second_opening_has_its_own_seed_and_leaves_earlier_places_alone() {
    let rig = start(100, fixed(1.0)).await;
    tune(&rig, json!({ "paused": true })).await;
    let (mut places, mut seeds, mut drawn) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..2 {
        open_in(&rig, 10).await;
        places.extend(crowd(&rig, 10).await);
        rig.advance(10);
        drawn.push(ranks(&rig, &places).await);
        seeds.push(rig.get("/v1/sales/drop").await.expect(200)["draw"]["seed"].clone());
    }
    assert!(seeds[0] != seeds[1] && drawn[0] == drawn[1][..10] && drawn[1][10..].iter().all(|rank| *rank > 10));
    rig.finish().await;
}
