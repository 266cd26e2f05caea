//! The rules of a refund that the seller asks for: how much, for which units, and out of which payments.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use super::{
    books::{Books, DisputeState, Refund, RefundOrigin, RefundState},
    payment::Payment,
};
use crate::{
    domain::{Cart, CartLine, Code, EventType, IdempotencyKey, Money, Refusal, ensure_field},
    inventory::ledger::{Action, MoneyChange, Reservation, Status, Target},
    sales::{CartRequest, RequestedLine, to_stripe},
};

const MAX_REFUNDS: usize = 200;

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RefundRequest {
    /// Whether the stock goes on sale again. Without `items`, that ends the order, whatever the amount.
    pub restock: bool,
    /// A decimal string. Default: the price and fees of `items` or, without them, all that has not been refunded.
    pub amount: Option<String>,
    /// The units to refund. The rest of the order stands. A stay needs its dates only if the order has several.
    pub items: Option<Vec<RequestedLine>>,
    /// The seller has paid it back another way, so it is only recorded.
    #[serde(default)]
    pub paid_elsewhere: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefundOutcome {
    /// What goes back to the card, and what the seller has to pay back.
    Made { by_card: Money, by_seller: Money },
    /// An earlier request made it.
    Repeat,
    /// The order had ended, with all of its money refunded.
    NothingLeft,
}

impl Books {
    /// A repeat changes nothing. Without a key, the same amount or items as before count as a repeat.
    pub(super) fn refund(
        &mut self,
        request: &RefundRequest,
        key: Option<&IdempotencyKey>,
        now: Timestamp,
    ) -> Result<RefundOutcome, Refusal> {
        self.require_order(now)?;
        let asked = request.amount.as_deref().map(|text| self.currency.parse(text)).transpose();
        let asked = asked.map_err(|why| Refusal::invalid("amount", why))?;
        let mut items = request.items.clone();
        items.iter_mut().for_each(|items| items.sort_unstable());
        if self.is_repeat(request.restock, asked, &items, key)? {
            return Ok(RefundOutcome::Repeat);
        }
        let units = request.items.as_deref().map_or(Ok(Vec::new()), |items| find_units(&self.order.cart, items))?;
        let (left, owed, restocks) = (self.left(), self.owed(), request.restock && !self.order.restocked);
        if asked.is_none() && units.is_empty() && !restocks && left == Money::ZERO {
            if self.lost() > Money::ZERO {
                return Err(Code::PaymentDisputed.because("the bank has given the money back, after a dispute"));
            } else if self.order.status != Status::Confirmed {
                return Ok(RefundOutcome::NothingLeft);
            }
        }

        let mut cart = self.order.cart.clone();
        cart.refund(&units, request.restock);
        let (before, after) = (self.order.cart.standing(), cart.standing());
        let (worth, worth_in_tax) = (before.total() - after.total(), before.tax() - after.tax());
        let amount = asked.unwrap_or(match self.order.status {
            _ if !units.is_empty() => worth.min(left - owed),
            Status::RefundOwed => owed,
            _ => left,
        });
        ensure_field(amount <= left, "amount", format_args!("only {} is left to refund", self.currency.format(left)))?;
        let does_something = amount > Money::ZERO || restocks || asked.is_none() || !units.is_empty();
        ensure_field(does_something, "amount", "must be more than 0 without restock")?;
        let ends = if units.is_empty() { request.restock || amount == left } else { after.units() == 0 };
        let refund = Refund {
            tax: self.tax_in(amount, (worth > Money::ZERO).then(|| worth_in_tax.share(amount.0, worth.0))),
            repays: if units.is_empty() { amount.min(owed) } else { Money::ZERO },
            restock: request.restock,
            items,
            idempotency_key: key.cloned(),
            ..self.new_refund(amount, RefundOrigin::Seller, now)
        };
        let change = MoneyChange { units, restock: request.restock, ends, ..MoneyChange::default() };
        self.pay_back(refund, request.paid_elsewhere, change, now)
    }

    /// Refunds all that is left and ends the order. Its stock goes on sale again, except for the units that the seller
    /// has refunded without restock, which may no longer exist.
    pub(super) fn refund_for_buyer(&mut self, now: Timestamp) -> Result<RefundOutcome, Refusal> {
        if self.order.cart.lines.iter().all(|line| line.refunded == line.restocked) {
            return self.refund(&RefundRequest { restock: true, ..RefundRequest::default() }, None, now);
        }
        self.require_order(now)?;
        let standing = self.order.cart.lines.iter().enumerate().filter(|(_, line)| line.standing() > 0);
        let (units, items): (Vec<_>, Vec<_>) =
            standing.map(|(at, line)| ((at, line.standing()), RequestedLine::of(line, line.standing()))).unzip();
        let rest = self.new_refund(self.left(), RefundOrigin::Seller, now);
        let refund = Refund { repays: self.owed(), restock: true, items: Some(items), ..rest };
        self.pay_back(refund, false, MoneyChange { units, restock: true, ends: true, ..MoneyChange::default() }, now)
    }

    /// Makes the order wait for the amendment that `hold` carries. One that costs nothing more takes effect at once,
    /// and a lower total is refunded.
    pub(super) fn amend(&mut self, hold: &Reservation, now: Timestamp) -> Result<(), Refusal> {
        self.require_amendable(now)?;
        let amendment = hold.cart.amends.as_ref().filter(|amendment| amendment.from == self.order.cart);
        let stale = || Code::HoldEnded.because("the order changed meanwhile; read it, and send a new Idempotency-Key");
        let amendment = amendment.ok_or_else(stale)?;
        self.drop_amendment();
        self.act(Action::AwaitAmendment(hold.id), now)?;
        let lower_by = Money::ZERO - amendment.difference();
        if lower_by >= Money::ZERO {
            self.actions.push((Target::Id(hold.id), Action::Confirm { payment_reference: String::new() }));
        }
        let amount = lower_by.min(self.left() - self.owed());
        if amount > Money::ZERO {
            let exact = (Money::ZERO - amendment.tax_difference()).share(amount.0, lower_by.0);
            let (tax, origin) = (self.tax_in(amount, Some(exact)), RefundOrigin::Amendment);
            self.pay_back(Refund { tax, ..self.new_refund(amount, origin, now) }, false, MoneyChange::default(), now)?;
        }
        Ok(())
    }

    pub(super) fn require_amendable(&self, now: Timestamp) -> Result<(), Refusal> {
        self.require_order(now)?;
        ensure_field(self.order.status == Status::Confirmed, "status", "an order that was refunded cannot be amended")
    }

    fn require_order(&self, now: Timestamp) -> Result<(), Refusal> {
        if let Some(order) = self.order.amends() {
            return Err(Refusal::invalid("id", format_args!("this is an amendment; name its order, {order}")));
        }
        self.order.clone().apply(&Action::Money(Box::default()), now)?;
        self.require_captured()
    }

    pub(super) fn require_captured(&self) -> Result<(), Refusal> {
        if self.capturing {
            return Err(Code::RequestInProgress.because("the payment has yet to be captured; try again shortly"));
        }
        Ok(())
    }

    fn is_repeat(
        &self,
        restock: bool,
        asked: Option<Money>,
        items: &Option<Vec<RequestedLine>>,
        key: Option<&IdempotencyKey>,
    ) -> Result<bool, Refusal> {
        let same = |first: &Refund| {
            let amount = self.sum_of_refunds(|part| part.part_of.unwrap_or(part.number) == first.number);
            (first.restock, &first.items) == (restock, items) && asked.is_none_or(|asked| asked == amount)
        };
        let mut requests = self.refunds.iter().filter(|refund| {
            refund.origin == RefundOrigin::Seller && refund.part_of.is_none() && refund.idempotency_key.as_ref() == key
        });
        if key.is_none() {
            // Units stay refunded if their money fails to arrive, so asking for them again is still a repeat.
            return Ok(requests.any(|it| same(it) && (items.is_some() || (asked.is_some() && it.stands()))));
        }
        match requests.next() {
            Some(first) if !same(first) => {
                Err(Code::IdempotencyKeyReused.because("this Idempotency-Key was used for another refund"))
            }
            first => Ok(first.is_some()),
        }
    }

    /// Splits a refund over the order's charges, newest first. What checkout did not take is only recorded.
    fn pay_back(
        &mut self,
        whole: Refund,
        paid_elsewhere: bool,
        change: MoneyChange,
        now: Timestamp,
    ) -> Result<RefundOutcome, Refusal> {
        ensure_field(
            self.refunds.len() < MAX_REFUNDS,
            "amount",
            format_args!("an order may have {MAX_REFUNDS} refunds"),
        )?;
        let (mut parts, mut by_seller) = (Vec::new(), whole.amount);
        for charge in self.charges().rev().filter(|charge| !paid_elsewhere && !self.is_frozen(charge)) {
            let amount = by_seller.min(self.left_on(charge));
            to_stripe(amount, self.currency).map_err(|why| Refusal::invalid("amount", why))?;
            parts.extend((amount > Money::ZERO).then(|| (charge.intent.clone(), amount)));
            by_seller = by_seller - amount;
        }
        let recorded = self.sum_of_refunds(|refund| refund.status == RefundState::Recorded);
        let taken_elsewhere = self.paid() - self.charges().map(|charge| charge.amount).sum() - recorded;
        if !paid_elsewhere && by_seller > taken_elsewhere.max(Money::ZERO) {
            return Err(Code::PaymentDisputed.because(
                "the buyer has disputed this payment, so Stripe will not refund it. Answer the dispute in Stripe: if \
                 the buyer wins, their bank gives the money back. A refund of 0 can still put the stock on sale",
            ));
        }
        parts.extend((by_seller > Money::ZERO || parts.is_empty()).then_some((None, by_seller)));

        let mut rest = whole.clone();
        for (intent, amount) in parts {
            let tax = if amount == rest.amount { rest.tax } else { rest.tax.share(amount.0, rest.amount.0) };
            let (repays, due_at) = (rest.repays.min(amount), intent.is_some().then_some(now));
            let status = if intent.is_some() { RefundState::Pending } else { RefundState::Recorded };
            self.refunds.push(Refund { amount, tax, repays, intent, status, due_at, ..rest.clone() });
            (rest.amount, rest.tax, rest.repays) = (rest.amount - amount, rest.tax - tax, rest.repays - repays);
            (rest.number, rest.part_of, rest.items) = (rest.number + 1, Some(whole.number), None);
        }

        let (by_card, money) = (whole.amount - by_seller, self.money(whole.amount));
        let status = if by_card > Money::ZERO { RefundState::Pending } else { RefundState::Recorded };
        let cause = match status {
            RefundState::Pending => format!("a refund of {money} was requested"),
            _ if whole.amount == Money::ZERO => "a refund without money was recorded".to_owned(),
            _ if paid_elsewhere => format!("a refund of {money} was paid back another way"),
            _ => format!("a refund of {money} was recorded; paying it back is up to the seller"),
        };
        let lines = &self.order.cart.lines;
        let items = change.units.iter().map(|(line, quantity)| RequestedLine::of(&lines[*line], *quantity));
        let details = json!({
            "refund_status": status, "refund_origin": whole.origin, "refund_tax": self.currency.format(whole.tax),
            "refund_items": Vec::from_iter(items), "restock": whole.restock,
        });
        let event = self.event(EventType::Refunded, Some(whole.amount), details);
        self.enter(MoneyChange { cause, event, ..change }, now)?;
        Ok(RefundOutcome::Made { by_card, by_seller })
    }

    /// Whether an open dispute keeps Stripe from refunding the charge.
    fn is_frozen(&self, charge: &Payment) -> bool {
        self.disputes
            .iter()
            .any(|it| charge.has_intent(&it.intent) && it.status == DisputeState::Open && !it.refundable)
    }
}

/// The index and quantity of each line that `items` names. Of lines with the same item and dates, the last goes first.
fn find_units(cart: &Cart, items: &[RequestedLine]) -> Result<Vec<(usize, u32)>, Refusal> {
    CartRequest::new(items.to_vec())?;
    let (mut standing, mut units) = (Vec::from_iter(cart.lines.iter().map(CartLine::standing)), Vec::new());
    for (i, item) in items.iter().enumerate() {
        let named = |line: &CartLine| line.sku == item.sku && item.stay().is_none_or(|stay| line.stay == Some(stay));
        let lines: Vec<usize> = (0..cart.lines.len()).rev().filter(|at| named(&cart.lines[*at])).collect();
        let why = format_args!("the order has no such line of `{}`", item.sku);
        ensure_field(!lines.is_empty(), format_args!("items[{i}].sku"), why)?;
        let one_stay = lines.iter().all(|at| cart.lines[*at].stay == cart.lines[lines[0]].stay);
        ensure_field(one_stay, format_args!("items[{i}].check_in"), "the order has several stays: give the dates")?;
        let (left, mut wanted) = (lines.iter().map(|at| standing[*at]).sum::<u32>(), item.quantity);
        ensure_field(wanted <= left, format_args!("items[{i}].quantity"), format_args!("only {left} can be refunded"))?;
        for at in lines {
            let quantity = wanted.min(standing[at]);
            (wanted, standing[at]) = (wanted - quantity, standing[at] - quantity);
            units.extend((quantity > 0).then_some((at, quantity)));
        }
    }
    Ok(units)
}
