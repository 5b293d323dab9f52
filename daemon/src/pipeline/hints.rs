//! A host's own prompt has no "stop asking". After the second yes there to the same permission, the
//! person is told the command that gives it.

use std::{collections::HashMap, sync::Arc};

use approvald_policy::Permission;
use approvald_proto::{Evidence, EvidenceKind};
use parking_lot::Mutex;

use crate::{installation::Installation, sessions::Session, text::shown};

/// How many pairs of a project and a permission are counted.
const MAX_COUNTED: usize = 4096;

pub(crate) struct Hints {
    installation: Arc<Installation>,
    yeses: Mutex<HashMap<(String, Permission), u32>>,
}

impl Hints {
    pub(crate) fn new(installation: Arc<Installation>) -> Self {
        Self { installation, yeses: Mutex::default() }
    }

    /// Counts a yes at the host's prompt to a call that `permissions` would have covered.
    pub(super) fn after_yes(
        &self,
        session: &Session,
        permissions: Vec<Permission>,
    ) -> Option<Evidence> {
        let project = session.project();
        let mut yeses = self.yeses.lock();
        if yeses.len() >= MAX_COUNTED {
            yeses.clear();
        }
        let is_second = |permission: &Permission| {
            let count = yeses.entry((project.clone(), permission.clone())).or_default();
            *count = count.saturating_add(1);
            *count == 2
        };
        let due: Vec<_> = permissions.into_iter().filter(is_second).collect();
        drop(yeses);
        (!due.is_empty()).then(|| Evidence {
            kind: EvidenceKind::Hint.into(),
            text: shown(&self.text(session, &due)),
            for_person: true,
            ..Evidence::default()
        })
    }

    fn text(&self, session: &Session, permissions: &[Permission]) -> String {
        let names: Vec<_> = permissions.iter().map(ToString::to_string).collect();
        let mut words = vec!["allow"];
        words.extend(names.iter().map(String::as_str));
        let place = if permissions.iter().all(Permission::may_last) {
            "project"
        } else {
            words.extend(["--session", &session.key.id]);
            "session"
        };
        let covers: Vec<_> = permissions.iter().map(Permission::covers).collect();
        format!(
            "You have twice allowed {}. To stop being asked in this {place}, run `{}` in a \
             terminal there.",
            covers.join(" and "),
            self.installation.command_line(&words)
        )
    }
}
