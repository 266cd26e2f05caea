//! Responses: JSON documents, and RFC 9457 problems for every failure.

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::domain::{Code, Failure, Fault, Refusal};

pub struct Json<T>(pub T);

impl<T: Serialize> Json<T> {
    pub fn to_bytes(&self) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::with_capacity(512);
        serde_json::to_writer(&mut body, &self.0).map_err(Failure::permanent)?;
        Ok(body)
    }
}

impl Json<()> {
    /// The response for a body that is JSON already, in the memory of the request's headers.
    pub fn reusing(mut headers: HeaderMap, body: Vec<u8>) -> Response {
        // A buffer with no room to spare needs no second allocation to become `Bytes`.
        let mut response = Response::new(Body::from(Bytes::from(body.into_boxed_slice())));
        headers.clear();
        *response.headers_mut() = headers;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        self.to_bytes().map(|body| Json::reusing(HeaderMap::new(), body)).into_response()
    }
}

/// Why a call failed. Programs read `code`. Bad input adds `field`; a refusal for stock adds `sku`,
/// `available` and `sale_state`.
#[derive(Serialize, ToSchema)]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    code: Code,
    detail: String,
    /// As in the `X-Request-Id` header.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(required = true, nullable = false)]
    request_id: Option<String>,
    #[serde(flatten)]
    #[schema(ignore)]
    facts: Map<String, Value>,
}

/// Why a request failed, for the log. Its response has it among its extensions.
#[derive(Clone)]
pub(super) struct Cause {
    pub code: Code,
    /// Only for a 5xx. Any other refusal may quote the request.
    pub reason: Option<Reason>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Reason {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Broken(Fault),
}

pub(super) fn is_problem(response: &Response) -> bool {
    response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/problem+json")
}

fn status(code: Code) -> StatusCode {
    use Code::*;
    match code {
        MalformedRequest | IdempotencyKeyMissing => StatusCode::BAD_REQUEST,
        InvalidToken | TokenExpired => StatusCode::UNAUTHORIZED,
        PaymentDeclined | PaymentFailed => StatusCode::PAYMENT_REQUIRED,
        ProofRequired | ChallengeRequired | Forbidden | InvalidCode | GroupOnly => StatusCode::FORBIDDEN,
        NotFound => StatusCode::NOT_FOUND,
        MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        SaleNotOpen | TokenSpent | NotAdmittedForItem | AllHeld | SoldOut | LimitReached | EntriesClosed
        | StillOnSale | AlreadyEntered | HoldEnded | AlreadyConfirmed | RequestInProgress | StockBelowCommitted
        | AlreadyRefunded | PaymentDisputed | PaymentReferenceUsed => StatusCode::CONFLICT,
        AlreadyCheckedIn | TicketVoid | NotCancellable => StatusCode::CONFLICT,
        SupplierRefused | PriceChanged => StatusCode::CONFLICT,
        CursorExpired => StatusCode::GONE,
        EditConflict => StatusCode::PRECONDITION_FAILED,
        TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        InvalidRequest | IdempotencyKeyReused => StatusCode::UNPROCESSABLE_ENTITY,
        RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self { code, detail, facts } = self;
        let status = status(code);
        let title = status.canonical_reason().unwrap_or_default();
        let cause = Cause { code, reason: status.is_server_error().then(|| Reason::Refused(detail.clone())) };
        // The filter adds the id.
        let (r#type, request_id) = ("about:blank", None);
        let problem = Problem { r#type, title, status: status.as_u16(), code, detail, request_id, facts: *facts };
        let mut response = (status, Json(problem)).into_response();
        response.extensions_mut().insert(cause);
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        match code {
            Code::RateLimited | Code::Unavailable => headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1")),
            Code::InvalidToken | Code::TokenExpired => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            _ => None,
        };
        response
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (code, fault) = match self {
            Self::Refused(refusal) => return refusal.into_response(),
            Self::Broken(ref fault) => (self.code(), fault.clone()),
        };
        let detail = if fault.transient {
            "a store is out of reach or busy; send the same request again shortly"
        } else {
            "something broke; the gateway's log has the cause"
        };
        let mut response = code.because(detail).into_response();
        response.extensions_mut().insert(Cause { code, reason: Some(Reason::Broken(fault)) });
        response
    }
}
