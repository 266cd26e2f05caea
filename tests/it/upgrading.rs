//! What a release has stored opens, whole, in this one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rushgate::{domain::JournalEntry, platform::MIGRATOR};
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

use crate::harness::{Rig, has_ticket};

const ANNS_ORDER: &str = "/sales/drop/orders/97539e42-90e7-a3ef-0000-000000010000?key=Qj8uPndYKUlpG5tXr2QgoRxe";
const BOBS_HOLD: &str = "97539e42-e7e0-9379-0000-000000020000";
const BOBS_TICKET: &str = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJhdWQiOiJkcm9wIiwic3ViIjoiYm9iIiwianRpIjoiZHJvcC4xMzEwNzIifQ.Dpn82x14K2z9oQjthMoz9-00ugqs9Asyw5qBmitASEg";
const GUESTS_ORDER: &str = "cdab93cf-0626-c28c-0000-000000010000";
const GUESTS_TICKET: &str = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJhdWQiOiJkZW1vLXRpY2tldHMiLCJzdWIiOiJndWVzdDo2NTUzNiIsImp0aSI6ImRlbW8tdGlja2V0cy42NTUzNiJ9.aTy_0pcdAAXIkM5p2tBV0yP3PrD6ClTuv5m7cYIQFGI";
const HELD_ROOM: &str = "783c8ca2-1bd5-66b1-0000-000000020000";

async fn rows(rig: &Rig) -> BTreeMap<String, Vec<Value>> {
    let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public' AND tablename NOT LIKE '%sqlx%'";
    let mut all = BTreeMap::new();
    for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&rig.postgres).await.unwrap() {
        let query = AssertSqlSafe(format!("SELECT to_jsonb(t) FROM {table} t"));
        // Under the name that it had in earlier releases.
        let table = table.replace("operator_accounts", "operators");
        all.insert(table, sqlx::query_scalar(query).fetch_all(&rig.postgres).await.unwrap());
    }
    all
}

/// Three columns were renamed, bookings' jobs were named after their sales, and loaded sales got a new version, to stop released gateways that still run.
fn is_kept(table: &str, (column, value): (&String, &Value), new: &Value) -> bool {
    match (table, column.as_str()) {
        ("sales", "version") => new["version"] == value.as_i64().unwrap() + i64::from(new["loaded"] == true),
        ("sales", "limit_undecided") => new["old_limit_undecided"] == *value,
        ("sales", "journal_link") => new["journal_entry_id"] == *value,
        ("jobs", "key") => new["key"].as_str().unwrap().ends_with(value.as_str().unwrap()),
        ("jobs", "again_at") => new["next_run_at"] == *value,
        _ => new[column] == *value,
    }
}

/// Loads what a release stored, checks that migrating keeps every row, and starts a gateway at that moment.
async fn upgraded(last_migration: i64, stored: &'static str, stored_at: &str, reservations: usize) -> Rig {
    let mut rig = Rig::with().gateways(0).start().await;
    MIGRATOR.run_to(last_migration, &rig.postgres).await.unwrap();
    let mut loading = rig.postgres.acquire().await.unwrap().detach();
    sqlx::raw_sql(stored).execute(&mut loading).await.unwrap();
    drop(loading);
    let before = rows(&rig).await;
    assert_eq!(before["reservations"].len(), reservations);

    MIGRATOR.run(&rig.postgres).await.unwrap();
    let after = rows(&rig).await;
    for (table, old) in before.iter().flat_map(|(table, rows)| rows.iter().map(move |row| (table, row))) {
        let same = |new: &Value| old.as_object().unwrap().iter().all(|old| is_kept(table, old, new));
        assert!(after[table].iter().any(same), "{table} has lost {old}");
    }
    rig.clock.advance(stored_at.parse::<Timestamp>().unwrap().duration_since(rig.clock.now()));
    rig.add_gateway("").await;
    rig
}

#[tokio::test]
async fn a_ledger_of_format_1_keeps_every_row_and_goes_on_selling() {
    let rig = upgraded(9, include_str!("../fixtures/stored-by-0.1.0.sql"), "2027-01-02T06:02:45Z", 5).await;
    go_on_selling(&rig).await;
    rig.finish().await;
}

#[tokio::test]
async fn a_ledger_of_format_2_keeps_every_row_and_goes_on_selling() {
    let rig = upgraded(11, include_str!("../fixtures/stored-by-format-2.sql"), "2027-01-02T14:28:02Z", 7).await;
    let place = rig.get("/v1/sales/drop/queue").bearer(BOBS_TICKET).await.expect(200);
    assert_eq!([&place["reservation_id"], &place["message"]], [BOBS_HOLD, "Welcome"]);
    go_on_selling(&rig).await;
    rig.get(&format!("/v1/sales/demo-tickets/reservations/{GUESTS_ORDER}")).bearer(GUESTS_TICKET).await.expect(200);
    let payments = rig.get(&format!("/v1/admin/sales/demo-tickets/reservations/{GUESTS_ORDER}/payments")).admin();
    assert_eq!(payments.await.expect(200)["refunded"], "4.00");

    // The hotel is listed anew, and so are the two properties whose rooms are resold.
    let listed = "SELECT count(*) FROM hotels WHERE address_words <> ''";
    crate::harness::eventually("all are listed", async || rig.number(listed).await == 3).await;
    assert_eq!(rig.get("/v1/search?q=hotel+inn&guests=2").await.expect(200)["hotels"][0]["total"], "90.00");

    // A supplier's room that was held before the upgrade still tells its booking when it is sold.
    rig.confirm("resale", HELD_ROOM, "paid-room-2").await.expect(200);
    let with_order =
        "SELECT count(*) FROM bookings b JOIN reservations r ON r.id = reservation WHERE sold AND price = total";
    assert_eq!(rig.number(with_order).await, 2);
    rig.finish().await;
}

