//! Works out who is asking, and which groups they are in, from a ticket, a buyer token or a code.

use std::sync::Arc;

use axum::http::{HeaderMap, request::Parts};
use compact_str::{CompactString, format_compact};
use jiff::Timestamp;

use super::{
    NetworkId, WaitingRoom, blocking::refuse_if_blocked, key_set::SignedToken, ticket::Ticket, tokens::TICKET_COOKIE,
};
use crate::{
    domain::{BuyerId, Code, Place, Refusal, Result, SaleId},
    platform::http::{self, ClientAddress, bearer, cookies},
    sales::{Buyers, Sale},
    selling::codes::{CodeHash, Membership, Redeemed, Redemption},
};

/// Longer than a proof's challenge lasts.
const PROOF_KEPT_SECONDS: u32 = 300;

#[derive(Default)]
pub struct Identity {
    /// `None` for a new guest.
    pub buyer: Option<BuyerId>,
    pub membership: Membership,
    /// The place and the network on their ticket.
    pub(super) earlier: Option<(Place, Option<NetworkId>)>,
}

impl Identity {
    /// The buyer, if the shop or a code vouches for them. Anyone can become a new guest.
    pub fn known_buyer(&self) -> Option<&BuyerId> {
        self.buyer.as_ref().filter(|buyer| buyer.first_place_text().is_none())
    }

    /// Whether the seller has given them a code of their own. Anyone may have a code with several uses.
    pub(super) fn has_own_code(&self) -> bool {
        self.membership.code.as_ref().zip(self.buyer.as_ref()).is_some_and(|(code, buyer)| code.is_only_for(buyer))
    }

    fn signed_buyer(&self) -> Option<&BuyerId> {
        self.buyer.as_ref().filter(|buyer| !buyer.is_guest())
    }
}

impl WaitingRoom {
    /// What the Bearer token or our page's cookie says. Only a buyer token under a new published key has to wait.
    pub(super) async fn credentials(&self, request: &Parts, sale: &Sale, now: Timestamp) -> Result<Identity> {
        match self.known_credentials(request, sale, now) {
            Err(_) if Box::pin(self.fetch_key(&request.headers)).await? => {
                Ok(self.known_credentials(request, sale, now)?)
            }
            known => Ok(known?),
        }
    }

    /// The buyer whom the Bearer token vouches for.
    pub async fn vouched_buyer(&self, headers: &HeaderMap, sale: &SaleId) -> Result<BuyerId> {
        self.fetch_key(headers).await?;
        Ok(self.tokens().buyers().check(bearer(headers)?.unwrap_or_default(), sale, self.now())?.0)
    }

    /// Fetches the published key that the Bearer token needs, if it is new. Returns whether the token needs one at all.
    async fn fetch_key(&self, headers: &HeaderMap) -> Result<bool> {
        let Some(fetcher) = &self.0.key_fetcher else { return Ok(false) };
        let Some(token) = bearer(headers)?.and_then(SignedToken::parse) else { return Ok(false) };
        fetcher.fetch_for(&token).await.map(|()| true)
    }

    fn known_credentials(&self, request: &Parts, sale: &Sale, now: Timestamp) -> Result<Identity, Refusal> {
        let (tokens, signed, headers) = (self.tokens(), sale.settings.buyers == Buyers::Signed, &request.headers);
        let returning = |(Ticket { holder, network }, membership)| Identity {
            buyer: Some(holder.buyer),
            earlier: Some((holder.place, network)),
            membership,
        };
        let identity = match bearer(headers)? {
            Some(token) if tokens.buyers().are_taken() || signed => match tokens.buyers().check(token, &sale.id, now) {
                Ok((buyer, named)) => {
                    let groups = sale.settings.groups.iter().map(|group| &group.id);
                    let vouched = groups.filter(|id| named.iter().any(|name| name == id.as_str())).cloned().collect();
                    Identity { buyer: Some(buyer), membership: Membership { vouched, code: None }, earlier: None }
                }
                Err(refusal) => returning(tokens.open_ticket(token, &sale.id).map_err(|_| refusal)?),
            },
            Some(ticket) => returning(tokens.open_ticket(ticket, &sale.id)?),
            // A page cannot clear its own cookie, so an invalid one must not lock it out.
            None => {
                let mut tickets = cookies(headers, TICKET_COOKIE);
                tickets.find_map(|ticket| tokens.open_ticket(&ticket, &sale.id).ok()).map(returning).unwrap_or_default()
            }
        };
        if signed && identity.signed_buyer().is_none() {
            return Err(Code::InvalidToken.because("this sale needs the shop's buyer token as the Bearer token"));
        }
        Ok(identity)
    }

