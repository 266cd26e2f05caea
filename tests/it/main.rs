//! The integration tests: one binary, on real Redis and Postgres.

mod bad_input;
mod dev;
mod editing;
mod forgetting;
mod harness;
mod holds;
mod hotels;
mod jobs;
mod launcher;
mod outages;
mod service;
mod stock;
mod stripe_sdk;
