//! Accepts connections, and finishes their requests on shutdown.

use std::{convert::Infallible, net::IpAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use axum::response::Response;
use futures_util::FutureExt;
use hyper::{
    Request, StatusCode,
    body::{Body, Incoming},
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    task::coop::unconstrained,
    time::MissedTickBehavior,
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    RequestFilter,
    connections::{Activity, Connections, IDLE_CHECKS, Watched},
    connections_allowed,
};
use crate::platform::config::Limits;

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
        let at_the_limit = connections.spawn(|activity| serve_one(stream, peer.ip(), filter.clone(), activity));
        if at_the_limit {
            // A connection that was closed to make room frees its file only when its task next runs.
            tokio::task::coop::consume_budget().await;
        }
    }
    drop(listener);
    if tokio::time::timeout(SHUTDOWN_TIMEOUT, connections.close_all()).await.is_err() {
        tracing::warn!("some connections did not finish before shutdown");
    }
}

async fn serve_one(
    stream: TimeoutWriter<TcpStream>,
    peer: IpAddr,
    filter: Arc<RequestFilter>,
    activity: Arc<Activity>,
) {
    let socket = TokioIo::new(Watched { socket: Box::pin(stream), activity: activity.clone() });
    let service = service_fn(|request: Request<Incoming>| {
        let is_long = request.body().size_hint().lower() > SHORT_BODY_BYTES;
        filter
            .answer(peer, &activity, request)
            .map(move |response| Ok::<_, Infallible>(warn_of_close(response, is_long)))
    });
    let mut connection = pin!(
        http1::Builder::new()
            .max_buf_size(MAX_HEADER_BYTES)
            // Without this, hyper copies each body into a buffer of the connection, which stays as large as the largest.
            .writev(true)
            // `Watched` notices a client that hangs up. hyper's own check allocates a new buffer for every request.
            .half_close(true)
            .serve_connection(socket, service)
    );
    if activity.until_closing(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}

fn warn_of_close(mut response: Response, has_long_request: bool) -> Response {
    if has_long_request && !response.status().is_success() || response.status() == StatusCode::PAYLOAD_TOO_LARGE {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
