//! Gateways in this process, on a Redis and a database of the test's own.
//!
//! ```ignore
//! let rig = Rig::start().await; // or Rig::with().gateways(2).settings("...").proxies().start().await
//! rig.open_sale("drop", 5, json!({ "hold_seconds": 60 })).await;
//! let (buyer, id) = rig.hold("drop", "shoe", 2).await;
//! rig.advance(61);
//! eventually("the hold expires", async || rig.counts("drop", "shoe").await == [0, 0, 5]).await;
//! rig.finish().await;
//! ```
#![allow(dead_code, unused_imports)]

mod browser;
mod client;
mod mailpit;
mod programs;

mod selling;

use std::{
    collections::HashMap,
    ops::Deref,
    sync::atomic::{AtomicI64, AtomicU32, Ordering},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp, civil::Date, tz::Offset};
use rushgate::{
    app::{App, Gateway},
    domain::{Clock, SaleId},
    platform::config::Settings,
    sandbox::{Disk, PostgresServer, RedisServer, Scratch, TemporalServer},
    selling::waiting_room::Tokens,
};
use sqlx::{AssertSqlSafe, PgPool};
use tokio::sync::OnceCell;

pub use rushgate::sandbox::{Link, Proxy};

pub use self::{
    browser::Browser,
    client::{Api, Reply, Request},
    mailpit::{Email, Mailpit},
    programs::server_command,
    selling::{Buyer, buyer_token, has_ticket},
};

pub const ADMIN_KEY: &str = "the-admin-key-of-the-tests-0123456789";
pub const TOKEN_SECRET: &str = "the-token-secret-of-the-tests-0123456789";
pub const BUYER_SECRET: &str = "the-buyer-secret-of-the-tests-0123456789";

/// Every test's clients share one address, and a busy test machine is not an overloaded gateway.
const TEST_SETTINGS: &str = "listen = '127.0.0.1:0'\n[limits]\nper_address_per_second = 0\nshed_after_ms = 0";

/// With `TEST_CITUS` set, it is the coordinator of two workers.
pub async fn start_postgres(scratch: &Scratch, settings: &[&str]) -> PostgresServer {
    let started = match std::env::var_os("TEST_CITUS") {
        Some(_) => PostgresServer::start_citus(scratch.path(), Disk::Skip, settings).await,
        None => PostgresServer::start(scratch.path(), Disk::Skip, settings).await,
    };
    started.unwrap()
}

/// The Postgres that all tests share. It ends with this process.
pub async fn shared_postgres() -> &'static PostgresServer {
    static SERVER: OnceCell<(PostgresServer, Scratch)> = OnceCell::const_new();
    let start = || async {
        let scratch = Scratch::new().unwrap();
        (start_postgres(&scratch, &["max_connections=500"]).await, scratch)
    };
    &SERVER.get_or_init(start).await.0
}

/// With `TEST_TEMPORAL` set, the settings that run every test's sagas on one Temporal.
async fn saga_engine() -> Option<String> {
    static SERVER: OnceCell<(TemporalServer, Scratch)> = OnceCell::const_new();
    std::env::var_os("TEST_TEMPORAL")?;
    let start = || async {
        let scratch = Scratch::new().unwrap();
        (TemporalServer::start(scratch.path()).await.unwrap(), scratch)
    };
    Some(SERVER.get_or_init(start).await.0.settings())
}

/// The folder, for PYTHONPATH, of a package such as `name==1.2`. It is installed on first use.
pub async fn python_package(pinned: &str) -> std::path::PathBuf {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(pinned.replace("==", "-"));
    if !folder.exists() {
        let mut pip = tokio::process::Command::new("pip3");
        let pip = pip.args(["install", "--quiet", "--no-compile", pinned, "--target"]).arg(&folder).output();
        let pip = pip.await.expect("pip3 is installed");
        assert!(pip.status.success(), "{}", String::from_utf8_lossy(&pip.stderr));
    }
    folder
}

/// Waits until `holds`, for far longer than a busy machine needs.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    until(what, async || holds().await.then_some(())).await;
}

/// Waits until `found` has something.
pub async fn until<T>(what: &str, mut found: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found().await {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(40), "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10) + began.elapsed() / 20).await;
    }
}

pub struct Plan {
    gateways: usize,
    settings: Vec<String>,
    proxies: bool,
}

impl Plan {
    pub fn gateways(self, gateways: usize) -> Self {
        Self { gateways, ..self }
    }

    /// More settings, as TOML. Later calls win.
    pub fn settings(mut self, toml: &str) -> Self {
        self.settings.push(toml.to_owned());
        self
    }

    /// Reaches the stores through [`Rig::redis_link`] and [`Rig::postgres_link`].
    pub fn proxies(self) -> Self {
        Self { proxies: true, ..self }
    }

