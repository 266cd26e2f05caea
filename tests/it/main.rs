//! The integration tests: one binary, on real Redis and Postgres.

mod launcher;
