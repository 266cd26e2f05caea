//! The networks that visitors come from: their ids, and the share of the stock that one may take.
//!
//! A network is an IPv4 address or an IPv6 /56. Only a keyed hash of it is kept, which differs from sale to sale.

use std::{fmt, net::IpAddr, str::FromStr};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::jwt::SigningKeys;
use crate::{
    domain::SaleId,
    sales::{Mode, Sale},
};

const ID_BYTES: usize = 6;

/// Twelve hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NetworkId([u8; 2 * ID_BYTES]);

impl NetworkId {
    pub(super) fn of(address: IpAddr, sale: &SaleId, keys: &SigningKeys) -> Self {
        let network = match address.to_canonical() {
            IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
            IpAddr::V6(address) => address.to_bits() >> 72 << 72,
        };
        let (hash, mut digits) = (keys.hash([&network.to_be_bytes(), sale.as_str().as_bytes()]), [0; 2 * ID_BYTES]);
        _ = hex::encode_to_slice(&hash[..ID_BYTES], &mut digits);
        Self(digits)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

impl FromStr for NetworkId {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.as_bytes().try_into().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_hexdigit()));
        digits.map(Self).ok_or("a network is named by 12 hexadecimal digits")
    }
}

impl fmt::Display for NetworkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for NetworkId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for NetworkId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        CompactString::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// What one network may take while others wait.
#[derive(Clone, Copy)]
pub struct NetworkCap {
    pub units: i64,
    /// The most that one turn can take.
    pub units_per_turn: u32,
    /// How long a turn counts for. It outlasts the hold, so that others get a turn at stock which the network lets go.
    pub seconds: u32,
}

impl NetworkCap {
    /// `stock` is the sale's [`stock_to_share`].
    pub fn of(sale: &Sale, stock: i64) -> Option<Self> {
        let (settings, share) = (&sale.settings, sale.settings.admission.max_network_share);
        (settings.mode == Mode::Stock && share < 1.0).then(|| Self {
            units: (share * stock as f64) as i64,
            units_per_turn: settings.limit_per_buyer.unwrap_or(1),
            seconds: settings.hold_seconds + settings.hold_seconds / 10,
        })
    }

    /// How many turns it allows at once.
    pub fn turns(self) -> i64 {
        (self.units / i64::from(self.units_per_turn.max(1))).max(1)
    }
}

/// The sale's stock as the buyer's limit counts it: a room is one unit, however many nights it is on sale for.
pub fn stock_to_share(sale: &Sale) -> i64 {
    let further_nights = sale.room_types().map(|(.., nights)| {
        let rooms = || nights.values().map(|night| i64::from(night.total));
        rooms().sum::<i64>() - rooms().max().unwrap_or(0)
    });
    sale.units() - further_nights.sum::<i64>()
}

/// A network that has had its share, and whose places wait for everyone else's.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct HeldBackNetwork {
    /// To block it, add this to `admission.blocked_networks`.
    #[schema(value_type = String)]
    pub id: NetworkId,
    /// Its places near the front that are polling. Those further back are not counted.
    pub places: i64,
    /// What its turns of the last hold period took, or may still take.
    pub units: i64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_is_an_ipv4_address_or_an_ipv6_56_and_has_another_name_in_each_sale() {
        let keys = SigningKeys::new("secret", std::iter::empty());
        let id = |address: &str, sale: &str| NetworkId::of(address.parse().unwrap(), &sale.parse().unwrap(), &keys);
        assert_eq!(id("2001:db8:0:100::1", "a"), id("2001:db8:0:1ff:9::2", "a"));
        assert_eq!(id("192.0.2.1", "a"), id("::ffff:192.0.2.1", "a"));
        assert_ne!(id("2001:db8:0:100::1", "a"), id("2001:db8:0:200::1", "a"));
        assert_ne!(id("192.0.2.1", "a"), id("192.0.2.2", "a"));
        assert_ne!(id("192.0.2.1", "a"), id("192.0.2.1", "b"));
    }
}
