//! The thread that saves snapshots: at intervals, and once more when the server stops.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;
use std::{io, thread};

use tokio::sync::mpsc;
use tracing::{info, warn};

use super::Folder;
use super::save::Source;
use crate::ServerError;
use crate::dispatcher::Event;
use crate::run::Run;

/// A stop must take under 5 s, and a snapshot that is cut off spoils nothing.
const LAST_SAVE_LIMIT: Duration = Duration::from_secs(4);

/// A handle to the snapshot thread, through which the server asks for the last save.
pub(crate) struct SnapshotWriter {
    path: PathBuf,
    stop: Sender<()>,
    last_save: Receiver<io::Result<()>>,
}

impl SnapshotWriter {
    pub(crate) fn start(
        mut folder: Folder,
        every: Duration,
        mut dispatcher: mpsc::Sender<Event>,
    ) -> io::Result<Self> {
        let (stop, stopped) = channel();
        let (saved, last_save) = channel();
        let path = folder.path.clone();
        thread::Builder::new().name("snapshots".to_owned()).spawn(move || {
            let mut failing = false;
            while stopped.recv_timeout(every) == Err(RecvTimeoutError::Timeout) {
                let result = folder.save(&mut dispatcher);
                match (&result, failing) {
                    (Err(cause), false) => warn!(
                        "cannot save a snapshot in {} ({cause}); the last one can still be \
                         restored, and serving goes on",
                        folder.path.display()
                    ),
                    (Ok(()), true) => info!("snapshots are being saved again"),
                    _ => {}
                }
                failing = result.is_err();
            }
            let result = folder.save(&mut dispatcher);
            drop(folder);
            let _ = saved.send(result);
        })?;
        Ok(Self { path, stop, last_save })
    }

    /// Saves once more, and says whether the thread has let go of the dispatcher.
    pub(crate) fn finish(self) -> Result<bool, ServerError> {
        drop(self.stop);
        match self.last_save.recv_timeout(LAST_SAVE_LIMIT) {
            Ok(saved) => {
                saved.map(|()| true).map_err(|cause| ServerError::Folder(self.path, cause))
            }
            Err(RecvTimeoutError::Disconnected) => Err(ServerError::Crashed),
            Err(RecvTimeoutError::Timeout) => {
                warn!("the disk is too slow for a last snapshot; the one before is whole");
                Ok(false)
            }
        }
    }
}

impl Source for mpsc::Sender<Event> {
    fn visit<T: Send + 'static>(
        &mut self,
        visit: impl FnOnce(&mut Run) -> T + Send + 'static,
    ) -> Option<T> {
        let (call, result) = Event::call(|dispatcher| dispatcher.run.as_mut().map(visit));
        self.blocking_send(call).ok()?;
        result.blocking_recv().ok()?
    }
}
