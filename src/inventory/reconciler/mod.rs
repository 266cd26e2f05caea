//! Keeps a sale's two stores in step: the journal to the ledger, stock releases to Redis, loading and the audit.

mod audit;
mod batch;
mod catch_up;
mod live;
mod per_sale;
mod reload;
mod sale_sync;
mod seal;
mod shared_ledger;
mod sweep;
mod upkeep;

pub use batch::StockLevels;
pub use live::{LiveSale, LiveSales};
pub use per_sale::PerSale;
pub use seal::Seal;
