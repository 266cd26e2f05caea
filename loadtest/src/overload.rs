//! Buys and pauses while a crowd asks for five times what the gateway can do.
//!
//! A generator on the same machine cannot outrun a gateway at full speed, so the gateway is stopped
//! for three quarters of the time, in slices of a few milliseconds.

use std::{
    cell::Cell,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, ensure};
use futures_util::{TryStreamExt, stream::FuturesUnordered};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    compare::{ONE_HOT, hot_sale, sale_id},
    harness::{ADMIN_KEY, Bench, Server, allow_connections, median, peak_memory_bytes, raw_request},
};

const QUEUE: &str = "/v1/sales/bench/queue";
const POLLS_A_JOIN: usize = 3;
const MOST_PURCHASES: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 15_000)]
    connections: u32,
    #[arg(long, default_value_t = 15)]
    seconds: u64,
}

pub async fn run(Arguments { connections, seconds }: Arguments) -> anyhow::Result<()> {
    allow_connections(connections)?;
    let bench = Bench::start().await?;
    let server = bench.gateway("").await?;
    let mut document = hot_sale();
    document["admission"] = json!({ "min_rate": 100, "max_rate": 100 });
    server.put_sale("bench", &document).await?;
    let megabytes = || peak_memory_bytes(&server).map(|bytes| bytes / 1e6);

    let mut clients = Vec::new();
    for _ in 0..connections {
        let mut stream = TcpStream::connect(server.address).await?;
        let place = call(&mut stream, &raw_request("POST", QUEUE, "", "")).await?;
        let bearer =
            format!("Authorization: Bearer {}\r\n", between(&place, "\"ticket\":\"", '"').context(place.clone())?);
        clients.push((stream, raw_request("GET", QUEUE, &bearer, "")));
    }
    println!("{connections} connections are open, in {:.0} MB", megabytes()?);

    let _throttle = Throttle::start(&server);
    let calm = Crowd::new(Duration::ZERO, false, Duration::from_secs(3));
    calm.send(&mut clients[..256]).await?;
    let capacity = calm.served() / 3.0;
    let gap = Duration::from_secs_f64(f64::from(connections) / (5.0 * capacity));
    println!("Capacity is {capacity:.0} joins and polls a second, so each client wants a call every {gap:.0?}\n");

    println!(
        "| Crowd | Served/s | Joins shed | Polls shed | Reserve, ms | Confirm, ms | Pause, ms | Of those, failed | Peak MB |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (round, obeys) in [true, false, false].into_iter().enumerate() {
        let (crowd, buyers) = (Crowd::new(gap, obeys, Duration::from_secs(seconds)), bench.buyers());
        let first = 100_000_000 + round * MOST_PURCHASES;
        let reserves =
            (first..first + MOST_PURCHASES).map(|number| buyers.reserve(&sale_id(), number, ONE_HOT)).collect();
        let (address, until) = (server.address, crowd.until);
        // On a thread of its own, so that it does not wait behind the crowd in this process too.
        let shop = tokio::task::spawn_blocking(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(shop(address, reserves, until))
        });
        crowd.send(&mut clients).await?;
        let (times, failed) = shop.await??;
        let calls: usize = times.iter().map(Vec::len).sum();
        let [reserve, confirm, pause] = times
            .map(|ms| format!("{:.0} / {:.0}", median(ms.iter().copied()), ms.iter().copied().fold(0.0, f64::max)));
        let [joins, polls] =
            crowd.counts.each_ref().map(|[served, shed]| 100.0 * shed.get() / (served.get() + shed.get()));
        println!(
            "| {} Retry-After | {:.0} | {joins:.0}% | {polls:.0}% | {reserve} | {confirm} | {pause} | {failed} of {calls} | {:.0} |",
            if obeys { "Obeys" } else { "Ignores" },
            crowd.served() / seconds as f64,
            megabytes()?,
        );
    }
    println!("\nTimes are the median and the longest.");
    bench.command(&["audit", "bench"]).await.map(drop)
}

struct Crowd {
    gap: Duration,
    obeys: bool,
    until: Instant,
    /// Served and shed, of joins and of polls.
    counts: [[Cell<f64>; 2]; 2],
}

impl Crowd {
    fn new(gap: Duration, obeys: bool, lasts: Duration) -> Self {
        Self { gap, obeys, until: Instant::now() + lasts, counts: Default::default() }
    }

