//! Writes a snapshot while the table goes on changing.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::ops::Range;

use atomic_write_file::AtomicWriteFile;
use tokio::time::Instant;
use tracing::debug;

use super::{FORMAT_VERSION, Folder, Header, MANIFEST, Segment, record};
use crate::run::Run;
use crate::store::{Chunk, Priorities, Store};

/// Disk space comes back a segment at a time.
const SEGMENT_BYTES: u64 = 16 << 20;

/// A way to reach the run, which another thread owns.
pub(crate) trait Source {
    /// Calls `visit` on the run, or returns `None` if there is no run.
    fn visit<T: Send + 'static>(
        &mut self,
        visit: impl FnOnce(&mut Run) -> T + Send + 'static,
    ) -> Option<T>;
}

impl Folder {
    /// The snapshot holds every slice stored before this call, unless it is evicted meanwhile.
    /// After an error, the one before still holds all of its slices that the table does.
    pub(crate) fn save(&mut self, source: &mut impl Source) -> io::Result<()> {
        let began = Instant::now();
        let Some((table, header)) = source.visit(|run| (run.store.incarnation(), header(run)))
        else {
            return Ok(());
        };
        let slices = header.serials.end;
        let first_held = if self.table == table { header.serials.start } else { u64::MAX };
        let written = self.write(source, table, header);
        let swept = self.sweep();
        let is_full = |cause: &io::Error| {
            matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        };
        if written.as_ref().is_err_and(is_full) {
            self.give_up_segments_before(first_held)?;
        }
        if written? {
            debug!(slices, "saved a snapshot");
            source.visit(move |run| {
                if run.store.incarnation() == table {
                    run.saved_at = Some(began);
                }
            });
        }
        swept
    }

    /// Frees the segments whose slices have all been evicted. A new manifest would, but there may
    /// never be room for one until they are gone.
    fn give_up_segments_before(&self, serial: u64) -> io::Result<()> {
        for segment in self.segments.iter().filter(|segment| segment.serials.end <= serial) {
            let evicted = self.evicted_path(segment.id);
            if !evicted.exists() {
                fs::rename(self.segment_path(segment.id), &evicted)?;
                File::open(&self.path)?.sync_all()?;
            }
            File::create(evicted)?;
        }
        Ok(())
    }

    /// Writes the segments and the manifest. It returns `false` if another run replaced the table.
    fn write(
        &mut self,
        source: &mut impl Source,
        table: u64,
        mut header: Header,
    ) -> io::Result<bool> {
        if self.table == table {
            let is_held = |segment: &&Segment| segment.serials.end > header.serials.start;
            header.segments = self.segments.iter().filter(is_held).cloned().collect();
        }
        let saved = header.segments.last().map_or(0, |segment| segment.serials.end);
        let mut wanted = saved.max(header.serials.start)..header.serials.end;
        let mut open = None;
        while !wanted.is_empty() {
            let Some(chunk) = copy(source, table, &mut wanted, Store::copy_slices) else {
                return Ok(false);
            };
            let last = header.segments.last();
            let follows = last.is_some_and(|last| last.serials.end == chunk.serials.start);
            if !follows {
                // Eviction has outrun the disk, so all before this chunk is gone.
                header.serials.start = chunk.serials.start;
            }
            if !follows || last.is_some_and(|last| last.bytes >= SEGMENT_BYTES) {
                open.take().iter().try_for_each(File::sync_data)?;
                let serials = chunk.serials.start..chunk.serials.start;
                header.segments.push(Segment { id: rand::random(), serials, bytes: 0 });
            }
            let segment = header.segments.last_mut().expect("there is a segment by now");
            let file = open.insert(self.open_end(segment)?);
            segment.bytes += record::write(file, &chunk.contents)?;
            #[cfg(test)]
            self.check_quota()?;
            segment.serials.end = chunk.serials.end;
        }
        open.iter().try_for_each(File::sync_data)?;
        // A new segment's name must be on disk before the manifest that lists it.
        File::open(&self.path)?.sync_all()?;
        header.segments.retain(|segment| segment.serials.end > header.serials.start);

        let mut manifest = AtomicWriteFile::open(self.path.join(MANIFEST))?;
        record::write(&mut manifest, &header)?;
        let mut wanted = header.serials.clone();
        while !wanted.is_empty() {
            let Some(chunk) = copy(source, table, &mut wanted, Store::copy_priorities) else {
                return Ok(false);
            };
            if !chunk.serials.is_empty() {
                record::write(&mut manifest, &chunk)?;
            }
        }
        record::write(&mut manifest, &Chunk::<Priorities>::default())?;
        #[cfg(test)]
        self.check_quota()?;
        manifest.commit()?;
        self.segments = header.segments;
        self.table = table;
        Ok(true)
    }

    #[cfg(test)]
    fn check_quota(&self) -> io::Result<()> {
        let sizes = fs::read_dir(&self.path)?.map(|entry| Ok(entry?.metadata()?.len()));
        let used = sizes.sum::<io::Result<u64>>()?;
        if used > self.quota { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn open_end(&self, segment: &Segment) -> io::Result<File> {
        let path = self.segment_path(segment.id);
        let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
        file.seek(SeekFrom::Start(segment.bytes))?;
        Ok(file)
    }
}

fn header(run: &Run) -> Header {
    Header {
        format_version: if run.store.has_pictures() { FORMAT_VERSION } else { 1 },
        spec: run.spec.clone(),
        receipts: run.receipts.clone(),
        serials: run.store.serials(),
        segments: Vec::new(),
    }
}

/// Takes the next chunk off `wanted`.
fn copy<T: Send + 'static>(
    source: &mut impl Source,
    table: u64,
    wanted: &mut Range<u64>,
    copy: fn(&Store, Range<u64>) -> Chunk<T>,
) -> Option<Chunk<T>> {
    let serials = wanted.clone();
    let same =
        move |run: &mut Run| (run.store.incarnation() == table).then(|| copy(&run.store, serials));
    source.visit(same).flatten().inspect(|chunk| wanted.start = chunk.serials.end)
}
