//! Signs and verifies with HMAC-SHA256, mostly as JWTs. Keys are set up once, whereas a general library does that on
//! every call.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use smallvec::SmallVec;

/// `{"alg":"HS256","typ":"JWT"}`
const HEADER: &str = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9";
/// `{"typ":"JWT","alg":"HS256"}`, as other libraries write it.
const OTHER_HEADER: &str = "eyJ0eXAiOiJKV1QiLCJhbGciOiJIUzI1NiJ9";
/// `{"alg":"HS256"}`, for tokens that only a gateway reads.
const SHORT_HEADER: &str = "eyJhbGciOiJIUzI1NiJ9";
/// The 32 bytes of a signature, in Base64.
const SIGNATURE_LENGTH: usize = 43;
const TAG_BYTES: usize = 18;

/// A token's claims, on the stack unless its buyer's name is very long.
pub type Payload = SmallVec<[u8; 256]>;

#[derive(Clone)]
pub struct SigningKeys {
    /// The key that signs, then the earlier keys that are still accepted.
    keys: Vec<Hmac<Sha256>>,
    header: &'static str,
}

fn keyed(secret: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(secret).expect("HMAC takes a key of any length")
}

impl SigningKeys {
    pub fn new<'a>(current: &'a str, previous: impl Iterator<Item = &'a str>) -> Self {
        let keys = std::iter::once(current).chain(previous).map(|secret| keyed(secret.as_bytes()));
        Self { keys: keys.collect(), header: HEADER }
    }

    /// Keys for another purpose, so that one kind of token can never pass for another.
    pub fn derive(&self, purpose: &str) -> Self {
        let keys = self.keys.iter().map(|key| keyed(&key.clone().chain_update(purpose).finalize().into_bytes()));
        Self { keys: keys.collect(), header: SHORT_HEADER }
    }

    pub fn sign(&self, claims: &impl Serialize) -> String {
        let mut payload = Vec::with_capacity(192);
        serde_json::to_writer(&mut payload, claims).expect("claims are strings and numbers");
        let mut token = String::with_capacity(self.header.len() + payload.len() * 4 / 3 + 48);
        token.push_str(self.header);
        token.push('.');
        BASE64.encode_string(payload, &mut token);
        let tag = self.keys[0].clone().chain_update(&token).finalize().into_bytes();
        token.push('.');
        BASE64.encode_string(tag, &mut token);
        token
    }

    /// A short signature of `text`, for a link.
    pub fn tag(&self, text: &str) -> String {
        BASE64.encode(&self.keys[0].clone().chain_update(text).finalize().into_bytes()[..TAG_BYTES])
    }

    /// A keyed hash of these bytes, joined.
    pub fn hash(&self, parts: [&[u8]; 2]) -> [u8; 32] {
        self.keys[0].clone().chain_update(parts[0]).chain_update(parts[1]).finalize().into_bytes().into()
    }

    pub fn has_tagged(&self, text: &str, tag: &str) -> bool {
        BASE64.decode(tag).is_ok_and(|tag| tag.try_into().is_ok_and(|tag| self.accepts(text.as_bytes(), &tag)))
    }

    /// These bytes and a short signature, in Base64. For what only a gateway needs to read.
    pub fn sign_bytes(&self, mut bytes: Vec<u8>) -> String {
        let tag = self.keys[0].clone().chain_update(&bytes).finalize().into_bytes();
        bytes.extend_from_slice(&tag[..TAG_BYTES]);
        BASE64.encode(bytes)
    }

    /// What one of these keys signed with [`Self::sign_bytes`], which is put in `payload`.
    pub fn open_bytes<'a>(&self, text: &str, payload: &'a mut Payload) -> Option<&'a [u8]> {
        let (bytes, tag) = decode(text, payload)?.split_last_chunk()?;
        self.accepts(bytes, tag).then_some(bytes)
    }

    fn accepts(&self, bytes: &[u8], tag: &[u8; TAG_BYTES]) -> bool {
        self.keys.iter().any(|key| key.clone().chain_update(bytes).verify_truncated_left(tag).is_ok())
    }

    /// The claims of a JWT that one of these keys signed, which are put in `payload`. Nothing is parsed before that is
    /// known. The limit on a request's headers bounds its length.
    pub fn open<'a>(&self, token: &str, payload: &'a mut Payload) -> Option<&'a [u8]> {
        let (signed, signature) = token.split_at_checked(token.len().checked_sub(SIGNATURE_LENGTH)?)?;
        let (signed, mut tag) = (signed.strip_suffix('.')?, [0; 32]);
        BASE64.decode_slice(signature, &mut tag).ok()?;
        self.keys.iter().find(|key| Hmac::clone(key).chain_update(signed).verify_slice(&tag).is_ok())?;
        let (header, claims) = signed.split_once('.')?;
        let is_hs256 = matches!(header, HEADER | SHORT_HEADER | OTHER_HEADER) || names_hs256(header);
        is_hs256.then(|| decode(claims, payload))?
    }
}

fn names_hs256(header: &str) -> bool {
    #[derive(Deserialize)]
    struct Header<'a> {
        alg: &'a str,
    }
    BASE64
        .decode(header)
        .is_ok_and(|json| serde_json::from_slice(&json).is_ok_and(|header: Header| header.alg == "HS256"))
}

fn decode<'a>(text: &str, bytes: &'a mut Payload) -> Option<&'a [u8]> {
    bytes.resize(base64::decoded_len_estimate(text.len()), 0);
    let length = BASE64.decode_slice(text, bytes).ok()?;
    Some(&bytes[..length])
}
