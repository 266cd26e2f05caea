//! What the shop's server and operators call.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{AdminView, Booking, Reservations};
use crate::{
    domain::{BuyerId, Contact, Refusal, ReservationId, Result, SaleId, check_text, ensure_field},
    http::{self, Json, Path, Query},
    ledger::{Action, Reservation, Status, contacts, rows},
    sales::{Order, OrderLine, Payment, Sale},
};

const MAX_PAGE: u16 = 1000;

type Named = Path<(SaleId, ReservationId)>;

pub fn routes() -> OpenApiRouter<Reservations> {
    OpenApiRouter::new()
        .routes(routes!(list_reservations, book))
        .routes(routes!(inspect_reservation))
        .routes(routes!(begin_payment))
        .routes(routes!(confirm))
        .routes(routes!(cancel))
}

async fn shown(this: &Reservations, (row, sale): (Reservation, Arc<Sale>)) -> Result<Response> {
    Ok(Json(this.admin_view(&row, &sale).await?).into_response())
}

/// Only checkout and staff bookings have a contact, so a shop's stream of confirms reads none.
async fn changed(this: &Reservations, (row, sale): (Reservation, Arc<Sale>)) -> Result<Response> {
    if sale.settings.payment == Payment::Shop && row.id.place().0 >= 0 {
        return Ok(Json(AdminView::new(this.view(&row, &sale), &row, None)).into_response());
    }
    shown(this, (row, sale)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    status: Option<Status>,
    buyer: Option<BuyerId>,
    /// Of the contact, in any letter case.
    email: Option<String>,
    /// The PaymentIntent of any attempt to pay.
    payment: Option<String>,
    /// The `next` of the page before.
    after: Option<ReservationId>,
    /// From 1 to 1,000; 100 if left out.
    limit: Option<u16>,
}

#[derive(Serialize, ToSchema)]
struct ReservationPage<'a> {
    reservations: Vec<AdminView<'a>>,
    /// Pass it as `after` for the next page. `null` on the last.
    next: Option<ReservationId>,
}

/// Search a sale's reservations
#[utoipa::path(get, path = "/v1/admin/sales/{sale}/reservations", tag = "admin",
    params(("sale" = SaleId, Path), ListQuery), responses((status = 200, body = ReservationPage)))]
async fn list_reservations(
    State(this): State<Reservations>,
    Path(sale): Path<SaleId>,
    Query(query): Query<ListQuery>,
) -> Result<Response> {
    let limit = query.limit.unwrap_or(100);
    ensure_field((1..=MAX_PAGE).contains(&limit), "limit", format_args!("must be from 1 to {MAX_PAGE}"))?;
    for (field, text) in [("email", &query.email), ("payment", &query.payment)] {
        text.iter().try_for_each(|text| check_text(text, 255)).map_err(|why| Refusal::invalid(field, why))?;
    }
    let live = this.0.sales.get(&sale).await?;
    // Without Redis, the ledger's rows are still worth showing.
    _ = live.flush().await;
    let (filter, after) = (
        rows::Filter { status: query.status, buyer: query.buyer, email: query.email, payment: query.payment },
        query.after.map(|id| id.place()),
    );
    let mut rows = rows::page(&this.0.stores.postgres, &sale, &filter, after, limit + 1).await?;
    let more = rows.len() > limit.into();
    rows.truncate(limit.into());
    let sale = live.sale();
    let reservations = this.admin_views(&rows, &sale).await?;
    Ok(Json(ReservationPage { reservations, next: rows.last().filter(|_| more).map(|row| row.id) }).into_response())
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BookRequest {
    items: Vec<OrderLine>,
    /// The shop's name for the buyer, whose later orders it then counts against.
    buyer: Option<BuyerId>,
    contact: Option<Contact>,
}

/// Hold a cart for someone, without the line or the limit
#[utoipa::path(post, path = "/v1/admin/sales/{sale}/reservations", tag = "admin",
    params(("sale" = SaleId, Path), ("Idempotency-Key" = String, Header)), request_body = BookRequest,
    responses((status = 201, body = AdminView)))]
async fn book(
    State(this): State<Reservations>,
    Path(sale): Path<SaleId>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let key = http::idempotency_key(&headers)?;
    let BookRequest { items, buyer, contact } = http::json_body(body, http::SMALL_BODY_BYTES).await?;
    let contact = contact.map(|contact| contact.checked(&[])).transpose()?;
    let booked = this.book(&sale, Booking { key, order: Order::new(items)?, buyer }).await?;
    contacts::save(&this.0.stores.postgres, &sale, contact.iter().map(|it| (booked.0.id.place(), it))).await?;
    Ok((StatusCode::CREATED, shown(&this, booked).await?))
}

/// Read a reservation with its history
#[utoipa::path(get, path = "/v1/admin/sales/{sale}/reservations/{id}", tag = "admin",
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path)), responses((status = 200, body = AdminView)))]
async fn inspect_reservation(State(this): State<Reservations>, Path((sale, id)): Named) -> Result<Response> {
    shown(&this, this.find(&sale, id).await?).await
}

/// Say that the shop is about to charge
///
/// Extends the hold once, and stops the buyer cancelling it.
#[utoipa::path(post, path = "/v1/admin/sales/{sale}/reservations/{id}/begin-payment", tag = "admin",
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path)), responses((status = 200, body = AdminView)))]
async fn begin_payment(State(this): State<Reservations>, Path((sale, id)): Named) -> Result<Response> {
    changed(&this, this.begin_payment(&sale, id).await?).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ConfirmRequest {
    /// The shop's id for the payment, up to 255 bytes.
    payment_reference: String,
}

/// Say that the shop has taken the money
///
/// A hold that has ended takes its stock again if it can. On `hold_ended`, give the money back.
#[utoipa::path(post, path = "/v1/admin/sales/{sale}/reservations/{id}/confirm", tag = "admin",
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path)), request_body = ConfirmRequest,
    responses((status = 200, body = AdminView)))]
async fn confirm(State(this): State<Reservations>, Path((sale, id)): Named, body: Body) -> Result<Response> {
    let ConfirmRequest { payment_reference } = http::json_body(body, http::SMALL_BODY_BYTES).await?;
    check_text(&payment_reference, 255).map_err(|why| Refusal::invalid("payment_reference", why))?;
    changed(&this, this.confirm(&sale, id, payment_reference).await?).await
}

/// End a hold that is not confirmed
#[utoipa::path(post, path = "/v1/admin/sales/{sale}/reservations/{id}/cancel", tag = "admin",
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path)), responses((status = 200, body = AdminView)))]
async fn cancel(State(this): State<Reservations>, Path((sale, id)): Named) -> Result<Response> {
    changed(&this, this.change(&sale, id, Action::Cancel).await?).await
}
