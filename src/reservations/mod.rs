//! A hold's life: reserve, read, begin payment, confirm, cancel and expire.

mod admin_routes;
mod buyer_routes;
mod changes;
mod expiry;
mod reserve;
mod reserving;
mod shortage;
mod support;
mod view;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

pub use reserve::{Booking, Reserved};
pub use support::{Extended, Matches};
pub use view::{AdminView, View};

use crate::{
    config::Holds,
    domain::{Clock, ReservationId, Result, SaleId},
    http::Shortcut,
    ledger::Reservation,
    platform::{Batcher, Registry, Stores, Workers},
    reconciler::{LiveSale, LiveSales},
    sales::Sale,
    waiting_room::WaitingRoom,
};

#[derive(Clone)]
pub struct Reservations(Arc<Shared>);

struct Shared {
    stores: Stores,
    sales: LiveSales,
    room: WaitingRoom,
    holds: Holds,
    desks: Arc<Registry<Desk>>,
}

/// Where one sale's requests gather into batches.
struct Desk {
    live: Arc<LiveSale>,
    clock: Clock,
    reserving: Batcher<reserving::Reserving>,
    changes: Batcher<changes::Changes>,
    shortages: Batcher<shortage::Shortages>,
}

impl Reservations {
    pub fn new(stores: Stores, sales: LiveSales, room: WaitingRoom, holds: Holds, workers: &Workers) -> Self {
        expiry::start(&stores, &sales, workers);
        Self(Arc::new(Shared { stores, sales, room, holds, desks: workers.registry() }))
    }

    pub fn routes(&self) -> OpenApiRouter {
        buyer_routes::routes().merge(admin_routes::routes()).with_state(self.clone())
    }

    pub fn shortcut(&self) -> Shortcut {
        Shortcut::new(axum::http::Method::POST, "reservations", self, buyer_routes::reserve)
    }

    /// A reservation with its sale, waiting for its row if that is still in the journal.
    pub async fn find(&self, sale: &SaleId, id: ReservationId) -> Result<(Reservation, Arc<Sale>)> {
        let live = self.0.sales.get(sale).await?;
        let row = live.row(id.place()).await?.filter(|row| row.id == id);
        Ok((row.ok_or_else(Reservation::not_found)?, live.sale()))
    }

    async fn desk(&self, sale: &SaleId) -> Result<Arc<Desk>> {
        let Shared { stores, sales, holds, desks, .. } = &*self.0;
        if let Some(desk) = desks.get(sale) {
            return Ok(desk);
        }
        let live = Box::pin(sales.get(sale)).await?;
        Ok(desks.get_or_insert(sale, || Desk {
            reserving: Batcher::spawn(reserving::Reserving::new(live.clone(), stores.clone(), *holds)),
            changes: Batcher::spawn(changes::Changes { live: live.clone(), stores: stores.clone() }),
            shortages: Batcher::spawn(shortage::Shortages { live: live.clone(), stores: stores.clone() }),
            clock: stores.clock.clone(),
            live,
        }))
    }
}
