//! The waiting room: who may buy next, how fast, and the tokens that say so.

mod ahead;
mod batch;
mod blocking;
mod buyer_tokens;
mod challenge;
mod controller;
mod draw;
mod estimate;
mod gate;
mod identity;
mod jwt;
mod key_fetcher;
mod key_set;
mod line;
mod listing;
mod membership;
mod networks;
mod promises;
mod proof;
mod public_state;
mod queue;
mod rivals;
mod saving;
mod scope;
mod script;
mod signals;
mod snapshot;
mod store;
mod ticket;
mod tokens;
mod tuning;
mod unsold;
mod want;
mod want_stock;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::{
    ahead::{AHEAD, Ahead},
    challenge::CHALLENGE_HEADER,
    controller::Reason,
    draw::{Draw, PublishedDraw},
    identity::Identity,
    key_fetcher::count_buyer_keys,
    networks::{HeldBackNetwork, NetworkId},
    proof::PROOF_HEADER,
    script::Limit,
    signals::Feedback,
    ticket::Holder,
    tokens::{AdmissionToken, Tokens},
    tuning::{QueueStatus, RateChange},
    want::Scope,
};
use self::{challenge::Challenges, key_fetcher::KeyFetcher, line::Line, proof::Proofs, signals::Meter};
use crate::{
    domain::{Code, Result, SaleId},
    inventory::reconciler::{LiveSales, PerSale},
    platform::{
        Pace, Registry, Stores, Workers,
        config::{self, Settings},
        http::{FastRoute, SaleCall},
    },
    sales::{self, Sale},
    selling::codes::Codes,
};

const RELEASE_EVERY: Duration = Duration::from_millis(100);
const REPORT_EVERY: Duration = Duration::from_millis(250);
/// With very many busy sales each reports less often, but still for each of its turns.
const REPORT_SPACING: Duration = Duration::from_millis(2);
const REPORT_AT_LEAST_EVERY: Duration = Duration::from_secs(1);
const SAVE_EVERY: Duration = Duration::from_millis(250);
/// Sales that report, or are saved, at the same time. Saving takes a Postgres connection.
const REPORTS_AT_ONCE: usize = 64;
const SAVES_AT_ONCE: usize = 2;

/// Every sale's line. Cheap to clone.
#[derive(Clone)]
pub struct WaitingRoom(Arc<Shared>);

struct Shared {
    stores: Stores,
    sales: LiveSales,
    lines: PerSale<Line>,
    meters: Arc<Registry<Meter>>,
    group_draws: Arc<Registry<membership::GroupDraws>>,
    codes: Codes,
    tokens: Tokens,
    key_fetcher: Option<Arc<KeyFetcher>>,
    proofs: Proofs,
    challenges: Challenges,
    networks: jwt::SigningKeys,
    sessions: jwt::SigningKeys,
    holds: config::HoldSettings,
    tuning: config::ControllerSettings,
    /// Without a final slash.
    public_url: String,
    http: reqwest::Client,
}

impl WaitingRoom {
    pub fn new(stores: Stores, sales: LiveSales, settings: &Settings, workers: &Workers) -> anyhow::Result<Self> {
        let tokens = Tokens::new(settings)?.for_database(&stores);
        let public_url =
            settings.public_url.as_ref().map_or_else(|| format!("http://{}", settings.listen), ToString::to_string);
        let http = reqwest::Client::builder().user_agent("rushgate-probe").redirect(reqwest::redirect::Policy::none());
        let key_fetcher = settings
            .buyer_jwks
            .url
            .as_ref()
            .map(|url| KeyFetcher::start(url, &tokens.buyers().published, &stores, workers));
        let room = Self(Arc::new(Shared {
            key_fetcher: key_fetcher.transpose()?,
            lines: PerSale::new(&sales, workers),
            codes: Codes::new(&stores, &sales),
            group_draws: workers.registry(),
            stores,
            sales,
            meters: workers.registry(),
            proofs: Proofs(tokens.keys_for("challenge")),
            challenges: Challenges::new(settings.challenge.clone()),
            networks: tokens.keys_for("network"),
            sessions: tokens.keys_for("session"),
            tokens,
            holds: settings.holds,
            tuning: settings.controller,
            public_url: public_url.trim_end_matches('/').to_owned(),
            http: http.build()?,
        }));
        let (ticking, reporting, saving) = (room.clone(), room.clone(), room.clone());
        workers.tick("release", RELEASE_EVERY, move || ticking.0.lines.all().iter().for_each(|line| line.tick()));
        workers.every("controller", REPORT_EVERY, move || reporting.clone().report_all());
        workers.every("save_lines", SAVE_EVERY, move || saving.clone().save_all());
        Ok(room)
    }

