//! A card's reason says what the command does.

use crate::sample::Sample;

#[test]
fn a_reason_names_the_deed_and_does_not_take_looking_for_changing() {
    let sample = Sample::new();
    for (command, reason) in [
        ("gh issue close 7", "`gh issue close` closes an issue."),
        ("gh pr checkout 7", "`gh pr checkout` fetches and checks out a pull request."),
        ("gh run cancel 7", "`gh run cancel` cancels a run of a CI workflow."),
        ("gh release create v1", "`gh release create` publishes a release."),
        ("docker ps", "`docker ps` shows what lies outside the project, which may be private."),
        ("docker stop web", "`docker stop` controls containers or virtual machines."),
        ("npm owner ls left-pad", "It wants to download packages."),
    ] {
        let reasons = sample.shell(command).reasons;
        assert!(reasons.iter().any(|it| it.text.contains(reason)), "{command}: {reasons:?}");
    }
}
