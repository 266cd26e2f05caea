//! Sends events to one of the shop's endpoints, and keeps trying for three days.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use anyhow::anyhow;
use jiff::Timestamp;
use jiff_sqlx::ToSqlx;
use reqwest::{Client, header};
use sqlx::PgExecutor;
use url::Url;

use super::{
    EventKey, Webhooks,
    attempts::{AttemptWriter, DeliveryAttempt, GIVE_UP_AFTER, Outcome},
    endpoints,
    feed::{Documents, Event},
    stops::{LONGEST_WAIT, Stop, StopRow},
};
use crate::{
    domain::{Clock, Failure, Result, SaleId, excerpt},
    platform::{
        Backoff, Batch, Batcher, Database, Job, Next, Stores, Work, config::WebhookSettings, traces,
        webhook_signature::signed_headers,
    },
    selling::waiting_room::Tokens,
};

pub const SLOTS: usize = 32;
pub const BACKOFF: Backoff = Backoff { first: Duration::from_secs(5), longest: LONGEST_WAIT.unsigned_abs() };
/// After this many failures in a row each one keeps its slot for a moment, so that a backlog does
/// not spin on an endpoint that refuses at once.
const FAILURES_BEFORE_PAUSE: u32 = 100;
const PAUSE: Duration = Duration::from_secs(2);
const OTHER_DEPLOYMENT: &str =
    "it was saved under another token_secret, and is not called until it is saved again here";

/// Whether some of a sale's events may still be sent. Deliveries to an endpoint that was removed
/// are never retried or marked failed, so those past the time of their last try are ignored.
pub async fn are_under_way(postgres: impl PgExecutor<'_>, sale: &SaleId, now: Timestamp) -> Result<bool> {
    // The first condition on the status is there to match the index.
    let query = "SELECT EXISTS (SELECT FROM feeds WHERE sale = $1 AND routed_seq < last_seq) OR EXISTS (
                     SELECT FROM deliveries WHERE sale = $1 AND status <> 'delivered' AND status = 'pending' AND queued_at > $2)";
    let oldest = now - GIVE_UP_AFTER - BACKOFF.longest;
    Ok(sqlx::query_scalar(query).bind(sale).bind(oldest.to_sqlx()).fetch_one(postgres).await?)
}

#[derive(Clone)]
pub struct WebhookSender(Arc<Shared>);

struct Shared {
    name: String,
    endpoint: Endpoint,
    postgres: Database,
    client: Client,
    clock: Clock,
    documents: Batcher<Documents>,
    stops: Batcher<StopRow>,
    attempts: Batcher<AttemptWriter>,
    failures: AtomicU32,
}

enum Endpoint {
    Configured(Arc<WebhookSettings>),
    Stored(Batcher<ReadEndpoint>),
}

/// Reads a stored endpoint once for all the events that are about to be sent, so that none is sent with a secret or to an
/// address that has been taken away.
struct ReadEndpoint {
    stores: Stores,
    tokens: Tokens,
    name: String,
    url: Url,
}

#[derive(Clone)]
enum Target {
    Callable(Arc<WebhookSettings>),
    OtherDeployment,
    RemovedOrMoved,
}

impl Batch for ReadEndpoint {
    type Item = ();
    type Output = Target;
    const NAME: &'static str = "webhook_endpoint";
    const MAX_ITEMS: usize = 1024;

    async fn run(&mut self, asked: Vec<()>) -> Result<Vec<Self::Output>> {
        let stored = endpoints::stored(&self.stores.postgres).await?.into_iter().find(|it| it.name == self.name);
        let target = match stored.map(|it| (it.settings(self.stores.clock.now()), it.was_saved_under(&self.tokens))) {
            Some((settings, true)) if settings.url == self.url => Target::Callable(Arc::new(settings)),
            Some((_, false)) => Target::OtherDeployment,
            _ => Target::RemovedOrMoved,
        };
        Ok(vec![target; asked.len()])
    }
}

