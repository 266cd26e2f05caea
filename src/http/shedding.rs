//! Turns away joins, then polls, while the gateway has more work than it can do, so that buyers
//! who were admitted, and operators, are still served.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

use axum::{
    http::{HeaderValue, Method, header},
    response::{IntoResponse, Response},
};

use crate::domain::Code;

const PROBE_INTERVAL: Duration = Duration::from_millis(25);

/// Pressure is milliseconds spent overloaded, less half of those spent well. One stall adds at
/// most this much, and this much sheds nothing.
const TOLERATED: u32 = 500;
/// From shedding none of a kind of call to shedding all of it.
const RAMP: u32 = 1000;
/// A tenth of the polls always get through, so the line never stops.
const MAX_PRESSURE: u32 = TOLERATED + RAMP + RAMP * 9 / 10;

#[derive(Default)]
pub struct Shedding {
    pressure: AtomicU32,
}

impl Shedding {
    /// Queues for a thread like any request, and so learns how long requests wait for one. That
    /// finds the limit of any machine without a setting for it.
    pub async fn watch(&self, longest_wait: Duration) {
        let gauge = metrics::gauge!("rushgate_shedding");
        loop {
            let began = Instant::now();
            tokio::time::sleep(PROBE_INTERVAL).await;
            let took = began.elapsed();
            let before = self.pressure.load(Ordering::Relaxed);
            let pressure = next_pressure(before, took, took > PROBE_INTERVAL + longest_wait);
            self.pressure.store(pressure, Ordering::Relaxed);
            gauge.set(f64::from(pressure.saturating_sub(TOLERATED)) / f64::from(MAX_PRESSURE - TOLERATED));
        }
    }

    pub fn sheds(&self, method: &Method, path: &str) -> bool {
        let pressure = self.pressure.load(Ordering::Relaxed);
        pressure > TOLERATED
            && shed_from(method, path).is_some_and(|from| pressure > from + rand::random_range(0..RAMP))
    }
}

fn next_pressure(pressure: u32, took: Duration, late: bool) -> u32 {
    let ms = took.as_millis().min(TOLERATED.into()) as u32;
    if late { (pressure + ms).min(MAX_PRESSURE) } else { pressure.saturating_sub(ms / 2) }
}

/// The pressure at which this call begins to be shed, if it ever is.
fn shed_from(method: &Method, path: &str) -> Option<u32> {
    let call = path.strip_prefix("/v1/sales/").and_then(|rest| rest.split_once('/')).map(|(_, call)| call);
    match (method, call) {
        (&Method::POST, Some("queue")) | (&Method::GET, Some("availability")) => Some(TOLERATED),
        (&Method::GET, Some("queue")) => Some(TOLERATED + RAMP),
        _ => (path == "/v1/search").then_some(TOLERATED),
    }
}

/// The waits differ, so that those turned away do not all come back together.
pub fn refusal() -> Response {
    let mut response = Code::Unavailable.because("the gateway is overloaded; a place in line is kept").into_response();
    response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(rand::random_range(2..=8_u32)));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a thousand such calls, after this many late probes.
    fn shed(late_probes: u32, method: Method, path: &str) -> usize {
        let pressure = (0..late_probes).fold(0, |pressure, _| next_pressure(pressure, Duration::from_secs(9), true));
        let shedding = Shedding { pressure: pressure.into() };
        (0..1000).filter(|_| shedding.sheds(&method, path)).count()
    }

    #[test]
    fn one_stall_sheds_nothing_then_joins_go_before_polls() {
        let queue = "/v1/sales/drop/queue";
        assert_eq!(shed(1, Method::POST, queue), 0);
        assert_eq!((shed(3, Method::POST, queue), shed(3, Method::GET, queue)), (1000, 0));
        assert!((700..1000).contains(&shed(99, Method::GET, queue)));
    }

    #[test]
    fn buying_and_operating_are_never_shed() {
        for (method, path) in [
            (Method::POST, "/v1/sales/queue/reservations"),
            (Method::POST, "/v1/sales/drop/reservations/1/checkout"),
            (Method::GET, "/v1/sales/drop/gate"),
            (Method::DELETE, "/v1/sales/drop/queue"),
            (Method::POST, "/v1/admin/sales/drop/reservations/1/confirm"),
            (Method::PATCH, "/v1/admin/sales/drop/admission"),
        ] {
            assert_eq!(shed(99, method, path), 0, "{path}");
        }
    }

    #[test]
    fn shedding_ends_within_seconds_of_the_overload() {
        let calm = (0..160).fold(MAX_PRESSURE, |pressure, _| next_pressure(pressure, PROBE_INTERVAL, false));
        assert!(calm <= TOLERATED);
    }
}
