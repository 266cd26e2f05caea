//! The endpoints that the admin API adds, changes and removes. They are read from Postgres for each use, so a change
//! holds on every gateway as soon as it is committed.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize, Serializer};
use sqlx::{FromRow, PgExecutor, types::Json};
use url::Url;
use utoipa::ToSchema;

use super::Webhooks;
use crate::{
    domain::{Code, EndpointName, EventType, Refusal, Result, SaleId, ensure_field},
    outbox::{Actor, change_log::ChangeLogEntry, incidents::Incident},
    platform::{
        Transaction,
        config::{WebhookSecret, WebhookSettings},
    },
    sales::ensure_within,
    selling::waiting_room::Tokens,
};

/// Besides those in the settings. Each has two job pools on every gateway.
const MAX_ENDPOINTS: usize = 20;
const MAX_URL_BYTES: usize = 2000;
const MAX_EVENTS: usize = 100;
const MAX_SALES: usize = 1000;
const MAX_PREVIOUS_SECRETS: usize = 4;
const DEFAULT_OVERLAP_SECONDS: u32 = 86_400;
const MAX_OVERLAP_SECONDS: u32 = 30 * 86_400;

/// Replaces the address and both lists.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EndpointDocument {
    /// An http or https address of up to 2,000 bytes.
    #[schema(value_type = String)]
    url: Url,
    /// Empty means all types.
    #[serde(default)]
    events: Vec<EventType>,
    /// Up to 1,000. Empty means all sales.
    #[serde(default)]
    sales: Vec<SaleId>,
    /// For a new endpoint: `whsec_`, then 24 to 64 bytes in base64. Default: a random one.
    #[schema(value_type = Option<String>)]
    secret: Option<WebhookSecret>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// Default: a random one.
    #[schema(value_type = Option<String>)]
    secret: Option<WebhookSecret>,
    /// For how long events are signed with the earlier secrets too, at most. Up to 30 days; a day if left out.
    overlap_seconds: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = WebhookEndpoint)]
pub struct EndpointView {
    name: String,
    /// Such an endpoint cannot be changed through the API.
    in_settings: bool,
    /// `null` for an endpoint in the settings.
    url: Option<String>,
    events: Vec<EventType>,
    sales: Vec<SaleId>,
    /// Shown only by the call that set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// Until when events are signed with an earlier secret too.
    overlap_until: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
struct PreviousSecret {
    #[serde(serialize_with = "revealed")]
    secret: WebhookSecret,
    until: Timestamp,
}

fn revealed<S: Serializer>(secret: &WebhookSecret, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&secret.reveal())
}

#[derive(Clone, FromRow)]
pub struct StoredEndpoint {
    pub name: String,
    #[sqlx(try_from = "String")]
    url: StoredUrl,
    #[sqlx(try_from = "String")]
    secret: WebhookSecret,
    #[sqlx(json)]
    previous_secrets: Vec<PreviousSecret>,
    events: Vec<EventType>,
    sales: Vec<SaleId>,
    deployment_tag: Option<String>,
}

#[derive(Clone)]
struct StoredUrl(Url);

impl TryFrom<String> for StoredUrl {
    type Error = url::ParseError;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

/// By name.
pub async fn stored(postgres: impl PgExecutor<'_>) -> Result<Vec<StoredEndpoint>> {
    let query = "SELECT name, url, secret, previous_secrets, events, sales, deployment_tag FROM webhook_endpoints ORDER BY name";
    Ok(sqlx::query_as(query).fetch_all(postgres).await?)
}

impl StoredEndpoint {
    pub fn settings(&self, now: Timestamp) -> WebhookSettings {
        WebhookSettings {
            url: self.url.0.clone(),
            secret: self.secret.clone(),
            previous_secrets: self.overlapping(now).map(|previous| previous.secret.clone()).collect(),
            events: self.events.clone(),
            sales: self.sales.clone(),
        }
    }

    /// False on a copy of the database that has a `token_secret` of its own, whose orders the shop must not hear of.
    pub fn was_saved_under(&self, tokens: &Tokens) -> bool {
        self.deployment_tag.as_ref().is_none_or(|tag| tokens.accepts_deployment_tag(tag))
    }

    fn overlapping(&self, now: Timestamp) -> impl Iterator<Item = &PreviousSecret> {
        self.previous_secrets.iter().filter(move |previous| previous.until > now)
    }

    /// Every earlier secret keeps signing until `until` at the latest. So a rotation that is repeated, because its
    /// answer was lost, does not drop the secret that the shop still has.
    fn rotate(&mut self, secret: WebhookSecret, until: Timestamp, now: Timestamp) -> Result<(), Refusal> {
        let replaced = PreviousSecret { secret: std::mem::replace(&mut self.secret, secret), until };
        self.previous_secrets.push(replaced);
        self.previous_secrets.retain_mut(|previous| {
            previous.until = previous.until.min(until);
            previous.until > now && previous.secret != self.secret
        });
        let why = format_args!("at most {MAX_PREVIOUS_SECRETS} earlier secrets may overlap; 0 ends them all");
        ensure_field(self.previous_secrets.len() <= MAX_PREVIOUS_SECRETS, "overlap_seconds", why)
    }

