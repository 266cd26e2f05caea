//! The proof of work that a sale may ask for before it gives out a place.

use axum::http::HeaderMap;
use compact_str::{CompactString, format_compact};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::jwt::{Payload, SigningKeys};
use crate::{
    domain::{Code, Refusal},
    sales::Sale,
};

/// `{challenge}:{counter}`
pub const PROOF_HEADER: &str = "rushgate-proof";
/// Short, so that work cannot be saved up for an opening.
const CHALLENGE_SECONDS: i64 = 120;

#[derive(Serialize, Deserialize)]
struct Challenge<'a> {
    aud: &'a str,
    exp: i64,
    jti: &'a str,
}

pub struct Proofs(pub SigningKeys);

impl Proofs {
    /// A refusal that carries a new challenge.
    pub fn demand(&self, sale: &Sale, now: Timestamp, why: &str) -> Refusal {
        let (nonce, bits) =
            (format_compact!("{:016x}", rand::random::<u64>()), sale.settings.admission.proof_of_work_bits);
        let challenge =
            self.0.sign(&Challenge { aud: sale.id.as_str(), exp: now.as_second() + CHALLENGE_SECONDS, jti: &nonce });
        let detail = format!(
            "{why}: find a counter for which SHA-256(\"{{nonce}}:{{counter}}\") starts with {bits} zero bits, \
             and join again with the header `Rushgate-Proof: {{challenge}}:{{counter}}`"
        );
        Code::ProofRequired.because(detail).with("challenge", challenge).with("nonce", nonce).with("bits", bits)
    }

    /// The nonce and expiry of the proof that was sent, if the sale asks for one. Redis says whether it is new.
    pub fn check(
        &self,
        headers: &HeaderMap,
        sale: &Sale,
        now: Timestamp,
    ) -> Result<Option<(CompactString, i64)>, Refusal> {
        let bits = sale.settings.admission.proof_of_work_bits;
        let Some(sent) = (bits > 0).then(|| headers.get(PROOF_HEADER)).flatten() else { return Ok(None) };
        let refuse = |why: &str| self.demand(sale, now, why);
        let (challenge, counter) = sent.to_str().ok().and_then(|sent| sent.rsplit_once(':')).unwrap_or_default();
        let mut payload = Payload::new();
        let payload = self.0.open(challenge, &mut payload).unwrap_or_default();
        let challenge =
            serde_json::from_slice::<Challenge>(payload).ok().filter(|challenge| challenge.aud == sale.id.as_str());
        let Challenge { exp, jti: nonce, .. } = challenge.ok_or_else(|| refuse("the challenge is not this sale's"))?;
        if now.as_second() >= exp {
            return Err(refuse("the challenge has expired"));
        }
        let hash = Sha256::new().chain_update(nonce).chain_update(":").chain_update(counter).finalize();
        if u32::from_be_bytes(std::array::from_fn(|i| hash[i])).leading_zeros() < bits.into() {
            return Err(refuse("the counter does not solve the challenge"));
        }
        Ok(Some((nonce.into(), exp)))
    }
}