/// Both formats stored the same orders in the sales that this uses.
async fn go_on_selling(rig: &Rig) {
    assert_eq!(rig.counts("drop", "shoe").await, [2, 3, 5]);
    let feed = rig.get("/v1/admin/events?sale=drop").admin().await.expect(200);
    let stored = &feed["events"][0];
    assert_eq!(
        (stored["seq"].as_i64(), stored["data"]["sale"].as_str(), &stored["facts"]),
        (Some(1), Some("drop"), &Value::Null)
    );
    assert!(rig.get(ANNS_ORDER).await.text.contains("KB4Q5E6T4W"));
    let place = rig.post("/v1/sales/drop/queue").bearer(&rig.buyer_token("bob")).await.expect(200);
    assert_eq!(place["reservation_id"], BOBS_HOLD);
    // A released gateway that is still running could read no other ticket than a JWT.
    assert!(place["ticket"].as_str().unwrap().starts_with("eyJ"));
    rig.get("/v1/sales/drop/queue").bearer(place["ticket"].as_str().unwrap()).await.expect(200);
    rig.open_sale("later", 5, json!({})).await;
    assert!(has_ticket(&rig.post("/v1/sales/later/queue").await.text), "a new sale's tickets are short");
    rig.confirm("drop", BOBS_HOLD, "paid-2").await.expect(200);
    assert_eq!(rig.reserve(&rig.admit_as("drop", "ann"), "shoe", 2).await.refused(409, "limit_reached")["used"], 3);
    assert_eq!(rig.counts("inn", "double").await, [0, 2, 4]);
    let guests = rig.get("/v1/admin/sales/inn/reservations?email=zoe@example.com").admin().await.expect(200);
    assert_eq!(guests["reservations"][0]["contact"]["name"], "Zoë");
    assert!(rig.get("/v1/admin/sales/demo-tickets/export/payments").admin().await.text.contains("28.50"));
}

#[test]
fn a_journal_entry_of_each_format_is_read() {
    read_entry(
        "9604b037373664336437346665623538313138b038636364653538626566313839316137cf000001a2d4fe427a03a168",
        "93cf000001a2d53530fa919193a473686f6502cd03e8\
                    9195c41097539e42e7e093790000000000040000a26469a566697273740000",
        "2027-01-02T07:02:42.682Z",
    );
    read_entry(
        "9604b030666364353132356664396636373966b032653765313531316166306130373564cf000001a2d6cce68503a168",
        "93cf000001a2d703d505919193a473686f6502cd03e89195c4\
         1097539e42e7e093790000000000040000a26469a566697273740000",
        "2027-01-02T15:28:02.309Z",
    );
}

fn read_entry(head: &str, requests: &str, expires_at: &str) {
    let entry = JournalEntry::decode(&hex::decode(head).unwrap(), &hex::decode(requests).unwrap()).unwrap();
    assert_eq!((entry.seq, entry.expires_at.to_string().as_str()), (4, expires_at));
    let [hold] = &entry.holds[..] else { panic!("{entry:?}") };
    assert_eq!(hold.id.to_string(), "97539e42-e7e0-9379-0000-000000040000");
    assert_eq!((hold.buyer.as_str(), hold.key.as_str(), entry.carts[0].total().0), ("di", "first", 2000));
}

#[tokio::test]
async fn refunds_of_format_2_learn_whether_money_moved_and_what_is_still_owed() {
    let mut rig = Rig::with().gateways(0).start().await;
    MIGRATOR.run_to(11, &rig.postgres).await.unwrap();
    let more =
        "INSERT INTO public.refunds (sale, place, number, created_at, amount, restock, status, provider_id) VALUES
                    ('demo-tickets', 65536, 2, now(), 500, false, 'failed', 're_2'),
                    ('demo-tickets', 65536, 3, now(), 200, false, 'succeeded', 're_3'),
                    ('drop', 65536, 9, now(), 100, false, 'succeeded', NULL)";
    let mut loading = rig.postgres.acquire().await.unwrap().detach();
    for stored in [include_str!("../fixtures/stored-by-format-2.sql"), more] {
        sqlx::raw_sql(stored).execute(&mut loading).await.unwrap();
    }
    drop(loading);
    rig.add_gateway("").await;
    let order = rig.get(&format!("/v1/admin/sales/demo-tickets/reservations/{GUESTS_ORDER}/payments")).admin();
    let order = order.await.expect(200);
    assert_eq!([&order["refunded"], &order["owed"]], ["6.00", "3.00"]);
    assert_eq!(rig.number("SELECT count(*) FROM refunds WHERE intent IS NOT NULL").await, 3);
    assert_eq!(rig.number("SELECT count(*) FROM refunds WHERE status = 'recorded' AND sale = 'drop'").await, 1);
    rig.finish().await;
}

#[tokio::test]
async fn of_the_accounts_of_format_2_only_admins_keep_the_export_right() {
    let mut rig = Rig::with().gateways(0).start().await;
    MIGRATOR.run_to(11, &rig.postgres).await.unwrap();
    let add = "INSERT INTO operators VALUES ('ada', 'admin', 'hash', now()), ('bob', 'read_only', 'hash', now())";
    sqlx::raw_sql(add).execute(&rig.postgres).await.unwrap();
    rig.add_gateway("").await;
    let accounts = rig.app().console.sessions.accounts.list().await.unwrap();
    let rights = Vec::from_iter(accounts.iter().map(|account| account.rights.to_string()));
    assert_eq!(rights, ["admin, for all sales; may export", "read-only, for all sales"]);
    rig.finish().await;
}