impl WebhookSender {
    pub fn new(name: &str, url: &Url, client: Client, webhooks: &Webhooks) -> Self {
        let stores = &webhooks.0.stores;
        let stop = StopRow::new(&stores.postgres, name, url);
        let endpoint = match webhooks.0.configured.get(name) {
            Some(settings) => Endpoint::Configured(Arc::new(settings.clone())),
            None => {
                let (stores, tokens) = (stores.clone(), webhooks.0.tokens.clone());
                let read = ReadEndpoint { stores, tokens, name: name.to_owned(), url: url.clone() };
                Endpoint::Stored(Batcher::spawn(read))
            }
        };
        Self(Arc::new(Shared {
            name: name.to_owned(),
            endpoint,
            postgres: stores.postgres.clone(),
            client,
            clock: stores.clock.clone(),
            documents: Batcher::spawn(Documents(webhooks.clone())),
            stops: Batcher::spawn(stop.clone()),
            attempts: Batcher::spawn(AttemptWriter { stores: stores.clone(), stop }),
            failures: AtomicU32::default(),
        }))
    }
}

impl Work for WebhookSender {
    async fn run(&self, job: &mut Job) -> Result<Next> {
        let Shared { clock, stops, attempts, failures, .. } = &*self.0;
        let Some(key) = EventKey::parse(&job.key) else { return Ok(Next::Done) };
        let target = match &self.0.endpoint {
            Endpoint::Configured(settings) => Target::Callable(settings.clone()),
            Endpoint::Stored(read) => read.call(()).await?,
        };
        let outcome = match (target, stops.call(()).await?) {
            // This sender is about to be stopped. The job waits for the endpoint's next one.
            (Target::RemovedOrMoved, _) => return Ok(Next::At(clock.now() + PAUSE)),
            (Target::OtherDeployment, _) => Outcome::Failed { error: OTHER_DEPLOYMENT.to_owned(), stop: None },
            (_, Some(stop)) if stop.lasts_past(clock.now()) => Outcome::Withheld(stop),
            (Target::Callable(endpoint), earlier) => {
                // Old history may have been pruned.
                let Some(event) = self.0.documents.call(key.clone()).await? else { return Ok(Next::Done) };
                // Settings may be older here than on the gateway that queued the event. A stored endpoint never is.
                let is_taken = endpoint.takes_sale(&event.sale) && endpoint.takes_type(event.r#type);
                if !is_taken && matches!(self.0.endpoint, Endpoint::Stored(_)) {
                    return self.delete_delivery(&key).await.map(|()| Next::Done);
                }
                self.send(&endpoint, &event, earlier.is_some()).await?
            }
        };
        let pending = attempts.call(DeliveryAttempt { key, outcome: outcome.clone() }).await?;
        if matches!(outcome, Outcome::Delivered { .. }) {
            failures.store(0, Ordering::Relaxed);
        } else if pending && failures.fetch_add(1, Ordering::Relaxed) >= FAILURES_BEFORE_PAUSE {
            tokio::time::sleep(PAUSE).await;
        }
        match outcome {
            Outcome::Failed { error, .. } if pending => Err(Failure::transient(anyhow!(error))),
            Outcome::Withheld(Stop::Until(until)) if pending => Ok(Next::At(until)),
            _ => Ok(Next::Done),
        }
    }
}

impl WebhookSender {
    async fn delete_delivery(&self, key: &EventKey) -> Result<()> {
        let delete = sqlx::query("DELETE FROM deliveries WHERE sale = $1 AND seq = $2 AND endpoint = $3");
        delete.bind(&key.sale).bind(key.seq).bind(&self.0.name).execute(&self.0.postgres).await?;
        Ok(())
    }

    async fn send(&self, endpoint: &WebhookSettings, event: &Event, after_a_stop: bool) -> Result<Outcome> {
        let Shared { client, clock, .. } = &*self.0;
        let body = serde_json::to_vec(event).map_err(Failure::permanent)?;
        let mut request = client.post(endpoint.url.clone()).header(header::CONTENT_TYPE, "application/json");
        let secrets = [&endpoint.secret].into_iter().chain(&endpoint.previous_secrets);
        for (name, value) in signed_headers(secrets, &event.id, clock.now(), &body) {
            request = request.header(name, value);
        }
        Ok(match traces::send("webhook", request.body(body)).await {
            Ok(response) if response.status().is_success() => Outcome::Delivered { after_a_stop },
            Ok(response) => Outcome::Failed {
                error: format!("it answered {}", response.status()),
                stop: Stop::asked_by(&response, clock.now()),
            },
            // The address may have a token in it.
            Err(error) => {
                Outcome::Failed { error: excerpt(&format_args!("{:#}", anyhow!(error.without_url()))), stop: None }
            }
        })
    }
}
