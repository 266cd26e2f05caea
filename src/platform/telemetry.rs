//! Structured logs and Prometheus metrics, both one to a process.

use std::{backtrace::Backtrace, io::IsTerminal, sync::LazyLock};

use anyhow::Context;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use tracing_subscriber::EnvFilter;

use super::log_writer::{LogGuard, LogWriter};
use crate::platform::config::{LogFormat, LogSettings};

const SECONDS: &[f64] = &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0];
const ITEMS: &[f64] = &[1.0, 4.0, 16.0, 64.0, 256.0, 1024.0];

/// From now on, logging neither blocks nor fails.
pub fn start_logs(log: &LogSettings) -> anyhow::Result<LogGuard> {
    let filter = EnvFilter::try_new(&log.filter).context("bad settings: log.filter")?;
    let writer = LogWriter::to_stderr();
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(writer.clone());
    match log.format {
        LogFormat::Json => logs.json().flatten_event(true).init(),
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).with_target(false).init(),
    }
    // The default hook writes to standard error itself, and so may block.
    std::panic::set_hook(Box::new(|panic| tracing::error!(backtrace = %Backtrace::capture(), "{panic}")));
    Ok(LogGuard(writer))
}

/// Starts recording on first use. Metrics that were created before that stay silent.
pub fn metrics() -> &'static PrometheusHandle {
    static HANDLE: LazyLock<PrometheusHandle> = LazyLock::new(|| {
        PrometheusBuilder::new()
            .set_buckets(SECONDS)
            .and_then(|builder| builder.set_buckets_for_metric(Matcher::Suffix("_items".to_owned()), ITEMS))
            .and_then(PrometheusBuilder::install_recorder)
            .expect("the buckets are not empty and no other recorder is installed")
    });
    &HANDLE
}
