//! A waiting list: returned stock goes to it in order, before any passer-by.

use futures_util::future::join_all;
use rushgate::inventory::ledger::{self, Action, Target};
use sha2::{Digest, Sha256};

use super::*;
use crate::{
    harness::Mailpit,
    payments::stalls::{locking, waiting},
};

async fn pause(rig: &Rig, paused: bool) {
    rig.patch("/v1/admin/sales/drop/admission").admin().json(json!({ "paused": paused })).await.expect(200);
}

async fn put_back(rig: &Rig, hold: &str) {
    rig.post(&format!("/v1/admin/sales/drop/reservations/{hold}/cancel")).admin().await.expect(200);
}

#[tokio::test]
async fn no_passer_by_gets_what_comes_back_while_somebody_waits() {
    let rig = start("").await;
    let items =
        [("shoe", 1), ("sock", 1000)].map(|(sku, stock)| json!({ "sku": sku, "price": "10.00", "stock": stock }));
    rig.open_sale("drop", 0, json!({ "items": items, "waiting_list": { "claim_seconds": 60 } })).await;
    enter(&rig, 0, "early", cart("shoe", 1)).await.refused(409, "still_on_sale");
    let mut hold = rig.hold("drop", "shoe", 1).await.1;
    let mut entries = Vec::new();
    for n in 0..6 {
        entries.push(enter(&rig, n, &format!("buyer-{n}"), cart("shoe", 1)).await.expect(201));
    }
    assert_eq!(enter(&rig, 1, "buyer-0", cart("shoe", 1)).await.expect(200)["rank"], 1);
    enter(&rig, 1, "buyer-0", cart("shoe", 2)).await.refused(409, "already_entered");
    let by_address = json!({ "items": cart("shoe", 1), "contact": { "email": "ann@example.com" } });
    assert_eq!(rig.post(ENTRIES).json(by_address).await.refused(422, "invalid_request")["field"], "contact");
    leave(&rig, &entries.remove(1)).await;

    let passer_by = async |gateway: usize| {
        loop {
            let refused = rig.on(gateway).reserve(&rig.admit("drop"), "shoe", 1).await;
            assert_eq!(refused.code(), "all_held", "{}", refused.text);
        }
    };
    let handing_on = async {
        for entry in &entries {
            assert_eq!(read(&rig, entry).await["status"], "waiting");
            put_back(&rig, &hold).await;
            rig.hold("drop", "sock", 1).await;
            let offered = offer(&rig, entry).await;
            assert_eq!(
                text(&offered, "expires_at").parse::<Timestamp>().unwrap().as_second(),
                in_seconds(&rig, 60).as_second()
            );
            hold = text(&offered, "id").to_owned();
        }
    };
    tokio::select! { _ = join_all((0..4).map(passer_by)) => {}, () = handing_on => {} }
    rig.finish().await;
}

#[tokio::test]
async fn stock_that_no_entry_can_use_goes_to_the_public_and_the_limit_holds() {
    let rig = start("").await;
    rig.open_sale("drop", 2, json!({ "waiting_list": {}, "limit_per_buyer": 2 })).await;
    let bought = rig.reserve(&rig.admit_as("drop", "owner"), "shoe", 2).await.expect(201);
    rig.confirm("drop", text(&bought, "id"), "paid").await.expect(200);
    let mut entries = Vec::new();
    for (buyer, quantity) in [("pair", 2), ("owner", 1), ("single", 1), ("later", 2)] {
        entries.push(enter(&rig, 0, buyer, cart("shoe", quantity)).await.expect(201));
    }
    let restock = async |stock: u32| {
        rig.put_sale("drop", json!({ "items": [{ "sku": "shoe", "stock": stock }] })).await.expect(200);
        settled(&rig).await;
        let page = rig.get("/v1/admin/sales/drop/entries").admin().await.expect(200);
        page["entries"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| text(entry, "status")[..1].to_owned())
            .collect::<String>()
    };
    assert_eq!(restock(3).await, "wsow");
    assert_eq!(restock(4).await, "wsow");
    rig.hold("drop", "shoe", 1).await;

    pause(&rig, true).await;
    assert_eq!(restock(6).await, "wsow");
    rig.reserve(&rig.admit("drop"), "shoe", 1).await.refused(409, "all_held");
    pause(&rig, false).await;
    assert_eq!(restock(6).await, "osow");

    let found = rig.get("/v1/admin/sales/drop/entries?q=later").admin().await.expect(200);
    assert_eq!((&found["entries"][0]["id"], &found["counts"]["offered"]), (&entries[3]["id"], &json!(2)));
    let own = |buyer| rig.get(&format!("{ENTRIES}/{}", text(&entries[3], "id"))).bearer(&rig.buyer_token(buyer));
    own("pair").await.refused(404, "not_found");
    rig.post("/v1/admin/sales/drop/close").admin().await.expect(200);
    assert_eq!(own("later").await.expect(200)["status"], "closed");
    enter(&rig, 0, "too late", cart("shoe", 1)).await.refused(409, "sale_not_open");
    rig.finish().await;
}

