//! How sales are going: now, over time, and as Prometheus reads it.

mod gauges;
mod pulse;
mod samples;

pub use self::{
    pulse::{ItemPulse, Pulse, Tally},
    samples::Sample,
};
use crate::{
    platform::{Stores, Workers},
    reconciler::LiveSales,
    waiting_room::WaitingRoom,
};

#[derive(Clone)]
pub struct Monitor {
    stores: Stores,
    sales: LiveSales,
    room: WaitingRoom,
}

impl Monitor {
    pub fn start(stores: &Stores, sales: &LiveSales, room: &WaitingRoom, workers: &Workers) -> Self {
        let monitor = Self { stores: stores.clone(), sales: sales.clone(), room: room.clone() };
        gauges::announce_counters();
        monitor.start_sampling(workers);
        monitor
    }
}