    pub async fn start(self) -> Rig {
        static DATABASES: AtomicU32 = AtomicU32::new(0);
        // Shown only for a test that fails.
        _ = tracing_subscriber::fmt().with_env_filter("warn").with_test_writer().try_init();
        let (scratch, shared) = (Scratch::new().unwrap(), shared_postgres().await);
        let redis = RedisServer::start(&scratch.path().join("redis"), Disk::Skip, "").await.unwrap();
        let database = format!("test_{}", DATABASES.fetch_add(1, Ordering::Relaxed));
        let postgres = PgPool::connect_lazy(&shared.ledger(&database).await.unwrap()).unwrap();
        let (links, addresses) = if self.proxies {
            let links = [Proxy::start(redis.address()).await, Proxy::start(shared.address()).await].map(Result::unwrap);
            let addresses = links.each_ref().map(|link| link.address);
            (Some(links), addresses)
        } else {
            (None, [redis.address(), shared.address()])
        };
        let variables = HashMap::from([
            ("redis_url", redis.url_through(addresses[0])),
            ("database_url", shared.url_through(addresses[1], &database)),
            ("admin_key", ADMIN_KEY.to_owned()),
            ("token_secret", TOKEN_SECRET.to_owned()),
            ("buyer_secret", BUYER_SECRET.to_owned()),
        ]);
        let base = vec![TEST_SETTINGS.to_owned(), toml::to_string(&variables).unwrap()];
        let layers = [base, Vec::from_iter(saga_engine().await), self.settings].concat();
        let mut rig = Rig {
            tokens: Tokens::new(&load(&layers, "")).unwrap(),
            gateways: Vec::new(),
            apis: Vec::new(),
            clock: Clock::default(),
            first_day: Offset::UTC.to_datetime(Timestamp::now()).date(),
            places: 1.into(),
            layers,
            postgres,
            database,
            links,
            redis,
            scratch,
        };
        for _ in 0..self.gateways {
            rig.add_gateway("").await;
        }
        rig
    }
}

fn load(layers: &[String], more: &str) -> Settings {
    let layers: Vec<&str> = layers.iter().map(String::as_str).chain([more]).collect();
    Settings::load(&layers, None, HashMap::new()).unwrap()
}

/// Calls on the rig itself go to its first gateway.
pub struct Rig {
    pub gateways: Vec<Gateway>,
    apis: Vec<Api>,
    /// Shared by all its gateways.
    pub clock: Clock,
    /// The date in UTC when it started. Dates that count from this stay the same if the test passes midnight.
    pub first_day: Date,
    pub tokens: Tokens,
    places: AtomicI64,
    layers: Vec<String>,
    /// Straight to the database, past any proxy.
    pub postgres: PgPool,
    database: String,
    links: Option<[Proxy; 2]>,
    pub redis: RedisServer,
    pub scratch: Scratch,
}

impl Deref for Rig {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.apis[0]
    }
}

impl Rig {
    pub fn with() -> Plan {
        Plan { gateways: 1, settings: Vec::new(), proxies: false }
    }

    pub async fn start() -> Self {
        Self::with().start().await
    }

    /// Calls through one of the gateways. Any number will do: they are counted round.
    pub fn on(&self, gateway: usize) -> &Api {
        &self.apis[gateway % self.apis.len()]
    }

    pub fn app(&self) -> &App {
        &self.gateways[0].app
    }

    /// The rig's settings, with `more` TOML on top.
    pub fn settings(&self, more: &str) -> Settings {
        load(&self.layers, more)
    }

    /// Starts one more gateway, with `more` TOML on top of the rig's settings.
    pub async fn add_gateway(&mut self, more: &str) -> Api {
        let gateway = Gateway::start(self.settings(more), self.clock.clone()).await.unwrap();
        self.apis.push(Api::new(gateway.address));
        self.gateways.push(gateway);
        self.apis[self.apis.len() - 1].clone()
    }

    /// Stops a gateway gracefully. Those after it move up.
    pub async fn stop_gateway(&mut self, gateway: usize) {
        self.apis.remove(gateway);
        self.gateways.remove(gateway).stop().await;
    }

    pub fn advance(&self, seconds: i64) {
        self.clock.advance(SignedDuration::from_secs(seconds));
    }

    pub fn redis_link(&self) -> &Proxy {
        &self.links.as_ref().expect("start the rig with .proxies()")[0]
    }

    pub fn postgres_link(&self) -> &Proxy {
        &self.links.as_ref().expect("start the rig with .proxies()")[1]
    }

    /// The number that a query such as `SELECT count(*) ...` gives.
    pub async fn number(&self, query: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(&self.postgres).await.unwrap()
    }

    /// The `rushgate` program, set to use the rig's stores and settings.
    pub fn command(&self, arguments: &[&str]) -> tokio::process::Command {
        let layers = self.layers.iter().map(|layer| config::File::from_str(layer, config::FileFormat::Toml));
        let merged = config::Config::builder().add_source(layers.collect::<Vec<_>>()).build().unwrap();
        let file = self.scratch.path().join("rushgate.toml");
        let text = toml::to_string(&merged.try_deserialize::<toml::Table>().unwrap()).unwrap();
        rushgate::sandbox::write_private(&file, &text).unwrap();
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_rushgate"));
        command.arg("--config").arg(file).args(arguments).current_dir(self.scratch.path()).kill_on_drop(true);
        command
    }

    /// Runs [`Self::command`]. Returns its exit code, and all that it printed.
    pub async fn run(&self, arguments: &[&str]) -> (i32, String) {
        let output = self.command(arguments).output().await.unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// Ends a test: every sale's audit must be clean.
    pub async fn finish(mut self) {
        self.links.iter().flatten().for_each(|link| link.set(Link::Up));
        let sales = sqlx::query_scalar("SELECT id FROM sales").fetch_all(&self.postgres);
        let sales: Vec<SaleId> = if self.gateways.is_empty() { Vec::new() } else { sales.await.unwrap() };
        for sale in sales {
            let differences = until("the audit runs", async || self.app().sales.audit(&sale).await.ok()).await;
            assert!(differences.is_empty(), "the audit of {sale}: {differences:#?}");
        }
        if saga_engine().await.is_some() {
            let metrics = rushgate::platform::telemetry::metrics().render();
            assert!(!metrics.contains("saga_runs_without_temporal"), "a saga ran without Temporal");
        }
        self.apis.clear();
        futures_util::future::join_all(self.gateways.drain(..).map(Gateway::stop)).await;
        shared_postgres().await.drop_database(&self.database).await.unwrap();
    }
}
