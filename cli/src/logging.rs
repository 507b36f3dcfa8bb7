//! Logs one line on standard error for each event, as text or JSON.

use std::fmt;
use std::io::{self, IsTerminal};

use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_serde::fields::AsMap;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::arguments::{Common, LogFormat};

/// Installs the logger. The error that ends a process is shown at every level. A process without a
/// role does one short job, so it leaves out routine events.
pub(crate) fn start(role: Option<&'static str>, Common { log, log_format, .. }: Common) {
    let level = if role.is_none() && log == LevelFilter::INFO { LevelFilter::WARN } else { log };
    let ours = Targets::new().with_target("understudy", level.max(LevelFilter::ERROR));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .event_format(Line { role, format: log_format, on_terminal: io::stderr().is_terminal() });
    tracing_subscriber::registry().with(lines).with(ours).init();
}

/// Formats an event as one log line.
struct Line {
    role: Option<&'static str>,
    format: LogFormat,
    on_terminal: bool,
}

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        if self.on_terminal {
            // This wipes the progress bar, which another process may be drawing.
            line.write_str("\r\x1b[2K")?;
        }
        let mut time = String::new();
        let level = *event.metadata().level();
        SystemTime.format_time(&mut Writer::new(&mut time))?;
        let mut fields = json!(event.field_map());
        if self.format == LogFormat::Json {
            fields["time"] = time.into();
            fields["level"] = level.as_str().to_lowercase().into();
            fields["role"] = self.role.into();
            return writeln!(line, "{fields}");
        }
        match (level, self.role) {
            (Level::ERROR, _) => line.write_str("error: ")?,
            (_, Some(role)) => write!(line, "{time:.19}Z {role:7} ")?,
            (_, None) => {}
        }
        if level == Level::WARN {
            line.write_str("warning: ")?;
        }
        let message = fields.as_object_mut().and_then(|fields| fields.remove("message"));
        // Messages can quote what a peer sent, which must not steer the terminal. Replay
        // quotes peers the most and shows no traceback, so each of its messages stays on one line.
        let breaks_lines = self.role != Some("replay");
        for character in message.as_ref().and_then(Value::as_str).unwrap_or_default().chars() {
            match character.is_control() && !(breaks_lines && character == '\n') {
                true => write!(line, "{}", character.escape_default())?,
                false => line.write_char(character)?,
            }
        }
        if level == Level::DEBUG {
            let mut details = fields.as_object().into_iter().flatten();
            details.try_for_each(|(name, value)| write!(line, " {name}={value}"))?;
        }
        writeln!(line)
    }
}
