//! What support does about an order's money: refunds, amendments and write-offs.

use axum::{extract::State, response::Response};

use super::{
    Console, Form, Pages, Viewer, done,
    form::{self, Edits, Fields, Numeric},
    reservation::{Named, address, cart_version, hours},
    text,
};
use crate::{
    domain::{Code, Failure, IdempotencyKey, Money, Refusal, Result, ensure_field},
    operations::accounts::Right,
    outbox::change_log,
    platform::http::Path,
    sales::{RequestedLine, Sale},
    selling::payments::{AmendRequest, Books, RefundOutcome, RefundRequest},
};

/// A cart's lines, and the empty ones below them.
const MAX_ROWS: usize = 200;

pub fn routes() -> Pages {
    Pages::new()
        .action(
            "/console/sales/{sale}/reservations/{id}/refund",
            Right::Help,
            "Refund an order, or some of its units",
            refund,
        )
        .action(
            "/console/sales/{sale}/reservations/{id}/amend",
            Right::Help,
            "Change an order's dates, items or quantities",
            amend,
        )
        .action(
            "/console/sales/{sale}/reservations/{id}/write-off",
            Right::Manage,
            "Write off a payment unknown to Stripe",
            write_off,
        )
}

/// The rows of a form that have an item and a quantity.
struct Rows {
    lines: Vec<RequestedLine>,
    /// Each line's row in the form.
    numbers: Vec<usize>,
}

impl Rows {
    /// With `all_filled`, a row that names an item must have a quantity, if only 0.
    fn read(form: &Edits, all_filled: bool) -> Result<Self, Refusal> {
        let (mut lines, mut numbers) = (Vec::new(), Vec::new());
        for row in 0..MAX_ROWS {
            let [sku, quantity, check_in, check_out] =
                ["sku", "quantity", "check_in", "check_out"].map(|member| format!("items[{row}].{member}"));
            let is_filled = form.typed(&sku).is_empty() || !form.typed(&quantity).is_empty();
            ensure_field(is_filled || !all_filled, &quantity, "enter a quantity, or 0 to remove the line")?;
            if matches!(form.typed(&quantity), "" | "0") {
                continue;
            }
            let date = |name: &str| (!form.typed(name).is_empty()).then(|| form.parse(name)).transpose();
            let (check_in, check_out) = (date(&check_in)?, date(&check_out)?);
            let named = form.exact(&sku).unwrap_or_default().parse();
            let sku = named.map_err(|_| Refusal::invalid(&sku, "enter the item's SKU"))?;
            lines.push(RequestedLine { sku, quantity: form.parse(&quantity)?, check_in, check_out });
            numbers.push(row);
        }
        Ok(Self { lines, numbers })
    }

    fn in_form(&self, failure: Failure) -> Failure {
        form::by_row(failure, "items", &self.numbers)
    }
}

/// Each copy of the page has its own key, so two people who answer one complaint would otherwise both pay.
/// `shown` is how many refunds the order had when the form was opened.
fn ensure_no_refund_since(shown: i64, books: &Books, sale: &Sale, key: &IdempotencyKey) -> Result<(), Refusal> {
    let current = books.refunds.len() as i64;
    if current <= shown || books.refunds.iter().any(|refund| refund.idempotency_key.as_ref() == Some(key)) {
        return Ok(());
    }
    let since = text::money(sale, &books.sum_of_refunds(|refund| i64::from(refund.number) > shown));
    let warning = format!("Your refund is not made yet. Since you opened this page, refunds of {since} were entered.");
    Err(form::ask(&warning, "Refund this as well", ("version", &current.to_string())))
}

