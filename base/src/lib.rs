//! What approvald's daemon, sandbox and clients all need, each written once.
//!
//! It is internal to approvald, and may change in any release. Programs use `approvald-sdk`.

pub mod clock;
pub mod figures;
pub mod file;
pub mod gates;
pub mod hosts;
pub mod json;
pub mod links;
pub mod names;
pub mod places;
pub mod process;
pub mod programs;
pub mod stamp;
pub mod text;
