//! The secrets that approvald recognises, each beside a sample.
//!
//! In a pattern, `V` stands for a value as a shell would write it, `N` for a name that speaks of a
//! secret, and `G` for the gap between two lines of a key. The secret is the group that matched, or
//! the whole match. In a sample, `«…»` is what must be masked; `·` is dropped, and keeps the sample
//! from tripping secret scanners.

pub(crate) struct Pattern {
    pub(crate) regex: &'static str,
    /// Only its place marks the value as a secret, so a path or a variable there is left alone.
    pub(crate) by_context: bool,
    #[cfg_attr(not(test), expect(dead_code, reason = "only tests read the samples"))]
    pub(crate) samples: &'static [&'static str],
}

pub(crate) const VALUE: &str = r#"(?:\\?"((?:[^"\\\n`$]|\$[^({"\n]|\\[^"\n])+\$?)\\?"|\$?'([^'\n]+)'|((?:[^\s'"`\\;&|<>()]|\\[!$#&*?()<>|])+))"#;
/// Also as JSON escapes a line break, and as a card shows one.
pub(crate) const GAP: &str = r"(?:\s|\\[rn]|⏎|⇥|⟨U\+000D⟩)";
pub(crate) const NAME: &str = r"(?i:(?:secret|token|passw(?:or)?d|passphrase|credentials?|[_.-](?:pass|pwd|pw|pat|auth)|(?:api|access|private|secret|signing|encryption|license|account|master|auth|app)[_.-]?key)(?:[_-]?(?:key|base|value|[0-9]+))*)";

