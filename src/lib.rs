//! rushgate sells scarce stock to a crowd. `docs/architecture.md` explains the modules and the
//! order in which they may import each other.

pub mod aftercare;
pub mod app;
pub mod catalog;
pub mod checkout;
pub mod cli;
pub mod config;
pub mod console;
pub mod doctor;
pub mod domain;
pub mod http;
pub mod ledger;
pub mod monitor;
pub mod notify;
pub mod operators;
pub mod platform;
pub mod reconciler;
pub mod reservations;
pub mod sales;
pub mod sandbox;
pub mod sourcing;
pub mod stock;
pub mod storefront;
pub mod waiting_room;
pub mod webhooks;
