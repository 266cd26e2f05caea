//! Postgres connections are used again soon, and none is lent with another's work on it.

use std::time::Duration;

use futures_util::future::join_all;
use rushgate::platform::Database;
use sqlx::{Executor, PgExecutor, postgres::PgPoolOptions};
use tokio::time::timeout;

use crate::{
    harness::{Link, Rig, eventually},
    payments::stalls::locking,
};

/// A pool that nothing else uses, through the proxy if there is one.
fn pool(rig: &Rig, connections: u32, port: Option<u16>) -> Database {
    let options = (*rig.postgres.connect_options()).clone();
    let options = port.into_iter().fold(options, |options, port| options.port(port));
    PgPoolOptions::new().max_connections(connections).connect_lazy_with(options).into()
}

async fn process(postgres: impl PgExecutor<'_>) -> sqlx::Result<i32> {
    sqlx::query_scalar("SELECT pg_backend_pid()").fetch_one(postgres).await
}

async fn open(postgres: &Database, connections: usize) {
    let held = join_all((0..connections).map(|_| postgres.acquire())).await;
    assert!(held.iter().all(Result::is_ok));
}

#[tokio::test]
async fn statements_and_transactions_in_a_row_share_a_connection() {
    let rig = Rig::start().await;
    let postgres = pool(&rig, 5, None);
    open(&postgres, 4).await;
    // A pause of the test itself may rightly bring another.
    eventually("one connection serves them all", async || {
        let first = process(&postgres).await.unwrap();
        let mut transaction = postgres.begin().await.unwrap();
        let second = process(&mut *transaction).await.unwrap();
        transaction.commit().await.unwrap();
        [second, process(&postgres).await.unwrap()] == [first; 2]
    })
    .await;
    rig.finish().await;
}

#[tokio::test]
async fn whoever_waits_for_a_connection_gets_the_next_that_is_free() {
    let rig = Rig::start().await;
    let postgres = pool(&rig, 2, None);
    let (kept, freed) = (postgres.acquire().await.unwrap(), postgres.acquire().await.unwrap());
    let (waited, ()) = tokio::join!(biased; process(&postgres), async { drop(freed) });
    waited.unwrap();
    drop(kept);
    rig.finish().await;
}

#[tokio::test]
async fn a_dropped_transaction_is_rolled_back_and_an_abandoned_statement_delays_no_other() {
    let rig = Rig::start().await;
    let postgres = pool(&rig, 4, None);
    let mut transaction = postgres.begin().await.unwrap();
    transaction.execute("SELECT pg_advisory_xact_lock(1), set_config('test.mark', 'set', true)").await.unwrap();
    drop(transaction);
    let mark = sqlx::query_scalar::<_, bool>("SELECT current_setting('test.mark', true) IS DISTINCT FROM 'set'");
    assert!(mark.fetch_one(&postgres).await.unwrap());

    let lock = locking(&rig, "SELECT pg_advisory_xact_lock(1)").await;
    process(&postgres).await.unwrap();
    timeout(Duration::from_millis(200), postgres.execute("SELECT pg_advisory_xact_lock(1)")).await.unwrap_err();
    process(&postgres).await.unwrap();
    lock.rollback().await.unwrap();
    rig.finish().await;
}

#[tokio::test]
async fn connections_whose_host_died_while_they_were_idle_are_replaced() {
    let mut rig = Rig::with().proxies().start().await;
    rig.stop_gateway(0).await;
    let postgres = pool(&rig, 4, Some(rig.postgres_link().address.port()));
    open(&postgres, 3).await;
    rig.postgres_link().set(Link::Dead);
    tokio::time::sleep(Duration::from_millis(600)).await;
    process(&postgres).await.unwrap_err();
    rig.postgres_link().set(Link::Up);
    eventually("every connection can be had", async || {
        join_all((0..4).map(|_| postgres.begin())).await.iter().all(Result::is_ok)
    })
    .await;
    rig.finish().await;
}
