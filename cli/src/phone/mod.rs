//! `approvalctl pair --phone`: finds the address at which a phone can open the page, and serves the
//! page while it pairs.

mod tailscale;

use std::{convert::Infallible, net::IpAddr};

use anyhow::Result;
use approvald_relay::{
    Error,
    pairing::Invitation,
    protocol::{Code, Url},
    site::{self, DEFAULT_PORT},
};
use approvald_sdk::{Answerer, Home, proto::Phone};
use tokio::task::JoinSet;

use crate::ui::{Ui, Usage};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct PhoneArgs {
    /// Pair a phone, or this computer's own browser, which then allows with a passkey
    #[arg(long)]
    pub(crate) phone: bool,
    /// Where the phone opens the page [default: what `tailscale serve` offers, or else localhost]
    #[arg(long, value_name = "URL", requires = "phone")]
    url: Option<String>,
    /// The loopback port on which this machine serves the page; 0 takes a free one
    #[arg(long, default_value_t = DEFAULT_PORT, requires = "phone")]
    port: u16,
    /// A push service of your own, to accept besides those of the well-known browsers
    #[arg(long, value_name = "URL", requires = "phone")]
    push_service: Option<String>,
}

/// The page, ready for a phone.
pub(crate) struct Site {
    page: Url,
    port: u16,
    /// A relay to use in place of the mailbox beside the page.
    relay: Option<Url>,
    push_service: Option<Url>,
    /// The page is on localhost only because nothing better was found.
    lacks_https: bool,
    /// Why this machine could not open the page.
    warning: Option<String>,
    /// Empty if the daemon's relay link serves the port already.
    _server: JoinSet<Infallible>,
}

impl Site {
    pub(crate) async fn open(
        ui: &Ui,
        answerer: &Answerer,
        args: PhoneArgs,
        relay: Option<Url>,
    ) -> Result<Self> {
        let given = args.url.as_deref().map(page_url).transpose()?;
        let push_service =
            args.push_service.map(|url| parse("--push-service", &url)).transpose()?;
        let (port, server) = serve(answerer, args.port).await?;
        let found = match given {
            Some(url) => Some(url),
            None => tailscale::url(port, !ui.json)?,
        };
        let lacks_https = found.is_none();
        let page = found.map_or_else(|| format!("http://localhost:{port}").parse(), Ok)?;
        let warning = match site::check(&page).await {
            Ok(()) => None,
            // A phone may well reach an address that this machine cannot.
            Err(error @ Error::PageUnreachable { .. }) => Some(error.to_string()),
            Err(error) => return Err(error.into()),
        };
        Ok(Self { page, port, relay, push_service, lacks_https, warning, _server: server })
    }

    /// Makes a code for the page, and leaves this machine's hello under it.
    pub(crate) async fn invite(&self, home: &Home, name: &str) -> Result<Invitation> {
        let relay = self.relay.clone().map_or_else(|| site::own_relay(self.port).parse(), Ok)?;
        let phone = Phone {
            page: self.page.to_string(),
            port: self.port.into(),
            passkey: String::new(),
            push_service: self.push_service.as_ref().map_or("", Url::origin).into(),
        };
        Ok(Invitation::post_for_phone(home, relay, name, phone).await?)
    }

    /// The link for the phone. The code is in its fragment, which no browser sends to a server.
    pub(crate) fn link(&self, code: &Code) -> String {
        let mut code = code.clone();
        code.relay = self.relay.as_ref().unwrap_or(&self.page).clone();
        format!("{}/#{code}", self.page)
    }

    /// What to do with the link.
    pub(crate) fn instruction(&self) -> &'static str {
        if self.page.is_https() {
            "Scan this with the phone's camera, or open this link on the phone"
        } else {
            "Open this link in this computer's browser"
        }
    }

    /// What stands between a phone and the page, and how to mend it.
    pub(crate) fn advice(&self) -> Option<String> {
        let port = self.port;
        if self.lacks_https {
            return Some(format!(
                "A phone cannot open that link yet. What is missing is HTTPS, which passkeys need.\n\
                 Stop this with Ctrl+C, put HTTPS in front of port {port}, and pair again:\n\n  \
                 With Tailscale here and on the phone, which needs no domain or open port:\n      \
                 tailscale serve --bg {port}\n      \
                 approvalctl pair --phone{flag}\n  \
                 With a domain that leads to this machine:\n      \
                 caddy reverse-proxy --from DOMAIN --to 127.0.0.1:{port}\n      \
                 approvalctl pair --phone{flag} --url https://DOMAIN",
                flag = if port == DEFAULT_PORT { String::new() } else { format!(" --port {port}") },
            ));
        }
        let warning = self.warning.as_ref()?;
        Some(format!(
            "Warning: {warning}. If the phone cannot either, check that it has a trusted \
             certificate and leads to 127.0.0.1:{port}."
        ))
    }
}

/// Serves the page on `port`, unless the daemon does so for a phone that is paired already.
async fn serve(answerer: &Answerer, port: u16) -> Result<(u16, JoinSet<Infallible>)> {
    let devices = answerer.devices().await?;
    let mut phones = devices.iter().filter_map(|device| device.phone.as_ref());
    let mut task = JoinSet::new();
    if phones.any(|phone| phone.port == u32::from(port)) {
        return Ok((port, task));
    }
    let server = site::bind(port)?;
    let port = server.address().port();
    task.spawn(server.run());
    Ok((port, task))
}

fn page_url(text: &str) -> Result<Url, Usage> {
    let url = parse("--url", text)?;
    if url.host().starts_with('[') || url.host().parse::<IpAddr>().is_ok() {
        return Err(Usage(Error::PageOnAddress(url.to_string()).to_string()));
    }
    Ok(url)
}

fn parse(flag: &str, text: &str) -> Result<Url, Usage> {
    text.parse().map_err(|error| match error {
        Error::PlainHttp(host) => Usage(format!(
            "{flag} needs HTTPS, as {host} is not localhost; `tailscale serve` or Caddy can give it that"
        )),
        Error::BadUrl { url, fault } => Usage(format!("`{url}` is no URL for {flag}: {fault}")),
        error => Usage(error.to_string()),
    })
}
