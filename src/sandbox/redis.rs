//! A private Redis on a loopback port.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::Context;
use redis::{Client, FromRedisValue};

use super::{Disk, Process, create_folder, free_port, kept_secret, programs, write_private};

pub struct RedisServer {
    folder: PathBuf,
    address: SocketAddr,
    password: String,
    process: Process,
}

impl RedisServer {
    /// Starts on the data in `folder`, if there is any. `extra` is more lines of redis.conf.
    pub async fn start(folder: &Path, disk: Disk, extra: &str) -> anyhow::Result<Self> {
        let folder = create_folder(folder)?;
        let password = kept_secret(&folder.join("password"))?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()?));
        let appendonly = if disk == Disk::Fsync { "yes" } else { "no" };
        let settings = format!(
            "bind 127.0.0.1\nport {}\nrequirepass {password}\nsave \"\"\nappendonly {appendonly}\nappendfsync always\n{extra}\n",
            address.port()
        );
        write_private(&folder.join("redis.conf"), &settings)?;
        let process = spawn(&folder).await?;
        let mut server = Self { folder, address, password, process };
        server.until_ready().await?;
        Ok(server)
    }

    async fn until_ready(&mut self) -> anyhow::Result<()> {
        let url = self.url();
        let answers = || async { ask::<String>(&url, &["PING"]).await.is_ok() };
        self.process.until_ready(answers).await.context("cannot start Redis")
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn password(&self) -> &str {
        &self.password
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn url(&self) -> String {
        self.url_through(self.address)
    }

    /// Its URL for a client that reaches it through a proxy.
    pub fn url_through(&self, proxy: SocketAddr) -> String {
        format!("redis://:{}@{proxy}", self.password)
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// Runs one command on a connection of its own: `ask::<()>(&["FLUSHALL"])`.
    pub async fn ask<T: FromRedisValue>(&self, words: &[&str]) -> anyhow::Result<T> {
        ask(&self.url(), words).await
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if it runs, and starts it on the same port with what its disk holds.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.kill();
        self.process = spawn(&self.folder).await?;
        self.until_ready().await
    }
}

async fn spawn(folder: &Path) -> anyhow::Result<Process> {
    let mut command = Process::command(programs::redis()?, "TERM");
    command.current_dir(folder).arg(folder.join("redis.conf"));
    // Redis reads the role from its arguments, before it opens the file.
    if std::fs::read_to_string(folder.join("redis.conf"))?.contains("\nsentinel monitor ") {
        command.arg("--sentinel");
    }
    Process::spawn(command, &folder.join("redis.log")).await
}

async fn ask<T: FromRedisValue>(url: &str, words: &[&str]) -> anyhow::Result<T> {
    let patient = redis::AsyncConnectionConfig::new().set_response_timeout(Some(std::time::Duration::from_secs(30)));
    let mut connection = Client::open(url)?.get_multiplexed_async_connection_with_config(&patient).await?;
    Ok(redis::Cmd::new().arg(words).query_async(&mut connection).await?)
}
