//! Those who run sales: their accounts, their sessions, and the log of what anyone changed.

mod accounts;
mod lockout;
pub mod log;
mod password;
mod sessions;

pub use accounts::{Account, Accounts, Role};
pub use log::Actor;
pub use sessions::{Session, Sessions};
