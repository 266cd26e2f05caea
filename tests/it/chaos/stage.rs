//! What a run is staged on: two gateway processes, their stores, and a proxy on each path between them.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Output,
};

use rushgate::sandbox::{PostgresServer, Process, Scratch, free_port};

use super::redis::{Layout, RedisGroup};
use crate::harness::{ADMIN_KEY, Api, BUYER_SECRET, Proxy, TOKEN_SECRET};

pub struct Stage<'a> {
    pub gateways: Vec<GatewayProcess>,
    pub redis: RedisGroup,
    pub postgres: &'a mut PostgresServer,
    pub database: String,
    _scratch: Scratch,
}

pub struct GatewayProcess {
    pub api: Api,
    pub to_redis: Proxy,
    pub to_postgres: Proxy,
    pub log: PathBuf,
    program: PathBuf,
    settings: PathBuf,
    pub process: Option<Process>,
}

impl<'a> Stage<'a> {
    /// `settings` is TOML that begins with a table's header.
    pub async fn start(program: &Path, postgres: &'a mut PostgresServer, layout: Layout, settings: &str) -> Self {
        let (scratch, database) = (Scratch::new().unwrap(), format!("run_{:x}", rand::random::<u64>()));
        postgres.database(&database).await.unwrap();
        let redis = RedisGroup::start(scratch.path(), layout).await;
        let mut gateways = Vec::new();
        for number in 0..2 {
            let listen = SocketAddr::from(([127, 0, 0, 1], free_port().unwrap()));
            let mut gateway = GatewayProcess {
                api: Api::new(listen),
                to_redis: Proxy::start(redis.nodes[0].address()).await,
                to_postgres: Proxy::start(postgres.address()).await,
                log: scratch.path().join(format!("gateway-{number}.log")),
                program: program.to_owned(),
                settings: scratch.path().join(format!("gateway-{number}.toml")),
                process: None,
            };
            let proxied = redis.nodes[0].url_through(gateway.to_redis.address);
            let redis_url = if layout.is_discovered() { redis.discovery_url() } else { proxied };
            let database_url = postgres.url_through(gateway.to_postgres.address, &database);
            let file = format!(
                "listen = '{listen}'\nredis_url = '{redis_url}'\ndatabase_url = '{database_url}'\n\
                 admin_key = '{ADMIN_KEY}'\ntoken_secret = '{TOKEN_SECRET}'\nbuyer_secret = '{BUYER_SECRET}'\n\
                 log = {{ format = 'text', filter = 'rushgate=trace,info' }}\n{settings}"
            );
            std::fs::write(&gateway.settings, file).unwrap();
            gateway.start().await;
            gateways.push(gateway);
        }
        Self { gateways, redis, postgres, database, _scratch: scratch }
    }

    pub fn database_url(&self) -> String {
        self.postgres.url(&self.database)
    }
}

impl GatewayProcess {
    /// Kills it first, if it runs.
    pub async fn start(&mut self) {
        self.kill();
        let mut command = Process::command(&self.program, "TERM");
        command.arg("--config").arg(&self.settings).arg("serve");
        let process = self.process.insert(Process::spawn(command, &self.log).await.unwrap());
        process.until_ready(|| async { self.api.get("/healthz").0.send().await.is_ok() }).await.unwrap();
    }

    pub fn kill(&mut self) {
        self.process.take().iter_mut().for_each(Process::kill);
    }

    /// Runs another command of the program with this gateway's settings.
    pub async fn run(&self, arguments: &[&str]) -> Output {
        let mut command = tokio::process::Command::new(&self.program);
        command.arg("--config").arg(&self.settings).args(arguments).kill_on_drop(true).output().await.unwrap()
    }
}

impl Drop for GatewayProcess {
    /// A graceful stop would wait for proxies that run on the thread that is waiting for it.
    fn drop(&mut self) {
        self.kill();
    }
}
