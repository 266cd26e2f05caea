//! Routes of the line: the buyer's three calls, and the shop's and the operator's calls about the admission rate.

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
    response::Response,
};
use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Draw, Holder, Identity, PublishedDraw, RateChange, WaitingRoom,
    ahead::Ahead,
    batch::LineCommand,
    blocking::refuse_if_blocked,
    line::{Joiner, PlaceStage, PlaceState},
    public_state::PublicState,
    script::ParkedFor,
    signals::Feedback,
    snapshot::Visitor,
    ticket::Ticket,
    tokens::{TICKET_COOKIE, ticket},
    want::{WantOption, Wanted},
    want_stock::WantState,
};
use crate::{
    domain::{Failure, GroupId, Refusal, ReservationId, Result, SaleId, ensure_field, parse},
    platform::http::{Json, Path, SMALL_BODY_BYTES, bytes_body, json_body, private_cookie, set_cookie},
    sales::{Mode, Sale, SaleState},
    selling::codes::Membership,
};

const COOKIE_LASTS: cookie::time::Duration = cookie::time::Duration::days(30);
/// The poll interval for a place that is no longer waiting. It changes only when its owner acts or it expires.
const SETTLED_POLL_MS: i64 = 2000;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum PlaceStatus {
    Waiting,
    Admitted,
    Reserved,
    /// It was given up, or its turn is over. Joining again gives a new place at the back.
    Expired,
}

/// What the visitor would buy. It may change from poll to poll, and a poll without it names nothing.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it describes what `Wanted::parse` reads")]
struct WantParameters {
    /// A SKU or a product; repeat it if any of several would do
    want: Option<Vec<String>>,
    /// The visitor needs every one of the SKUs in `want`
    want_all: Option<bool>,
    /// The first night, if `want` names a room type
    check_in: Option<Date>,
    check_out: Option<Date>,
}

/// A place in the line.
#[derive(Serialize, ToSchema)]
#[schema(as = Place)]
struct PlaceView<'a> {
    /// The Bearer token for polling, leaving and reading a reservation.
    // Here for the schema only: `place_view` writes it.
    #[serde(skip_serializing_if = "str::is_empty")]
    #[schema(required = true)]
    ticket: &'a str,
    status: PlaceStatus,
    sale_state: SaleState,
    /// 1 is next, and 0 is no longer waiting. Unknown until the sale opens.
    position: Option<i64>,
    /// Unknown unless the line's pace is known and the stock is expected to last.
    eta_seconds: Option<u64>,
    /// Present, and true, if the stock is unlikely to reach this place.
    #[serde(skip_serializing_if = "Option::is_none")]
    unlikely: Option<bool>,
    /// Present, and true, if its network has had its share, so that other networks go first.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_back: Option<bool>,
    /// How the stock stands for what `want` names.
    #[serde(skip_serializing_if = "Option::is_none")]
    want_state: Option<WantState>,
    /// When to poll again. Polling sooner gains nothing, and polling much later lets others go first.
    poll_after_ms: i64,
    /// Present, and true, if the place is so far back that it may read `/line` at that time instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    follow_line: Option<bool>,
    /// Its key among the `side_queues` of `/line`, if it follows that and waits for what it has named.
    #[serde(skip_serializing_if = "Option::is_none")]
    side_queue: Option<String>,
    /// Its number in the order of joining.
    arrival: i64,
    /// Its number in the order of admission: its arrival, unless it took part in a draw. Negative if it goes ahead.
    rank: Option<i64>,
    /// Units on sale.
    #[serde(skip_serializing_if = "Option::is_none")]
    available: Option<i64>,
    /// From the operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    admission_token: Option<String>,
    /// When the turn ends. It can come forward if others begin to wait for the last units.
    #[serde(skip_serializing_if = "Option::is_none")]
    admitted_until: Option<Timestamp>,
    /// While this is false, polling keeps the turn from ending.
    #[serde(skip_serializing_if = "Option::is_none")]
    others_waiting: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reservation_id: Option<ReservationId>,
    /// The groups that its owner is in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<GroupId>,
    /// Present, and true, if a code put them in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    by_code: Option<bool>,
    /// If one of those groups opens before the sale: when, and the draw among its members.
    #[serde(skip_serializing_if = "Option::is_none")]
    opens_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    draw: Option<PublishedDraw>,
}

