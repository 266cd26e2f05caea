//! A gateway or a baseline as a process of its own, and calls to it.

use std::{
    io::Write,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, ensure};
use reqwest::{Client, Method};
use rushgate::sandbox::{Process, free_port, write_private};
use serde_json::Value;

use super::{ADMIN_KEY, Bench};

/// Stops when dropped.
pub struct Server {
    pub address: SocketAddr,
    pub process: Process,
    client: Client,
}

impl Bench {
    /// `rushgate serve`, with `more` TOML settings.
    pub async fn gateway(&self, more: &str) -> anyhow::Result<Server> {
        self.server(rushgate()?, &["serve"], more).await
    }

    /// `rushgate dev`, which makes stores of its own in the scratch folder.
    pub async fn dev(&self) -> anyhow::Result<Server> {
        self.server(rushgate()?, &["dev"], "").await
    }

    pub async fn baseline(&self, design: &str) -> anyhow::Result<Server> {
        self.server(std::env::current_exe()?, &["baseline", design], "").await
    }

    /// Runs a `rushgate` command on these stores, and gives what it printed.
    pub async fn command(&self, arguments: &[&str]) -> anyhow::Result<String> {
        self.command_with(arguments, "", "").await
    }

    /// As [`Self::command`], with `more` TOML settings and a short text on its standard input.
    pub async fn command_with(&self, arguments: &[&str], more: &str, input: &str) -> anyhow::Result<String> {
        let (reader, mut writer) = std::io::pipe()?;
        writer.write_all(input.as_bytes())?;
        drop(writer);
        let mut command = tokio::process::Command::new(rushgate()?);
        command.args(arguments).arg("--config").arg(self.settings_file("command", more)?);
        let output = command.current_dir(self.scratch.path()).stdin(reader).output().await?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "rushgate {} failed:\n{said}", arguments.join(" "));
        Ok(said)
    }

    async fn server(&self, program: PathBuf, arguments: &[&str], more: &str) -> anyhow::Result<Server> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()?));
        let name = address.port().to_string();
        let mut command = Process::command(program, "TERM");
        command
            .current_dir(self.scratch.path())
            .args(arguments)
            .arg("--config")
            .arg(self.settings_file(&name, &format!("listen = '{address}'\n{more}"))?);
        let mut process = Process::spawn(command, &self.scratch.path().join(format!("{name}.log"))).await?;
        process.until_ready(|| async { tokio::net::TcpStream::connect(address).await.is_ok() }).await?;
        Ok(Server { address, process, client: Client::builder().no_proxy().tls_certs_only([]).build()? })
    }

    fn settings_file(&self, name: &str, more: &str) -> anyhow::Result<PathBuf> {
        let file = self.scratch.path().join(format!("{name}.toml"));
        write_private(&file, &format!("{}{more}\n", self.settings))?;
        Ok(file)
    }
}

/// The program that is shipped, built beside this one.
fn rushgate() -> anyhow::Result<PathBuf> {
    let program = std::env::current_exe()?.with_file_name("rushgate");
    ensure!(program.exists(), "{} is missing: cargo build --release --workspace", program.display());
    Ok(program)
}

impl Server {
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// A call with the admin key, which must succeed.
    pub async fn admin(&self, method: Method, path: &str, body: Option<&Value>) -> anyhow::Result<String> {
        let request = self.client.request(method, self.url(path)).bearer_auth(ADMIN_KEY);
        let response = body.into_iter().fold(request, reqwest::RequestBuilder::json).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{path} answered {status}: {text}");
        Ok(text)
    }

    pub async fn put_sale(&self, sale: &str, document: &Value) -> anyhow::Result<()> {
        self.admin(Method::PUT, &format!("/v1/admin/sales/{sale}"), Some(document)).await.map(drop)
    }

    /// Waits until every hold of the sale has its row.
    pub async fn caught_up(&self, sale: &str) -> anyhow::Result<()> {
        for _ in 0..10_000 {
            let text = self.admin(Method::GET, &format!("/v1/admin/sales/{sale}"), None).await?;
            if serde_json::from_str::<Value>(&text)?["unreconciled"] == 0 {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        None.context("the ledger does not catch up")
    }
}
