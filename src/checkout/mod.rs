//! Taking payment for a hold, and giving it back.

pub mod stripe;
