//! `approvalctl log` and `audit`. Both print JSON lines, except that `log` is laid out for a terminal.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::{self, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, bail};
use approvald_base::text::{clip, duration, escape};
use approvald_sdk::{
    Answerer, Feed, Outcome, Reach, Word,
    proto::{AuditQuery, Channel, Entry, JournalQuery, Risk},
};
use approvald_view::{self as view, Row, Tone};
use jiff::{Span, Timestamp, ZonedDateTime, civil::DateTime, tz::TimeZone};

use crate::{
    table::{folder, line, line_width, local_time},
    ui::{self, DONE, Ui},
    values::{session_id, word},
};

pub(crate) const HEADINGS: [&str; 6] = ["TIME", "CODE", "OUTCOME", "AGENT", "PROJECT", "REQUEST"];
/// A terminal with fewer columns gives names less room, and the request more.
const WIDE: usize = 110;

#[derive(clap::Args)]
#[command(after_help = "Prints a table on a terminal, and JSON lines anywhere else.")]
pub(crate) struct LogArgs {
    /// Tell the whole story of the request with this id or code
    id: Option<String>,
    /// How many of the newest entries; 0 is all
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    limit: u32,
    /// From this time: 2027-01-02, "2027-01-02 14:30", or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<i64>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<i64>,
    /// Of this session
    #[arg(long, value_name = "ID", value_parser = session_id)]
    session: Option<String>,
    /// In the workspace with this root
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// From this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// With one of these outcomes
    #[arg(long, value_delimiter = ',', value_parser = word::<Outcome>(), ignore_case = true)]
    outcome: Vec<Outcome>,
    /// With this risk or a higher one
    #[arg(long, value_parser = word::<Risk>(), ignore_case = true)]
    risk: Option<Risk>,
    /// Before the entry with this seq, to page back
    #[arg(long, value_name = "SEQ")]
    before: Option<u64>,
    /// Keep printing new entries
    #[arg(long, short)]
    follow: bool,
    /// Print the table, also into a pipe or a file
    #[arg(long)]
    table: bool,
}

#[derive(clap::Subcommand)]
pub(crate) enum AuditCommand {
    /// Print the newest entries
    Show {
        /// How many; 0 is all
        #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
        limit: u32,
    },
    /// Check the hash chain, and name the first entry that is altered, missing or out of order
    Verify,
    /// Print every entry, for a log shipper
    Export {
        /// Start after the entry with this seq
        #[arg(long, visible_alias = "cursor", value_name = "SEQ", default_value_t)]
        after: u64,
        /// Keep printing new entries
        #[arg(long, short)]
        follow: bool,
    },
}

