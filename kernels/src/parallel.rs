//! Fork and join on rayon's global pool, tuned for jobs of about a tenth of a millisecond.
//!
//! An idle rayon thread sleeps within tens of microseconds, and waking it takes about 50, a sixth
//! of a small SAC update. So threads here look for work a little longer before rayon may put them
//! to sleep.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use rayon::{ThreadPoolBuilder, Yield};

/// How long an idle thread stays awake. It outlasts the gap between two passes of an update.
const STAY_AWAKE: Duration = Duration::from_micros(300);
/// A pass over this many numbers takes about a tenth of a millisecond, which repays a handover.
const JOB_NUMBERS: usize = 1 << 16;
/// Rayon gives this index to the thread that built the pool.
const OWNER: usize = 0;

/// Counts calls of [`join`], so that workers can tell that more jobs are likely to come.
static FORKS: AtomicUsize = AtomicUsize::new(0);
/// Counts the keep-awake jobs that no thread has begun.
static QUEUED: AtomicUsize = AtomicUsize::new(0);
/// Counts the workers that are inside a keep-awake job.
static AWAKE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// How many joins, forked jobs and keep-awake jobs are on this thread's stack.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Starts the pool if need be, and returns the number of threads that can run at once.
///
/// The first thread to call this becomes a worker, so it can take a job back when the other cores
/// are busy. Other threads may fork too, but they have to wait for a worker.
pub fn start() -> usize {
    start_with_at_most(usize::MAX)
}

/// Does what [`start`] does. If this call starts the pool, that has no more than `most` threads at work.
pub fn start_with_at_most(most: usize) -> usize {
    static THREADS: OnceLock<usize> = OnceLock::new();
    *THREADS.get_or_init(|| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get).min(most);
        // The owner works only while it joins, so even one core needs a worker for other threads.
        let pool = ThreadPoolBuilder::new().num_threads(cores.max(2)).use_current_thread();
        // Building fails if the program has a global pool already, and then that one serves.
        pool.build_global().ok();
        rayon::current_num_threads().min(cores)
    })
}

/// Runs `first` on this thread, and `second` at the same time if a worker is free.
pub fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    start();
    let frame = Frame::enter();
    FORKS.fetch_add(1, Relaxed);
    if frame.is_outermost && rayon::current_thread_index() == Some(OWNER) {
        wake_workers();
    }
    let mut second_result = None;
    // The flag only ends the spinning. The end of the scope is what makes the result visible.
    let is_done = AtomicBool::new(false);
    let first_result = rayon::in_place_scope(|scope| {
        scope.spawn(|_| {
            let _frame = Frame::enter();
            second_result = Some(second());
            is_done.store(true, Relaxed);
        });
        let result = first();
        // If no worker has taken `second`, this thread finds it here and runs it.
        work_until(|| is_done.load(Relaxed));
        result
    });
    (first_result, second_result.expect("a scope waits for its jobs"))
}

/// Returns how many of `items` each job takes, in one pass over `numbers` numbers on up to `cores`.
pub fn job_size(items: usize, numbers: usize, cores: usize) -> usize {
    items.div_ceil(cores.min(numbers / JOB_NUMBERS).max(1)).max(1)
}

/// Applies `function` to each item, on as many cores as are free, and returns the results in order.
pub fn map<T: Send, R: Send>(items: Vec<T>, function: impl Fn(T) -> R + Sync) -> Vec<R> {
    map_halves(items, &function)
}

fn map_halves<T: Send, R: Send>(mut items: Vec<T>, function: &(impl Fn(T) -> R + Sync)) -> Vec<R> {
    if items.len() < 2 {
        return items.into_iter().map(function).collect();
    }
    let later_items = items.split_off(items.len().div_ceil(2));
    let (mut results, later_results) =
        join(|| map_halves(items, function), || map_halves(later_items, function));
    results.extend(later_results);
    results
}

/// Sends every worker a keep-awake job, unless all are awake or the last such jobs still wait.
fn wake_workers() {
    let threads = rayon::current_num_threads();
    if AWAKE.load(Relaxed) + 1 >= threads || QUEUED.load(Relaxed) > 0 {
        return;
    }
    QUEUED.fetch_add(threads, Relaxed);
    rayon::spawn_broadcast(|context| {
        QUEUED.fetch_sub(1, Relaxed);
        let frame = Frame::enter();
        // The owner, or a thread in the middle of a job, would hold up whoever waits for it.
        if frame.is_outermost && context.index() != OWNER {
            AWAKE.fetch_add(1, Relaxed);
            work_until(|| false);
            AWAKE.fetch_sub(1, Relaxed);
        }
    });
    // A broadcast reaches its sender too, whose copy would otherwise stay queued.
    rayon::yield_local();
}

/// Runs the pool's jobs until `is_done`, or until [`STAY_AWAKE`] passes with no job and no fork.
fn work_until(is_done: impl Fn() -> bool) {
    let mut last_active = Instant::now();
    let mut forks_seen = FORKS.load(Relaxed);
    while !is_done() && last_active.elapsed() < STAY_AWAKE {
        let has_worked = rayon::yield_now() == Some(Yield::Executed);
        let forks = FORKS.load(Relaxed);
        if has_worked || forks != forks_seen {
            last_active = Instant::now();
            forks_seen = forks;
        } else {
            // Any busy process gets the core ahead of a thread that only waits.
            thread::yield_now();
        }
    }
}

/// Counts towards [`DEPTH`] while it lives, so that a panic leaves the count right.
struct Frame {
    is_outermost: bool,
}

impl Frame {
    fn enter() -> Self {
        let depth = DEPTH.replace(DEPTH.get() + 1);
        Self { is_outermost: depth == 0 }
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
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
        let (lower, upper) = join(|| sum(from, middle), || sum(middle, to));
        lower + upper
    }

    /// This is the only test here that forks, because only the first thread to do so owns the pool.
    #[test]
    fn jobs_run_once_and_in_order_and_the_workers_then_sleep() {
        assert_eq!(start(), start());
        assert_eq!(rayon::current_thread_index(), Some(OWNER));
        for _ in 0..200 {
            assert_eq!(sum(0, 64), 2_016);
            assert!(QUEUED.load(Relaxed) < rayon::current_num_threads());
            assert!(AWAKE.load(Relaxed) < rayon::current_num_threads());
        }
        for count in 0..9 {
            let doubles: Vec<_> = (0..count).map(|item| 2 * item).collect();
            assert_eq!(map((0..count).collect(), |item| 2 * item), doubles);
        }
        assert_eq!(thread::spawn(|| sum(0, 64)).join().unwrap(), 2_016);
        assert!(std::panic::catch_unwind(|| join(|| (), || panic!("on purpose"))).is_err());
        assert_eq!(DEPTH.get(), 0);

        let idle_since = Instant::now();
        while QUEUED.load(Relaxed) + AWAKE.load(Relaxed) > 0 {
            assert!(idle_since.elapsed() < Duration::from_secs(30), "a worker still spins");
            thread::sleep(STAY_AWAKE);
        }
    }
}
