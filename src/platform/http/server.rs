//! Accepts connections, and finishes their requests on shutdown.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Context;
use hyper::{
    Request, StatusCode,
    body::{Body, Incoming},
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::{rt::TokioIo, server::graceful::GracefulShutdown};
use tokio::{
    net::{TcpListener, TcpSocket},
    task::coop::unconstrained,
    time::MissedTickBehavior,
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Classified, RequestFilter,
    connections::{Connections, IDLE_CHECKS, Watched},
    connections_allowed,
};
use crate::platform::config::Limits;
use http_body_util::BodyExt;

/// Large, because many buyers connect at once. The kernel lowers this to its own limit.
const BACKLOG: u32 = 65_535;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// A client that does not read keeps its answer in memory, and is not closed to make room as an idle one is.
const LONGEST_WRITE: Duration = Duration::from_secs(30);
/// A refused request with a longer body may not have been read to its end, after which its connection is closed. The
/// answer says so, or a client would send its next request there and lose it.
const SHORT_BODY_BYTES: u64 = 4 << 10;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn bind(listen: &str) -> anyhow::Result<TcpListener> {
    let bound = async {
        let address = tokio::net::lookup_host(listen).await?.next().context("it has no address")?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        anyhow::Ok(socket.listen(BACKLOG)?)
    };
    bound.await.with_context(|| format!("cannot listen on {listen}"))
}

/// Serves until `stop`, then lets requests in flight finish.
pub async fn serve(listener: TcpListener, filter: RequestFilter, limits: Limits, stop: CancellationToken) {
    let (filter, idle) = (Arc::new(filter), Duration::from_secs(limits.idle_seconds.into()));
    let _probe = (limits.shed_after_ms > 0).then(|| {
        let (filter, longest_wait) = (filter.clone(), Duration::from_millis(limits.shed_after_ms.into()));
        AbortOnDropHandle::new(tokio::spawn(async move { filter.shedding.watch(longest_wait).await }))
    });
    let mut connections = Connections::new(connections_allowed(limits.max_connections));
    let shutdown = GracefulShutdown::new();
    let mut http = http1::Builder::new();
    // Without `writev`, hyper copies each body into a buffer of the connection, which stays as large as the largest.
    http.max_buf_size(MAX_HEADER_BYTES).writev(true);
    // `Watched` notices a client that hangs up. hyper's own check for that allocates a new buffer for every request.
    http.half_close(true);
    // In place of hyper's limit on the time for headers, which sets a timer for every request.
    let mut idle_checks = tokio::time::interval(idle / IDLE_CHECKS);
    idle_checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let accepted = tokio::select! {
            biased;
            () = stop.cancelled() => break,
            _ = idle_checks.tick() => {
                connections.check_idle();
                continue;
            }
            // Unconstrained, or under load tokio would let it accept only about a hundred connections each time it is polled.
            accepted = unconstrained(listener.accept()) => accepted,
        };
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        // Fails only for a peer that is already gone.
        _ = stream.set_nodelay(true);
        // hyper has no timeout for a client that stops reading.
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(idle.min(LONGEST_WRITE)));
        let filter = filter.clone();
        let at_the_limit = connections.spawn(|activity| {
            let socket = Watched { socket: Box::pin(stream), activity: activity.clone() };
            let service = service_fn(move |request: Request<Incoming>| {
                let (filter, activity) = (filter.clone(), activity.clone());
                async move {
                    let class = Classified::of(request.method(), request.uri().path());
                    // While it waits here, its connection may be closed to make room.
                    filter.shedding.give_way(class.route.priority()).await;
                    let answering = activity.answering();
                    let is_long = request.body().size_hint().lower() > SHORT_BODY_BYTES;
                    let mut response = filter.answer(peer.ip(), class, request).await;
                    if is_long && !response.status().is_success() || response.status() == StatusCode::PAYLOAD_TOO_LARGE
                    {
                        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                    }
                    // The closure keeps `answering` alive for as long as the body. `map_err` keeps the body's length.
                    Ok::<_, Infallible>(response.map(|body| {
                        body.map_err(move |error| {
                            let _until_the_body_ends = &answering;
                            error
                        })
                    }))
                }
            });
            shutdown.watch(http.serve_connection(TokioIo::new(socket), service))
        });
        if at_the_limit {
            // A connection that was closed to make room frees its file only when its task next runs.
            tokio::task::coop::consume_budget().await;
        }
    }
    drop(listener);
    if tokio::time::timeout(SHUTDOWN_TIMEOUT, shutdown.shutdown()).await.is_err() {
        tracing::warn!("some connections did not finish before shutdown");
    }
}
