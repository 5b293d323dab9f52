//! Counts and sizes in words.

/// "1 file", "2,140 files" or "at least 3 files".
pub fn count(number: usize, noun: &str, partial: bool) -> String {
    let plural = match number {
        1 => "",
        _ if noun.ends_with("sh") => "es",
        _ => "s",
    };
    format!("{} {noun}{plural}", figure(number, partial))
}

/// "2,140" or "at least 3".
pub fn figure(number: usize, partial: bool) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    format!("{}{}", if partial { "at least " } else { "" }, groups.collect::<Vec<_>>().join(","))
}

/// "912 B" or "3.1 MB".
pub fn size(bytes: u64) -> String {
    if bytes < 1000 {
        return format!("{bytes} B");
    }
    let (mut amount, mut unit) = (bytes as f64 / 1000.0, "kB");
    for larger in ["MB", "GB", "TB"] {
        if amount >= 999.95 {
            (amount, unit) = (amount / 1000.0, larger);
        }
    }
    format!("{amount:.1} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!(count(1, "file", false), "1 file");
        assert_eq!(count(1_234_567, "stash", true), "at least 1,234,567 stashes");
        assert_eq!(
            [999, 1000, 999_999, 3_140_000].map(size),
            ["999 B", "1.0 kB", "1.0 MB", "3.1 MB"]
        );
    }
}
