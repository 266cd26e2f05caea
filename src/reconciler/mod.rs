//! Keeps a sale's two stores in step: the journal to the ledger, returns to Redis, loading and the audit.

mod audit;
mod catch_up;
mod live;
mod pair;
mod reload;
mod rounds;
mod seal;
mod stretching;
mod sweep;

pub use live::{LiveSale, LiveSales};
pub use rounds::Levels;
pub use seal::Seal;