    pub fn routes(&self) -> OpenApiRouter {
        OpenApiRouter::new()
            .routes(routes!(listing::show))
            .routes(routes!(queue::join, queue::poll, queue::leave))
            .routes(routes!(queue::line_state))
            .routes(routes!(gate::ask))
            .routes(routes!(queue::feedback))
            .routes(routes!(queue::rate_changes))
            .with_state(self.clone())
    }

    pub fn fast_routes(&self) -> [FastRoute; 2] {
        [FastRoute::new(SaleCall::Poll, self, queue::poll), FastRoute::new(SaleCall::Join, self, queue::join)]
    }

    pub fn tokens(&self) -> &Tokens {
        &self.0.tokens
    }

    pub fn codes(&self) -> &Codes {
        &self.0.codes
    }

    /// Tells the controller how a reserve at an existing sale went. A refusal is no failure.
    pub fn record_reserve(&self, sale: &SaleId, latency: Duration, failed: bool) {
        self.meter(sale).record_reserve(latency, failed);
    }

    /// Tells the controller how long a payment begun now would wait for the provider. Call it at
    /// least once a second for as long as there is such a wait.
    pub fn record_payment_wait(&self, sale: &SaleId, wait: Duration) {
        self.meter(sale).record_payment_wait(wait);
    }

    fn now(&self) -> Timestamp {
        self.0.stores.clock.now()
    }

    fn meter(&self, sale: &SaleId) -> Arc<Meter> {
        self.0.meters.get(sale).unwrap_or_else(|| self.0.meters.get_or_insert(sale, || Meter::new(sale.clone())))
    }

    async fn line(&self, id: &SaleId) -> Result<Arc<Line>> {
        self.0.lines.get(id, |live| Line::new(self.0.stores.clone(), self.0.holds, live, self.meter(id))).await
    }

    /// The line of a sale that buyers may know of.
    async fn public_line(&self, id: &SaleId) -> Result<(Arc<Line>, Arc<Sale>)> {
        let line = self.line(id).await?;
        let sale = line.live.sale();
        if sale.settings.draft { Err(sales::not_found(id).into()) } else { Ok((line, sale)) }
    }

    async fn report_all(self) -> Result<Pace> {
        let news = self.0.meters.all().into_iter().filter_map(|meter| meter.take().map(|report| (meter, report)));
        let reports: Vec<_> = news.map(|(meter, report)| self.report(meter, report)).collect();
        let every = REPORT_AT_LEAST_EVERY.min(REPORT_SPACING * reports.len() as u32);
        let outcomes: Vec<_> = stream::iter(reports).buffer_unordered(REPORTS_AT_ONCE).collect().await;
        tokio::time::sleep(every.saturating_sub(REPORT_EVERY)).await;
        // A sale may be deleted while its meter is still awake.
        let failure = outcomes.into_iter().filter_map(Result::err).find(|failure| failure.code() != Code::NotFound);
        failure.map_or(Ok(Pace::Sleep), Err)
    }

    async fn save_all(self) -> Result<Pace> {
        let lines = self.0.lines.all();
        let saves: Vec<_> = lines.iter().filter(|line| line.saver.is_unsaved()).map(|line| line.saver.save()).collect();
        let outcomes: Vec<_> = stream::iter(saves).buffer_unordered(SAVES_AT_ONCE).collect().await;
        let paces = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(if paces.contains(&Pace::Continue) { Pace::Continue } else { Pace::Sleep })
    }
}
