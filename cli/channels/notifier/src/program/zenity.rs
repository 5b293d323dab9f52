//! zenity, versions 3 and 4.

use std::path::{Path, PathBuf};

use super::{Program, Reply};
use crate::{
    markup::{escape, in_ascii, styled},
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
    ask: |page| ask(page, false),
    reply,
    show_input: &[
        "--text-info",
        "--title=approvald admission code",
        "--font=Monospace 12",
        "--width=640",
        "--height=340",
    ],
    notify: |text| vec!["--notification".into(), format!("--text=approvald\n{}", escape(text))],
};

/// Version 3 puts the extra buttons before Cancel and OK, where version 4 puts them after.
const VERSION_3: Program = Program { ask: |page| ask(page, true), ..PROGRAM };

/// How to speak to the zenity at `path`. Only version 3 installs its layout as a file.
pub fn at(path: &Path) -> &'static Program {
    let layout = |path: PathBuf| Some(path.ancestors().nth(2)?.join("share/zenity/zenity.ui"));
    let is_old = path.canonicalize().ok().and_then(layout).is_some_and(|file| file.exists());
    if is_old { &VERSION_3 } else { &PROGRAM }
}

fn ask(page: &Page, extras_come_first: bool) -> Vec<String> {
    let text = in_ascii(&page.text(|span| styled(span.text(), span.tone, ("span", "foreground"))));
    let mut args = vec![
        "--question".into(),
        "--no-wrap".into(),
        "--default-cancel".into(),
        format!("--title={}", page.window),
        format!("--text=<big><b>{}</b></big>\n<tt>{text}</tt>", escape(page.title)),
        format!("--cancel-label={}", page.deny),
        format!("--ok-label={}", Page::LATER),
    ];
    // The allows go furthest from Deny, so that a stray Tab or arrow does not land on one.
    let mut extras = vec![page.details.0];
    extras.extend(page.allows.iter().map(|(label, _)| label.as_str()));
    if extras_come_first {
        extras.reverse();
    }
    args.extend(extras.iter().map(|label| format!("--extra-button={label}")));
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
