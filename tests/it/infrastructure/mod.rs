//! Selling on real infrastructure: logs that break, clocks that are wrong, copies of the database, failovers, poolers
//! and distant stores.

mod clocks;
mod connections;
pub mod copies;
mod expiry;
mod failover;
mod loads;
mod many_sales;
mod pgbouncer;
mod workers;

use std::net::SocketAddr;

use rushgate::sandbox::free_port;
use tokio::process::{Child, Command};

use crate::harness::{Api, Rig, eventually};

/// Starts a gateway as a process of its own, after `prepare` has had its command.
async fn serve(rig: &Rig, prepare: impl FnOnce(&mut Command) -> &mut Command) -> (Api, Child) {
    let (listen, mut command) = (SocketAddr::from(([127, 0, 0, 1], free_port().unwrap())), rig.command(&["serve"]));
    let child = prepare(command.env("RUSHGATE_LISTEN", listen.to_string())).spawn().unwrap();
    let api = Api::new(listen);
    eventually("it serves", async || api.get("/healthz").0.send().await.is_ok()).await;
    (api, child)
}

/// The value of one series, such as `rushgate_holds_total`.
async fn metric(api: &Api, series: &str) -> Option<f64> {
    let metrics = api.get("/metrics").admin().await.text;
    metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}
