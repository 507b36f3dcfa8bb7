//! A thread for each further core, to offer work to. They stay awake from one job to the next.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};

/// Longer than the gap between two passes of an update. Waking a thread takes a fifth of a pass.
const AWAKE: Duration = Duration::from_micros(300);

type Job<R = ()> = Box<dyn FnOnce() -> R + Send>;

/// It needs no bound, as an offer that was taken back costs a helper next to nothing.
static QUEUE: LazyLock<(Sender<Job>, Receiver<Job>)> = LazyLock::new(|| {
    let (sender, receiver) = unbounded::<Job>();
    for _ in 1..thread::available_parallelism().map_or(2, NonZero::get).max(2) {
        let jobs = receiver.clone();
        thread::spawn(move || {
            loop {
                stay_awake(|| jobs.is_empty());
                jobs.recv().expect("the queue never closes")();
            }
        });
    }
    (sender, receiver)
});

/// A job that goes to whoever takes it first.
pub(crate) struct Offer<R> {
    untaken: Receiver<Job<R>>,
    result: Receiver<R>,
}

impl<R: Send + 'static> Offer<R> {
    pub(crate) fn new(job: impl FnOnce() -> R + Send + 'static) -> Self {
        let ((slot, untaken), (sender, result)) = (bounded::<Job<R>>(1), bounded(1));
        slot.send(Box::new(job)).expect("the slot is open");
        let offered = untaken.clone();
        let take = move || offered.try_iter().for_each(|job| drop(sender.send(job())));
        QUEUE.0.send(Box::new(take)).expect("the queue never closes");
        Self { untaken, result }
    }

    /// The caller does the job if no helper has begun it, so busy cores cost little. Otherwise it
    /// helps with other jobs while it waits.
    pub(crate) fn finish(self) -> R {
        if let Ok(job) = self.untaken.try_recv() {
            return job();
        }
        loop {
            stay_awake(|| self.result.is_empty() && QUEUE.1.is_empty());
            select_biased! {
                recv(self.result) -> result => return result.expect("a helper panicked"),
                recv(QUEUE.1) -> job => job.expect("the queue never closes")(),
            }
        }
    }

    /// The results in order. Helpers start from the first, so the caller starts from the last.
    pub(crate) fn finish_all(offers: Vec<Self>) -> Vec<R> {
        let mut results: Vec<_> = offers.into_iter().rev().map(Self::finish).collect();
        results.reverse();
        results
    }
}

fn stay_awake(is_idle: impl Fn() -> bool) {
    let start = Instant::now();
    while is_idle() && start.elapsed() < AWAKE {
        thread::yield_now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(from: u64, to: u64) -> u64 {
        if to - from == 1 {
            return from;
        }
        let middle = from.midpoint(to);
        let upper = Offer::new(move || sum(middle, to));
        sum(from, middle) + upper.finish()
    }

    #[test]
    fn jobs_that_offer_jobs_are_each_done_once() {
        (0..200).for_each(|_| assert_eq!(sum(0, 64), 2_016));
    }
}
