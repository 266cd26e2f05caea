//! One run: a crowd buys while faults strike, then all is left to settle, and the result is judged.

use std::{fmt, path::Path, time::Duration};

use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use rushgate::{operations::rehearsal::crowd::Visit, sandbox::PostgresServer};
use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use super::{
    cards::Cards,
    checker::{Breach, History, Row, Verdict},
    faults::{Fault, strike_citus},
    redis::{self, Layout},
    rooms::Rooms,
    sales::{Closing, SALES, Sale, send_visitors},
    stage::Stage,
};
use crate::harness::{ADMIN_KEY, Api, BUYER_SECRET, Reply, TOKEN_SECRET, has_ticket, until};

/// Far more than recovery needs, since runs share a machine. Benchmarks time recovery.
pub const SETTLE: Duration = Duration::from_secs(40);

/// A seed fixes the faults and the visitors' choices, but not how the processes interleave.
#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub layout: Layout,
    /// Whether `holds.acknowledge` is "redis" instead of the default.
    pub hasty: bool,
    pub faults: Vec<Fault>,
}

impl Plan {
    /// Consecutive seeds go through every first fault, under one way of acknowledging and then the other.
    pub fn from_seed(seed: u64) -> Self {
        let (round, first) = (seed as usize / Fault::ALL.len(), Fault::ALL[seed as usize % Fault::ALL.len()]);
        let (mut random, hasty) = (SmallRng::seed_from_u64(seed), round % 2 == 1);
        // Mostly staged so that a hasty run, too, may lose nothing.
        let strict = hasty && !first.makes_redis_forget();
        let layout = first.layout().unwrap_or(if strict || random.random() { Layout::Disk } else { Layout::NoDisk });
        let fit = |fault: &&Fault| fault.can_follow_on(layout) && !(strict && fault.makes_redis_forget());
        let others: Vec<Fault> = Fault::ALL.iter().filter(fit).copied().collect();
        Self {
            seed,
            layout,
            hasty,
            faults: [first].into_iter().chain(others.sample(&mut random, 2).copied()).collect(),
        }
    }

    pub fn may_forget(&self) -> bool {
        self.hasty && self.faults.iter().any(|fault| fault.makes_redis_forget())
    }

    pub async fn run(&self, program: &Path, postgres: &mut PostgresServer) -> Verdict {
        let acknowledge = if self.hasty { "acknowledge = 'redis'" } else { "" };
        let mut cards = Cards::start(self.seed).await;
        let settings = format!("[holds]\npayment_seconds = 1\n{acknowledge}\n{}", cards.settings());
        let mut stage = Stage::start(program, postgres, self.layout, &settings).await;
        let api = stage.gateways[0].api.clone();
        for sale in &SALES {
            api.put_sale(sale.id, sale.document()).await.expect(201);
        }

        let origin = (Instant::now(), jiff::Timestamp::now().as_millisecond());
        let (closing, mut random) = (Closing::default(), SmallRng::seed_from_u64(self.seed));
        let gateways = stage.gateways.iter().map(|gateway| gateway.api.base.clone()).collect();
        cards
            .send_buyers(stage.gateways.iter().map(|gateway| gateway.api.clone()).collect(), self.seed, &closing.line)
            .await;
        let apis = stage.gateways.iter().map(|gateway| gateway.api.clone()).collect();
        let rooms = Rooms::start(apis, self.seed, &closing.line).await;
        let sales = Vec::from_iter(&SALES);
        let visitors = tokio::spawn(send_visitors(sales.clone(), gateways, self.seed, closing.clone()));
        closing.after_holds(25).await;
        for fault in &self.faults {
            // Often so short that a fault strikes the recovery from the last.
            sleep(Duration::from_millis(random.random_range(0..600))).await;
            fault.inject(&mut stage, &mut random).await;
        }
        if !stage.postgres.workers.is_empty() {
            strike_citus(&mut stage, &mut random).await;
        }
        closing.after_holds(25).await;

        let mut verdict = Verdict::default();
        let mut ledger = PgConnection::connect(&stage.database_url()).await.unwrap();
        let ending = Ending { closing, visitors, may_forget: self.may_forget(), origin };
        if judge_sales(&stage, &mut ledger, &sales, ending, &mut verdict).await {
            cards.judge(&stage, &mut verdict).await;
            rooms.judge(&stage, &mut ledger, &mut verdict).await;
        }
        read_logs(&stage, self.seed, &mut verdict);

        stage.gateways.clear();
        stage.postgres.drop_database(&stage.database).await.unwrap();
        verdict
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let acknowledge = if self.hasty { "redis" } else { "ledger" };
        write!(f, "seed {} ({acknowledge}, {:?}): {:?}", self.seed, self.layout, self.faults)
    }
}

