//! Results go to stdout; logs and progress go to stderr, and never through each other.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressStyle};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;
use unmoor_job::without_passwords;

/// Draws only when stderr is a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// `more` are directives beside the usual ones.
pub fn start_logging(is_quiet: bool, more: &str) {
    let filter = match std::env::var("RUST_LOG") {
        Ok(directives) => EnvFilter::builder()
            .with_default_directive(LevelFilter::WARN.into())
            .parse_lossy(directives),
        Err(_) if is_quiet => EnvFilter::new("unmoor=error"),
        // What the host warns about is in each result already.
        Err(_) => EnvFilter::new(format!("warn,unmoor_spi::host=error,{more}")),
    };
    let has_color = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(has_color)
        .with_writer(|| AroundBars)
        .init();
}

/// A closed pipe is no reason to leave a job half done, so errors are dropped.
pub fn result(text: impl Display) {
    _ = BARS.suspend(|| writeln!(io::stdout(), "{text}"));
}

/// Text that a connector would have printed, with its own line ends.
pub fn output(text: &str) {
    if !text.is_empty() {
        _ = BARS.suspend(|| io::stdout().write_all(text.as_bytes()));
    }
}

pub fn note(text: impl Display) {
    _ = AroundBars.write_all(format!("{text}\n").as_bytes());
}

/// One of a result's counts.
pub fn count(name: &str, count: u64) -> String {
    format!("{}: {count}", name.replace('_', " "))
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Its message may have several lines.
pub fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}").expect("the template is valid");
    let spinner = BARS.add(ProgressBar::no_length().with_style(style));
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

pub fn progress(length: u64, unit: &str) -> ProgressBar {
    let template = format!("{{spinner}} {{elapsed}} {{bar:24}} {{human_pos}}/{{human_len}} {unit} {{msg}}");
    let style = ProgressStyle::with_template(&template).expect("the template is valid");
    BARS.add(ProgressBar::new(length).with_style(style))
}

/// Each write is a whole message.
struct AroundBars;

impl Write for AroundBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let message = String::from_utf8_lossy(bytes);
        BARS.suspend(|| io::stderr().write_all(without_passwords(&message).as_bytes()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
