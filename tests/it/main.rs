//! The integration tests: one binary, on real Redis and Postgres.

mod jobs;
mod launcher;
mod stripe_sdk;
