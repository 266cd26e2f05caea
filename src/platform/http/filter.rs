//! What happens to every request before and after its route: its key, the address limit, shedding, CORS,
//! caching, counting and logging. It is one function because a stack of layers costs more per request.

use std::{convert::Infallible, future::ready, net::IpAddr, sync::Arc};

use axum::{
    Router,
    body::{Body, HttpBody},
    http::{HeaderMap, HeaderValue, Request, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, future::BoxFuture};
use hyper::body::Incoming;
use metrics::Counter;
use tower::{Service, ServiceExt};
use tower_http::cors::CorsLayer;

use super::{
    AddressLimit, Caller, Classified, FastRoute, KeyRing, RequestLog, Route, RouteTable, SaleCall, bearer,
    connections::Activity,
    keys::missing_key,
    problem::is_problem,
    shedding::{self, Shedding},
};
use crate::domain::{Code, Refusal};

/// Makes the page that a browser shows in place of a problem document.
pub type ErrorPages = Box<dyn Fn(&Uri, &HeaderMap, StatusCode) -> Response + Send + Sync>;

/// What decides whether a request may reach its route.
pub struct Guards {
    pub keys: KeyRing,
    pub routes: Arc<RouteTable>,
    pub addresses: Arc<AddressLimit>,
}

pub struct RequestFilter {
    router: Router,
    error_pages: ErrorPages,
    fast_routes: Vec<FastRoute>,
    cors: CorsLayer,
    guards: Guards,
    log: RequestLog,
    pub(super) shedding: Shedding,
    /// By the first digit of the status.
    responses: [Counter; 5],
}

impl RequestFilter {
    pub fn new(
        router: Router,
        error_pages: ErrorPages,
        fast_routes: Vec<FastRoute>,
        cors: CorsLayer,
        guards: Guards,
        log: RequestLog,
    ) -> Self {
        let router = router
            .fallback(async || Code::NotFound.because("no such path; /openapi.json lists them"))
            .method_not_allowed_fallback(async || Code::MethodNotAllowed.because("this path does not take that method"))
            // Builds each route now instead of on every request.
            .with_state(());
        let responses = ["1xx", "2xx", "3xx", "4xx", "5xx"]
            .map(|class| metrics::counter!("rushgate_responses_total", "status" => class));
        Self { router, error_pages, fast_routes, cors, guards, log, shedding: Shedding::default(), responses }
    }

    #[expect(clippy::manual_async_fn, reason = "an `async fn` would keep room for a second copy of the request")]
    pub(super) fn answer(
        &self,
        peer: IpAddr,
        connection: &Arc<Activity>,
        mut request: Request<Incoming>,
    ) -> impl Future<Output = Response> {
        async move {
            let class = Classified::of(request.method(), request.uri().path());
            // While it waits here, its connection may be closed to make room.
            self.shedding.give_way(class.route.priority()).await;
            connection.begin_answer();
            let mut record = self.log.begin(class.route, &request);
            if class.route.needs_key()
                && let Ok(Some(key)) = bearer(request.headers())
            {
                record.caller = match self.guards.keys.find(key) {
                    None => Box::pin(self.guards.keys.find_new(key)).await,
                    known => known,
                };
                if let Some(caller) = &record.caller {
                    request.extensions_mut().insert(caller.clone());
                }
            }
            let mut response = record.span.around(self.respond(peer, class, request)).await;
            // An answer is personal unless its route says that it may be shared.
            response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
            self.responses[usize::from(response.status().as_u16() / 100).clamp(1, 5) - 1].increment(1);
            self.log.end(record, &mut response);
            connection.end_answer(response.body_mut());
            response
        }
    }

    /// Boxed, so that what is kept for each connection and moved for each request stays small.
    fn respond(&self, peer: IpAddr, class: Classified, mut request: Request<Incoming>) -> BoxFuture<'_, Response> {
        if matches!(class.route, Route::BuyerPage | Route::OrderLookup)
            || (class.route == Route::Other && accepts_html(request.headers()))
        {
            return self.page(peer, class, request);
        }
        if !(class.route.allows_cors() && request.headers().contains_key(header::ORIGIN)) {
            return self.route(peer, class, request);
        }
        request.extensions_mut().insert(class.clone());
        let route = tower::service_fn(move |request| self.route(peer, class.clone(), request).map(Ok::<_, Infallible>));
        tower::Layer::layer(&self.cors, route).oneshot(request).map(|Ok(response)| response).boxed()
    }

    fn page(&self, peer: IpAddr, class: Classified, request: Request<Incoming>) -> BoxFuture<'_, Response> {
        let (uri, headers) = (request.uri().clone(), request.headers().clone());
        let as_page = move |mut response: Response| {
            // A script that asks for a file of messages needs the problem itself.
            if !is_problem(&response) || uri.path().ends_with(".json") {
                return response;
            }
            let mut page = (self.error_pages)(&uri, &headers, response.status());
            page.headers_mut()
                .extend(response.headers().get(header::RETRY_AFTER).map(|wait| (header::RETRY_AFTER, wait.clone())));
            *page.extensions_mut() = std::mem::take(response.extensions_mut());
            page
        };
        self.route(peer, class, request).map(as_page).boxed()
    }

    fn route(&self, peer: IpAddr, class: Classified, mut request: Request<Incoming>) -> BoxFuture<'static, Response> {
        if let Err(refusal) = self.check(peer, class.route, &mut request) {
            ready(refusal.into_response()).boxed()
        } else if self.shedding.sheds(class.route.priority()) {
            ready(shedding::refusal()).boxed()
        } else if let Some((fast_route, sale)) = FastRoute::find(&self.fast_routes, class) {
            (fast_route.handler)(
                sale,
                request.map(|body| if body.is_end_stream() { Body::empty() } else { Body::new(body) }),
            )
        } else {
            self.router.clone().call(request).map(|Ok(response)| response).boxed()
        }
    }

    fn check(&self, peer: IpAddr, route: Route, request: &mut Request<Incoming>) -> Result<(), Refusal> {
        let Guards { routes, addresses, .. } = &self.guards;
        if let Some(caller) = request.extensions().get::<Caller>() {
            return routes.authorise(caller, request.method(), request.uri().path());
        } else if !route.is_limited_by_address() {
            return Ok(());
        }
        let client = addresses.client(peer, request.headers());
        if matches!(route, Route::Sale(SaleCall::Join | SaleCall::Enter)) {
            request.extensions_mut().insert(client);
        }
        if !addresses.allows(client) {
            Err(Code::RateLimited.because("too many requests from this address"))
        } else if route == Route::SignIn && !addresses.allows_sign_in(client) {
            Err(Code::RateLimited.because("too many sign-ins from this address"))
        } else if route == Route::OrderLookup && !addresses.allows_order_lookup(client) {
            Err(Code::RateLimited.because("too many requests for orders from this address"))
        } else if route.needs_key() {
            Err(missing_key())
        } else {
            Ok(())
        }
    }
}

fn accepts_html(headers: &HeaderMap) -> bool {
    headers.get(header::ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"text/html"))
}
