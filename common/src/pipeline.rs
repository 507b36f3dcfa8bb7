//! Sizes what is in flight on a link by its bandwidth-delay product, as TCP's BBR does.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::message::Push;

/// A client has at most this many pushes, or draws of one kind, in flight.
pub const MAX_IN_FLIGHT: usize = 64;
/// An actor sends no further push while this many bytes are in flight.
pub const MAX_PUSH_BYTES_IN_FLIGHT: usize = 64 << 20;
/// Twice the product lets the rate double in a round trip, and queues one round trip's worth.
const GAIN: f64 = 2.0;
/// The rate is taken over two round trips, or over this long if that is more.
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

/// Measures the rate at which items come through, to say how many should be on their way.
#[derive(Default)]
pub struct Pipeline {
    completed: VecDeque<Instant>,
}

/// An actor's pushes that replay has not acknowledged. They are kept for a new connection.
#[derive(Default)]
pub struct PushWindow {
    pushes: VecDeque<Push>,
    /// The number of those that were sent on the present connection.
    sent: usize,
    last_sequence: u64,
    pipeline: Pipeline,
}

impl Pipeline {
    pub fn record_completion(&mut self) {
        self.completed.push_back(Instant::now());
    }

    /// The items to keep in flight beyond those that a link with no delay needs.
    pub fn extra_items(&mut self, round_trip: Duration) -> usize {
        let period = SHORTEST_PERIOD.max(2 * round_trip);
        let now = Instant::now();
        while self.completed.pop_front_if(|then| now - *then > period).is_some() {}
        (GAIN * self.completed.len() as f64 * round_trip.div_duration_f64(period)) as usize
    }
}

impl PushWindow {
    /// Numbers a push, and queues it behind the others.
    pub fn add(&mut self, push: Push) {
        self.last_sequence += 1;
        self.pushes.push_back(Push { sequence: self.last_sequence, ..push });
    }

    /// Whether a new push could be sent at once.
    pub fn wants_push(&mut self, round_trip: Duration) -> bool {
        self.sent == self.pushes.len() && self.has_room(round_trip)
    }

    /// Returns the next push to send, if there is one and there is room for it.
    pub fn next_to_send(&mut self, round_trip: Duration) -> Option<Push> {
        (self.sent < self.pushes.len() && self.has_room(round_trip)).then(|| {
            self.sent += 1;
            self.pushes[self.sent - 1].clone()
        })
    }

    /// Forgets a push that replay has acknowledged, and returns it.
    pub fn acknowledge(&mut self, sequence: u64) -> Option<Push> {
        let place =
            self.pushes.iter().take(self.sent).position(|push| push.sequence == sequence)?;
        self.sent -= 1;
        self.pipeline.record_completion();
        self.pushes.remove(place)
    }

    /// Has every push sent again, in order, because the connection is a new one.
    pub fn reconnect(&mut self) {
        self.sent = 0;
    }

    /// Drops the pushes if they are for another run.
    pub fn keep_run(&mut self, run_id: &str) {
        if self.pushes.front().is_some_and(|push| push.run_id != run_id) {
            self.pushes.clear();
            self.sent = 0;
        }
    }

    fn has_room(&mut self, round_trip: Duration) -> bool {
        let window = MAX_IN_FLIGHT.min(1 + self.pipeline.extra_items(round_trip));
        let bytes = self.pushes.iter().take(self.sent).map(Push::bytes);
        self.sent < window && bytes.sum::<usize>() < MAX_PUSH_BYTES_IN_FLIGHT
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    /// Returns the pushes acknowledged in the tenth second, and the most in flight during it.
    async fn simulate(round_trip: Duration, service_time: Duration) -> (usize, usize) {
        let mut window = PushWindow::default();
        let mut answers = VecDeque::new();
        let mut served_at = Instant::now();
        let mut acknowledged = 0;
        let mut most_in_flight = 0;
        for millisecond in 0..10_000 {
            advance(Duration::from_millis(1)).await;
            let now = Instant::now();
            while let Some((_, sequence)) = answers.pop_front_if(|(due, _)| *due <= now) {
                window.acknowledge(sequence).unwrap();
                acknowledged += usize::from(millisecond >= 9_000);
            }
            while window.wants_push(round_trip) {
                window.add(Push::default());
                served_at = now.max(served_at + service_time);
                let sequence = window.next_to_send(round_trip).unwrap().sequence;
                answers.push_back((served_at + round_trip, sequence));
            }
            most_in_flight =
                if millisecond < 9_000 { 0 } else { answers.len().max(most_in_flight) };
        }
        (acknowledged, most_in_flight)
    }

    #[tokio::test(start_paused = true)]
    async fn the_window_fills_a_long_link_and_no_more() {
        let millis = Duration::from_millis;
        assert_eq!(simulate(Duration::ZERO, millis(10)).await, (100, 1));
        assert_eq!(simulate(millis(100), millis(10)).await, (100, 22));
        assert_eq!(simulate(millis(100), Duration::ZERO).await, (640, MAX_IN_FLIGHT));
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_connection_gets_the_pushes_in_order_and_within_its_own_window() {
        let mut window = PushWindow::default();
        let far = Duration::from_millis(100);
        (0..5).for_each(|_| window.add(Push::default()));
        for sequence in 1..=2 {
            assert_eq!(window.next_to_send(far).unwrap().sequence, sequence);
            window.acknowledge(sequence).unwrap();
        }
        let mut send_all = |round_trip| {
            window.reconnect();
            Vec::from_iter(std::iter::from_fn(|| Some(window.next_to_send(round_trip)?.sequence)))
        };
        assert_eq!([send_all(far), send_all(Duration::ZERO)], [vec![3, 4, 5], vec![3]]);
    }
}
