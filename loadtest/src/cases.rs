//! Times what is not the headline, so that the worst gap can be found.

use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::ValueEnum;
use rushgate::domain::{ReservationId, SaleId};
use serde_json::{Value, json};

use crate::{
    compare::{Figures, MOST_HOLDS_A_SECOND, ONE_HOT, count_holds, hot_sale, journeys_on, measure, sale_id},
    harness::{
        ACKNOWLEDGE_LEDGER, ACKNOWLEDGE_REDIS, ADMIN_KEY, Bench, Requests, Server, allow_connections, raw_request,
        wrk::{self, Load, Outcome},
    },
};

const SKUS: usize = 10_000;
const SALES: usize = 500;
const EXPIRING: usize = 100_000;
const OLD_ROWS: usize = 5_000_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// All of them, unless some are named
    cases: Vec<Case>,
    #[arg(long, default_value_t = 3)]
    seconds: u32,
    #[arg(long, default_value_t = 256)]
    connections: u32,
    /// Acknowledge by Redis, not by the ledger
    #[arg(long)]
    redis: bool,
    /// On a coordinator and two workers of Citus, which must be installed
    #[arg(long)]
    citus: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Case {
    OneHotSku,
    /// The same holds, each of which also takes from two pools
    TwoPools,
    /// The same holds, each of which is checked against its product's limit
    ProductLimit,
    /// The same holds, in a sale whose waiting list has the first right to returned stock
    WaitingList,
    FiveLineCarts,
    TenThousandSkus,
    FiveHundredSales,
    SignedBuyers,
    Replays,
    Refusals,
    Reads,
    Confirms,
    ConfirmsInFiveHundredSales,
    Journeys,
    Expiry,
    LargeLedger,
}

pub async fn run(Arguments { cases, seconds, connections, redis, citus }: Arguments) -> anyhow::Result<()> {
    allow_connections(connections)?;
    let mut bench = if citus { Bench::start_on_citus().await? } else { Bench::start().await? };
    println!("| Case {}", Figures::HEADER);
    for &case in if cases.is_empty() { Case::value_variants() } else { &cases } {
        bench.reset().await?;
        let server = bench.gateway(if redis { ACKNOWLEDGE_REDIS } else { ACKNOWLEDGE_LEDGER }).await?;
        let run = Run { bench: &bench, server: &server, load: Load { connections, seconds } };
        let figures = run.case(case).await?;
        println!("{}", figures.row(case.to_possible_value().unwrap_or_default().get_name()));
    }
    Ok(())
}

pub struct Run<'a> {
    pub bench: &'a Bench,
    pub server: &'a Server,
    pub load: Load,
}

fn with(mut document: Value, member: &str, value: Value) -> Value {
    document[member] = value;
    document
}

fn items(count: usize, stock: usize) -> Value {
    (0..count).map(|i| json!({"sku": format!("sku-{i}"), "price": "19.99", "stock": stock})).collect()
}

/// Spreads consecutive numbers over `0..range`.
pub fn scatter(number: usize, range: usize) -> usize {
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24) % range
}

fn cart(skus: impl Iterator<Item = usize>) -> String {
    skus.map(|sku| json!({"sku": format!("sku-{sku}"), "quantity": 1})).collect::<Value>().to_string()
}

