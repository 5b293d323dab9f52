//! zenity, versions 3 and 4.

use super::{Program, Reply};
use crate::{
    markup::{escape, styled},
    page::{Choice, Page},
};

pub const PROGRAM: Program = Program {
    name: "zenity",
    // By default Cancel, Escape and a missing display all exit 1.
    environment: &[
        ("ZENITY_OK", "70"),
        ("ZENITY_CANCEL", "71"),
        ("ZENITY_ESC", "72"),
        ("ZENITY_EXTRA", "73"),
    ],
    ask,
    reply,
    show_input: &[
        "--text-info",
        "--title=approvald admission code",
        "--font=Monospace 12",
        "--width=640",
        "--height=260",
    ],
    notify: |text| vec!["--notification".into(), format!("--text=approvald\n{}", escape(text))],
};

fn ask(page: &Page) -> Vec<String> {
    let text = page.text(|span| styled(span.text(), span.tone, ("span", "foreground")));
    let mut args = vec![
        "--question".into(),
        "--no-wrap".into(),
        "--default-cancel".into(),
        format!("--title={}", page.window),
        format!("--text=<big><b>{}</b></big>\n<tt>{text}</tt>", escape(page.title)),
        format!("--cancel-label={}", page.deny),
        format!("--ok-label={}", Page::LATER),
    ];
    // Deny ends up between Details and Later, so a stray Tab or arrow never lands on an allow.
    let extra = page.allows.iter().rev().map(|(label, _)| label.as_str()).chain([page.details.0]);
    args.extend(extra.map(|label| format!("--extra-button={label}")));
    args
}

fn reply(page: &Page, status: i32, output: &str) -> Option<Reply> {
    let choice = match (status, output) {
        (70, "") => Choice::Later,
        (71 | 72, "") => Choice::Deny,
        // An extra button prints its label. Version 3 then exits as it does for Escape.
        (72 | 73, label) => page.choice(label)?,
        _ => return None,
    };
    Some(Reply::Chose(choice))
}
