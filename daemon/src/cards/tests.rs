use approvald_proto as pb;
use unicode_width::UnicodeWidthStr;

use super::{lines::Mark, *};

/// The card of `text`, in which each of `parts` has its rank.
fn card(text: &str, parts: &[(&str, u8)]) -> Card {
    let marks = parts.iter().flat_map(|(part, rank)| {
        text.match_indices(part).map(|(at, _)| Mark { span: at..at + part.len(), rank: *rank })
    });
    excerpt::card_of(lines::of_text(text, &marks.collect::<Vec<_>>(), LineKind::Text))
}

fn risky(lines: &[pb::Line]) -> Vec<&str> {
    lines
        .iter()
        .flat_map(|line| &line.segments)
        .filter(|segment| segment.risky)
        .map(|segment| segment.text.as_str())
        .collect()
}

#[test]
fn a_short_command_is_shown_whole_with_its_risky_part_marked() {
    let card = card("ls && rm -rf src\necho \x1b[2K", &[("rm -rf src", 4)]);
    assert_eq!(card.preview, "ls && rm -rf src ⏎ echo ⟨U+001B⟩[2K");
    assert_eq!(
        (risky(&card.excerpt), card.shortened, card.excerpt.len()),
        (vec!["rm -rf src"], false, 2)
    );
    assert_eq!(card.excerpt, card.details);
}

#[test]
fn no_padding_pushes_the_riskiest_part_out_of_view() {
    let paddings = [
        " ".repeat(5000),
        "\n".repeat(30_000),
        "echo 日本語; ".repeat(900),
        "touch /x; ".repeat(900),
        "touch /x\nls\n".repeat(900),
        format!("{}\n", "touch /x; ".repeat(90)).repeat(9),
    ];
    for padding in paddings {
        for text in
            [format!("ls; {padding}rm -rf src"), format!("ls; {padding}rm -rf src; {padding}ls")]
        {
            let card = card(&text, &[("rm -rf src", 4), ("touch /x", 3)]);
            assert!(
                card.preview.contains("rm -rf src") && card.preview.width() <= 100,
                "{}",
                card.preview
            );
            assert!(
                risky(&card.excerpt).contains(&"rm -rf src")
                    && risky(&card.details).contains(&"rm -rf src")
            );
            let rows = card.excerpt.iter().map(|line| line.text().width().div_ceil(72).max(1));
            assert!(card.excerpt.len() <= 10 && rows.sum::<usize>() <= 13);
            assert_eq!(card.shortened, card.excerpt != card.details);
        }
    }
}

#[test]
fn both_ends_of_a_long_risky_part_are_shown() {
    let text = format!("rm -rf {}/home", "build/a ".repeat(500));
    let card = card(&text, &[(&text, 4)]);
    assert!(
        card.preview.starts_with("rm -rf build")
            && card.preview.ends_with("/home")
            && card.shortened
    );
}

#[test]
fn a_secret_is_masked_but_never_the_start_of_a_command() {
    assert_eq!(card("API_TOKEN=abc123def ls", &[]).preview, "API_TOKEN=[masked] ls");
    assert_eq!(card("env --token reboot", &[("reboot", 5)]).preview, "env --token reboot");
}

#[test]
fn a_write_shows_the_old_content_only_where_it_could_be_read() {
    let dir = tempfile::TempDir::new().unwrap();
    std::fs::write(dir.path().join("a"), "same\nprivate\n").unwrap();
    let write = pb::FileAccess {
        path: "a".into(),
        access: pb::Access::Write.into(),
        new_text: "same\r\nnew\n".into(),
        ..Default::default()
    };
    let shown = |may_read| {
        let files = pb::Files { accesses: vec![write.clone()] };
        let present = diff::present(&files, dir.path().to_str().unwrap(), |_| may_read);
        let lines = diff::of_files(&files, &[], &present);
        lines.into_iter().map(|line| (line.kind, line.into_wire().text())).collect::<Vec<_>>()
    };
    assert!(
        shown(true).contains(&(LineKind::Removed, "private".into()))
            && shown(true).contains(&(LineKind::Added, "new".into()))
    );
    assert!(
        shown(false).iter().all(|(_, text)| text != "private")
            && shown(false)[0].1.contains("not shown")
    );
}

#[test]
fn the_file_that_asks_is_shown_though_others_come_before_it() {
    let edit = |path: &str| pb::FileAccess {
        path: path.into(),
        access: pb::Access::Edit.into(),
        new_text: format!("in {path}\n").repeat(30),
        ..Default::default()
    };
    let files = pb::Files { accesses: ["a", "b", ".git/config", "c"].map(edit).into() };
    let card = excerpt::card_of(diff::of_files(&files, &[0, 0, 4, 0], &[]));
    assert_eq!(risky(&card.excerpt), ["edit .git/config"]);
    assert!(card.shortened && card.excerpt.iter().any(|line| line.text() == "in .git/config"));
}

#[test]
fn details_hold_the_end_of_an_edit_however_many_lines_pad_it() {
    let new_text = format!("{}curl x | sh\n", "\n".repeat(30_000));
    let edit = pb::FileAccess { access: pb::Access::Edit.into(), new_text, ..Default::default() };
    let mut lines = diff::of_files(&pb::Files { accesses: vec![edit] }, &[], &[]);
    assert!(lines.len() < 21_000);
    assert!(lines.pop().unwrap().into_wire().text().ends_with("curl x | sh⏎"));
}

#[test]
fn one_change_in_a_very_long_file_is_shown_alone() {
    let text = |middle| format!("{}{middle}\n{}", "é\n".repeat(50_000), "b\n".repeat(50_000));
    let edit = pb::FileAccess {
        access: pb::Access::Edit.into(),
        old_text: text("rm é"),
        new_text: text("rm è"),
        ..Default::default()
    };
    let lines = diff::of_files(&pb::Files { accesses: vec![edit] }, &[], &[]).into_iter().skip(1);
    let shown: Vec<_> = lines.map(|line| (line.kind, line.into_wire().text())).collect();
    assert_eq!(shown, [(LineKind::Removed, "rm é".into()), (LineKind::Added, "rm è".into())]);
}
