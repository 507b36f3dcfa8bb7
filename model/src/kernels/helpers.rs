//! A thread for each further core, to share the bands of a large network with. Unlike rayon's, they
//! stay awake from one pass to the next.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

/// Longer than the gap between two passes of an update. Waking a thread takes a fifth of a pass.
const AWAKE: Duration = Duration::from_micros(300);

type Job = Box<dyn FnOnce() + Send>;

/// It needs no bound, as each caller empties it before going on.
static QUEUE: LazyLock<(Sender<Job>, Receiver<Job>)> = LazyLock::new(|| {
    let (sender, receiver) = unbounded::<Job>();
    for _ in 1..thread::available_parallelism().map_or(1, NonZero::get) {
        let jobs = receiver.clone();
        thread::spawn(move || std::iter::from_fn(|| next(&jobs)).for_each(|job| job()));
    }
    (sender, receiver)
});

/// The results, in order. The caller takes the jobs that no helper has, so busy cores cost little.
pub(super) fn share<R: Send + 'static>(
    jobs: impl Iterator<Item = impl FnOnce() -> R + Send + 'static>,
) -> Vec<R> {
    let (queue, waiting) = &*QUEUE;
    let submit = |job: Box<dyn FnOnce() -> R + Send>| {
        let (sender, result) = bounded(1);
        queue.send(Box::new(move || drop(sender.send(job())))).expect("the queue never closes");
        result
    };
    let results: Vec<_> = jobs.map(|job| submit(Box::new(job))).collect();
    waiting.try_iter().for_each(|job| job());
    results.iter().map(|result| next(result).expect("a kernel panicked")).collect()
}

fn next<T>(receiver: &Receiver<T>) -> Option<T> {
    let start = Instant::now();
    while receiver.is_empty() && start.elapsed() < AWAKE {
        thread::yield_now();
    }
    receiver.recv().ok()
}
