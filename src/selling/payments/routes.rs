//! Checkout for buyers, refunds and amendments for the shop, and Stripe's webhook.

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{AmendRequest, Checkout, CheckoutRequest, RefundRequest, Statement};
use crate::{
    domain::{IdempotencyKey, ReservationId, Result, SaleId},
    outbox::Actor,
    platform::http::{self, Json, Path},
    selling::reservations::{AdminReservationView, ReservationView},
};

/// Large, because Stripe's events carry whole objects, including ones that rushgate did not create.
const WEBHOOK_BYTES: usize = 1 << 20;

/// The rest of a longer `Accept-Language` is not kept.
const MAX_LANGUAGE_BYTES: usize = 100;

type Named = Path<(SaleId, ReservationId)>;

pub fn routes() -> OpenApiRouter<Checkout> {
    OpenApiRouter::new()
        .routes(routes!(checkout))
        .routes(routes!(refund))
        .routes(routes!(amend))
        .routes(routes!(write_off))
        .routes(routes!(read_payments))
        .routes(routes!(stripe_webhook))
}

#[derive(Serialize, ToSchema)]
struct CheckoutAnswer<'a> {
    #[serde(flatten)]
    reservation: ReservationView<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_action: Option<NextAction>,
}

/// Pass `client_secret` to Stripe.js's `handleNextAction`, then send the checkout again.
#[derive(Serialize, ToSchema)]
struct NextAction {
    r#type: &'static str,
    client_secret: String,
}

/// Pay for a hold
///
/// After a 202 or a 503, send the same key and body again until the answer is final. A new card needs a new key.
/// In place of a line ticket, it takes the `key` of the hold's `pay_url`.
#[utoipa::path(post, path = "/v1/sales/{sale}/reservations/{id}/checkout", tag = "buyers", security(("ticket" = [])),
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path), ("Idempotency-Key" = String, Header)),
    request_body = CheckoutRequest,
    responses((status = 200, description = "Confirmed", body = CheckoutAnswer),
              (status = 202, description = "Under way", body = CheckoutAnswer)))]
async fn checkout(
    State(this): State<Checkout>,
    Path((sale, id)): Named,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let tokens = this.0.room.tokens();
    // A line ticket is a JWT, and so has dots.
    let by_link = http::bearer(&headers)?.is_some_and(|key| !key.contains('.') && tokens.opens_order(&sale, id, key));
    let buyer = if by_link { None } else { Some(tokens.ticket_holder(&headers, &sale)?.buyer) };
    let key = http::idempotency_key(&headers)?;
    let language = headers.get(header::ACCEPT_LANGUAGE).and_then(|list| list.to_str().ok());
    let language = language.map(|list| list[..list.len().min(MAX_LANGUAGE_BYTES)].to_owned());
    let request = CheckoutRequest { language, ..http::json_body(body, http::SMALL_BODY_BYTES).await? };
    let paid = this.pay((&sale, id), buyer.as_ref(), key, request).await?;
    let reservation = this.0.reservations.view(&paid.reservation, &paid.sale);
    let next_action = paid.client_secret.map(|client_secret| NextAction { r#type: "use_stripe_sdk", client_secret });
    let status = if paid.confirmed { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, Json(CheckoutAnswer { reservation, next_action })).into_response())
}

#[derive(Serialize, ToSchema)]
struct ReservationStatement<'a> {
    #[serde(flatten)]
    reservation: AdminReservationView<'a>,
    #[serde(flatten)]
    statement: Statement,
    /// The hold of an amendment that takes effect once its `total` is paid.
    #[serde(skip_serializing_if = "Option::is_none")]
    amendment: Option<ReservationView<'a>>,
}

/// Refund an order, some of its units, or an amount
///
/// Money moves only if checkout took it. Without a key, the same amount or items as before are taken for a retry.
#[utoipa::path(post, path = "/v1/admin/sales/{sale}/reservations/{id}/refund", tag = "admin",
    security(("key" = ["refunds"])),
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path), ("Idempotency-Key" = Option<String>, Header)),
    request_body = RefundRequest, responses((status = 200, body = ReservationStatement)))]
async fn refund(
    State(this): State<Checkout>,
    by: Actor,
    Path((sale, id)): Named,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let key = optional_key(&headers)?;
    let request = http::json_body(body, http::SMALL_BODY_BYTES).await?;
    this.refund(&by, &sale, id, &request, key.as_ref(), |_| Ok(())).await?;
    read_payments(State(this), Path((sale, id))).await
}

pub(super) fn optional_key(headers: &HeaderMap) -> Result<Option<IdempotencyKey>> {
    Ok(headers.contains_key("idempotency-key").then(|| http::idempotency_key(headers)).transpose()?)
}

/// Change an order's dates, items or quantities
///
/// A lower total is refunded. A higher one holds the extra stock, and takes effect once `amendment` is paid for: at its
/// `pay_url`, or by confirming it.
#[utoipa::path(post, path = "/v1/admin/sales/{sale}/reservations/{id}/amend", tag = "admin",
    security(("key" = ["refunds"])),
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path), ("Idempotency-Key" = String, Header)),
    request_body = AmendRequest,
    responses((status = 200, description = "Amended", body = ReservationStatement),
              (status = 202, description = "The difference has yet to be paid", body = ReservationStatement)))]
async fn amend(
    State(this): State<Checkout>,
    by: Actor,
    Path((sale, id)): Named,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let (key, request) = (http::idempotency_key(&headers)?, http::json_body(body, http::SMALL_BODY_BYTES).await?);
    let waits = this.amend(&by, &sale, id, &key, request).await?.is_some();
    let status = if waits { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, read_payments(State(this), Path((sale, id))).await?).into_response())
}

/// Write off a payment that Stripe no longer knows
///
/// Refused if Stripe knows it. An order whose money was never captured is cancelled.
#[utoipa::path(post, path = "/v1/admin/sales/{sale}/reservations/{id}/write-off", tag = "admin",
    security(("key" = ["refunds"])),
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path)),
    responses((status = 200, body = ReservationStatement)))]
async fn write_off(State(this): State<Checkout>, by: Actor, Path((sale, id)): Named) -> Result<Response> {
    this.write_off(&by, &sale, id).await?;
    read_payments(State(this), Path((sale, id))).await
}

/// Read a reservation with its payments, refunds and disputes
#[utoipa::path(get, path = "/v1/admin/sales/{sale}/reservations/{id}/payments", tag = "admin",
    security(("key" = ["read"]), ("key" = ["refunds"])),
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path)),
    responses((status = 200, body = ReservationStatement)))]
async fn read_payments(State(this): State<Checkout>, Path((sale, id)): Named) -> Result<Response> {
    let (books, sale) = (this.books(&sale, id).await?, this.batchers(&sale).await?.live.sale());
    let reservation = this.0.reservations.admin_view(&books.order, &sale).await?;
    let amendment = books.amendment.as_ref().map(|hold| this.0.reservations.view(hold, &sale));
    Ok(Json(ReservationStatement { reservation, statement: books.statement(), amendment }).into_response())
}

/// Where Stripe sends its events
#[utoipa::path(post, path = "/v1/stripe/webhook", tag = "operations",
    params(("Stripe-Signature" = String, Header)), responses((status = 200)))]
async fn stripe_webhook(State(this): State<Checkout>, headers: HeaderMap, body: Body) -> Result<()> {
    let signature = headers.get("stripe-signature").and_then(|value| value.to_str().ok()).unwrap_or_default();
    let body = http::bytes_body(body, WEBHOOK_BYTES).await?;
    this.handle_webhook(signature, &body).await
}
