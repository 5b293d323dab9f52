//! What can be seen of code that the judge cannot check.

use approvald_base::places::is_secret_file_name;
use approvald_base::places::path::file_name;

use crate::analysis::Analysis;
use crate::arg::Arg;
use crate::cause::Cause;
use crate::programs::database;
use crate::request::Action;
use crate::step::Usage;
use crate::stream::Launch;

/// Words by which a command that runs in the background shows itself to be a server.
const SERVING: &[&str] =
    &["daemon", "dev", "http", "preview", "runserver", "serve", "server", "start", "watch"];

/// Adds what can be seen of code that the judge cannot check: the paths that it is given, and
/// whether it is left running as a server.
pub(crate) fn analyse(analysis: &mut Analysis<'_>, argv: &[Arg], launch: &Launch<'_>) {
    mentions(analysis, argv, launch.cwd);
    database::check_reset(analysis, argv);
    if let Some(cwd) = launch.cwd {
        analysis.uses(None, &Arg::known(cwd), Usage::List);
    }
    let serves =
        |arg: &Arg| file_name(&arg.text).split([':', '.', '-']).any(|word| SERVING.contains(&word));
    let tests = argv.iter().any(|arg| arg.text.contains("test"));
    if matches!(analysis.request.action, Action::Shell { background: true, .. })
        && argv.iter().any(serves)
        && !tests
    {
        analysis
            .say(Cause::Server, "It looks like a server, and is left running in the background.");
    }
}

/// Adds the arguments that look like paths which need care.
pub(crate) fn mentions(analysis: &mut Analysis<'_>, args: &[Arg], cwd: Option<&str>) {
    let mut follows_exclusion = false;
    for arg in args {
        let is_excluded = follows_exclusion || arg.text.starts_with("--exclude=");
        follows_exclusion = arg.is("--exclude");
        if is_excluded || arg.literal().is_none() || arg.text.contains(char::is_whitespace) {
            continue;
        }
        let path = arg.text.split_once('=').map_or(arg.text.as_str(), |(_, value)| value);
        if path.starts_with('/')
            || path.starts_with("..")
            || is_secret_file_name(file_name(path))
            || (path.contains(['/', '.']) && analysis.context.guards_paths())
        {
            analysis.uses(cwd, &Arg::known(path), Usage::Mention);
        }
    }
}