    fn served(&self) -> f64 {
        self.counts.iter().map(|[served, _]| served.get()).sum()
    }

    /// A connection that the gateway closes ends the benchmark.
    async fn send(&self, clients: &mut [(TcpStream, String)]) -> anyhow::Result<()> {
        let (join, count) = (raw_request("POST", QUEUE, "", ""), clients.len());
        let client = async |(mut number, (stream, poll)): (usize, &mut (TcpStream, String))| {
            let mut due = Instant::now() + self.gap.mul_f64(number as f64 / count as f64);
            while due < self.until {
                sleep_until(due).await;
                number += 1;
                let polls = number % (POLLS_A_JOIN + 1) > 0;
                let answer = call(stream, if polls { poll } else { &join }).await?;
                let wait = between(&answer, "retry-after: ", '\r').map(str::parse).transpose()?;
                ensure!(answer.starts_with(if wait.is_some() { "HTTP/1.1 503" } else { "HTTP/1.1 200" }), "{answer}");
                self.counts[usize::from(polls)][usize::from(wait.is_some())].update(|count| count + 1.0);
                let wait = Duration::from_secs(wait.filter(|_| self.obeys).unwrap_or(0));
                due = (due + self.gap).max(Instant::now() + wait);
            }
            Ok(())
        };
        clients.iter_mut().enumerate().map(client).collect::<FuturesUnordered<_>>().try_collect().await
    }
}

/// Reserves, confirms, and pauses or resumes, each on a new connection and never retried. Gives
/// the times of each in milliseconds, and how many failed.
async fn shop(address: SocketAddr, reserves: Vec<String>, until: Instant) -> anyhow::Result<([Vec<f64>; 3], usize)> {
    let (mut times, mut failed) = ([Vec::new(), Vec::new(), Vec::new()], 0);
    let admin = |method: &str, path: &str, json: &str| {
        raw_request(
            method,
            &format!("/v1/admin/sales/bench/{path}"),
            &format!("Authorization: Bearer {ADMIN_KEY}\r\n"),
            json,
        )
    };
    let mut timed = async |kind: usize, request: &str| {
        let began = Instant::now();
        let answer = call(&mut TcpStream::connect(address).await?, request).await?;
        times[kind].push(began.elapsed().as_secs_f64() * 1e3);
        failed += usize::from(!answer.starts_with("HTTP/1.1 20"));
        anyhow::Ok(answer)
    };
    for (number, reserve) in reserves.iter().enumerate().take_while(|_| Instant::now() < until) {
        if let Some(id) = between(&timed(0, reserve).await?, "\"id\":\"", '"') {
            let paid = json!({ "payment_reference": id }).to_string();
            timed(1, &admin("POST", &format!("reservations/{id}/confirm"), &paid)).await?;
        }
        timed(2, &admin("PATCH", "admission", &json!({ "paused": number % 2 == 0 }).to_string())).await?;
        sleep(Duration::from_millis(20)).await;
    }
    Ok((times, failed))
}

/// The gateway writes a small answer in one piece.
async fn call(stream: &mut TcpStream, request: &str) -> anyhow::Result<String> {
    stream.write_all(request.as_bytes()).await?;
    let mut answer = Vec::with_capacity(4096);
    ensure!(stream.read_buf(&mut answer).await? > 0, "the gateway closed a connection");
    Ok(String::from_utf8(answer)?)
}

fn between<'a>(text: &'a str, start: &str, end: char) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// Lets the gateway run for a quarter of the time, until dropped.
struct Throttle(Arc<AtomicBool>, Option<std::thread::JoinHandle<()>>);

impl Throttle {
    fn start(server: &Server) -> Self {
        let (pid, over) = (Pid::from_raw(server.process.pid().cast_signed()), Arc::new(AtomicBool::new(false)));
        let seen = over.clone();
        let thread = std::thread::spawn(move || {
            while !seen.load(Ordering::Relaxed) {
                for (signal, ms) in [(Signal::SIGSTOP, 6), (Signal::SIGCONT, 2)] {
                    _ = kill(pid, signal);
                    std::thread::sleep(Duration::from_millis(ms));
                }
            }
        });
        Self(over, Some(thread))
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
        _ = self.1.take().map(std::thread::JoinHandle::join);
    }
}
