//! Finds the operations and commands that no call has reached, so that the tables stay complete.

use std::collections::BTreeMap;

use clap::{Command, CommandFactory};
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};

use crate::harness::Server;

#[derive(Deserialize)]
struct Document {
    /// By path, then by method.
    paths: BTreeMap<String, BTreeMap<String, IgnoredAny>>,
}

/// Each as a call of it begins, such as `GET /sales/{sale}` or `rushgate sale apply`.
pub async fn offered(server: &Server) -> anyhow::Result<Vec<String>> {
    let Document { paths } = serde_json::from_str(&server.admin(Method::GET, "/openapi.json", None).await?)?;
    let operations = paths
        .iter()
        .flat_map(|(path, methods)| methods.keys().map(move |method| format!("{} {path}", method.to_uppercase())));
    Ok(operations.chain(commands("rushgate".to_owned(), &rushgate::cli::Arguments::command())).collect())
}

fn commands(name: String, command: &Command) -> Vec<String> {
    if !command.has_subcommands() {
        return vec![name];
    }
    command.get_subcommands().flat_map(|inner| commands(format!("{name} {}", inner.get_name()), inner)).collect()
}

pub fn untimed<'a>(offered: &'a [String], calls: &[String]) -> Vec<&'a String> {
    let mut left: Vec<&String> = offered.iter().collect();
    for call in calls {
        // As in the router, a fixed segment wins over a parameter.
        let reached = offered.iter().filter(|name| reaches(call, name)).min_by_key(|name| name.matches('{').count());
        left.retain(|name| Some(*name) != reached);
    }
    left
}

fn reaches(call: &str, name: &str) -> bool {
    if name.starts_with("rushgate") {
        return call.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
    }
    let (mut asked, mut wanted) = (call.split('?').next().unwrap_or_default().split('/'), name.split('/'));
    wanted.all(|wanted| asked.next().is_some_and(|asked| asked == wanted || wanted.starts_with('{')))
        && asked.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_counts_for_the_one_operation_that_it_reaches() {
        let offered = ["GET /a/{id}", "GET /a/new", "POST /a/new", "GET /a", "rushgate sale apply", "rushgate serve"];
        let offered = offered.map(str::to_owned);
        let calls = ["GET /a/new?from=/b", "rushgate sale apply sale.toml", "rushgate server"].map(str::to_owned);
        assert_eq!(untimed(&offered, &calls), ["GET /a/{id}", "POST /a/new", "GET /a", "rushgate serve"]);
    }
}
