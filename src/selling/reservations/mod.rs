//! A hold's life: reserve, read, begin payment, confirm, cancel and expire.

mod admin_routes;
mod buyer_routes;
mod changes;
mod expiry;
mod intents;
mod kept;
mod reserve;
mod reserving;
mod shortage;
mod sizing;
mod status_batch;
mod suppliers;
mod support;
mod view;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

pub use changes::Confirmation;
pub use reserve::{Offer, Reserved, StaffBooking};
pub use suppliers::{Need, Suppliers};
pub use support::{Extended, HoldSeconds, Matches};
pub use view::{AdminReservationView, ETicketView, FactsView, ReservationView};

use self::status_batch::{SharedStatusBatch, StatusBatch};
use crate::{
    domain::{Clock, ReservationId, Result, SaleId},
    inventory::{
        ledger::Reservation,
        reconciler::{LiveSale, LiveSales, PerSale},
    },
    platform::{
        Batcher, SharedBatcher, Stores, Workers,
        config::HoldSettings,
        http::{FastRoute, SaleCall},
    },
    sales::Sale,
    selling::waiting_room::WaitingRoom,
};

#[derive(Clone)]
pub struct Reservations(Arc<Shared>);

struct Shared {
    stores: Stores,
    sales: LiveSales,
    room: WaitingRoom,
    holds: HoldSettings,
    suppliers: Box<dyn Suppliers>,
    batchers: PerSale<ReservationBatchers>,
    shared_changes: Arc<SharedBatcher<SharedStatusBatch>>,
}

/// Where one sale's requests gather into batches.
struct ReservationBatchers {
    live: Arc<LiveSale>,
    clock: Clock,
    reserving: Batcher<reserving::ReserveBatch>,
    changes: Batcher<StatusBatch>,
    shortages: Batcher<shortage::ShortageBatch>,
}

impl Reservations {
    pub fn new(
        stores: Stores,
        sales: LiveSales,
        room: WaitingRoom,
        suppliers: Box<dyn Suppliers>,
        holds: HoldSettings,
        workers: &Workers,
    ) -> Self {
        expiry::start(&stores, &sales, workers);
        let shared_changes = Arc::new(SharedBatcher::spawn(SharedStatusBatch(stores.clone())));
        Self(Arc::new(Shared {
            batchers: PerSale::new(&sales, workers),
            shared_changes,
            stores,
            sales,
            room,
            suppliers,
            holds,
        }))
    }

    pub fn routes(&self) -> OpenApiRouter {
        buyer_routes::routes().merge(admin_routes::routes()).with_state(self.clone())
    }

    pub fn fast_route(&self) -> FastRoute {
        FastRoute::new(SaleCall::Reserve, self, buyer_routes::reserve)
    }

    /// A reservation with its sale, waiting for its row if that is still in the journal.
    pub async fn find(&self, sale: &SaleId, id: ReservationId) -> Result<(Reservation, Arc<Sale>)> {
        let live = self.0.sales.get(sale).await?;
        let row = live.row(id.place()).await?.filter(|row| row.id == id);
        Ok((row.ok_or_else(Reservation::not_found)?, live.sale()))
    }

    async fn batchers(&self, sale: &SaleId) -> Result<Arc<ReservationBatchers>> {
        let Shared { stores, holds, batchers, shared_changes, .. } = &*self.0;
        batchers
            .get(sale, |live| ReservationBatchers {
                reserving: Batcher::spawn(reserving::ReserveBatch::new(live.clone(), stores.clone(), *holds)),
                changes: Batcher::spawn(StatusBatch {
                    sale: live.id.clone(),
                    stores: stores.clone(),
                    shared: shared_changes.clone(),
                }),
                shortages: Batcher::spawn(shortage::ShortageBatch { live: live.clone(), stores: stores.clone() }),
                clock: stores.clock.clone(),
                live,
            })
            .await
    }
}

impl AsRef<LiveSale> for ReservationBatchers {
    fn as_ref(&self) -> &LiveSale {
        &self.live
    }
}
