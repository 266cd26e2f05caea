//! `rushgate audit`.

use std::process::ExitCode;

use crate::{config::Settings, domain::SaleId};

#[derive(clap::Args)]
pub struct Arguments {
    sale: SaleId,
}

pub async fn run(settings: &Settings, Arguments { sale }: Arguments) -> anyhow::Result<ExitCode> {
    let (_, sales) = super::connect(settings).await?;
    let differences = sales.audit(&sale).await?;
    if differences.is_empty() {
        println!("{sale}: Redis, the counters and the reservations agree");
        return Ok(ExitCode::SUCCESS);
    }
    differences.iter().for_each(|difference| println!("{difference}"));
    Ok(ExitCode::FAILURE)
}
