//! Keeps a sender running on this gateway for each endpoint, as endpoints are added, moved and removed.

use std::{sync::Arc, time::Duration};

use reqwest::{Client, redirect};
use rustc_hash::FxHashMap;
use tokio::sync::Mutex;
use url::Url;

use super::{
    Webhooks,
    delivery::{self, WebhookSender},
    job_kind,
};
use crate::{
    domain::{EventType, Failure, Result},
    platform::{JobPool, Pace, RunningPool, Workers},
};

const TIMEOUT: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_secs(1);

struct Senders {
    webhooks: Webhooks,
    running: FxHashMap<String, (Url, [RunningPool; 2])>,
}

/// The endpoints in the settings have their senders when this returns.
pub fn start(webhooks: &Webhooks, workers: &Workers) -> anyhow::Result<()> {
    let mut senders = Senders { webhooks: webhooks.clone(), running: FxHashMap::default() };
    for (name, endpoint) in &webhooks.0.configured {
        senders.add(name, &endpoint.url, client()?);
    }
    let senders = Arc::new(Mutex::new(senders));
    workers.every("webhook endpoints", LOOK_EVERY, move || {
        let senders = senders.clone();
        async move { senders.lock().await.follow_endpoints().await }
    });
    Ok(())
}

fn client() -> reqwest::Result<Client> {
    Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none()).user_agent("rushgate").build()
}

impl Senders {
    async fn follow_endpoints(&mut self) -> Result<Pace> {
        let endpoints = self.webhooks.endpoints(&self.webhooks.0.stores.postgres).await?;
        self.running.retain(|name, (url, _)| endpoints.iter().any(|(its, it)| its == name && it.url == *url));
        for (name, endpoint) in &endpoints {
            if !self.running.contains_key(name) {
                self.webhooks.renew_deployment_tags().await?;
                // Building a client reads the system's certificates.
                let client = tokio::task::spawn_blocking(client).await.map_err(Failure::permanent)?;
                self.add(name, &endpoint.url, client.map_err(Failure::permanent)?);
            }
        }
        Ok(Pace::Sleep)
    }

    fn add(&mut self, name: &str, url: &Url, client: Client) {
        let sender = WebhookSender::new(name, url, client, &self.webhooks);
        let pools = [EventType::Confirmed, EventType::Expired].map(|kind| {
            let pool = JobPool { kind: job_kind(name, kind), slots: delivery::SLOTS, backoff: delivery::BACKOFF };
            self.webhooks.0.jobs.work_until_dropped(pool, sender.clone())
        });
        self.running.insert(name.to_owned(), (url.clone(), pools));
    }
}
