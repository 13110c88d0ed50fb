mod admission;
mod hooks;
mod pool;
mod queue;
mod records;
mod sessions;
mod variables;
mod verdicts;