fn time(text: &str) -> Result<i64, String> {
    let local = || text.parse::<DateTime>()?.to_zoned_datetime(TimeZone::system());
    let ago = || ZonedDateTime::now().checked_sub(text.parse::<Span>()?.abs());
    let time = text
        .parse::<Timestamp>()
        .or_else(|_| local().or_else(|_| ago()).map(|time| time.timestamp()));
    time.map(Timestamp::as_millisecond)
        .map_err(|_| r#"write a time as 2027-01-02, "2027-01-02 14:30" or 2h"#.into())
}

pub(crate) async fn log(ui: &Ui, args: LogArgs) -> Result<ExitCode> {
    let project =
        args.project.map(|dir| dir.canonicalize().or_else(|_| path::absolute(dir))).transpose()?;
    let query = JournalQuery {
        limit: args.limit,
        id: args.id.clone().unwrap_or_default(),
        since_at: args.since.unwrap_or(0),
        until_at: args.until.unwrap_or(0),
        session: args.session.unwrap_or_default(),
        project: project.unwrap_or_default().to_string_lossy().into(),
        agent: args.agent.unwrap_or_default(),
        outcomes: args.outcome.into_iter().map(Into::into).collect(),
        risk: args.risk.unwrap_or_default().into(),
        before: args.before.unwrap_or(0),
        follow: args.follow,
    };
    let as_json = ui.json || !(args.table || io::stdout().is_terminal());
    if as_json && !ui.json {
        ui::note(
            "Into a pipe, `log` prints JSON. `--table` gives the table, and `--json` drops this note.",
        );
    }
    let columns = line_width();
    let show = |entry: Entry, is_first: bool| {
        if as_json {
            serde_json::to_string(&entry).unwrap_or_default()
        } else if args.id.is_some() {
            let gap = if is_first { "" } else { "\n" };
            format!("{gap}{}", ui::rows(&story(&entry)).trim_end())
        } else if is_first {
            let headings = log_line(HEADINGS.map(Into::into), columns);
            format!("{headings}\n{}", log_line(cells(&entry), columns))
        } else {
            log_line(cells(&entry), columns)
        }
    };
    let answerer = ui.answerer().await?;
    let feed = answerer.journal(query).await?;
    match print_all(&answerer, feed, args.follow, show).await? {
        0 if args.id.is_some() => bail!(
            "the journal has no request with this id or code; \
             `approvalctl queue` lists those that still wait"
        ),
        0 if !as_json => ui::note("No entry matches."),
        _ => {}
    }
    DONE
}

/// What stands under [`HEADINGS`] for an entry.
pub(crate) fn cells(entry: &Entry) -> [String; 6] {
    [
        local_time(entry.at),
        entry.code.clone(),
        view::outcome(entry).into(),
        entry.agent.clone(),
        folder(&entry.project),
        entry.input.clone(),
    ]
}

/// One line of the table. The widths are fixed, because later entries are not known yet.
fn log_line(cells: [String; 6], columns: Option<usize>) -> String {
    let widths = if columns.is_some_and(|columns| columns < WIDE) {
        [15, 4, 10, 8, 8]
    } else {
        [15, 4, 10, 12, 18]
    };
    let fit = |(at, text): (usize, &String)| {
        clip(&escape(text), widths.get(at).copied().unwrap_or(usize::MAX)).into_owned()
    };
    line(&cells.iter().enumerate().map(fit).collect::<Vec<_>>(), &widths, columns)
}

fn story(entry: &Entry) -> Vec<Row> {
    let mut rows = vec![Row::ours(
        format!("{} {}: {}", entry.code, entry.outcome().word(), entry.id),
        Tone::Strong,
    )];
    let mut add = |label, text: String| {
        if !text.is_empty() {
            rows.push(Row::labelled(label, text, Tone::Plain));
        }
    };
    add("Asked", format!("{} by {}", local_time(entry.asked_at), entry.agent));
    add("Tool", entry.tool.clone());
    add("Session", entry.session.clone());
    add("In", entry.cwd.clone());
    add("Input", escape(&entry.input).into());
    add("Sets", entry.credential_sets.join(", "));
    add("Verdict", format!("{}, {} risk", entry.verdict().word(), entry.risk().word()));
    entry.reasons.iter().for_each(|reason| add("", reason.clone()));
    if entry.carded {
        add(
            "Card",
            format!("waited {}", duration((entry.at - entry.asked_at).unsigned_abs() / 1000)),
        );
    }
    let reach = if entry.reach() == Reach::Unspecified {
        String::new()
    } else {
        format!(" ({})", entry.reach().word())
    };
    let by = if entry.channel() == Channel::Unspecified {
        String::new()
    } else {
        format!(", by {}", entry.channel().word().replace('_', " "))
    };
    add("Outcome", format!("{}{reach}{by}", entry.outcome().word()));
    add("Answerer", entry.answered_by.clone());
    add("Note", entry.note.clone());
    if entry.outcome() == Outcome::Delegated {
        add("Ran", if entry.ran { "yes" } else { "not as far as its agent has said" }.into());
    }
    add("Exit", entry.exit_status.map(|status| status.to_string()).unwrap_or_default());
    rows
}

pub(crate) async fn audit(ui: &Ui, command: AuditCommand) -> Result<ExitCode> {
    let answerer = ui.answerer().await?;
    let query = match command {
        AuditCommand::Show { limit } => AuditQuery { limit, after: 0, follow: false },
        AuditCommand::Export { after, follow } => AuditQuery { limit: 0, after, follow },
        AuditCommand::Verify => {
            let report = answerer.verify_audit().await?;
            let losses = report.losses.join("\n");
            ui.result(&report, || match report.entries {
                _ if !report.fault.is_empty() => {
                    format!("The chain is broken: {}.\n{losses}", report.fault)
                }
                _ if !report.intact => losses,
                0 => "The chain is intact, and empty.".into(),
                entries => {
                    format!("The chain is intact: {entries} entries, ending in {}.", report.head)
                }
            })?;
            return Ok(if report.intact { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
    };
    print_all(&answerer, answerer.audit(query).await?, query.follow, |link, _| link.json).await?;
    DONE
}

/// Prints a line for each item, and returns how many there were. `show` is told whether an item
/// is the first. What damage has taken from the records is said on standard error.
async fn print_all<T>(
    answerer: &Answerer,
    mut feed: Feed<T>,
    follow: bool,
    show: impl Fn(T, bool) -> String,
) -> Result<u64> {
    let mut output = BufWriter::with_capacity(64 << 10, io::stdout());
    let mut count = 0;
    if follow {
        answerer.losses().await?.iter().for_each(ui::note);
    }
    while let Some(item) = feed.next().await? {
        writeln!(output, "{}", show(item, count == 0))?;
        count += 1;
        if follow {
            output.flush()?;
        }
    }
    output.flush()?;
    // This comes last, because the reading itself may have met the damage.
    if !follow {
        answerer.losses().await?.iter().for_each(ui::note);
    }
    Ok(count)
}
