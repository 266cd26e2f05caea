//! Sends reserves at a fixed rate whatever the answers do, and times each from when it was due, so
//! that a stall counts against every request that it delayed.

use std::{cell::Cell, time::Duration};

use anyhow::{Context, ensure};
use futures_util::{TryStreamExt, stream::FuturesUnordered};
use hdrhistogram::Histogram;
use reqwest::Method;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::Instant,
};

use crate::{
    compare::{ONE_HOT, sale_id},
    harness::{Bench, Server},
};

const CONNECTIONS: usize = 1000;

pub struct Paced {
    pub p99_ms: f64,
    /// The bound of the gateway's histogram bucket that holds it.
    pub lag_p99_ms: f64,
}

pub async fn run(bench: &Bench, server: &Server, rate: f64, time: Duration) -> anyhow::Result<Paced> {
    let (buyers, sale, count) = (bench.buyers(), sale_id(), (rate * time.as_secs_f64()) as usize);
    let requests: Vec<String> = (0..=count).map(|number| buyers.reserve(&sale, number, ONE_HOT)).collect();
    let mut connections = Vec::new();
    for _ in 0..CONNECTIONS {
        connections.push(TcpStream::connect(server.address).await?);
    }
    // The sale's first load is not what this measures.
    call(&mut connections[0], &requests[count]).await?;

    let (next, began) = (Cell::new(0), Instant::now());
    let client = async |mut connection: TcpStream| {
        let mut micros = Vec::new();
        while let Some(request) = requests[..count].get(next.get()) {
            let due = began + Duration::from_secs_f64(next.replace(next.get() + 1) as f64 / rate);
            tokio::time::sleep_until(due).await;
            call(&mut connection, request).await?;
            micros.push(due.elapsed().as_micros() as u64);
        }
        anyhow::Ok(micros)
    };
    let micros = connections.into_iter().map(client).collect::<FuturesUnordered<_>>().try_concat().await?;
    let mut latencies = Histogram::<u64>::new(3)?;
    micros.into_iter().try_for_each(|micros| latencies.record(micros))?;
    server.caught_up("bench").await?;
    let metrics = server.admin(Method::GET, "/metrics", None).await?;
    let paced = Paced { p99_ms: latencies.value_at_quantile(0.99) as f64 / 1e3, lag_p99_ms: lag_p99(&metrics)? * 1e3 };
    eprintln!(
        "open loop at {rate:.0} a second: p99 {:.1} ms, ledger lag p99 under {} ms",
        paced.p99_ms, paced.lag_p99_ms
    );
    Ok(paced)
}

/// An HTTP client would take the CPU that the servers need. The gateway writes an answer in one
/// piece, and a reservation ends with a brace.
pub async fn call(connection: &mut TcpStream, request: &str) -> anyhow::Result<()> {
    connection.write_all(request.as_bytes()).await?;
    let mut answer = [0; 1024];
    let length = connection.read(&mut answer).await?;
    let answer = &answer[..length];
    ensure!(answer.starts_with(b"HTTP/1.1 201") && answer.ends_with(b"}"), "{}", String::from_utf8_lossy(answer));
    Ok(())
}

fn lag_p99(metrics: &str) -> anyhow::Result<f64> {
    let bucket = |line: &str| {
        let (bound, count) = line.strip_prefix("rushgate_ledger_lag_seconds_bucket{le=\"")?.split_once("\"} ")?;
        bound.parse::<f64>().ok().zip(count.parse::<f64>().ok())
    };
    let buckets: Vec<(f64, f64)> = metrics.lines().filter_map(bucket).collect();
    let all = buckets.last().context("no ledger lag in /metrics")?.1;
    Ok(buckets.iter().find(|(_, count)| *count >= 0.99 * all).map_or(f64::INFINITY, |(bound, _)| *bound))
}
