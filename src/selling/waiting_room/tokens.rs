//! Tickets and admission tokens: signed statements that need no lookup.

use std::{borrow::Cow, sync::Arc};

use axum::http::HeaderMap;
use compact_str::{CompactString, format_compact};
use jiff::{Timestamp, civil::Date};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    NetworkId, Scope,
    buyer_tokens::BuyerTokens,
    jwt::{Payload, SigningKeys},
};
use crate::{
    domain::{BuyerId, Code, GroupId, Place, Refusal, ReservationId, SaleId, Stay},
    platform::{
        Incarnations,
        config::{self, Secret, Settings},
        http::{bearer, cookies},
    },
    selling::codes::{Membership, UsedCode},
};

/// Where our own page keeps its ticket.
pub const TICKET_COOKIE: &str = "rushgate_ticket";

/// Whom a ticket or a token was given to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub buyer: BuyerId,
    pub place: Place,
}

/// What a ticket says.
#[derive(Clone, Debug)]
pub struct Ticket {
    pub holder: Holder,
    /// Where a guest joined from.
    pub network: Option<NetworkId>,
}

/// What an admission token says.
pub struct AdmissionToken {
    pub holder: Holder,
    pub expires: Timestamp,
    /// `None` if it may buy anything.
    pub scope: Option<Scope>,
    pub membership: Membership,
}

#[derive(Default, Serialize, Deserialize)]
struct Claims<'a> {
    aud: &'a str,
    #[serde(borrow)]
    sub: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    iat: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exp: Option<i64>,
    /// `{sale}.{place}`, so that a place has one nonce however often its token is made.
    jti: &'a str,
    /// The incarnation of the database that it was issued from.
    #[serde(skip_serializing_if = "Option::is_none")]
    inc: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    net: Option<NetworkId>,
    /// These two are the holder's [`Membership`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    groups: Vec<GroupId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<UsedCode>,
    /// The rest are an admission token's [`Scope`].
    #[serde(skip_serializing_if = "Option::is_none")]
    products: Option<Vec<CompactString>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check_in: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check_out: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    yields: Option<bool>,
}

