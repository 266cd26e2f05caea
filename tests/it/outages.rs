//! Single faults, staged exactly, where the fault suite leaves the timing to chance.

use serde_json::json;

use crate::harness::{Link, Rig, eventually, until};

#[tokio::test]
async fn while_postgres_is_away_nobody_is_told_confirmed_and_the_journal_is_bounded() {
    let rig = Rig::with().proxies().settings("[holds]\nacknowledge = 'redis'\njournal_max_holds = 5").start().await;
    rig.open_sale("drop", 100, json!({})).await;
    let (_, first) = rig.hold("drop", "shoe", 1).await;
    eventually("it has its row", async || rig.sale("drop").await["unreconciled"] == 0).await;

    rig.postgres_link().set(Link::Cut);
    let mut held = 0;
    while rig.reserve(&rig.admit("drop"), "shoe", 1).await.status == 201 {
        held += 1;
    }
    assert!((4..=5).contains(&held), "{held}");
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
