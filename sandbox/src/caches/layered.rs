//! Maven, Gradle and NuGet, which can read a second cache that they never write to.
//!
//! Each writes to the project's own, and finds in the person's what was fetched or installed outside.

use std::path::Path;

use approvald_base::places::Places;

use super::{Caches, Folder, persons, seeds::Seed};
use crate::environment::add_options;

impl Caches<'_> {
    pub(super) fn add_maven(&mut self, places: &Places<'_>, own: &Folder) {
        let theirs = persons(places, ".m2/repository");
        let is_named = (self.dirs.variable("MAVEN_OPTS"))
            .is_some_and(|options| options.to_string_lossy().contains("-Dmaven.repo.local="));
        // Where the person has none, a link leads to the project's.
        if let Some(theirs) = self.read_only(&theirs).filter(|_| !is_named)
            && let (Some(ours), Some(theirs)) = (one_word(self.dir), one_word(&theirs))
        {
            let options =
                format!("-Dmaven.repo.local={ours}/m2-repository -Dmaven.repo.local.tail={theirs}");
            add_options(self.dirs, self.spec, self.changes, "MAVEN_OPTS", &options);
        }
        if self.move_variable("MAVEN_USER_HOME", "maven") {
            self.sow(
                Seed::Links(2),
                &persons(places, ".m2/wrapper/dists"),
                own,
                "maven/wrapper/dists",
            );
        }
    }

    pub(super) fn add_gradle(&mut self, places: &Places<'_>, own: &Folder) {
        // A daemon would stay behind in this command's sandbox, and hold the locks of the next.
        let no_daemon = "-Dorg.gradle.daemon=false";
        add_options(self.dirs, self.spec, self.changes, "GRADLE_OPTS", no_daemon);

        let home = persons(places, ".gradle");
        if self.layout.lets_write(&home) || !self.move_variable("GRADLE_USER_HOME", "gradle") {
            return;
        }
        if let Some(theirs) = self.read_only(&home.join("caches"))
            && theirs.join("modules-2").exists()
        {
            self.set("GRADLE_RO_DEP_CACHE", theirs);
        }
        self.sow(Seed::GradleWrappers, &home.join("wrapper/dists"), own, "gradle/wrapper/dists");
        self.sow(Seed::Links(1), &home.join("jdks"), own, "gradle/jdks");
    }

    pub(super) fn add_nuget(&mut self, places: &Places<'_>) {
        // Its build servers would stay behind, and builds outside would find their sockets in /tmp.
        self.set("MSBUILDDISABLENODEREUSE", "1");
        self.set("UseSharedCompilation", "false");

        // It writes settings and marks into its home, and would greet each project as a new user.
        self.move_variable("DOTNET_CLI_HOME", "dotnet");
        self.set("DOTNET_NOLOGO", "1");

        let theirs = persons(places, ".nuget/packages");
        if !self.layout.lets_write(&theirs)
            && self.move_variable("NUGET_PACKAGES", "nuget")
            && let Some(theirs) = self.read_only(&theirs)
        {
            self.set("NUGET_FALLBACK_PACKAGES", theirs);
        }
    }
}

/// Maven's script splits its options at blanks, and Maven its list of repositories at commas.
fn one_word(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| !text.contains([' ', ',']))
}
