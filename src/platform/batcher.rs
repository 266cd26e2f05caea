//! Joins concurrent calls into batches. There is no timer: whatever arrives while one batch runs
//! makes up the next, so a lone call waits for nobody.

use std::{panic::AssertUnwindSafe, pin::pin, time::Instant};

use anyhow::anyhow;
use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::{mpsc, oneshot};

use super::{REQUEST_TIMEOUT, traces::Span, with_timeout};
use crate::domain::{Code, Failure, Result};

/// Under load a batch waits up to this many passes of the scheduler for more calls. Larger batches cost the stores less.
const GATHERING_PASSES: usize = 6;

/// Work that costs less in bulk. One batch runs at a time, and it starts only after all of its items arrived.
pub trait Batch: Send + 'static {
    type Item: Send;
    type Output: Send + 'static;

    /// Names it in logs and metrics.
    const NAME: &'static str;
    const MAX_ITEMS: usize;
    /// Calls beyond this many waiting are refused at once.
    const MAX_WAITING: usize = 32_768;

    /// Answers each item, in order. An error goes to every caller.
    fn run(&mut self, items: Vec<Self::Item>) -> impl Future<Output = Result<Vec<Self::Output>>> + Send;

    /// How many items the next batch may take, given how many are waiting. At least 1.
    fn next_size(&self, _waiting: usize) -> usize {
        Self::MAX_ITEMS
    }

    /// More work that some outputs of the last batch must wait for, while the next batch runs.
    fn follow_up(&mut self) -> Option<FollowUp<Self::Output>> {
        None
    }
}

/// Waiting for it once for a whole batch costs less than each caller doing so.
pub struct FollowUp<Output> {
    /// An error goes to each caller whose output waits.
    pub work: BoxFuture<'static, Result<()>>,
    pub waits: fn(&Output) -> bool,
}

struct Call<B: Batch> {
    item: B::Item,
    at: Instant,
    /// Ends when its batch begins.
    waiting: Span,
    reply: oneshot::Sender<Result<B::Output>>,
}

/// The handle for submitting items to a [`Batch`]. Its task ends when it is dropped.
pub struct Batcher<B: Batch>(mpsc::Sender<Call<B>>);

impl<B: Batch> Batcher<B> {
    pub fn spawn(batch: B) -> Self {
        let (sender, receiver) = mpsc::channel(B::MAX_WAITING);
        tokio::spawn(serve(batch, receiver));
        Self(sender)
    }

    pub async fn call(&self, item: B::Item) -> Result<B::Output> {
        self.enqueue(item)?.await.map_err(|_| Failure::transient(anyhow!("{} has stopped", B::NAME)))?
    }

    /// Asks for the work without waiting for it. A full queue means that it is under way already.
    pub fn wake(&self, item: B::Item) {
        _ = self.enqueue(item);
    }

    fn enqueue(&self, item: B::Item) -> Result<oneshot::Receiver<Result<B::Output>>> {
        let (reply, answer) = oneshot::channel();
        let waiting = Span::of_step("wait for", B::NAME);
        self.0.try_send(Call { item, at: Instant::now(), waiting, reply }).map_err(|_| busy())?;
        Ok(answer)
    }
}

fn busy() -> Failure {
    Code::Unavailable.because("too many requests are waiting; send the same request again shortly").into()
}