#[tokio::test]
async fn a_stay_is_offered_once_all_its_nights_are_free_and_a_plain_sale_never_asks_about_entries() {
    let rig = start("").await;
    let day = |days: i64| in_seconds(&rig, 86_400 * (10 + days)).to_string()[..10].to_owned();
    let room =
        json!({ "sku": "double", "price": "90.00", "nights": [{ "from": day(0), "until": day(3), "stock": 1 }] });
    rig.open_sale("drop", 0, json!({ "timezone": "UTC", "items": [room], "waiting_list": {} })).await;
    let stay = |from, to| json!([{ "sku": "double", "quantity": 1, "check_in": day(from), "check_out": day(to) }]);
    let first = rig.reserve_cart(&rig.admit("drop"), "key", stay(0, 1)).await.expect(201);
    let second = rig.reserve_cart(&rig.admit("drop"), "key", stay(1, 2)).await.expect(201);
    let entry = enter(&rig, 0, "ann", stay(0, 3)).await.expect(201);
    put_back(&rig, text(&first, "id")).await;
    settled(&rig).await;
    assert_eq!(read(&rig, &entry).await["status"], "waiting");
    put_back(&rig, text(&second, "id")).await;
    assert_eq!(offer(&rig, &entry).await["total"], "270.00");

    rig.open_sale("plain", 5, json!({})).await;
    let mut locking = rig.postgres.begin().await.unwrap();
    sqlx::query("LOCK entry_lists, awaited_cells, codes, group_draws").execute(&mut *locking).await.unwrap();
    rig.post("/v1/sales/plain/queue").await.expect(200);
    rig.hold("plain", "shoe", 1).await;
    locking.rollback().await.unwrap();
    rig.post("/v1/sales/plain/entries").json(json!({ "items": cart("shoe", 1) })).await.refused(409, "entries_closed");
    rig.finish().await;
}

/// A pool with `free` units for the public, and two that are due to the entry which this returns.
async fn pool_with_a_due_offer(rig: &Rig, free: u32) -> Value {
    let items = json!([
        { "sku": "vip", "price": "90.00", "stock": 2, "pools": ["site"] },
        { "sku": "regular", "price": "10.00", "pools": ["site"] },
    ]);
    let sale = json!({ "pools": [{ "id": "site", "stock": free + 2 }], "items": items, "waiting_list": {} });
    rig.open_sale("drop", 0, sale).await;
    let hold = rig.hold("drop", "vip", 2).await.1;
    let entry = enter(rig, 0, "ann", cart("vip", 2)).await.expect(201);
    settled(rig).await;
    // The offer stays due for as long as the pause lasts.
    pause(rig, true).await;
    put_back(rig, &hold).await;
    rig.app().sales.get(&"drop".parse().unwrap()).await.unwrap().sync().await.unwrap();
    entry
}

