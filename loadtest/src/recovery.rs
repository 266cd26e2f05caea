//! Times how soon a large sale grants holds again once a lost store is back, on default settings.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::ensure;
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::{net::TcpStream, time::sleep};

use crate::{
    compare::{ONE_HOT, hot_sale, sale_id},
    harness::{Bench, Server},
    open_loop::call,
};

const CONNECTIONS: usize = 256;
const OUTAGE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// The holds in the sale at each round, rising
    #[arg(default_values_t = [100_000, 1_000_000])]
    holds: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Loss {
    RedisKilled,
    RedisFlushed,
    RedisBackEmpty,
    PostgresKilled,
    /// While it loads the sale into an empty Redis, so that another must wait out its lease.
    GatewayKilledReloading,
}

pub async fn run(Arguments { holds }: Arguments) -> anyhow::Result<()> {
    use Loss::*;
    let mut bench = Bench::start().await?;
    let mut server = bench.gateway("").await?;
    let mut document = hot_sale();
    document["hold_seconds"] = json!(3600);
    server.put_sale("bench", &document).await?;
    let (mut buyers, sale, next) = (bench.buyers(), sale_id(), Cell::new(0));
    buyers.named = true;
    let reserve = || buyers.reserve(&sale, next.replace(next.get() + 1), ONE_HOT);

    println!("| Holds | Loss | Store's own restart, s | Then selling after, s |\n|--:|---|--:|--:|");
    for holds in holds {
        let fill = async || {
            let mut connection = TcpStream::connect(server.address).await?;
            while next.get() < holds {
                call(&mut connection, &reserve()).await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..CONNECTIONS).map(|_| fill())).await?;
        for loss in [RedisKilled, RedisFlushed, RedisBackEmpty, PostgresKilled, GatewayKilledReloading] {
            let restart = loss.suffer(&mut bench, &mut server).await?.as_secs_f64();
            let (back, request) = (Instant::now(), reserve());
            while call(&mut TcpStream::connect(server.address).await?, &request).await.is_err() {
                ensure!(back.elapsed().as_secs() < 120, "selling does not resume after {loss:?}");
                sleep(Duration::from_millis(20)).await;
            }
            println!("| {holds} | {loss:?} | {restart:.2} | {:.2} |", back.elapsed().as_secs_f64());
        }
        let rows = bench.number("SELECT count(*) FROM reservations WHERE status = 'held'").await?;
        ensure!(rows as usize == next.get(), "{} holds were granted and {rows} have a row", next.get());
        bench.command(&["audit", "bench"]).await?;
    }
    Ok(())
}

impl Loss {
    /// Returns once what was lost answers again, with the time that it took to start.
    async fn suffer(self, bench: &mut Bench, server: &mut Server) -> anyhow::Result<Duration> {
        match self {
            Self::RedisKilled | Self::RedisBackEmpty => bench.redis.kill(),
            Self::PostgresKilled => bench.postgres.kill(),
            Self::RedisFlushed | Self::GatewayKilledReloading => bench.redis.ask(&["FLUSHALL", "ASYNC"]).await?,
        }
        match self {
            Self::RedisFlushed => return Ok(Duration::ZERO),
            Self::GatewayKilledReloading => {
                while bench.number("SELECT count(*) FROM leases").await? == 0 {
                    sleep(Duration::from_millis(5)).await;
                }
                server.process.kill();
            }
            _ => sleep(OUTAGE).await,
        }
        if matches!(self, Self::RedisBackEmpty) {
            std::fs::remove_dir_all(bench.redis.folder().join("appendonlydir"))?;
        }
        let began = Instant::now();
        match self {
            Self::PostgresKilled => bench.postgres.restart().await?,
            Self::GatewayKilledReloading => *server = bench.gateway("").await?,
            _ => bench.redis.restart().await?,
        }
        Ok(began.elapsed())
    }
}
