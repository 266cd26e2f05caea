//! Changes of status. Postgres decides them, many to a transaction.

use std::sync::Arc;

use jiff::SignedDuration;

use super::Reservations;
use crate::{
    domain::{Code, Failure, ReservationId, Result, SaleId},
    ledger::{self, Action, Answer, Reservation, Status, Target},
    platform::{Batch, Stores},
    reconciler::LiveSale,
    sales::Sale,
};

pub struct Changes {
    pub live: Arc<LiveSale>,
    pub stores: Stores,
}

impl Batch for Changes {
    type Item = (Target, Action);
    type Output = Answer;
    const NAME: &'static str = "change_status";
    const MAX_ITEMS: usize = 1024;

    async fn run(&mut self, actions: Vec<(Target, Action)>) -> Result<Vec<Answer>> {
        let mut transaction = self.stores.postgres.begin().await?;
        let answers = ledger::apply(&mut transaction, &self.live.id, self.stores.clock.now(), &actions).await?;
        transaction.commit().await?;
        Ok(answers)
    }
}

impl Reservations {
    /// Applies one action. Stock that it frees is on sale again by the time that it answers, if Redis is there.
    pub async fn change(&self, sale: &SaleId, id: ReservationId, action: Action) -> Result<(Reservation, Arc<Sale>)> {
        let desk = self.desk(sale).await?;
        let mut answer = desk.changes.call((Target::Id(id), action.clone())).await?;
        if answer.as_ref().is_err_and(|refusal| refusal.code == Code::NotFound) {
            // It may still be in the journal.
            desk.live.flush().await?;
            answer = desk.changes.call((Target::Id(id), action)).await?;
        }
        let row = answer?;
        if !row.takes_stock() {
            _ = desk.live.check().await;
        }
        Ok((row, desk.live.sale()))
    }

    pub async fn begin_payment(&self, sale: &SaleId, id: ReservationId) -> Result<(Reservation, Arc<Sale>)> {
        let extension = SignedDuration::from_secs(self.0.holds.payment_seconds.into());
        self.change(sale, id, Action::BeginPayment { extension }).await
    }

    /// The shop has taken the money. A hold that has ended takes its stock again if it can.
    pub async fn confirm(
        &self,
        sale: &SaleId,
        id: ReservationId,
        payment_reference: String,
    ) -> Result<(Reservation, Arc<Sale>)> {
        let action = Action::Confirm { payment_reference };
        for _ in 0..3 {
            let ended = match self.change(sale, id, action.clone()).await {
                Err(failure) if failure.code() == Code::HoldEnded => failure,
                answer => return answer,
            };
            let (row, _) = self.find(sale, id).await?;
            match row.status {
                Status::Expired | Status::Cancelled => self.take_again(sale, &row).await?,
                Status::Rejected => return Err(ended),
                // Another confirm has just taken it again.
                _ => {}
            }
        }
        Err(Failure::transient(anyhow::anyhow!("a hold that took its stock again has not reached the ledger")))
    }
}
