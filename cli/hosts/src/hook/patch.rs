//! The files that an `apply_patch` call changes.

use approvald_sdk::proto::{Access, FileAccess, action::Kind};

use super::{
    fields::{BadPayload, Fields},
    tools::{MAX_TARGETS, access, files, opaque},
};

/// What the patch does. One that names no file is an unknown tool call.
pub(crate) fn action(patch: &str, input: Fields) -> Result<Kind, BadPayload> {
    let mut accesses: Vec<FileAccess> = Vec::new();
    for line in patch.lines() {
        if accesses.len() > MAX_TARGETS {
            return Err(BadPayload::TooManyTargets);
        }
        // Hosts forgive stray space around a header, so anything that looks like one counts.
        let header = line.trim().strip_prefix("***").and_then(|rest| rest.split_once(':'));
        match header.map(|(verb, path)| (verb.trim(), path.trim())) {
            Some(("Add File", path)) => accesses.push(access(Access::Write, path)),
            Some(("Update File", path)) => accesses.push(access(Access::Edit, path)),
            Some(("Delete File", path)) => accesses.push(access(Access::Delete, path)),
            Some(("Move to", path)) => accesses.push(access(Access::Write, path)),
            _ => {
                let Some(file) = accesses.last_mut() else { continue };
                let (text, line) = match line.split_at_checked(1) {
                    Some(("+", line)) => (&mut file.new_text, line),
                    Some(("-", line)) => (&mut file.old_text, line),
                    _ => continue,
                };
                text.extend([line, "\n"]);
            }
        }
    }
    Ok(if accesses.is_empty() { opaque("", "apply_patch", input) } else { files(accesses) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hook::Payload;

    #[test]
    fn every_file_of_a_patch_is_named_however_it_is_spaced() {
        let patch = "*** Begin Patch\r\n*** Add File: a b\r\n+new\r\n  *** Delete File: /etc/c \n\
                     *** Update File: d\n*** Move to: ../e\n@@\n-old\n+*** Add File: no\n*** End Patch";
        let input = Payload::parse("{}".into());
        let Ok(Kind::Files(files)) = action(patch, input.fields()) else { panic!() };
        let named: Vec<_> = files.accesses.iter().map(|it| (it.access(), &*it.path)).collect();
        assert_eq!(
            named,
            [
                (Access::Write, "a b"),
                (Access::Delete, "/etc/c"),
                (Access::Edit, "d"),
                (Access::Write, "../e")
            ]
        );
        assert_eq!(files.accesses[0].new_text, "new\n");
    }
}
