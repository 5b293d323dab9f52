//! osascript. The scripts are fixed, and text reaches them only as arguments or input.

use super::{Program, Reply};
use crate::page::Page;

/// An AppKit alert, because `display dialog` has three buttons and wraps text as it likes. The first
/// button is the default. An empty text is read from standard input.
const ALERT: &str = "
ObjC.import('AppKit');
function run([title, text, ...buttons]) {
  const app = $.NSApplication.sharedApplication;
  app.setActivationPolicy($.NSApplicationActivationPolicyAccessory);
  const input = () => $.NSString.alloc.initWithDataEncoding(
    $.NSFileHandle.fileHandleWithStandardInput.readDataToEndOfFile, $.NSUTF8StringEncoding);
  const label = $.NSTextField.labelWithString(text || input());
  label.font = $.NSFont.userFixedPitchFontOfSize(12);
  label.setFrameSize(label.fittingSize);
  const alert = $.NSAlert.alloc.init;
  alert.messageText = title;
  alert.accessoryView = label;
  buttons.forEach((button) => alert.addButtonWithTitle(button));
  app.activateIgnoringOtherApps(true);
  return buttons[alert.runModal - 1000];
}";

const NOTIFY: &str = "
function run([title, text]) {
  const app = Application.currentApplication();
  app.includeStandardAdditions = true;
  app.displayNotification(text, { withTitle: title });
}";

pub const PROGRAM: Program = Program {
    name: "osascript",
    environment: &[],
    ask,
    reply: |page, status, output| page.choice(output).filter(|_| status == 0).map(Reply::Chose),
    show_input: &["-l", "JavaScript", "-e", ALERT, "approvald admission code", "", "OK"],
    notify: |text| ["-l", "JavaScript", "-e", NOTIFY, "approvald", text].map(String::from).into(),
};

fn ask(page: &Page) -> Vec<String> {
    let text = page.text(|span| span.text().into());
    let args = ["-l", "JavaScript", "-e", ALERT, page.title, &text];
    args.into_iter().chain(page.buttons().map(|(label, _)| label)).map(String::from).collect()
}
