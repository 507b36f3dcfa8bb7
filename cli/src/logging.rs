//! One line on standard error for each event.

use std::fmt;
use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// A process without a role does one short job, so it leaves out routine events.
pub(crate) fn start(role: Option<&'static str>, level: LevelFilter) {
    let level =
        if role.is_none() && level == LevelFilter::INFO { LevelFilter::WARN } else { level };
    let ours = Targets::new().with_target("understudy", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .event_format(Line { role, start: line_start() });
    tracing_subscriber::registry().with(lines).with(ours).init();
}

/// On a terminal this wipes the progress bar, which another process may be drawing.
pub(crate) fn line_start() -> &'static str {
    if io::stderr().is_terminal() { "\r\x1b[2K" } else { "" }
}

struct Line {
    role: Option<&'static str>,
    start: &'static str,
}

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        line.write_str(self.start)?;
        if let Some(role) = self.role {
            let mut time = String::new();
            SystemTime.format_time(&mut Writer::new(&mut time))?;
            write!(line, "{time:.19}Z {role:7} ")?;
        }
        if *event.metadata().level() <= Level::WARN {
            line.write_str("warning: ")?;
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
