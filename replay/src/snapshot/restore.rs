//! Reads a snapshot back, trusting none of it.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::time::SystemTime;

use serde::Deserialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::record::{self, damaged};
use super::{FORMAT_VERSION, Folder, Header, MANIFEST, Segment};
use crate::ServerError;
use crate::run::Run;
use crate::store::{Chunk, Priorities, SliceRecord};

/// This bound is far above any real count, and low enough that adding to it cannot overflow.
const MAX_SERIAL: u64 = 1 << 62;

/// The header's version alone, which can be read even if a later release changed the rest.
#[derive(Deserialize)]
struct Version {
    format_version: u32,
}

impl Folder {
    /// A damaged snapshot is moved aside, since actors can refill replay but cannot start it.
    pub(crate) fn restore(&mut self, stop: &CancellationToken) -> Result<Option<Run>, ServerError> {
        let restored = match self.path.join(MANIFEST).try_exists() {
            Ok(true) => self.read(stop).map(Some),
            other => other.map(|_| None),
        };
        let restored = restored.or_else(|cause| match cause.kind() {
            ErrorKind::Interrupted => Ok(None),
            ErrorKind::InvalidData | ErrorKind::UnexpectedEof | ErrorKind::NotFound => {
                self.move_aside(&cause).map(|()| None)
            }
            _ => Err(cause),
        });
        restored.map_err(|cause| ServerError::Folder(self.path.clone(), cause))
    }

    fn read(&mut self, stop: &CancellationToken) -> io::Result<Run> {
        let mut manifest = BufReader::new(File::open(self.path.join(MANIFEST))?);
        let first = record::read(&mut manifest)?;
        let Version { format_version } = first.decode()?;
        if format_version > FORMAT_VERSION {
            return Err(io::Error::other(format!(
                "its snapshot has format version {format_version}, which is from a later release; \
                 upgrade understudy"
            )));
        }
        let Header { spec, receipts, mut serials, segments, .. } = first.decode()?;
        spec.settings.validate().map_err(damaged)?;
        if segments.iter().any(|segment| segment.serials.start > MAX_SERIAL)
            || serials.start > MAX_SERIAL
        {
            return Err(damaged("it counts more slices than there can be"));
        }
        let is_given_up = |segment: &Segment| self.evicted_path(segment.id).exists();
        let given_up = segments.iter().rposition(is_given_up).map_or(0, |last| last + 1);
        if let Some(last) = segments[..given_up].last() {
            serials.start = serials.start.max(last.serials.end.min(MAX_SERIAL));
        }
        let mut run = Run::new(spec, serials.start);
        for segment in &segments[given_up..] {
            let mut file = File::open(self.segment_path(segment.id))?.take(segment.bytes);
            let mut serial = segment.serials.start;
            while file.limit() > 0 {
                if stop.is_cancelled() {
                    return Err(ErrorKind::Interrupted.into());
                }
                let mut slices: Vec<SliceRecord> = record::read(&mut file)?.decode()?;
                let evicted = serials.start.saturating_sub(serial).min(slices.len() as u64);
                serial += slices.len() as u64;
                for slice in slices.drain(evicted as usize..) {
                    let slice = run
                        .store
                        .unpack(slice)
                        .ok_or_else(|| damaged("its pictures are unreadable"))?;
                    run.insert(vec![slice]).map_err(damaged)?;
                }
            }
        }
        if run.store.serials().end != serials.end {
            return Err(damaged("its segments do not hold the slices that it lists"));
        }
        loop {
            let chunk: Chunk<Priorities> = record::read(&mut manifest)?.decode()?;
            if chunk.serials.is_empty() {
                break;
            }
            if !run.store.restore_priorities(chunk) {
                return Err(damaged("its priorities do not fit its slices"));
            }
        }
        run.store.clear_queue();
        let id = run.spec.id.escape_debug();
        let steps = run.store.steps();
        info!(slices = serials.end, "restored {steps} steps of run {id}");
        self.segments = segments;
        self.table = run.store.incarnation();
        run.receipts = receipts;
        run.saved_at = Some(Instant::now());
        Ok(run)
    }

    fn move_aside(&self, cause: &io::Error) -> io::Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let aside = self.path.join(format!("damaged-{}", now.as_millis()));
        fs::create_dir_all(&aside)?;
        for file in self.strays()?.into_iter().chain([self.path.join(MANIFEST)]) {
            fs::rename(&file, aside.join(file.file_name().unwrap_or_default()))?;
        }
        let aside = aside.display();
        warn!("the snapshot is damaged ({cause}); moved it to {aside}, and starting empty");
        Ok(())
    }
}
