//! A server on the loopback that serves a folder: a private registry, or a company's proxy.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    sync::{Arc, Mutex},
    thread,
};

use approvald_harness::{Runs, TestHome};
use serde_json::json;

pub const TOKEN: &str = "hunter2-hunter2";
/// `ada:` and the token, in base 64.
const LOGIN: &str = "YWRhOmh1bnRlcjItaHVudGVyMg==";

pub struct Registry {
    /// Its host and port.
    pub address: String,
    received: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    /// Serves `~/served`. A request by way of a proxy gets its own URL back, and any other needs the token.
    pub fn start(user: &TestHome) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let received = Arc::new(Mutex::new(Vec::new()));
        let (root, log) = (user.user_home.join("served"), received.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (root, log) = (root.clone(), log.clone());
                thread::spawn(move || answer(&stream, &root, &log));
            }
        });
        Self { address, received }
    }

    /// The heads of the requests so far.
    pub fn received(&self) -> Vec<String> {
        self.received.lock().unwrap().clone()
    }

    /// Publishes an npm package whose install script tries to write to the home, and names this
    /// registry in the person's settings.
    pub fn add_npm(&self, user: &TestHome, name: &str) {
        let script = "touch ran; touch ~/escaped; true";
        let mut manifest =
            json!({"name": name, "version": "1.0.0", "scripts": {"postinstall": script}});
        user.write("../build/package/package.json", manifest.to_string());
        user.write("../build/package/index.js", format!("module.exports = '{name} works'"));
        let sum = pack(
            user,
            &format!("tar czf ../served/{name}.tgz package && sha1sum ../served/{name}.tgz"),
        );
        let address = &self.address;
        manifest["dist"] =
            json!({"tarball": format!("http://{address}/{name}.tgz"), "shasum": sum});
        let index = json!({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}});
        user.write(format!("../served/{name}"), index.to_string());
        user.write(
            "../.npmrc",
            format!("registry=http://{address}/\n//{address}/:_authToken={TOKEN}\naudit=false\nupdate-notifier=false\n"),
        );
    }

    /// The same for a wheel, for pip and uv.
    pub fn add_wheel(&self, user: &TestHome, name: &str) {
        let (info, wheel) =
            (format!("{name}-1.0.dist-info"), format!("{name}-1.0-py3-none-any.whl"));
        let write = |file: String, text: &str| user.write(format!("../build/{file}"), text);
        write(format!("{name}.py"), &format!("print('{name} works')"));
        write(
            format!("{info}/METADATA"),
            &format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"),
        );
        write(
            format!("{info}/WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        write(
            format!("{info}/RECORD"),
            &format!("{name}.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n"),
        );
        pack(user, &format!("python3 -m zipfile -c ../served/{wheel} {name}.py {info}"));
        user.write(
            format!("../served/simple/{name}/index.html"),
            format!("<a href=\"/{wheel}\">{wheel}</a>"),
        );
        let url = format!("http://ada:{TOKEN}@{}/simple/", self.address);
        user.write(
            "../.config/pip/pip.conf",
            format!("[global]\nindex-url = {url}\ndisable-pip-version-check = true\n"),
        );
        user.write(
            "../.config/uv/uv.toml",
            format!("[[index]]\nurl = \"{url}\"\ndefault = true\n"),
        );
    }

    /// Publishes the Go module `team.test/gear`.
    pub fn add_module(&self, user: &TestHome) {
        let module = "module team.test/gear\n";
        user.write("../build/team.test/gear@v1.0.0/go.mod", module);
        user.write(
            "../build/team.test/gear@v1.0.0/gear.go",
            "package gear\nconst Text = \"gear works\"",
        );
        user.write("../served/team.test/gear/@v/v1.0.0.mod", module);
        user.write("../served/team.test/gear/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#);
        pack(user, "zip -qrD ../served/team.test/gear/@v/v1.0.0.zip team.test");
        user.write(
            "../.config/go/env",
            format!("GOPROXY=http://{}\nGOSUMDB=off\nGOFLAGS=-modcacherw\n", self.address),
        );
        user.write("../.netrc", format!("machine 127.0.0.1 login ada password {TOKEN}"));
    }

    /// Publishes the crate `gear`, in the registry `team`.
    pub fn add_crate(&self, user: &TestHome) {
        user.write(
            "../build/gear-1.0.0/Cargo.toml",
            "[package]\nname = \"gear\"\nversion = \"1.0.0\"\nedition = \"2021\"",
        );
        user.write("../build/gear-1.0.0/src/lib.rs", "pub const TEXT: &str = \"gear works\";");
        let sum =
            pack(user, "tar czf ../served/gear.crate gear-1.0.0 && sha256sum ../served/gear.crate");
        let entry =
            json!({"name": "gear", "vers": "1.0.0", "deps": [], "cksum": sum, "features": {}});
        user.write("../served/index/ge/ar/gear", entry.to_string());
        let config = json!({"dl": format!("http://{}/{{crate}}.crate", self.address), "auth-required": true});
        user.write("../served/index/config.json", config.to_string());
        let index = format!("sparse+http://{}/index/", self.address);
        user.write(
            "../.cargo/config.toml",
            format!(
                "[registries.team]\nindex = \"{index}\"\ncredential-provider = \"cargo:token\""
            ),
        );
        user.write("../.cargo/credentials.toml", format!("[registries.team]\ntoken = \"{TOKEN}\""));
    }
}

/// Runs `line` in `~/build`, and returns the first word that it prints.
fn pack(user: &TestHome, line: &str) -> String {
    let mut command = user.command("sh");
    command
        .args(["-c", &format!("mkdir -p ../served && {line}")])
        .current_dir(user.user_home.join("build"));
    command.run().ok().stdout.split(' ').next().unwrap().into()
}

fn answer(mut stream: &TcpStream, root: &Path, log: &Mutex<Vec<String>>) -> io::Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    log.lock().unwrap().push(head.clone());
    let target = head.split(' ').nth(1).unwrap_or_default();
    let is_page = target.ends_with('/');
    let file =
        root.join(target.trim_start_matches('/')).join(if is_page { "index.html" } else { "" });
    let (status, body) = if head.starts_with("CONNECT") {
        ("503 Closed", Vec::new())
    } else if target.starts_with("http://") {
        ("200 OK", format!("proxied {target}\n").into())
    } else if !head.contains(TOKEN) && !head.contains(LOGIN) {
        ("401 Unauthorized", Vec::new())
    } else {
        let content = fs::read(file.components().as_path());
        content.map_or(("404 Not Found", Vec::new()), |content| ("200 OK", content))
    };
    let kind = if is_page { "text/html" } else { "application/json" };
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\r\n"
    )?;
    stream.write_all(if head.starts_with("HEAD") { &[] } else { &body })
}
