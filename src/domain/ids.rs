//! Names and ids. Each is checked once, here, so nothing later meets a value a store would refuse.

use std::{borrow::Borrow, fmt, str::FromStr};

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use uuid::Uuid;

/// Accepts one to `max_bytes` bytes without control characters.
pub fn check_text(text: &str, max_bytes: usize) -> Result<(), String> {
    if text.is_empty() || text.len() > max_bytes {
        Err(format!("must be 1 to {max_bytes} bytes long"))
    } else if has_control(text) {
        Err("must not contain control characters".to_owned())
    } else {
        Ok(())
    }
}

fn has_control(text: &str) -> bool {
    // A fast path for printable ASCII, the usual case: this checks many bytes at a time.
    let unusual = text.bytes().fold(false, |found, byte| found | !matches!(byte, b' '..=b'~'));
    unusual && text.chars().any(char::is_control)
}

fn check_sale_id(text: &str) -> Result<(), String> {
    check_text(text, 64)?;
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_');
    plain.then_some(()).ok_or_else(|| "may contain only letters, digits, `-` and `_`".to_owned())
}

/// Forms and sheets list an item's pools with commas between them.
fn check_pool_id(text: &str) -> Result<(), String> {
    check_text(text, 128)?;
    let plain = !text.contains(',') && text.trim() == text;
    plain.then_some(()).ok_or_else(|| "must not contain a comma, or begin or end with a space".to_owned())
}

macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(try_from = "CompactString")]
        #[schema(value_type = String)]
        pub struct $name(CompactString);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<CompactString> for $name {
            type Error = String;
            fn try_from(text: CompactString) -> Result<Self, String> {
                $check(text.as_str()).map(|()| Self(text))
            }
        }

        impl FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                CompactString::new(text).try_into()
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

checked_text!(
    /// Up to 64 letters, digits, `-` and `_`.
    SaleId,
    check_sale_id
);
checked_text!(
    /// Up to 64 letters, digits, `-` and `_`.
    WatchId,
    check_sale_id
);
checked_text!(
    /// Up to 64 letters, digits, `-` and `_`.
    GroupId,
    check_sale_id
);
checked_text!(
    /// A webhook endpoint's name: up to 64 letters, digits, `-` and `_`.
    EndpointName,
    check_sale_id
);
checked_text!(
    /// A supplier's name for a property or a room, up to 200 bytes.
    SupplierCode,
    |text| check_text(text, 200)
);
checked_text!(
    /// An item's name within its sale, up to 128 bytes.
    Sku,
    |text| check_text(text, 128)
);
checked_text!(
    /// A pool's name within its sale, up to 128 bytes and without commas.
    PoolId,
    check_pool_id
);
checked_text!(
    /// Whom a limit is counted against: the shop's `sub`, or a guest.
    BuyerId,
    |text| check_text(text, 255)
);
checked_text!(
    /// A caller's name for one attempt, up to 255 bytes.
    IdempotencyKey,
    |text| check_text(text, 255)
);

impl SaleId {
    pub const REHEARSAL_PREFIX: &str = "rehearsal--";

    /// Names a throwaway copy after the moment that it was made, so that such ids sort by age.
    pub fn rehearsal(made: jiff::Timestamp) -> Self {
        Self(format_compact!("{}{}", Self::REHEARSAL_PREFIX, made.as_millisecond()))
    }

    pub fn is_rehearsal(&self) -> bool {
        self.0.starts_with(Self::REHEARSAL_PREFIX)
    }
}

impl PoolId {
    /// No item's SKU has a tab. The `pools` table and `lua/line/wants.lua` spell this too.
    const CELL_SUFFIX: &str = "\tpool";

    /// The ids in a list such as `saturday, sunday`, not yet checked.
    pub fn split(list: &str) -> impl Iterator<Item = &str> {
        list.split(',').map(str::trim).filter(|id| !id.is_empty())
    }

    pub fn join(ids: &[Self]) -> String {
        ids.iter().map(Self::as_str).collect::<Vec<_>>().join(", ")
    }

    /// What stands for the pool where the stores name a cell by its SKU.
    pub fn cell_sku(&self) -> Sku {
        Sku(self.0.clone() + Self::CELL_SUFFIX)
    }
}

impl Sku {
    /// Reads the SKU of a stored cell, which may be a [`PoolId::cell_sku`].
    pub fn of_cell(text: &str) -> Result<Self, String> {
        match text.strip_suffix(PoolId::CELL_SUFFIX) {
            Some(pool) => pool.parse().map(|pool: PoolId| pool.cell_sku()),
            None => text.parse(),
        }
    }