#[derive(Default, Deserialize, ToSchema)]
struct JoinRequest {
    /// Puts the buyer in its group. Letter case, spaces and dashes make no difference.
    code: Option<String>,
}

/// A place's owner, as their ticket describes them.
struct Owner<'a> {
    holder: &'a Holder,
    ticket: &'a str,
    membership: &'a Membership,
    ahead: Option<&'a Ahead>,
}

impl WaitingRoom {
    /// A [`PlaceView`] as JSON.
    fn place_view(&self, sale: &Sale, owner: Owner, standing: PlaceState) -> Result<Vec<u8>> {
        let Owner { holder, ticket, membership, ahead } = owner;
        let early = ahead.filter(|ahead| ahead.draw.is_some());
        let mut view = PlaceView {
            ticket: "",
            status: PlaceStatus::Expired,
            sale_state: standing.sale_state,
            position: Some(0),
            eta_seconds: Some(0),
            unlikely: None,
            held_back: None,
            want_state: standing.want_state,
            poll_after_ms: SETTLED_POLL_MS,
            follow_line: None,
            side_queue: None,
            arrival: holder.place.arrival(),
            rank: standing.rank,
            available: (sale.settings.mode == Mode::Stock).then_some(standing.available),
            message: sale.settings.admission.message(),
            admission_token: None,
            admitted_until: None,
            others_waiting: None,
            reservation_id: None,
            groups: membership.groups(),
            by_code: membership.code.as_ref().map(|_| true),
            opens_at: early.and_then(|ahead| ahead.opens_at),
            draw: early.and_then(|ahead| ahead.draw.as_ref()).map(Draw::published),
        };
        match standing.turn {
            PlaceStage::Waiting(wait) => {
                (view.status, view.position) = (PlaceStatus::Waiting, wait.position);
                (view.eta_seconds, view.poll_after_ms) = (wait.eta_seconds, wait.poll_after_ms);
                (view.follow_line, view.side_queue) = (wait.may_follow.then_some(true), standing.side_queue);
                view.unlikely = wait.unlikely.then_some(true);
                view.held_back = matches!(wait.parked, Some((ParkedFor::Network, _))).then_some(true);
            }
            PlaceStage::Admitted { issued, expires, others_waiting, scope } => {
                view.others_waiting = Some(others_waiting);
                (view.status, view.admitted_until) = (PlaceStatus::Admitted, Some(expires));
                view.admission_token =
                    Some(self.tokens().sign_scoped(&sale.id, holder, (issued, expires), scope, membership));
            }
            PlaceStage::Reserved(id) => (view.status, view.reservation_id) = (PlaceStatus::Reserved, Some(id)),
            PlaceStage::Expired => {}
        }
        // The ticket is Base64, so it is put in without a search for characters to escape.
        let mut json = Vec::with_capacity(ticket.len() + 256);
        [r#"{"ticket":""#, ticket, "\""].iter().for_each(|part| json.extend_from_slice(part.as_bytes()));
        let second_brace = json.len();
        serde_json::to_writer(&mut json, &view).map_err(Failure::permanent)?;
        json[second_brace] = b',';
        Ok(json)
    }
}

/// The code in a join's body. Only a sale with groups insists that a body is well formed.
async fn code_in(body: Body, sale: &Sale) -> Result<Option<String>, Refusal> {
    let body = bytes_body(body, SMALL_BODY_BYTES).await?;
    let request: JoinRequest = match parse::bytes(&body) {
        Err(_) if body.is_empty() || sale.settings.groups.is_empty() => JoinRequest::default(),
        request => request?,
    };
    Ok(request.code.filter(|code| !code.trim().is_empty()))
}

/// Refuses a want of nothing but items that are kept for other groups, whose turns it would take.
fn check_want(sale: &Sale, wanted: &Wanted, membership: &Membership) -> Result<(), Refusal> {
    let Some(want) = wanted.part().filter(|_| !sale.settings.groups.is_empty()) else { return Ok(()) };
    let groups = membership.groups();
    let check =
        |option: &WantOption| option.cells.iter().try_for_each(|cell| sale.check_item_access(&cell.sku, &groups));
    want.options.iter().map(check).reduce(Result::or).unwrap_or(Ok(()))
}

/// Join the line
///
/// Send the shop's buyer token, an earlier ticket or nothing as the Bearer token. Whoever is in line
/// or has a live hold gets the same place again. Each use of a `code` is one buyer.
#[utoipa::path(post, path = "/v1/sales/{sale}/queue", tag = "buyers",
    params(
        ("sale" = SaleId, Path),
        ("cookie" = Option<bool>, Query, description = "Also keep the ticket in an HttpOnly cookie"),
        ("Rushgate-Proof" = Option<String>, Header, description = "The answer to a `proof_required` refusal"),
        ("Rushgate-Challenge" = Option<String>, Header, description = "The answer to a `challenge_required` refusal"),
        WantParameters,
    ),
    request_body = Option<JoinRequest>,
    responses((status = 200, body = PlaceView)))]
