//! Answers a proxy that asks whether a visitor may reach the shop behind it.
//!
//! A session lives in a signed cookie on the shop's host, so letting its requests through needs
//! neither store, and nobody is queued again because Redis was lost.

mod proxied;

use axum::{
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use cookie::SameSite;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use self::proxied::ProxiedRequest;
use super::{AdmissionToken, WaitingRoom, jwt::Payload, line::Line};
use crate::{
    domain::{Place, Result, SaleId},
    platform::http::{Path, Problem, bearer, cookies, private_cookie, set_cookie},
    sales::{Mode, Sale, SaleState, WhenClosed},
};

/// The cookie is renewed this many times in a session's length, not on every request.
const RENEWALS: i32 = 20;

#[derive(Clone, Serialize, Deserialize)]
struct GateSession {
    aud: SaleId,
    place: Place,
    /// When it ends unless it is used, and when it ends regardless.
    ends: Timestamp,
    cap: Timestamp,
}

impl GateSession {
    /// How long a use extends it by, and how much of that is slack until the next renewal.
    fn lengths(sale: &Sale) -> (SignedDuration, SignedDuration) {
        let length = SignedDuration::from_secs(sale.settings.gate.session_seconds.into());
        (length + length / RENEWALS, length / RENEWALS)
    }

    fn renewed(&self, sale: &Sale, now: Timestamp) -> Option<Self> {
        let (length, slack) = Self::lengths(sale);
        let due = self.ends < self.cap && now + length > self.ends + slack;
        due.then(|| Self { ends: (now + length).min(self.cap), ..self.clone() })
    }
}

impl WaitingRoom {
    fn session(&self, visit: &ProxiedRequest, sale: &Sale, now: Timestamp) -> Option<GateSession> {
        cookies(visit.headers, &cookie_name(sale)).find_map(|cookie| {
            let session: GateSession =
                serde_json::from_slice(self.0.sessions.open(&cookie, &mut Payload::new())?).ok()?;
            (session.aud == sale.id && now < session.ends).then_some(session)
        })
    }

    async fn exchange(&self, line: &Line, sale: &Sale, token: &str, now: Timestamp) -> Result<Option<GateSession>> {
        let is_usable = |token: &AdmissionToken| {
            now < token.expires && sale.phase_for(&token.membership.groups(), now) == SaleState::Open
        };
        let admitted = self.tokens().open_admission(token, &sale.id).ok().filter(is_usable);
        let Some(AdmissionToken { holder, expires, membership, .. }) = admitted else { return Ok(None) };
        if let Some(code) = &membership.code
            && self.codes().is_revoked(&sale.id, code).await?
        {
            return Ok(None);
        }
        let (aud, place, gate) = (sale.id.clone(), holder.place, &sale.settings.gate);
        if sale.settings.mode == Mode::Stock {
            // The token is still needed for its hold, so it opens the shop for as long as that could last.
            let seconds = i64::from(sale.settings.hold_seconds) + i64::from(self.0.holds.payment_seconds);
            let cap = expires + SignedDuration::from_secs(seconds);
            return Ok(line.has_turn(place).await?.then_some(GateSession { aud, place, ends: cap, cap }));
        }
        let cap = now + SignedDuration::from_secs(gate.max_session_seconds.max(gate.session_seconds).into());
        let ends = (now + GateSession::lengths(sale).0).min(cap);
        Ok(line.enter(place, ends).await?.then_some(GateSession { aud, place, ends, cap }))
    }

    fn set_cookie(
        &self,
        response: &mut Response,
        visit: &ProxiedRequest,
        sale: &Sale,
        session: &GateSession,
    ) -> Result<()> {
        let seconds = session.cap.duration_since(self.now()).as_secs() + 1;
        let cookie = private_cookie(cookie_name(sale), self.0.sessions.sign(session)).path("/");
        let mut cookie = cookie.max_age(cookie::time::Duration::seconds(seconds)).build();
        // A bank returns the buyer with a POST from its own site, which must carry the session. The cookie gives no
        // rights at the shop, so a forged request gains nothing by it. Browsers take `None` only over HTTPS.
        let is_https = visit.is_https(sale);
        cookie.set_secure(is_https);
        cookie.set_same_site(is_https.then_some(SameSite::None));
        set_cookie(response.headers_mut(), cookie)
    }
}

fn cookie_name(sale: &Sale) -> String {
    format!("rushgate_session_{}", sale.id)
}

/// Ask whether a visitor may pass
///
/// A proxy calls this for each request, with the visitor's cookies and `X-Forwarded-Proto`, `-Host`,
/// `-Method` and `-Uri`, and passes any `Set-Cookie` on to the visitor. An admission token may come as the
/// Bearer token or in the visitor's `rushgate_token` query parameter.
#[utoipa::path(get, path = "/v1/sales/{sale}/gate", tag = "buyers",
    params(
        ("sale" = SaleId, Path),
        ("redirect" = Option<bool>, Query, description = "Answer 302 in place of 401"),
        ("long_location" = Option<bool>, Query, description = "The proxy has room for 8 KB of headers in the answer"),
        ("renew" = Option<String>, Query, description = "`redirect` never adds a renewed cookie to the shop's answer to a GET"),
    ),
    responses(
        (status = 204, description = "Let the visitor through"),
        (status = 302, description = "Pass this answer on to the visitor"),
        (status = 401, description = "Send the visitor to `Location`",
            body = Problem, content_type = "application/problem+json"),
    ))]
pub async fn ask(State(room): State<WaitingRoom>, Path(id): Path<SaleId>, request: Request) -> Result<Response> {
    let (request, _) = request.into_parts();
    let visit = ProxiedRequest::of(&request);
    let (line, now) = (room.line(&id).await?, room.now());
    let sale = line.live.sale();
    let unguarded = match sale.phase(now) {
        SaleState::Draft | SaleState::Closed => sale.settings.gate.when_closed == WhenClosed::Allow,
        _ => false,
    };
    if unguarded || visit.bypasses(&sale.settings.gate) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }

    let (in_address, current) = (visit.token(), room.session(&visit, &sale, now));
    let cookie = match &current {
        Some(session) => session.renewed(&sale, now).inspect(|session| line.stay(session.place, session.ends)),
        None => {
            let token = in_address.or(bearer(visit.headers).ok().flatten()).unwrap_or_default();
            let Some(session) = Box::pin(room.exchange(&line, &sale, token, now)).await? else {
                return visit.send_to_line(format!("{}/sales/{}", room.0.public_url, sale.id), &sale);
            };
            Some(session)
        }
    };
    let repeats = match in_address {
        // This removes a spent token from the address. A sale with stock keeps it, since the shop needs it to reserve.
        Some(_) => sale.settings.mode == Mode::Gate,
        None => current.is_some() && cookie.is_some() && visit.renews_by_redirect(),
    };
    let repeat = repeats.then(|| visit.repeat(&sale)).flatten();
    let mut response = repeat.unwrap_or_else(|| Ok(StatusCode::NO_CONTENT.into_response()))?;
    if let Some(session) = cookie {
        room.set_cookie(&mut response, &visit, &sale, &session)?;
    }
    Ok(response)
}
