//! Replaces released gateways with this build, one at a time, while a crowd buys.

use std::path::PathBuf;

use rushgate::sandbox::{Disk, PostgresServer, Scratch};
use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::time::Instant;

use super::{
    checker::Verdict,
    program,
    redis::Layout,
    run::{Ending, judge_sales},
    sales::{Closing, SALES, Sale, send_visitors},
    stage::Stage,
};
use crate::harness::{Api, eventually};

/// Whether a gateway would still let someone into the line, and whether it would still hold stock.
async fn serves(api: &Api, key: &str) -> [bool; 2] {
    let booking = api.post("/v1/admin/sales/quiet/reservations").admin().key(key);
    let held = booking.json(json!({ "items": [{ "sku": "shoe", "quantity": 1 }] })).await;
    [api.post("/v1/sales/quiet/queue").await.status < 500, held.status < 500]
}

async fn upgrade(acknowledge: &str, seed: u64) {
    let released = PathBuf::from(std::env::var_os("RELEASED_PROGRAM").expect("run it with `make test-upgrade`"));
    let scratch = Scratch::new().unwrap();
    let mut postgres = PostgresServer::start(scratch.path(), Disk::Skip, &[]).await.unwrap();
    let settings = format!("[holds]\npayment_seconds = 1\nacknowledge = '{acknowledge}'");
    let mut stage = Stage::start(&released, &mut postgres, Layout::Disk, &settings).await;
    let [first, second] = [0, 1].map(|number| stage.gateways[number].api.clone());
    // The released build has no pools.
    let sales: Vec<&Sale> = SALES.iter().filter(|sale| !sale.pooled).collect();
    for sale in &sales {
        first.put_sale(sale.id, sale.document()).await.expect(201);
    }
    first.open_sale("quiet", 1000, json!({})).await;
    assert_eq!(serves(&second, "before").await, [true, true]);

    let origin = (Instant::now(), jiff::Timestamp::now().as_millisecond());
    let closing = Closing::behind_a_load_balancer();
    let gateways = vec![first.base.clone(), second.base.clone()];
    let visitors = tokio::spawn(send_visitors(sales.clone(), gateways, seed, closing.clone()));
    assert!(closing.after_holds(40).await, "the released build sells");

    stage.gateways[0].replace(program()).await;
    eventually("the new gateway sells", async || serves(&first, "new").await == [true, true]).await;
    assert!(closing.after_holds(40).await, "selling goes on beside a released gateway");
    assert_eq!(serves(&second, "beside").await, [false, false], "the released gateway still sells");
    first.open_sale("later", 10, json!({})).await;
    let joined = first.post("/v1/sales/later/queue").await.expect(200);
    let polled = second.get("/v1/sales/later/queue").bearer(joined["ticket"].as_str().unwrap()).await;
    assert!(polled.status >= 500, "the released gateway refuses a new sale's ticket: {}", polled.text);
    assert!(!stage.gateways[1].run(&["audit", "a"]).await.status.success(), "the released build starts");

    stage.gateways[1].replace(program()).await;
    assert!(closing.after_holds(40).await, "both new gateways sell");

    let mut ledger = PgConnection::connect(&stage.database_url()).await.unwrap();
    let mut verdict = Verdict::default();
    let ending = Ending { closing, visitors, may_forget: false, origin };
    judge_sales(&stage, &mut ledger, &sales, ending, &mut verdict).await;
    let Verdict { holds, orders, calls, failed_calls, breaches, .. } = verdict;
    println!("{acknowledge}: {holds} holds, {orders} orders, {failed_calls} of {calls} calls failed");
    assert_eq!(breaches, []);
    assert!(orders > 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the released build: make test-upgrade"]
async fn a_released_gateway_stops_selling_beside_this_one_and_nothing_is_lost() {
    upgrade("ledger", 1).await;
    upgrade("redis", 2).await;
}
