//! Reads reservations.

use sqlx::{PgExecutor, PgPool};

use super::{Reservation, Status};
use crate::domain::{BuyerId, Place, Result, SaleId};

/// The rows that exist at these places, in no order.
pub async fn at(postgres: impl PgExecutor<'_>, sale: &SaleId, places: &[Place]) -> Result<Vec<Reservation>> {
    let query = "SELECT r.* FROM unnest($2) AS wanted (place),
                 LATERAL (SELECT * FROM reservations WHERE sale = $1 AND place = wanted.place LIMIT 1) r";
    Ok(sqlx::query_as(query).bind(sale).bind(places).fetch_all(postgres).await?)
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub status: Option<Status>,
    pub buyer: Option<BuyerId>,
    /// Of its contact, in any letter case.
    pub email: Option<String>,
    /// The PaymentIntent of any attempt to pay for it.
    pub payment: Option<String>,
}

/// Up to `limit` rows past the place `after`, in the order of the line.
pub async fn page(
    postgres: &PgPool,
    sale: &SaleId,
    filter: &Filter,
    after: Option<Place>,
    limit: u16,
) -> Result<Vec<Reservation>> {
    macro_rules! page_of {
        ($rows:literal) => {
            concat!(
                "SELECT r.* FROM ",
                $rows,
                " r WHERE sale = $1 AND place >= $2 AND ($3 IS NULL OR status = $3) AND ($4 IS NULL OR buyer = $4)
                 ORDER BY place LIMIT $5"
            )
        };
    }
    let query = match (&filter.email, &filter.payment) {
        (None, None) => page_of!("reservations"),
        (None, Some(_)) => {
            page_of!("(SELECT r.* FROM payments JOIN reservations r USING (sale, place) WHERE intent = $7)")
        }
        (Some(_), _) => page_of!(
            "(SELECT r.* FROM contacts JOIN reservations r USING (sale, place) WHERE email = lower($6)
              AND ($7 IS NULL OR place IN (SELECT place FROM payments WHERE intent = $7 AND sale = $1)))"
        ),
    };
    let from = after.map_or(i64::MIN, |after| after.0.saturating_add(1));
    let query = sqlx::query_as(query).bind(sale).bind(from).bind(filter.status).bind(&filter.buyer);
    Ok(query.bind(i64::from(limit)).bind(&filter.email).bind(&filter.payment).fetch_all(postgres).await?)
}