impl Claims<'_> {
    fn of_member(membership: &Membership) -> Self {
        Self { groups: membership.vouched.clone(), code: membership.code.clone(), ..Self::default() }
    }

    fn membership(self) -> Membership {
        Membership { vouched: self.groups, code: self.code }
    }

    fn scope(&mut self) -> Option<Scope> {
        let stay = self.check_in.zip(self.check_out).map(|(check_in, check_out)| Stay { check_in, check_out });
        let named = self.products.take().map(|products| Scope::Named { products, stay });
        named.or((self.yields == Some(true)).then_some(Scope::Yielding))
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Tokens(Arc<Keyring>, Incarnations);

struct Keyring {
    /// The secret itself, so that a shop can check these with any JWT library.
    admission: SigningKeys,
    ticket: SigningKeys,
    order: SigningKeys,
    /// `public_url`, with no slash at its end.
    base_url: String,
    buyers: BuyerTokens,
}

impl Tokens {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let secret = config::required(&settings.token_secret, "token_secret")?;
        let admission = SigningKeys::new(secret.expose(), settings.previous_token_secrets.iter().map(Secret::expose));
        let buyers = BuyerTokens::new(settings);
        let (ticket, order) = (admission.derive("ticket"), admission.derive("order"));
        let base_url = settings.public_url.as_ref().map_or("", |url| url.as_str().trim_end_matches('/')).to_owned();
        Ok(Self(Arc::new(Keyring { admission, ticket, order, base_url, buyers }), Incarnations::default()))
    }

    /// Refuses what another copy of the database issued, such as an earlier restore of the same backup. Its places may
    /// be other people's here.
    pub(super) fn for_database(self, incarnations: &Incarnations) -> Self {
        Self(self.0, incarnations.clone())
    }

    /// The order's page, which opens for whoever has this link.
    pub fn order_url(&self, sale: &SaleId, id: ReservationId) -> String {
        format!("{}/sales/{sale}/orders/{id}?key={}", self.0.base_url, self.0.order.tag(&format!("{sale}/{id}")))
    }

    pub fn opens_order(&self, sale: &SaleId, id: ReservationId, key: &str) -> bool {
        self.0.order.has_tagged(&format!("{sale}/{id}"), key)
    }

    /// The key of an entry's link.
    pub fn entry_key(&self, sale: &SaleId, id: Uuid) -> String {
        self.0.order.tag(&format!("{sale}/entries/{id}"))
    }

    pub fn entry_url(&self, sale: &SaleId, id: Uuid) -> String {
        format!("{}/sales/{sale}/entries/{id}?key={}", self.0.base_url, self.entry_key(sale, id))
    }

    pub fn opens_entry(&self, sale: &SaleId, id: Uuid, key: &str) -> bool {
        self.0.order.has_tagged(&format!("{sale}/entries/{id}"), key)
    }

    /// A token that may buy anything.
    pub fn sign_admission(&self, sale: &SaleId, holder: &Holder, issued: Timestamp, expires: Timestamp) -> String {
        self.sign_scoped(sale, holder, (issued, expires), None, &Membership::default())
    }

    /// Times in a JWT are whole seconds, so both are rounded down.
    pub(super) fn sign_scoped(
        &self,
        sale: &SaleId,
        holder: &Holder,
        (issued, expires): (Timestamp, Timestamp),
        scope: Option<Scope>,
        membership: &Membership,
    ) -> String {
        let mut claims =
            Claims { iat: Some(issued.as_second()), exp: Some(expires.as_second()), ..Claims::of_member(membership) };
        match scope {
            Some(Scope::Named { products, stay }) => {
                claims.products = Some(products);
                (claims.check_in, claims.check_out) = stay.map(|stay| (stay.check_in, stay.check_out)).unzip();
            }
            Some(Scope::Yielding) => claims.yields = Some(true),
            None => {}
        }
        self.sign(&self.0.admission, sale, holder, claims)
    }

    /// The holder and the expiry.
    pub fn check_admission(&self, token: &str, sale: &SaleId) -> Result<(Holder, Timestamp), Refusal> {
        self.open_admission(token, sale).map(|token| (token.holder, token.expires))
    }

    /// The caller checks the expiry, since an expired token may still replay.
    pub fn open_admission(&self, token: &str, sale: &SaleId) -> Result<AdmissionToken, Refusal> {
        let read = |holder, mut claims: Claims| {
            let expires = Timestamp::from_second(claims.exp?).ok()?;
            Some(AdmissionToken { holder, expires, scope: claims.scope(), membership: claims.membership() })
        };
        let opened =
            self.check(&self.0.admission, "admission token", token, sale, read).map_err(|refusal| {
                match self.0.ticket.open(token, &mut Payload::new()) {
                    Some(_) => {
                        Code::InvalidToken.because("this is a ticket; poll with it until it gives an admission_token")
                    }
                    None => refusal,
                }
            })?;
        opened.ok_or_else(|| Code::InvalidToken.because("the admission token has no expiry"))
    }

    /// A ticket that names no network.
    pub fn sign_ticket(&self, sale: &SaleId, holder: &Holder) -> String {
        self.sign(&self.0.ticket, sale, holder, Claims::default())
    }

    pub(super) fn issue_ticket(
        &self,
        sale: &SaleId,
        Ticket { holder, network }: &Ticket,
        membership: &Membership,
    ) -> String {
        self.sign(&self.0.ticket, sale, holder, Claims { net: *network, ..Claims::of_member(membership) })
    }

    pub fn check_ticket(&self, ticket: &str, sale: &SaleId) -> Result<Holder, Refusal> {
        Ok(self.open_ticket(ticket, sale)?.0.holder)
    }

    pub(super) fn open_ticket(&self, ticket: &str, sale: &SaleId) -> Result<(Ticket, Membership), Refusal> {
        self.check(&self.0.ticket, "ticket", ticket, sale, |holder, claims| {
            (Ticket { holder, network: claims.net }, claims.membership())
        })
    }

    /// The holder of the Bearer ticket or, without one, of the ticket in our page's cookie.
    pub fn ticket_holder(&self, headers: &HeaderMap, sale: &SaleId) -> Result<Holder, Refusal> {
        self.check_ticket(&ticket(headers)?, sale)
    }

    pub(super) fn keys_for(&self, purpose: &str) -> SigningKeys {
        self.0.admission.derive(purpose)
    }

    pub(super) fn buyers(&self) -> &BuyerTokens {
        &self.0.buyers
    }

    /// Adds to `more` the claims that every ticket and token has.
    fn sign(&self, keys: &SigningKeys, sale: &SaleId, holder: &Holder, more: Claims) -> String {
        let jti = format_compact!("{sale}.{}", holder.place.0);
        let sub = holder.buyer.as_str().into();
        keys.sign(&Claims { aud: sale.as_str(), sub, jti: &jti, inc: self.1.current(), ..more })
    }

    fn check<T>(
        &self,
        keys: &SigningKeys,
        kind: &str,
        token: &str,
        sale: &SaleId,
        read: impl FnOnce(Holder, Claims) -> T,
    ) -> Result<T, Refusal> {
        let invalid = |why: &str| Code::InvalidToken.because(format!("the {kind} {why}"));
        let mut payload = Payload::new();
        let payload = keys.open(token, &mut payload).ok_or_else(|| invalid("was not issued by this gateway"))?;
        // Checking all of it as UTF-8 at once costs less than serde checking each string.
        let claims = str::from_utf8(payload).ok().and_then(|text| serde_json::from_str::<Claims>(text).ok());
        let claims = claims.ok_or_else(|| invalid("lacks `aud`, `sub` or `jti`"))?;
        if claims.aud != sale.as_str() {
            return Err(invalid("is for another sale"));
        }
        if claims.inc.is_some_and(|id| self.1.is_foreign(id)) {
            return Err(invalid("is from before the sale was restored from a backup; join the line again"));
        }
        let holder = || {
            // Negative places belong to bookings that staff make.
            let place =
                claims.jti.strip_prefix(claims.aud)?.strip_prefix('.')?.parse().ok().filter(|place| *place >= 0)?;
            Some(Holder { buyer: claims.sub.parse().ok()?, place: Place(place) })
        };
        Ok(read(holder().ok_or_else(|| invalid("names no place in the line"))?, claims))
    }
}

