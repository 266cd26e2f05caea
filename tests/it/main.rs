//! The integration tests: one binary, on real Redis and Postgres.

mod bad_input;
mod chaos;
mod console;
mod dev;
mod doctor;
mod editing;
mod example_shop;
mod forgetting;
mod fuzz;
mod harness;
mod holds;
mod hotels;
mod jobs;
mod launcher;
mod layers;
mod outages;
mod overload;
mod payments;
mod reference;
mod rehearse;
mod service;
mod sourcing;
mod stock;
mod stores;
mod stripe_sdk;
mod waiting_room;
