//! Closes idle connections. Keeps the number of open ones under a limit, and the process's file limit above it.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use smallvec::SmallVec;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    task::AbortHandle,
};
use tokio_io_timeout::TimeoutWriter;

/// File descriptors reserved for the stores, outgoing calls and logs.
const SPARE_FILES: u64 = 512;
/// How many connections are looked at to find an idle one.
const SEARCH: usize = 64;
/// How often every connection is looked at in the time for which one may be idle.
pub const IDLE_CHECKS: u32 = 10;
const SHORT_ANSWER_BYTES: usize = 2048;
const CLOSING_CHECK_EVERY: Duration = Duration::from_millis(5);

/// Raises the limit on open files towards `wanted` connections, and says how many it allows.
pub fn connections_allowed(wanted: u32) -> u32 {
    let limits = || getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024));
    let (soft, hard) = limits();
    // The error is ignored, because the limit is read back afterwards.
    _ = setrlimit(Resource::RLIMIT_NOFILE, (u64::from(wanted) + SPARE_FILES).clamp(soft, hard), hard);
    let files = limits().0;
    (files - SPARE_FILES.min(files / 2)).min(wanted.into()) as u32
}

/// What a connection's task shares with the list. The connection counts as open while this lives.
#[derive(Default)]
pub struct Activity {
    /// Whether a request is being handled, or its answer's body is still being produced. It stays set if the
    /// request is dropped, which happens only when the connection ends.
    answering: AtomicBool,
    /// Whether some of an answer may still be in the gateway's buffer.
    unsent: AtomicBool,
    /// How many checks in a row have found it idle, with no request in between.
    idle_checks: AtomicU32,
    /// Whether the gateway is shutting down. A channel in place of these two would take a lock each time the task runs.
    closing: AtomicBool,
    task: OnceLock<Waker>,
    _counted: Arc<()>,
}

impl Activity {
    pub fn begin_answer(&self) {
        self.answering.store(true, Ordering::Relaxed);
        self.idle_checks.store(0, Ordering::Relaxed);
    }

    /// Ends the answer once hyper has taken the last of its body. It takes one that is whole in memory at once.
    pub fn end_answer(self: &Arc<Self>, body: &mut Body) {
        if body.size_hint().exact().is_some() {
            return self.note_answered();
        }
        let streaming = Streaming(self.clone());
        *body = Body::new(std::mem::take(body).map_err(move |error| {
            let _until_the_body_ends = &streaming;
            error
        }));
    }

    fn note_answered(&self) {
        self.unsent.store(true, Ordering::Relaxed);
        self.answering.store(false, Ordering::Relaxed);
    }

    /// Runs the connection's `work`. Gives `None` if the gateway begins to shut down first.
    pub fn until_closing<F: Future>(&self, mut work: Pin<&mut F>) -> impl Future<Output = Option<F::Output>> {
        poll_fn(move |context| {
            self.task.get_or_init(|| context.waker().clone());
            if self.closing.load(Ordering::Relaxed) { Poll::Ready(None) } else { work.as_mut().poll(context).map(Some) }
        })
    }

    fn is_busy(&self) -> bool {
        self.answering.load(Ordering::Relaxed) || self.unsent.load(Ordering::Relaxed)
    }
}

/// Lives as long as a body that is produced while it is sent.
struct Streaming(Arc<Activity>);

impl Drop for Streaming {
    fn drop(&mut self) {
        self.0.note_answered();
    }
}

/// A socket that tells its [`Activity`] when everything written so far has gone to the kernel, and fails once the client
/// has hung up.
pub struct Watched {
    pub socket: Pin<Box<TimeoutWriter<TcpStream>>>,
    pub activity: Arc<Activity>,
}

impl Watched {
    /// If the client has not, the task is woken when it sends something or does.
    fn has_hung_up(&self, context: &mut Context<'_>) -> bool {
        matches!(self.socket.get_ref().poll_peek(context, &mut ReadBuf::new(&mut [0])), Poll::Ready(Ok(0) | Err(_)))
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    /// A short answer is joined on the stack, so that it goes out in one plain `send`.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if parts.iter().map(|part| part.len()).sum::<usize>() > SHORT_ANSWER_BYTES {
            return Pin::new(&mut self.socket).poll_write_vectored(context, parts);
        }
        let mut joined = SmallVec::<[u8; SHORT_ANSWER_BYTES]>::new();
        parts.iter().for_each(|part| joined.extend_from_slice(part));
        self.poll_write(context, &joined)
    }

    /// hyper flushes whenever its task has run, but only once its own buffer is empty.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.activity.unsent.load(Ordering::Relaxed) {
            self.activity.unsent.store(false, Ordering::Relaxed);
        } else if self.has_hung_up(context) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

pub struct Connections {
    limit: usize,
    /// Each open connection holds a clone.
    counter: Arc<()>,
    /// Oldest first. Some have closed.
    tasks: VecDeque<(Weak<Activity>, AbortHandle)>,
}

impl Connections {
    pub fn new(limit: u32) -> Self {
        Self { limit: limit as usize, counter: Arc::default(), tasks: VecDeque::new() }
    }

    fn open(&self) -> usize {
        Arc::strong_count(&self.counter) - 1
    }

    /// Runs a new connection. At the limit it takes the place of the oldest that is neither handling a
    /// request nor sending an answer, so that idle clients cannot lock out a buyer or an operator. Failing that, it is dropped.
    /// Returns whether it met the limit.
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(&mut self, serve: impl FnOnce(Arc<Activity>) -> F) -> bool {
        if self.tasks.len() > self.open() + self.open() / 4 + SEARCH {
            self.tasks.retain(|(activity, _)| activity.strong_count() > 0);
        }
        let at_the_limit = self.open() >= self.limit;
        if at_the_limit {
            metrics::counter!("rushgate_connections_dropped_total").increment(1);
            if !self.close_an_idle_one() {
                return true;
            }
        }
        let activity = Arc::new(Activity { _counted: self.counter.clone(), ..Activity::default() });
        self.tasks.push_back((Arc::downgrade(&activity), tokio::spawn(serve(activity)).abort_handle()));
        at_the_limit
    }

    /// Closes those that have neither sent a request's headers nor had an answer since [`IDLE_CHECKS`] calls ago.
    pub fn check_idle(&self) {
        for (activity, task) in &self.tasks {
            let Some(activity) = activity.upgrade().filter(|activity| !activity.is_busy()) else { continue };
            if activity.idle_checks.fetch_add(1, Ordering::Relaxed) >= IDLE_CHECKS {
                task.abort();
            }
        }
    }

    /// Tells each to close once it has sent the answer that it is working on, and waits until all have.
    pub async fn close_all(&self) {
        while self.open() > 0 {
            for activity in self.tasks.iter().filter_map(|(activity, _)| activity.upgrade()) {
                activity.closing.store(true, Ordering::Relaxed);
                activity.task.get().inspect(|task| task.wake_by_ref());
            }
            tokio::time::sleep(CLOSING_CHECK_EVERY).await;
        }
    }

    fn close_an_idle_one(&mut self) -> bool {
        let mut busy = 0;
        while busy < SEARCH
            && let Some((activity, task)) = self.tasks.pop_front()
        {
            match activity.upgrade().map(|activity| activity.is_busy()) {
                None => {}
                Some(true) => {
                    busy += 1;
                    self.tasks.push_back((activity, task));
                }
                Some(false) => {
                    task.abort();
                    return true;
                }
            }
        }
        false
    }
}
