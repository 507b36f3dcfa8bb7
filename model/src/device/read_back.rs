//! Brings tensors back to the host, which waits for a GPU each time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};
use std::thread::{self, JoinHandle};

use burn::tensor::{Tensor, TensorData, Transaction, read_sync};

use crate::Compute;

const LOST: &str = "the device was lost";

static READ_BACKS: AtomicU64 = AtomicU64::new(0);

/// The values of `M` matrices, row by row, and of `N` single numbers.
type Values<const M: usize, const N: usize> = ([Vec<f32>; M], [f32; N]);

/// Reads the results of each update. A GPU's come one update late, so that it computes while the
/// host prepares and uploads the next batch.
pub struct ResultReader<const M: usize, const N: usize> {
    is_late: bool,
    previous: Option<JoinHandle<Values<M, N>>>,
}

impl<const M: usize, const N: usize> ResultReader<M, N> {
    pub fn new(compute: &Compute) -> Self {
        Self { is_late: compute.is_gpu(), previous: None }
    }

    pub fn is_late(&self) -> bool {
        self.is_late
    }

    /// Returns these tensors' values or, if it is late, those of the previous call.
    pub fn read(
        &mut self,
        matrices: [Tensor<2>; M],
        numbers: [Tensor<1>; N],
    ) -> Option<Values<M, N>> {
        if !self.is_late {
            return Some(read_back(matrices, numbers));
        }
        let mut reading = Box::pin(transaction(matrices, numbers).execute_async());
        // The first poll queues the copy behind this thread's work, and ahead of the next update's.
        let first = reading.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        // Burn spins on the device until a read is collected, so a thread collects it at once.
        let collector = thread::spawn(move || {
            let data = match first {
                Poll::Ready(data) => data,
                Poll::Pending => read_sync(reading),
            };
            values(data.expect(LOST))
        });
        self.previous.replace(collector).map(|previous| previous.join().expect(LOST))
    }
}

impl<const M: usize, const N: usize> Drop for ResultReader<M, N> {
    /// A driver may crash if the process exits in the middle of a read.
    fn drop(&mut self) {
        self.previous.take().map(JoinHandle::join);
    }
}

/// The number of times that this process has read tensors back, each of which waits for a GPU.
pub fn read_back_count() -> u64 {
    READ_BACKS.load(Ordering::Relaxed)
}

/// Reads a tensor back, row by row.
pub fn to_vec<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    READ_BACKS.fetch_add(1, Ordering::Relaxed);
    tensor.without_autodiff().try_into_vec_as().expect(LOST)
}

/// Reads matrices and single numbers back together, so that a GPU is waited for only once.
pub fn read_back<const M: usize, const N: usize>(
    matrices: [Tensor<2>; M],
    numbers: [Tensor<1>; N],
) -> ([Vec<f32>; M], [f32; N]) {
    values(transaction(matrices, numbers).execute())
}

fn transaction<const M: usize, const N: usize>(
    matrices: [Tensor<2>; M],
    numbers: [Tensor<1>; N],
) -> Transaction {
    READ_BACKS.fetch_add(1, Ordering::Relaxed);
    let all = matrices
        .into_iter()
        .fold(Transaction::default(), |all, one| all.register(one.without_autodiff()));
    numbers.into_iter().fold(all, |all, one| all.register(one.without_autodiff()))
}

fn values<const M: usize, const N: usize>(data: Vec<TensorData>) -> Values<M, N> {
    let mut read = data.into_iter().map(|data| data.try_into_vec_as::<f32>().ok());
    let mut next = || read.next().flatten().expect(LOST);
    (std::array::from_fn(|_| next()), std::array::from_fn(|_| next()[0]))
}
