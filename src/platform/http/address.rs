//! Finds a request's client address and limits how often it may call.

use std::{
    net::{IpAddr, Ipv6Addr, SocketAddr},
    num::NonZeroU32,
};

use axum::http::{HeaderMap, HeaderName};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::proxy_watch::ProxyWatch;
use crate::platform::config::{Limits, Network};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Each sign-in costs a password hash, so one address must not be able to lock operators out by flooding.
const SIGN_INS: Quota = Quota::per_minute(NonZeroU32::new(30).unwrap());

/// Each may send an e-mail. A queue at a venue shares one address.
const ORDER_LOOKUPS: Quota = Quota::per_minute(NonZeroU32::new(60).unwrap());

/// Who sent a request, as far as the trusted proxies tell. A join has it among its extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientAddress(pub IpAddr);

impl ClientAddress {
    /// One IPv6 subscriber owns a whole /64.
    fn subscriber(self) -> IpAddr {
        match self.0 {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            IpAddr::V4(_) => self.0,
        }
    }
}

pub struct AddressLimit {
    limiter: Option<DefaultKeyedRateLimiter<IpAddr>>,
    sign_ins: DefaultKeyedRateLimiter<IpAddr>,
    order_lookups: DefaultKeyedRateLimiter<IpAddr>,
    trusted_proxies: Vec<Network>,
    pub proxies: ProxyWatch,
}

impl AddressLimit {
    pub fn new(limits: &Limits) -> Self {
        let limiter =
            NonZeroU32::new(limits.per_address_per_second).map(|rate| RateLimiter::keyed(Quota::per_second(rate)));
        let trusted_proxies = limits.trusted_proxies.clone();
        Self {
            limiter,
            sign_ins: RateLimiter::keyed(SIGN_INS),
            order_lookups: RateLimiter::keyed(ORDER_LOOKUPS),
            trusted_proxies,
            proxies: ProxyWatch::default(),
        }
    }

    pub fn allows(&self, client: ClientAddress) -> bool {
        let allowed = self.limiter.as_ref().is_none_or(|limiter| limiter.check_key(&client.subscriber()).is_ok());
        if !allowed {
            self.proxies.saw_refusal(client.0);
        }
        allowed
    }

    pub fn allows_sign_in(&self, client: ClientAddress) -> bool {
        self.limiter.is_none() || self.sign_ins.check_key(&client.subscriber()).is_ok()
    }

    pub fn allows_order_lookup(&self, client: ClientAddress) -> bool {
        self.limiter.is_none() || self.order_lookups.check_key(&client.subscriber()).is_ok()
    }

    /// Frees the addresses that are back to a full allowance.
    pub fn forget_quiet(&self) {
        for limiter in self.limiter.iter().chain([&self.sign_ins, &self.order_lookups]) {
            limiter.retain_recent();
            limiter.shrink_to_fit();
        }
    }

    /// Reads `X-Forwarded-For` from the right, for as long as each hop is a trusted proxy.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> ClientAddress {
        let lines = headers.get_all(FORWARDED_FOR).iter().rev();
        let hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
        let mut client = peer.to_canonical();
        for hop in hops.map_while(hop_address) {
            if !self.trusted_proxies.iter().any(|network| network.0.contains(&client)) {
                self.proxies.saw_forwarding(client, hop);
                break;
            }
            client = hop;
        }
        ClientAddress(client)
    }
}

/// Some proxies add the client's port, as in `192.0.2.7:50123` and `[2001:db8::1]:443`.
fn hop_address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    let bare = hop.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(hop);
    let address = bare.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip()));
    address.ok().map(|address| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(peer: &str, forwarded_for: &str) -> String {
        let limit = AddressLimit {
            limiter: None,
            sign_ins: RateLimiter::keyed(SIGN_INS),
            order_lookups: RateLimiter::keyed(ORDER_LOOKUPS),
            trusted_proxies: vec!["10.0.0.0/8".to_owned().try_into().unwrap()],
            proxies: ProxyWatch::default(),
        };
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", forwarded_for.parse().unwrap());
        limit.client(peer.parse().unwrap(), &headers).0.to_string()
    }

    #[test]
    fn forwarded_addresses_are_believed_only_from_trusted_proxies_and_from_the_right() {
        assert_eq!(client("10.0.0.1", "192.0.2.1, 192.0.2.2, 10.0.0.2"), "192.0.2.2");
        assert_eq!(client("192.0.2.9", "192.0.2.1, 192.0.2.2, 10.0.0.2"), "192.0.2.9");
        assert_eq!(client("10.0.0.1", "192.0.2.1, unknown"), "10.0.0.1");
    }

    #[test]
    fn a_forwarded_address_may_have_a_port_or_brackets() {
        assert_eq!(client("10.0.0.1", "192.0.2.7:50123, 10.0.0.2:80"), "192.0.2.7");
        assert_eq!(client("10.0.0.1", "[::ffff:192.0.2.7]:1"), "192.0.2.7");
        for hop in ["[2001:db8:7::1]:443", "[2001:db8:7::1]", "2001:db8:7::1"] {
            assert_eq!(client("10.0.0.1", hop), "2001:db8:7::1");
        }
    }
}
