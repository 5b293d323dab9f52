//! `sed`: the files that its script reads and writes, and whether it runs commands.

mod script;

use crate::analysis::Analysis;
use crate::arg::Arg;
use crate::catalogue::Call;
use crate::cause::Cause;
use crate::step::Usage;

pub(crate) fn analyse(
    analysis: &mut Analysis<'_>,
    call: &Call<'_>,
    argv: &[Arg],
    cwd: Option<&str>,
) {
    as_gnu_reads_it(analysis, call, cwd);
    as_bsd_reads_it(analysis, call, argv, cwd);
}

fn as_gnu_reads_it(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    let in_place = call.has("-i --in-place");
    let mut suffix = call.value("-i --in-place");
    let mut operands = &call.operands[..];
    // A word that looks like a suffix is written for BSD, and to GNU is no script that does
    // anything.
    let is_suffix = |it: &Arg| {
        it.is("")
            || (it.text.starts_with('.') && !it.text.contains('/') && !call.has("-e --expression"))
    };
    if let [first, rest @ ..] = operands
        && in_place
        && suffix.is_none()
        && is_suffix(first)
    {
        // GNU takes an empty word as the script, and the real script as a file that is missing.
        suffix = Some(first);
        operands = rest;
    }
    let mut scripts: Vec<&Arg> = call.values("-e --expression").collect();
    if let [first, rest @ ..] = operands
        && !call.has("-e --expression -f --file")
    {
        scripts.push(first);
        operands = rest;
    }
    let texts: Option<Vec<String>> = scripts.iter().map(|script| script.script()).collect();
    let numbered = scripts.iter().any(|script| script.literal().is_none());
    match texts.map(|texts| texts.join("\n")).as_deref().and_then(script::read) {
        Some(files) if files.is_empty() || !numbered => {
            for (usage, file) in files {
                analysis.uses_by(cwd, &Arg::known(file), usage, usage.writes());
            }
        }
        _ => analysis
            .say(Cause::InlineCode, "The `sed` script runs a command, or could not be read."),
    }
    for file in operands.iter().filter(|file| !file.is("-") || in_place) {
        analysis.uses(cwd, file, Usage::Read);
        if in_place {
            analysis.uses(cwd, file, Usage::Edit);
        }
        match suffix.filter(|suffix| !suffix.is("")) {
            Some(suffix) if suffix.literal().is_some_and(|it| !it.contains(['/', '*'])) => {
                analysis.uses(
                    cwd,
                    &Arg { text: [&*file.text, &suffix.text].concat(), ..file.clone() },
                    Usage::Edit,
                );
            }
            Some(_) => analysis.say(Cause::UnknownFlag, "`sed` may put its backup anywhere."),
            None => {}
        }
    }
}

/// BSD's `sed` always gives `-i` a suffix, and takes no flag after an operand. So it may find its
/// script where GNU finds a file, and files where GNU finds flags.
fn as_bsd_reads_it(analysis: &mut Analysis<'_>, call: &Call<'_>, argv: &[Arg], cwd: Option<&str>) {
    let Some(Bsd { has_script, suffix, mut operands }) = Bsd::parse(&argv[1..]) else { return };
    if !has_script && let Some((script, files)) = operands.split_first() {
        operands = files;
        let is_gnus_too = call.operands.first() == Some(script) && !call.has("-e -f");
        if !is_gnus_too {
            bsd_script(analysis, script, cwd);
        }
    }
    for file in operands.iter().filter(|word| call.late_values.contains(word)) {
        if file.literal().is_some() {
            analysis.uses(cwd, file, if suffix.is_some() { Usage::Edit } else { Usage::Read });
        }
    }
    if !operands.is_empty() && suffix.is_some_and(|it| it.text.contains("/../")) {
        analysis.say(Cause::UnknownFlag, "BSD `sed` may put its backup anywhere.");
    }
}

/// Adds what `word`, which is a file to GNU, does as a script. BSD's scripts run no commands.
fn bsd_script(analysis: &mut Analysis<'_>, word: &Arg, cwd: Option<&str>) {
    let Some(text) = word.literal() else { return };
    if let Some(files) = script::read(text) {
        for (usage, file) in files.into_iter().filter(|(_, file)| !file.is_empty()) {
            analysis.uses(cwd, &Arg::known(file), usage);
        }
        return;
    }
    // The scanner gives up on these, though BSD may not. Any other text that it rejects, BSD does
    // too.
    let has_digit_delimiter =
        text.as_bytes().windows(2).any(|pair| pair[0] == b's' && pair[1].is_ascii_digit());
    let is_doubtful = text.contains([';', '\n', '\\'])
        || (text.starts_with(['s', '/']) && (has_digit_delimiter || text.contains('[')));
    if is_doubtful && text.contains(['r', 'w']) && !analysis.target(cwd, word, true).0.exists {
        analysis.say(Cause::InlineCode, "BSD `sed` takes one of the files as its script.");
    }
}

/// The words of a `sed` command as BSD sorts them.
struct Bsd<'a> {
    /// A flag has given the script.
    has_script: bool,
    suffix: Option<&'a Arg>,
    operands: &'a [Arg],
}

impl<'a> Bsd<'a> {
    /// `None`: BSD rejects the flags.
    fn parse(args: &'a [Arg]) -> Option<Self> {
        let mut bsd = Self { has_script: false, suffix: None, operands: args };
        while let Some((word, rest)) = bsd.operands.split_first()
            && let Some(letters) = word.text.strip_prefix('-').filter(|it| !it.is_empty())
        {
            bsd.operands = rest;
            if letters == "-" {
                break;
            }
            let letters = letters.trim_start_matches(['E', 'a', 'l', 'n', 'r', 'u']);
            let Some(letter) = letters.chars().next() else { continue };
            let mut value = word;
            if letters.len() == 1 {
                (value, bsd.operands) = rest.split_first()?;
            }
            match letter {
                'e' | 'f' => bsd.has_script = true,
                'i' | 'I' => bsd.suffix = Some(value),
                _ => return None,
            }
        }
        Some(bsd)
    }
}
