//! Where a phone gets its page: this machine's loopback, behind the person's own TLS proxy.

use std::{fs, net::Ipv4Addr, path::Path};

use approvald_phone::page;
use http::Request;

use crate::{
    Error,
    mailbox::Server,
    protocol::Url,
    web::{Http, NoReply, TIMEOUT},
};

/// The port on which the page is usually served.
pub const DEFAULT_PORT: u16 = approvald_base::gates::DEFAULT_PAGE_PORT;
/// Enough for the full boxes of several phones.
const MEMORY_MIB: usize = 32;
const MAX_INDEX_BYTES: usize = 1 << 20;

/// A server of the page and a mailbox, on a loopback port. Port 0 takes any free one.
pub fn bind(port: u16) -> Result<Server, Error> {
    match Server::bind((Ipv4Addr::LOCALHOST, port).into(), MEMORY_MIB) {
        Err(Error::Bind { cause, .. }) => Err(Error::PagePort { port, cause }),
        server => server.map(Server::with_page),
    }
}

/// This machine's own address for the mailbox that [`bind`] serves.
pub fn own_relay(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

/// Writes the page's files under `directory`, for a static host.
pub fn export(directory: &Path) -> Result<(), Error> {
    for file in page::files() {
        let path = directory.join(file.name);
        let parent = path.parent().unwrap_or(directory);
        fs::create_dir_all(parent).map_err(Error::file(parent))?;
        fs::write(&path, &file.bytes).map_err(Error::file(&path))?;
    }
    Ok(())
}

/// Checks that `url` serves this version of the page. It finds mistakes, and cannot find a server
/// that shows this machine one page and the phone another.
pub async fn check(url: &Url) -> Result<(), Error> {
    let fetch = async {
        let request = Request::get(format!("{url}/")).body(String::new());
        let request = request.map_err(|error| NoReply::of(&error))?;
        Http::for_url(url.origin())?.exchange(request, TIMEOUT, MAX_INDEX_BYTES).await
    };
    let unreachable = |cause: String| Error::PageUnreachable { url: url.to_string(), cause };
    let (status, body) = fetch.await.map_err(|cause| unreachable(cause.0))?;
    if !status.is_success() {
        Err(unreachable(format!("it answers {status}")))
    } else if page::file(page::INDEX).is_some_and(|index| index.bytes == body) {
        Ok(())
    } else {
        Err(Error::OtherPage(url.to_string()))
    }
}
