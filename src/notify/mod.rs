//! Telling others what happened: the shop, of events; the operator, of what needs a person.

pub mod alerts;
pub mod attention;
pub mod events;
pub mod signature;
