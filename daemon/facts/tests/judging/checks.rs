//! Short ways to state what the judge should say.

use approvald_policy::{Access, Action, FileAccess, Judgement, Request, Rule, Verdict};

use crate::sample::{SEARCH_PATH, Sample};

/// A rule from the keys of its table, with `; ` between them.
pub fn rule(keys: &str) -> Rule {
    toml::from_str(&keys.replace("; ", "\n")).unwrap()
}

impl Sample {
    pub fn shell(&self, command: &str) -> Judgement {
        self.judge(&self.request(command))
    }

    pub fn call(&self, action: Action) -> Judgement {
        self.judge(&Request::new(action, &self.root, SEARCH_PATH))
    }

    pub fn file(&self, access: Access, path: &str) -> Verdict {
        self.call(Action::Files(vec![FileAccess { path: self.localise(path), access }])).verdict
    }

    pub fn fetch(&self, url: &str) -> Judgement {
        self.call(Action::Fetch { urls: vec![url.into()] })
    }

    pub fn tool(&self, server: &str, name: &str) -> Judgement {
        self.call(Action::Tool { server: server.into(), name: name.into() })
    }

    #[track_caller]
    pub fn expect(&self, verdict: Verdict, commands: &[&str]) {
        for command in commands {
            let judgement = self.shell(command);
            assert_eq!(judgement.verdict, verdict, "{command}: {:?}", judgement.reasons);
        }
    }
}
