//! Shows that the checker can fail: it must catch the program with each safeguard taken out.
//!
//! Scripts, SQL and default settings are text inside the program, so a safeguard is removed by
//! overwriting that text in a copy. The program itself has no switch for it.

use std::{os::unix::fs::PermissionsExt, path::PathBuf};

use rushgate::sandbox::Scratch;

use super::{checker::Breach, faults::Fault, in_lanes, program, redis::Layout, run::Plan, verdict};
use crate::harness::Link;

/// A race is not lost on every run.
const TRIES: u64 = 5;

struct Sabotage {
    safeguard: &'static str,
    /// Text in the program, and the shorter text that replaces it.
    edits: &'static [(&'static str, &'static str)],
    hasty: bool,
    faults: &'static [Fault],
    /// Any of these shows that it was caught.
    breaches: &'static [Breach],
}

const NO_STOCK_CHECK: (&str, &str) = ("if left[cell] < quantity then", "if false then");

const SABOTAGES: &[Sabotage] = &[
    Sabotage {
        safeguard: "the script checks the stock",
        edits: &[NO_STOCK_CHECK],
        hasty: false,
        faults: &[Fault::FlushScripts],
        breaches: &[Breach::BackstopFired],
    },
    Sabotage {
        safeguard: "the script checks the stock, and so does the ledger",
        edits: &[NO_STOCK_CHECK, ("reserved >= 0 AND reserved <= total", "reserved >= 0")],
        hasty: false,
        faults: &[Fault::FlushScripts],
        breaches: &[Breach::Oversold],
    },
    Sabotage {
        safeguard: "the script checks the buyer's limit",
        edits: &[("if claim[LIMIT] > 0 and units + first_units + claim[UNITS] > claim[LIMIT] then", "if false then")],
        hasty: false,
        faults: &[Fault::FlushScripts; 20],
        breaches: &[Breach::LimitPassed],
    },
    Sabotage {
        safeguard: "the script checks a product's limit",
        edits: &[("if limit > 0 and units + wanted > limit then", "if false then")],
        hasty: false,
        faults: &[Fault::FlushScripts; 5],
        breaches: &[Breach::LimitPassed],
    },
    Sabotage {
        safeguard: "the script checks that the token is unspent",
        edits: &[("local earlier = spent[place_index]", "local earlier = nil")],
        hasty: true,
        faults: &[Fault::FlushScripts],
        breaches: &[Breach::TokenSpentTwice],
    },
    Sabotage {
        safeguard: "a 201 waits for the ledger",
        edits: &[("\nacknowledge = \"ledger\"", "\nacknowledge = \"redis\"")],
        hasty: false,
        faults: &[Fault::KillRedisAheadOfLedger; 5],
        breaches: &[Breach::HoldLost],
    },
    Sabotage {
        safeguard: "Redis fsyncs, where a 201 does not wait for the ledger",
        edits: &[],
        hasty: true,
        faults: &[Fault::KillRedisWithDisk; 5],
        breaches: &[Breach::HoldLost],
    },
    Sabotage {
        safeguard: "a Redis that has gone back in time is noticed",
        edits: &[
            ("if its_link ~= link or first", "if first"),
            ("elseif not first and state.link ~= call.link then", "elseif false then"),
            ("elseif call.release_seq and returned < (", "elseif false and returned < ("),
        ],
        hasty: false,
        faults: &[Fault::OlderSnapshot],
        breaches: &[Breach::AuditFailed, Breach::BackstopFired, Breach::UnitStranded, Breach::Stuck],
    },
    Sabotage {
        safeguard: "an evicted hash is noticed",
        edits: &[
            ("return values[#fields] == epoch and values", "return values"),
            ("if redis.call('HGET', key, '') ~= state.epoch then", "if false then"),
        ],
        hasty: false,
        faults: &[Fault::LoseKey("buyers"); 3],
        breaches: &[Breach::LimitPassed, Breach::AuditFailed],
    },
    Sabotage {
        safeguard: "a stock release is applied once",
        edits: &[("if release.seq == returned + 1 then", "if true then")],
        hasty: false,
        faults: &[Fault::RedisLink(Link::LosingSomeReplies); 2],
        breaches: &[Breach::BackstopFired, Breach::AuditFailed],
    },
    Sabotage {
        safeguard: "a stock release puts its units on sale",
        edits: &[("redis.call('HINCRBY', cells_key, cell[1], int(cell[2]))", "")],
        hasty: false,
        faults: &[Fault::FlushScripts],
        breaches: &[Breach::UnitStranded],
    },
    Sabotage {
        safeguard: "an oversold night keeps the rooms that come back",
        edits: &[("least(excess, change.freed) AS withheld", "0::int8 AS withheld")],
        hasty: false,
        faults: &[Fault::FlushScripts; 20],
        breaches: &[Breach::Oversold],
    },
    Sabotage {
        safeguard: "the ledger takes each journal entry once",
        edits: &[("AND journal_entry_id = link AND", "AND"), ("PRIMARY KEY (sale, place)", "CHECK (true)")],
        hasty: false,
        faults: &[Fault::PostgresLink(Link::Stalled)],
        breaches: &[Breach::KeyWithTwoHolds],
    },
    Sabotage {
        safeguard: "a sale is sealed before it is reloaded",
        edits: &[("if state.seal or state.epoch", "if state.epoch"), ("sealed = state.seal ~= nil", "sealed = false")],
        hasty: true,
        faults: &[Fault::Repair; 2],
        breaches: &[Breach::HoldLost],
    },
    Sabotage {
        safeguard: "an answer waits for Postgres's log",
        edits: &[("'on', false) WHERE current_setting('synchronous_commit') = 'off'", "'off', false)")],
        hasty: false,
        faults: &[Fault::KillPostgres; 6],
        breaches: &[Breach::OrderLost, Breach::CancelLost, Breach::HoldLost],
    },
    Sabotage {
        safeguard: "a line resumes after its last place",
        edits: &[("math.max(arrived or start.arrived, floor)", "arrived or 0")],
        hasty: false,
        faults: &[Fault::Flush],
        breaches: &[Breach::PlaceGivenTwice],
    },
    Sabotage {
        safeguard: "a reload restores what each buyer has",
        edits: &[("SELECT buyer, sum(units) FROM", "SELECT buyer, 0::int8 FROM")],
        hasty: false,
        faults: &[Fault::Flush; 12],
        breaches: &[Breach::LimitPassed],
    },
    Sabotage {
        safeguard: "a reload restores which tokens are spent",
        edits: &[(
            "SELECT id, revivals FROM all_reservations WHERE sale = $1",
            "SELECT id, revivals FROM all_reservations WHERE sale < $1",
        )],
        hasty: false,
        faults: &[Fault::Flush],
        breaches: &[Breach::AuditFailed, Breach::TokenSpentTwice],
    },
];

