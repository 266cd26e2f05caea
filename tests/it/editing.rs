//! Editing a sale while it sells, through the API and from a file.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::{Rig, eventually};

fn total(stock: u32) -> Value {
    json!({"items": [{"sku": "shoe", "stock": stock}]})
}

#[tokio::test]
async fn applying_a_sale_again_or_restarting_never_undoes_a_purchase() {
    let mut rig = Rig::start().await;
    let document = json!({"currency": "EUR", "items": [{"sku": "shoe", "price": "10.00", "stock": 3}]});
    rig.put_sale("drop", document.clone()).await.expect(201);
    let (_, id) = rig.hold("drop", "shoe", 2).await;
    rig.confirm("drop", &id, "paid").await.expect(200);
    rig.hold("drop", "shoe", 1).await;
    assert_eq!(rig.put_sale("drop", document).await.expect(200)["version"], 1);
    rig.stop_gateway(0).await;
    rig.add_gateway("").await;
    assert_eq!(rig.counts("drop", "shoe").await, [1, 2, 0]);
    rig.reserve(&rig.admit("drop"), "shoe", 1).await.refused(409, "all_held");
    rig.finish().await;
}

#[tokio::test]
async fn an_edit_on_one_gateway_binds_the_next_reserve_on_another() {
    let rig = Rig::with().gateways(2).start().await;
    rig.open_sale("drop", 1, json!({})).await;
    rig.hold("drop", "shoe", 1).await;
    let items = json!([{"sku": "shoe", "stock": 2, "price": "11.00"}, {"sku": "cap", "price": "1.00", "stock": 1}]);
    rig.on(1).put_sale("drop", json!({"items": items})).await.expect(200);
    rig.hold("drop", "cap", 1).await;
    assert_eq!(rig.reserve(&rig.admit("drop"), "shoe", 1).await.expect(201)["total"], "11.00");

    let removal = json!({"items": [{"sku": "cap", "remove": true}]});
    assert_eq!(rig.put_sale("drop", removal).await.refused(409, "stock_below_committed")["sku"], "cap");
    assert_eq!(rig.number("SELECT epoch FROM sales").await, 1, "edits are made in place");
    rig.finish().await;
}

#[tokio::test]
async fn a_total_cannot_go_under_holds_that_the_ledger_has_not_seen_yet() {
    let rig = Rig::with().gateways(2).settings("holds.acknowledge = 'redis'").start().await;
    rig.open_sale("drop", 500, json!({})).await;
    join_all((0..30).map(|_| rig.hold("drop", "shoe", 1))).await;
    let refused = rig.on(1).put_sale("drop", total(29)).await.refused(409, "stock_below_committed");
    assert_eq!(refused["lowest_total"], 30);

    // Whichever total each edit meets, no acknowledged hold may be left without stock.
    let buying = join_all((0..8).map(async |i| {
        let mut held = 0;
        for _ in 0..40 {
            held += i64::from(rig.on(i).reserve(&rig.admit("drop"), "shoe", 1).await.status == 201);
        }
        held
    }));
    let squeezing = async {
        for _ in 0..12 {
            let lowest = rig.on(1).put_sale("drop", total(0)).await.body["lowest_total"].as_u64().unwrap();
            let reply = rig.on(1).put_sale("drop", total(lowest as u32 + 8)).await;
            assert!(reply.status == 200 || reply.code() == "stock_below_committed", "{}", reply.text);
        }
    };
    let held: i64 = tokio::join!(buying, squeezing).0.into_iter().sum();
    assert_eq!(rig.counts("drop", "shoe").await[0], 30 + held);
    assert_eq!(rig.number("SELECT epoch FROM sales").await, 1);
    rig.finish().await;
}

#[tokio::test]
async fn concurrent_edits_all_land_and_a_stale_one_is_refused() {
    let rig = Rig::with().gateways(2).start().await;
    rig.open_sale("drop", 5, json!({})).await;
    rig.hold("drop", "shoe", 1).await;
    let tag = rig.get("/v1/admin/sales/drop").admin().await.header("etag").to_owned();
    let add = |i| json!({"items": [{"sku": format!("cap-{i}"), "price": "1.00", "stock": 1}]});
    for reply in join_all((0..6).map(|i| rig.on(i).put_sale("drop", add(i)).into_future())).await {
        reply.expect(200);
    }
    assert_eq!(rig.sale("drop").await["items"].as_array().unwrap().len(), 7);
    rig.put_sale("drop", total(9)).header("if-match", &tag).await.refused(412, "edit_conflict");
    rig.put_sale("drop", total(9)).header("if-match", "\"7\"").await.expect(200);
    rig.finish().await;
}

#[tokio::test]
async fn sale_apply_shows_the_difference_and_keeps_live_edits_unless_forced() {
    let rig = Rig::start().await;
    let file = rig.scratch.path().join("drop.toml");
    let text = "id = 'drop'\ncurrency = 'EUR'\nopens_at = 2020-01-01T10:00:00+01:00\n\
                [[items]]\nsku = 'shoe'\nprice = '10.00'\nstock = 5\n";
    std::fs::write(&file, text).unwrap();
    let apply = async |more: &[&str]| rig.run(&[&["sale", "apply", "drop.toml"], more].concat()).await;
    let (code, said) = apply(&[]).await;
    assert!(code == 0 && said.contains("+ items.shoe.stock: 5") && said.contains("drop: created"), "{said}");

    rig.hold("drop", "shoe", 2).await;
    rig.patch("/v1/admin/sales/drop/admission").admin().json(json!({"paused": true})).await.expect(200);
    rig.put_sale("drop", total(8)).await.expect(200);
    let (code, said) = apply(&[]).await;
    assert!(code == 1 && said.contains("items.shoe.stock: 8 -> 5") && said.contains("--force"), "{said}");
    assert_eq!(rig.counts("drop", "shoe").await, [2, 0, 6]);
    assert_eq!(apply(&["--force"]).await.0, 0);
    assert_eq!((rig.counts("drop", "shoe").await, &rig.sale("drop").await["paused"]), ([2, 0, 3], &json!(true)));

    std::fs::write(&file, text.replace("+01:00", "")).unwrap();
    let (code, said) = apply(&[]).await;
    assert!(code == 1 && said.contains("opens_at: has no zone"), "{said}");
    rig.finish().await;
}

#[tokio::test]
async fn an_idle_sale_leaves_redis_and_comes_back_whole() {
    let rig = Rig::start().await;
    rig.open_sale("drop", 3, json!({"hold_seconds": 5000, "limit_per_buyer": 2})).await;
    let ann = rig.admit_as("drop", "ann");
    rig.reserve(&ann, "shoe", 2).await.expect(201);
    let (bob, id) = rig.hold("drop", "shoe", 1).await;
    rig.advance(601);
    eventually("it is unloaded", async || rig.number("SELECT count(*) FROM sales WHERE loaded").await == 0).await;
    assert_eq!(rig.redis.ask::<Vec<String>>(&["KEYS", "*{drop}*"]).await.unwrap(), [""; 0]);

    rig.cancel(&bob, &id).await.expect(200);
    assert_eq!(rig.number("SELECT count(*) FROM sales WHERE loaded").await, 0);
    rig.reserve(&rig.admit_as("drop", "ann"), "shoe", 1).await.refused(409, "limit_reached");
    rig.hold("drop", "shoe", 1).await;
    assert_eq!(rig.counts("drop", "shoe").await, [3, 0, 0]);
    rig.finish().await;
}