pub async fn join(State(room): State<WaitingRoom>, Path(id): Path<SaleId>, request: Request) -> Result<Response> {
    let (request, body) = request.into_parts();
    let (line, sale) = room.public_line(&id).await?;
    let code = if body.is_end_stream() { None } else { Box::pin(code_in(body, &sale)).await? };
    let now = room.now();
    let mut identity = room.credentials(&request, &sale, now).await?;
    let network = room.network(&request, &sale, identity.buyer.as_ref());
    refuse_if_blocked(&sale, network)?;
    refuse_if_blocked(&sale, identity.earlier.and_then(|(_, network)| network))?;
    let visitor = Visitor { network, wanted: Wanted::parse(request.uri.query(), &sale, now)?, ahead: None };
    let mut joiner = Joiner { proof: room.0.proofs.check(&request.headers, &sale, now)?, visitor, ..Joiner::default() };
    if sale.phase(now) == SaleState::Closed {
        sale.require_open(now)?;
    }
    let why = if joiner.proof.is_some() { "that proof has been used" } else { "a place needs a proof of work" };
    let lacks_proof = sale.settings.admission.proof_of_work_bits > 0 && joiner.proof.is_none();
    // The challenge's token is good once, so it is not used up on a join that lacks its proof of work.
    if let Some(challenge) = sale.settings.challenge.filter(|_| !lacks_proof) {
        joiner.unverified = !Box::pin(room.check_challenge(&request.headers, &sale, challenge)).await?;
    }
    let unverified = joiner.unverified;
    // A code takes a use, so it must come with whatever a new place needs.
    let cannot_succeed = (lacks_proof || unverified) && (identity.buyer.is_none() || code.is_some());
    if !cannot_succeed && (code.is_some() || identity.membership.code.is_some()) {
        identity = Box::pin(room.identify(&request, &sale, code.as_deref(), false)).await?;
        if identity.has_own_code() {
            joiner.visitor.network = None;
        }
    }
    let Identity { buyer, earlier, membership } = identity;
    if code.is_none() {
        check_want(&sale, &joiner.visitor.wanted, &membership)?;
    }
    let ahead = room.ahead(&line, &sale, &membership).await?;
    (joiner.buyer, joiner.earlier, joiner.visitor.ahead) = (buyer, earlier, ahead.clone());
    let joined = if cannot_succeed { None } else { line.join(joiner).await? };
    let Some((joined, standing)) = joined else {
        return Err(Failure::from(match sale.settings.challenge.filter(|_| unverified) {
            Some(challenge) => Box::pin(room.demand_challenge(&sale, challenge, "a place needs a challenge")).await,
            None => room.0.proofs.demand(&sale, now, why),
        }));
    };
    let (ticket, holder) = (room.tokens().issue_ticket(&id, &joined, &membership), joined.holder);
    let owner = Owner { holder: &holder, ticket: &ticket, membership: &membership, ahead: ahead.as_deref() };
    // Joining may have shown that the sale was edited.
    let mut response = Json::reusing(request.headers, room.place_view(&line.live.sale(), owner, standing)?);
    // Only on request, or a server that joins for many buyers through one cookie jar would get one place.
    if request.uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "cookie=true")) {
        // With no Path it covers this sale's calls, under whatever prefix a proxy serves them.
        let cookie = private_cookie(TICKET_COOKIE, ticket).max_age(COOKIE_LASTS);
        set_cookie(response.headers_mut(), cookie.secure(room.0.public_url.starts_with("https:")))?;
    }
    Ok(response)
}

