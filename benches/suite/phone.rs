//! The size of the phone's page, and how soon it shows a card. It needs `chromium` on `PATH`.

use std::time::Duration;

use approvald_base::clock::now_millis;
use approvald_harness::{Phone, TestHome};
use approvald_sdk::{Request, Step};

use crate::measure::{block_on, figure, installed, spread};

const ROUNDS: usize = 100;

/// Resolves, with the time, once the first frame that has a row in the queue has been drawn.
const NEXT_ROW: &str = "window.shown = new Promise(resolve => {
    new MutationObserver((_, observer) => {
        if (!document.querySelector('.row')) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(Date.now())));
    }).observe(document.body, {childList: true, subtree: true});
}); 0";

pub fn run() {
    let bytes: usize = approvald_phone::page::files().iter().map(|file| file.bytes.len()).sum();
    figure("every file of the page, not compressed", format_args!("{:.1} KB", bytes as f64 / 1e3));
    if installed("chromium").is_none() {
        return figure("from a request to its card on the screen", "needs chromium");
    }
    let (user, mut phone) = (TestHome::new(), Phone::start(&[]));
    phone.pair(&user, &[]);
    let samples = block_on(async {
        let (asker, mut samples) = (user.asker().await, Vec::new());
        for round in 0..ROUNDS {
            phone.browser.eval(NEXT_ROW);
            let asked_at = now_millis();
            let request = Request::shell(format!("git push origin {round}"), &user.project);
            let mut pending = asker.start(request);
            assert!(matches!(pending.next().await.unwrap(), Step::Queued(_)));
            let shown_at = phone.browser.eval("shown").as_i64().unwrap();
            samples.push(Duration::from_millis(shown_at.abs_diff(asked_at)));
            drop(pending);
            // This lets the connection tell the daemon that the request is withdrawn.
            tokio::time::sleep(Duration::from_millis(100)).await;
            phone.sees("Nothing is waiting");
        }
        samples
    });
    spread("from a request to its card on the screen", samples);
}