    fn view(&self, now: Timestamp) -> EndpointView {
        EndpointView {
            name: self.name.clone(),
            in_settings: false,
            url: Some(self.url.0.to_string()),
            events: self.events.clone(),
            sales: self.sales.clone(),
            secret: None,
            overlap_until: self.overlapping(now).map(|previous| previous.until).max(),
        }
    }

    async fn save(&self, postgres: impl PgExecutor<'_>) -> Result<()> {
        let query = "INSERT INTO webhook_endpoints (name, url, secret, previous_secrets, events, sales, deployment_tag)
                     VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (name) DO UPDATE
                     SET url = $2, secret = $3, previous_secrets = $4, events = $5, sales = $6, deployment_tag = $7";
        let query = sqlx::query(query).bind(&self.name).bind(self.url.0.as_str()).bind(self.secret.reveal());
        let query = query.bind(Json(&self.previous_secrets)).bind(&self.events).bind(&self.sales);
        query.bind(&self.deployment_tag).execute(postgres).await?;
        Ok(())
    }
}

/// Adds what differs. Of an address it has only the origin, since the rest may hold a token.
fn with_changes(
    mut entry: ChangeLogEntry,
    old: Option<&StoredEndpoint>,
    new: Option<&StoredEndpoint>,
) -> ChangeLogEntry {
    let [before, after] = [old, new].map(|endpoint| endpoint.map(|it| &it.url.0));
    if before != after {
        let origin = |url: &Url| format!("{}/…", url.origin().ascii_serialization());
        entry = entry.changed("url", before.map(origin), after.map(origin));
    }
    let [before, after] = [old, new].map(|endpoint| endpoint.map(|it| &it.events));
    if before != after {
        entry = entry.changed("events", before, after);
    }
    let [before, after] = [old, new].map(|endpoint| endpoint.map(|it| &it.sales));
    if before == after { entry } else { entry.changed("sales", before, after) }
}

fn take(all: Vec<StoredEndpoint>, name: &EndpointName) -> Result<StoredEndpoint, Refusal> {
    let found = all.into_iter().find(|endpoint| endpoint.name == name.as_str());
    found.ok_or_else(|| Code::NotFound.because(format!("there is no webhook endpoint `{name}`")))
}

impl Webhooks {
    /// Those in the settings, then the stored ones. The settings win a name that both have.
    pub(super) async fn endpoints(&self, postgres: impl PgExecutor<'_>) -> Result<Vec<(String, WebhookSettings)>> {
        let (now, mut all) = (self.0.stores.clock.now(), self.0.configured.clone());
        for endpoint in stored(postgres).await? {
            all.entry(endpoint.name.clone()).or_insert_with(|| endpoint.settings(now));
        }
        Ok(all.into_iter().collect())
    }

    /// Moves endpoints from an earlier `token_secret` to the present one, so that the earlier one can be dropped.
    pub(super) async fn renew_deployment_tags(&self) -> Result<()> {
        let (postgres, tokens) = (&self.0.stores.postgres, &self.0.tokens);
        for endpoint in stored(postgres).await?.iter().filter(|endpoint| endpoint.was_saved_under(tokens)) {
            let query = "UPDATE webhook_endpoints SET deployment_tag = $2 WHERE name = $1 AND deployment_tag IS DISTINCT FROM $2";
            sqlx::query(query).bind(&endpoint.name).bind(tokens.deployment_tag()).execute(postgres).await?;
        }
        Ok(())
    }

    pub async fn list_endpoints(&self) -> Result<Vec<EndpointView>> {
        let configured = self.0.configured.iter().map(|(name, endpoint)| EndpointView {
            name: name.clone(),
            in_settings: true,
            url: None,
            events: endpoint.events.clone(),
            sales: endpoint.sales.clone(),
            secret: None,
            overlap_until: None,
        });
        let (stored, now) = (stored(&self.0.stores.postgres).await?, self.0.stores.clock.now());
        Ok(configured.chain(stored.iter().map(|endpoint| endpoint.view(now))).collect())
    }

