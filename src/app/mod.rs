//! Wires the features together and runs them as one gateway.

mod cors;
mod gateway;
mod health;
mod openapi;
mod shop_contract;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

pub use gateway::Gateway;

use crate::{
    catalog::{Catalog, export::Exports},
    hotels::{Hotels, sourcing::Sourcing},
    integrations::{chat, mail::Mail, webhooks::Webhooks},
    inventory::reconciler::LiveSales,
    operations::{
        accounts::{Accounts, Sessions},
        monitoring::Monitor,
        retention::Retention,
    },
    outbox::change_log,
    platform::{
        Jobs, Sagas, Stores, Workers,
        config::Settings,
        http::{FastRoute, RouteTable},
    },
    selling::{
        entries::Entries, etickets::Door, payments::Checkout, reservations::Reservations, waiting_room::WaitingRoom,
    },
    web::{console::Console, mail::Sender, storefront},
};

/// Every feature of a gateway. Constructing it starts their workers.
#[derive(Clone)]
pub struct App {
    pub settings: Arc<Settings>,
    pub stores: Stores,
    pub workers: Workers,
    pub sales: LiveSales,
    pub catalog: Catalog,
    pub waiting_room: WaitingRoom,
    pub hotels: Hotels,
    pub exports: Exports,
    pub reservations: Reservations,
    pub entries: Entries,
    pub jobs: Jobs,
    pub checkout: Checkout,
    pub door: Door,
    pub mail: Mail,
    pub webhooks: Webhooks,
    pub sourcing: Sourcing,
    pub monitor: Monitor,
    pub retention: Retention,
    pub console: Console,
}

impl App {
    fn start(settings: Settings, stores: Stores, workers: &Workers) -> anyhow::Result<Self> {
        let sales = LiveSales::new(stores.clone(), settings.holds, workers);
        sales.start_sweeping(workers);

        let waiting_room = WaitingRoom::new(stores.clone(), sales.clone(), &settings, workers)?;

        let jobs = Jobs::start(&stores.postgres, &stores.clock, workers);
        let sagas = Sagas {
            jobs: jobs.clone(),
            #[cfg(feature = "temporal")]
            temporal: crate::platform::temporal::Temporal::start(&settings.temporal, &stores, workers)
                .inspect(|temporal| crate::integrations::temporal::watch(temporal, &stores, workers)),
        };
        let catalog = Catalog::new(stores.clone(), sales.clone());
        let catalog = catalog.with_suppliers(settings.suppliers.keys().cloned().collect());
        let sourcing = Sourcing::start(&stores, &sales, &catalog, &sagas, &settings, workers)?;

        let suppliers = Box::new(sourcing.clone());
        let reservations =
            Reservations::new(stores.clone(), sales.clone(), waiting_room.clone(), suppliers, settings.holds, workers);

        let entries = Entries::start(&settings, &stores, &sales, &waiting_room, &reservations, workers);

        let checkout = Checkout::start(&settings, &stores, &sales, &waiting_room, &reservations, &sagas, workers)?;
        let webhooks =
            Webhooks::start(&settings, &stores, &sales, waiting_room.tokens(), &reservations, &jobs, workers)?;
        #[cfg(feature = "kafka")]
        crate::integrations::kafka::start(&settings.kafka, &stores, &webhooks, &jobs, workers)?;

        let hotels = Hotels::start(&settings, &stores, &sales, &jobs, workers)?;
        let exports = Exports::new(&settings, stores.clone(), sales.clone())?;

        chat::start(&settings, &stores, &jobs, workers)?;
        let settings = Arc::new(settings);
        let door = Door::start(&settings, &stores, &sales, &reservations, &jobs);
        let mail = Mail::new(&settings.mail, &stores, &jobs)?;
        mail.start(Sender {
            settings: settings.clone(),
            mail: mail.clone(),
            sales: sales.clone(),
            checkout: checkout.clone(),
            tokens: waiting_room.tokens().clone(),
        });
        let monitor = Monitor::start(&stores, &sales, &waiting_room, workers);
        let retention = Retention::start(&stores, &sales, &catalog, settings.retention, &jobs, workers);
        let console = Console {
            settings: settings.clone(),
            stores: stores.clone(),
            sessions: Sessions::new(Accounts::new(&stores), &settings)?,
            sales: sales.clone(),
            catalog: catalog.clone(),
            hotels: hotels.clone(),
            exports: exports.clone(),
            reservations: reservations.clone(),
            entries: entries.clone(),
            checkout: checkout.clone(),
            door: door.clone(),
            mail: mail.clone(),
            webhooks: webhooks.clone(),
            waiting_room: waiting_room.clone(),
            monitor: monitor.clone(),
            retention: retention.clone(),
            sourcing: sourcing.clone(),
        };

        Ok(Self {
            settings,
            stores,
            workers: workers.clone(),
            sales,
            catalog,
            hotels,
            exports,
            waiting_room,
            reservations,
            entries,
            jobs,
            checkout,
            door,
            mail,
            webhooks,
            sourcing,
            monitor,
            retention,
            console,
        })
    }

    fn fast_routes(&self) -> Vec<FastRoute> {
        self.waiting_room.fast_routes().into_iter().chain([self.reservations.fast_route()]).collect()
    }

    fn router(&self) -> anyhow::Result<(axum::Router, RouteTable)> {
        let mut routes = OpenApiRouter::new();
        routes = routes.merge(health::routes(self));
        routes = routes.merge(self.waiting_room.routes());
        routes = routes.merge(storefront::routes(
            self.sales.clone(),
            self.entries.clone(),
            self.checkout.clone(),
            self.mail.clone(),
            self.settings.clone(),
        ));
        routes = routes.merge(self.reservations.routes());
        routes = routes.merge(self.entries.routes()).merge(self.waiting_room.codes().routes());
        routes = routes.merge(self.catalog.routes(self.waiting_room.clone()));
        routes = routes.merge(self.hotels.routes()).merge(self.exports.routes());
        routes = routes.merge(self.checkout.routes()).merge(self.door.routes());
        routes = routes.merge(self.webhooks.routes());
        routes = routes.merge(self.sourcing.routes());
        routes = routes.merge(self.console.routes()).merge(change_log::routes(&self.stores.postgres));
        routes = routes.merge(self.retention.routes());
        openapi::with_document(routes)
    }
}
