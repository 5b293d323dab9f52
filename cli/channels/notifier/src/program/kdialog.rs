//! kdialog. Its message boxes have at most three buttons, so the answers are a menu.

use super::{Program, Reply};
use crate::{
    markup::{escape, styled},
    page::Page,
};

pub const PROGRAM: Program = Program {
    name: "kdialog",
    environment: &[],
    ask,
    reply,
    show_input: &["--title", "approvald admission code", "--textbox", "-", "520", "220"],
    notify: |text| {
        let text = format!("<qt>{}</qt>", escape(text));
        ["--title", "approvald", "--passivepopup", &text, "8"].map(String::from).into()
    },
};

fn ask(page: &Page) -> Vec<String> {
    let text = page.text(|span| styled(span.text(), span.tone, ("font", "color")));
    let text = format!(
        "<qt><h3 align=\"left\">{}</h3><table><tr><td align=\"left\"><pre>{text}</pre></table></qt>",
        escape(page.title)
    );
    // Typing a letter selects the item that starts with it, so each starts with what no key types.
    let item = |label: &str| format!("▸ {label}");
    let mut args: Vec<String> =
        ["--title", &page.window, "--default", &item(page.deny), "--menu", &text]
            .map(String::from)
            .into();
    args.extend(page.buttons().flat_map(|(label, _)| [label.into(), item(label)]));
    args
}

fn reply(page: &Page, status: i32, output: &str) -> Option<Reply> {
    match status {
        0 => page.choice(output).map(Reply::Chose),
        1 => Some(Reply::ClosedOrFailed),
        _ => None,
    }
}