/// Read a place
///
/// Send the ticket as the Bearer token, and ask again after `poll_after_ms`.
#[utoipa::path(get, path = "/v1/sales/{sale}/queue", tag = "buyers", security(("ticket" = [])),
    params(("sale" = SaleId, Path), WantParameters),
    responses((status = 200, body = PlaceView)))]
pub async fn poll(State(room): State<WaitingRoom>, Path(id): Path<SaleId>, request: Request) -> Result<Response> {
    let (request, _) = request.into_parts();
    let (line, sale) = room.public_line(&id).await?;
    let ticket = ticket(&request.headers)?;
    let ((Ticket { holder, network }, membership), now) = (room.tokens().open_ticket(&ticket, &id)?, room.now());
    refuse_if_blocked(&sale, network)?;
    let wanted = Wanted::parse(request.uri.query(), &sale, now)?;
    check_want(&sale, &wanted, &membership)?;
    let visitor = Visitor { network, wanted, ahead: room.ahead(&line, &sale, &membership).await? };
    let standing = line.poll(&sale, holder.place, &visitor, now).await?;
    let owner = Owner { holder: &holder, ticket: &ticket, membership: &membership, ahead: visitor.ahead.as_deref() };
    let json = room.place_view(&sale, owner, standing)?;
    Ok(Json::reusing(request.headers, json))
}

/// Read the line's public state
///
/// It is the same for everyone, and a cache may keep it for a second. A place with `follow_line` reads this instead of
/// polling, for as long as its rank is beyond `call_up_to`.
#[utoipa::path(get, path = "/v1/sales/{sale}/line", tag = "buyers", params(("sale" = SaleId, Path)),
    responses((status = 200, body = PublicState)))]
pub async fn line_state(
    State(room): State<WaitingRoom>,
    Path(id): Path<SaleId>,
    headers: HeaderMap,
) -> Result<Response> {
    let (line, _) = room.public_line(&id).await?;
    Ok(line.public_state().await?.response(&headers))
}

/// Give up a place
///
/// Its admission token stops working, and the next in line gets the turn. A hold is left as it is.
#[utoipa::path(delete, path = "/v1/sales/{sale}/queue", tag = "buyers", security(("ticket" = [])),
    params(("sale" = SaleId, Path)),
    responses((status = 204)))]
pub async fn leave(State(room): State<WaitingRoom>, Path(id): Path<SaleId>, headers: HeaderMap) -> Result<StatusCode> {
    let (line, _) = room.public_line(&id).await?;
    line.leave(room.tokens().ticket_holder(&headers, &id)?.place).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Report the shop's health
///
/// Send it every few seconds, for the requests since the last report. Each of the shop's servers may send its own.
#[utoipa::path(post, path = "/v1/admin/sales/{sale}/feedback", tag = "admin",
    security(("key" = ["orders"])),
    params(("sale" = SaleId, Path)),
    request_body = Feedback, responses((status = 204)))]
pub async fn feedback(State(room): State<WaitingRoom>, Path(id): Path<SaleId>, body: Body) -> Result<StatusCode> {
    let feedback: Feedback = json_body(body, SMALL_BODY_BYTES).await?;
    ensure_field((0.0..=86_400_000.0).contains(&feedback.p99_ms), "p99_ms", "must be from 0 to 86400000")?;
    ensure_field(feedback.errors <= feedback.requests, "errors", "must not be more than requests, which include them")?;
    room.line(&id).await?.refresh(LineCommand::Wake).await?;
    let meter = room.meter(&id);
    meter.wake();
    meter.record_shop(feedback);
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
pub struct RateChanges {
    changes: Vec<RateChange>,
}

/// List the latest changes of the admission rate, newest first
#[utoipa::path(get, path = "/v1/admin/sales/{sale}/rate-changes", tag = "admin",
    security(("key" = ["read"])),
    params(("sale" = SaleId, Path)),
    responses((status = 200, body = RateChanges)))]
pub async fn rate_changes(State(room): State<WaitingRoom>, Path(id): Path<SaleId>) -> Result<Json<RateChanges>> {
    Ok(Json(RateChanges { changes: room.rate_changes(&id).await? }))
}
