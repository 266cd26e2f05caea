//! All the money of one reservation: each attempt to pay, and each refund.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Checkout,
    payment::{Answer, Step},
    refund::refunds,
};
use crate::domain::{Money, ReservationId, Result, SaleId};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Statement {
    /// The sum of the refunds that have not failed.
    pub refunded: String,
    pub payments: Vec<PaymentLine>,
    pub refunds: Vec<RefundLine>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PaymentLine {
    pub created_at: Timestamp,
    /// Stripe's PaymentIntent.
    pub provider_id: Option<String>,
    /// What runs next.
    pub step: Step,
    /// What the buyer was told.
    pub answer: Option<Answer>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RefundLine {
    pub created_at: Timestamp,
    pub provider_id: Option<String>,
    pub amount: String,
    pub restock: bool,
    /// `pending`, `succeeded` or `failed`.
    pub status: String,
}

impl Checkout {
    pub async fn statement(&self, sale: &SaleId, id: ReservationId) -> Result<Statement> {
        let desk = self.desk(sale).await?;
        let (account, currency) = (desk.account(id).await?, desk.live.sale().settings.currency);
        let refunds = refunds(&self.0.stores.postgres, sale, id.place()).await?;
        let refunded = refunds.iter().filter(|refund| refund.stands()).map(|refund| refund.amount.0).sum();
        let payments = account.payments.into_iter().map(|payment| PaymentLine {
            created_at: payment.created_at,
            provider_id: payment.intent,
            step: payment.step,
            answer: payment.answer,
            reason: payment.reason,
        });
        let refunds = refunds.into_iter().map(|refund| RefundLine {
            created_at: refund.created_at,
            provider_id: refund.provider_id,
            amount: currency.format(refund.amount),
            restock: refund.restock,
            status: refund.status,
        });
        let refunded = currency.format(Money(refunded));
        Ok(Statement { refunded, payments: payments.collect(), refunds: refunds.collect() })
    }
}
