//! The Redis side of a sale: its keys, and one typed function for each thing that its scripts do.

mod exchange;
mod inspect;
mod keys;
mod reserve;
mod seal;

pub use exchange::{Divergence, Report};
pub use keys::{Keys, buyer_field, cell_field, print};
pub use reserve::{Attempt, Claim, Decided, Known, Reply, Verdict};
pub use seal::{Load, Table};

use crate::{domain::SaleId, platform::Redis};

/// One sale in Redis.
pub struct Stock {
    redis: Redis,
    pub keys: Keys,
}

impl Stock {
    pub fn new(redis: Redis, sale: &SaleId) -> Self {
        Self { keys: Keys::new(redis.namespace(), sale), redis }
    }
}