#[tokio::test]
async fn a_due_offer_keeps_its_units_while_the_ledger_lags() {
    let rig = Rig::with().settings("[holds]\nacknowledge = 'redis'").start().await;
    let entry = pool_with_a_due_offer(&rig, 4).await;
    let mut locking = rig.postgres.begin().await.unwrap();
    sqlx::query("SELECT FROM sales WHERE id = 'drop' FOR NO KEY UPDATE").execute(&mut *locking).await.unwrap();
    rig.hold("drop", "regular", 4).await;
    rig.reserve(&rig.admit("drop"), "regular", 1).await.refused(409, "all_held");
    locking.rollback().await.unwrap();
    pause(&rig, false).await;
    offer(&rig, &entry).await;
    rig.finish().await;
}

#[tokio::test]
async fn the_public_gets_exactly_what_a_due_offer_leaves_of_a_pool() {
    let rig = start("").await;
    let entry = pool_with_a_due_offer(&rig, 40).await;
    let buyers = Vec::from_iter((0..120).map(|_| rig.admit("drop")));
    let replies = join_all(buyers.iter().enumerate().map(|(n, buyer)| rig.on(n).reserve(buyer, "regular", 1))).await;
    let held = replies.iter().filter(|reply| reply.status == 201).count();
    assert_eq!((held, replies.iter().filter(|reply| reply.code() == "all_held").count()), (40, 80));
    pause(&rig, false).await;
    offer(&rig, &entry).await;
    rig.finish().await;
}

#[tokio::test]
async fn the_stock_of_a_skipped_entry_goes_to_the_next_one_and_not_to_a_smaller_wish_behind_it() {
    let rig = start("").await;
    rig.open_sale("drop", 2, json!({ "waiting_list": {}, "limit_per_buyer": 2 })).await;
    rig.reserve(&rig.admit_as("drop", "owner"), "shoe", 2).await.expect(201);
    let mut entries = Vec::new();
    for (buyer, quantity) in [("owner", 1), ("pair", 2), ("single", 1)] {
        entries.push(enter(&rig, 0, buyer, cart("shoe", quantity)).await.expect(201));
    }
    rig.put_sale("drop", json!({ "items": [{ "sku": "shoe", "stock": 4 }] })).await.expect(200);
    settled(&rig).await;
    for (entry, status) in entries.iter().zip(["skipped", "offered", "waiting"]) {
        assert_eq!(read(&rig, entry).await["status"], status);
    }
    rig.finish().await;
}

#[tokio::test]
async fn an_item_that_is_put_on_sale_again_goes_to_its_entry_and_not_to_the_public() {
    let rig = start("").await;
    rig.open_sale("drop", 1, json!({ "waiting_list": {} })).await;
    rig.hold("drop", "shoe", 1).await;
    let entry = enter(&rig, 0, "ann", cart("shoe", 1)).await.expect(201);
    rig.put_sale("drop", json!({ "items": [{ "sku": "shoe", "closes_at": "2020-01-01T00:00:00Z" }] }))
        .await
        .expect(200);
    settled(&rig).await;
    // The pause holds the next round of offers back.
    pause(&rig, true).await;
    rig.put_sale("drop", json!({ "items": [{ "sku": "shoe", "closes_at": null, "stock": 2 }] })).await.expect(200);
    rig.reserve(&rig.admit("drop"), "shoe", 1).await.refused(409, "all_held");
    pause(&rig, false).await;
    offer(&rig, &entry).await;
    rig.finish().await;
}

#[tokio::test]
async fn an_item_that_becomes_a_groups_own_is_offered_only_to_its_members() {
    let rig = start("").await;
    rig.open_sale("drop", 1, json!({ "waiting_list": {}, "groups": [{ "id": "members" }] })).await;
    rig.hold("drop", "shoe", 1).await;
    let as_member = |buyer: &str| {
        let token = token(&rig, buyer, json!({ "groups": ["members"] }));
        rig.post(ENTRIES).bearer(&token).json(json!({ "items": cart("shoe", 1) }))
    };
    let outsider = enter(&rig, 0, "ann", cart("shoe", 1)).await.expect(201);
    as_member("ann").await.expect(200);
    let member = as_member("bob").await.expect(201);
    // A round reads the sale before the edit, and its stock after it.
    let list = locking(&rig, "SELECT FROM entry_lists WHERE sale = 'drop' FOR UPDATE").await;
    rig.put_sale("drop", json!({ "items": [{ "sku": "shoe", "price": "11.00" }] })).await.expect(200);
    eventually("a round has begun", async || !waiting(&rig, "%entry_lists%").await.is_empty()).await;
    let groups = json!([{ "id": "members", "items": ["shoe"] }]);
    rig.put_sale("drop", json!({ "groups": groups, "items": [{ "sku": "shoe", "stock": 3 }] })).await.expect(200);
    list.rollback().await.unwrap();
    offer(&rig, &member).await;
    settled(&rig).await;
    assert_eq!(read(&rig, &outsider).await["status"], "waiting");
    as_member("ann").await.refused(409, "already_entered");

    rig.put_sale("drop", json!({ "groups": [{ "id": "members", "items": [] }] })).await.expect(200);
    offer(&rig, &outsider).await;
    rig.finish().await;
}

