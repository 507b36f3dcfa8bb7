//! Broadcasts the newest frame of each kind to actors. Each actor reads at its own pace, and skips
//! the frames that were replaced meanwhile.

use std::future::pending;

use bytes::Bytes;
use tokio::sync::watch;

use crate::peers::PeerId;

/// The publishing side, which the dispatcher owns.
#[derive(Default)]
pub(crate) struct Broadcast(watch::Sender<LatestFrames>);

/// Lets a new connection subscribe without asking the dispatcher.
pub(crate) struct BroadcastHandle(watch::Receiver<LatestFrames>);

/// One actor's position in the broadcast.
pub(crate) struct Subscription {
    latest: watch::Receiver<LatestFrames>,
    reader: PeerId,
    read_up_to: u64,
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
    pub(crate) fn handle(&self) -> BroadcastHandle {
        BroadcastHandle(self.0.subscribe())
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
        self.0.send_modify(|latest| {
            latest.serial += 1;
            store(latest, NumberedFrame { serial: latest.serial, frame });
        });
    }
}

impl BroadcastHandle {
    /// A reader that subscribes after the run has finished gets only the `Finished` frame.
    pub(crate) fn subscribe(&self, reader: PeerId) -> Subscription {
        let read_up_to =
            self.0.borrow().finished.as_ref().map_or(0, |numbered| numbered.serial - 1);
        Subscription { latest: self.0.clone(), reader, read_up_to }
    }
}

impl Subscription {
    /// Returns the frames published since the last call, with a run before all that belongs to it.
    pub(crate) fn unread(&mut self) -> Vec<Bytes> {
        let latest = self.latest.borrow_and_update();
        let evaluation = latest
            .evaluation
            .iter()
            .filter(|(actor, _)| *actor == self.reader)
            .map(|(_, evaluation)| evaluation);
        let all =
            latest.run.iter().chain(&latest.weights).chain(evaluation).chain(&latest.finished);
        let unread = all.filter(|numbered| numbered.serial > self.read_up_to);
        let frames = unread.map(|numbered| numbered.frame.clone()).collect();
        self.read_up_to = latest.serial;
        frames
    }

    pub(crate) async fn changed(&mut self) {
        if self.latest.changed().await.is_err() {
            pending().await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reader_gets_the_run_first_and_only_the_newest_weights() {
        let broadcast = Broadcast::default();
        let [mut chosen, mut other] = [1, 2].map(|id| broadcast.handle().subscribe(PeerId(id)));
        broadcast.publish_new_run("old run".into());
        broadcast.publish_weights("old weights".into());
        broadcast.publish_new_run("run".into());
        assert_eq!(other.unread(), ["run"]);
        broadcast.publish_evaluation(PeerId(1), "evaluation".into());
        broadcast.publish_weights("first".into());
        broadcast.publish_weights("second".into());
        assert_eq!(chosen.unread(), ["run", "second", "evaluation"]);
        assert_eq!(other.unread(), ["second"]);
        assert!(chosen.unread().is_empty());
    }

    #[test]
    fn a_reader_who_comes_after_the_end_hears_of_the_run_only_if_it_resumes() {
        let broadcast = Broadcast::default();
        let mut early = broadcast.handle().subscribe(PeerId(1));
        broadcast.publish_new_run("run".into());
        broadcast.publish_weights("weights".into());
        broadcast.publish_finished("finished".into());
        let mut late = broadcast.handle().subscribe(PeerId(2));
        assert_eq!(early.unread(), ["run", "weights", "finished"]);
        assert_eq!(late.unread(), ["finished"]);
        broadcast.publish_resumed_run("run".into());
        assert_eq!(late.unread(), ["run", "weights"]);
    }
}