/// A crowd that is still buying.
pub struct Ending {
    pub closing: Closing,
    pub visitors: JoinHandle<Vec<(&'static str, Visit)>>,
    pub may_forget: bool,
    pub origin: (Instant, i64),
}

/// Closes the line, lets the sales settle, and judges them. Says whether every visitor finished.
pub async fn judge_sales(
    stage: &Stage<'_>,
    ledger: &mut PgConnection,
    sales: &[&Sale],
    ending: Ending,
    verdict: &mut Verdict,
) -> bool {
    let Ending { closing, mut visitors, may_forget, origin } = ending;
    closing.line.cancel();
    let finished = tokio::time::timeout(SETTLE, &mut visitors).await;
    let stuck = finished.is_err();
    verdict.require(!stuck, Breach::Stuck, || "visitors are still retrying".to_owned());
    closing.all.cancel();
    let visits = if let Ok(visits) = finished { visits } else { visitors.await }.unwrap();
    for sale in sales {
        if !stuck {
            settle(&stage.gateways[0].api, ledger, sale, verdict).await;
        }
        let rows = Row::all(ledger, sale.id).await;
        let visits = visits.iter().filter(|(id, _)| *id == sale.id).map(|(_, visit)| visit).collect();
        History { sale, visits, rows: &rows, may_forget, origin }.judge(verdict);
        if !stuck {
            buy_the_rest(stage, sale, &rows, verdict).await;
            let audit = stage.gateways[1].run(&["audit", sale.id]).await;
            let said = || String::from_utf8_lossy(&[&audit.stdout[..], &audit.stderr].concat()).into_owned();
            verdict.require(audit.status.success(), Breach::AuditFailed, said);
        }
    }
    !stuck
}

/// Waits for the journal to drain and for every hold to end by itself.
async fn settle(api: &Api, ledger: &mut PgConnection, sale: &Sale, verdict: &mut Verdict) {
    let began = Instant::now();
    loop {
        let drained = api.get(&format!("/v1/admin/sales/{}", sale.id)).admin().await.body["unreconciled"] == 0;
        let rows = Row::all(ledger, sale.id).await;
        let live = rows.iter().find(|row| row.has_stock() && row.status != "confirmed");
        if (drained && live.is_none()) || began.elapsed() > SETTLE {
            verdict.require(drained, Breach::Stuck, || format!("the journal of {} does not drain", sale.id));
            verdict.require(live.is_none(), Breach::UnitStranded, || format!("it never ends: {live:?}"));
            return;
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// Every unit that was not bought can be, through either gateway, and then not one more.
async fn buy_the_rest(stage: &Stage<'_>, sale: &Sale, rows: &[Row], verdict: &mut Verdict) {
    for ((sku, stock), gateway) in sale.stock.into_iter().zip(&stage.gateways) {
        let book = async |key: &str, quantity: i64, settled: fn(&Reply) -> bool| {
            let began = Instant::now();
            loop {
                let request = gateway.api.post(&format!("/v1/admin/sales/{}/reservations", sale.id)).admin();
                let items = json!([{ "sku": sku, "quantity": quantity }]);
                let reply = request.key(&format!("{key}-{sku}")).json(json!({ "items": items })).await;
                if settled(&reply) || began.elapsed() > if reply.status == 503 { SETTLE } else { SETTLE / 8 } {
                    return reply;
                }
                sleep(Duration::from_millis(200)).await;
            }
        };
        let left = stock - rows.iter().filter(|row| row.has_stock()).map(|row| row.units(Some(sku))).sum::<i64>();
        if left > 0 {
            let rest = book("rest", left, |reply| reply.status == 201).await;
            verdict.require(rest.status == 201, Breach::UnitStranded, || format!("{left} {sku}: {}", rest.text));
            if rest.status != 201 {
                continue;
            }
            let id = rest.body["id"].as_str().unwrap();
            until("it is paid", async || {
                Some(gateway.api.confirm(sale.id, id, id).await).filter(|it| it.status != 503)
            })
            .await;
        }
        let more = book("more", 1, |reply| reply.status != 503).await;
        verdict.require(more.status == 409, Breach::Oversold, || format!("one {sku} too many: {}", more.text));
    }
}

/// Looks for secrets and tokens, and keeps the logs of a run that failed.
fn read_logs(stage: &Stage<'_>, seed: u64, verdict: &mut Verdict) {
    let database_url = url::Url::parse(&stage.database_url()).unwrap();
    // Every JWT begins with "eyJ".
    let secrets = [
        "sk_test_",
        "whsec_",
        "_secret_",
        ADMIN_KEY,
        TOKEN_SECRET,
        BUYER_SECRET,
        redis::PASSWORD,
        database_url.password().unwrap(),
        "eyJ",
    ];
    for (number, gateway) in stage.gateways.iter().enumerate() {
        let log = std::fs::read_to_string(&gateway.log).unwrap();
        let leak = log.lines().find(|line| has_ticket(line) || secrets.iter().any(|secret| line.contains(secret)));
        verdict.require(leak.is_none(), Breach::SecretLogged, || format!("{leak:?}"));
        let panic = log.lines().find(|line| line.contains("panicked"));
        verdict.require(panic.is_none(), Breach::BadAnswer, || format!("{panic:?}"));
        if !verdict.breaches.is_empty() {
            let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("chaos-{seed}-gateway-{number}.log"));
            std::fs::write(kept, log).unwrap();
        }
    }
}
