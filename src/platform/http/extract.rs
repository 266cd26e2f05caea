//! Reads the parts of a request, refusing with a problem document that names the cause.

use std::time::Duration;

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::FromRequestParts,
    http::{HeaderMap, HeaderName, header, request::Parts},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use super::DOCUMENT_BYTES;
use crate::domain::{Code, IdempotencyKey, Refusal, parse};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A body gets this long to arrive, and one second more for each `SLOWEST_BYTES_PER_SECOND` it may have.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const SLOWEST_BYTES_PER_SECOND: usize = 256 << 10;

/// Path parameters. An id that cannot exist is not found.
pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(ids)) => Ok(Self(ids)),
            Err(_) => Err(Code::NotFound.because("nothing has the id in this path")),
        }
    }
}

/// A parameter that is empty, as a form sends it, counts as absent.
pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        url_encoded(parts.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}

/// Reads a query or a posted form, leaving out what is empty.
pub fn url_encoded<T: DeserializeOwned>(text: &[u8]) -> Result<T, Refusal> {
    let is_filled = |pair: &&[u8]| pair.iter().position(|byte| *byte == b'=').is_none_or(|at| at + 1 < pair.len());
    let text = text.split(|byte| *byte == b'&').filter(is_filled).collect::<Vec<_>>().join(&b'&');
    let read =
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(&text)));
    read.map_err(|error| parse::refusal(&error))
}

/// The Bearer credential, if an `Authorization` header was sent.
pub fn bearer(headers: &HeaderMap) -> Result<Option<&str>, Refusal> {
    let Some(value) = headers.get(header::AUTHORIZATION) else { return Ok(None) };
    // `HeaderValue::to_str` would check one byte at a time.
    let text = str::from_utf8(value.as_bytes()).ok().filter(|text| text.is_ascii());
    match text.and_then(|text| text.split_at_checked("bearer ".len())) {
        Some((scheme, credential)) if scheme.eq_ignore_ascii_case("bearer ") => Ok(Some(credential.trim_ascii_start())),
        _ => Err(Code::InvalidToken.because("the Authorization header must be `Bearer <token>`")),
    }
}

/// The versions that `If-Match` allows, unless it is absent or `*`. A tag that is not one of ours
/// matches none. Proxies that compress weaken tags, so `W/` is ignored.
pub fn if_match(headers: &HeaderMap) -> Option<Vec<i64>> {
    let version = |tag: &str| tag.trim().trim_start_matches("W/").trim_matches('"').parse().ok();
    let tags = headers.get(header::IF_MATCH).filter(|tags| *tags != "*")?;
    Some(tags.to_str().unwrap_or_default().split(',').filter_map(version).collect())
}

/// The `Idempotency-Key` header, quoted or bare.
pub fn idempotency_key(headers: &HeaderMap) -> Result<IdempotencyKey, Refusal> {
    let invalid = |why: &str| Refusal::invalid("Idempotency-Key", why);
    let sent = headers.get(IDEMPOTENCY_KEY).map_or(Ok(""), |value| value.to_str());
    let sent = sent.map_err(|_| invalid("must be printable ASCII"))?;
    match sent.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(sent) {
        "" => {
            Err(Code::IdempotencyKeyMissing
                .because("send a random Idempotency-Key header, and the same one on a retry"))
        }
        key => key.parse().map_err(|why: String| invalid(&why)),
    }
}

pub async fn json_body<T: DeserializeOwned>(body: Body, max_bytes: usize) -> Result<T, Refusal> {
    parse::bytes(&bytes_body(body, max_bytes).await?)
}

pub async fn bytes_body(body: Body, max_bytes: usize) -> Result<Bytes, Refusal> {
    let too_large = || Code::TooLarge.because(format!("the body may have at most {max_bytes} bytes"));
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    let time_limit = BODY_TIMEOUT + Duration::from_secs((max_bytes / SLOWEST_BYTES_PER_SECOND) as u64);
    let body = Limited::new(body, max_bytes);
    let whole = async {
        if max_bytes < DOCUMENT_BYTES { Ok(body.collect().await?.to_bytes()) } else { in_one_buffer(body).await }
    };
    match tokio::time::timeout(time_limit, whole).await {
        Ok(Ok(body)) => Ok(body),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        _ => Err(Code::MalformedRequest.because("the body did not arrive whole")),
    }
}

/// Collecting the pieces first and joining them then would hold a large body twice.
async fn in_one_buffer(mut body: Limited<Body>) -> Result<Bytes, axum::BoxError> {
    let mut bytes = Vec::with_capacity(body.size_hint().lower() as usize);
    while let Some(frame) = body.frame().await {
        let piece = frame?.into_data().unwrap_or_default();
        let length = bytes.len() + piece.len();
        if length > bytes.capacity() {
            bytes.reserve_exact(length.next_power_of_two() - bytes.len());
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes.into())
}