    /// The id of the pool, if this is a [`PoolId::cell_sku`].
    pub fn pool(&self) -> Option<&str> {
        self.0.strip_suffix(PoolId::CELL_SUFFIX)
    }
}

impl BuyerId {
    pub const GUEST_PREFIX: &str = "guest:";

    /// An anonymous buyer is named after their first place, which nobody else is given.
    pub fn guest(first: Place) -> Self {
        Self(CompactString::const_new(Self::GUEST_PREFIX) + first.text().as_str())
    }

    /// An anonymous buyer who is known by something other than a place, such as a code.
    pub fn named_guest(kind: &str, name: Uuid) -> Self {
        Self(format_compact!("{}{kind}:{}", Self::GUEST_PREFIX, name.simple()))
    }

    pub fn first_place(&self) -> Option<Place> {
        self.first_place_text()?.parse().ok().map(Place)
    }

    /// The first place of a guest, as their id spells it.
    pub fn first_place_text(&self) -> Option<&str> {
        self.0.strip_prefix(Self::GUEST_PREFIX).filter(|place| place.parse::<i64>().is_ok())
    }

    pub fn is_guest(&self) -> bool {
        self.0.starts_with(Self::GUEST_PREFIX)
    }
}

/// One turn in a sale's line, which buys at most one hold.
///
/// The high bits count arrivals. The low bits name the issuer, a number that Postgres gives each
/// gateway, so that two gateways never issue the same place even if Redis repeats an arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place(pub i64);

impl Place {
    pub const ISSUERS: i64 = 1 << 16;

    pub fn new(arrival: i64, issuer: i64) -> Self {
        Self(arrival * Self::ISSUERS + issuer)
    }

    pub fn arrival(self) -> i64 {
        self.0 / Self::ISSUERS
    }

    /// The place of a staff booking. It is derived from the key, so a retry finds it already spent. It is negative, so
    /// it never collides with a place that the line issued.
    pub fn outside_line(key: &IdempotencyKey) -> Self {
        Self(i64::from_be_bytes(digest(&[key.as_str().as_bytes()])) | i64::MIN)
    }

    /// The place of an amendment's hold, which is outside the line too.
    pub fn of_amendment(order: ReservationId, key: &IdempotencyKey) -> Self {
        Self(i64::from_be_bytes(digest(&[b"\0", order.0.as_bytes(), key.as_str().as_bytes()])) | i64::MIN)
    }

    /// The place of the hold that an entry is offered. Other places outside the line are hashes, and all but never
    /// this small.
    pub fn of_entry(number: i64) -> Self {
        Self(-number)
    }

    /// Whether its hold counts against the buyer's limits. That of a staff booking or an amendment does not.
    pub fn is_limited(self) -> bool {
        self.0 >= i32::MIN.into()
    }

    /// Its spelling in Redis, whose Lua cannot hold every 64-bit number.
    pub fn text(self) -> CompactString {
        compact_str::ToCompactString::to_compact_string(&self.0)
    }
}

/// Tells a retry from a new request: half is a hash of the key, half a hash of the cart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    pub fn new(sale: &SaleId, key: &IdempotencyKey, cart: &[u8]) -> Self {
        // A collision could only give a token's holder their own hold, so a checksum is enough.
        let key = crc32fast::hash(key.as_str().as_bytes()) ^ crc32fast::hash(sale.as_str().as_bytes()).rotate_left(16);
        Self(u64::from(key) << 32 | u64::from(crc32fast::hash(cart)))
    }

    pub fn same_key(self, other: Self) -> bool {
        self.0 >> 32 == other.0 >> 32
    }
}

fn digest<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part)).finalize();
    std::array::from_fn(|i| hash[i])
}

/// A reservation's id, written as a UUID. It contains the place, so the ledger needs no second
/// index, and the request's fingerprint, so a retry arrives at the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct ReservationId(pub Uuid);

impl ReservationId {
    pub fn new(place: Place, fingerprint: Fingerprint) -> Self {
        Self(Uuid::from_u64_pair(fingerprint.0, place.0.cast_unsigned()))
    }

    pub fn place(self) -> Place {
        Place(self.0.as_u64_pair().1.cast_signed())
    }

    pub fn fingerprint(self) -> Fingerprint {
        Fingerprint(self.0.as_u64_pair().0)
    }

    /// Ten characters that a buyer can read out, from an alphabet without look-alikes.
    pub fn reference(self) -> String {
        const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
        digest::<10>(&[self.0.as_bytes()]).iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
    }
}

impl fmt::Display for ReservationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