pub fn ticket(headers: &HeaderMap) -> Result<Cow<'_, str>, Refusal> {
    let ticket = bearer(headers)?.map(Cow::from).or_else(|| cookies(headers, TICKET_COOKIE).next().map(Cow::from));
    ticket.ok_or_else(|| Code::InvalidToken.because("send the ticket that joining gave you as the Bearer token"))
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
    use serde_json::{Value, json};

    use super::*;

    const SECRET: &str = "the current secret, of at least 32 bytes";
    const SHOP: &str = "what the shop signs its buyer tokens with";

    fn tokens(secret: &str, previous: &[&str]) -> Tokens {
        let file = format!("token_secret = {secret:?}\nprevious_token_secrets = {previous:?}\nbuyer_secret = {SHOP:?}");
        Tokens::new(&Settings::load(&[&file], None, Default::default()).unwrap()).unwrap()
    }

    fn fixture() -> (SaleId, Holder, Timestamp) {
        let holder = Holder { buyer: "Zoë \"Z\" O'Neil".parse().unwrap(), place: Place::new(7, 3) };
        ("drop".parse().unwrap(), holder, Timestamp::from_second(Timestamp::now().as_second() + 60).unwrap())
    }

    fn encode(claims: &Value, secret: &str) -> String {
        jsonwebtoken::encode(&Header::default(), claims, &EncodingKey::from_secret(secret.as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn a_stock_library_reads_our_admission_tokens_and_we_read_its() {
        let (tokens, (sale, holder, expires)) = (tokens(SECRET, &[]), fixture());
        let ours = tokens.sign_admission(&sale, &holder, Timestamp::UNIX_EPOCH, expires);
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_audience(&["drop"]);
        let key = DecodingKey::from_secret(SECRET.as_bytes()).unwrap();
        let claims: Value = jsonwebtoken::decode(&ours, &key, &validation).unwrap().claims;
        let (sub, exp) = (&holder.buyer, expires.as_second());
        assert_eq!(claims, json!({"aud": "drop", "sub": sub, "iat": 0, "exp": exp, "jti": "drop.458755"}));
        assert_eq!(tokens.check_admission(&encode(&claims, SECRET), &sale).unwrap(), (holder, expires));
    }

    #[test]
    fn a_token_is_good_only_whole_for_its_sale_and_as_its_own_kind() {
        let (tokens, (sale, holder, expires)) = (tokens(SECRET, &[]), fixture());
        let (token, ticket) =
            (tokens.sign_admission(&sale, &holder, expires, expires), tokens.sign_ticket(&sale, &holder));
        assert_eq!(tokens.check_ticket(&ticket, &sale).unwrap(), holder);
        assert!(tokens.check_admission(&ticket, &sale).unwrap_err().detail.contains("this is a ticket"));
        assert!(tokens.check_ticket(&token, &sale).is_err());
        assert!(tokens.check_admission(&token, &"other".parse().unwrap()).unwrap_err().detail.contains("another sale"));
        for i in 0..token.len() {
            let changed = format!("{}{}{}", &token[..i], if &token[i..=i] == "A" { 'B' } else { 'A' }, &token[i + 1..]);
            assert!(tokens.check_admission(&changed, &sale).is_err(), "byte {i} changed");
            assert!(tokens.check_admission(&token[..i], &sale).is_err(), "cut to {i} bytes");
        }
    }

    #[test]
    fn an_earlier_secret_verifies_only_while_it_is_listed() {
        let ((sale, holder, _), next) = (fixture(), "the next secret, also of at least 32 bytes");
        let ticket = tokens(SECRET, &[]).sign_ticket(&sale, &holder);
        assert!(tokens(next, &[SECRET]).check_ticket(&ticket, &sale).is_ok());
        assert!(tokens(next, &[]).check_ticket(&ticket, &sale).is_err());
        assert!(tokens(next, &[]).check_ticket(&tokens(next, &[SECRET]).sign_ticket(&sale, &holder), &sale).is_ok());
    }

    #[test]
    fn a_buyer_token_needs_the_shops_key_a_subject_and_time_left() {
        let now = Timestamp::from_second(1000).unwrap();
        let check = |claims, secret| {
            tokens(SECRET, &[])
                .buyers()
                .check(&encode(&claims, secret), &fixture().0, now)
                .map(|it| it.0)
                .map_err(|r| r.code)
        };
        assert_eq!(check(json!({"sub": "ann", "exp": 1001}), SHOP).unwrap().as_str(), "ann");
        assert_eq!(check(json!({"sub": "ann", "exp": 1000}), SHOP), Err(Code::TokenExpired));
        assert_eq!(check(json!({"sub": "ann", "exp": 1001}), SECRET), Err(Code::InvalidToken));
        for claims in [json!({"sub": "ann"}), json!({"exp": 1001}), json!({"sub": "guest:1", "exp": 1001})] {
            assert_eq!(check(claims, SHOP), Err(Code::InvalidToken));
        }
    }
}
