//! Snapshots and restores of real folders and real repositories.

#![cfg(test)]

mod cost;
mod coverage;
mod files;
mod formats;
mod git;
mod others;
mod project;
mod property;
mod watching;
