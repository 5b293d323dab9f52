//! Programs that copy, move, link, delete or pack files.

use super::Launch;
use crate::analysis::Analysis;
use crate::catalogue::{Call, Reader};
use crate::effect::{Arg, Doubt, Effect, HOLE, Usage, cite};
use crate::shell::Stream;
use crate::survey::Sweep;
use crate::zone::{Zone, file_name, join, normalise, parent, text};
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

    /// `cp`, `install`, `mv` and `ln`.
    pub(super) fn transfer(&mut self, call: &Call<'_>, cwd: Option<&str>) {
        let here = Arg::known(".");
        let (sources, destination) = match (call.value("-t --target-directory"), &call.operands[..])
        {
            _ if call.name == "install" && call.has("-d --directory") => {
                return call
                    .operands
                    .iter()
                    .for_each(|dir| drop(self.uses(cwd, dir, Usage::Create)));
            }
            (Some(dir), sources) => (sources, dir),
            (None, sources @ [_]) if call.entry.reader == Some(Reader::Link) => (sources, &here),
            (None, [sources @ .., destination]) => (sources, destination),
            (None, []) => return,
        };
        let (place, node) = self.target(cwd, destination, true);
        let as_file = call.has("-T --no-target-directory -n -h --no-dereference")
            && call.entry.reader == Some(Reader::Link)
            || call.has("-T --no-target-directory");
        // `mkdir -p dir && cp file dir` copies into a directory that is not there yet.
        let made = place.real.as_deref().is_some_and(|it| {
            self.scene.written.iter().any(|new| crate::zone::below(new, it).is_some())
        });
        let named_as_dir = destination.text.ends_with('/')
            || sources.len() > 1
            || call.has("-t --target-directory");
        let into = !as_file && (node == Node::Directory || named_as_dir || made);
        for source in sources {
            let inside = Arg {
                text: join(&destination.text, file_name(&source.text)),
                doubt: destination.doubt.clone().max(source.doubt.clone()),
                sweeps: false,
            };
            self.transfer_one(call, cwd, source, if into { &inside } else { destination });
        }
        if into && node != Node::Directory && !made && sources.len() == 1 {
            self.uses(cwd, destination, Usage::Create).inspect(|it| self.scene.change(it, true));
        }
    }

    fn transfer_one(
        &mut self,
        call: &Call<'_>,
        cwd: Option<&str>,
        source: &Arg,
        destination: &Arg,
    ) {
        let reader = call.entry.reader;
        let recursive = call.has("-r -R -a --recursive --archive") && reader == Some(Reader::Copy);
        let symbolic = reader == Some(Reader::Link) && call.has("-s --symbolic");
        let (place, node) = self.target(cwd, destination, true);
        let source_node = self.target(cwd, source, false).1;
        if symbolic {
            let from =
                if call.has("-r --relative") { cwd } else { place.named.as_deref().map(parent) };
            let leads_to = self.target(from, source, true).0.real;
            let harmless = |it: &String| {
                matches!(self.context.zone(it), Zone::Workspace | Zone::Temp)
                    && !self.context.is_secret(it)
            };
            if !leads_to.as_ref().is_some_and(harmless) {
                self.say(Cause::Outside, format!("The link leads to {}.", cite(&source.text)));
            }
        } else if recursive {
            self.sweeps(
                cwd,
                source,
                &Sweep { follows_links: call.has("-L --dereference"), ..Sweep::default() },
            );
        } else if reader == Some(Reader::Move) {
            // Under another name, a secret would no longer be recognised.
            if !crate::places::is_secret_file_name(file_name(&destination.text))
                && !matches!(source_node, Node::Link(_))
            {
                self.uses(cwd, source, Usage::Read);
            }
            self.uses(cwd, source, Usage::MoveAway);
        } else {
            self.uses(cwd, source, Usage::Read);
            if reader == Some(Reader::Link) {
                // A hard link is a second way to write the file.
                self.uses(cwd, source, Usage::Create);
            }
        }
        let keeps = call.has("--no-clobber") || (call.has("-n") && reader != Some(Reader::Link));
        let replaces = node != Node::Missing
            && !keeps
            && (reader != Some(Reader::Link) || call.has("-f --force"));
        let in_workspace =
            place.real.as_deref().is_some_and(|it| self.context.in_workspace(it).is_some());
        let wipes = reader != Some(Reader::Copy) || source.text.starts_with("/dev/");
        if replaces && in_workspace && wipes && matches!(node, Node::File { .. }) {
            self.say(Cause::Delete, format!("It replaces {}.", cite(&destination.text)));
        }
        if node == Node::Directory && (recursive || reader == Some(Reader::Move)) {
            let dir = cite(&destination.text);
            self.say(Cause::Destructive, format!("It may replace any file in {dir}."));
        }
        let usage = if replaces { Usage::Replace } else { Usage::Create };
        let written = self.uses(cwd, destination, usage);
        let (link, link_node) = self.target(cwd, destination, false);
        if matches!(link_node, Node::Link(_)) && reader != Some(Reader::Copy) {
            self.uses(cwd, destination, Usage::MoveAway);
        }
        self.scene.imported |= matches!(source_node, Node::Directory | Node::Unknown) && !symbolic;
        // A plain file stays a plain file, but anything else can bring a link or a secret with it.
        let plain = reader != Some(Reader::Link)
            && (matches!(source_node, Node::File { .. })
                || (reader == Some(Reader::Copy)
                    && !recursive
                    && !call.has("-P -d --no-dereference")));
        for path in [written, link.real].into_iter().flatten().filter(|_| !plain) {
            self.scene.change(&path, true);
        }
    }

    pub(super) fn tee(&mut self, call: &Call<'_>, cwd: Option<&str>) {
        let appends = call.has("-a --append");
        for file in &call.operands {
            // Emptying a file of the workspace is what a redirection does, and asks like one.
            let (place, node) = self.target(cwd, file, true);
            let known = place.real.is_some_and(|it| self.context.in_workspace(&it).is_some());
            let redirect = !appends && known && node != Node::Missing;
            self.uses_by(cwd, file, if appends { Usage::Edit } else { Usage::Replace }, redirect);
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
        let plain = |mode: &str| {
            let octal = mode.strip_prefix('0').filter(|it| it.len() == 3).unwrap_or(mode);
            match octal.as_bytes() {
                [b'4'..=b'7', b'0'..=b'7', b'0' | b'1' | b'4' | b'5'] => true,
                _ => mode.chars().all(|c| "ugoa+-=,rwxX".contains(c)),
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

    /// `basename`, `dirname`, `realpath` and `readlink`, whose output is often used as a path.
    pub(super) fn path_text(&mut self, call: &Call<'_>, launch: &Launch<'_>) -> Stream {
        self.by_operands(call, launch);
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
            self.uses(launch.cwd, archive, if packs { Usage::Replace } else { Usage::Read });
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