    /// Adds or changes an endpoint. The view has the secret if it is new.
    pub async fn put_endpoint(
        &self,
        by: &Actor,
        name: &EndpointName,
        document: EndpointDocument,
    ) -> Result<EndpointView> {
        let EndpointDocument { url, events, sales, secret } = document;
        self.refuse_configured(name)?;
        let is_sound = matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES;
        ensure_field(is_sound, "url", format_args!("must be an http or https address of up to {MAX_URL_BYTES} bytes"))?;
        ensure_within("events", events.len(), 0, MAX_EVENTS)?;
        ensure_within("sales", sales.len(), 0, MAX_SALES)?;

        let ((mut transaction, all), now) = (self.lock_endpoints().await?, self.0.stores.clock.now());
        let (old, url) = (all.iter().find(|endpoint| endpoint.name == name.as_str()), StoredUrl(url));
        let deployment_tag = Some(self.0.tokens.deployment_tag());
        let (new, action) = if let Some(old) = old {
            let keeps_secret = secret.is_none_or(|secret| secret == old.secret);
            ensure_field(keeps_secret, "secret", "differs from the endpoint's; rotate it instead")?;
            (StoredEndpoint { url, events, sales, deployment_tag, ..old.clone() }, "changed a webhook endpoint")
        } else {
            let why = format_args!("at most {MAX_ENDPOINTS} endpoints can be added");
            ensure_field(all.len() < MAX_ENDPOINTS, "name", why)?;
            let (name, secret) = (name.to_string(), secret.unwrap_or_else(WebhookSecret::random));
            (
                StoredEndpoint { name, url, secret, previous_secrets: Vec::new(), events, sales, deployment_tag },
                "added a webhook endpoint",
            )
        };
        let is_unchanged = |old: &StoredEndpoint| {
            (&old.url.0, &old.events, &old.sales) == (&new.url.0, &new.events, &new.sales)
                && old.was_saved_under(&self.0.tokens)
        };
        if !old.is_some_and(is_unchanged) {
            new.save(&mut *transaction).await?;
            with_changes(ChangeLogEntry::new(action).to(name), old, Some(&new))
                .record(&mut *transaction, by, now)
                .await?;
        }
        transaction.commit().await?;
        Ok(EndpointView { secret: old.is_none().then(|| new.secret.reveal()), ..new.view(now) })
    }

    pub async fn rotate_secret(&self, by: &Actor, name: &EndpointName, rotation: Rotation) -> Result<EndpointView> {
        self.refuse_configured(name)?;
        let overlap_seconds = rotation.overlap_seconds.unwrap_or(DEFAULT_OVERLAP_SECONDS);
        ensure_within("overlap_seconds", overlap_seconds, 0, MAX_OVERLAP_SECONDS)?;
        let ((mut transaction, all), now) = (self.lock_endpoints().await?, self.0.stores.clock.now());
        let (mut endpoint, until) = (take(all, name)?, now + SignedDuration::from_secs(overlap_seconds.into()));
        let before = endpoint.view(now).overlap_until;
        endpoint.rotate(rotation.secret.unwrap_or_else(WebhookSecret::random), until, now)?;
        endpoint.save(&mut *transaction).await?;
        let view = EndpointView { secret: Some(endpoint.secret.reveal()), ..endpoint.view(now) };
        let entry = ChangeLogEntry::new("rotated a webhook's secret").to(name);
        entry.changed("overlap until", before, view.overlap_until).record(&mut *transaction, by, now).await?;
        transaction.commit().await?;
        Ok(view)
    }

    /// As with an endpoint that is taken out of the settings, its pending deliveries wait in case it comes back.
    pub async fn remove_endpoint(&self, by: &Actor, name: &EndpointName) -> Result<()> {
        let ((mut transaction, all), now) = (self.lock_endpoints().await?, self.0.stores.clock.now());
        let endpoint = take(all, name).map_err(|missing| self.refuse_configured(name).err().unwrap_or(missing))?;
        let query = "WITH stops AS (DELETE FROM webhook_stops WHERE endpoint = $1) DELETE FROM webhook_endpoints WHERE name = $1";
        sqlx::query(query).bind(name.as_str()).execute(&mut *transaction).await?;
        Incident { kind: "webhook_failing", sale: None, subject: name.as_str() }.clear(&mut *transaction, now).await?;
        let entry = ChangeLogEntry::new("removed a webhook endpoint").to(name);
        with_changes(entry, Some(&endpoint), None).record(&mut *transaction, by, now).await?;
        Ok(transaction.commit().await?)
    }

    fn refuse_configured(&self, name: &EndpointName) -> Result<(), Refusal> {
        let why = "belongs to an endpoint in the settings, which can be changed only there";
        ensure_field(!self.0.configured.contains_key(name.as_str()), "name", why)
    }

    /// One change is made at a time. The lock keeps no reader waiting.
    async fn lock_endpoints(&self) -> Result<(Transaction, Vec<StoredEndpoint>)> {
        let mut transaction = self.0.stores.postgres.begin().await?;
        sqlx::query("LOCK webhook_endpoints IN EXCLUSIVE MODE").execute(&mut *transaction).await?;
        let all = stored(&mut *transaction).await?;
        Ok((transaction, all))
    }
}
