//! Environments and their images, snippets and secrets.

mod apply;
mod builds;
mod learned_imports;
mod libraries;
mod secrets;
mod selection;
mod shipped;
mod snippets;
