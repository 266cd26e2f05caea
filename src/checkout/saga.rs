//! Runs a reservation's payments and refunds, one stored step at a time.
//!
//! A step that is resumed may have run already, so it first asks the provider how things stand.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use jiff::SignedDuration;

use super::{
    Checkout, Desk,
    account::{Account, Finding},
    payment::{Payment, Step},
    refunding::{DueRefund, give_back},
    stripe::{Intent, IntentStatus, Order, RefundStatus, Reply, Stripe, broke},
    till::Command,
};
use crate::{
    domain::{Code, Failure, Result},
    ledger::{Status, effects},
    notify::attention::Matter,
    platform::{Backoff, Progress, Saga, Stumble, patiently},
    sales::to_stripe,
};

pub const BACKOFF: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(15) };
/// About half a minute of failures.
const FAILURES_BEFORE_ALERT: u32 = 8;
/// A waiting payment is read this often in case its webhook is lost and its buyer has gone.
const READ_AGAIN: SignedDuration = SignedDuration::from_secs(30);

pub enum Task {
    Pay { desk: Arc<Desk>, account: Account, attempt: i32, resumed: bool },
    Refund(DueRefund),
}

pub struct Payments {
    pub checkout: Checkout,
    pub stripe: Arc<Stripe>,
}

impl Saga for Payments {
    type State = Box<Task>;

    async fn load(&self, key: &str) -> Result<Option<Box<Task>>> {
        let Some((sale, place)) = effects::payment_job_subject(key) else { return Ok(None) };
        let desk = self.checkout.desk(&sale).await?;
        let Some(account) = desk.reads.call(place).await? else { return Ok(None) };
        let task = match unfinished(&account) {
            Some(attempt) => Some(Task::Pay { desk, account, attempt, resumed: true }),
            None => DueRefund::next(&self.checkout.0.stores.postgres, account).await?.map(Task::Refund),
        };
        Ok(task.map(Box::new))
    }

    fn step_name(task: &Box<Task>) -> &'static str {
        match &**task {
            Task::Pay { account, attempt, .. } => account.payment(*attempt).step.name(),
            Task::Refund(_) => "refund",
        }
    }

    async fn step(&self, task: Box<Task>) -> Result<Progress<Box<Task>>> {
        let stores = &self.checkout.0.stores;
        let (desk, account, attempt, resumed) = match *task {
            Task::Pay { desk, account, attempt, resumed } => (desk, account, attempt, resumed),
            Task::Refund(refund) => return refund.run(stores, &self.stripe).await.map(Progress::Wait),
        };
        let payment = account.payment(attempt);
        let finding = self.run(&account, payment, resumed).await?;
        let (waits, key_spent) = (matches!(finding, Finding::Waiting { .. }), finding == Finding::KeySpent);
        let wait = Progress::Wait(stores.clock.now() + READ_AGAIN);
        let no_news = Finding::Waiting { client_secret: payment.client_secret.clone() };
        if finding == no_news
            && (payment.step == Step::Void || (payment.step == Step::Await && account.hold.status.is_live()))
        {
            return Ok(wait);
        }

        let command = Command::Advance { attempt, version: payment.version, finding };
        let after = desk.till.call((payment.place, command)).await??;
        if after.payment(attempt).has_news() {
            self.checkout.bell(payment.place).notify_waiters();
        }
        match unfinished(&after) {
            _ if key_spent => Err(broke()),
            Some(next) if waits && after.payment(next).step == Step::Await => Ok(wait),
            Some(attempt) => Ok(Progress::Moved(Box::new(Task::Pay { desk, account: after, attempt, resumed: false }))),
            None => Ok(Progress::Done),
        }
    }

    /// An outage stalls every payment, so it gets one entry for each step and not for each buyer.
    async fn stumbled(&self, Stumble { key, step, failures, cause }: Stumble<'_>) -> Result<()> {
        let first = if cause.code() == Code::Unavailable { FAILURES_BEFORE_ALERT } else { 1 };
        // More than once, since the cause can change, and a failure can go unheard while Postgres is away.
        let due = failures >= first && failures.is_power_of_two();
        let Some((sale, place)) = effects::payment_job_subject(key).filter(|_| due) else { return Ok(()) };
        let account = self.checkout.desk(&sale).await?.reads.call(place).await?;
        let latest = account.map(|account| account.hold.id.to_string()).unwrap_or_default();
        let detail = format!("Payments are failing at `{step}` and are being retried. The latest is {latest}: {cause}");
        let stores = &self.checkout.0.stores;
        let matter = Matter { kind: "payments_stalled", sale: Some(&sale), subject: step };
        matter.raise(&stores.postgres, &detail, stores.clock.now()).await
    }
}

/// The oldest first, so that a card is released before the next is tried.
fn unfinished(account: &Account) -> Option<i32> {
    account.payments.iter().find(|payment| payment.step != Step::Done).map(|payment| payment.attempt)
}

