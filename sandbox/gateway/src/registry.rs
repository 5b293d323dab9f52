//! A registry in the person's own settings, and the requests that its credential is for.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;

use crate::host::Origin;

/// How the files of packages end. Registries often keep them outside the index's folder.
const PACKAGE_FILES: &[&str] = &[".crate", ".metadata", ".tar.gz", ".tgz", ".whl", "/download"];
/// Where npm's registries list and show the person's tokens.
const NPM_ACCOUNT: &[&str] = &["/-/npm/v1/tokens", "/-/npm/v1/user", "/-/user/"];

/// The value of an `Authorization` header. `Debug` does not show it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Credential(pub HeaderValue);

impl Credential {
    /// `None` if `value` cannot stand in a header.
    pub fn new(value: &str) -> Option<Self> {
        let mut value = HeaderValue::from_str(value).ok()?;
        value.set_sensitive(true);
        Some(Self(value))
    }

    pub fn basic(user: &str, password: &str) -> Option<Self> {
        Self::new(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Registry {
    pub origin: Origin,
    /// It starts and ends with a slash.
    pub folder: String,
    pub credential: Option<Credential>,
}

impl Registry {
    /// The registry at `url`, with the login that the URL holds.
    pub fn at(url: &str) -> Option<Self> {
        let parsed: Uri = without_login(url).parse().ok()?;
        let folder = parsed.path().trim_end_matches('/');
        // A Python index keeps its files beside it.
        let index = ["/simple", "/+simple"].iter().find_map(|name| folder.strip_suffix(name));
        let credential = split_login(url).and_then(|(_, login, _)| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
            Credential::basic(&decoded(user), &decoded(password))
        });
        let folder = format!("{}/", index.unwrap_or(folder));
        Some(Self { origin: Origin::of(&parsed).ok()?, folder, credential })
    }

    pub fn serves(&self, origin: &Origin, path: &str) -> bool {
        let is_package = is_below(path, "/") && PACKAGE_FILES.iter().any(|end| path.ends_with(end));
        self.origin == *origin && (is_below(path, &self.folder) || is_package)
    }
}

/// The credential for `path` at `origin`. The registry whose folder is nearest gives it.
pub(crate) fn credential_for<'a>(
    registries: &'a [Registry],
    origin: &Origin,
    path: &str,
) -> Option<&'a Credential> {
    let decoded = percent_decode_str(path).decode_utf8_lossy().to_lowercase();
    if NPM_ACCOUNT.iter().any(|account| decoded.contains(account)) {
        return None;
    }
    let shared_bytes =
        |folder: &str| folder.bytes().zip(path.bytes()).take_while(|(a, b)| a == b).count();
    let serving = registries.iter().filter(|it| it.credential.is_some() && it.serves(origin, path));
    let nearest = serving.max_by_key(|it| (path.starts_with(&it.folder), shared_bytes(&it.folder)));
    nearest?.credential.as_ref()
}

/// Whether `path` lies in `folder`, however a server decodes it.
pub(crate) fn is_below(path: &str, folder: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let can_climb = decoded.contains(['\\', '%', ';', '?', '#'])
        || decoded.contains("//")
        || decoded.contains(char::is_control)
        || decoded.split('/').any(|name| name == "." || name == "..");
    path.starts_with(folder) && !can_climb
}

/// `text` without the `user:password@` of the URL in it.
pub(crate) fn without_login(text: &str) -> String {
    split_login(text).map_or_else(|| text.into(), |(before, _, after)| [before, after].concat())
}

/// What comes before a URL's login, the login, and what comes after its `@`.
fn split_login(url: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = url.split_at(url.find("://")? + "://".len());
    let authority = rest.split('/').next()?;
    // A password may hold a slash that was not escaped. What precedes that slash is then no host.
    let is_host = |text: &str| {
        let port = text.rsplit([']', '@']).next().and_then(|it| it.split_once(':'));
        port.is_none_or(|(_, port)| port.parse::<u16>().is_ok())
    };
    let at = if is_host(authority) { authority.rfind('@') } else { rest.rfind('@') }?;
    Some((before, &rest[..at], &rest[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_goes_to_its_own_origin_and_folder_and_to_package_files_there() {
        let registries = [
            Registry::at("https://ada:p%40ss@repo.test/api/pypi/team/simple/").unwrap(),
            Registry::at("https://bo:other@repo.test/api/npm").unwrap(),
        ];
        let given = |url: &str| {
            let url = url.parse().unwrap();
            credential_for(&registries, &Origin::of(&url).unwrap(), url.path()).cloned()
        };
        let (ada, bo) = (Credential::basic("ada", "p@ss"), Credential::basic("bo", "other"));
        assert_eq!(given("https://repo.test/api/pypi/team/simple/six/"), ada);
        assert_eq!(given("https://repo.test/api/pypi/files/six.whl"), ada);
        assert_eq!(given("https://repo.test/api/npm/@team%2fui"), bo);
        for url in [
            "http://repo.test/api/npm/a",
            "https://repo.test:444/api/npm/a",
            "https://cdn.repo.test/api/npm/a",
            "https://repo.test/api/security/apiKey",
            "https://repo.test/api/security/apiKey;.whl",
            "https://repo.test/api/npm/../security/apiKey",
            "https://repo.test/api/npm/%252e%252e/security/apiKey",
            "https://repo.test/api/npm/-/npm/v1/%74okens",
        ] {
            assert_eq!(given(url), None, "{url}");
        }
    }

    #[test]
    fn a_url_loses_its_login_and_nothing_else() {
        for (url, plain) in [
            ("https://a:b@c@repo.test:8/x", "https://repo.test:8/x"),
            ("sparse+https://token@[::1]:8/x", "sparse+https://[::1]:8/x"),
            ("https://ada:un/escaped@repo.test/x", "https://repo.test/x"),
            ("https://repo.test:8/@scope/x", "https://repo.test:8/@scope/x"),
        ] {
            assert_eq!(without_login(url), plain);
        }
    }
}
