//! Hooks and actions, in each language.

mod actions;
mod guards;
mod hook_examples;
mod hook_homes;
mod hooks;
mod withheld;
