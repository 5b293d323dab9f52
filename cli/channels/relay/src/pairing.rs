//! How two machines learn each other's keys. Saving the result is the daemon's business.

use std::time::Duration;

use approvald_base::text::{duration, escape};
use approvald_phone::passkey;
use approvald_sdk::{
    Home,
    proto::{self, Device},
};
use tokio::time::timeout;

use crate::{
    Error, keyring,
    mailbox::Client,
    protocol::{
        Code, Greeting, Hello, HelloExtra, PublicKeys, Rendezvous, Role, Url,
        encoding::first_units, now,
    },
};

/// How long a code works: as long as the relay keeps its hello.
pub const CODE_LIFETIME: Duration = Duration::from_secs(600);
/// The hello is posted before the code is shown, so this only covers a restart of the relay.
const HELLO_WAIT: Duration = Duration::from_secs(3);
const CLOSING_WAIT: Duration = Duration::from_secs(2);
const NAME_UNITS: usize = 64;
const NOTABLE_SKEW_MS: u64 = 30_000;

/// The name that this machine gives itself: the first label of its host name.
pub fn host_name() -> String {
    let system = rustix::system::uname();
    device_name(system.nodename().to_string_lossy().split('.').next().unwrap_or_default())
}

/// How another machine's clock differs from this one's, as in "5 min ahead of this machine's".
pub(crate) fn skew(theirs: i64, ours: i64) -> String {
    let way = if theirs > ours { "ahead of" } else { "behind" };
    format!("{} {way} this machine's", duration(theirs.abs_diff(ours).saturating_add(500) / 1000))
}

/// A finished exchange of keys.
pub struct Paired {
    /// The pairing, for the daemon to keep.
    pub device: Device,
    /// Something that the person should put right.
    pub warning: Option<String>,
}

/// The requester's side of a pairing.
pub struct Invitation {
    meeting: Meeting,
    hello: String,
    /// Set if it is for a phone. It lacks the passkey until that accepts.
    phone: Option<proto::Phone>,
}

impl Invitation {
    /// Makes a code, and leaves this machine's hello under it.
    pub async fn post(home: &Home, relay: Url, name: &str) -> Result<Self, Error> {
        Self::post_for(home, relay, name, None).await
    }

    /// The same for a phone, which accepts on the page that `phone` names.
    pub async fn post_for_phone(
        home: &Home,
        relay: Url,
        name: &str,
        phone: proto::Phone,
    ) -> Result<Self, Error> {
        Self::post_for(home, relay, name, Some(phone)).await
    }

    async fn post_for(
        home: &Home,
        relay: Url,
        name: &str,
        phone: Option<proto::Phone>,
    ) -> Result<Self, Error> {
        let meeting = Meeting::new(home, Code::random(relay))?;
        let page = phone.as_ref().map_or("", |phone| &phone.page);
        let hello = meeting.hello(Role::Requester, name, None, page);
        meeting.client.post(&meeting.rendezvous.to_approver, &hello).await?;
        Ok(Self { meeting, hello, phone })
    }

    /// The code to show.
    pub fn code(&self) -> &Code {
        &self.meeting.code
    }

    /// Waits for the first machine to use the code, through any outage of the relay.
    pub async fn accepted(&self, within: Duration) -> Result<Paired, Error> {
        let Meeting { client, rendezvous, keys, .. } = &self.meeting;
        let mut reader = client.follow(&rendezvous.to_requester);
        let mut outage = None;
        let wait = async {
            loop {
                match reader.next().await {
                    Err(error) => outage = Some(error),
                    Ok(messages) => {
                        if let Some(found) =
                            self.meeting.first_approver(&messages, &keys.signing_text())
                        {
                            return found;
                        }
                        if outage.is_some() {
                            outage = client.post(&rendezvous.to_approver, &self.hello).await.err();
                        }
                    }
                }
            }
        };
        let found = timeout(within.min(CODE_LIFETIME), wait).await;
        let (hello, keys) = found.map_err(|_| outage.unwrap_or(Error::NotAccepted))?;
        let mut device = self.meeting.device(&hello, &keys, proto::Role::Approver);
        if let Some(phone) = self.phone.clone() {
            let passkey = hello.approvald.map(|extra| extra.passkey).unwrap_or_default();
            if !passkey::is_public_key(&passkey) {
                return Err(Error::NoPasskey(device.name));
            }
            device.phone = Some(proto::Phone { passkey, ..phone });
            // The page goes by this machine's clock, so its own does not matter.
            return Ok(Paired { device, warning: None });
        }
        let clock =
            hello.approvald.map(|extra| extra.at).filter(|at| at.abs_diff(now()) > NOTABLE_SKEW_MS);
        let warning = clock.map(|at| {
            let (name, skew) = (&device.name, skew(at, now()));
            format!(
                "the clock of `{name}` is {skew}, which can keep cards from it; set both clocks"
            )
        });
        Ok(Paired { device, warning })
    }

