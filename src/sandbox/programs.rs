//! Finds the programs of Redis and Postgres.

use std::path::PathBuf;

use anyhow::Context;

/// Where packages put Postgres without adding it to PATH: a folder, and how its versions are named.
const POSTGRES_HOMES: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql@"),
    ("/usr/local/opt", "postgresql@"),
    ("/home/linuxbrew/.linuxbrew/opt", "postgresql@"),
];

pub fn redis() -> anyhow::Result<PathBuf> {
    let found = which::which("redis-server").or_else(|_| which::which("valkey-server"));
    found.context("Redis is not installed: put `redis-server` (7.0 or later) or `valkey-server` on PATH")
}

/// The folder with `postgres` and `initdb`: the one on PATH, or else the newest.
pub fn postgres() -> anyhow::Result<PathBuf> {
    let on_path = which::which("postgres").ok().and_then(|path| Some(path.canonicalize().ok()?.parent()?.to_owned()));
    let packaged = POSTGRES_HOMES.iter().flat_map(|(home, prefix)| {
        std::fs::read_dir(home).into_iter().flatten().flatten().filter_map(move |entry| {
            let version: u32 = entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?;
            Some((version, entry.path().join("bin"))).filter(|(_, bin)| bin.join("postgres").exists())
        })
    });
    let found = on_path.or_else(|| packaged.max().map(|(_, bin)| bin));
    found.context("Postgres is not installed: put `postgres` and `initdb` (14 or later) on PATH")
}
