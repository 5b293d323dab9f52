//! Tests that need other programs: bubblewrap, zenity, tmux and more. `.ci/run` installs them.
#![cfg(test)]
mod clock;
mod dead_mount;
mod dialogs;
mod inbox;
mod phone;
mod proofs;
mod relay;
mod sandbox;
mod survival;
mod waiting;

mod namespaces;
mod service;
