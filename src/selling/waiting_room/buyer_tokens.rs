//! The tokens with which a shop vouches for its buyers, under a shared secret or under keys that it publishes.

use std::{borrow::Cow, sync::Arc};

use arc_swap::ArcSwap;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    jwt::{Payload, SigningKeys},
    key_set::{KeySet, SignedToken},
};
use crate::{
    domain::{BuyerId, Code, Refusal, SaleId},
    platform::config::{BuyerJwksSettings, Secret, Settings},
};

pub struct BuyerTokens {
    secrets: Option<SigningKeys>,
    jwks: BuyerJwksSettings,
    /// Empty until they have been fetched.
    pub published: Arc<ArcSwap<KeySet>>,
}

fn invalid(why: &str) -> Refusal {
    Code::InvalidToken.because(format!("the buyer token {why}"))
}

impl BuyerTokens {
    pub fn new(settings: &Settings) -> Self {
        let previous = || settings.previous_buyer_secrets.iter().map(Secret::expose);
        let secrets = settings.buyer_secret.as_ref().map(|secret| SigningKeys::new(secret.expose(), previous()));
        Self { secrets, jwks: settings.buyer_jwks.clone(), published: Arc::default() }
    }

    pub fn are_taken(&self) -> bool {
        self.secrets.is_some() || self.jwks.url.is_some()
    }

    /// The buyer whom the shop vouches for in this sale, and the groups that it says they are in.
    pub fn check(&self, token: &str, sale: &SaleId, now: Timestamp) -> Result<(BuyerId, Vec<String>), Refusal> {
        let mut payload = Payload::new();
        match self.secrets.as_ref().and_then(|secrets| secrets.open(token, &mut payload)) {
            Some(claims) => vouched(claims, Audience::Sale(sale), now),
            None => self.check_published(token, sale, now),
        }
    }

    fn check_published(&self, token: &str, sale: &SaleId, now: Timestamp) -> Result<(BuyerId, Vec<String>), Refusal> {
        let BuyerJwksSettings { url, issuer, audience } = &self.jwks;
        let claims = url.as_ref().and_then(|_| self.published.load().open(&SignedToken::parse(token)?));
        let claims = claims.ok_or_else(|| {
            invalid(match (&self.secrets, url) {
                (None, None) => "cannot be checked: neither buyer_secret nor buyer_jwks.url is set",
                (Some(_), None) => "is not signed with HS256 under buyer_secret",
                (None, Some(_)) => "is not signed with a key at buyer_jwks.url",
                (Some(_), Some(_)) => {
                    "is signed neither with HS256 under buyer_secret nor with a key at buyer_jwks.url"
                }
            })
        })?;
        if let Some(issuer) = issuer
            && !serde_json::from_slice(&claims).is_ok_and(|claims: Value| claims["iss"] == **issuer)
        {
            return Err(invalid("has an `iss` that is not buyer_jwks.issuer"));
        }
        vouched(&claims, audience.as_deref().map_or(Audience::Sale(sale), Audience::Required), now)
    }
}

/// What a token's `aud` must name.
enum Audience<'a> {
    /// Unless it has no `aud`.
    Sale(&'a SaleId),
    /// An identity provider signs tokens for other applications with the same keys.
    Required(&'a str),
}

fn vouched(claims: &[u8], audience: Audience, now: Timestamp) -> Result<(BuyerId, Vec<String>), Refusal> {
    #[derive(Deserialize)]
    struct Vouched<'a> {
        #[serde(borrow)]
        sub: Cow<'a, str>,
        exp: f64,
        nbf: Option<f64>,
        #[serde(default)]
        aud: Value,
        #[serde(default)]
        groups: Value,
    }
    let Vouched { sub, exp, nbf, aud, groups } =
        serde_json::from_slice(claims).map_err(|_| invalid("must be a JWT with a string `sub` and a numeric `exp`"))?;
    let now = now.as_duration().as_secs_f64();
    if now >= exp {
        return Err(Code::TokenExpired.because("the buyer token has expired"));
    }
    if nbf.is_some_and(|nbf| now < nbf) {
        return Err(invalid("is not valid yet"));
    }
    match audience {
        Audience::Sale(sale) if !aud.is_null() && !strings(&aud).any(|named| named == sale.as_str()) => {
            return Err(invalid("has an `aud` that is not this sale"));
        }
        Audience::Required(name) if !strings(&aud).any(|named| named == name) => {
            return Err(invalid("has no `aud` that is buyer_jwks.audience"));
        }
        _ => {}
    }
    let buyer: BuyerId = sub.parse().map_err(|why| invalid(&format!("has a `sub` that {why}")))?;
    if buyer.is_guest() {
        Err(invalid("has a `sub` that starts with `guest:`, which is reserved"))
    } else {
        Ok((buyer, strings(&groups).map(str::to_owned).collect()))
    }
}

/// The strings of a claim that may be one string or a list of them.
fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice).iter().filter_map(Value::as_str)
}
