//! Tickets and admission tokens: signed statements that need no lookup.

use std::{borrow::Cow, sync::Arc};

use axum::http::HeaderMap;
use compact_str::{CompactString, format_compact};
use jiff::{Timestamp, civil::Date};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    NetworkId, Scope,
    buyer_tokens::BuyerTokens,
    jwt::{Payload, SigningKeys},
    ticket::{Holder, PackedTicket, Ticket},
};
use crate::{
    domain::{Code, GroupId, Refusal, ReservationId, SaleId, Stay},
    platform::{
        Incarnations, Stores,
        config::{self, Secret, Settings},
        http::{bearer, cookies},
    },
    selling::codes::{Membership, UsedCode},
};

/// Where our own page keeps its ticket.
pub const TICKET_COOKIE: &str = "rushgate_ticket";

const NO_PLACE: &str = "names no place in the line";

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
    /// The network that a ticket's holder joined from.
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
        let Membership { vouched: groups, code } = membership.clone();
        Self { groups, code, ..Self::default() }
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
pub struct Tokens {
    keys: Arc<Keyring>,
    incarnations: Incarnations,
    jwt_ticket_sales: Arc<FxHashSet<SaleId>>,
}

struct Keyring {
    /// The secret itself, so that a shop can check these with any JWT library.
    admission: SigningKeys,
    ticket: SigningKeys,
    jwt_ticket: SigningKeys,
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
        let [ticket, jwt_ticket, order] = ["packed ticket", "ticket", "order"].map(|purpose| admission.derive(purpose));
        let base_url = settings.public_url.as_ref().map_or("", |url| url.as_str().trim_end_matches('/')).to_owned();
        let keys = Arc::new(Keyring { admission, ticket, jwt_ticket, order, base_url, buyers });
        Ok(Self { keys, incarnations: Incarnations::default(), jwt_ticket_sales: Arc::default() })
    }

    /// Refuses what another copy of the database issued, such as an earlier restore of the same backup. Its places may
    /// be other people's here.
    pub(super) fn for_database(self, stores: &Stores) -> Self {
        Self { incarnations: stores.incarnations.clone(), jwt_ticket_sales: stores.jwt_ticket_sales.clone(), ..self }
    }

    /// The order's page, which opens for whoever has this link.
    pub fn order_url(&self, sale: &SaleId, id: ReservationId) -> String {
        format!("{}/sales/{sale}/orders/{id}?key={}", self.keys.base_url, self.keys.order.tag(&format!("{sale}/{id}")))
    }

    pub fn opens_order(&self, sale: &SaleId, id: ReservationId, key: &str) -> bool {
        self.keys.order.has_tagged(&format!("{sale}/{id}"), key)
    }

    /// The key of an entry's link.
    pub fn entry_key(&self, sale: &SaleId, id: Uuid) -> String {
        self.keys.order.tag(&format!("{sale}/entries/{id}"))
    }

    pub fn entry_url(&self, sale: &SaleId, id: Uuid) -> String {
        format!("{}/sales/{sale}/entries/{id}?key={}", self.keys.base_url, self.entry_key(sale, id))
    }

    pub fn opens_entry(&self, sale: &SaleId, id: Uuid, key: &str) -> bool {
        self.keys.order.has_tagged(&format!("{sale}/entries/{id}"), key)
    }

    /// Marks a row as saved under this `token_secret`, without revealing it.
    pub fn deployment_tag(&self) -> String {
        self.keys.order.tag("deployment")
    }

    /// Whether `token_secret` or one of `previous_token_secrets` made the tag.
    pub fn accepts_deployment_tag(&self, tag: &str) -> bool {
        self.keys.order.has_tagged("deployment", tag)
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
        let [iat, exp] = [issued, expires].map(|at| Some(at.as_second()));
        let mut claims = Claims { iat, exp, ..Claims::of_member(membership) };
        match scope {
            Some(Scope::Named { products, stay }) => {
                claims.products = Some(products);
                (claims.check_in, claims.check_out) = stay.map(|stay| (stay.check_in, stay.check_out)).unzip();
            }
            Some(Scope::Yielding) => claims.yields = Some(true),
            None => {}
        }
        self.sign_jwt(&self.keys.admission, sale, holder, claims)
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
        let explain = |refusal| match self.open_ticket(token, sale) {
            Ok(_) => Code::InvalidToken.because("this is a ticket; poll with it until it gives an admission_token"),
            Err(_) => refusal,
        };
        let opened = self.open_jwt(&self.keys.admission, "admission token", token, sale, read).map_err(explain)?;
        opened.ok_or_else(|| Code::InvalidToken.because("the admission token has no expiry"))
    }

    /// A ticket that names no network.
    pub fn sign_ticket(&self, sale: &SaleId, holder: &Holder) -> String {
        self.issue_ticket(sale, &Ticket { holder: holder.clone(), network: None }, &Membership::default())
    }

    pub(super) fn issue_ticket(&self, sale: &SaleId, ticket: &Ticket, membership: &Membership) -> String {
        if self.jwt_ticket_sales.contains(sale) {
            let claims = Claims { net: ticket.network, ..Claims::of_member(membership) };
            return self.sign_jwt(&self.keys.jwt_ticket, sale, &ticket.holder, claims);
        }
        self.keys.ticket.sign_bytes(PackedTicket::new(sale, self.incarnations.current(), ticket, membership).to_bytes())
    }

    pub fn check_ticket(&self, ticket: &str, sale: &SaleId) -> Result<Holder, Refusal> {
        Ok(self.open_ticket(ticket, sale)?.0.holder)
    }

    pub(super) fn open_ticket(&self, ticket: &str, sale: &SaleId) -> Result<(Ticket, Membership), Refusal> {
        let mut payload = Payload::new();
        let Some(bytes) = self.keys.ticket.open_bytes(ticket, &mut payload) else {
            let read = |holder, claims: Claims| (Ticket { holder, network: claims.net }, claims.membership());
            return self.open_jwt(&self.keys.jwt_ticket, "ticket", ticket, sale, read);
        };
        let packed: PackedTicket = rmp_serde::from_slice(bytes).map_err(|_| invalid("ticket", "cannot be read"))?;
        self.check_origin("ticket", packed.sale, packed.incarnation, sale)?;
        packed.unpack().ok_or_else(|| invalid("ticket", NO_PLACE))
    }

    /// The holder of the Bearer ticket or, without one, of the ticket in our page's cookie.
    pub fn ticket_holder(&self, headers: &HeaderMap, sale: &SaleId) -> Result<Holder, Refusal> {
        self.check_ticket(&ticket(headers)?, sale)
    }

    pub(super) fn keys_for(&self, purpose: &str) -> SigningKeys {
        self.keys.admission.derive(purpose)
    }

    pub(super) fn buyers(&self) -> &BuyerTokens {
        &self.keys.buyers
    }

    /// Adds to `more` the claims that every ticket and token has.
    fn sign_jwt(&self, keys: &SigningKeys, sale: &SaleId, holder: &Holder, more: Claims) -> String {
        let (jti, sub) = (format_compact!("{sale}.{}", holder.place.0), holder.buyer.as_str().into());
        keys.sign(&Claims { aud: sale.as_str(), sub, jti: &jti, inc: self.incarnations.current(), ..more })
    }

    fn open_jwt<T>(
        &self,
        keys: &SigningKeys,
        kind: &str,
        token: &str,
        sale: &SaleId,
        read: impl FnOnce(Holder, Claims) -> T,
    ) -> Result<T, Refusal> {
        let mut payload = Payload::new();
        let payload = keys.open(token, &mut payload).ok_or_else(|| invalid(kind, "was not issued by this gateway"))?;
        // Checking all of it as UTF-8 at once costs less than serde checking each string.
        let claims = str::from_utf8(payload).ok().and_then(|text| serde_json::from_str::<Claims>(text).ok());
        let claims = claims.ok_or_else(|| invalid(kind, "lacks `aud`, `sub` or `jti`"))?;
        self.check_origin(kind, claims.aud, claims.inc, sale)?;
        let holder = || {
            let place = claims.jti.strip_prefix(claims.aud)?.strip_prefix('.')?.parse().ok()?;
            Holder::in_line(claims.sub.parse().ok()?, place)
        };
        Ok(read(holder().ok_or_else(|| invalid(kind, NO_PLACE))?, claims))
    }

    fn check_origin(&self, kind: &str, its_sale: &str, incarnation: Option<i64>, sale: &SaleId) -> Result<(), Refusal> {
        if its_sale != sale.as_str() {
            Err(invalid(kind, "is for another sale"))
        } else if incarnation.is_some_and(|id| self.incarnations.is_foreign(id)) {
            Err(invalid(kind, "is from before the sale was restored from a backup; join the line again"))
        } else {
            Ok(())
        }
    }
}