async fn refund(
    State(console): State<Console>,
    viewer: Viewer,
    Path((sale, id)): Named,
    Form(fields): Form<Fields>,
) -> Result<Response> {
    let (form, sale) = (Edits::new(fields, Fields::new())?, console.sale(&sale).await?);
    let (rows, amount) = (Rows::read(&form, false)?, Some(form.typed("amount")).filter(|text| !text.is_empty()));
    let request = RefundRequest {
        restock: form.typed("restock") == "true",
        amount: amount.map(|text| Numeric::Amount(sale.settings.currency).read("amount", text)).transpose()?,
        items: Some(rows.lines.clone()).filter(|lines| !lines.is_empty()),
        paid_elsewhere: form.typed("paid_elsewhere") == "true",
    };
    let key: IdempotencyKey = form.parse("key")?;
    let check = |books: &Books| form.version.map_or(Ok(()), |shown| ensure_no_refund_since(shown, books, &sale, &key));
    let outcome = console.checkout.refund(&viewer.actor(), &sale.id, id, &request, Some(&key), check).await;
    let notice = match outcome.map_err(|failure| rows.in_form(failure))? {
        RefundOutcome::NothingLeft => {
            return Err(Code::AlreadyRefunded.because("nothing is left to refund on this order").into());
        }
        RefundOutcome::Repeat => "This refund had been entered already.".to_owned(),
        RefundOutcome::Made { by_card: Money::ZERO, by_seller: Money::ZERO } => {
            "It is done. No money moves.".to_owned()
        }
        RefundOutcome::Made { by_card, by_seller } => {
            let yours = if request.paid_elsewhere {
                "is recorded as paid back"
            } else {
                "is recorded: paying it back is up to you"
            };
            let parts = [(by_card, "is on its way to the buyer's card"), (by_seller, yours)].into_iter();
            let parts = parts.filter(|(amount, _)| *amount > Money::ZERO);
            Vec::from_iter(parts.map(|(amount, what)| format!("{} {what}.", text::money(&sale, &amount)))).join(" ")
        }
    };
    done(&address(&sale.id, id), &notice)
}

async fn amend(
    State(console): State<Console>,
    viewer: Viewer,
    Path((sale, id)): Named,
    Form(fields): Form<Fields>,
) -> Result<Response> {
    let form = Edits::new(fields, Fields::new())?;
    let (rows, before) = (Rows::read(&form, true)?, console.checkout.books(&sale, id).await?);
    // The form has the whole cart, so one that is out of date would undo a colleague's change.
    let current = cart_version(&before.order);
    if form.version.is_some_and(|shown| shown != current) {
        let of_it = change_log::Filter { sale: Some(sale.clone()), subject: Some(id.to_string()), before: None };
        let latest = change_log::page(&console.stores.postgres, &of_it).await?.changes.into_iter().next();
        let latest =
            latest.map(|entry| format!(" The latest entry: {} {}.", entry.who, entry.action)).unwrap_or_default();
        let warning = format!("The items of this order have changed since you opened it.{latest}");
        return Err(form::ask(&warning, "Save mine instead", ("version", &current.to_string())).into());
    }
    let request = AmendRequest {
        items: rows.lines.clone(),
        payment_reference: Some(form.typed("payment_reference").to_owned()).filter(|text| !text.is_empty()),
        hold_seconds: (!form.typed("hours").is_empty()).then(|| hours(form.parse("hours")?)).transpose()?,
    };
    let amended = console.checkout.amend(&viewer.actor(), &sale, id, &form.parse("key")?, request).await;
    let notice = match amended.map_err(|failure| rows.in_form(failure))? {
        Some(_) => "The extra stock is held. The order changes once the difference is paid.",
        None if console.checkout.books(&sale, id).await?.order.cart == before.order.cart => {
            "The order had this already."
        }
        None => "The order is changed.",
    };
    done(&address(&sale, id), notice)
}

async fn write_off(State(console): State<Console>, viewer: Viewer, Path((sale, id)): Named) -> Result<Response> {
    console.checkout.write_off(&viewer.actor(), &sale, id).await?;
    done(&address(&sale, id), "The payment is written off.")
}