/// Where `text` stands in `program`.
fn find(program: &[u8], text: &str) -> Vec<usize> {
    let readable = program.utf8_chunks().map(|chunk| chunk.valid()).filter(|valid| valid.len() >= text.len());
    let found = readable.flat_map(|valid| valid.matches(text));
    found.map(|found| found.as_ptr().addr() - program.as_ptr().addr()).collect()
}

impl Sabotage {
    fn apply(&self, scratch: &Scratch) -> PathBuf {
        let mut bytes = std::fs::read(program()).unwrap();
        for (text, replacement) in self.edits {
            let places = find(&bytes, text);
            assert!(!places.is_empty(), "the program no longer says {text:?}");
            for at in places {
                bytes[at..at + text.len()].copy_from_slice(format!("{replacement:0$}", text.len()).as_bytes());
            }
        }
        let copy = scratch.path().join("rushgate");
        std::fs::write(&copy, bytes).unwrap();
        std::fs::set_permissions(&copy, std::fs::Permissions::from_mode(0o700)).unwrap();
        copy
    }
}

/// The test below is too slow for `make test`, so this one notices when a safeguard's text changes.
#[test]
fn each_safeguard_is_still_in_the_program() {
    let bytes = std::fs::read(program()).unwrap();
    let texts = SABOTAGES.iter().flat_map(|sabotage| sabotage.edits).map(|(text, _)| text);
    let missing: Vec<_> = texts.filter(|text| find(&bytes, text).is_empty()).collect();
    assert!(missing.is_empty(), "the program no longer says {missing:#?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "takes minutes: make chaos"]
async fn the_checker_catches_each_missing_safeguard() {
    let only = std::env::var("SAFEGUARD").unwrap_or_default();
    let chosen = SABOTAGES.iter().filter(|sabotage| sabotage.safeguard.contains(&only));
    let scratches: Vec<_> = chosen.map(|sabotage| (sabotage, Scratch::new().unwrap())).collect();
    let jobs = scratches.iter().map(|(sabotage, scratch)| (*sabotage, sabotage.apply(scratch))).collect();
    let missed = in_lanes(jobs, async |(sabotage, program): (&Sabotage, PathBuf), postgres| {
        for seed in 1000..1000 + TRIES {
            let plan = Plan { seed, layout: Layout::NoDisk, hasty: sabotage.hasty, faults: sabotage.faults.to_vec() };
            let mut breaches: Vec<_> =
                verdict(&plan, &program, postgres).await.breaches.iter().map(|it| it.0).collect();
            breaches.sort_unstable();
            breaches.dedup();
            println!("without \"{}\", run {}: {breaches:?}", sabotage.safeguard, seed - 999);
            if sabotage.breaches.iter().any(|breach| breaches.contains(breach)) {
                return None;
            }
        }
        Some(sabotage.safeguard)
    });
    let missed: Vec<_> = missed.await.into_iter().flatten().collect();
    assert!(missed.is_empty(), "not caught: {missed:#?}");
}