#[tokio::test]
async fn a_hold_that_a_slow_gateway_takes_for_someone_who_has_left_goes_back_on_sale() {
    let rig = start("").await;
    rig.open_sale("drop", 1, json!({ "waiting_list": {} })).await;
    let hold = rig.hold("drop", "shoe", 1).await.1;
    let entry = enter(&rig, 0, "ann", cart("shoe", 1)).await.expect(201);
    pause(&rig, true).await;
    put_back(&rig, &hold).await;
    let rows = locking(&rig, "LOCK reservations IN SHARE MODE").await;
    pause(&rig, false).await;
    eventually("its hold waits for its row", async || !waiting(&rig, "%new holds%").await.is_empty()).await;
    // As after another gateway found the stock gone, which lets the buyer leave.
    sqlx::query("UPDATE entries SET status = 'left'").execute(&rig.postgres).await.unwrap();
    rows.rollback().await.unwrap();
    let cancelled = "SELECT count(*) FROM reservations WHERE status = 'cancelled'";
    eventually("that hold ends", async || rig.number(cancelled).await == 2).await;
    assert!(read(&rig, &entry).await["reservation"].is_null());
    rig.finish().await;
}

#[tokio::test]
async fn a_stranger_pays_one_proof_of_work_for_each_look_at_the_stock() {
    let mailpit = Mailpit::start().await;
    let rig = start(&mailpit.settings()).await;
    rig.open_sale("drop", 1, json!({ "waiting_list": {}, "admission": { "proof_of_work_bits": 8 } })).await;
    let send =
        || rig.post(ENTRIES).json(json!({ "items": cart("shoe", 1), "contact": { "email": "ann@example.com" } }));
    let demand = send().await.refused(403, "proof_required");
    let solves = |counter: &u32| Sha256::digest(format!("{}:{counter}", text(&demand, "nonce")))[0] == 0;
    let proof = format!("{}:{}", text(&demand, "challenge"), (0..).find(solves).unwrap());
    send().header("rushgate-proof", &proof).await.refused(409, "still_on_sale");
    send().header("rushgate-proof", &proof).await.refused(403, "proof_required");
    rig.finish().await;
}

#[tokio::test]
async fn erasing_a_person_finds_the_entry_that_they_made_with_a_code_and_no_address() {
    let rig = start("").await;
    rig.open_sale("drop", 1, json!({ "groups": [{ "id": "members" }], "waiting_list": {} })).await;
    add_codes(&rig, json!({ "group": "members", "codes": ["ANN", "BOB"] })).await;
    let place = join_by_code(&rig, "ANN").await.expect(200);
    let hold = reserve(&rig, &place, cart("shoe", 1)).await.expect(201);
    let paid = json!({ "payment_reference": "paid", "contact": { "email": "ann@example.com" } });
    let confirm = format!("/v1/admin/sales/drop/reservations/{}/confirm", text(&hold, "id"));
    rig.post(&confirm).admin().json(paid).await.expect(200);
    for name in ["Ann", "Bob"] {
        let wish = json!({ "items": cart("shoe", 1), "code": name, "contact": { "name": name } });
        rig.post(ENTRIES).json(wish).await.expect(201);
    }

    rig.post("/v1/admin/erase").admin().json(json!({ "email": "ann@example.com" })).await.expect(200);
    let left = sqlx::query_scalar::<_, String>("SELECT contact->>'name' FROM entries").fetch_all(&rig.postgres);
    assert_eq!(left.await.unwrap(), ["Bob"]);
    rig.finish().await;
}

