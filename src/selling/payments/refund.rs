//! Refunds an order, whole or in part. The ledger changes at once; the saga returns the money afterwards.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use super::{
    Checkout,
    books::{Books, RefundOrigin},
    books_store,
    refund_rules::{RefundOutcome, RefundRequest},
};
use crate::{
    domain::{Code, IdempotencyKey, Refusal, ReservationId, Result, SaleId},
    inventory::ledger::effects,
    outbox::{Actor, change_log::ChangeLogEntry},
    platform::{Connection, REQUEST_TIMEOUT},
};

/// How long a request waits to hear what Stripe has refunded. The saga asks again before it moves any money.
const ASK_STRIPE_FOR: Duration = Duration::from_millis(1500);

impl Checkout {
    /// A repeat changes nothing. Without a key, the same amount or items as before count as a repeat. `check` may
    /// refuse it, given the books as they are under the sale's lock.
    pub async fn refund(
        &self,
        by: &Actor,
        sale: &SaleId,
        id: ReservationId,
        request: &RefundRequest,
        key: Option<&IdempotencyKey>,
        check: impl FnOnce(&Books) -> Result<(), Refusal>,
    ) -> Result<RefundOutcome> {
        let (known, books) = self.current_books(sale, id).await?;
        let (mut transaction, now) = (self.0.stores.postgres.begin().await?, self.0.stores.clock.now());
        let before = books_store::lock(&mut transaction, &books).await?;
        let mut after = before.clone();
        let outcome = after.refund(request, key, now);
        // Someone who enters the amount that they refunded in Stripe wants it recorded, and not paid again.
        let amount = after.refunded() - before.refunded();
        let mut just_found =
            before.refunds[known..].iter().filter(|it| it.origin == RefundOrigin::Stripe && it.stands());
        if matches!(outcome, Ok(RefundOutcome::Made { .. }))
            && request.amount.is_some()
            && just_found.any(|found| found.amount == amount)
        {
            transaction.rollback().await?;
            let why = format!("{} was refunded in Stripe, which is now recorded", before.money(amount));
            return Err(Code::AlreadyRefunded.because(format!("{why}; ask again only to refund as much again")).into());
        }
        let outcome = check(&before).and(outcome)?;
        if matches!(outcome, RefundOutcome::Repeat | RefundOutcome::NothingLeft) {
            transaction.rollback().await?;
            return Ok(outcome);
        }
        self.save_refund(&mut transaction, by, &before, &mut after, now).await?;
        transaction.commit().await?;
        self.after_change(sale).await?;
        Ok(outcome)
    }

    pub(super) async fn save_refund(
        &self,
        transaction: &mut Connection,
        by: &Actor,
        before: &Books,
        after: &mut Books,
        now: Timestamp,
    ) -> Result<()> {
        self.require_keys_for(before, after)?;
        books_store::save(transaction, before, after, now).await?;
        let [was, is] = [before, after].map(|books| books.currency.format(books.refunded()));
        let entry = ChangeLogEntry::new("refunded an order").in_sale(&after.sale).to(after.order.id);
        let entry = entry.changed("refunded", was, is).changed("status", before.order.status, after.order.status);
        let mut entry = entry.changed("restocked", before.order.restocked, after.order.restocked);
        for (was, is) in before.order.cart.lines.iter().zip(&after.order.cart.lines).filter(|(was, is)| was != is) {
            entry = entry.changed(format!("{} refunded", is.sku), was.refunded, is.refunded);
        }
        entry.record(transaction, by, now).await
    }

    /// Refuses a new refund to a card on a gateway that cannot reach Stripe.
    pub(super) fn require_keys_for(&self, before: &Books, after: &Books) -> Result<()> {
        let moves_money = after.refunds[before.refunds.len()..].iter().any(|refund| refund.intent.is_some());
        if moves_money { self.stripe().map(drop) } else { Ok(()) }
    }

    /// Starts the saga, and puts freed stock on sale before the response. If that fails, the next sweep does it.
    pub(super) async fn after_change(&self, sale: &SaleId) -> Result<()> {
        self.0.jobs.wake(effects::PAYMENT_JOB);
        _ = self.batchers(sale).await?.live.check().await;
        Ok(())
    }

    /// An order's books with the refunds that Stripe shows now, and how many refunds they had before asking.
    pub(super) async fn current_books(&self, sale: &SaleId, id: ReservationId) -> Result<(usize, Books)> {
        // An order is confirmed a moment before it is captured.
        let (mut books, deadline) = (self.books(sale, id).await?, Instant::now() + REQUEST_TIMEOUT / 2);
        while books.capturing && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(25)).await;
            books = self.books(sale, id).await?;
        }
        let known = books.refunds.len();
        let Some(stripe) = self.0.stripe.as_ref().filter(|_| books.order.amends().is_none()) else {
            return Ok((known, books));
        };
        for charge in Vec::from_iter(books.charges().cloned()) {
            let asked = timeout(ASK_STRIPE_FOR, stripe.refunds(charge.intent.as_deref().unwrap_or_default())).await;
            let Ok(Ok(Some(seen))) = asked else { break };
            books = books_store::change(&self.0.stores, books, |it, now| it.see_refunds(&charge, &seen, now)).await?;
        }
        Ok((known, books))
    }
}
