//! Broadcasts the newest frame of each kind to actors. Each actor reads at its own pace, and skips
//! the frames that were replaced meanwhile.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use tokio::sync::Notify;

use crate::peers::PeerId;

/// The dispatcher publishes on this, and each actor's connection subscribes to it.
#[derive(Clone, Default)]
pub(crate) struct Broadcast {
    latest: Arc<Mutex<LatestFrames>>,
    /// A `watch` channel would wake readers in a random order, which a simulation cannot repeat.
    published: Arc<Notify>,
}

/// One actor's position in the broadcast.
pub(crate) struct Subscription {
    broadcast: Broadcast,
    reader: PeerId,
    read_up_to: u64,
    /// Weights may be held back while other frames go on.
    weights_read_up_to: u64,
}

/// A frame for an actor.
#[derive(Debug, PartialEq)]
pub(crate) enum Unread {
    Weights(Bytes),
    Other(Bytes),
}

/// The newest frame of each kind. An evaluation is addressed to one actor and the rest to all.
#[derive(Default)]
struct LatestFrames {
    serial: u64,
    run: Option<NumberedFrame>,
    weights: Option<NumberedFrame>,
    evaluation: Option<(PeerId, NumberedFrame)>,
    finished: Option<NumberedFrame>,
}

/// An encoded frame with its place in the order of publishing.
struct NumberedFrame {
    serial: u64,
    frame: Bytes,
}

impl Broadcast {
    /// A reader that subscribes after the run has finished gets only the `Finished` frame.
    pub(crate) fn subscribe(&self, reader: PeerId) -> Subscription {
        let read_up_to = self.latest().finished.as_ref().map_or(0, |numbered| numbered.serial - 1);
        Subscription { broadcast: self.clone(), reader, read_up_to, weights_read_up_to: read_up_to }
    }

    pub(crate) fn publish_new_run(&self, frame: Bytes) {
        self.publish(frame, |latest, run| {
            *latest =
                LatestFrames { serial: run.serial, run: Some(run), ..LatestFrames::default() };
        });
    }

    /// The weights are sent again too, since an actor may start afresh on hearing of a run.
    pub(crate) fn publish_resumed_run(&self, frame: Bytes) {
        self.publish(frame, |latest, run| {
            let serial = run.serial;
            let weights = latest.weights.take().map(|weights| NumberedFrame { serial, ..weights });
            *latest = LatestFrames { serial, run: Some(run), weights, ..LatestFrames::default() };
        });
    }

    pub(crate) fn publish_weights(&self, frame: Bytes) {
        self.publish(frame, |latest, weights| latest.weights = Some(weights));
    }

    pub(crate) fn publish_evaluation(&self, actor: PeerId, frame: Bytes) {
        self.publish(frame, |latest, evaluation| latest.evaluation = Some((actor, evaluation)));
    }

    pub(crate) fn publish_finished(&self, frame: Bytes) {
        self.publish(frame, |latest, finished| {
            latest.evaluation = None;
            latest.finished = Some(finished);
        });
    }

    fn publish(&self, frame: Bytes, store: impl FnOnce(&mut LatestFrames, NumberedFrame)) {
        let mut latest = self.latest();
        latest.serial += 1;
        let serial = latest.serial;
        store(&mut latest, NumberedFrame { serial, frame });
        drop(latest);
        self.published.notify_waiters();
    }

    fn latest(&self) -> MutexGuard<'_, LatestFrames> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Subscription {
    /// Returns the frames published since the last call, with a run before all that belongs to it.
    /// Weights stay unread unless they are wanted.
    pub(crate) fn unread(&mut self, wants_weights: bool) -> Vec<Unread> {
        let latest = self.broadcast.latest();
        let after = |numbered: Option<&NumberedFrame>, serial: u64| {
            numbered.filter(|each| each.serial > serial).map(|each| each.frame.clone())
        };
        let other = |numbered| after(numbered, self.read_up_to).map(Unread::Other);
        let weights = latest.weights.as_ref().filter(|_| wants_weights);
        let evaluation = latest.evaluation.as_ref().filter(|(actor, _)| *actor == self.reader);
        let frames = [
            other(latest.run.as_ref()),
            after(weights, self.weights_read_up_to).map(Unread::Weights),
            other(evaluation.map(|(_, evaluation)| evaluation)),
            other(latest.finished.as_ref()),
        ];
        self.read_up_to = latest.serial;
        if wants_weights {
            self.weights_read_up_to = latest.serial;
        }
        frames.into_iter().flatten().collect()
    }

    pub(crate) fn has_unread_weights(&self) -> bool {
        let latest = self.broadcast.latest();
        latest.weights.as_ref().is_some_and(|weights| weights.serial > self.weights_read_up_to)
    }

    /// Waits until something has been published since the last [`Self::unread`].
    pub(crate) async fn changed(&self) {
        let published = self.broadcast.published.notified();
        let is_current = self.broadcast.latest().serial == self.read_up_to;
        if is_current {
            published.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(subscription: &mut Subscription, wants_weights: bool) -> Vec<Bytes> {
        let frames = subscription.unread(wants_weights).into_iter();
        frames.map(|(Unread::Weights(frame) | Unread::Other(frame))| frame).collect()
    }

    #[test]
    fn a_slow_reader_gets_the_run_first_and_only_the_newest_weights() {
        let broadcast = Broadcast::default();
        let [mut chosen, mut other] = [1, 2].map(|id| broadcast.subscribe(PeerId(id)));
        broadcast.publish_new_run("old run".into());
        broadcast.publish_weights("old weights".into());
        broadcast.publish_new_run("run".into());
        assert_eq!(read(&mut other, true), ["run"]);
        broadcast.publish_evaluation(PeerId(1), "evaluation".into());
        broadcast.publish_weights("first".into());
        broadcast.publish_weights("second".into());
        assert_eq!(read(&mut chosen, true), ["run", "second", "evaluation"]);
        assert!(read(&mut other, false).is_empty() && other.has_unread_weights());
        assert_eq!(read(&mut other, true), ["second"]);
        assert!(read(&mut chosen, true).is_empty() && !chosen.has_unread_weights());
    }

    #[test]
    fn a_reader_who_comes_after_the_end_hears_of_the_run_only_if_it_resumes() {
        let broadcast = Broadcast::default();
        let mut early = broadcast.subscribe(PeerId(1));
        broadcast.publish_new_run("run".into());
        broadcast.publish_weights("weights".into());
        broadcast.publish_finished("finished".into());
        let mut late = broadcast.subscribe(PeerId(2));
        assert_eq!(read(&mut early, true), ["run", "weights", "finished"]);
        assert_eq!(read(&mut late, true), ["finished"]);
        broadcast.publish_resumed_run("run".into());
        assert_eq!(read(&mut late, true), ["run", "weights"]);
    }
}