    /// Tells anyone who tries the code later that it has expired.
    pub async fn close(self) {
        let Meeting { client, rendezvous, .. } = self.meeting;
        let closed = rendezvous.write(&Greeting::Closed);
        // A failure does no harm: the code no longer works, because nobody reads replies to it.
        let _ = timeout(CLOSING_WAIT, client.post(&rendezvous.to_approver, &closed)).await;
    }
}

/// The approver's side of a pairing: answers the hello that waits under `code`.
pub async fn accept(home: &Home, code: Code, name: &str) -> Result<Paired, Error> {
    let meeting = Meeting::new(home, code)?;
    let Meeting { client, rendezvous, code, .. } = &meeting;
    let page = client.read(&rendezvous.to_approver, 0, HELLO_WAIT).await?;
    let Some((hello, keys)) = meeting.hellos(&page.messages, Role::Requester).next() else {
        return Err(if page.next > 0 {
            Error::ExpiredCode
        } else {
            Error::UnknownCode(code.relay.to_string())
        });
    };
    if keys == meeting.keys {
        return Err(Error::OwnCode);
    }
    let replies = client.read(&rendezvous.to_requester, 0, Duration::ZERO).await?.messages;
    let closed = page.messages.iter().any(|text| rendezvous.read(text) == Some(Greeting::Closed));
    match meeting.first_approver(&replies, &hello.spk) {
        // An earlier try from here may have failed after its hello.
        Some((_, keys)) if keys == meeting.keys => {}
        Some((first, _)) => return Err(Error::UsedCode(device_name(&first.name))),
        None if closed => return Err(Error::ExpiredCode),
        None => {
            let reply = meeting.hello(Role::Approver, name, Some(hello.spk.clone()), "");
            client.post(&rendezvous.to_requester, &reply).await?;
        }
    }
    Ok(Paired { device: meeting.device(&hello, &keys, proto::Role::Requester), warning: None })
}

/// What either side knows once it has the code.
struct Meeting {
    code: Code,
    rendezvous: Rendezvous,
    client: Client,
    keys: PublicKeys,
}

impl Meeting {
    fn new(home: &Home, code: Code) -> Result<Self, Error> {
        let client = Client::new(code.relay.clone())?;
        let keys = *keyring::load_or_create(home)?.public();
        Ok(Self { rendezvous: code.rendezvous(), code, client, keys })
    }

    fn hello(&self, role: Role, name: &str, peer: Option<String>, page: &str) -> String {
        let plain = Hello::new(role, &device_name(name), &self.keys);
        self.rendezvous.write(&Greeting::Hello(Hello {
            peer,
            approvald: Some(HelloExtra { at: now(), page: page.into(), ..HelloExtra::default() }),
            ..plain
        }))
    }

    fn hellos(&self, messages: &[String], role: Role) -> impl Iterator<Item = (Hello, PublicKeys)> {
        messages.iter().filter_map(move |text| match self.rendezvous.read(text)? {
            Greeting::Hello(hello) if hello.role == role => hello.keys().map(|keys| (hello, keys)),
            _ => None,
        })
    }

    fn first_approver(&self, messages: &[String], requester: &str) -> Option<(Hello, PublicKeys)> {
        self.hellos(messages, Role::Approver)
            .find(|(hello, _)| hello.peer.as_deref() == Some(requester))
    }

    fn device(&self, hello: &Hello, keys: &PublicKeys, role: proto::Role) -> Device {
        Device {
            name: device_name(&hello.name),
            role: role.into(),
            relay: self.code.relay.to_string(),
            to_approver: self.rendezvous.to_approver.clone(),
            to_requester: self.rendezvous.to_requester.clone(),
            sealing_key: hello.x.clone(),
            signing_key: hello.spk.clone(),
            safety_number: self.keys.safety_number(keys),
            paired_at: now(),
            extended: hello.approvald.is_some(),
            phone: None,
        }
    }
}

fn device_name(claimed: &str) -> String {
    match first_units(&escape(claimed.trim()), NAME_UNITS) {
        "" => "unnamed".into(),
        name => name.into(),
    }
}
