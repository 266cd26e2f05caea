//! The commands. This is the only code that prints or exits.

mod archive;
mod audit;
#[cfg(feature = "dev")]
mod dev;
mod distribute;
mod doctor;
mod draw;
mod import;
mod key;
mod operator;
mod overbook;
mod reconcile;
mod rehearse;
mod reindex;
mod sale;
mod serve;
mod supplier;
mod texts;

use std::{collections::HashMap, io::Write, num::NonZeroUsize, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};

use crate::{
    domain::Clock,
    inventory::reconciler::LiveSales,
    platform::{Stores, Workers, config::Settings, telemetry, traces},
};

/// `rushgate dev` writes it on each start, so that the other commands find its stores.
const DEV_SETTINGS_FILE: &str = ".rushgate/rushgate.toml";

#[derive(Parser)]
#[command(version, about)]
pub struct Arguments {
    /// A TOML file of settings. RUSHGATE_ variables override it.
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a demo sale on a private Redis and Postgres, with their data in .rushgate/
    #[cfg(feature = "dev")]
    Dev,
    /// Migrate, then serve and run the workers. Start several for more capacity
    Serve,

    /// Create, edit and print sales
    #[command(subcommand)]
    Sale(sale::Command),

    /// Load a sale's stock from a spreadsheet or a shop's export
    Import(import::ImportArguments),

    /// Print a sale's orders, payments or stock as CSV
    Export(import::ExportArguments),

    /// Work out how many rooms to sell, given that some guests fail to show
    Overbook(overbook::Arguments),

    /// Compare a sale's Redis, counters and rows. Exits with 1 if they differ
    Audit(audit::Arguments),

    /// Compare a sale's payments, refunds and disputes with Stripe, and record what is missing. Exits with 1 if they
    /// still differ
    Reconcile(reconcile::Arguments),

    /// Check the adapter of a supplier
    #[command(subcommand)]
    Supplier(supplier::Command),

    /// Build a new search index in OpenSearch, and swap it in while searches go on
    Reindex,

    /// Keep finished reservations and old events by month
    #[command(subcommand)]
    Archive(archive::Command),

    /// Spread the database over a Citus cluster, by sale. Stop the gateways first
    Distribute(distribute::Arguments),

    /// Manage the keys of the admin API
    #[command(subcommand)]
    Key(key::Command),

    /// Manage the accounts of the console
    #[command(subcommand)]
    Operator(operator::Command),

    /// Play a crowd against a throwaway copy of a sale, on running gateways
    Rehearse(rehearse::Arguments),

    /// Check a deployment before a sale. Exits with 1 if it finds a problem
    Doctor,

    /// Work out the places that a sale's draw gave, from its published seed
    Draw(draw::Arguments),

    /// Print every text that buyers read, as TOML to change or translate
    Texts(texts::Arguments),
}

pub fn main() -> ExitCode {
    run(Arguments::parse()).unwrap_or_else(|error| {
        _ = writeln!(std::io::stderr(), "error: {}", crate::operations::doctor::explain(&error));
        ExitCode::FAILURE
    })
}

fn run(Arguments { config, command }: Arguments) -> anyhow::Result<ExitCode> {
    let settings = settings(config, &command)?;
    let _log = telemetry::start_logs(&settings.log)?;
    let _traces = traces::start(&settings.tracing)?;
    runtime(&settings)?.block_on(async {
        match command {
            #[cfg(feature = "dev")]
            Command::Dev => dev::run(settings).await,

            Command::Rehearse(arguments) => rehearse::run(&settings, arguments).await,

            Command::Doctor => doctor::run(&settings).await,

            Command::Serve => serve::run(settings).await,

            Command::Key(command) => key::run(&settings, command).await,

            Command::Operator(command) => operator::run(&settings, command).await,

            Command::Supplier(command) => supplier::run(&settings, command).await,

            Command::Sale(command) => sale::run(&settings, command).await,

            Command::Import(arguments) => import::import(&settings, arguments).await,

            Command::Export(arguments) => import::export(&settings, arguments).await,

            Command::Overbook(arguments) => overbook::run(arguments),

            Command::Audit(arguments) => audit::run(&settings, arguments).await,

            Command::Reconcile(arguments) => reconcile::run(&settings, arguments).await,

            Command::Reindex => reindex::run(&settings).await,

            Command::Archive(command) => archive::run(&settings, command).await,

            Command::Distribute(arguments) => distribute::run(&settings, arguments).await,

            Command::Draw(arguments) => draw::run(arguments),

            Command::Texts(arguments) => texts::run(arguments),
        }
    })
}

fn settings(file: Option<PathBuf>, command: &Command) -> anyhow::Result<Settings> {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let variables: HashMap<_, _> = variables.collect();
    // With no stores configured, commands use those of `rushgate dev`. `serve` does not, to avoid its secrets.
    let unset = !["RUSHGATE_DATABASE_URL", "RUSHGATE_REDIS_URL"].iter().any(|name| variables.contains_key(*name));
    let of_dev = || Some(PathBuf::from(DEV_SETTINGS_FILE)).filter(|file| unset && file.exists());
    match command {
        #[cfg(feature = "dev")]
        Command::Dev => Settings::load(&[dev::DEFAULTS], file.as_deref(), variables),
        Command::Serve => Settings::load(&[], file.as_deref(), variables),
        _ => Settings::load(&[], file.or_else(of_dev).as_deref(), variables),
    }
}

/// How many tasks run before the kernel is asked for more events, if that many are ready. Tokio's default of 61 costs a
/// busy gateway 2% more.
const TASKS_BETWEEN_EVENT_CHECKS: u32 = 255;

/// With one thread there is nothing to steal work from, and the simpler scheduler costs less.
fn runtime(settings: &Settings) -> std::io::Result<tokio::runtime::Runtime> {
    let half_the_cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get) / 2;
    match if settings.threads == 0 { half_the_cores } else { settings.threads } {
        0 | 1 => tokio::runtime::Builder::new_current_thread()
            .event_interval(TASKS_BETWEEN_EVENT_CHECKS)
            .enable_all()
            .build(),
        threads => tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    }
}

/// The stores, for a command that works on sales without serving.
async fn connect(settings: &Settings) -> anyhow::Result<(Stores, LiveSales)> {
    let stores = Stores::connect(settings, Clock::default()).await?;
    Ok((stores.clone(), LiveSales::new(stores, settings.holds, &Workers::default())))
}
