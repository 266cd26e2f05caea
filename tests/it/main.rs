//! The integration tests: one binary, on real Redis and Postgres.

mod dev;
mod harness;
mod hotels;
mod jobs;
mod launcher;
mod outages;
mod stripe_sdk;