impl Payments {
    async fn run(&self, account: &Account, payment: &Payment, resumed: bool) -> Result<Finding> {
        let (intent, live) = (payment.intent.as_deref().unwrap_or_default(), account.hold.status.is_live());
        let key = payment.key(payment.step.name(), payment.round);
        let amount = to_stripe(payment.amount, payment.currency).map_err(|why| Failure::permanent(anyhow!(why)))?;
        match payment.step {
            Step::Create if live => {
                let (sale, reservation, currency) = (&payment.sale, payment.reservation, payment.currency.code());
                let url = &self.checkout.0.room.tokens().order_url(sale, reservation);
                let order = Order { sale, reservation, url, amount, currency, receipt_email: account.email.as_deref() };
                Ok(match self.stripe.create(&key, order).await? {
                    Reply::Done(intent) => Finding::Created { intent: intent.id },
                    Reply::Refused(why) => Finding::Failed { reason: why.name().to_owned() },
                    Reply::KeySpent => Finding::KeySpent,
                })
            }
            Step::Create => Ok(Finding::Abandoned),
            Step::Authorise | Step::Await => {
                let judge = |intent: Intent| judge(intent, amount, payment.currency.code());
                if (resumed || payment.step == Step::Await)
                    && let Some(finding) = judge(self.stripe.intent(intent).await?)
                {
                    return Ok(finding);
                }
                if !live || payment.step == Step::Await {
                    return Ok(Finding::Declined { reason: "payment_failed".to_owned() });
                }
                Ok(match self.stripe.confirm(&key, intent, &payment.payment_method).await? {
                    Reply::Done(intent) => judge(intent).unwrap_or(Finding::KeySpent),
                    Reply::Refused(why) if why.is_about_the_card() => Finding::Declined { reason: why.reason() },
                    // Perhaps because an earlier call has gone through after all.
                    Reply::Refused(why) => {
                        judge(self.stripe.intent(intent).await?).unwrap_or(Finding::Declined { reason: why.reason() })
                    }
                    Reply::KeySpent => Finding::KeySpent,
                })
            }
            Step::Revive if account.hold.status != Status::Expired => Ok(Finding::Authorised),
            Step::Revive => match self.checkout.0.reservations.take_again(&payment.sale, &account.hold).await {
                Err(failure) if failure.code() == Code::HoldEnded => Ok(Finding::Abandoned),
                taken => taken.map(|()| Finding::Authorised),
            },
            Step::Capture => self.capture(&key, intent, resumed).await,
            Step::Void => self.void(&key, intent).await,
            Step::Repay => self.repay(payment, &key, intent, amount).await,
            Step::Done => Ok(Finding::Released),
        }
    }

    async fn capture(&self, key: &str, intent: &str, resumed: bool) -> Result<Finding> {
        let settled = |intent: Intent| match intent.status {
            IntentStatus::Succeeded => Ok(Some(Finding::Captured)),
            IntentStatus::RequiresCapture => Ok(None),
            IntentStatus::Processing => Err(Failure::transient(anyhow!("the capture is still processing"))),
            _ => Ok(Some(Finding::Failed { reason: "authorisation_lapsed".to_owned() })),
        };
        if resumed && let Some(finding) = settled(self.stripe.intent(intent).await?)? {
            return Ok(finding);
        }
        Ok(match self.stripe.capture(key, intent).await? {
            Reply::Done(intent) => settled(intent)?.unwrap_or(Finding::KeySpent),
            Reply::Refused(why) => {
                settled(self.stripe.intent(intent).await?)?.unwrap_or(Finding::Failed { reason: why.reason() })
            }
            Reply::KeySpent => Finding::KeySpent,
        })
    }

    async fn void(&self, key: &str, intent: &str) -> Result<Finding> {
        let status = match self.stripe.cancel(key, intent).await? {
            Reply::Done(intent) => intent.status,
            Reply::Refused(_) | Reply::KeySpent => self.stripe.intent(intent).await?.status,
        };
        Ok(match status {
            IntentStatus::Canceled => Finding::Released,
            IntentStatus::Succeeded => Finding::Captured,
            IntentStatus::Processing => Finding::Waiting { client_secret: None },
            _ => Finding::KeySpent,
        })
    }

    /// A new key is safe here: the whole amount cannot be refunded twice.
    async fn repay(&self, payment: &Payment, key: &str, intent: &str, amount: i64) -> Result<Finding> {
        let reason = match give_back(&self.stripe, key, intent, amount, &payment.key("repay", 0)).await? {
            Reply::KeySpent => return Ok(Finding::KeySpent),
            Reply::Done(refund) if !matches!(refund.status, RefundStatus::Failed | RefundStatus::Canceled) => None,
            Reply::Done(refund) => Some(refund.failure_reason.unwrap_or_default()),
            Reply::Refused(why) => Some(why.reason()).filter(|reason| reason != "charge_already_refunded"),
        };
        if let Some(reason) = reason {
            let (stores, subject) = (&self.checkout.0.stores, payment.reservation.to_string());
            let detail = format!("{intent} has no order and could not be refunded ({reason}). Repay the buyer.");
            let matter = Matter { kind: "refund_failed", sale: Some(&payment.sale), subject: &subject };
            patiently("calling for a person", matter.raise(&stores.postgres, &detail, stores.clock.now())).await?;
        }
        Ok(Finding::Released)
    }
}

/// How an authorisation stands, or nothing if no card has been tried.
fn judge(intent: Intent, amount: i64, currency: &str) -> Option<Finding> {
    if intent.amount != amount || !intent.currency.eq_ignore_ascii_case(currency) {
        return Some(Finding::Failed { reason: "amount_mismatch".to_owned() });
    }
    Some(match intent.status {
        IntentStatus::RequiresCapture | IntentStatus::Succeeded => Finding::Authorised,
        IntentStatus::RequiresAction => Finding::Waiting { client_secret: intent.client_secret },
        IntentStatus::Processing => Finding::Waiting { client_secret: None },
        IntentStatus::Canceled => Finding::Declined { reason: "canceled".to_owned() },
        IntentStatus::RequiresPaymentMethod | IntentStatus::RequiresConfirmation => {
            Finding::Declined { reason: intent.last_payment_error?.reason() }
        }
    })
}
