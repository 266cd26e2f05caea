//! The private servers: passwords, data that lasts, and no process left behind.

use nix::{sys::signal::kill, unistd::Pid};
use rushgate::sandbox::{Disk, PostgresServer, RedisServer, Scratch};
use sqlx::{Connection, Executor, PgConnection};

fn runs(pid: u32) -> bool {
    kill(Pid::from_raw(pid.cast_signed()), None).is_ok()
}

#[tokio::test]
async fn redis_needs_its_password_and_keeps_its_data_through_a_kill_and_a_stop() {
    let scratch = Scratch::new().unwrap();
    let mut redis = RedisServer::start(scratch.path(), Disk::Fsync, "").await.unwrap();
    let mut stranger = redis::Client::open(format!("redis://{}", redis.address())).unwrap();
    assert!(redis::cmd("PING").exec(&mut stranger).is_err());

    redis.ask::<()>(&["SET", "kept", "yes"]).await.unwrap();
    redis.restart().await.unwrap();
    let pid = redis.pid();
    drop(redis);
    assert!(!runs(pid));
    let redis = RedisServer::start(scratch.path(), Disk::Fsync, "").await.unwrap();
    assert_eq!(redis.ask::<String>(&["GET", "kept"]).await.unwrap(), "yes");
}

#[tokio::test]
async fn postgres_needs_its_password_and_keeps_its_data_through_a_kill_and_a_stop() {
    let scratch = Scratch::new().unwrap();
    let mut postgres = PostgresServer::start(scratch.path(), Disk::Skip, &[]).await.unwrap();
    assert!(
        PgConnection::connect(&format!("postgres://rushgate:guess@{}/postgres", postgres.address())).await.is_err()
    );

    let mut connection = PgConnection::connect(&postgres.database("shop").await.unwrap()).await.unwrap();
    connection.execute("CREATE TABLE kept AS SELECT 7 AS number").await.unwrap();
    postgres.restart().await.unwrap();
    let pid = postgres.pid();
    drop(postgres);
    assert!(!runs(pid));
    let postgres = PostgresServer::start(scratch.path(), Disk::Skip, &[]).await.unwrap();
    let mut connection = PgConnection::connect(&postgres.database("shop").await.unwrap()).await.unwrap();
    assert_eq!(sqlx::query_scalar::<_, i32>("SELECT * FROM kept").fetch_one(&mut connection).await.unwrap(), 7);
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let scratch = Scratch::new().unwrap();
    let error = RedisServer::start(scratch.path(), Disk::Skip, "maxmemory plenty").await.err().unwrap();
    assert!(format!("{error:#}").contains("maxmemory plenty"), "{error:#}");
}