const fn shape(regex: &'static str, samples: &'static [&'static str]) -> Pattern {
    Pattern { regex, by_context: false, samples }
}

const fn context(regex: &'static str, samples: &'static [&'static str]) -> Pattern {
    Pattern { regex, by_context: true, samples }
}

pub(crate) const PATTERNS: &[Pattern] = &[
    // GitHub and GitLab.
    shape(r"gh[pousr]_[A-Za-z0-9]{20,}", &["echo «gh·p_a1B2c3D4e5F6g7H8i9J0a1B2c3D4e5F6g7H8»"]),
    shape(r"github_pat_\w{20,}", &["«github·_pat_11ABCDEFG0a1B2c3D4e5F6_g7H8i9J0a1B2c3D4e5F6»"]),
    shape(r"\bgl(?:pat|dt|rt|cbt|ptt)-[\w-]{16,}", &["«gl·pat-a1B2c3D4e5F6g7H8i9J0»"]),
    // Model providers.
    shape(
        r"\bsk-(?:(?:ant|proj|or|svcacct|admin|live)-[\w-]{16,}|[A-Za-z0-9]{20,})",
        &["«sk·-ant-api03-a1B2c3D4e5F6g7H8-i9J0_a1B2»", "x «sk·-a1B2c3D4e5F6g7H8i9J0a1B2c3D4» y"],
    ),
    shape(
        r"\b(?:hf_|gsk_|xai-|r8_|pplx-)[A-Za-z0-9]{30,}",
        &["«hf·_a1B2c3D4e5F6g7H8i9J0a1B2c3D4e5F6g7»"],
    ),
    // Clouds.
    shape(r"\b(?:AKIA|ASIA)[A-Z0-9]{16}", &["«AK·IAA1B2C3D4E5F6G7H8»"]),
    shape(
        r#"(?i:aws_?secret_?access_?key)["']?[ =:]+["']?([A-Za-z0-9/+]{40})"#,
        &["aws configure set aws_secret_access_key «/1B2c3D4e5F6g7H8i9J0·a1B2c3D4e5F6/7H8i9J0»"],
    ),
    shape(
        r"AIza[\w-]{30,}|\bya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}",
        &["«AI·zaa1B2c3D4e5F6g7H8i9J0a1B2c3D4e5F6g7H»"],
    ),
    shape(
        r"\b(?:do[opr]_v1_|dapi|shp(?:at|ss|ca)_)[a-f0-9]{32,}",
        &["«dop·_v1_0123456789abcdef0123456789abcdef»"],
    ),
    shape(
        r"\b(?:hv[sb]\.|dp\.(?:st|pt)\.|tskey-|nfp_|sbp_|lin_api_|ntn_)[\w.-]{20,}",
        &["«hv·s.a1B2c3D4e5F6g7H8i9J0a1B2»"],
    ),
    // Payments, chat and mail.
    shape(
        r"\b(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",
        &["«sk·_live_a1B2c3D4e5F6g7H8i9J0»"],
    ),
    shape(r"\b(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}", &["«xo·xb-123456789-a1B2c3D4e5F6»"]),
    shape(
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})",
        &["curl https://hooks.slack·.com/services/«T0123/B0123/a1B2c3D4e5F6g7H8»"],
    ),
    shape(r"\bSG\.[\w-]{16,}\.[\w-]{16,}", &["«SG·.a1B2c3D4e5F6g7H8i9J0.a1B2c3D4e5F6g7H8i9J0»"]),
    shape(
        r"[0-9]{8,10}:AA[\w-]{30,}",
        &["bot«123456789:A·Aa1B2c3D4e5F6g7H8i9J0a1B2c3D4e5F6g»/getMe"],
    ),
    // Package registries.
    shape(
        r"\bnpm_[A-Za-z0-9]{30,}|\bpypi-[\w-]{40,}|\bdckr_pat_[\w-]{20,}",
        &["«np·m_a1B2c3D4e5F6g7H8i9J0a1B2c3D4e5F6g7H8»"],
    ),
    shape(
        r#"(?m:^|:)_(?:authToken|auth|password)[ \t]*=[ \t]*"?([\w+/=.-]{16,})|npmAuthToken:[ \t]*"?([\w+/=.-]{16,})"#,
        &["//r.test/:_auth·Token=«01234567-89ab-cdef-0123-456789abcdef»"],
    ),
    // Keys and signed tokens.
    shape(
        r"Private-Lines: [0-9]+G+([A-Za-z0-9+/=]{16,})|client-key-data: ([A-Za-z0-9+/=]{40,})",
        &["Private·-Lines: 1\n«AAAAIEa1B2c3D4e5F6g7H8i9J0»"],
    ),
    shape(
        r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        &["«ey·JhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.a1B2c3D4e5F6»"],
    ),
    shape(r"AGE-SECRET-KEY-1[A-Z0-9]{20,}", &["«AGE-SECRET·-KEY-1A1B2C3D4E5F6G7H8I9J0A1B2»"]),
    shape(
        r"hushpair1:([\w-]{43})",
        &["accept hushpair1:«AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE»@https://r.example"],
    ),
    shape(
        concat!(
            r"PRIVATE KEY(?: BLOCK)?-----(?:G|[A-Z][\w-]+: [\w,. -]*)*",
            r"(?:((?:[A-Za-z0-9+/=]+G*){1,2}(?:[A-Za-z0-9+/=]{16,}G*)*(?:[A-Za-z0-9+/=]+G*){0,2})-----END",
            r"|((?:[A-Za-z0-9+/=]{16,}G*)+))",
        ),
        &[
            "-----BEGIN OPENSSH PRIVATE· KEY-----\n«b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ\nAAAB\n»-----END",
            r"-----BEGIN PRIVATE· KEY-----\n«MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nAQ==\n»-----END",
            "-----BEGIN EC PRIVATE· KEY-----⟨U+000D⟩⏎«MIIEvQIBADANBgkqhkiG9w0BAQEFAASC⏎AQ==⏎»-----END",
            "-----BEGIN RSA PRIVATE· KEY-----\n«MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n»rm -rf src",
        ],
    ),
    // Passwords in URLs, headers, flags and assignments.
    context(
        r#"://[^\s:/@'"`;&|<>()]*:([^\s/@'"`;|<>()]+(?:@[^\s/@?#\\'"`;|<>()]*)*)@"#,
        &["psql postgres://app:«p@ss-w0rd»@db.example/app", "redis://:«hunter2»@localhost:6379"],
    ),
    context(
        r#"(?i:authorization)\\?["']?[:=][ \t]*\\?["']?(?:(?i:bearer|basic|token|digest|apikey)[ \t]+)?([\w.~+/=:-]{7,})"#,
        &[
            "curl -H 'Authorization: Basic «YWRhOmh1bnRlcjI=»' x",
            r#"{"Authorization": "token «a1B2c3D4»"}"#,
        ],
    ),
    context(r"\bBearer[ \t]+([\w.~+/=-]{12,})", &["http x Auth:'Bearer «a1B2c3D4e5F6g7H8»'"]),
    context(
        r#"(?i:\bcookie):[ \t]*([\w.-]+=[^\s'"`;$]+(?:; ?[\w.-]+=[^\s'"`;$]+)*)"#,
        &["curl -H 'Cookie: «sid=a1B2; t=c3D4»' x"],
    ),
    context(
        r#"N\\?["']?(?:=|[ \t]*:[ \t]*|[ \t]+=[ \t]+)V"#,
        &[
            "PGPASSWORD=«hunter2» psql; ls",
            r"PASSWORD=«one\!two\&three» ./run",
            "PASSWORD=$'«two words»' ./run",
            "export API_KEY='«two words»' && ls",
            r#"DB_PASS="«pa$s;w0rd»" ./run"#,
            "tool --client-secret=«a1B2c3» go",
            "curl -H 'X-Api-Key: «a1B2c3D4»' 'https://x.example/?access_token=«e5F6g7H8»&page=2'",
            r#"curl -d "{\"password\": \"«hunter2»\"}""#,
            r#"{"apiKey":"«a1B2c3D4»","n":1}"#,
        ],
    ),
    context(r"\b[A-Z][A-Z0-9_]*_KEY=V|\b(?:PASS|SSHPASS)=V", &["STRIPE_KEY=«a1B2c3D4» ./run"]),
    context(
        r"(?:SECRET|TOKEN|PASSWORD|API_KEY)_(?:[A-Z0-9]+_)*(?:PROD|PRODUCTION|LIVE|STAGING|DEV|TEST|CI|NEW|OLD|RO|RW)=V",
        &["DB_PASSWORD_PROD=«hunter2» TOKEN_LIMIT=4000 ./run"],
    ),
    context(
        r"(?:^|\s)-(?:-?[\w-]*N|-pass)[ \t]+V",
        &["docker login --password «hunter2» r.example", "op --api-key '«a1B2»'"],
    ),
    context(
        r"\b(?:config|configure)[ \t]+set[ \t]+[^\s;&|]*N[ \t]+V",
        &["npm config set //r.example/:_authToken «a1B2c3D4»"],
    ),
    context(
        r#"(?i:[?&](?:key|sig|signature|x-amz-signature))=([\w%.~+/=-]{12,})"#,
        &["curl 'https://x.example/a?sig=«a1B2c3D4e5F6%3D»&b=1'"],
    ),
    context(
        r#"\b(?:curl|wget|https?)\b[^\n;&|]*[ \t](?:-[A-Za-z]*u[ \t]*|--user[ =]|-a |--auth[ =])["']?[\w.@+-]*:([^\s'"`;&|<>()]+)"#,
        &["curl -s -u ada:«hunter2» https://x.example"],
    ),
    context(r"\b(?:mysql\w*|mariadb[\w-]*)\b[^\n;&|]*[ \t]-pV", &["mysql -u root -p«hunter2» app"]),
    context(
        r"(?:\bsshpass[ \t]+-p[ \t]*|\b(?:login|mongo\w*)\b[^\n;&|]*[ \t]-p[ \t]+|\bredis-cli\b[^\n;&|]*[ \t]-a[ \t]+)V",
        &[
            "sshpass -p «hunter2» ssh box",
            "docker login -u ada -p «hunter2» r.example",
            "redis-cli -a «hunter2» ping",
        ],
    ),
    context(
        r"\bpass:V|(?i:\bidentified by|\bwith password|\bpassword is)[ \t]+V",
        &["openssl enc -pass pass:«hunter2»", "CREATE USER a IDENTIFIED BY '«hunter2»'"],
    ),
    context(
        r"\b(?:echo|printf)[ \t]+(?:-n[ \t]+)?V[ \t]*\|[^\n;&|]*(?:--pass(?:word|phrase)-stdin|--with-token|sudo -S)",
        &["echo '«hunter2»' | docker login --password-stdin"],
    ),
];
