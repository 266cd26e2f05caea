//! What a buyer calls: reserve with an admission token, then read or cancel with a ticket.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{ReservationView, Reservations};
use crate::{
    domain::{Code, ReservationId, Result, SaleId},
    inventory::ledger::{Action, Reservation},
    platform::http::{self, Json, Path},
    sales::{CartRequest, RequestedLine},
    selling::waiting_room::AdmissionToken,
};

pub fn routes() -> OpenApiRouter<Reservations> {
    OpenApiRouter::new().routes(routes!(reserve)).routes(routes!(read_reservation)).routes(routes!(give_up))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReserveRequest {
    items: Vec<RequestedLine>,
}

/// Hold a cart, all of it or nothing
///
/// A token buys one hold, and a refusal does not spend it. The same token, key and body give the same hold again.
#[utoipa::path(post, path = "/v1/sales/{sale}/reservations", tag = "buyers", security(("admission_token" = [])),
    params(("sale" = SaleId, Path), ("Idempotency-Key" = String, Header)), request_body = ReserveRequest,
    responses((status = 201, body = ReservationView)))]
pub async fn reserve(State(this): State<Reservations>, Path(sale): Path<SaleId>, request: Request) -> Result<Response> {
    let (Parts { mut headers, .. }, body) = request.into_parts();
    let token = http::bearer(&headers)?;
    let token = token.ok_or_else(|| Code::InvalidToken.because("send the admission token as a Bearer token"))?;
    let AdmissionToken { holder, expires, scope, membership } = this.0.room.tokens().open_admission(token, &sale)?;
    let key = http::idempotency_key(&headers)?;
    // Lets hyper use its read buffer again.
    headers.clear();
    let ReserveRequest { items } = http::json_body(body, http::SMALL_BODY_BYTES).await?;
    let expired = this.0.stores.clock.now() >= expires;
    let scoped = scope.filter(|_| !expired).map(|scope| Box::new((scope, items.clone())));
    let order = CartRequest::new(items)?;
    if let Some(scoped) = scoped {
        Box::pin(this.0.room.check_scope(&sale, holder.place, &scoped.0, &scoped.1)).await?;
    }
    if let Some(code) = membership.code.as_ref().filter(|_| !expired) {
        Box::pin(this.0.room.codes().require_valid(&sale, code)).await?;
    }
    let started = std::time::Instant::now();
    let reserved = this.reserve(&sale, holder, expired, key, order, membership.groups()).await;
    let failed = reserved.as_ref().is_err_and(|failure| matches!(failure.code(), Code::Unavailable | Code::Internal));
    this.0.room.record_reserve(&sale, started.elapsed(), failed);
    Ok((StatusCode::CREATED, Json::reusing(headers, reserved?.json(&this)?)).into_response())
}

/// Read one's own reservation
#[utoipa::path(get, path = "/v1/sales/{sale}/reservations/{id}", tag = "buyers", security(("ticket" = [])),
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path)), responses((status = 200, body = ReservationView)))]
async fn read_reservation(
    State(this): State<Reservations>,
    Path((sale, id)): Path<(SaleId, ReservationId)>,
    headers: HeaderMap,
) -> Result<Response> {
    let holder = this.0.room.tokens().ticket_holder(&headers, &sale)?;
    let (row, sale) = this.find(&sale, id).await?;
    if row.buyer != holder.buyer {
        return Err(Reservation::not_found().into());
    }
    Ok(Json(this.view(&row, &sale)).into_response())
}

/// Give a hold up
#[utoipa::path(post, path = "/v1/sales/{sale}/reservations/{id}/cancel", tag = "buyers", security(("ticket" = [])),
    params(("sale" = SaleId, Path), ("id" = ReservationId, Path)), responses((status = 200, body = ReservationView)))]
async fn give_up(
    State(this): State<Reservations>,
    Path((sale, id)): Path<(SaleId, ReservationId)>,
    headers: HeaderMap,
) -> Result<Response> {
    let buyer = this.0.room.tokens().ticket_holder(&headers, &sale)?.buyer;
    let (row, sale) = this.change(&sale, id, Action::GiveUp { buyer }).await?;
    Ok(Json(this.view(&row, &sale)).into_response())
}
