//! Writes the log on a thread of its own. A full disk, a closed pipe or a reader that has stopped costs log lines and
//! nothing else.
//!
//! The thread ends when the log is quiet. While a process has a second thread, each of its reads and sends costs more.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, Receiver, SyncSender},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tracing_subscriber::fmt::MakeWriter;

/// Lines beyond this many waiting are dropped.
const MAX_WAITING: usize = 8192;
const QUIET_AFTER: Duration = Duration::from_secs(1);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Each `write` must be one whole line. Cheap to clone.
#[derive(Clone)]
pub(super) struct LogWriter {
    lines: SyncSender<Vec<u8>>,
    queue: Arc<Queue>,
}

struct Queue {
    output: Mutex<Output>,
    has_thread: Mutex<bool>,
    waiting: AtomicU64,
    /// Dropped since the log last said so.
    unreported: AtomicU64,
}

struct Output {
    lines: Receiver<Vec<u8>>,
    /// Whether the last write failed, which may have left half a line.
    failed: bool,
}

impl LogWriter {
    pub fn to_stderr() -> Self {
        let ((sender, lines), (has_thread, waiting, unreported)) =
            (mpsc::sync_channel(MAX_WAITING), Default::default());
        let output = Mutex::new(Output { lines, failed: false });
        Self { lines: sender, queue: Arc::new(Queue { output, has_thread, waiting, unreported }) }
    }
}

impl Queue {
    /// If no thread can be started, the lines wait for the next try.
    fn start_thread(self: &Arc<Self>) {
        let mut has_thread = self.has_thread.lock();
        if !*has_thread {
            let queue = self.clone();
            *has_thread = std::thread::Builder::new().name("log".to_owned()).spawn(move || queue.write_lines()).is_ok();
        }
    }

    fn write_lines(&self) {
        let Output { lines, failed } = &mut *self.output.lock();
        while let Some(mut line) = self.next_line(lines) {
            if *failed {
                line.insert(0, b'\n');
            }
            *failed = io::stderr().write_all(&line).is_err();
            if *failed {
                self.note_dropped();
            } else if let lines @ 1.. = self.unreported.swap(0, Ordering::Relaxed) {
                tracing::warn!(lines, "log lines were dropped, because the log could not be written");
            }
            self.waiting.fetch_sub(1, Ordering::Release);
        }
    }

    /// After `None` the thread must end. It looks once more under the lock, so that no line is left without a thread.
    fn next_line(&self, lines: &Receiver<Vec<u8>>) -> Option<Vec<u8>> {
        lines.recv_timeout(QUIET_AFTER).ok().or_else(|| {
            let (mut has_thread, line) = (self.has_thread.lock(), lines.try_recv().ok());
            *has_thread = line.is_some();
            line
        })
    }

    fn note_dropped(&self) {
        self.unreported.fetch_add(1, Ordering::Relaxed);
        metrics::counter!("rushgate_log_lines_dropped_total").increment(1);
    }
}

/// When it is dropped, as the process ends, it waits briefly for the lines logged so far.
#[must_use]
pub struct LogGuard(pub(super) LogWriter);

impl Drop for LogGuard {
    fn drop(&mut self) {
        let began = Instant::now();
        while self.0.queue.waiting.load(Ordering::Acquire) > 0 && began.elapsed() < FLUSH_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Write for &LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.queue.waiting.fetch_add(1, Ordering::Relaxed);
        if self.lines.try_send(line.to_vec()).is_err() {
            self.queue.waiting.fetch_sub(1, Ordering::Relaxed);
            self.queue.note_dropped();
        }
        self.queue.start_thread();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> MakeWriter<'a> for LogWriter {
    type Writer = &'a Self;

    fn make_writer(&'a self) -> &'a Self {
        self
    }
}
