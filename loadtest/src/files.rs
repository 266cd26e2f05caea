//! Times `rushgate import` and `rushgate export` on large files, and the import over HTTP.

use std::{fmt::Write, time::Instant};

use anyhow::ensure;
use clap::ValueEnum;
use reqwest::Client;
use serde_json::json;

use crate::{
    cases::scatter,
    harness::{ADMIN_KEY, Bench, peak_memory_bytes},
    hotels::night,
};

const NIGHTS: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// All of them, unless some are named
    kinds: Vec<Kind>,
    #[arg(long, default_value_t = 1_000_000)]
    rows: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Goods,
    Hotel,
    Shopify,
    GoodsXlsx,
}

/// With another `edition`, every quantity differs.
pub fn file(kind: Kind, rows: usize, edition: usize) -> anyhow::Result<Vec<u8>> {
    let nights: Vec<_> = (0..NIGHTS).map(night).collect();
    let mut text = String::from(match kind {
        Kind::Goods | Kind::GoodsXlsx => "sku,name,price,stock\n",
        Kind::Hotel => "room_type,date,rooms,price,min_stay\n",
        Kind::Shopify => "Handle,Title,Option1 Value,Variant SKU,Variant Inventory Qty,Variant Price\n",
    });
    for n in 0..rows {
        // SKUs come in no order, as they do in a catalogue sorted by name.
        let sku = format!("SKU-{:08x}", (n as u32).wrapping_mul(0x9e37_79b1));
        let (stock, price) = (edition + scatter(n, 50), format!("{}.90", 10 + scatter(n * n, 300)));
        match kind {
            Kind::Goods | Kind::GoodsXlsx => writeln!(text, "{sku},Article number {n},{price},{stock}"),
            Kind::Hotel => writeln!(text, "room-{},{},{stock},{price},{}", n / NIGHTS, nights[n % NIGHTS], 1 + n % 2),
            Kind::Shopify => writeln!(text, "product-{0},Product {0},Size {1},{sku},{stock},{price}", n / 4, n % 4),
        }?;
    }
    if kind != Kind::GoodsXlsx {
        return Ok(text.into_bytes());
    }
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    for (row, line) in (0..).zip(text.lines()) {
        for (column, cell) in (0..).zip(line.split(',')) {
            match cell.parse::<f64>() {
                Ok(number) => sheet.write(row, column, number),
                Err(_) => sheet.write(row, column, cell),
            }?;
        }
    }
    Ok(workbook.save_to_buffer()?)
}

pub async fn run(Arguments { kinds, rows }: Arguments) -> anyhow::Result<()> {
    let mut bench = Bench::start().await?;
    println!("| {rows} rows | Dry run, s | Import, s | Update over HTTP, s | Gateway MB | Stock export, s |");
    println!("|---|--:|--:|--:|--:|--:|");
    for &kind in if kinds.is_empty() { Kind::value_variants() } else { &kinds } {
        bench.reset().await?;
        let (server, path) = (bench.gateway("").await?, bench.scratch.path().join("stock"));
        server.put_sale("bench", &json!({"currency": "EUR", "timezone": "UTC", "items": []})).await?;
        std::fs::write(&path, file(kind, rows, 0)?)?;
        let import = ["import", &path.to_string_lossy(), "--sale", "bench", "--dry-run"];
        let (dry_run, _) = timed(bench.command(&import)).await?;
        let (first, _) = timed(bench.command(&import[..4])).await?;

        let update =
            Client::builder().no_proxy().tls_certs_only([]).build()?.post(server.url("/v1/admin/sales/bench/import"));
        let update = update.bearer_auth(ADMIN_KEY).body(file(kind, rows, 1)?);
        let (again, _) = timed(async { Ok(update.send().await?.error_for_status()?) }).await?;
        let (export, statement) = timed(bench.command(&["export", "stock", "--sale", "bench"])).await?;
        let total: usize = (0..rows).map(|n| 1 + scatter(n, 50)).sum();
        ensure!(bench.number("SELECT sum(total) FROM inventory").await? == total as i64, "the stock is not the file's");
        ensure!(statement.matches(",EUR,").count() == rows, "the statement has other rows than the file");
        let megabytes = peak_memory_bytes(&server)? / 1e6;
        println!("| {kind:?} | {dry_run:.1} | {first:.1} | {again:.1} | {megabytes:.0} | {export:.1} |");
    }
    Ok(())
}

/// Seconds, and the outcome.
pub async fn timed<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<(f64, T)> {
    let began = Instant::now();
    work.await.map(|outcome| (began.elapsed().as_secs_f64(), outcome))
}