fn invalid(kind: &str, why: &str) -> Refusal {
    Code::InvalidToken.because(format!("the {kind} {why}"))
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
    use crate::{
        domain::{BuyerId, Place},
        selling::codes::CodeHash,
    };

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
    fn a_ticket_keeps_all_that_it_says_and_is_good_only_whole_and_for_its_sale() {
        let packed = tokens(SECRET, &[]);
        check_tickets(&packed, 0);
        check_tickets(&Tokens { jwt_ticket_sales: Arc::new(FxHashSet::from_iter([fixture().0])), ..packed }, 2);
    }

    fn check_tickets(tokens: &Tokens, dots: usize) {
        let (sale, named, _) = fixture();
        let guest = |first| Holder { buyer: BuyerId::guest(first), place: named.place };
        let code = UsedCode { hash: CodeHash::of(&sale, "abc").unwrap(), group: "fans".parse().unwrap() };
        let member = Membership { vouched: vec!["staff".parse().unwrap()], code: Some(code) };
        for (holder, network, membership) in [
            (guest(named.place), "0123456789ab".parse().ok(), Membership::default()),
            (guest(Place(5)), None, Membership::default()),
            (named.clone(), None, member),
        ] {
            let text = tokens.issue_ticket(&sale, &Ticket { holder: holder.clone(), network }, &membership);
            assert_eq!(text.matches('.').count(), dots);
            let (ticket, read) = tokens.open_ticket(&text, &sale).unwrap();
            assert_eq!((ticket.holder, ticket.network, read), (holder, network, membership));
            assert!(tokens.open_ticket(&text, &"other".parse().unwrap()).unwrap_err().detail.contains("another sale"));
            for i in 0..text.len() {
                let changed =
                    format!("{}{}{}", &text[..i], if &text[i..=i] == "A" { 'B' } else { 'A' }, &text[i + 1..]);
                assert!(tokens.open_ticket(&changed, &sale).is_err(), "byte {i} changed");
                assert!(tokens.open_ticket(&text[..i], &sale).is_err(), "cut to {i} bytes");
            }
        }
    }

    #[test]
    fn a_tickets_format_is_fixed_and_may_be_followed_by_more() {
        let (tokens, sale) = (tokens(SECRET, &[]), fixture().0);
        let bytes = b"\x97\xa4drop\xc0\x07\xc0\xac0123456789ab\x91\xa4fans\xc0\x91\xa5later";
        let (ticket, membership) = tokens.open_ticket(&tokens.keys.ticket.sign_bytes(bytes.into()), &sale).unwrap();
        assert_eq!(ticket.holder, Holder { buyer: "guest:7".parse().unwrap(), place: Place(7) });
        assert_eq!((ticket.network, membership.groups()), ("0123456789ab".parse().ok(), vec!["fans".parse().unwrap()]));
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