#[tokio::test]
async fn the_offer_of_a_resold_room_ends_within_the_shortest_safety_margin() {
    let (rig, room) = (start("").await, "booking-00000000-0000-4000-8000-000000000001");
    let items = json!([{ "sku": room, "price": "120.00", "stock": 1 }]);
    rig.open_sale("drop", 0, json!({ "items": items, "waiting_list": { "claim_seconds": 7 * 86_400 } })).await;
    let hold = rig.hold("drop", room, 1).await.1;
    let entry = enter(&rig, 0, "ann", cart(room, 1)).await.expect(201);
    put_back(&rig, &hold).await;
    let ends: Timestamp = text(&offer(&rig, &entry).await, "expires_at").parse().unwrap();
    assert_eq!(ends.as_second(), in_seconds(&rig, 12 * 3600).as_second());
    rig.finish().await;
}

#[tokio::test]
async fn a_hold_that_ends_as_a_round_begins_does_not_count_against_its_buyers_offer() {
    let rig = start("").await;
    let items = json!([{ "sku": "shoe", "product": "runner", "price": "10.00", "stock": 1 }]);
    let products = json!([{ "id": "runner", "limit_per_buyer": 1 }]);
    rig.open_sale("drop", 0, json!({ "items": items, "products": products, "waiting_list": {} })).await;
    let hold = rig.reserve(&rig.admit_as("drop", "ann"), "shoe", 1).await.expect(201);
    let entry = enter(&rig, 0, "ann", cart("shoe", 1)).await.expect(201);
    settled(&rig).await;
    // The round reads the ledger just after the hold has ended there, and Redis has yet to hear of that.
    let mut list = rig.app().stores.postgres.begin().await.unwrap();
    sqlx::query("SELECT FROM entry_lists WHERE sale = 'drop' FOR UPDATE").execute(&mut *list).await.unwrap();
    rig.put_sale("drop", json!({ "items": [{ "sku": "shoe", "price": "11.00" }] })).await.expect(200);
    eventually("a round has begun", async || !waiting(&rig, "%entry_lists%").await.is_empty()).await;
    let cancel = [(Target::Id(serde_json::from_value(hold["id"].clone()).unwrap()), Action::Cancel)];
    ledger::apply(&mut list, &"drop".parse().unwrap(), rig.clock.now(), &cancel).await.unwrap();
    list.commit().await.unwrap();
    settled(&rig).await;
    assert_eq!(read(&rig, &entry).await["status"], "offered");
    rig.finish().await;
}

#[tokio::test]
async fn erasing_a_person_follows_the_address_that_they_confirmed_for_their_offer() {
    let mailpit = Mailpit::start().await;
    let rig = start(&mailpit.settings()).await;
    rig.open_sale("drop", 1, json!({ "waiting_list": {} })).await;
    let hold = rig.hold("drop", "shoe", 1).await.1;
    let send =
        || rig.post(ENTRIES).json(json!({ "items": cart("shoe", 1), "contact": { "email": "ann@example.com" } }));
    send().await.expect(202);
    let entry = entry_of(&mailed_link(&rig, "ann@example.com").await);
    rig.post(&format!("{ENTRIES}/{}/confirm", text(&entry, "id"))).bearer(text(&entry, "key")).await.expect(200);
    put_back(&rig, &hold).await;
    let confirm = format!("/v1/admin/sales/drop/reservations/{}/confirm", text(&offer(&rig, &entry).await, "id"));
    let paid = json!({ "payment_reference": "paid", "contact": { "email": "work@example.com" } });
    rig.post(&confirm).admin().json(paid).await.expect(200);
    send().await.expect(202);
    assert_eq!(rig.number("SELECT count(*) FROM entries").await, 2);

    rig.post("/v1/admin/erase").admin().json(json!({ "email": "work@example.com" })).await.expect(200);
    assert_eq!(rig.number("SELECT count(*) FROM entries").await, 0);
    rig.finish().await;
}
