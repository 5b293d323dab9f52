//! The certificate authority of one command. Its key never leaves memory.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use approvald_base::file::read_bounded;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
};

use crate::host::Host;

/// The password of [`Authority::java_store`], which is Java's default. The store holds no secret.
pub const JAVA_STORE_PASSWORD: &str = "changeit";

const MAX_BUNDLE_BYTES: u64 = 8 << 20;
/// A test may move its clock. Apple's systems reject a certificate that lasts over 825 days.
const VALID_EITHER_WAY: Duration = Duration::from_hours(365 * 24);

/// Vouches for every host, to the programs of one sandbox.
pub struct Authority {
    certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// Makes a new key and its certificate.
    pub fn new() -> io::Result<Self> {
        let make = || {
            let key = KeyPair::generate()?;
            let mut parameters = parameters("approvald sandbox", Vec::new())?;
            parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            let certificate = parameters.self_signed(&key)?;
            Ok::<_, rcgen::Error>(Self { certificate, issuer: Issuer::new(parameters, key) })
        };
        make().map_err(io::Error::other)
    }

    /// Its certificate, as PEM.
    pub fn pem(&self) -> String {
        self.certificate.pem()
    }

    /// Its certificate, as a trust store in Java's JKS format.
    pub fn java_store(&self) -> Vec<u8> {
        let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let certificate: &[u8] = self.certificate.der();
        let (magic, version, entries, trusted_certificate) = (0xfeed_feed_u32, 2, 1, 2);
        let mut store =
            [magic, version, entries, trusted_certificate].map(u32::to_be_bytes).concat();
        store.extend(text("approvald"));
        // The date of the entry.
        store.extend(0_u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate);
        // The format's checksum is over the password, this phrase and the content.
        let mut summed: Vec<u8> =
            JAVA_STORE_PASSWORD.encode_utf16().flat_map(u16::to_be_bytes).collect();
        summed.extend(b"Mighty Aphrodite");
        summed.extend(&store);
        store.extend(digest(&SHA1_FOR_LEGACY_USE_ONLY, &summed).as_ref());
        store
    }

    /// The settings with which to answer a client of `host`.
    pub fn server_for(&self, host: &Host) -> io::Result<Arc<ServerConfig>> {
        let make = || {
            let key = KeyPair::generate()?;
            let mut parameters = parameters("approvald gateway", vec![host.to_string()])?;
            parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            // Python checks for this since 3.13.
            parameters.use_authority_key_identifier_extension = true;
            let chain = vec![parameters.signed_by(&key, &self.issuer)?.into()];
            let mut server = ServerConfig::builder_with_provider(crypto())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
            server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(Arc::new(server))
        };
        make().map_err(io::Error::other)
    }
}

pub(crate) fn crypto() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, and is the one provider that deny.toml allows"
    )]
    rustls::crypto::ring::default_provider().into()
}

fn parameters(subject: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name.push(DnType::CommonName, subject);
    parameters.not_before = (SystemTime::now() - VALID_EITHER_WAY).into();
    parameters.not_after = (SystemTime::now() + VALID_EITHER_WAY).into();
    Ok(parameters)
}

/// The certificate of `authority` and those in `files`, as PEM.
pub fn bundle<'a>(authority: &Authority, files: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let mut bundle = authority.pem();
    for content in files.into_iter().filter_map(|file| read_bounded(file, MAX_BUNDLE_BYTES).ok()) {
        bundle += &certificates_in(&String::from_utf8_lossy(&content));
    }
    bundle
}

/// The certificates in the PEM text `bundle`, without whatever else it holds, such as a key.
fn certificates_in(bundle: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let mut certificates = String::with_capacity(bundle.len());
    for rest in bundle.split(BEGIN).skip(1) {
        // The text of a certificate has no dash, so the first one starts its last line.
        if let Some(length) = rest.find('-').filter(|at| rest[*at..].starts_with(END)) {
            certificates.extend([BEGIN, &rest[..length], END, "\n"]);
        }
    }
    certificates
}

/// The certificates in the PEM file `file`.
pub(crate) fn read_certificates(file: &Path) -> Vec<CertificateDer<'static>> {
    let content = read_bounded(file, MAX_BUNDLE_BYTES).unwrap_or_default();
    CertificateDer::pem_slice_iter(&content).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_among_certificates_is_left_out() {
        let (certificate, key) =
            (Authority::new().unwrap().pem(), KeyPair::generate().unwrap().serialize_pem());
        let bundle =
            format!("# Ours\n{certificate}{key}-----BEGIN CERTIFICATE-----\n{key}{certificate}");
        assert_eq!(certificates_in(&bundle), certificate.repeat(2));
    }
}
