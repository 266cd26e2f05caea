//! The rules that bring an order's books into line with what Stripe shows. Reads of Stripe may be stale or repeated,
//! so a refund only ever moves forward, and a dispute follows the read that began last.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{
    books::{Books, Dispute, DisputeState, Notice, Refund, RefundOrigin, RefundState},
    payment::Payment,
    stripe::{RefundStatus, StripeDispute, StripeRefund},
};
use crate::{
    domain::{EventType, Money, Refusal},
    inventory::ledger::MoneyChange,
    sales::from_stripe,
};

/// A pending refund is read this often in case its webhook is lost.
pub const READ_AGAIN: SignedDuration = SignedDuration::from_hours(1);

/// Whether Stripe gave this reason for a failed refund because the payment is disputed.
pub fn is_about_a_dispute(reason: &str) -> bool {
    matches!(reason, "charge_disputed" | "refund_disputed_payment" | "charge_for_pending_refund_disputed")
}

impl Books {
    /// `seen` are refunds of `charge`, newest first, as Stripe lists them.
    pub(super) fn see_refunds(
        &mut self,
        charge: &Payment,
        seen: &[StripeRefund],
        now: Timestamp,
    ) -> Result<(), Refusal> {
        // Our own come first, so that none is mistaken for unsent and cut short by one that was made elsewhere.
        for theirs in seen.iter().rev() {
            let is_it = |ours: &Refund| match &ours.provider_id {
                Some(id) => *id == theirs.id,
                None => ours.intent == charge.intent && theirs.name() == Some(&ours.key(charge, 0)),
            };
            if let Some(at) = self.refunds.iter().position(is_it) {
                self.follow(at, theirs, now)?;
            }
        }
        for theirs in seen.iter().rev() {
            if self.refunds.iter().all(|ours| ours.provider_id.as_ref() != Some(&theirs.id)) {
                self.adopt(charge, theirs, now)?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, at: usize, theirs: &StripeRefund, now: Timestamp) -> Result<(), Refusal> {
        let ours = &mut self.refunds[at];
        if ours.provider_id.is_none() {
            (ours.provider_id, ours.status, ours.reason) = (Some(theirs.id.clone()), RefundState::Pending, None);
            ours.amount = from_stripe(theirs.amount, self.currency);
        }
        match (ours.status, theirs.status) {
            (RefundState::Failed, _) => {}
            (_, RefundStatus::Failed | RefundStatus::Canceled) => {
                return self.fail_refund(at, theirs.failure_reason.as_deref().unwrap_or("canceled"), now);
            }
            (_, RefundStatus::Succeeded) => (ours.status, ours.due_at) = (RefundState::Succeeded, None),
            (RefundState::Pending, _) => ours.due_at = ours.due_at.filter(|at| *at > now).or(Some(now + READ_AGAIN)),
            _ => {}
        }
        Ok(())
    }

    /// Records a refund that was made outside rushgate.
    fn adopt(&mut self, charge: &Payment, theirs: &StripeRefund, now: Timestamp) -> Result<(), Refusal> {
        let (amount, stands) = (from_stripe(theirs.amount, self.currency), theirs.stands());
        let replaced = if stands { self.shorten_unsent(charge, amount - self.left_on(charge)) } else { Money::ZERO };
        let refund = Refund {
            repays: amount.min(self.owed()),
            status: RefundState::Pending,
            intent: charge.intent.clone(),
            provider_id: Some(theirs.id.clone()),
            ..self.new_refund(amount, RefundOrigin::Stripe, now)
        };
        let tax = refund.tax;
        self.refunds.push(refund);
        let at = self.refunds.len() - 1;
        self.follow(at, theirs, now)?;
        if !stands {
            return Ok(());
        }
        // The shop has been told of the part that replaces a refund of its own.
        let news = amount - replaced;
        let details = json!({
            "refund_status": self.refunds[at].status, "refund_origin": RefundOrigin::Stripe,
            "refund_tax": self.currency.format(tax.share(news.0, amount.0.max(1))), "refund_items": [], "restock": false,
        });
        let event = self.event(EventType::Refunded, Some(news), details).filter(|_| news > Money::ZERO);
        let cause = format!("{} was refunded in Stripe", self.money(amount));
        if !self.order.restocked {
            let detail =
                format!("{cause}, and is now recorded. If stock should go on sale again, refund 0 with restock.");
            self.notices.push(Notice::Raise("refunded_elsewhere", detail));
        }
        let ends = self.refunded() >= self.paid();
        if ends {
            // An amendment's payment may be about to keep the order standing.
            self.require_captured()?;
        }
        self.enter(MoneyChange { cause, event, ends, ..MoneyChange::default() }, now)
    }

    /// Takes up to `excess` off the charge's refunds that Stripe has yet to make, and returns how much that was.
    fn shorten_unsent(&mut self, charge: &Payment, excess: Money) -> Money {
        let mut shortened = Money::ZERO;
        for refund in self.refunds.iter_mut().rev().filter(|it| it.is_unsent() && it.intent == charge.intent) {
            let less = refund.amount.min(excess - shortened);
            if less > Money::ZERO {
                let amount = refund.amount - less;
                (refund.tax, refund.repays) = (refund.tax.share(amount.0, refund.amount.0), refund.repays.min(amount));
                // Another amount needs another key. A call with the old key asks for more than is left, and so fails.
                (refund.amount, refund.round, shortened) = (amount, refund.round + 1, shortened + less);
                if amount == Money::ZERO {
                    (refund.status, refund.due_at) = (RefundState::Recorded, None);
                }
            }
        }
        shortened
    }

    pub(super) fn fail_refund(&mut self, at: usize, reason: &str, now: Timestamp) -> Result<(), Refusal> {
        let refund = &mut self.refunds[at];
        (refund.status, refund.due_at, refund.reason) = (RefundState::Failed, None, Some(reason.to_owned()));
        let (amount, intent) = (refund.amount, refund.intent.clone().unwrap_or_default());
        let disputed =
            self.disputes.iter().any(|dispute| dispute.intent == intent && dispute.status != DisputeState::Won);
        let advice = if disputed || is_about_a_dispute(reason) {
            "The payment is disputed, and if the buyer wins, their bank gives the money back. Pay nothing until the \
             dispute has ended, and refund again only if you win."
        } else {
            "The buyer is owed it. Refund it again, or pay it back another way and record that."
        };
        let cause = format!("the refund of {} failed", self.money(amount));
        let detail = format!("The refund of {} on {intent} failed ({reason}). {advice}", self.money(amount));
        self.notices.push(Notice::Raise("refund_failed", detail));
        let details = json!({ "reason": reason, "owed": self.currency.format(self.owed()) });
        let event = self.event(EventType::RefundFailed, Some(amount), details);
        self.enter(MoneyChange { cause, event, ..MoneyChange::default() }, now)
    }

    /// `seen` are disputes of `charge`, from a read that began at `read_at`.
    pub(super) fn see_disputes(
        &mut self,
        charge: &Payment,
        seen: &[StripeDispute],
        read_at: Timestamp,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        for theirs in seen.iter().rev() {
            let known = self.disputes.iter().position(|ours| ours.provider_id == theirs.id);
            let status = match theirs.is_lost() {
                None => DisputeState::Open,
                Some(true) => DisputeState::Lost,
                Some(false) => DisputeState::Won,
            };
            let dispute = Dispute {
                sale: self.sale.clone(),
                place: self.order.id.place(),
                provider_id: theirs.id.clone(),
                intent: charge.intent.clone().unwrap_or_default(),
                amount: from_stripe(theirs.amount, self.currency),
                status,
                reason: theirs.reason.clone(),
                refundable: theirs.is_charge_refundable,
                created_at: known.map_or(now, |at| self.disputes[at].created_at),
                read_at,
            };
            let before = match known {
                Some(at) if self.disputes[at].read_at > read_at => continue,
                Some(at) => Some(std::mem::replace(&mut self.disputes[at], dispute.clone()).status),
                None => {
                    self.disputes.push(dispute.clone());
                    None
                }
            };
            if before != Some(status) {
                self.announce(&dispute, now)?;
            }
        }
        Ok(())
    }

    fn announce(&mut self, dispute: &Dispute, now: Timestamp) -> Result<(), Refusal> {
        let (Dispute { provider_id, intent, reason, .. }, money) = (dispute, self.money(dispute.amount));
        let (kind, outcome) = match dispute.status {
            DisputeState::Open => {
                let detail = format!(
                    "The buyer has disputed {money} of {intent} ({reason}). Answer {provider_id} in Stripe's dashboard \
                     before its deadline, and pay nothing back meanwhile."
                );
                self.notices.push(Notice::Raise("dispute_opened", detail));
                (EventType::DisputeOpened, "opened")
            }
            DisputeState::Won => {
                let text = format!("The dispute of {money} on {intent} is won, and the money stays yours.");
                self.notices.extend([Notice::Clear("dispute_lost"), Notice::Alert("dispute_won", text)]);
                (EventType::DisputeWon, "won")
            }
            DisputeState::Lost => {
                let detail = format!(
                    "The dispute on {intent} is lost, and the bank has given {money} back to the buyer. If the stock \
                     should go on sale again, refund 0 with restock."
                );
                self.notices.push(Notice::Raise("dispute_lost", detail));
                (EventType::DisputeLost, "lost")
            }
        };
        if self.disputes.iter().all(|dispute| dispute.status != DisputeState::Open) {
            self.notices.push(Notice::Clear("dispute_opened"));
        }
        let amount = self.currency.format(dispute.amount);
        let details = json!({ "dispute": { "provider_id": provider_id, "amount": amount, "reason": reason } });
        let (cause, event) = (format!("a dispute of {money} was {outcome}"), self.event(kind, None, details));
        self.enter(MoneyChange { cause, event, ..MoneyChange::default() }, now)
    }
}
