//! Wires the features together and runs them as one gateway.

mod cors;
mod gateway;
mod health;
mod openapi;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

pub use gateway::Gateway;

use crate::{
    aftercare::Aftercare,
    catalog::{Catalog, export::Exports, rooms::Rooms},
    checkout::Checkout,
    config::Settings,
    console::Console,
    http::Shortcut,
    monitor::Monitor,
    notify::alerts,
    operators::{self, Accounts, Sessions},
    platform::{Jobs, Stores, Workers},
    reconciler::LiveSales,
    reservations::Reservations,
    sourcing::Sourcing,
    storefront,
    waiting_room::WaitingRoom,
    webhooks::Webhooks,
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
    pub jobs: Jobs,
    pub checkout: Checkout,
    pub webhooks: Webhooks,
    pub sourcing: Sourcing,
    pub console: Console,
}

impl App {
    fn start(settings: Settings, stores: Stores, workers: &Workers) -> anyhow::Result<Self> {
        let sales = LiveSales::new(stores.clone(), settings.holds, workers);
        sales.start_sweeping(workers);

        let waiting_room = WaitingRoom::new(stores.clone(), sales.clone(), &settings, workers)?;

        let reservations =
            Reservations::new(stores.clone(), sales.clone(), waiting_room.clone(), settings.holds, workers);

        let jobs = Jobs::start(&stores.postgres, &stores.clock, workers);
        let checkout = Checkout::start(&settings, &stores, &sales, &waiting_room, &reservations, &jobs, workers)?;
        let webhooks = Webhooks::start(&settings, &stores, &sales, &reservations, &jobs)?;

        let catalog = Catalog::new(stores.clone(), sales.clone());
        let rooms = Rooms::new(&settings, stores.clock.clone())?;
        let exports = Exports::new(&settings, sales.clone())?;

        let sourcing = Sourcing::start(&stores, &sales, &catalog, &jobs, &settings, workers)?;

        alerts::start(&settings, &stores, &jobs, workers)?;
        let settings = Arc::new(settings);
        let console = Console {
            settings: settings.clone(),
            stores: stores.clone(),
            sessions: Sessions::new(Accounts::new(&stores), &settings)?,
            sales: sales.clone(),
            catalog: catalog.clone(),
            exports: exports.clone(),
            reservations: reservations.clone(),
            checkout: checkout.clone(),
            webhooks: webhooks.clone(),
            monitor: Monitor::start(&stores, &sales, &waiting_room, workers),
            aftercare: Aftercare::start(&stores, &sales, &catalog, settings.retention, &jobs, workers),
            sourcing: sourcing.clone(),
        };

        Ok(Self {
            settings,
            stores,
            sales,
            catalog,
            rooms,
            exports,
            waiting_room,
            reservations,
            jobs,
            checkout,
            webhooks,
            sourcing,
            console,
        })
    }

    fn shortcuts(&self) -> Vec<Shortcut> {
        self.waiting_room.shortcuts().into_iter().chain([self.reservations.shortcut()]).collect()
    }

    fn router(&self) -> axum::Router {
        let mut routes = OpenApiRouter::new();
        routes = routes.merge(health::routes(self));
        routes = routes.merge(self.waiting_room.routes());
        routes = routes.merge(storefront::routes(self.sales.clone(), self.checkout.clone(), &self.settings.stripe));
        routes = routes.merge(self.reservations.routes());
        routes = routes.merge(self.catalog.routes(self.waiting_room.clone()));
        routes = routes.merge(self.rooms.routes()).merge(self.exports.routes());
        routes = routes.merge(self.checkout.routes());
        routes = routes.merge(self.webhooks.routes());
        routes = routes.merge(self.sourcing.routes());
        routes = routes.merge(self.console.routes()).merge(operators::log::routes(&self.stores.postgres));
        routes = routes.merge(self.console.aftercare.routes());
        openapi::with_document(routes)
    }
}
