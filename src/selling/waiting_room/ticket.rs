//! The format of a ticket: a MessagePack list with a signature. It is short, because every poll sends and returns one.

use serde::{Deserialize, Serialize};

use super::NetworkId;
use crate::{
    domain::{BuyerId, GroupId, Place, SaleId},
    selling::codes::{Membership, UsedCode},
};

/// Whom a ticket or a token was given to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub buyer: BuyerId,
    pub place: Place,
}

impl Holder {
    /// `None` for a negative place, which belongs to a booking that staff make.
    pub(super) fn in_line(buyer: BuyerId, place: i64) -> Option<Self> {
        (place >= 0).then_some(Self { buyer, place: Place(place) })
    }
}

/// What a ticket says.
#[derive(Clone, Debug)]
pub struct Ticket {
    pub holder: Holder,
    /// Where a guest joined from.
    pub network: Option<NetworkId>,
}

/// Buyers keep their tickets, so these fields must stay as they are. A later release can add a second list after this
/// one, which this release ignores.
#[derive(Serialize, Deserialize)]
pub(super) struct PackedTicket<'a> {
    pub sale: &'a str,
    /// The incarnation of the database that it was issued from.
    pub incarnation: Option<i64>,
    place: i64,
    /// `None` for a guest whose first place this is.
    buyer: Option<&'a str>,
    network: Option<NetworkId>,
    vouched: Vec<GroupId>,
    code: Option<UsedCode>,
}

impl<'a> PackedTicket<'a> {
    pub fn new(sale: &'a SaleId, incarnation: Option<i64>, ticket: &'a Ticket, membership: &Membership) -> Self {
        let (Ticket { holder: Holder { buyer, place }, network }, Membership { vouched, code }) =
            (ticket, membership.clone());
        let buyer = (*buyer != BuyerId::guest(*place)).then_some(buyer.as_str());
        Self { sale: sale.as_str(), incarnation, place: place.0, buyer, network: *network, vouched, code }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("it has only strings and numbers")
    }

    pub fn unpack(self) -> Option<(Ticket, Membership)> {
        let Self { place, buyer, network, vouched, code, .. } = self;
        let buyer = buyer.map_or_else(|| Some(BuyerId::guest(Place(place))), |name| name.parse().ok())?;
        Some((Ticket { holder: Holder::in_line(buyer, place)?, network }, Membership { vouched, code }))
    }
}