impl Run<'_> {
    pub async fn case(&self, case: Case) -> anyhow::Result<Figures> {
        let (bench, server, sale) = (self.bench, self.server, sale_id());
        let only_stock = |stock: usize| json!([{"sku": "hot", "price": "120.00", "stock": stock}]);
        let document = match case {
            Case::FiveLineCarts => with(with(hot_sale(), "items", items(50, 10_000_000)), "limit_per_buyer", json!(5)),
            Case::TenThousandSkus => with(hot_sale(), "items", items(SKUS, 10_000)),
            Case::TwoPools => {
                let pools = ["saturday", "sunday"];
                let items = json!([{"sku": "hot", "price": "120.00", "pools": pools}]);
                let pools = pools.map(|id| json!({"id": id, "stock": 100_000_000}));
                with(with(hot_sale(), "items", items), "pools", json!(pools))
            }
            Case::ProductLimit => {
                let mut document = with(hot_sale(), "products", json!([{"id": "runner", "limit_per_buyer": 1}]));
                document["items"][0]["product"] = json!("runner");
                document
            }
            Case::WaitingList => with(hot_sale(), "waiting_list", json!({})),
            Case::SignedBuyers => with(hot_sale(), "buyers", json!("signed")),
            Case::Refusals => with(hot_sale(), "items", only_stock(1)),
            Case::Expiry => with(hot_sale(), "items", only_stock(EXPIRING)),
            _ => hot_sale(),
        };
        server.put_sale("bench", &document).await?;
        let mut buyers = bench.buyers();
        buyers.named = case == Case::SignedBuyers;
        let hot = |number: usize| buyers.reserve(&sale, number, ONE_HOT);
        let sales = std::slice::from_ref(&sale);
        let figures = match case {
            Case::OneHotSku | Case::TwoPools | Case::ProductLimit | Case::WaitingList | Case::SignedBuyers => {
                self.holds(sales, hot).await
            }
            Case::FiveLineCarts => {
                self.holds(sales, |n| {
                    buyers.reserve(&sale, n, &cart((0..5).map(|line| scatter(5 * n + line + n * n, 50))))
                })
                .await
            }
            Case::TenThousandSkus => {
                self.holds(sales, |n| buyers.reserve(&sale, n, &cart([scatter(n, SKUS)].into_iter()))).await
            }
            Case::Journeys => journeys_on(bench, server, self.load).await,
            Case::Confirms => self.confirms(sales, hot).await,
            Case::FiveHundredSales | Case::ConfirmsInFiveHundredSales => {
                let sales: Vec<SaleId> = (0..SALES).filter_map(|i| format!("sale-{i}").parse().ok()).collect();
                for sale in &sales {
                    server.put_sale(sale.as_str(), &document).await?;
                }
                // Loads them all, with buyers that the run does not use.
                let loading = sales.iter().map(|sale| buyers.reserve(sale, usize::MAX >> 20, ONE_HOT));
                self.fill(&bench.requests(loading)?, SALES).await?;
                let spread = |n| buyers.reserve(&sales[scatter(n, SALES)], n, ONE_HOT);
                let figures = match case {
                    Case::FiveHundredSales => self.holds(&sales, spread).await?,
                    _ => self.confirms(&sales, spread).await?,
                };
                bench.command(&["audit", "sale-0"]).await.map(|_| figures)
            }
            Case::LargeLedger => {
                self.add_old_rows().await?;
                self.holds(sales, hot).await
            }
            Case::Replays => {
                let requests = bench.requests((0..50_000).map(hot))?;
                self.fill(&requests, 50_000).await?;
                self.calls(&requests, Outcome::succeeded).await
            }
            Case::Refusals => self.calls(&bench.requests((0..50_000).map(hot))?, |outcome| outcome.refused).await,
            Case::Reads => {
                self.fill(&bench.requests((0..50_000).map(hot))?, 50_000).await?;
                let ids: Vec<ReservationId> =
                    sqlx::query_scalar("SELECT id FROM reservations ORDER BY place").fetch_all(&bench.ledger).await?;
                let read = |n: usize| {
                    let n = scatter(n, ids.len());
                    let ticket =
                        format!("Authorization: Bearer {}\r\n", bench.tokens.sign_ticket(&sale, &buyers.holder(n)));
                    raw_request("GET", &format!("/v1/sales/bench/reservations/{}", ids[n]), &ticket, "")
                };
                self.calls(&bench.requests((0..ids.len()).map(read))?, Outcome::succeeded).await
            }
            Case::Expiry => {
                self.fill(&bench.requests((0..EXPIRING).map(hot))?, EXPIRING).await?;
                // Their deadlines in the rows have passed, and those in the queue are moved up to match.
                sqlx::query("UPDATE reservations SET expires_at = now()").execute(&bench.ledger).await?;
                measure(bench, server, sales, self.expire_all(), async |_| Ok(EXPIRING as f64)).await
            }
        }?;
        bench.command(&["audit", "bench"]).await.map(|_| figures)
    }

    async fn holds(&self, sales: &[SaleId], request: impl Fn(usize) -> String) -> anyhow::Result<Figures> {
        let requests = self.bench.requests((0..MOST_HOLDS_A_SECOND * self.load.seconds as usize).map(request))?;
        let before = self.bench.number("SELECT count(*) FROM reservations").await?;
        let run = wrk::replay(self.bench, self.server, &requests, self.load);
        measure(self.bench, self.server, sales, run, async |outcome| count_holds(self.bench, before, outcome).await)
            .await
    }

    /// Takes holds for twice as long as it then confirms them, so that they do not run out.
    async fn confirms(&self, sales: &[SaleId], hold: impl Fn(usize) -> String) -> anyhow::Result<Figures> {
        let Self { bench, server, load } = *self;
        Self { bench, server, load: Load { seconds: 2 * load.seconds, ..load } }.holds(sales, hold).await?;
        let held: Vec<(SaleId, ReservationId)> =
            sqlx::query_as("SELECT sale, id FROM reservations ORDER BY place").fetch_all(&bench.ledger).await?;
        let key = format!("Authorization: Bearer {ADMIN_KEY}\r\n");
        let requests = bench.requests(held.iter().map(|(sale, id)| {
            let body = json!({ "payment_reference": id }).to_string();
            raw_request("POST", &format!("/v1/admin/sales/{sale}/reservations/{id}/confirm"), &key, &body)
        }))?;
        let confirmed = async |outcome: &Outcome| {
            let orders = bench.number("SELECT sum(orders)::int8 FROM sales").await? as f64;
            ensure!(orders >= outcome.succeeded(), "{} confirms made {orders} orders", outcome.succeeded());
            Ok(outcome.succeeded())
        };
        measure(bench, server, &[], wrk::replay(bench, server, &requests, load), confirmed).await
    }

    async fn calls(&self, requests: &Requests, count: fn(&Outcome) -> f64) -> anyhow::Result<Figures> {
        let run = wrk::replay(self.bench, self.server, requests, self.load);
        measure(self.bench, self.server, &[], run, async |outcome| Ok(count(outcome))).await
    }

    /// Sends the requests, over and over, until the ledger has `rows`.
    async fn fill(&self, requests: &Requests, rows: usize) -> anyhow::Result<()> {
        for seconds in 2..10 {
            wrk::replay(self.bench, self.server, requests, Load { seconds, ..self.load }).await?;
            if self.bench.number("SELECT count(*) FROM reservations").await? >= rows as i64 {
                return Ok(());
            }
        }
        anyhow::bail!("the ledger never reached {rows} rows")
    }

    /// Makes every hold due at one moment, and times how long until all their stock is on sale.
    async fn expire_all(&self) -> anyhow::Result<Outcome> {
        let bench = self.bench;
        sqlx::query("UPDATE deadlines SET due_at = now()").execute(&bench.ledger).await?;
        let began = Instant::now();
        let pending = "SELECT (SELECT sum(reserved) FROM inventory) + (SELECT count(*) FROM returns)";
        while bench.number(pending).await? > 0 {
            ensure!(began.elapsed() < Duration::from_secs(60), "the holds do not expire");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let (seconds, ms) = (began.elapsed().as_secs_f64(), f64::NAN);
        Ok(Outcome { seconds, answered: 0.0, refused: 0.0, failed: 0.0, p50_ms: ms, p99_ms: ms })
    }

    /// Orders of fifty earlier sales, whose keys lie on both sides of the new one's.
    async fn add_old_rows(&self) -> anyhow::Result<()> {
        let rows = sqlx::query(
            "INSERT INTO reservations
                 (sale, place, id, buyer, idempotency_key, created_at, expires_at, items, total, units, status)
             SELECT chr(65 + n / ($1 / 50)) || '-old', n, md5(n::text)::uuid, 'guest:' || n, md5(n::text), now(), now(),
                 '[{\"sku\":\"hot\",\"quantity\":1,\"price\":12000}]', 12000, 1, 'expired'
             FROM generate_series(1, $1) n",
        );
        rows.bind(OLD_ROWS as i32).execute(&self.bench.ledger).await?;
        for upkeep in ["VACUUM ANALYZE reservations", "CHECKPOINT"] {
            sqlx::query(upkeep).execute(&self.bench.ledger).await?;
        }
        Ok(())
    }
}
