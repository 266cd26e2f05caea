//! Wires the features together and runs them as one gateway.

mod cors;
mod gateway;
mod health;
mod openapi;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

pub use gateway::Gateway;

use crate::{
    catalog::{Catalog, export::Exports, rooms::Rooms},
    config::Settings,
    platform::{Stores, Workers},
    reconciler::LiveSales,
    reservations::Reservations,
    storefront,
    waiting_room::WaitingRoom,
};

/// Every feature of a gateway. Making it starts their workers.
#[derive(Clone)]
pub struct App {
    pub settings: Arc<Settings>,
    pub stores: Stores,
    pub sales: LiveSales,
    pub catalog: Catalog,
    pub waiting_room: WaitingRoom,
    pub rooms: Rooms,
    pub exports: Exports,
    pub reservations: Reservations,
}

impl App {
    fn start(settings: Settings, stores: Stores, workers: &Workers) -> anyhow::Result<Self> {
        let sales = LiveSales::new(stores.clone(), settings.holds, workers);
        sales.start_sweeping(workers);

        let waiting_room = WaitingRoom::new(stores.clone(), sales.clone(), &settings, workers)?;

        let reservations =
            Reservations::new(stores.clone(), sales.clone(), waiting_room.clone(), settings.holds, workers);

        let catalog = Catalog::new(stores.clone(), sales.clone());
        let rooms = Rooms::new(&settings, stores.clock.clone())?;
        let exports = Exports::new(&settings, sales.clone())?;

        Ok(Self { settings: Arc::new(settings), stores, sales, catalog, rooms, exports, waiting_room, reservations })
    }

    fn router(&self) -> axum::Router {
        let mut routes = OpenApiRouter::new();
        routes = routes.merge(health::routes(self));
        routes = routes.merge(self.waiting_room.routes());
        routes = routes.merge(storefront::routes(self.sales.clone()));
        routes = routes.merge(self.reservations.routes());
        routes = routes.merge(self.catalog.routes(self.waiting_room.clone()));
        routes = routes.merge(self.rooms.routes()).merge(self.exports.routes());
        openapi::with_document(routes)
    }
}
