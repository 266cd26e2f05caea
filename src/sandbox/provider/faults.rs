//! What can be made to go wrong at the stand-in provider.

use std::{collections::VecDeque, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio_util::sync::CancellationToken;

use super::Operation;

#[derive(Clone, Debug)]
pub enum Fault {
    /// 429, before the idempotency layer.
    RateLimited,
    /// 400, and nothing is done.
    Refused,
    /// Nothing is done, and the key replays a 500 from now on.
    BreaksBefore,
    /// It is done, and the key replays a 500 from now on.
    BreaksAfter,
    /// It is done, and the connection drops in place of the answer.
    LosesReply,
    /// The call waits at the gate, and is done afterwards even if its caller has gone.
    StallsBefore(Gate),
    /// It is done, and the answer waits at the gate.
    StallsAfter(Gate),
}

/// Holds a call at a known point.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    reached: CancellationToken,
    opened: CancellationToken,
}

impl Gate {
    pub async fn reached(&self) {
        self.reached.cancelled().await;
    }

    pub fn open(&self) {
        self.opened.cancel();
    }

    pub(super) async fn pass(&self) {
        self.reached.cancel();
        self.opened.cancelled().await;
    }
}

#[derive(Default)]
pub struct Faults {
    /// Every call gets a 503.
    pub down: bool,
    /// How long every call takes.
    pub delay: Duration,
    planned: VecDeque<(Operation, Fault)>,
    random: Option<(StdRng, f64)>,
}

impl Faults {
    /// For the next such call that has no fault planned yet.
    pub fn plan(&mut self, operation: Operation, fault: Fault) {
        self.planned.push_back((operation, fault));
    }

    /// Makes this share of all calls fail, in the ways that pass by themselves.
    pub fn scatter(&mut self, seed: u64, share: f64) {
        self.random = Some((StdRng::seed_from_u64(seed), share));
    }

    pub(super) fn next(&mut self, operation: Operation) -> Option<Fault> {
        if let Some(at) = self.planned.iter().position(|(planned, _)| *planned == operation) {
            return self.planned.remove(at).map(|(_, fault)| fault);
        }
        let (random, share) = self.random.as_mut()?;
        let faults = [Fault::RateLimited, Fault::BreaksBefore, Fault::BreaksAfter, Fault::LosesReply];
        random.random_bool(*share).then(|| faults[random.random_range(0..faults.len())].clone())
    }
}
