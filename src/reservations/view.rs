//! A reservation as the API shows it.

use jiff::{Timestamp, civil::Date};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    domain::{BuyerId, Cart, Currency, ReservationId, Sku},
    ledger::{Reservation, Status, Step},
    sales::Sale,
};

#[derive(Serialize, ToSchema)]
#[schema(as = Reservation)]
pub struct View<'a> {
    id: ReservationId,
    status: Status,
    items: Vec<Line<'a>>,
    total: String,
    currency: Currency,
    expires_at: Timestamp,
    /// Short enough to read out. Given once it is confirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    reference: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ReservationLine)]
struct Line<'a> {
    sku: &'a Sku,
    quantity: u32,
    /// For one unit, over its whole stay if it has one.
    price: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    check_in: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check_out: Option<Date>,
}

impl<'a> View<'a> {
    pub fn new(row: &'a Reservation, sale: &Sale) -> Self {
        let held = Self::of_hold(row.id, &row.cart, row.expires_at, sale);
        Self { status: row.status, reference: row.reference.as_deref(), ..held }
    }

    pub(super) fn of_hold(id: ReservationId, cart: &'a Cart, expires_at: Timestamp, sale: &Sale) -> Self {
        let currency = sale.settings.currency;
        let items = cart.0.iter().map(|line| Line {
            sku: &line.sku,
            quantity: line.quantity,
            price: currency.format(line.price),
            check_in: line.stay.map(|stay| stay.check_in),
            check_out: line.stay.map(|stay| stay.check_out),
        });
        let total = currency.format(cart.total());
        Self { id, status: Status::Held, items: items.collect(), total, currency, expires_at, reference: None }
    }
}

/// A reservation with what only the seller may see.
#[derive(Serialize, ToSchema)]
#[schema(as = AdminReservation)]
pub struct AdminView<'a> {
    #[serde(flatten)]
    reservation: View<'a>,
    buyer: &'a BuyerId,
    payment_reference: Option<&'a str>,
    created_at: Timestamp,
    history: Vec<Step>,
}

impl<'a> AdminView<'a> {
    pub fn new(row: &'a Reservation, sale: &Sale) -> Self {
        Self {
            reservation: View::new(row, sale),
            buyer: &row.buyer,
            payment_reference: row.payment_reference.as_deref(),
            created_at: row.created_at,
            history: row.whole_history(),
        }
    }
}
