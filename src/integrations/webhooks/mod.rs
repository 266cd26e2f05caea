//! The shop's side of events: feeds to read, and Standard Webhooks sent to its endpoints.

mod all_sales;
mod attempts;
mod delivery;
mod endpoint_routes;
mod endpoints;
mod feed;
mod routes;
mod routing;
mod senders;
mod stops;

use std::sync::Arc;

use indexmap::IndexMap;
use utoipa_axum::router::OpenApiRouter;

pub use self::{
    all_sales::{FeedPage, FeedRequest},
    delivery::are_under_way,
    feed::{Buyers, Delivery, Event, EventFilter, EventPage, Listed, MAX_PAGE},
};
use crate::{
    domain::{EventType, SaleId},
    inventory::reconciler::LiveSales,
    outbox::event_log::EventLog,
    platform::{
        Jobs, Stores, Workers,
        config::{self, Settings},
    },
    selling::{reservations::Reservations, waiting_room::Tokens},
};

#[derive(Clone)]
pub struct Webhooks(Arc<Shared>);

struct Shared {
    stores: Stores,
    sales: LiveSales,
    tokens: Tokens,
    reservations: Reservations,
    jobs: Jobs,
    log: EventLog,
    /// Whether a mail server is set.
    has_mail: bool,
    /// The endpoints in the settings.
    configured: IndexMap<String, config::WebhookSettings>,
}

impl Webhooks {
    pub fn start(
        settings: &Settings,
        stores: &Stores,
        sales: &LiveSales,
        tokens: &Tokens,
        reservations: &Reservations,
        jobs: &Jobs,
        workers: &Workers,
    ) -> anyhow::Result<Self> {
        let mut configured: IndexMap<_, _> = settings.webhooks.clone().into_iter().collect();
        configured.sort_keys();
        let this = Self(Arc::new(Shared {
            stores: stores.clone(),
            sales: sales.clone(),
            tokens: tokens.clone(),
            reservations: reservations.clone(),
            jobs: jobs.clone(),
            log: EventLog::new(stores),
            has_mail: settings.mail.is_on(),
            configured,
        }));
        routing::start(&this);
        senders::start(&this, workers)?;
        Ok(this)
    }

    pub fn routes(&self) -> OpenApiRouter {
        routes::routes().merge(endpoint_routes::routes()).with_state(self.clone())
    }
}

/// The job pool for an event. Expiries come by the hundred thousand, and an order must not queue behind them.
fn job_kind(endpoint: &str, kind: EventType) -> String {
    format!("webhook:{endpoint}{}", if kind == EventType::Expired { ":expired" } else { "" })
}

/// Names an event in the job queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct EventKey {
    sale: SaleId,
    seq: i64,
}

impl EventKey {
    fn text(sale: &SaleId, seq: i64) -> String {
        format!("{sale}/{seq}")
    }

    fn parse(text: &str) -> Option<Self> {
        let (sale, seq) = text.split_once('/')?;
        Some(Self { sale: sale.parse().ok()?, seq: seq.parse().ok()? })
    }
}
