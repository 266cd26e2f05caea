//! Examines Postgres: the durability of its commits, its schema and its clock.

use std::collections::HashMap;

use jiff::Timestamp;
use secrecy::ExposeSecret;
use sqlx::{Connection, PgConnection};

use super::Findings;
use crate::{
    platform::{
        MIGRATOR, Pooling, breaking_migration,
        config::{self, Settings},
        probe_postgres,
    },
    selling::waiting_room::Tokens,
};

pub(super) async fn examine(settings: &Settings, report: &mut Findings) -> anyhow::Result<()> {
    let url = config::required(&settings.database_url, "database_url")?;
    let probed = probe_postgres(url.expose_secret()).await?;
    let [mut postgres, other] = probed.connections;
    other.close().await?;
    let pooled = probed.pooling == Pooling::Transaction;
    if pooled {
        report.require(true, "Postgres pooler", "transaction mode, with prepared statements", "");
    }
    let all: Vec<(String, String)> =
        sqlx::query_as("SELECT name, setting FROM pg_settings").fetch_all(&mut postgres).await?;
    let all: HashMap<_, _> = all.into_iter().collect();
    let setting = |name: &str| all.get(name).map_or("", String::as_str);
    let number = |name: &str| setting(name).parse::<u32>().unwrap_or(0);

    let version = format!("version {}", setting("server_version"));
    report.require(number("server_version_num") >= 140_000, "Postgres", version, "Use Postgres 14 or later.");
    if setting("transaction_read_only") == "on" {
        report.require(false, "Postgres role", "read-only", "Point `database_url` at the primary.");
    }
    let remedy = "Set `fsync = on`, or a power cut loses confirmed orders.";
    report.require(setting("fsync") == "on", "Postgres persistence", format!("fsync is {}", setting("fsync")), remedy);

    let asked_at = Timestamp::now();
    let (now_ms, replicas, migrated): (i64, i64, bool) = sqlx::query_as(
        "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::int8, (SELECT count(*) FROM pg_stat_replication),
                to_regclass('_sqlx_migrations') IS NOT NULL",
    )
    .fetch_one(&mut postgres)
    .await?;
    report.clock("Postgres clock", asked_at, now_ms);
    if replicas > 0 {
        let waits = !setting("synchronous_standby_names").is_empty() && setting("synchronous_commit") != "local";
        let found = if waits { "commits wait for a standby" } else { "commits do not wait for a standby" };
        let remedy = "Name any standby that may be promoted in `synchronous_standby_names`, with \
                      `synchronous_commit = on`, or promoting it loses the newest orders.";
        report.advise(waits, "Postgres failover", found, remedy);
    }

    let gateways = number("max_connections").saturating_sub(5) / settings.database_connections;
    let remedy = "Raise Postgres's `max_connections`, or lower `database_connections`.";
    if !pooled {
        report.advise(gateways >= 2, "Postgres connections", format!("enough for {gateways} gateways"), remedy);
    }

    let mut applied: Vec<(i64, Vec<u8>)> = Vec::new();
    if migrated {
        applied = sqlx::query_as("SELECT version, checksum FROM _sqlx_migrations").fetch_all(&mut postgres).await?;
    }
    let (known, newer): (Vec<_>, Vec<_>) = applied.iter().partition(|(version, _)| MIGRATOR.version_exists(*version));
    let differs =
        |(version, sum): &&(i64, Vec<u8>)| MIGRATOR.iter().any(|m| m.version == *version && *m.checksum != **sum);
    let breaking = if applied.is_empty() { None } else { breaking_migration(&mut postgres).await? };
    if let Some(version) = breaking.or(known.iter().copied().find(differs).map(|(version, _)| *version)) {
        let found = format!("the database has a migration {version} that this rushgate does not");
        report.require(false, "Migrations", found, "Run the version of rushgate that last used this database.");
    } else if !newer.is_empty() {
        let found = format!("a newer rushgate has applied {} more", newer.len());
        report.advise(false, "Migrations", found, "Upgrade this gateway: it refuses sales that use newer features.");
    } else {
        let (done, all) = (known.len(), MIGRATOR.iter().count());
        let remedy = "Start `rushgate serve` once before the sale: it applies the rest.";
        report.advise(done == all, "Migrations", format!("{done} of {all} applied"), remedy);
    }
    super::citus::examine(&mut postgres, report).await?;
    if !applied.is_empty() {
        let (by_card, signed, overdue): (i64, i64, i64) = sqlx::query_as(
            "SELECT (SELECT count(*) FROM sales WHERE settings ->> 'payment' = 'stripe'),
                    (SELECT count(*) FROM sales WHERE settings ->> 'buyers' = 'signed'),
                    (SELECT count(DISTINCT sale) FROM deadlines WHERE due_at < now() - interval '30s')",
        )
        .fetch_one(&mut postgres)
        .await?;
        let keys = settings.stripe.secret_key.is_some();
        let found = format!("{}; sales that take cards: {by_card}", if keys { "set" } else { "not set" });
        let remedy = "Set RUSHGATE_STRIPE__SECRET_KEY, __PUBLISHABLE_KEY and __WEBHOOK_SECRET on every gateway.";
        report.require(keys || by_card == 0, "Stripe keys", found, remedy);

        if signed > 0 && settings.buyer_secret.is_none() && settings.buyer_jwks.url.is_none() {
            let remedy = "Set RUSHGATE_BUYER_SECRET on every gateway to the key that the shop signs buyer tokens with, \
                          or RUSHGATE_BUYER_JWKS__URL to where it publishes its keys.";
            report.require(false, "buyer_secret", format!("not set; sales with signed buyers: {signed}"), remedy);
        }
        let found = format!("sales with holds that are over 30 s past their deadline: {overdue}");
        report.advise(overdue == 0, "Expiry", found, "Start a gateway. If one is running, see its log and /healthz.");
    }
    examine_endpoints(&mut postgres, settings, report).await?;
    Ok(postgres.close().await?)
}

/// The webhook endpoints that were added through the API.
async fn examine_endpoints(
    postgres: &mut PgConnection,
    settings: &Settings,
    report: &mut Findings,
) -> anyhow::Result<()> {
    // The migrations that make the table and the column may not have been applied yet.
    if sqlx::query_scalar("SELECT to_regclass('webhook_endpoints') IS NULL").fetch_one(&mut *postgres).await? {
        return Ok(());
    }
    let all = sqlx::query_as("SELECT name, to_jsonb(e) ->> 'deployment_tag' FROM webhook_endpoints e ORDER BY name");
    let (all, tokens): (Vec<(String, Option<String>)>, _) =
        (all.fetch_all(postgres).await?, Tokens::new(settings).ok());
    for (name, tag) in all {
        if settings.webhooks.contains_key(&name) {
            let remedy =
                format!("The settings win. Remove one: DELETE /v1/admin/webhooks/{name} removes the added one.");
            report.advise(false, "Webhooks", format!("both in the settings and added through the API: {name}"), remedy);
        } else if tokens.as_ref().zip(tag).is_some_and(|(tokens, tag)| !tokens.accepts_deployment_tag(&tag)) {
            let remedy = format!(
                "To send this deployment's events there, PUT /v1/admin/webhooks/{name} again. On a staging copy, DELETE it."
            );
            report.advise(
                false,
                "Webhooks",
                format!("not called, since it was saved under another token_secret: {name}"),
                remedy,
            );
        }
    }
    Ok(())
}
