//! The newest frame of each kind for actors. Each reads at its own pace, and skips what it missed.

use std::future::pending;

use bytes::Bytes;
use tokio::sync::watch;

use crate::peers::PeerId;

/// The hub's side, which posts.
#[derive(Default)]
pub(crate) struct Board(watch::Sender<Notices>);

pub(crate) struct BoardView(watch::Receiver<Notices>);

/// What one actor has yet to read.
pub(crate) struct Subscription {
    notices: watch::Receiver<Notices>,
    reader: PeerId,
    read_up_to: u64,
}

#[derive(Default)]
struct Notices {
    serial: u64,
    run: Option<Notice>,
    weights: Option<Notice>,
    job: Option<(PeerId, Notice)>,
    finished: Option<Notice>,
}

struct Notice {
    serial: u64,
    frame: Bytes,
}

impl Board {
    pub(crate) fn view(&self) -> BoardView {
        BoardView(self.0.subscribe())
    }

    pub(crate) fn post_new_run(&self, frame: Bytes) {
        self.post(frame, |notices, run| {
            *notices = Notices { serial: run.serial, run: Some(run), ..Notices::default() };
        });
    }

    /// The weights are sent again too, since an actor may start afresh on hearing of a run.
    pub(crate) fn post_resumed_run(&self, frame: Bytes) {
        self.post(frame, |notices, run| {
            let serial = run.serial;
            let weights = notices.weights.take().map(|weights| Notice { serial, ..weights });
            *notices = Notices { serial, run: Some(run), weights, ..Notices::default() };
        });
    }

    pub(crate) fn post_weights(&self, frame: Bytes) {
        self.post(frame, |notices, weights| notices.weights = Some(weights));
    }

    pub(crate) fn post_job(&self, actor: PeerId, frame: Bytes) {
        self.post(frame, |notices, job| notices.job = Some((actor, job)));
    }

    pub(crate) fn post_finished(&self, frame: Bytes) {
        self.post(frame, |notices, finished| {
            notices.job = None;
            notices.finished = Some(finished);
        });
    }

    fn post(&self, frame: Bytes, pin: impl FnOnce(&mut Notices, Notice)) {
        self.0.send_modify(|notices| {
            notices.serial += 1;
            pin(notices, Notice { serial: notices.serial, frame });
        });
    }
}

impl BoardView {
    /// Of a run that has already finished, the reader learns only that.
    pub(crate) fn subscribe(&self, reader: PeerId) -> Subscription {
        let read_up_to = self.0.borrow().finished.as_ref().map_or(0, |notice| notice.serial - 1);
        Subscription { notices: self.0.clone(), reader, read_up_to }
    }
}

impl Subscription {
    /// The frames posted since the last call, with a run before all that belongs to it.
    pub(crate) fn unread(&mut self) -> Vec<Bytes> {
        let notices = self.notices.borrow_and_update();
        let job = notices.job.iter().filter(|(actor, _)| *actor == self.reader).map(|(_, job)| job);
        let all = notices.run.iter().chain(&notices.weights).chain(job).chain(&notices.finished);
        let unread = all.filter(|notice| notice.serial > self.read_up_to);
        let frames = unread.map(|notice| notice.frame.clone()).collect();
        self.read_up_to = notices.serial;
        frames
    }

    pub(crate) async fn changed(&mut self) {
        if self.notices.changed().await.is_err() {
            pending().await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reader_gets_the_run_first_and_only_the_newest_weights() {
        let board = Board::default();
        let [mut chosen, mut other] = [1, 2].map(|id| board.view().subscribe(PeerId(id)));
        board.post_new_run("old run".into());
        board.post_weights("old weights".into());
        board.post_new_run("run".into());
        assert_eq!(other.unread(), ["run"]);
        board.post_job(PeerId(1), "job".into());
        board.post_weights("first".into());
        board.post_weights("second".into());
        assert_eq!(chosen.unread(), ["run", "second", "job"]);
        assert_eq!(other.unread(), ["second"]);
        assert!(chosen.unread().is_empty());
    }

    #[test]
    fn a_reader_who_comes_after_the_end_hears_of_the_run_only_if_it_resumes() {
        let board = Board::default();
        let mut early = board.view().subscribe(PeerId(1));
        board.post_new_run("run".into());
        board.post_weights("weights".into());
        board.post_finished("finished".into());
        let mut late = board.view().subscribe(PeerId(2));
        assert_eq!(early.unread(), ["run", "weights", "finished"]);
        assert_eq!(late.unread(), ["finished"]);
        board.post_resumed_run("run".into());
        assert_eq!(late.unread(), ["run", "weights"]);
    }
}
