//! The waiting room: who may buy next, and the tokens that say so.

mod jwt;
mod tokens;

pub use tokens::{Holder, Tokens};