    /// The network of a guest. A buyer whom the shop vouches for has none.
    pub(super) fn network(&self, request: &Parts, sale: &Sale, buyer: Option<&BuyerId>) -> Option<NetworkId> {
        let address = request.extensions.get::<ClientAddress>().filter(|_| buyer.is_none_or(BuyerId::is_guest))?;
        Some(NetworkId::of(address.0, &sale.id, &self.0.networks))
    }

    /// Whom a request counts against in a throttle: a signed buyer, or else a network.
    pub fn caller(&self, request: &Parts, sale: &Sale, buyer: Option<&BuyerId>) -> CompactString {
        match (self.network(request, sale, buyer), buyer) {
            (Some(network), _) => network.as_str().into(),
            (None, buyer) => format_compact!("{}/{}", sale.id, buyer.map_or("", BuyerId::as_str)),
        }
    }

    /// The caller's credentials together with a code. With `dry_run`, no use of the code is taken.
    pub async fn identify(
        &self,
        request: &Parts,
        sale: &Arc<Sale>,
        code: Option<&str>,
        dry_run: bool,
    ) -> Result<Identity> {
        let mut identity = self.credentials(request, sale, self.now()).await?;
        refuse_if_blocked(sale, self.network(request, sale, identity.buyer.as_ref()))?;
        if let Some(used) = &identity.membership.code {
            if self.0.codes.is_revoked(&sale.id, used).await? {
                // The holder of such a ticket may still buy as the public does.
                identity.membership.code = None;
                identity = if identity.signed_buyer().is_some() { identity } else { Identity::default() };
            } else if code.is_some_and(|code| CodeHash::of(&sale.id, code) == Ok(used.hash)) {
                return Ok(identity);
            }
        }
        let Some(code) = code else { return Ok(identity) };
        let (buyer, key) = (identity.signed_buyer().cloned(), http::idempotency_key(&request.headers).ok());
        let caller = self.caller(request, sale, buyer.as_ref());
        let redemption = Redemption { sale: sale.clone(), code: code.to_owned(), buyer, key, caller, dry_run };
        let Redeemed { buyer, code } = self.0.codes.redeem(redemption).await?;
        let earlier = identity.earlier.filter(|_| identity.buyer.as_ref() == Some(&buyer));
        let membership = Membership { code: Some(code), ..identity.membership };
        Ok(Identity { buyer: Some(buyer), membership, earlier })
    }

    /// Demands the proof of work and the challenge that a new place in the line would need.
    pub async fn check_newcomer(&self, request: &Parts, sale: &Sale) -> Result<()> {
        let (proofs, now) = (&self.0.proofs, self.now());
        let proof = proofs.check(&request.headers, sale, now)?;
        if sale.settings.admission.proof_of_work_bits > 0 && proof.is_none() {
            return Err(proofs.demand(sale, now, "an entry needs a proof of work").into());
        }
        if let Some(challenge) = sale.settings.challenge
            && !self.check_challenge(&request.headers, sale, challenge).await?
        {
            return Err(self.demand_challenge(sale, challenge, "an entry needs a challenge").await.into());
        }
        let Some((nonce, _)) = proof else { return Ok(()) };
        let (redis, mut mark) = (&self.0.stores.redis, redis::cmd("SET"));
        mark.arg(format!("{}:proof:{nonce}", redis.namespace())).arg(1).arg("NX").arg("EX").arg(PROOF_KEPT_SECONDS);
        let is_new = redis.query::<Option<String>>(&mark).await?.is_some();
        if is_new { Ok(()) } else { Err(proofs.demand(sale, now, "that proof has been used").into()) }
    }
}
