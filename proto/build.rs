//! Compiles the `.proto` files, and derives each message's JSON form from its descriptor.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

use prost::Message;
use protox::prost_reflect::prost_types::field_descriptor_proto::{Label, Type};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=approvald");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let files =
        protox::compile(["approvald/v1/answering.proto", "approvald/v1/control.proto"], ["."])?;
    fs::write(out.join("descriptor.bin"), files.encode_to_vec())?;

    let mut builder = tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("crate::codec::Codec")
        .btree_map(".")
        .skip_debug([".approvald.v1.Proof", ".approvald.v1.Change"])
        .type_attribute(".", "#[derive(serde::Serialize)]")
        .enum_attribute(".", r#"#[serde(rename_all = "snake_case")]"#);
    for message in files.file.iter().flat_map(|file| &file.message_type) {
        for field in message.field.iter().filter(|field| field.oneof_index.is_none()) {
            let writer = if field.r#type() == Type::Enum && field.label() != Label::Repeated {
                format!("word::<{}, _>", field.type_name().trim_start_matches(".approvald.v1."))
            } else if field.name() == "at" || field.name().ends_with("_at") {
                "time".to_owned()
            } else {
                continue;
            };
            builder = builder.field_attribute(
                format!(".approvald.v1.{}.{}", message.name(), field.name()),
                format!(r#"#[serde(serialize_with = "crate::json::{writer}")]"#),
            );
        }
    }

    let mut words = String::new();
    for names in files.file.iter().flat_map(|file| &file.enum_type) {
        let prefix = names.name().len() + names.name().matches(char::is_uppercase).count();
        write!(words, "impl crate::Word for {} {{ const WORDS: &[&str] = &[", names.name())?;
        for value in &names.value {
            write!(words, "{:?},", value.name()[prefix..].to_lowercase())?;
        }
        words.push_str("]; }\n");
    }
    fs::write(out.join("words.rs"), words)?;
    Ok(builder.compile_fds(files)?)
}