async fn serve<B: Batch>(mut batch: B, mut receiver: mpsc::Receiver<Call<B>>) {
    let sizes = metrics::histogram!("rushgate_batch_items", "batch" => B::NAME);
    let mut calls = Vec::new();
    let mut failing = false;
    loop {
        let size = batch.next_size(receiver.len()).min(B::MAX_ITEMS);
        if receiver.recv_many(&mut calls, size).await == 0 {
            return;
        }
        gather(&mut receiver, &mut calls, size).await;
        // When a store has stalled, refuse the backlog instead of letting it time out batch by batch.
        let now = Instant::now();
        let overdue = calls.partition_point(|call| now.duration_since(call.at) > REQUEST_TIMEOUT / 2);
        calls.drain(..overdue).for_each(|call| drop(call.reply.send(Err(busy()))));
        if calls.is_empty() {
            continue;
        }
        sizes.record(calls.len() as f64);
        let traced = calls.iter_mut().map(|call| std::mem::take(&mut call.waiting)).filter(|span| !span.is_empty());
        let traced = Vec::from_iter(traced);
        let span = Span::of_batch(B::NAME, calls.len(), &traced);
        drop(traced);
        let (items, replies): (Vec<_>, Vec<_>) = calls.drain(..).map(|call| (call.item, call.reply)).unzip();
        let outcome = span.around(pin!(AssertUnwindSafe(with_timeout(B::NAME, batch.run(items))).catch_unwind())).await;
        let follow_up = batch.follow_up();
        match outcome.unwrap_or_else(|_| Err(Failure::permanent(anyhow!("{} panicked", B::NAME)))) {
            Ok(outputs) => {
                failing = false;
                answer(replies.into_iter().zip(outputs).collect(), follow_up, span);
            }
            Err(failure) => {
                span.fail_if(true);
                drop(span);
                if matches!(failure, Failure::Broken(_)) && !std::mem::replace(&mut failing, true) {
                    tracing::warn!(batch = B::NAME, error = %failure, "a batch failed");
                }
                replies.into_iter().for_each(|reply| drop(reply.send(Err(failure.clone()))));
            }
        }
    }
}

/// Adds the calls that are on their way, for as long as each pass of the scheduler brings some. A lone call does not wait.
async fn gather<B: Batch>(receiver: &mut mpsc::Receiver<Call<B>>, calls: &mut Vec<Call<B>>, size: usize) {
    for _ in 0..GATHERING_PASSES {
        if calls.len() == 1 || calls.len() == size {
            return;
        }
        tokio::task::yield_now().await;
        if receiver.is_empty() {
            return;
        }
        receiver.recv_many(calls, size - calls.len()).await;
    }
}

fn answer<T: Send + 'static>(
    mut answers: Vec<(oneshot::Sender<Result<T>>, T)>,
    follow_up: Option<FollowUp<T>>,
    span: Span,
) {
    let ready = answers.extract_if(.., |(_, output)| follow_up.as_ref().is_none_or(|it| !(it.waits)(output)));
    ready.for_each(|(reply, output)| drop(reply.send(Ok(output))));
    if let Some(FollowUp { work, .. }) = follow_up {
        tokio::spawn(async move {
            let done = span.around(work).await;
            span.fail_if(done.is_err());
            answers.into_iter().for_each(|(reply, output)| drop(reply.send(done.clone().map(|()| output))));
        });
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    struct Sizes;

    impl Batch for Sizes {
        type Item = u32;
        type Output = (u32, usize);
        const NAME: &'static str = "sizes";
        const MAX_ITEMS: usize = 4;
        const MAX_WAITING: usize = 6;

        async fn run(&mut self, items: Vec<u32>) -> Result<Vec<(u32, usize)>> {
            assert!(!items.contains(&13));
            Ok(items.iter().map(|item| (*item, items.len())).collect())
        }
    }

    #[tokio::test]
    async fn calls_share_bounded_batches_and_the_excess_is_refused() {
        let batcher = Batcher::spawn(Sizes);
        let answers = join_all((0..7).map(|item| batcher.call(item))).await;
        let served: Vec<_> = answers[..6].iter().map(|answer| *answer.as_ref().unwrap()).collect();
        assert_eq!(served, [(0, 4), (1, 4), (2, 4), (3, 4), (4, 2), (5, 2)]);
        assert_eq!(answers[6].as_ref().unwrap_err().code(), Code::Unavailable);
    }

    #[tokio::test]
    async fn a_batch_gathers_calls_that_are_a_pass_behind_and_a_lone_call_goes_at_once() {
        let batcher = Batcher::spawn(Sizes);
        let after = async |passes| {
            for _ in 0..passes {
                tokio::task::yield_now().await;
            }
            batcher.call(0).await.unwrap().1
        };
        assert_eq!(join_all([0, 0, 1].map(after)).await, [3, 3, 3]);
        assert_eq!(join_all([0, 1].map(after)).await, [1, 1]);
    }

    #[tokio::test]
    async fn a_panic_costs_one_batch() {
        let batcher = Batcher::spawn(Sizes);
        assert_eq!(batcher.call(13).await.unwrap_err().code(), Code::Internal);
        assert_eq!(batcher.call(1).await.unwrap(), (1, 1));
    }
}
