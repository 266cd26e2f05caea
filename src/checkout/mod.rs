//! Taking payment for a hold, and giving it back. `docs/payments.md` walks through the saga.

mod account;
mod backlog;
mod cues;
mod outstanding;
mod pay;
mod payment;
mod refund;
mod refunding;
mod routes;
mod saga;
mod statement;
mod store;
pub mod stripe;
mod till;

use std::{sync::Arc, time::Duration};

use tokio::sync::Notify;
use utoipa_axum::router::OpenApiRouter;

use self::{account::Account, stripe::Stripe};
pub use self::{
    outstanding::{Outstanding, outstanding},
    pay::{CheckoutRequest, Paid},
    refund::RefundRequest,
    statement::{PaymentLine, Receipt, RefundLine, Statement},
};
use crate::{
    config::{Holds, Settings},
    domain::{Code, Place, ReservationId, Result, SaleId},
    ledger::{Reservation, effects::PAYMENT_JOB},
    platform::{Batcher, Jobs, Lane, Registry, SagaRunner, Stores, Workers, patiently},
    reconciler::{LiveSale, LiveSales},
    reservations::Reservations,
    waiting_room::WaitingRoom,
};

/// The most sagas that one gateway runs at once, and so its connections to the provider.
const MAX_SLOTS: usize = 2048;
/// Under pacing, this many seconds' worth of payments run; the rest wait in Postgres, in order.
const SECONDS_IN_FLIGHT: usize = 12;
const BELLS: usize = 4099;

#[derive(Clone)]
pub struct Checkout(Arc<Shared>);

struct Shared {
    stores: Stores,
    sales: LiveSales,
    reservations: Reservations,
    room: WaitingRoom,
    holds: Holds,
    jobs: Jobs,
    stripe: Option<Arc<Stripe>>,
    desks: Arc<Registry<Desk>>,
    /// Requests that wait for a payment. Places share them, which costs only a needless read.
    bells: Vec<Notify>,
}

/// Where one sale's payments gather into batches.
struct Desk {
    live: Arc<LiveSale>,
    till: Batcher<till::Till>,
    reads: Batcher<store::Reads>,
}

impl Checkout {
    pub fn start(
        settings: &Settings,
        stores: &Stores,
        sales: &LiveSales,
        room: &WaitingRoom,
        reservations: &Reservations,
        jobs: &Jobs,
        workers: &Workers,
    ) -> anyhow::Result<Self> {
        let this = Self(Arc::new(Shared {
            stores: stores.clone(),
            sales: sales.clone(),
            reservations: reservations.clone(),
            room: room.clone(),
            holds: settings.holds,
            jobs: jobs.clone(),
            stripe: Stripe::new(&settings.stripe, &stores.redis)?.map(Arc::new),
            desks: workers.registry(),
            bells: std::iter::repeat_with(Notify::new).take(BELLS).collect(),
        }));
        if let Some(stripe) = this.0.stripe.clone() {
            let paced = stripe.payments_per_second().map(|rate| rate as usize * SECONDS_IN_FLIGHT);
            let slots = paced.unwrap_or(MAX_SLOTS).min(MAX_SLOTS);
            let lane = Lane { kind: PAYMENT_JOB.to_owned(), slots, backoff: saga::BACKOFF };
            let (watcher, rate) = (this.clone(), stripe.payments_per_second());
            workers.every("payment backlog", Duration::from_secs(1), move || {
                patiently("measuring the backlog", watcher.clone().report_backlog(rate))
            });
            jobs.work(lane, SagaRunner(saga::Payments { checkout: this.clone(), stripe }));
        }
        Ok(this)
    }

    pub fn routes(&self) -> OpenApiRouter {
        routes::routes().with_state(self.clone())
    }

    fn stripe(&self) -> Result<&Stripe> {
        let unset = || Code::Unavailable.because("this gateway has no Stripe keys: set RUSHGATE_STRIPE__SECRET_KEY");
        Ok(self.0.stripe.as_deref().ok_or_else(unset)?)
    }

    fn bell(&self, place: Place) -> &Notify {
        &self.0.bells[place.0.rem_euclid(BELLS as i64) as usize]
    }

    async fn desk(&self, sale: &SaleId) -> Result<Arc<Desk>> {
        let Shared { stores, sales, desks, .. } = &*self.0;
        if let Some(desk) = desks.get(sale) {
            return Ok(desk);
        }
        let live = sales.get(sale).await?;
        Ok(desks.get_or_insert(sale, || Desk {
            till: Batcher::spawn(till::Till { stores: stores.clone(), live: live.clone() }),
            reads: Batcher::spawn(store::Reads { postgres: stores.postgres.clone(), sale: sale.clone() }),
            live,
        }))
    }
}

impl Desk {
    /// Waits for the reservation's row if that is still in the journal.
    async fn account(&self, id: ReservationId) -> Result<Account> {
        let mut account = self.reads.call(id.place()).await?;
        if account.is_none() {
            self.live.flush().await?;
            account = self.reads.call(id.place()).await?;
        }
        Ok(account.filter(|account| account.hold.id == id).ok_or_else(Reservation::not_found)?)
    }
}
