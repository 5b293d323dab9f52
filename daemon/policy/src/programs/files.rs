//! Programs that make, write, delete or pack files.

use std::rc::Rc;

use super::Launch;
use crate::analysis::Analysis;
use crate::catalogue::Call;
use crate::effect::{Arg, Doubt, Effect, HOLE, Usage, cite};
use crate::secret_scan::Sweep;
use crate::shell::{Names, Stream};
use crate::zone::{file_name, join, normalise, parent, text};
use crate::{Cause, Node};

impl Analysis<'_> {
    pub(super) fn remove(&mut self, call: &Call<'_>, cwd: Option<&str>) {
        let recursive = call.has("-r -R --recursive");
        for operand in &call.operands {
            self.deletes(cwd, operand, recursive);
        }
    }

    pub(super) fn deletes(&mut self, cwd: Option<&str>, arg: &Arg, recursive: bool) {
        // An unset variable leaves the rest of its word: `"$DIR"/*` becomes `/*`.
        let bare = arg.text.replace(HOLE, "");
        let emptied = match bare.trim_end_matches('/') {
            dir if arg.sweeps => Some(parent(dir)),
            _ => (arg.literal().is_none() && bare.starts_with('/')).then_some(bare.as_str()),
        };
        let emptied = emptied.and_then(|dir| self.target(cwd, &Arg::known(dir), true).0.real);
        if let Some(dir) = emptied.filter(|dir| recursive && self.context.is_vital(dir)) {
            self.say(Cause::Irrecoverable, format!("It can delete everything in {}.", cite(&dir)));
        }
        self.uses(cwd, arg, if recursive { Usage::DeleteTree } else { Usage::Delete });
    }

    pub(super) fn tee(&mut self, call: &Call<'_>, cwd: Option<&str>) {
        let appends = call.has("-a --append");
        for file in &call.operands {
            if appends {
                self.uses(cwd, file, Usage::Edit);
            } else {
                self.outputs_to(cwd, file);
            }
        }
    }

    /// `perl -i` and `ruby -i` rewrite the files that they are given.
    pub(super) fn in_place(&mut self, call: &Call<'_>, cwd: Option<&str>) {
        let files = call.operands.iter().skip(usize::from(!call.has("-e -E")));
        for file in files.filter(|file| call.has("-i") && file.literal().is_some()) {
            self.uses(cwd, file, Usage::Edit);
        }
    }

    pub(super) fn dd(&mut self, call: &Call<'_>, cwd: Option<&str>) {
        for operand in &call.operands {
            match operand.text.split_once('=') {
                Some(("if", file)) => drop(self.uses(cwd, &operand.part(file), Usage::Read)),
                Some(("of", file)) if file != "/dev/null" => {
                    self.does("dd of=", Cause::Destructive);
                    self.uses(cwd, &operand.part(file), Usage::Replace);
                }
                Some((key, _)) if !key.contains(HOLE) => {}
                _ => self.unexplained(call, operand),
            }
        }
    }

    pub(super) fn chmod(&mut self, call: &Call<'_>, cwd: Option<&str>) {
        // `chmod -x file` gives its mode as a flag.
        let skipped = usize::from(!call.has("-r -w -x --reference"));
        let opens = |clause: &str| {
            let given = clause.split_once(['+', '=']);
            given.is_some_and(|(who, rights)| who.contains(['a', 'o']) && rights.contains('w'))
        };
        let plain = |mode: &str| {
            let octal = mode.strip_prefix('0').filter(|it| it.len() == 3).unwrap_or(mode);
            match octal.as_bytes() {
                [b'4'..=b'7', b'0'..=b'7', b'0' | b'1' | b'4' | b'5'] => true,
                _ => {
                    mode.chars().all(|c| "ugoa+-=,rwxX".contains(c)) && !mode.split(',').any(opens)
                }
            }
        };
        if skipped == 1 && !call.operands.first().and_then(Arg::literal).is_some_and(plain) {
            self.say(Cause::System, "The mode locks the owner out, or gives others rights.");
        }
        for file in call.operands.iter().skip(skipped) {
            let real = self.uses(cwd, file, Usage::Create);
            if call.has("-R --recursive")
                && real.is_some_and(|it| self.context.holds_own(&it) && !self.context.is_vital(&it))
            {
                self.does("chmod -R", Cause::Tampers);
            }
        }
    }

    pub(super) fn mktemp(&mut self, call: &Call<'_>, cwd: Option<&str>) -> Stream {
        let temp = self.context.machine.temp_dirs.last().map(|dir| Arg::known(text(dir)));
        let temp = temp.unwrap_or(Arg::unknown(Doubt::Word));
        let in_temp = call.operands.is_empty() || call.has("-t --tmpdir");
        let dir = call.value("-p --tmpdir").or(in_temp.then_some(&temp));
        let name = call.operands.first().cloned().unwrap_or(Arg::known("tmp.XXXXXXXXXX"));
        let suffix = call.value("--suffix").cloned().unwrap_or_default();
        let path = Arg {
            text: dir.map_or(name.text.clone(), |dir| join(&dir.text, &name.text)) + &suffix.text,
            doubt: [dir, Some(&name), Some(&suffix)]
                .iter()
                .flatten()
                .map(|it| it.doubt.clone())
                .max()
                .unwrap_or_default(),
            sweeps: false,
        };
        // The template stands for the new name, unless something has the template's own name.
        let fresh = self.target(cwd, &path, false).1 == Node::Missing;
        self.uses(cwd, &path, Usage::Create);
        if fresh { Stream::text(path.text) } else { Stream::Unknown }
    }

    /// `basename`, `dirname`, `realpath`, `ls` and `stat`, whose output other commands often use.
    pub(super) fn path_text(&mut self, call: &Call<'_>, launch: &Launch<'_>) -> Stream {
        self.by_operands(call, launch);
        if call.name == "ls" {
            return self.listed_files(call, launch.cwd).unwrap_or_default();
        } else if let [format] = &call.flags[..]
            && (call.name.as_str(), format.name.as_str()) == ("stat", "-c")
            && format.value.as_ref().is_some_and(|it| it.is("%s") || it.is("%Y"))
            && call.operands.iter().all(|it| it.literal().is_some())
        {
            return Stream::one(Doubt::Numbers);
        }
        let [path] = &call.operands[..] else { return Stream::Unknown };
        let printed = match (call.name.as_str(), path.literal().filter(|_| call.flags.is_empty())) {
            ("basename", Some(path)) => {
                Some(file_name(path).to_owned()).filter(|it| !it.is_empty())
            }
            ("dirname", Some(path)) if path != "/" => {
                Some(parent(path.trim_end_matches('/')).to_owned())
            }
            ("realpath", Some(_)) => {
                let target = self.target(launch.cwd, path, true).0;
                target.real.filter(|_| target.exists)
            }
            _ => None,
        };
        printed.map_or(Stream::Unknown, Stream::text)
    }

    /// What `ls` prints when it is given only files: their names.
    fn listed_files(&mut self, call: &Call<'_>, cwd: Option<&str>) -> Option<Stream> {
        let bare = call.flags.iter().all(|it| matches!(&*it.name, "-1" | "-r" | "-S" | "-t"));
        let is_file = |file: &Arg| matches!(self.target(cwd, file, true).1, Node::File { .. });
        let files = bare && call.before_dashes.is_none() && call.operands.iter().all(is_file);
        let roots = (files && !call.operands.is_empty()).then(|| call.operands.clone())?;
        let names = Names { cwd: cwd?.into(), roots, sweep: Sweep::default(), null: false };
        Some(Stream::Names(Rc::new(names)))
    }

    /// Listing and packing are proved. Unpacking can write anything, links too, so it is confined.
    pub(super) fn tar(&mut self, argv: &[Arg], launch: &Launch<'_>) -> Stream {
        // In the old style, the first word holds the letters and their values follow in order.
        let mut words = vec![argv[0].clone()];
        let mut rest = argv[1..].iter();
        if argv.get(1).is_some_and(|first| !first.text.starts_with('-')) {
            for letter in rest.next().iter().flat_map(|first| first.text.chars()) {
                words.push(Arg::known(format!("-{letter}")));
                words.extend(
                    "bCfFgHIKLNTVX".contains(letter).then(|| rest.next().cloned()).flatten(),
                );
            }
        }
        words.extend(rest.cloned());
        let entries = crate::catalogue::lookup("tar", &[]).0;
        let call = &Call::parse("tar", &entries, &words);
        self.by_class(call, call.entry.does);
        self.by_flags(call, launch);
        let packs = call.has("-c --create -r --append -u --update");
        let unpacks = call.has("-x --extract --get") && !call.has("-O --to-stdout");
        for archive in call.values("-f --file").filter(|archive| !archive.is("-")) {
            if archive.text.contains(':') {
                self.does("tar -f host:file", Cause::Network);
            }
            if packs {
                self.outputs_to(launch.cwd, archive);
            } else {
                self.uses(launch.cwd, archive, Usage::Read);
            }
        }
        let dirs: Vec<&Arg> = call.values("-C --directory").collect();
        let moved = dirs.iter().fold(launch.cwd.map(str::to_owned), |cwd, dir| {
            self.uses(cwd.as_deref(), dir, Usage::List)
        });
        if unpacks {
            self.say(Cause::Code, "`tar -x` writes whatever the archive holds.");
            self.uses(
                None,
                &moved
                    .as_deref()
                    .map_or(Arg::unknown(Doubt::Word), |it| Arg::known(normalise("/", it))),
                Usage::Create,
            );
            self.add(Effect::ChangesWorkTree);
        } else if packs {
            if dirs.len() > 1 {
                self.say(Cause::UnknownFlag, "`tar` changes directory more than once.");
            }
            // A `-C` counts only for the operands after it.
            let sweep = Sweep { follows_links: call.has("-h --dereference"), ..Sweep::default() };
            let leads = words
                .iter()
                .position(|it| it.text.starts_with("-C") || it.text.starts_with("--directory"));
            for member in &call.operands {
                if leads.is_none_or(|at| words[..at].contains(member)) {
                    self.sweeps(launch.cwd, member, &sweep);
                }
                if !dirs.is_empty() {
                    self.sweeps(moved.as_deref(), member, &sweep);
                }
            }
        } else if call.has("-x --extract --get") {
            self.say(Cause::MaySeeSecret, "The archive may hold a secret.");
        }
        Stream::Unknown
    }
}
