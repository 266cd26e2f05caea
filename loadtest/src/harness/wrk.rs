//! Runs wrk, which is light enough to share two cores with what it measures.

use std::ffi::OsStr;

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::{Bench, Requests, Server};

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub connections: u32,
    pub seconds: u32,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Outcome {
    pub seconds: f64,
    /// Responses of any status.
    pub answered: f64,
    /// Responses of 400 and above.
    pub refused: f64,
    /// Requests that timed out, or whose connection failed.
    pub failed: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl Outcome {
    pub fn succeeded(&self) -> f64 {
        self.answered - self.refused
    }
}

/// Sends the requests in order, starting over at their end.
pub async fn replay(bench: &Bench, server: &Server, requests: &Requests, load: Load) -> anyhow::Result<Outcome> {
    script(bench, server, include_str!("../../lua/replay.lua"), requests.0.as_os_str(), load).await
}

/// Runs a wrk script, which gets `argument` in `init`.
pub async fn script(
    bench: &Bench,
    server: &Server,
    lua: &str,
    argument: &OsStr,
    load: Load,
) -> anyhow::Result<Outcome> {
    let file = bench.scratch.path().join(format!("{}.lua", uuid::Uuid::new_v4()));
    std::fs::write(&file, [lua, include_str!("../../lua/report.lua")].concat())?;
    let mut wrk = tokio::process::Command::new("wrk");
    wrk.args(["-t1", &format!("-c{}", load.connections), &format!("-d{}s", load.seconds), "--timeout=10s", "-s"]);
    let output = wrk.arg(file).arg(server.url("/")).arg("--").arg(argument).output().await.context("cannot run wrk")?;
    ensure!(output.status.success() && output.stderr.is_empty(), "wrk: {}", String::from_utf8_lossy(&output.stderr));
    let report = output.stdout.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    serde_json::from_slice(report).context("cannot read wrk's report")
}
